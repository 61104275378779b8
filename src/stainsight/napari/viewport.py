"""What part of an image the viewer shows."""

import numpy as np
from napari import Viewer

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.napari.source import Source

AREA_PIXELS = 4096  # along the longer side of a search area


def area_in_view(viewer: Viewer, source: Source) -> Array:
    """What is on the canvas, as a boolean array that covers the image."""
    grid = Grid(source.shape).at_most(AREA_PIXELS)
    area = np.zeros(grid.shape, bool)
    area[window_in_view(viewer, source, grid)] = True
    return area


def window_in_view(viewer: Viewer, source: Source, grid: Grid) -> tuple[slice, slice]:
    """The rows and columns of `grid` that are on the canvas."""
    camera = viewer.scene.camera
    reach = np.array(viewer.canvas.size) / camera.zoom / 2
    world = np.array(camera.center[-2:]) + reach * [(-1, -1), (-1, 1), (1, -1), (1, 1)]
    corners = source.indices(world, grid) + 0.5
    low = np.floor(corners.min(0)).clip(0, grid.shape).astype(int).tolist()
    high = np.ceil(corners.max(0)).clip(0, grid.shape).astype(int).tolist()
    if low[0] >= high[0] or low[1] >= high[1]:
        raise StainsightError("No part of the image is in view.")
    return slice(low[0], high[0]), slice(low[1], high[1])


def frame(viewer: Viewer, points: Array, margin: float, least: Array | float = 0) -> None:
    """Fill the canvas with some points of the world, and at `least` so much of it."""
    low, high = points[:, -2:].min(0), points[:, -2:].max(0)
    extent = np.maximum((1 + 2 * margin) * (high - low), least).clip(1e-9)
    viewer.scene.camera.center = tuple((low + high) / 2)
    viewer.scene.camera.zoom = float(np.min(np.array(viewer.canvas.size) / extent))
