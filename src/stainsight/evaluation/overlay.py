"""Outlines on the colour image, with a faint fill that leaves the tissue visible."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import ImageColor

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid, resample, resample_labels
from stainsight.core.image import Slide
from stainsight.evaluation.agreement import Pair
from stainsight.evaluation.colours import OUTCOME_COLOURS
from stainsight.evaluation.scores import outcomes
from stainsight.regions.contours import Contours

# How strong a fill is, and how many pixels of picture go to one of a line's width. Errors have
# fine lines, or a sliver of false alarm would put a heavy rim round a region that is right.
_CLASS_STYLE, _OUTCOME_STYLE = (0.1, 400), (0.3, 1500)
_SUBPIXEL_BITS = 3


def overlay(found: Found, truth: Array | Pair | None = None, side: int = 1200) -> Array:
    """RGB, `side` pixels long: each class's regions, or hits, false alarms and misses.

    `truth` is marks on the result's grid, or the result already paired with its truth.
    """
    picture = tissue_picture(found.image, side)
    if truth is None:
        colours = [own.colour for own in found.legend]
        return _outlined(picture, found.class_map, colours, *_CLASS_STYLE)
    codes = truth.outcomes() if isinstance(truth, Pair) else outcomes(found.mask, truth)
    return _outlined(picture, codes, list(OUTCOME_COLOURS.values()), *_OUTCOME_STYLE)


def tissue_picture(image: Slide, side: int) -> Array:
    """The whole image, reduced or enlarged until it is `side` pixels long."""
    shape = image.grid.scaled(max(image.grid.shape) / side).shape
    return resample(image.read(image.grid.at_most(side)), shape, sharp=True).copy()


def _outlined(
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
        own = [rings[i] for i in np.flatnonzero(contours.owner == index)]
        colour = palette[code].tolist()
        cv2.polylines(picture, own, True, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)
    return picture
