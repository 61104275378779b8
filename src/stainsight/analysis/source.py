"""One image's pixels for the stages: its stains, a sample of its tissue, and its tiles."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from stainsight.analysis.layout import Layout, Place
from stainsight.analysis.sample import mosaic, stained_overview
from stainsight.analysis.tile import Tile
from stainsight.core.arrays import Array, read_only
from stainsight.core.cache import StageCache
from stainsight.core.grid import Grid
from stainsight.core.image import Slide
from stainsight.recognition.network import estimate_mpp
from stainsight.stains.light import Light, fit_light
from stainsight.stains.params import StainParams
from stainsight.stains.result import Separated, Stains
from stainsight.stains.separation import fit_stains

LARGEST_WHOLE_STAIN_FIT = 8192**2
_SQUARE_SIDE, _SQUARE_COUNT = 256, 144
_SCALE_SQUARE_SIDE, _SCALE_SQUARE_COUNT = 1024, 9
_KEPT_SAMPLE_SIDE = 768


class TileSource:
    """`full` is the image's own grid, with the scale that is in use."""

    def __init__(self, image: Slide, full: Grid) -> None:
        self._image, self._full = image, full
        self._cache = StageCache()

    def stains(self, params: StainParams) -> Stains:
        """One fit for the whole image. Nothing is separated until it is asked for."""

        def fit() -> Stains:
            light = self.light(params)
            read, full = partial(self._read, light), self._full
            if math.prod(full.shape) <= LARGEST_WHOLE_STAIN_FIT:
                rgb = read(full)
            else:
                rgb = mosaic(read, full, self._stained(light), _SQUARE_SIDE, _SQUARE_COUNT)
            fitted, step = (
                fit_stains(read_only(rgb), params, light),
                max(rgb.shape) // _KEPT_SAMPLE_SIDE,
            )
            if step > 1:
                rgb = rgb[::step].take(np.arange(0, rgb.shape[1], step), 1)
            return Stains(self._image, light, fitted, params, rgb)

        return self._cache.get("stains", (params,), fit)

    def sample(self, stains: Stains, layout: Layout) -> Tile:
        """What constants are fitted on. A single tile is its own sample, and keeps its stages."""
        if layout.is_single:
            (place,) = layout.places()
            tile = self._cache.get(
                "tile", (stains, place.pixels), lambda: read_tile(stains, place, keep=True)
            )
            return replace(tile, working=place.working)
        pixels, side = layout.pixels, round(_SQUARE_SIDE / layout.enlargement)
        rgb = self._cache.get(
            "mosaic",
            (stains, pixels, side),
            lambda: mosaic(stains.read, pixels, self._stained(stains.light), side, _SQUARE_COUNT),
        )
        grid = replace(pixels, shape=rgb.shape[:2])
        return Tile(Separated(rgb, stains.fit), grid, grid.scaled(layout.zoom))

    def stained_places(self, stains: Stains, layout: Layout) -> list[Place]:
        """The tiles that are not surely glass."""
        if layout.is_single:
            return layout.places()
        stained = self._stained(stains.light)
        overview = self._full.resized(stained.shape)
        return [own for own in layout.places() if stained[overview.covering(own.own)].any()]

    def estimated_mpp(self, params: StainParams) -> float | None:
        """The scale that the size of the cells suggests; None if there are none to go by."""

        def estimate() -> float | None:
            read, full = partial(self._read, light), self._full
            if math.prod(full.shape) <= _SCALE_SQUARE_COUNT * _SCALE_SQUARE_SIDE**2:
                rgb = read(full)
            else:
                stained = self._stained(light)
                rgb = mosaic(read, full, stained, _SCALE_SQUARE_SIDE, _SCALE_SQUARE_COUNT)
            return estimate_mpp(rgb, self.stains(params).fit.background)

        light = self.light(params)
        return self._cache.get("scale", (light,), estimate)

    def light(self, params: StainParams) -> Light:
        """The light, which most stain settings leave as it is."""
        inputs = (params.light, params.blank_field, params.background)
        return self._cache.get("light", inputs, lambda: fit_light(self._image, params))

    def _read(self, light: Light, grid: Grid) -> Array:
        return light.correct(self._image.read(grid), grid)

    def _stained(self, light: Light) -> Array:
        read = partial(self._read, light)
        return self._cache.get("stained", (light,), lambda: stained_overview(read, self._full))


def read_tile(stains: Stains, place: Place, *, keep: bool = False) -> Tile:
    """With `keep`, the stains share their work with `stains.concentrations`."""
    pixels = stains.part(place.pixels) if keep else Separated(stains.read(place.pixels), stains.fit)
    return Tile(pixels, place.pixels, place.working)
