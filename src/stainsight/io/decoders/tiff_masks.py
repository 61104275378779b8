"""The values of a TIFF mask, which may be as large as its slide."""

import math
from typing import Any

import numpy as np
from tifffile import COMPRESSION

from stainsight.core.arrays import MAX_PIXELS, Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.image import LazyImage
from stainsight.io.decoders.scans import LARGEST_FIELD
from stainsight.io.decoders.tiff_levels import tiff_pyramid
from stainsight.io.decoders.tiffs import check_header, level_pages, series_shape, stored_values

_OVERVIEW_SIDE = 8192  # of a mask that is too large to hold, when nobody says how fine it must be
_BLOCK = 2048  # the side, in the mask's finest pixels, of what is read at once


def tiff_mask(tiff: Any, grid: Grid | None) -> tuple[Array, Any]:
    """The largest image as (H, W, channels), and its page. A huge one is as coarse as `grid`."""
    check_header(tiff)
    series = max(tiff.series, key=lambda own: math.prod(series_shape(own)))
    page, whole = series.keyframe, Grid(series_shape(series))
    if page.compression == COMPRESSION.JPEG:
        raise StainsightError("JPEG blurs the values of a mask. Save it without loss, as with LZW.")
    if math.prod(whole.shape) <= (MAX_PIXELS if grid is None else LARGEST_FIELD):
        return stored_values(series), page
    levels = [reader.image() for reader in tiff_pyramid(level_pages(tiff, series), labels=True)]
    wanted = whole.at_most(_OVERVIEW_SIDE if grid is None else max(grid.shape))
    return _sampled(levels, wanted, by_rows=not page.is_tiled), page


def _sampled(levels: list[LazyImage], grid: Grid, *, by_rows: bool) -> Array:
    """Reduced levels may hold averages of classes, so they serve only where they hold one value."""
    guide = min(
        (level for level in levels if level.shape[1] >= grid.shape[1]), key=lambda own: own.shape[1]
    )
    values = np.empty((*grid.shape, guide.shape[2]), guide.dtype)
    height = width = max(int(_BLOCK / grid.downsample[1]), 1)
    if by_rows:  # a strip is decoded whole
        height, width = max(height * width // grid.shape[1], 1), grid.shape[1]
    for top in range(0, grid.shape[0], height):
        for left in range(0, grid.shape[1], width):
            box = slice(top, top + height), slice(left, left + width)
            block = _at_centres(guide, grid, box)
            if guide is not levels[0] and (block != block[0, 0]).any():
                block = _at_centres(levels[0], grid, box)
            values[box] = block
    return values


def _at_centres(level: LazyImage, grid: Grid, box: tuple[slice, slice]) -> Array:
    rows, columns = (
        (2 * np.arange(new)[span] + 1) * old // (2 * new)
        for span, new, old in zip(box, grid.shape, level.shape[:2], strict=True)
    )
    part = level[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return part.take(rows - rows[0], 0).take(columns - columns[0], 1)
