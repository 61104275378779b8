"""Write the synthetic carcinoma field and its truth into sample_data/."""

import json
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import stainsight as ss

folder = Path(__file__).parent.parent / "sample_data"
field = ss.synthetic_field(seed=0)
Image.fromarray(field.rgb).save(folder / "carcinoma.png", dpi=(25_400 / field.mpp,) * 2)
Image.fromarray(field.tumour).save(folder / "carcinoma_mask.png")
concentrations = field.concentrations.astype(np.float16)
tifffile.imwrite(folder / "carcinoma_concentrations.tif", concentrations, compression="lzma")
stains = {"Name": "synthetic carcinoma", "Background": " ".join(map(str, field.background))}
for number, name in enumerate(("Hematoxylin", "Eosin"), 1):
    stains[f"Stain {number}"] = name
    stains[f"Values {number}"] = " ".join(map(str, field.vectors[number - 1]))
(folder / "carcinoma_stains.json").write_text(json.dumps(stains, indent=1) + "\n")
