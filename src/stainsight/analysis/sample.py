"""Finding a large image's tissue at a glance, and sampling it to fit constants on."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.core.threads import map_threads
from stainsight.stains.background import estimate_background
from stainsight.stains.sampling import sample_spots

Read = Callable[[Grid], Array]

_OVERVIEW_UM = 16
_OVERVIEW_PIXELS = 2**22
_FAINTEST_LEVELS = 6


def stained_overview(read: Read, grid: Grid) -> Array:
    """A small picture of how dark all of `grid` is in red; 0 only where it is surely glass."""
    small = grid.coarsened(_OVERVIEW_UM)
    small = small.scaled(max(math.sqrt(math.prod(small.shape) / _OVERVIEW_PIXELS), 1))
    picture = read(small)
    glass = np.array(estimate_background(sample_spots(picture, 8192)))
    stained = (picture < glass - _FAINTEST_LEVELS).any(-1)
    return (stained * np.maximum(glass[0] - picture[..., 0], 1)).astype(np.uint8)


def mosaic(read: Read, grid: Grid, stained: Array, side: int, count: int) -> Array:
    """Up to `count` squares of `side` pixels of `grid`, spread over the tissue, in one image."""
    tall, wide = min(side, grid.shape[0]), min(side, grid.shape[1])
    down, across = grid.shape[0] // tall, grid.shape[1] // wide
    covered = grid.resized(stained.shape).covering(
        grid.window(slice(down * tall), slice(across * wide))
    )
    cover, darkness = (
        cv2.resize(
            own[covered].astype(np.float32), (across, down), interpolation=cv2.INTER_AREA
        ).ravel()
        for own in (stained > 0, stained)
    )
    squares = np.flatnonzero(cover >= 0.05 * cover.max())
    # Even steps through the squares, from pale to dark, give the slide's own mix of tissues.
    squares = squares[np.argsort(darkness[squares], kind="stable")]
    columns = int(math.sqrt(min(count, len(squares))))
    taken = min(count, len(squares)) // columns * columns
    chosen = squares[(2 * np.arange(taken) + 1) * len(squares) // (2 * taken)]
    chosen = np.sort(chosen).tolist()

    def read_square(square: int) -> Array:
        top, left = square // across * tall, square % across * wide
        return read(grid.window(slice(top, top + tall), slice(left, left + wide)))

    patches = map_threads(read_square, chosen)
    return np.vstack([np.hstack(patches[i : i + columns]) for i in range(0, taken, columns)])
