"""The five sets of outlined fields, and how results on them are scored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import stainsight as ss

IGNORED = 2
# Each set's folder and µm/px. EBHI, lung and lymph node record none; theirs go by nuclear size.
SETS = {
    "glas": ("colon_glas", 0.62),
    "ebhi": ("colon_ebhi", 1.3),
    "lung": ("lung_wsss4luad", 1.0),
    "lymph node": ("lymphnode_camelyon", 1.1),
    "oral": ("oral_orca", 2.2),
}


@dataclass
class Split:
    images: list
    masks: list
    mpp: float | None


def load(data: Path, name: str, split: str, truth: str = "masks") -> Split:
    folder, mpp = SETS[name]
    images, masks = (
        sorted((data / "roi" / folder / split / kind).iterdir()) for kind in ("images", truth)
    )
    assert [path.stem for path in images] == [path.stem for path in masks]
    return Split([ss.read_image(p) for p in images], [ss.read_mask(p) for p in masks], mpp)


def means(predictions, masks) -> np.ndarray:
    """Error, sensitivity, specificity and Dice in %, each averaged over the fields."""
    scores = ss.mean_scores(
        ss.compare(found, mask, IGNORED) for found, mask in zip(predictions, masks, strict=True)
    )
    return 100 * np.array([scores[n][0] for n in ("error", "sensitivity", "specificity", "dice")])
