"""Telling stain from pen, ink and other black."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array
from stainsight.core.threads import kernel
from stainsight.stains.density import density_table
from stainsight.stains.sampling import FAR, NEAR, Spots

# Optical densities.
_FAINTEST = 0.12  # the hue of anything paler is mostly noise
_PALEST_PEN = 0.28  # in red; stroma with an odd hue is paler
_BLACK = 1.1  # in every channel, which no stain reaches
# Ratios to the density in green, which both stains absorb most. Hematoxylin may come near it in
# red and eosin in blue, but no mix of them does in both.
_GREY_RED, _GREY_BLUE = 0.8, 0.82
_INK_BLUE = 0.97  # grey beyond doubt, even in a single spot
_CYAN_RED = 1.2
_PEN_REACH = 22  # pixels; wider than a nucleus
_LEAST_PEN = 0.002  # a share of the spots; fewer are chance clusters of dark nuclei


@kernel
def has_odd_hue(red: float, green: float, blue: float) -> bool:
    """Whether an optical density is grey, black, green or cyan, which tissue seldom is."""
    grey = (blue > _GREY_BLUE * green) & (red > _GREY_RED * green)
    return (red > _FAINTEST) & (grey | (red > _CYAN_RED * green) | (min(red, green, blue) > _BLACK))


def stained_spots(rgb: Array, spots: Spots, background: ArrayLike) -> tuple[Array, Array]:
    """Keep the spots that lie on stain: their (3, n) optical density and (n, 2) position."""
    density = np.log10(np.asarray(background, np.float32)[:, None] / np.maximum(spots.colour, 1))
    table, position = density_table(background), spots.position
    keep, odd = _judge_hues(density)
    pen = _in_pen(rgb, table, position, odd)
    keep &= ~pen
    # One nucleus may have an odd hue. Pen is wide, and its fading edge must go with it.
    if np.count_nonzero(pen) > _LEAST_PEN * len(pen):
        keep &= ~(odd | _beside(position, pen, rgb.shape))
        _drop_near_odd(rgb, table, position, keep)
    return density.compress(keep, 1), position.compress(keep, 0)


def _beside(position: Array, chosen: Array, shape: tuple[int, ...]) -> Array:
    """The spots within a few spacings of a chosen one."""
    side = int(np.sqrt(len(position) / 2)) + 1
    squares = position[:, 0] * side // shape[0] * side + position[:, 1] * side // shape[1]
    marked = np.zeros((side, side), np.uint8)
    marked.ravel()[squares[chosen]] = 1
    return cv2.dilate(marked, None, iterations=2).take(squares) > 0


@kernel
def _judge_hues(density: Array) -> tuple[Array, Array]:
    """Which spots are neither glass nor ink, and which have an odd hue."""
    stained, odd = np.empty(density.shape[1], np.bool_), np.empty(density.shape[1], np.bool_)
    for i in range(len(odd)):
        red, green, blue = density[0, i], density[1, i], density[2, i]
        glass = red * red + green * green + blue * blue <= _FAINTEST**2
        ink = (blue > _INK_BLUE * green) & (red > _GREY_RED * green)
        stained[i], odd[i] = not (glass | ink), has_odd_hue(red, green, blue)
    return stained, odd


@kernel
def _in_pen(rgb: Array, table: Array, position: Array, odd: Array) -> Array:
    """Which of the `odd` spots have nothing but odd hues all around them."""
    pen = odd.copy()
    for i in range(len(position)):
        if odd[i]:
            y, x = position[i, 0], position[i, 1]
            for down, across in ((FAR, FAR), (NEAR, _PEN_REACH), (_PEN_REACH, NEAR)):
                pen[i] = pen[i] and _odd_around(rgb, table, y, x, down, across) == 4
    return pen


@kernel
def _drop_near_odd(rgb: Array, table: Array, position: Array, keep: Array) -> None:
    for i in range(len(position)):
        if keep[i]:
            keep[i] = not _odd_around(rgb, table, position[i, 0], position[i, 1], FAR, FAR)


@kernel
def _odd_around(rgb: Array, table: Array, y: int, x: int, down: int, across: int) -> int:
    """How many corners of a rectangle around a pixel are dark and of an odd hue."""
    odd = 0
    for row in (max(y - down, 0), min(y + down, rgb.shape[0] - 1)):
        for column in (max(x - across, 0), min(x + across, rgb.shape[1] - 1)):
            r, g, b = rgb[row, column, 0], rgb[row, column, 1], rgb[row, column, 2]
            odd += (table[r, 0] > _PALEST_PEN) & has_odd_hue(table[r, 0], table[g, 1], table[b, 2])
    return odd
