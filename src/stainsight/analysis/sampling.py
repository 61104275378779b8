"""What is fitted once for a whole image, and the samples of its tissue that this takes."""

import math
from dataclasses import replace

import cv2
import numpy as np

from stainsight.analysis.layout import Layout, Place
from stainsight.analysis.stages import Tile
from stainsight.core.arrays import Array, read_only
from stainsight.core.cache import StageCache
from stainsight.core.grid import Grid
from stainsight.core.image import Slide
from stainsight.core.threads import map_threads
from stainsight.recognition.network import estimate_mpp
from stainsight.stains.background import estimate_background
from stainsight.stains.light import Light, fit_light
from stainsight.stains.params import StainParams
from stainsight.stains.result import Separated, Stains
from stainsight.stains.sampling import sample_spots
from stainsight.stains.separation import fit_stains

LARGEST_WHOLE_STAIN_FIT = 8192**2
_SQUARE_SIDE, _SQUARE_COUNT = 256, 144
_SCALE_SQUARE_SIDE, _SCALE_SQUARE_COUNT = 1024, 9
_KEPT_SAMPLE_SIDE = 768
_OVERVIEW_UM, _OVERVIEW_PIXELS = 16, 2**22
_FAINTEST_LEVELS = 6


class Sampler:
    """Fits an image's light, stains and scale. `full` is its grid, with the scale in use."""

    def __init__(self, image: Slide, full: Grid) -> None:
        self._image, self._full = image, full
        self._cache = StageCache()

    def light(self, params: StainParams) -> Light:
        """Fit the light, which most stain settings leave as it is."""
        inputs = (params.light, params.blank_field, params.background)
        return self._cache.get("light", inputs, lambda: fit_light(self._image, params))

    def stains(self, params: StainParams) -> Stains:
        """Fit the stains. Nothing is separated until it is asked for."""

        def fit() -> Stains:
            light = self.light(params)
            if math.prod(self._full.shape) <= LARGEST_WHOLE_STAIN_FIT:
                rgb = self._read(light, self._full)
            else:
                rgb = self._read_mosaic(light, self._full, _SQUARE_SIDE, _SQUARE_COUNT)
            fitted = fit_stains(read_only(rgb), params, light)
            if (step := max(rgb.shape) // _KEPT_SAMPLE_SIDE) > 1:
                rgb = rgb[::step].take(np.arange(0, rgb.shape[1], step), 1)
            return Stains(self._image, light, fitted, params, rgb)

        return self._cache.get("stains", (params,), fit)

    def estimate_mpp(self, params: StainParams) -> float | None:
        """Estimate the scale from the size of the cells; None if there are none to go by."""

        def estimate() -> float | None:
            if math.prod(self._full.shape) <= _SCALE_SQUARE_COUNT * _SCALE_SQUARE_SIDE**2:
                rgb = self._read(light, self._full)
            else:
                rgb = self._read_mosaic(light, self._full, _SCALE_SQUARE_SIDE, _SCALE_SQUARE_COUNT)
            return estimate_mpp(rgb, self.stains(params).fit.background)

        light = self.light(params)
        return self._cache.get("scale", (light,), estimate)

    def sample(self, stains: Stains, layout: Layout) -> Tile:
        """Make the tile that constants are fitted on. A single tile is its own sample."""
        if layout.is_single:
            (place,) = layout.places()
            # It is kept with its stages, and shares its work with `stains.concentrations`.
            tile = self._cache.get(
                "tile",
                (stains, place.pixels),
                lambda: Tile(stains.part(place.pixels), place.pixels, place.working),
            )
            return replace(tile, working=place.working)
        pixels, side = layout.pixels, round(_SQUARE_SIDE / layout.enlargement)
        rgb = self._cache.get(
            "mosaic",
            (stains, pixels, side),
            lambda: self._read_mosaic(stains.light, pixels, side, _SQUARE_COUNT),
        )
        grid = replace(pixels, shape=rgb.shape[:2])
        return Tile(Separated(rgb, stains.fit), grid, grid.scaled(layout.zoom))

    def stained_places(self, stains: Stains, layout: Layout) -> list[Place]:
        """List the tiles that are not surely glass."""
        if layout.is_single:
            return layout.places()
        overview = self._overview(stains.light)
        grid = self._full.resized(overview.shape)
        return [place for place in layout.places() if overview[grid.covering(place.inner)].any()]

    def _read(self, light: Light, grid: Grid) -> Array:
        return light.correct(self._image.read(grid), grid)

    def _overview(self, light: Light) -> Array:
        """A small picture of how dark the image is in red; 0 only where it is surely glass."""

        def draw() -> Array:
            small = self._full.coarsened(_OVERVIEW_UM)
            small = small.scaled(max(math.sqrt(math.prod(small.shape) / _OVERVIEW_PIXELS), 1))
            picture = self._read(light, small)
            glass = np.array(estimate_background(sample_spots(picture, 8192)))
            stained = (picture < glass - _FAINTEST_LEVELS).any(-1)
            return (stained * np.maximum(glass[0] - picture[..., 0], 1)).astype(np.uint8)

        return self._cache.get("overview", (light,), draw)

    def _read_mosaic(self, light: Light, grid: Grid, side: int, count: int) -> Array:
        """Up to `count` squares of `side` pixels of `grid`, spread over the tissue, as one."""
        overview = self._overview(light)
        tall, wide = min(side, grid.shape[0]), min(side, grid.shape[1])
        down, across = grid.shape[0] // tall, grid.shape[1] // wide
        squared = grid.window(slice(down * tall), slice(across * wide))
        overview = overview[grid.resized(overview.shape).covering(squared)]
        cover, darkness = (
            cv2.resize(plane.astype(np.float32), (across, down), interpolation=cv2.INTER_AREA)
            for plane in (overview > 0, overview)
        )
        squares = np.flatnonzero(cover >= 0.05 * cover.max())
        # Even steps through the squares, from pale to dark, give the slide's own mix of tissues.
        squares = squares[np.argsort(darkness.flat[squares], kind="stable")]
        columns = int(math.sqrt(min(count, len(squares))))
        taken = min(count, len(squares)) // columns * columns
        chosen = squares[(2 * np.arange(taken) + 1) * len(squares) // (2 * taken)]

        def read_square(square: int) -> Array:
            top, left = square // across * tall, square % across * wide
            return self._read(light, grid.window(slice(top, top + tall), slice(left, left + wide)))

        patches = map_threads(read_square, np.sort(chosen).tolist())
        return np.vstack([np.hstack(patches[i : i + columns]) for i in range(0, taken, columns)])
