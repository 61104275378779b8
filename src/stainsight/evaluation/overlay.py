"""Pictures of RoIs on their tissue."""

import cv2
import numpy as np
from PIL import ImageColor

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.grid import resample_labels
from stainsight.evaluation.scores import HIT, OUTCOME_COLOURS, outcomes


def overlay(found: Found, marks: Array | None = None, side: int = 1200) -> Array:
    """RGB of at most `side` pixels: the RoIs, or with signed truth the hits, alarms and misses."""
    grid = found.grid.at_most(side)
    picture = found.image.read(grid).copy()
    if marks is not None:  # on purple tissue, green and blue tints look alike
        picture[:] = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None]
    codes = found.mask * np.uint8(HIT) if marks is None else outcomes(found.mask, marks)
    codes = resample_labels(codes, grid.shape)
    for code, colour in OUTCOME_COLOURS.items():
        area = codes == code
        rim = area & (cv2.erode(area.view(np.uint8), None) == 0)
        picture[area] = 0.5 * picture[area] + 0.5 * np.array(ImageColor.getrgb(colour))
        picture[rim] = ImageColor.getrgb(colour)
    return picture
