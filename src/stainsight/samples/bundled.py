"""The images that come with the plugin."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from stainsight.core.arrays import Array
from stainsight.io.annotation_files import read_annotations
from stainsight.io.images import read_image, read_mpp
from stainsight.io.masks import read_mask


@dataclass(frozen=True)
class Sample:
    """An image, its scale and a reference mask, with names for both."""

    name: str
    rgb: Array
    mpp: float | None
    truth_name: str
    truth: Array


def sample_path(name: str) -> Path:
    """Locate a file of the bundled `sample_data` folder."""
    return Path(str(resources.files("stainsight_data") / "sample_data" / name))


def skin() -> Sample:
    """Load real H&E skin, with a model-labelled outline of its epithelium."""
    path = sample_path("skin.jpg")
    rgb = read_image(path)
    truth = read_annotations(sample_path("skin_epithelium.geojson")).rasterize(rgb.shape[:2])
    return Sample("skin", rgb, read_mpp(path), "epithelium (model-labelled)", truth)


def carcinoma() -> Sample:
    """Load a synthetic carcinoma field, with its exact tumour mask."""
    path = sample_path("carcinoma.png")
    truth = read_mask(sample_path("carcinoma_mask.png")) > 0
    return Sample("carcinoma", read_image(path), read_mpp(path), "tumour (exact)", truth)
