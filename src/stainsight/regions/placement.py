"""Arrays that say which grid they lie on, since a slide's labels are coarser than its outlines."""

from typing import Any

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.grid import Grid


class GridArray(np.ndarray):
    """An array with a `grid`. Copies, conversions and arithmetic keep it, and a part does not."""

    grid: Grid | None

    def __array_finalize__(self, source: Any) -> None:
        self.grid = grid_of(source) if np.shape(source) == self.shape else None

    def __array_wrap__(
        self, array: Array, context: object = None, return_scalar: bool = False
    ) -> Any:
        if self.grid is not None and array.shape == self.shape:
            return on_grid(array, self.grid)
        return np.asarray(array)[()]


def on_grid(pixels: Array, grid: Grid) -> Array:
    """The same pixels with their grid, unless they are the image's own."""
    if grid.pixel_area == 1:
        return pixels
    array = pixels.view(GridArray)
    array.grid = grid
    return array


def grid_of(pixels: object) -> Grid | None:
    """The grid that an array says it lies on."""
    return pixels.grid if isinstance(pixels, GridArray) else None
