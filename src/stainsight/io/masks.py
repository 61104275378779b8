"""Ground truth from a file: a mask of any kind, or annotations."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

from stainsight.core.arrays import MAX_PIXELS, Array
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid
from stainsight.core.image import LazyImage
from stainsight.io.annotation_files import read_annotations
from stainsight.io.decoders.pictures import full_depth, is_lossy, open_picture
from stainsight.io.decoders.scans import LARGEST_FIELD
from stainsight.io.decoders.tiff_levels import tiff_pyramid
from stainsight.io.decoders.tiffs import (
    check_header,
    colour_table,
    is_tiff,
    level_pages,
    series_shape,
    stored_values,
)
from stainsight.io.failures import decoding
from stainsight.io.formats import ANNOTATION_SUFFIXES, has_suffix
from stainsight.io.orientation import fit_truth
from stainsight.regions.annotations import Annotations
from stainsight.regions.choice import ClassChoice
from stainsight.regions.mask_values import mask_values

_OVERVIEW_SIDE = 8192  # of a mask that is too large to hold, when nobody says how fine it must be
_BLOCK = 2048  # the side, in the mask's finest pixels, of what is read at once


def read_truth(
    path: str | Path, grid: Grid | None = None, *, image: str | Path | None = None
) -> Array | Annotations:
    """Read a mask or an annotation file, before any choice of classes.

    A slide-sized mask is read only as finely as `grid`. Truth is turned to fit `image`, the file
    that it was drawn on, if that has an EXIF rotation.
    """
    with naming(path):
        if has_suffix(path, ANNOTATION_SUFFIXES):
            return fit_truth(read_annotations(path), image)
        return fit_truth(_read_pixels(path, grid), image, source=path)


def read_mask(
    path: str | Path, classes: Sequence[str] | None = None, *, image: str | Path | None = None
) -> Array:
    """Read a mask as one plane.

    Parameters
    ----------
    path : str or Path
        A PNG, TIFF or other lossless image. One of over 2²⁸ pixels is reduced to 8192 a side.
    classes : sequence of str, optional
        The values or `#rrggbb` colours that are RoI.
    image : str or Path, optional
        The photograph that the mask was drawn on. If it has an EXIF rotation, a mask that was drawn
        upright is turned to fit what `read_image` gives.

    Returns
    -------
    (H, W) array
        The mask's values, or 0 and 1 if it is in colour or `classes` are chosen.

    Raises
    ------
    StainsightError
        If the file cannot be read or is lossy, has several colours and none is chosen, or fits
        `image` both upright and as stored.
    """
    with naming(path):
        pixels = fit_truth(_read_pixels(path, None), image, source=path)
        values, coloured = mask_values(pixels)
        return np.asarray(ClassChoice(classes).apply(pixels)) if coloured or classes else values


def _read_pixels(path: str | Path, grid: Grid | None) -> Array:
    file = Path(path)
    with decoding(path):
        if is_tiff(file):
            with TiffFile(file) as tiff:
                return _read_tiff(tiff, grid)
        with open_picture(file) as picture:
            if is_lossy(picture, file):
                raise StainsightError(
                    f"{picture.format} blurs the values of a mask. Save it as PNG or TIFF."
                )
            pixels = full_depth(picture, file)
            if picture.mode != "P":
                return pixels
            return _from_palette(pixels, np.array(picture.getpalette(), np.uint8).reshape(-1, 3))


def _from_palette(indices: Array, palette: Array) -> Array:
    """Indices are classes, unless an optimiser has moved black away from index 0."""
    indices = indices.view(np.uint8) if indices.dtype == bool else indices
    moved = palette[0].any() and (palette.max(1) == 0)[indices].any()
    return palette[indices] if moved else indices


def _read_tiff(tiff: TiffFile, grid: Grid | None) -> Array:
    """Read the largest image as (H, W, channels). A huge one is read as coarsely as `grid`."""
    check_header(tiff)
    series = max(tiff.series, key=lambda series: math.prod(series_shape(series)))
    page, whole = series.keyframe, Grid(series_shape(series))
    if page.compression == COMPRESSION.JPEG:
        raise StainsightError("JPEG blurs the values of a mask. Save it without loss, as with LZW.")
    if math.prod(whole.shape) <= (MAX_PIXELS if grid is None else LARGEST_FIELD):
        pixels = stored_values(series)
    else:
        levels = [reader.image() for reader in tiff_pyramid(level_pages(tiff, series), labels=True)]
        wanted = whole.at_most(_OVERVIEW_SIDE if grid is None else max(grid.shape))
        pixels = _sample_levels(levels, wanted, by_rows=not page.is_tiled)
    # ImageJ's colour tables are only for show.
    if page.photometric != PHOTOMETRIC.PALETTE or tiff.is_imagej:
        return pixels
    return _from_palette(pixels[..., 0], colour_table(page))


def _sample_levels(levels: list[LazyImage], grid: Grid, *, by_rows: bool) -> Array:
    """Reduced levels may hold averages of classes, so they serve only where they hold one value."""
    guide = min(
        (level for level in levels if level.shape[1] >= grid.shape[1]),
        key=lambda level: level.shape[1],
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
