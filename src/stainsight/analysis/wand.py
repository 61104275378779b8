"""The wand: the nest or gland under a point, and how it grows as the pointer is dragged."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from stainsight.analysis.maps import Maps
from stainsight.analysis.nests import (
    NEST_MPP,
    REACH,
    Pixel,
    Surroundings,
    box_around,
    find_nest,
    survey,
)
from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError
from stainsight.core.filters import blur
from stainsight.core.grid import Grid, Window, resample
from stainsight.core.threads import kernel

_AREA_A_GROWTH = 2.2  # what each unit of growth multiplies the area by
_GROWTHS = np.linspace(-8, 16, 97)  # beyond these, a pick is all or nothing
_CLICK, _LEVELS_A_UNIT, _NEVER = 2**14, 2**12, 2**16 - 1  # levels are kept as uint16
_GLASS_COST = 200.0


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

    point: Pixel
    shape: tuple[int, int]
    _corner: Pixel = field(repr=False)  # of `_levels` on the result's grid
    _levels: Array = field(repr=False)  # pixels join in the order of these
    _limits: Array = field(repr=False)  # the highest level that joins at each of `_GROWTHS`

    def pick(self, growth: float = 0) -> tuple[Window, Array]:
        """Get a window of the result's grid, and the boolean mask of what is selected in it.

        The mask is connected and holds the point, or on open glass is empty. Each unit of `growth`
        about doubles its area, and no pixel is ever lost by growing.
        """
        if math.isnan(growth):
            raise StainsightError("The wand's growth must be a number.")
        inside = (self._levels <= int(np.interp(growth, _GROWTHS, self._limits))).view(np.uint8)
        (top, left), (row, column) = self._corner, np.subtract(self.point, self._corner).tolist()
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


def area_around(point: Pixel, results: Grid, maps: Grid) -> Grid:
    """Find the part of the maps that a wand at a point of `results` can reach."""
    reach = round(REACH * max(NEST_MPP / maps.mpp, 1))
    row, column = _pixel_under(point, results, maps)
    return maps.window(*(slice(max(at - reach, 0), at + reach + 1) for at in (row, column)))


def make_wand(maps: Maps, results: Grid, point: Pixel) -> Wand:
    """From the maps around a point of `results`."""
    if maps.off_limits[_pixel_under(point, results, maps.grid)]:
        return Wand(point, results.shape, point, np.full((1, 1), _NEVER), np.zeros(len(_GROWTHS)))
    coarse = maps.grid.scaled(max(NEST_MPP / maps.grid.mpp, 1))
    around = survey(maps, coarse.shape, _pixel_under(point, results, coarse))
    levels = _order_of_joining(around, find_nest(around))
    rows, columns = (
        slice(min(span.start, at), max(span.stop, at + 1))  # rounding must not lose the point
        for span, at in zip(results.covering(maps.grid), point, strict=True)
    )
    shape = results.window(rows, columns).shape
    # Enlarging the levels, not a mask, keeps outlines smooth.
    fine = resample(levels, shape).copy()
    fine[resample(blur(maps.off_limits * np.uint8(255), 1), shape) > 127] = _NEVER
    seed = point[1] - columns.start, point[0] - rows.start
    cv2.circle(fine, seed, int(coarse.mpp / results.mpp), (0,), cv2.FILLED)
    limits = _limits(levels[~around.off_limits])
    return Wand(point, results.shape, (rows.start, columns.start), read_only(fine), limits)


def _pixel_under(point: Pixel, results: Grid, grid: Grid) -> Pixel:
    centre = grid.from_image(results.to_image(np.add(point[::-1], 0.5)))[::-1]
    row, column = centre.astype(int).clip(0, np.subtract(grid.shape, 1)).tolist()
    return row, column


def _order_of_joining(around: Surroundings, nest: Array) -> Array:
    """Levels that cross `_CLICK` at the nest's outline, and rise most slowly in tissue like it."""
    costs = np.square(around.bodies.clip(-6, -1))
    costs[around.off_limits] = _GLASS_COST
    units = 0.5 + np.log1p(_travel(nest, costs) / 10)
    box, seed = box_around(nest.view(np.uint8), around.seed)
    np.copyto(units[box], -0.5 - 3 * _inwardness(nest[box], seed) ** 2, where=nest[box])
    units = blur(units, 1.2)
    return (_CLICK + _LEVELS_A_UNIT * units).clip(0, _NEVER - 1).astype(np.uint16)


def _inwardness(nest: Array, seed: Pixel) -> Array:
    """From 0 at the outline to 1 at the seed, so that far lobes are the first to shrink away."""
    start = np.zeros_like(nest)
    start[seed] = True
    way = _travel(start, np.where(nest, 1, _GLASS_COST))
    depth = cv2.distanceTransform(nest.view(np.uint8), cv2.DIST_L2, 5).clip(0, REACH)
    return depth / (depth + way + 1e-3)


def _limits(levels: Array) -> Array:
    """The level that gives each growth its area, so that a drag always has an effect."""
    ranked = np.sort(np.append(levels, _CLICK))
    areas = np.searchsorted(ranked, _CLICK) * _AREA_A_GROWTH**_GROWTHS
    return ranked[areas.clip(0, len(ranked) - 1).astype(int)]


def _travel(start: Array, costs: Array) -> Array:
    """The cost of the cheapest path to each pixel, from a boolean area."""
    totals = np.pad(np.where(start, 0, 1e9), 1, constant_values=1e9).astype(np.float32)
    _sweep_paths(totals, np.pad(costs, 1).astype(np.float32))
    return totals[1:-1, 1:-1]


@kernel
def _sweep_paths(totals: Array, costs: Array) -> None:
    """Zhao's fast sweeping, whose fronts are round. A few sweeps do, as paths wind little."""
    height, width = totals.shape
    for sweep in range(8):
        for i in range(1, height - 1):
            y = height - 1 - i if sweep & 1 else i
            for j in range(1, width - 1):
                x = width - 1 - j if sweep & 2 else j
                down = min(totals[y - 1, x], totals[y + 1, x])
                across = min(totals[y, x - 1], totals[y, x + 1])
                gap, cost = abs(down - across), costs[y, x]
                step = cost if gap >= cost else (gap + np.sqrt(2 * cost * cost - gap * gap)) / 2
                totals[y, x] = min(totals[y, x], min(down, across) + step)
