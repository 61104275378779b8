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
    """A boolean mask of the black that is no part of the specimen, or None if there is none.

    It covers the whole image, in fewer pixels if that is large. It holds labels, such as a scale
    bar, that are drawn on the black, and in a `photograph` the faded edge of a field stop.
    """
    brightest = spots.colour.max(0)
    top = float(quantile(brightest, 0.995))
    unscanned = np.count_nonzero(brightest == 0) >= _LEAST_UNSCANNED * len(brightest)
    if not (unscanned or _has_black_border(rgb, top)):
        return None
    shrink = max(max(rgb.shape) / LONGEST_SIDE, 1)
    small = resample(rgb, tuple(max(round(side / shrink), 1) for side in rgb.shape[:2]))
    lit = _brighter(small, int(_LIGHTEST_BLACK * top))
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
    if photograph and (fade := _fade(small, outlines[areas.argmax()][:, 0])):
        frame = grown(frame, fade)
    return frame.view(bool) if frame.view(bool).any() else None


@kernel
def grown(mask: Array, reach: int) -> Array:
    """A uint8 mask of 0 and 1, dilated by a square; OpenCV's time grows with the square's side."""
    (height, width), side = mask.shape, 2 * reach + 1
    out, nearby = np.empty_like(mask), np.zeros(width, np.uint8)  # counts, so `side` is under 256
    row, wider = np.empty(width + 2 * side, np.uint8), np.empty(width + 2 * side, np.uint8)
    for y in range(-reach, height):
        if y + reach < height:
            _add_row(nearby, mask[y + reach], 1)
        if y > reach:
            _add_row(nearby, mask[y - reach - 1], -1)
        if y < 0:
            continue
        row[:] = 0
        _add_row(row[reach:], nearby, 1)
        covered = 1  # each place in `row` speaks for so many columns, and each round doubles them
        while covered < side:
            step = min(covered, side - covered)
            _either(row, row[step:], wider[: width + side])
            row, wider, covered = wider, row, covered + step
        _either(row, row, out[y])
    return out


@kernel
def _add_row(total: Array, row: Array, sign: int) -> None:
    for x in range(len(row)):
        total[x] += sign * row[x]


@kernel
def _either(first: Array, second: Array, out: Array) -> None:
    for x in range(len(out)):
        out[x] = (first[x] | second[x]) != 0


def _brighter(rgb: Array, level: int) -> Array:
    """A uint8 mask of the pixels that have a channel above `level`."""
    out = np.empty(rgb.shape[:-1], np.uint8)
    _mark_brighter(read_only(rgb.ravel()), np.uint8(level), out.ravel())
    return out


@kernel
def _mark_brighter(values: Array, level: np.uint8, out: Array) -> None:
    for i in range(len(out)):
        out[i] = max(values[3 * i], values[3 * i + 1], values[3 * i + 2]) > level


def _has_black_border(rgb: Array, top: float) -> bool:
    """Whether a stretch of the outermost pixels is dark and without colour."""
    border = np.concatenate([rgb[0], rgb[-1], rgb[:, 0], rgb[:, -1]])
    dark = _brighter(border, int(_LIGHTEST_BLACK * top)) == 0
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


def _fade(rgb: Array, outline: Array) -> int:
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
