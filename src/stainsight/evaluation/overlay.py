"""Outlines on the colour image, with a faint fill that leaves the tissue visible."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import ImageColor

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid, resample, resample_labels
from stainsight.core.image import Slide
from stainsight.evaluation.colours import OUTCOME_COLOURS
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


def tissue_picture(image: Slide, side: int) -> Array:
    """Read the whole image, reduced or enlarged until it is `side` pixels long."""
    shape = image.grid.scaled(max(image.grid.shape) / side).shape
    return resample(image.read(image.grid.at_most(side)), shape, sharp=True).copy()


def _draw_outlines(
    picture: Array, codes: Array, colours: Sequence[str], fill: float, fineness: int
) -> Array:
    """Draw code k in `colours[k - 1]`."""
    shape = picture.shape[:2]
    palette = np.array([(0, 0, 0), *map(ImageColor.getrgb, colours)], np.uint8)
    shown = resample_labels(codes, shape)
    tinted = cv2.addWeighted(picture, 1 - fill, palette[shown], fill, 0)
    np.copyto(picture, tinted, where=shown[..., None] > 0)
    # An enlarged staircase would show, so outlines are traced on the coarser of the two.
    traced = shown if shown.size < codes.size else codes
    contours = Contours.of(traced, Grid(shape).resized(traced.shape))
    points = np.rint((contours.points - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    rings = np.split(points, np.flatnonzero(np.diff(contours.ring)) + 1)
    width = max(round(max(shape) / fineness), 1)
    for index, code in enumerate(contours.ids.tolist()):
        outlines = [rings[i] for i in np.flatnonzero(contours.owner == index)]
        colour = palette[code].tolist()
        cv2.polylines(picture, outlines, True, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)
    return picture
