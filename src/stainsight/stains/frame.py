"""The black around a picture: frames, field stops, rotated corners and unscanned areas."""

import cv2
import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import resample
from stainsight.core.threads import kernel
from stainsight.stains.sampling import Spots, quantile

LONGEST_SIDE = 2048  # of the mask

# Shares of the image's brightest level.
_LIGHTEST_BLACK = 0.17  # stray light lifts a field stop this far; dense nuclei are lighter in blue
_GREYNESS = 0.07  # the most that the channels of black differ by
# Shares of the image's border or area.
_LEAST_BORDER = 0.02  # a nucleus or a grain of pigment touches less
_LEAST_UNSCANNED = 0.0025
_LARGEST_LABEL = 0.02  # of the largest lit part
_WIDEST_FADE = 0.025
_SPECK = 16  # pixels; compression leaves such islands in the black
_STAINED_GREEN, _LEAST_STAINED = 0.9, 0.02  # green over red and blue, in this share of an island
_PROFILES = 256  # places along the edge where its fade is measured
_RECOVERED = 0.95  # of the brightness further in, where the fade of an edge ends


def find_frame(rgb: Array, spots: Spots, *, photograph: bool) -> Array | None:
    """Mask the black that is no part of the specimen; None if there is none.

    It covers the whole image, in fewer pixels if that is large. It holds labels, such as a scale
    bar, that are drawn on the black, and in a `photograph` the faded edge of a field stop.
    """
    brightest = spots.colour.max(0)
    top = float(quantile(brightest, 0.995))
    black = np.uint8(_LIGHTEST_BLACK * top)
    unscanned = np.count_nonzero(brightest == 0) >= _LEAST_UNSCANNED * len(brightest)
    if not (unscanned or _has_black_border(rgb, black, top)):
        return None
    shrink = max(max(rgb.shape) / LONGEST_SIDE, 1)
    small = resample(rgb, tuple(max(round(side / shrink), 1) for side in rgb.shape[:2]))
    lit = _mark_lit(read_only(small.ravel()), black).reshape(small.shape[:2])
    outlines, nesting = cv2.findContours(lit, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    areas = np.array([cv2.contourArea(outline) for outline in outlines])
    if not areas.any():
        return None
    parent = nesting[0, :, 3]  # of a hole; -1 for the outside of a lit part
    kept = (parent < 0) & (areas >= _LARGEST_LABEL * areas.max())
    for island in np.flatnonzero((parent < 0) & ~kept & (areas >= _SPECK)):
        kept[island] = _holds_stain(small, outlines[island])
    kept |= (parent >= 0) & kept[parent] & (areas >= _LEAST_UNSCANNED * lit.size)
    frame = cv2.fillPoly(np.ones_like(lit), [outlines[i] for i in np.flatnonzero(kept)], 0)
    if photograph and (fade := _measure_fade(small, outlines[areas.argmax()][:, 0])):
        frame = dilate(frame, fade)
    return frame.view(bool) if frame.view(bool).any() else None


def dilate(mask: Array, reach: int) -> Array:
    """Widen a uint8 mask by `reach` pixels on every side."""
    return cv2.dilate(mask, np.ones((2 * reach + 1,) * 2, np.uint8))


@kernel
def _mark_lit(values: Array, black: np.uint8) -> Array:
    """1 for each pixel of flat RGB that has a channel above `black`, and 0 for the rest."""
    lit = np.empty(len(values) // 3, np.uint8)
    for i in range(len(lit)):
        lit[i] = max(values[3 * i], values[3 * i + 1], values[3 * i + 2]) > black
    return lit


def _has_black_border(rgb: Array, black: np.uint8, top: float) -> bool:
    """Whether a stretch of the outermost pixels is dark and without colour."""
    border = np.concatenate([rgb[0], rgb[-1], rgb[:, 0], rgb[:, -1]])
    dark = _mark_lit(read_only(border.ravel()), black) == 0
    if np.count_nonzero(dark) < _LEAST_BORDER * len(dark):
        return False
    typical = quantile(border.compress(dark, 0).T.astype(np.float32), 0.5).tolist()
    return bool(max(typical) - min(typical) <= _GREYNESS * top)


def _holds_stain(rgb: Array, outline: Array) -> bool:
    """Whether an island in the black is a scanned fragment, and not a label."""
    left, top, width, height = cv2.boundingRect(outline)
    pixels = rgb[top : top + height, left : left + width]
    lit = pixels.max(-1) > _LIGHTEST_BLACK * 255
    stained = lit & (pixels[..., 1] < _STAINED_GREEN * pixels[..., ::2].min(-1))
    return bool(stained.mean() >= _LEAST_STAINED)


def _measure_fade(rgb: Array, outline: Array) -> int:
    """For how many pixels the picture grows brighter inside its (n, 2) outline, if at all."""
    limit = np.array(rgb.shape[1::-1]) - 1
    chosen = np.arange(0, len(outline), 1 + len(outline) // _PROFILES)
    chosen = chosen[((outline[chosen] > 0) & (outline[chosen] < limit)).all(1)]
    if not len(chosen):
        return 0
    along = outline.take(chosen + 4, 0, mode="wrap") - outline.take(chosen - 4, 0, mode="wrap")
    inward = along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1)[:, None]
    widest = max(round(_WIDEST_FADE * max(rgb.shape)), 2)
    depths = np.arange(2 * widest + 3, dtype=np.float32)[:, None]
    start, inward = outline[chosen].T.astype(np.float32), inward.T.astype(np.float32)
    x, y = start[:, None] + depths * inward[:, None]
    rays = cv2.remap(rgb, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    profile = rays.reshape(len(depths), -1).sum(1, np.int32)
    growing = profile[:widest] < _RECOVERED * profile[2 : 2 * widest + 2 : 2]
    return widest if growing.all() else int(growing.argmin())
