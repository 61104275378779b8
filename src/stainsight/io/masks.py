"""Ground truth from a file: a mask of any kind, or annotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from stainsight.arrays import Array, as_mask, to_rgb
from stainsight.errors import StainsightError, naming
from stainsight.io.annotation_files import ANNOTATION_SUFFIXES, read_annotations
from stainsight.io.annotations import Annotations
from stainsight.io.images import decoding, open_picture, tiff_pixels

TRUTH_SUFFIXES = (".png", ".tif", ".tiff", *ANNOTATION_SUFFIXES)
IGNORED = 2


@dataclass(frozen=True)
class ClassChoice:
    """Which classes count: names in annotations, and values or `#rrggbb` colours in masks."""

    roi: Sequence[str] | None = None
    ignore: str | None = None
    within: str | None = None  # the class that marks the annotated area

    def apply(self, truth: Array | Annotations) -> Array | Annotations:
        """Chosen annotations, or a uint8 mask of 0, 1 and `IGNORED`."""
        if isinstance(truth, Annotations):
            return truth.select(self.roi, within=self.within, ignore=self.ignore, missing_ok=True)
        values, coloured = mask_values(truth)
        special = [name for name in (self.ignore, self.within) if name is not None]
        if self.roi is not None:
            inside = np.isin(values, [_value(name, coloured) for name in self.roi])
        else:
            inside = (values != 0) & ~np.isin(values, [_value(name, coloured) for name in special])
            if coloured and len(colours := np.unique(values[inside])) > 1:
                listed = ", ".join(f"#{colour:06x}" for colour in colours[:12].tolist())
                raise StainsightError(
                    f"The mask has several colours: {listed}. Choose which are RoI."
                )
        mask = inside.astype(np.uint8)
        if self.within is not None:
            mask[~inside & (values != _value(self.within, coloured))] = IGNORED
        if self.ignore is not None:
            mask[values == _value(self.ignore, coloured)] = IGNORED
        return mask

    def found_in(self, truth: Array | Annotations) -> set[str]:
        """Those of the RoI classes that occur, so that a misspelt one can be noticed."""
        if isinstance(truth, Annotations):
            return {name for name in self.roi or () if truth.select(name, missing_ok=True).outlines}
        values, coloured = mask_values(truth)
        return {name for name in self.roi or () if (values == _value(name, coloured)).any()}


def read_truth(path: str | Path) -> Array | Annotations:
    """A mask or an annotation file, before any choice of classes."""
    if Path(path).suffix.lower() in ANNOTATION_SUFFIXES:
        return read_annotations(path)
    return _read_pixels(path)


def read_mask(path: str | Path, classes: Sequence[str] | None = None) -> Array:
    """A PNG or TIFF mask as one plane: its values, or 0 and 1 for colours or chosen `classes`."""
    with naming(path):
        pixels = _read_pixels(path)
        values, coloured = mask_values(pixels)
        return np.asarray(ClassChoice(classes).apply(pixels)) if coloured or classes else values


def class_names(truth: Array | Annotations, most: int = 64) -> list[str]:
    """The classes that a `ClassChoice` could name. Of a mask's instance ids, the first few."""
    if isinstance(truth, Annotations):
        return list(truth.classes)
    values, coloured = mask_values(truth)
    # Each value starts a run somewhere, and there are far fewer runs than pixels.
    starts = np.concatenate([values[:, 0], values[:, 1:][values[:, 1:] != values[:, :-1]]])
    present = np.unique(starts[starts != 0])[:most].tolist()
    return [f"#{value:06x}" if coloured else f"{value:.10g}" for value in present]


def mask_values(pixels: Array) -> tuple[Array, bool]:
    """One number a pixel, and whether those are packed colours. Transparent pixels are 0."""
    if pixels.ndim == 3:
        depth = pixels.shape[2]
        if depth in (2, 4):
            pixels = pixels[..., :-1] * (pixels[..., -1:] > 0)
        if (pixels != pixels[..., :1]).any():
            red, green, blue = np.moveaxis(to_rgb(pixels), -1, 0).astype(np.uint32)
            return red << 16 | green << 8 | blue, True
        pixels = pixels[..., 0]
    return as_mask(pixels, "mask"), False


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


def _value(name: str, coloured: bool) -> float:
    text = str(name).strip()
    try:
        if not text.startswith("#"):
            return float(text) * (0x010101 if coloured else 1)
        colour = int(text[1:], 16)
    except ValueError:
        raise StainsightError(
            f"A mask's classes are numbers or #rrggbb colours, not {name!r}."
        ) from None
    return colour if coloured else colour / 0x010101
