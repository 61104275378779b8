"""The wand: the nest or gland under a point, and how it grows as the pointer is dragged."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from stainsight.analysis.maps import Maps
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.filters import blur
from stainsight.core.grid import Grid, Window, resample

REACH = 320  # pixels of the maps, each way from the point
_CLICK, _STEPS_A_GROWTH, _NEVER = 64, 24, 255  # growth is kept in a byte


@dataclass(frozen=True, eq=False)
class Wand:
    """What a click at one point selects, at every growth.

    Attributes
    ----------
    point : (row, column)
        On the result's grid.
    shape : (rows, columns)
        Of that grid.
    """

    point: tuple[int, int]
    shape: tuple[int, int]
    _window: Window = field(repr=False)
    _steps: Array = field(repr=False)  # uint8 over the window: when each pixel joins

    def pick(self, growth: float = 0) -> tuple[Window, Array]:
        """Get a window of the result's grid, and the boolean mask of what is selected in it."""
        step = np.clip(_CLICK + growth * _STEPS_A_GROWTH, 0, _NEVER - 1)
        top, left = (span.start for span in self._window)
        row, column = self.point[0] - top, self.point[1] - left
        inside = (self._steps <= int(step)).view(np.uint8)
        x, y, width, height = column, row, 1, 1
        if inside[row, column]:
            x, y, width, height = cv2.floodFill(inside, None, (column, row), (2,))[3]
        window = slice(top + y, top + y + height), slice(left + x, left + x + width)
        return window, inside[y : y + height, x : x + width] == 2


def check_point(point: tuple[int, int], shape: tuple[int, int]) -> tuple[int, int]:
    """Take a (row, column) as whole numbers, and refuse one that is off the image."""
    try:
        row, column = (round(float(at)) for at in point)
    except (TypeError, ValueError, OverflowError):
        raise StainsightError(f"A point must be a (row, column), not {point!r}.") from None
    if not (0 <= row < shape[0] and 0 <= column < shape[1]):
        raise StainsightError(
            f"The point ({row}, {column}) is off the image. Give a row from 0 to {shape[0] - 1} "
            f"and a column from 0 to {shape[1] - 1}."
        )
    return row, column


def area_around(point: tuple[int, int], results: Grid, maps: Grid) -> Grid:
    """Find the part of the maps that a wand at a point of `results` can reach."""
    under = maps.covering(results.window(*(slice(at, at + 1) for at in point)))
    return maps.window(*(slice(max(span.start - REACH, 0), span.stop + REACH) for span in under))


def make_wand(maps: Maps, results: Grid, point: tuple[int, int]) -> Wand:
    """From the maps around a point of `results`."""
    window = results.covering(maps.grid)
    rows, columns = maps.grid.covering(results.window(*(slice(at, at + 1) for at in point)))
    seed = rows.start, columns.start
    evidence = blur(np.asarray(maps.evidence.max(0), np.float32), 4 / maps.grid.mpp)
    growth = np.abs(evidence - evidence[seed]) - 1.5
    steps = (_CLICK + _STEPS_A_GROWTH * growth).clip(0, _NEVER - 1).astype(np.uint8)
    steps[maps.off_limits] = _NEVER
    return Wand(point, results.shape, window, resample(steps, results.window(*window).shape))
