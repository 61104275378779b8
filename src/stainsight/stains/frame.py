"""The black around a picture: frames, field stops, rotated corners and unscanned areas."""

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.filters import small_parts
from stainsight.core.grid import resample
from stainsight.stains.sampling import Spots, quantile

LONGEST_SIDE = 2048  # of the mask

# Shares of the image's brightest level.
_LIGHTEST_BLACK = 0.17  # stray light lifts a field stop this far; dense nuclei are lighter in blue
_GREYNESS = 0.07  # the most that the channels of black differ by
# Shares of the image's border or area.
_LEAST_BORDER = 0.02  # a nucleus or a grain of pigment touches less
_LEAST_UNSCANNED = 0.0025
_LARGEST_LABEL = 0.02
_WIDEST_FADE = 0.025
_RECOVERED = 0.95  # of the brightness further in, where the fade of an edge ends


def find_frame(rgb: Array, spots: Spots, *, photograph: bool) -> Array | None:
    """A mask of the black that is no part of the specimen, or None if there is none.

    It covers the whole image, in fewer pixels if that is large. In a `photograph` it also holds
    the faded edge of a field stop, and labels such as a scale bar that are drawn on the black.
    """
    brightest = spots.colour.max(0)
    top = float(quantile(brightest, 0.995))
    border = np.concatenate([rgb[0], rgb[-1], rgb[:, 0], rgb[:, -1]])
    framed = _has_black(border, top)
    if not framed and np.count_nonzero(brightest == 0) < _LEAST_UNSCANNED * len(brightest):
        return None
    shrink = max(max(rgb.shape) / LONGEST_SIDE, 1)
    small = resample(rgb, tuple(max(round(side / shrink), 1) for side in rgb.shape[:2]))
    brightness = np.maximum(np.maximum(small[..., 0], small[..., 1]), small[..., 2])
    frame = _large_parts(brightness == 0, _LEAST_UNSCANNED)
    if framed:
        frame |= _along_border(brightness <= _LIGHTEST_BLACK * top)
    if not frame.any() or frame.all():
        return None
    if photograph:
        frame = ~_large_parts(~frame, _LARGEST_LABEL * (1 - frame.mean()))
        frame = _with_fade(frame, brightness)
    return frame


def _has_black(border: Array, top: float) -> bool:
    """Whether a stretch of these (n, 3) pixels is dark and without colour."""
    red, green, blue = border.T
    dark = np.maximum(np.maximum(red, green), blue) <= _LIGHTEST_BLACK * top
    if np.count_nonzero(dark) < _LEAST_BORDER * len(dark):
        return False
    return bool(np.ptp(np.median(border[dark], axis=0)) <= _GREYNESS * top)


def _large_parts(mask: Array, share: float) -> Array:
    return mask & ~small_parts(mask, share * mask.size)


def _along_border(black: Array) -> Array:
    """The parts of `black` that hold a corner of the image or a stretch of its border."""
    count, parts = cv2.connectedComponents(black.view(np.uint8))
    border = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    chosen = np.bincount(border, minlength=count) >= _LEAST_BORDER * len(border)
    chosen[parts[[0, 0, -1, -1], [0, -1, 0, -1]]] = True
    chosen[0] = False
    return chosen[parts]


def _with_fade(frame: Array, brightness: Array) -> Array:
    """Widen the frame to where the picture stops growing brighter. A sharp one stays as it is."""
    widest = max(round(_WIDEST_FADE * max(frame.shape)), 2)
    depth = cv2.distanceTransform((~frame).view(np.uint8), cv2.DIST_L2, 3)
    near = (depth > 0) & (depth < 2 * widest + 2)
    rings = np.rint(depth[near]).astype(int)
    profile = np.bincount(rings, brightness[near]) / np.maximum(np.bincount(rings), 1)
    fade = 0
    while 2 * fade + 3 < len(profile) and profile[fade + 1] < _RECOVERED * profile[2 * fade + 3]:
        fade += 1
    return depth < fade + 0.5
