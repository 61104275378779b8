"""Which values of a mask, or classes of annotations, are the truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stainsight.core.arrays import Array, as_mask, to_rgb
from stainsight.core.errors import StainsightError
from stainsight.regions.annotations import Annotations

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
