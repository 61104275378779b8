"""Ground truth from a file: a mask of any kind, or annotations."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, naming
from stainsight.io.annotation_files import read_annotations
from stainsight.io.failures import decoding
from stainsight.io.formats import ANNOTATION_SUFFIXES, has_suffix
from stainsight.io.images import open_picture, tiff_pixels
from stainsight.regions.annotations import Annotations
from stainsight.regions.choice import ClassChoice
from stainsight.regions.mask_values import mask_values


def read_truth(path: str | Path) -> Array | Annotations:
    """A mask or an annotation file, before any choice of classes."""
    if has_suffix(path, ANNOTATION_SUFFIXES):
        return read_annotations(path)
    return _read_pixels(path)


def read_mask(path: str | Path, classes: Sequence[str] | None = None) -> Array:
    """A PNG or TIFF mask as one plane: its values, or 0 and 1 for colours or chosen `classes`."""
    with naming(path):
        pixels = _read_pixels(path)
        values, coloured = mask_values(pixels)
        return np.asarray(ClassChoice(classes).apply(pixels)) if coloured or classes else values


def _read_pixels(path: str | Path) -> Array:
    with decoding(path):
        if (picture := open_picture(path)) is None:
            with tifffile.TiffFile(path) as tiff:
                pixels, page = tiff_pixels(tiff), tiff.pages.first
                # ImageJ's colour tables are only for show.
                if page.photometric != tifffile.PHOTOMETRIC.PALETTE or tiff.is_imagej:
                    return pixels
                return _from_palette(pixels[..., 0], page.colormap.T)
        with picture:
            if picture.format == "JPEG":
                raise StainsightError("JPEG blurs the values of a mask. Save it as PNG or TIFF.")
            pixels = np.array(picture)
            if picture.mode != "P":
                return pixels
            return _from_palette(pixels, np.array(picture.getpalette(), np.uint8).reshape(-1, 3))


def _from_palette(indices: Array, palette: Array) -> Array:
    """Indices are classes, unless an optimiser has moved black away from index 0."""
    moved = palette[0].any() and (palette.max(1) == 0)[indices].any()
    return palette[indices] if moved else indices
