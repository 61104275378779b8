"""Ground truth of any kind, as signed marks on a result's grid."""

from typing import Any

import numpy as np

from stainsight.core.arrays import Array, as_mask
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, resample_labels
from stainsight.regions.annotations import Annotations
from stainsight.regions.choice import IGNORED


def truth_marks(truth: Any, grid: Grid, ignore: Any = None) -> Array:
    """Int8: +1 RoI, −1 not RoI, 0 ignored.

    In a mask any non-zero value is RoI. `ignore` is a value or a boolean array. A slide's mask may
    have any resolution; an image's must have the image's size.
    """
    if isinstance(truth, Annotations):
        marks = truth.marks(grid)
        return np.where(_ignored(marks, ignore), 0, marks) if np.ndim(ignore) else marks
    mask = as_mask(truth, "ground truth")
    _check_cover(mask, grid, any_resolution=grid.pixel_area > 1)
    marks = (mask != 0).view(np.int8) * np.int8(2) - np.int8(1)
    if ignore is not None:
        marks *= ~_ignored(mask, ignore)
    return resample_labels(marks, grid.shape)


def marks_as_mask(marks: Array) -> Array:
    """Signed truth as a mask of 0, 1 and `IGNORED`."""
    return np.where(marks == 0, np.uint8(IGNORED), marks > 0)


def stretched(mask: Array, grid: Grid) -> Array:
    """A mask of the whole image at any resolution, brought to `grid`."""
    _check_cover(mask, grid, any_resolution=True)
    return resample_labels(mask, grid.shape)


def _check_cover(mask: Array, grid: Grid, *, any_resolution: bool) -> None:
    stretch = mask.shape[0] / grid.shape[0]
    rounding = (1 + grid.shape[1] / grid.shape[0]) * max(stretch, 1)
    alike = abs(mask.shape[1] - stretch * grid.shape[1]) <= rounding
    if mask.shape != grid.shape and not (any_resolution and alike):
        height, width = np.multiply(grid.shape, grid.downsample)
        raise StainsightError(
            f"The mask is {mask.shape[1]} × {mask.shape[0]} pixels, but the image is "
            f"{width:.0f} × {height:.0f}. They must be the same size."
        )


def _ignored(mask: Array, ignore: Any) -> Array:
    if np.ndim(ignore) == 0:
        return mask == ignore
    area = np.asarray(ignore)
    if area.dtype != bool or area.shape != mask.shape:
        raise StainsightError(
            f"`ignore` must be a value, or a boolean array of shape {mask.shape}."
        )
    return area
