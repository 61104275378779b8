"""Ground truth of any kind, as marks on a result's grid: 0 ignored, −1 no class, k class k."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from stainsight.core.arrays import MAX_CLASSES, Array, as_mask
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, resample_labels
from stainsight.core.threads import bands
from stainsight.regions.annotations import Annotations
from stainsight.regions.classes import folded_name
from stainsight.regions.mask_values import key_value, mask_values
from stainsight.regions.polygons import paint_polygons

# A value or a class of the truth to leave out, or a boolean array of its shape.
Ignore: TypeAlias = float | str | Array | None
# A mask this near its image's size is a crop, or another image's. No one reduces by so little.
_LEAST_RESIZE = 1.2
# Counted in pieces that stay in the processor's cache, a pixel costs the same at any size.
_PIXELS_AT_ONCE = 2**18


def truth_marks(truth: Array | Annotations, grid: Grid, ignore: Ignore = None) -> Array:
    """Lay a truth of one class on a grid, as int8: +1 RoI, −1 not RoI, 0 ignored.

    In a mask any non-zero value is RoI. It covers the whole image, at any resolution.
    """
    if isinstance(truth, Annotations):
        return _outline_signs(truth, grid, ignore)
    mask = as_mask(truth, "ground truth")
    area = _scored(mask, ignore) if np.asarray(ignore).ndim else None
    values, marks = stretch_mask(mask, grid), np.empty(grid.shape, np.int8)
    for rows in row_bands(marks):
        inside = (values[rows] != 0).view(np.int8)
        np.subtract(inside + inside, 1, out=marks[rows])
        if ignore is not None and area is None:
            marks[rows] *= _scored(values[rows], ignore).view(np.int8)
    return marks if area is None else marks * resample_labels(area, grid.shape)


def class_marks(
    truth: Array | Annotations, grid: Grid, classes: Mapping[Any, int], ignore: Ignore = None
) -> Array:
    """Lay a truth of several classes on a grid, as int8: 0 ignored, −1 none of them, k for class k.

    `classes` gives the k of each mask value, `#rrggbb` colour or annotation class, and several may
    share one. This truth need not hold them all. Where outlines overlap, the smaller one counts.
    """
    if not all(1 <= number <= MAX_CLASSES for number in classes.values()):
        raise StainsightError(f"Classes are numbered from 1 to {MAX_CLASSES}.")
    if isinstance(truth, Annotations):
        return _outline_marks(truth, grid, classes, ignore)
    mask, coloured = mask_values(truth)
    values = stretch_mask(mask, grid)
    marks = np.full(grid.shape, -1, np.int8)
    for key, number in classes.items():
        marks[values == key_value(key, coloured)] = number
    if ignore is not None:
        marks *= resample_labels(_scored(mask, ignore, coloured), grid.shape)
    return marks


def stretch_mask(mask: Array, grid: Grid) -> Array:
    """Bring a mask of the whole image, at any resolution, to `grid`."""
    height, width = np.rint(np.multiply(grid.shape, grid.downsample))
    if mask.shape not in (grid.shape, (height, width)):
        zoom = mask.shape[0] / height
        rounding = (1 + width / height) * max(zoom, 1)
        same_shape = abs(mask.shape[1] - zoom * width) <= rounding
        if not same_shape or 1 / _LEAST_RESIZE < zoom < _LEAST_RESIZE:
            raise StainsightError(
                f"The mask is {mask.shape[1]} × {mask.shape[0]} pixels, but the image is "
                f"{width:.0f} × {height:.0f}. They must be the same size, or the mask must show "
                "the whole image at another resolution."
            )
    return resample_labels(mask, grid.shape)


def row_bands(plane: Array) -> list[slice]:
    """Cut the rows of a plane into pieces of a few hundred thousand pixels."""
    rows = max(_PIXELS_AT_ONCE // plane.shape[1], 1)
    return [slice(*band) for band in bands(len(plane), rows)]


def _outline_signs(truth: Annotations, grid: Grid, ignore: Ignore) -> Array:
    if isinstance(ignore, str):
        left_out = truth.select(None, ignore=ignore)
        ignored = truth.ignored + left_out.ignored
        truth = replace(truth, outlines=left_out.outlines, ignored=ignored)
    marks = truth.marks(grid)
    return marks * _scored(marks, ignore) if np.asarray(ignore).ndim else marks


def _outline_marks(
    truth: Annotations, grid: Grid, classes: Mapping[Any, int], ignore: Ignore
) -> Array:
    numbers = {folded_name(key): number for key, number in classes.items()}
    wanted = {*numbers, folded_name(ignore)} if isinstance(ignore, str) else numbers
    kept = tuple(outline for outline in truth.outlines if folded_name(outline.name) in wanted)
    signs = _outline_signs(replace(truth, outlines=kept, chosen=True), grid, ignore)
    if set(numbers.values()) <= {1}:
        return signs
    painted = paint_polygons(
        [outline.geometry for outline in kept],
        [numbers.get(folded_name(outline.name), 0) for outline in kept],
        grid.from_scan_origin() if truth.from_scan_origin else grid,
    )
    return np.where(signs > 0, painted, signs)


def _scored(mask: Array, ignore: Ignore, coloured: bool = False) -> Array:
    if np.asarray(ignore).ndim == 0:
        return mask != key_value(ignore, coloured)
    area = np.asarray(ignore)
    if area.dtype != bool or area.shape != mask.shape:
        raise StainsightError(
            f"`ignore` must be a value, or a boolean array of shape {mask.shape}."
        )
    return ~area
