"""A trained model, and its file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import ASSUMED_MPP, MPP_RANGE
from stainsight.io.archive import read_archive, write_archive
from stainsight.recognition.features import FEATURE_COUNT, FINEST_MPP
from stainsight.recognition.textons import DESCRIPTOR_LENGTH

Method = Literal["learned", "textons", "deep"]
_KIND, _VERSION = "model", 1


class ModelInfo(BaseModel, frozen=True):
    """What a model is, and what it was trained on."""

    method: Method
    mpp: float | None = Field(ge=MPP_RANGE[0], le=MPP_RANGE[1])
    backbone: str | None
    lumens: bool  # whether the training RoIs took in glass, as the lumen of a gland
    seed: int
    settings: dict[str, Any]
    trained_on: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` returns and `find_rois` takes."""

    info: ModelInfo
    arrays: dict[str, Array] = field(repr=False)

    def __post_init__(self) -> None:
        shapes = {name: array.shape for name, array in self.arrays.items()}
        count = max((array.shape[0] for array in self.arrays.values() if array.ndim), default=0)
        expected: dict[str, tuple[int, ...]]
        if self.method == "textons":
            expected = {
                "textons": (count, DESCRIPTOR_LENGTH),
                "is_roi": (count,),
                "threshold": (1,),
            }
            is_roi = self.arrays.get("is_roi", np.empty(0))
            usable = is_roi.dtype == bool and is_roi.any() and not is_roi.all()
        else:
            expected = {"weights": (count,), "spread": (count,), "bias": (1,)}
            usable = count > FEATURE_COUNT if self.method == "deep" else count == FEATURE_COUNT
            usable = usable and bool(self.info.backbone) == (self.method == "deep")
            usable = usable and np.all(self.arrays.get("spread", 0) > 1e-6)
        finite = all((np.abs(array) < 1e6).all() for array in self.arrays.values())
        if shapes != expected or not usable or not finite:
            raise StainsightError("The model is damaged: its arrays do not fit its method.")

    @property
    def method(self) -> Method:
        """`learned`, `textons` or `deep`."""
        return self.info.method

    @property
    def mpp(self) -> float | None:
        """µm/px of the training images, if it was known."""
        return self.info.mpp

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one small file of arrays and JSON."""
        write_archive(path, _KIND, _VERSION, self.info, self.arrays, overwrite=overwrite)


def load_model(path: str | Path) -> Model:
    """Read a model file. Nothing in it is ever run."""
    with naming(path):
        return Model(*read_archive(path, _KIND, _VERSION, ModelInfo))


def pixel_factor(image_mpp: float | None, info: ModelInfo | None) -> float:
    """Full-resolution pixels to one of those that features are measured in.

    An image is brought to a model's scale only if both scales are known.
    """
    if info is None:
        return max(FINEST_MPP / (image_mpp or ASSUMED_MPP), 1)
    if info.mpp is None:
        return 1
    factor = max(info.mpp, FINEST_MPP) / (image_mpp or info.mpp)
    if factor < 1 / 8:
        raise StainsightError(
            f"At {image_mpp:g} µm/px the image is too coarse for a model of {info.mpp:g} µm/px. "
            "Train one at this magnification."
        )
    return factor
