"""Outlines on the colour image, with a faint fill that leaves the tissue visible."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import ImageColor

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.filters import disc
from stainsight.core.grid import Grid, resample, resample_labels
from stainsight.core.image import Slide
from stainsight.evaluation.colours import OUTCOME_COLOURS, outcome_names
from stainsight.evaluation.comparison import Comparison
from stainsight.regions.contours import Contours

# How strong a fill is, and how many pixels of picture go to one of a line's width. Errors have
# fine lines, or a sliver of false alarm would put a heavy rim round a region that is right.
_CLASS_STYLE, _OUTCOME_STYLE = (0.1, 400), (0.3, 1500)
_SUBPIXEL_BITS = 3


def overlay(found: Found, comparison: Comparison | None = None, side: int = 1200) -> Array:
    """Draw each class's regions, or a comparison's hits and errors, as RGB `side` pixels long."""
    picture = tissue_picture(found.image, side)
    if comparison is None:
        colours = [entry.colour for entry in found.legend]
        return _draw_outlines(picture, found.class_map, colours, *_CLASS_STYLE)
    colours = list(OUTCOME_COLOURS.values())
    return _draw_outlines(picture, comparison.outcomes(), colours, *_OUTCOME_STYLE)


def colour_key(found: Found, comparison: Comparison | None, side: int) -> dict[str, str]:
    """Name each colour that shows in `overlay`, and no other."""
    if comparison is None:
        codes = found.class_map
        key = {code: (entry.name, entry.colour) for code, entry in enumerate(found.legend, 1)}
    else:
        codes, names = comparison.outcomes(), outcome_names(len(comparison.classes) > 1)
        key = {code: (name, OUTCOME_COLOURS[code]) for code, name in names.items()}
    shown = resample_labels(codes, _picture_shape(found.image.grid, side))
    return dict(key[code] for code in _codes_in(shown))


def tissue_picture(image: Slide, side: int) -> Array:
    """Read the whole image, reduced or enlarged until it is `side` pixels long."""
    shape = _picture_shape(image.grid, side)
    return resample(image.read(image.grid.at_most(side)), shape, sharp=True).copy()


def _picture_shape(grid: Grid, side: int) -> tuple[int, int]:
    return grid.scaled(max(grid.shape) / side).shape


def _codes_in(codes: Array) -> list[int]:
    return [code for code in np.unique(codes).tolist() if code]


def _draw_outlines(
    picture: Array, codes: Array, colours: Sequence[str], fill: float, fineness: int
) -> Array:
    """Draw code k in `colours[k - 1]`. A line lies inside its own region, so none hides another."""
    shown = _smoothly_resampled(codes, picture.shape[:2])
    palette = np.array([(0, 0, 0), *map(ImageColor.getrgb, colours)], np.uint8)
    tinted = cv2.addWeighted(picture, 1 - fill, palette[shown], fill, 0)
    np.copyto(picture, tinted, where=shown[..., None] > 0)
    footprint = disc(max(max(shown.shape) / fineness, 1))
    for code in _codes_in(shown):
        region = (shown == code).view(np.uint8)
        core = cv2.erode(region, footprint, borderValue=0)
        picture[region > core] = palette[code]
    return picture


def _smoothly_resampled(codes: Array, shape: tuple[int, int]) -> Array:
    """An enlarged staircase would show, so the regions' contours are filled instead."""
    if math.prod(shape) <= codes.size:
        return resample_labels(codes, shape)
    contours = Contours.of(codes, Grid(shape).resized(codes.shape))
    points = np.rint((contours.points - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    rings = np.split(points, np.flatnonzero(np.diff(contours.ring)) + 1)
    smooth = np.zeros(shape, np.uint8)
    for index, code in enumerate(contours.ids.tolist()):
        outlines = [rings[i] for i in np.flatnonzero(contours.owner == index)]
        cv2.fillPoly(smooth, outlines, code, cv2.LINE_8, _SUBPIXEL_BITS)
    return smooth
