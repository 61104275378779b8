"""Ground truth from a file: a mask of any kind, or annotations."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid
from stainsight.io.annotation_files import read_annotations
from stainsight.io.decoders.pictures import full_depth, is_lossy, open_picture
from stainsight.io.decoders.tiff_masks import tiff_mask
from stainsight.io.decoders.tiffs import colour_table, is_tiff
from stainsight.io.failures import decoding
from stainsight.io.formats import ANNOTATION_SUFFIXES, has_suffix
from stainsight.io.orientation import fit_truth
from stainsight.regions.annotations import Annotations
from stainsight.regions.choice import ClassChoice
from stainsight.regions.mask_values import mask_values


def read_truth(
    path: str | Path, grid: Grid | None = None, *, image: str | Path | None = None
) -> Array | Annotations:
    """A mask or an annotation file, before any choice of classes.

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
            with tifffile.TiffFile(file) as tiff:
                pixels, page = tiff_mask(tiff, grid)
                # ImageJ's colour tables are only for show.
                if page.photometric != tifffile.PHOTOMETRIC.PALETTE or tiff.is_imagej:
                    return pixels
                return _from_palette(pixels[..., 0], colour_table(page))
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
