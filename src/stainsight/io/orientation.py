"""Ground truth for a photograph whose EXIF tag asks viewers to turn it.

Images are analysed as they are stored, which is how napari, QuPath and ImageJ show them. Paint
programs and browsers turn them upright, so truth that was drawn there is turned back.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import tifffile
from PIL import ExifTags, Image

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.io.decoders.pictures import open_picture
from stainsight.io.decoders.tiffs import is_tiff
from stainsight.io.failures import decoding
from stainsight.regions.annotations import Annotations

_SQUARE = 1.02  # sides nearer than this do not show which way a resized mask lies


@dataclass(frozen=True)
class _Turn:
    """An image's stored shape, and how a viewer shows it: mirrored first, then transposed."""

    shape: tuple[int, int]
    orientation: int

    @property
    def steps(self) -> tuple[int, int]:
        """−1 for rows or columns that are reversed."""
        down, across = (self.orientation in mirrored for mirrored in ((3, 4, 6, 7), (2, 3, 7, 8)))
        return -1 if down else 1, -1 if across else 1

    @property
    def transposed(self) -> bool:
        return self.orientation >= 5

    def apply(self, stored: Array) -> Array:
        mirrored = stored[:: self.steps[0], :: self.steps[1]]
        return mirrored.swapaxes(0, 1) if self.transposed else mirrored

    def undo(self, upright: Array) -> Array:
        mirrored = upright.swapaxes(0, 1) if self.transposed else upright
        return np.ascontiguousarray(mirrored[:: self.steps[0], :: self.steps[1]])


def fit_truth(truth: Any, image: str | Path | None, source: str | Path | None = None) -> Any:
    """Turn a mask or outlines onto the stored pixels of `image`. `source` is a mask's file."""
    if (turn := _read_turn(image)) is None:
        return truth
    if isinstance(truth, Annotations):
        return _fit_outlines(truth, turn)
    return _fit_mask(truth, turn, _read_turn(source), Path(str(image)).name)


def _fit_mask(mask: Array, turn: _Turn, mask_turn: _Turn | None, photograph: str) -> Array:
    if mask_turn:  # a mask with a tag of its own says how it lies
        return turn.undo(mask_turn.apply(mask))
    if turn.transposed and max(turn.shape) / min(turn.shape) > _SQUARE:
        as_stored = (mask.shape[0] > mask.shape[1]) == (turn.shape[0] > turn.shape[1])
        return mask if as_stored else turn.undo(mask)
    if np.array_equal(turn.undo(mask), mask):
        return mask
    raise StainsightError(
        f"{photograph} has an EXIF rotation, and the mask fits it both upright and as it is "
        "stored. Save the photograph without that tag, turned as the mask was drawn."
    )


def _fit_outlines(truth: Annotations, turn: _Turn) -> Annotations:
    """Outlines are for the stored pixels, unless their program turns images or they overhang."""
    height, width = turn.shape
    drawn = shapely.GeometryCollection([outline.geometry for outline in truth.outlines])
    fits_stored = shapely.box(0, 0, width, height).buffer(1).covers(drawn)
    fits_turned = turn.transposed and shapely.box(0, 0, height, width).buffer(1).covers(drawn)
    if not truth.upright and (fits_stored or not fits_turned):
        return truth
    down, across = turn.steps
    matrix = np.array([[across, 0, width * (across < 0)], [0, down, height * (down < 0)]])
    return replace(
        truth.transformed(matrix[:, [1, 0, 2]] if turn.transposed else matrix), upright=False
    )


def _read_turn(path: str | Path | None) -> _Turn | None:
    """None for a file that asks for no turn, or is no picture."""
    if path is None:
        return None
    with suppress(StainsightError), decoding(path):
        if is_tiff(Path(path)):
            with tifffile.TiffFile(path) as tiff:
                page = tiff.pages.first
                shape, tag = (page.imagelength, page.imagewidth), page.tags.valueof("Orientation")
        else:
            with open_picture(path) as picture:
                exif = Image.Exif()  # `getexif` would decode a whole PNG
                exif.load(picture.info.get("exif", b""))
                shape, tag = picture.size[::-1], exif.get(ExifTags.Base.Orientation)
        return _Turn(shape, int(tag)) if tag in range(2, 9) else None
    return None
