"""The tiles of one image under one set of settings: which are done, and what they gave."""

import copy
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stainsight.analysis.fit import Fit, apply, fit, measure_features
from stainsight.analysis.layout import Layout, Place
from stainsight.analysis.maps import Maps, Stitcher, trim_margin
from stainsight.analysis.sampling import Sampler
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.stages import Tile
from stainsight.attention.pooling import split_attention
from stainsight.core.arrays import Array
from stainsight.core.cache import BoundedCache, Progress
from stainsight.core.grid import Grid
from stainsight.core.memory import release_freed_memory
from stainsight.core.scheduling import run_tasks
from stainsight.recognition.model import Model
from stainsight.stains.result import Separated, Stains

# The features of about 400 megapixels of tissue. Beyond that, tiles are measured again.
FEATURE_CACHE_BYTES = 2**29
_TILES_A_RELEASE = 6  # memory that is handed back costs time to get again


class Features(NamedTuple):
    """A tile's features in the metric of its image, which are compact enough to keep."""

    values: Array
    grid: Grid  # the tile's inner blocks, and one more all round so that no seam shows


class Tiles:
    """Analyses each tile when it is first needed, and again only if its tissue is edited.

    Marks of every kind lie on the grid `results`.
    """

    def __init__(
        self,
        sampler: Sampler,
        results: Grid,
        layout: Layout,
        params: RoiParams,
        model: Model | None,
        scheduler: str | None,
    ) -> None:
        self.layout, self.params, self.model = layout, params, model
        self.stains = sampler.stains(params.stains)
        self.stitcher = Stitcher(layout.maps)
        self._places = sampler.stained_places(self.stains, layout)
        self._sampler, self._results, self._scheduler = sampler, results, scheduler
        self._done: dict[Place, int] = {}  # the checksum of the edits that each was analysed with
        self._features: BoundedCache[Features] = BoundedCache(FEATURE_CACHE_BYTES)
        self._fits: dict[bool, Fit] = {}  # by whether they have features
        self._tissue_edits: Array | None = None
        self._progress: Progress | None = None

    def with_edits(self, tissue_edits: Array | None, progress: Progress | None) -> "Tiles":
        """Return the same tiles and caches, for one call that has its edits and its listener."""
        tiles = copy.copy(self)
        tiles._tissue_edits, tiles._progress = tissue_edits, progress
        return tiles

    def places(self, marks: Array | None = None) -> list[Place]:
        """List the stained tiles; with `marks`, only those in which they are not all zero."""
        if marks is None:
            return self._places
        return [place for place in self._places if self.crop(marks, place.inner).any()]

    def crop(self, marks: Array, grid: Grid) -> Array:
        """Take the part of a whole image's marks that lies on a grid."""
        return marks[self._results.covering(grid)]

    def sample(self) -> Tile:
        """Return the tile that constants are fitted on."""
        edits = self._tissue_edits if self.layout.is_single else None
        tile = self._sampler.sample(self.stains, self.layout)
        return replace(tile, tissue_edits=edits, progress=self._progress)

    def read(self, place: Place) -> Tile:
        """Read one tile, here and now."""
        if self.layout.is_single:
            return self.sample()
        return read_tile(self.stains, place, self._edits_in(place))

    def fit(self, *, with_features: bool) -> Fit:
        """Fit the constants. A single tile's stages remember them; a larger sample is let go."""
        if known := self._fits.get(True) or self._fits.get(with_features):
            return known
        fitted = fit(self.sample(), self.params, self.model, with_features=with_features)
        if not self.layout.is_single:
            self._fits[fitted.features is not None] = fitted
            release_freed_memory()
        return fitted

    def maps(self, places: Sequence[Place], area: Grid) -> Maps:
        """Return the maps of `area` before any stroke, with at least these tiles filled in."""
        # Even an image with no tissue needs one tile, to know what its maps hold.
        places = places or self.layout.places()[:1]
        missing = [place for place in places if not self._is_done(place)]
        for _ in self._analyse(missing, with_features=False):
            pass
        return self.stitcher.whole().window(self.layout.maps.covering(area))

    def resplit_attention(self, maps: Maps) -> Maps:
        """Take the threshold of attention from all of the image, in place of the sample's."""
        if self.layout.is_single or self.model is not None or self.params.prior != "attention":
            return maps
        of_sample, spread = self.fit(with_features=False).attention.split
        of_image, _ = split_attention(maps.attention, maps.tissue)
        shift = np.float16(2 * (of_sample - of_image) / spread)
        return replace(maps, evidence=maps.evidence + shift * maps.tissue)

    def features(
        self, places: Sequence[Place], *, urgent: bool
    ) -> Iterator[tuple[Place, Features]]:
        """Yield each tile's features once its maps are stitched, the cached ones first."""
        missing = []
        for place in places:
            cached = self._features.get(place)
            if cached is not None and self._is_done(place):
                self._report("learning from hints", 0)
                yield place, cached
            else:
                missing.append(place)
        for place, features in self._analyse(missing, with_features=True):
            assert features is not None
            self._features.put(place, features, features.values.nbytes, urgent=urgent)
            yield place, features

    def _analyse(
        self, places: Sequence[Place], *, with_features: bool
    ) -> Iterator[tuple[Place, Features | None]]:
        if not places:
            return
        fitted = self.fit(with_features=with_features)
        if self.layout.is_single:
            results = iter([_analyse_tile(self.sample(), places[0], fitted, with_features)])
        else:
            task = partial(_read_and_analyse, self.stains, fitted, with_features)
            items = [(place, self._edits_in(place)) for place in places]
            results = run_tasks(task, items, self._scheduler, backlog=3)
        for count, (place, (maps, features)) in enumerate(zip(places, results, strict=True), 1):
            if not self._is_done(place):
                self.stitcher.put(place, maps)
                self._features.drop(place)
                self._done[place] = self._checksum(place)
            yield place, features
            self._report(f"tile {count} of {len(places)}", count / len(places))
            if count > 1 and (count % _TILES_A_RELEASE == 0 or count == len(places)):
                release_freed_memory()

    def _report(self, step: str, share: float) -> None:
        if self._progress is not None:
            self._progress(step, share)

    def _is_done(self, place: Place) -> bool:
        return self._done.get(place) == self._checksum(place)

    def _edits_in(self, place: Place) -> Array | None:
        edits = None if self._tissue_edits is None else self.crop(self._tissue_edits, place.outer)
        return edits if edits is not None and edits.any() else None

    def _checksum(self, place: Place) -> int:
        edits = self._edits_in(place)
        return 0 if edits is None else zlib.crc32(np.ascontiguousarray(edits).data)


def read_tile(stains: Stains, place: Place, tissue_edits: Array | None) -> Tile:
    """Read one of a large image's tiles."""
    separated = Separated(stains.read(place.pixels), stains.fit)
    return Tile(separated, place.pixels, place.working, tissue_edits)


def _read_and_analyse(
    stains: Stains, fitted: Fit, with_features: bool, item: tuple[Place, Array | None]
) -> tuple[Maps, Features | None]:
    """One task, for a thread or a worker on a cluster."""
    return _analyse_tile(read_tile(stains, *item), item[0], fitted, with_features)


def _analyse_tile(
    tile: Tile, place: Place, fitted: Fit, with_features: bool
) -> tuple[Maps, Features | None]:
    maps = trim_margin(apply(tile, fitted), place)
    if not with_features:
        return maps, None
    assert fitted.features is not None
    blocks = tile.blocks(fitted.features.feature_set)
    window = [slice(max(span.start - 1, 0), span.stop + 1) for span in blocks.covering(place.inner)]
    values = fitted.features.metric.embed(measure_features(tile, fitted)[:, *window])
    return maps, Features(values, blocks.window(*window))
