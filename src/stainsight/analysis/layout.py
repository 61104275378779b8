"""How an image is cut into overlapping tiles. A small one is a single tile with no margin."""

import math
from dataclasses import dataclass

from stainsight.core.grid import Grid, Window
from stainsight.core.image import MAX_WORKING_PIXELS
from stainsight.recognition.features import FINEST_MPP

# In the pixels that are read, or in those of the features if the image must be enlarged for them.
TILE, HALO = 2048, 256
_MODEL_TILE_SHARE = 0.75  # features double a tile's memory, so a model's tiles are smaller
LARGEST_SINGLE_TILE = 4096**2
# Tiles start on multiples of this many working pixels, which keeps their pyramids in step.
_PYRAMID_STEP = 64
# A scan at 0.26 µm/px is halved, as one at 0.25 is.
_STEP_SLACK = 0.15


@dataclass(frozen=True)
class Place:
    """One tile."""

    pixels: Grid  # what is read, margin included
    working: Grid  # the same area, at the resolution of the stages
    outer: Grid  # the same area, on the stitched maps
    inner: Grid  # that, without the margin


@dataclass(frozen=True)
class Layout:
    """The grids of one analysis, each of which covers the whole image."""

    pixels: Grid  # the resolution that is read
    maps: Grid  # of the stitched maps
    zoom: int  # pixels that are read, along one working pixel
    shrink: int  # working pixels along one of the maps'; 1 unless the maps would be too large
    enlargement: float  # feature pixels along one that is read, if that is more than 1
    tile: float

    @property
    def is_single(self) -> bool:
        """Whether one tile takes it all."""
        return math.prod(self.pixels.shape) * self.enlargement**2 <= LARGEST_SINGLE_TILE

    def places(self) -> list[Place]:
        """List every tile, row by row."""
        side = max(self.maps.shape) if self.is_single else self._in_steps(self.tile)
        return [
            self._place((slice(top, top + side), slice(left, left + side)))
            for top in range(0, self.maps.shape[0], side)
            for left in range(0, self.maps.shape[1], side)
        ]

    def around(self, shown: Grid) -> Grid:
        """Find the part of the maps that decides what some part of the image shows."""
        return self.maps if self.is_single else self._add_margin(self.maps.covering(shown))

    def _in_steps(self, pixels: float) -> int:
        """A length on the maps, rounded to whole steps of the pyramid."""
        steps = max(round(pixels / self.enlargement / self.zoom / _PYRAMID_STEP), 1)
        return max(steps * _PYRAMID_STEP // self.shrink, 1)

    def _add_margin(self, window: Window) -> Grid:
        halo = self._in_steps(HALO)
        rows, columns = (slice(max(span.start - halo, 0), span.stop + halo) for span in window)
        return self.maps.window(rows, columns)

    def _place(self, inner: Window) -> Place:
        outer = self._add_margin(inner)
        pixels = self.pixels.window(*self.pixels.covering(outer))
        working = outer.resized((outer.shape[0] * self.shrink, outer.shape[1] * self.shrink))
        return Place(pixels, working, outer, self.maps.window(*inner))


def plan_layout(
    full: Grid, results: Grid, resolution: float, feature_factor: float, *, with_model: bool
) -> Layout:
    """Choose the grids. Features are measured in pixels `feature_factor` times `full`'s."""
    step = max(int(min(FINEST_MPP / full.mpp, feature_factor) + _STEP_SLACK), 1)
    zoom, shrink = max(round(resolution / (full.mpp * step)), 1), 1
    # Maps finer than the results would be wasted, but rounding may leave them a little finer.
    most = min(MAX_WORKING_PIXELS, 2 * math.prod(results.shape))
    while math.prod(full.shape) > most * (step * zoom * shrink) ** 2:
        shrink *= 2
    maps = full.scaled(step * zoom * shrink)
    tile = TILE * (_MODEL_TILE_SHARE if with_model else 1)
    return Layout(full.scaled(step), maps, zoom, shrink, max(step / feature_factor, 1), tile)
