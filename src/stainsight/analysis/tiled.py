"""The stages of a slide: constants fitted once on a sample, then applied to overlapping tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from stainsight.analysis.maps import Maps, Request
from stainsight.analysis.sample import mosaic, stained_overview
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.stages import Stages
from stainsight.attention.pooling import split_attention
from stainsight.core.arrays import Array, read_only
from stainsight.core.cache import StageCache
from stainsight.core.grid import Grid, resample, resample_labels
from stainsight.core.image import Slide
from stainsight.core.scheduling import run_tasks
from stainsight.recognition.hints import fit_strokes
from stainsight.recognition.learner import spaced
from stainsight.recognition.model import ModelInfo, pixel_factor
from stainsight.regions.labels import RegionParams
from stainsight.stains.lazy import SlideStains
from stainsight.stains.params import StainParams
from stainsight.stains.result import Stains
from stainsight.stains.separation import fit_stains

MAX_WORKING_PIXELS = 40_000_000
# In pixels as read. Powers of two keep the saliency pyramid of every tile in step.
TILE, HALO = 2048, 256
WHOLE_SAMPLE_PIXELS, WHOLE_STAIN_PIXELS = 4096**2, 8192**2
_STAIN_SAMPLE_SIDE = 1024
_SAMPLE_SIDE, _SAMPLE_COUNT = 512, 49
_TRAINING_TILES = 24

_Window = tuple[slice, slice]


@dataclass(frozen=True)
class _Tile:
    """A tile, with all that a worker needs to analyse it."""

    pixels: Grid  # what to read
    cells: tuple[int, int]  # its size on the slide's working grid
    kept: _Window  # its own part, without the halo
    inner: _Window  # where that lies on the working grid
    request: Request

    def stages(self, slide: Slide, constants: dict[str, Any]) -> Stages:
        return Stages(read_only(slide.read(self.pixels)), self.pixels, constants)


class TiledStages:
    """What `Stages` is to a field. Its maps lie on `grid`, the slide's working level."""

    def __init__(self, slide: Slide, mpp: float | None, scheduler: str | None) -> None:
        self.slide, self._scheduler = slide, scheduler
        self._full = replace(slide.grid, image_mpp=mpp)
        self._cell = max(round(RoiParams().resolution / self._full.mpp), 1)
        while math.prod(self._full.shape) > MAX_WORKING_PIXELS * self._cell**2:
            self._cell *= 2
        self.grid = self._full.scaled(self._cell)
        self._cache = StageCache()

    def stains(self, params: StainParams) -> SlideStains:
        """Lazy stains, with one fit for the whole slide."""

        def fit() -> SlideStains:
            rgb = self._sample(self._full, WHOLE_STAIN_PIXELS).rgb
            fitted, step = fit_stains(rgb, params), 1 + max(rgb.shape) // _STAIN_SAMPLE_SIDE
            return SlideStains(self.slide, Stains(rgb[::step, ::step].copy(), fitted, params))

        return self._cache.get("stains", (params,), fit)

    def maps(self, request: Request) -> Maps:
        """Every map, put together from the tiles that hold tissue."""
        late = {name: RoiParams().value(name) for name in RegionParams.model_fields}
        inputs = (request.model, request.hints, request.tissue_edits, request.within)
        key = (request.params.updated(late), *inputs)
        return self._cache.get("maps", key, lambda: self._assemble(request))

    def marked_fields(
        self, request: Request, marks: Array, info: ModelInfo
    ) -> Iterator[tuple[Stages, Array]]:
        """Tiles to learn signed `marks` from, with theirs: some with RoI, and some without."""
        zoom = self._zoom(info)
        sample = self._fitted_sample(request, zoom)
        if info.method == "textons":
            sample.scene(request, info)
        else:
            sample.features(request, info)
        tiles = [tile for tile in self._tiles(request, zoom) if marks[tile.inner].any()]
        has_roi = np.array([(marks[tile.inner] > 0).any() for tile in tiles], bool)
        for group in (has_roi, ~has_roi):
            for index in spaced(np.flatnonzero(group), _TRAINING_TILES // 2):
                tile = tiles[index]
                yield tile.stages(self.slide, sample.constants), _own_part(marks, tile)

    def _assemble(self, request: Request) -> Maps:
        zoom = self._zoom(request.model.info if request.model else None)
        request.report("sampling the tissue", 0)
        sample = self._fitted_sample(request, zoom)
        first = sample.prior(Request(request.params, request.model))
        tiles = list(self._tiles(request, zoom))
        constants = dict(sample.constants)
        if (hints := request.hints) is not None:
            sample.embedded(Request(request.params, request.model))
            constants = dict(sample.constants)
            strokes = []
            for tile in (tile for tile in tiles if hints[tile.inner].any()):
                request.report("learning from hints", 0)
                marked = replace(tile.request, hints=_own_part(hints, tile))
                strokes.append(tile.stages(self.slide, constants).strokes(marked))
            if strokes:
                constants["strokes"] = fit_strokes(strokes)
        kinds = {name: (own.shape[:-2], own.dtype) for name, own in _compact(first).items()}
        del sample, first
        # Zeros take no memory until they are written, so glass costs nothing.
        whole: dict[str, Any] = {
            name: np.zeros((*lead, *self.grid.shape), dtype)
            for name, (lead, dtype) in kinds.items()
        }
        whole["barred"][:] = True
        whole["evidence"][:] = -6
        task, ids = partial(_analyse, self.slide, constants), 0
        for done, part in enumerate(run_tasks(task, tiles, self._scheduler, backlog=6)):
            request.report(f"tile {done + 1} of {len(tiles)}", done / len(tiles))
            part["structures"] = np.where(part["structures"], part["structures"] + ids, 0)
            ids = max(ids, int(part["structures"].max()))
            for name, plane in part.items():
                whole[name][..., *tiles[done].inner] = plane
        if request.model is None and hints is None and request.within is None:
            _move_to_own_split(whole, *constants["split"])
        return Maps(self.grid, **whole)

    def _zoom(self, info: ModelInfo | None) -> int:
        """Pixels to read for each one of the working level, along a side."""
        return max(round(self._cell / max(pixel_factor(self._full.image_mpp, info), 1)), 1)

    @cached_property
    def _stained(self) -> Array:
        return stained_overview(self.slide, self.grid)

    def _sample(self, grid: Grid, whole_up_to: int) -> Stages:
        """A small slide is its own sample, so it gives what the same pixels would as a field."""
        if math.prod(grid.shape) <= whole_up_to:
            return Stages(read_only(self.slide.read(grid)), grid)
        rgb = mosaic(self.slide, grid, self._stained, _SAMPLE_SIDE, _SAMPLE_COUNT)
        return Stages(read_only(rgb), replace(grid, shape=rgb.shape[:2]))

    def _fitted_sample(self, request: Request, zoom: int) -> Stages:
        """A fresh set of stages, so that no constant of an earlier run reaches the tiles."""
        grid = self.grid.resized((self.grid.shape[0] * zoom, self.grid.shape[1] * zoom))
        sample = self._sample(grid, WHOLE_SAMPLE_PIXELS)
        return Stages(sample.rgb, sample.grid, {"stains": self.stains(request.params.stains).fit})

    def _tiles(self, request: Request, zoom: int) -> Iterator[_Tile]:
        side, halo = max(TILE // zoom, 1), -(-HALO // zoom)
        overview = self.grid.resized(self._stained.shape)
        for top in range(0, self.grid.shape[0], side):
            for left in range(0, self.grid.shape[1], side):
                inner = slice(top, top + side), slice(left, left + side)
                outer = (
                    slice(max(top - halo, 0), top + side + halo),
                    slice(max(left - halo, 0), left + side + halo),
                )
                stained = self._stained[overview.covering(self.grid.window(*inner))].any()
                if not stained or (request.within is not None and not request.within[inner].any()):
                    continue
                cells = self.grid.window(*outer)
                edits = None if request.tissue_edits is None else request.tissue_edits[outer]
                pixels = cells.resized((cells.shape[0] * zoom, cells.shape[1] * zoom))
                kept = cells.covering(self.grid.window(*inner))
                own = Request(request.params, request.model, tissue_edits=edits)
                yield _Tile(pixels, cells.shape, kept, inner, own)


def _move_to_own_split(whole: dict[str, Array], threshold: float, spread: float) -> None:
    """With all of the attention at hand, its threshold need no longer be the sample's."""
    step = np.s_[::3, ::3]
    own, _ = split_attention(whole["attention"][step].astype(np.float32), whole["tissue"][step])
    shift = np.float16(2 * (threshold - own) / spread)
    np.add(whole["evidence"], shift, out=whole["evidence"], where=whole["tissue"])


def _analyse(slide: Slide, constants: dict[str, Any], tile: _Tile) -> dict[str, Array]:
    return _compact(tile.stages(slide, constants).maps(tile.request), tile)


def _compact(maps: Maps, tile: _Tile | None = None) -> dict[str, Array]:
    """The maps in half precision, cut to the part of a tile that is kept."""
    planes = {
        name: own if tile is None else _kept(own, tile) for name, own in maps.planes().items()
    }
    return {
        name: own.astype(np.float16 if own.dtype.kind == "f" else own.dtype)
        for name, own in planes.items()
    }


def _kept(plane: Array, tile: _Tile) -> Array:
    if plane.ndim == 3:
        return np.stack([_kept(channel, tile) for channel in plane])
    resize = resample if plane.dtype.kind == "f" else resample_labels
    return resize(plane, tile.cells)[tile.kept]


def _own_part(marks: Array, tile: _Tile) -> Array:
    """A tile's marks, with none in its halo: those are a neighbour's."""
    own = np.zeros(tile.cells, np.int8)
    own[tile.kept] = marks[tile.inner]
    return own
