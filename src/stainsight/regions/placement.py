"""Arrays that remember their grid, since a slide's labels are coarser than its outlines."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.grid import Grid


@dataclass(frozen=True, eq=False)
class _Placed:
    pixels: Array
    grid: Grid

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self.pixels.__array_interface__


def placed(pixels: Array, grid: Grid) -> Array:
    """The same pixels as a plain array, whose `base` holds the grid. A copy forgets it."""
    if grid.pixel_area == 1 or grid_of(pixels) == grid:  # the image's own pixels need no grid
        return pixels
    return np.asarray(_Placed(pixels, grid))


def grid_of(pixels: Any) -> Grid | None:
    """The grid of an array that came from `placed`."""
    base = getattr(pixels, "base", None)
    return base.grid if isinstance(base, _Placed) else None
