"""One image's pixels for the stages: its stains, a sample of its tissue, and its tiles."""

import math
from dataclasses import replace
from functools import cached_property

from stainsight.analysis.layout import Layout, Place
from stainsight.analysis.sample import mosaic, stained_overview
from stainsight.analysis.tile import Tile
from stainsight.core.arrays import Array, read_only
from stainsight.core.cache import StageCache
from stainsight.core.grid import Grid
from stainsight.core.image import Slide
from stainsight.stains.params import StainParams
from stainsight.stains.result import Separated, Stains
from stainsight.stains.separation import fit_stains

LARGEST_WHOLE_STAIN_FIT = 8192**2
_SQUARE_SIDE, _SQUARE_COUNT = 512, 49
_KEPT_SAMPLE_SIDE = 768


class TileSource:
    """`full` is the image's own grid, with the scale that is in use."""

    def __init__(self, image: Slide, full: Grid) -> None:
        self._image, self._full = image, full
        self._cache = StageCache()

    def stains(self, params: StainParams) -> Stains:
        """One fit for the whole image. Nothing is separated until it is asked for."""

        def fit() -> Stains:
            read, full = self._image.read, self._full
            if math.prod(full.shape) <= LARGEST_WHOLE_STAIN_FIT:
                rgb = read(full)
            else:
                rgb = mosaic(read, full, self._stained, _SQUARE_SIDE, _SQUARE_COUNT)
            fitted, step = fit_stains(read_only(rgb), params), max(rgb.shape) // _KEPT_SAMPLE_SIDE
            return Stains(
                self._image, fitted, params, rgb[::step, ::step].copy() if step > 1 else rgb
            )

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
            lambda: mosaic(stains.read, pixels, self._stained, side, _SQUARE_COUNT),
        )
        grid = replace(pixels, shape=rgb.shape[:2])
        return Tile(Separated(rgb, stains.fit), grid, grid.scaled(layout.zoom))

    def stained_places(self, layout: Layout) -> list[Place]:
        """The tiles that are not surely glass."""
        if layout.is_single:
            return layout.places()
        overview = self._full.resized(self._stained.shape)
        return [own for own in layout.places() if self._stained[overview.covering(own.own)].any()]

    @cached_property
    def _stained(self) -> Array:
        return stained_overview(self._image.read, self._full)


def read_tile(stains: Stains, place: Place, *, keep: bool = False) -> Tile:
    """With `keep`, the stains share their work with `stains.concentrations`."""
    pixels = stains.part(place.pixels) if keep else Separated(stains.read(place.pixels), stains.fit)
    return Tile(pixels, place.pixels, place.working)
