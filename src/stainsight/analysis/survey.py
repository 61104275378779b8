"""The tiles of one image under one set of settings: which are done, and what they gave."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stainsight.analysis.correcting import Embedded, corrected_evidence, embed, own_blocks
from stainsight.analysis.fit import Fit, apply, fit
from stainsight.analysis.layout import Layout, Place
from stainsight.analysis.maps import Maps
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.source import TileSource, read_tile
from stainsight.analysis.stitching import Stitcher, own_part
from stainsight.analysis.tile import Tile
from stainsight.attention.pooling import split_attention
from stainsight.core.arrays import Array
from stainsight.core.cache import BoundedCache, Progress
from stainsight.core.grid import Grid
from stainsight.core.memory import release_freed_memory
from stainsight.core.scheduling import run_tasks
from stainsight.recognition import hints
from stainsight.recognition.evidence import RULED_OUT
from stainsight.recognition.examples import Examples
from stainsight.recognition.model import Model
from stainsight.stains.result import Stains

# The features of about 400 megapixels of tissue. Beyond that, tiles are measured again.
FEATURE_CACHE_BYTES = 2**29
_TILES_A_RELEASE = 6  # memory that is handed back costs time to get again


@dataclass(frozen=True, eq=False)
class Visit:
    """What varies from one call to the next. The marks lie on the grid of results."""

    tissue_edits: Array | None = None
    progress: Progress | None = None

    def report(self, step: str, share: float) -> None:
        """Tell the caller of progress, which also lets it cancel."""
        if self.progress is not None:
            self.progress(step, share)


class Survey:
    """Analyses each tile when it is first needed, and again only if its tissue is edited."""

    def __init__(
        self,
        source: TileSource,
        results: Grid,
        layout: Layout,
        params: RoiParams,
        model: Model | None,
        scheduler: str | None,
    ) -> None:
        self.layout, self.stains = layout, source.stains(params.stains)
        self.places = source.stained_places(self.stains, layout)
        self._source, self._results, self._scheduler = source, results, scheduler
        self._params, self._model = params, model
        self._is_trained = model is not None and model.has_prior
        self._stitcher = Stitcher(layout.maps)
        self._edits_seen: dict[Place, int] = {}  # for each tile that is done, a checksum
        self._features: BoundedCache[Embedded] = BoundedCache(FEATURE_CACHE_BYTES)
        self._sample_fit: Fit | None = None

    def marked_places(self, marks: Array | None) -> list[Place]:
        """The stained tiles in which `marks` are not all zero; all of them for None."""
        if marks is None:
            return self.places
        return [place for place in self.places if self.on(marks, place.own).any()]

    def on(self, marks: Array, grid: Grid) -> Array:
        """The part of a whole image's marks that lies on a grid."""
        return marks[self._results.covering(grid)]

    def sample(self, visit: Visit) -> Tile:
        """The tile that constants are fitted on."""
        edits = visit.tissue_edits if self.layout.is_single else None
        tile = self._source.sample(self.stains, self.layout)
        return replace(tile, tissue_edits=edits, progress=visit.progress)

    def fit(self, visit: Visit, *, with_features: bool) -> Fit:
        """A single tile's stages remember its constants. A larger image's sample is let go."""
        known = self._sample_fit
        if known is not None and (known.features is not None or not with_features):
            return known
        fitted = fit(self.sample(visit), self._params, self._model, with_features=with_features)
        if not self.layout.is_single:
            self._sample_fit = fitted
            release_freed_memory()
        return fitted

    def tile(self, place: Place, visit: Visit) -> Tile:
        """One tile, read here and now."""
        if self.layout.is_single:
            return self.sample(visit)
        return replace(read_tile(self.stains, place), tissue_edits=self._edits(place, visit))

    def prior(self, places: Sequence[Place], visit: Visit) -> Maps:
        """The maps before strokes, with at least these tiles filled in."""
        # Even an image with no tissue needs one tile, to know what its maps hold.
        for _ in self._analysed(places or self.layout.places()[:1], visit, embedding=False):
            pass
        return self._stitcher.whole()

    def with_own_split(self, maps: Maps, visit: Visit) -> Maps:
        """With all of the attention at hand, its threshold need no longer be the sample's."""
        if self.layout.is_single or self._model is not None or self._params.prior != "attention":
            return maps
        threshold, spread = self.fit(visit, with_features=False).attention.split
        own, _ = split_attention(maps.attention, maps.tissue)
        shift = np.float16(2 * (threshold - own) / spread)
        return replace(maps, evidence=maps.evidence + shift * maps.tissue)

    def strokes(self, marks: Array, class_count: int, visit: Visit) -> Examples | None:
        """What the marks teach, wherever they lie; None if that is on bare glass."""
        metric, parts, probes = self._metric(visit), [], []
        # A trained model is never set aside, and attention is corrected as it always was.
        on_trial = class_count == 1 and self._params.prior == "tumour" and not self._is_trained
        for place, embedded in self._embedded(self.marked_places(marks), visit, urgent=True):
            blocks = own_blocks(self._stitcher.part(place), embedded, class_count)
            parts.append(blocks.strokes(self.on(marks, place.own), metric))
            probes += [blocks.probe()] if on_trial else []
        if not any(map(len, parts)):
            return None
        strokes = hints.one_image(parts)
        if not on_trial:
            return strokes
        features, leans = (np.hstack(own) for own in zip(*probes, strict=True))
        return hints.checked_against_prior(strokes, metric, features, leans)

    def correction(
        self, own: Examples | None, others: Sequence[Examples], class_count: int, visit: Visit
    ) -> hints.Correction:
        """The fit of this image's strokes, and of those that the model remembers."""
        metric = self._metric(visit)
        return hints.fit_correction(
            own, others, metric, class_count, trained_prior=self._is_trained
        )

    def corrected(
        self, places: Sequence[Place], correction: hints.Correction, area: Grid, visit: Visit
    ) -> Maps:
        """The maps of `area`, a window on the stitched ones, after the strokes."""
        dtype = np.float32 if self.layout.is_single else np.float16
        evidence = np.full((len(correction.coefficients), *area.shape), RULED_OUT, dtype)
        urgent = area != self.layout.maps
        for place, embedded in self._embedded(places, visit, urgent=urgent):
            own = corrected_evidence(self._stitcher.part(place), embedded, correction)
            evidence[:, *area.covering(place.own)] = own[:, *place.own.covering(area)]
        maps = self.prior(places, visit).window(self.layout.maps.covering(area))
        barred = maps.barred if correction.exhaustive else maps.off_limits
        return replace(maps, evidence=evidence, barred=barred)

    def _metric(self, visit: Visit) -> hints.Metric:
        features = self.fit(visit, with_features=True).features
        assert features is not None
        return features.metric

    def _embedded(
        self, places: Sequence[Place], visit: Visit, *, urgent: bool
    ) -> Iterator[tuple[Place, Embedded]]:
        """Each tile's features, once its maps are stitched; the cached ones first."""
        missing = []
        for place in places:
            cached = self._features.get(place)
            if cached is not None and self._is_done(place, visit):
                visit.report("learning from hints", 0)
                yield place, cached
            else:
                missing.append(place)
        for place, embedded in self._analysed(missing, visit, embedding=True):
            assert embedded is not None
            self._features.put(place, embedded, embedded.features.nbytes, urgent=urgent)
            yield place, embedded

    def _analysed(
        self, places: Sequence[Place], visit: Visit, *, embedding: bool
    ) -> Iterator[tuple[Place, Embedded | None]]:
        places = [own for own in places if embedding or not self._is_done(own, visit)]
        if not places:
            return
        fitted = self.fit(visit, with_features=embedding)
        if self.layout.is_single:
            results = iter([_analyse(self.sample(visit), places[0], fitted, embedding)])
        else:
            task = partial(_read_and_analyse, self.stains, fitted, embedding)
            items = [(place, self._edits(place, visit)) for place in places]
            results = run_tasks(task, items, self._scheduler, backlog=3)
        for count, (place, (maps, embedded)) in enumerate(zip(places, results, strict=True), 1):
            if not self._is_done(place, visit):
                self._stitcher.put(place, maps)
                self._features.drop(place)
                self._edits_seen[place] = self._checksum(place, visit)
            yield place, embedded
            visit.report(f"tile {count} of {len(places)}", count / len(places))
            if count > 1 and (count % _TILES_A_RELEASE == 0 or count == len(places)):
                release_freed_memory()

    def _is_done(self, place: Place, visit: Visit) -> bool:
        return self._edits_seen.get(place) == self._checksum(place, visit)

    def _edits(self, place: Place, visit: Visit) -> Array | None:
        edits = None if visit.tissue_edits is None else self.on(visit.tissue_edits, place.outer)
        return edits if edits is not None and edits.any() else None

    def _checksum(self, place: Place, visit: Visit) -> int:
        edits = self._edits(place, visit)
        return 0 if edits is None else zlib.crc32(np.ascontiguousarray(edits).data)


def _analyse(
    tile: Tile, place: Place, fitted: Fit, embedding: bool
) -> tuple[Maps, Embedded | None]:
    return own_part(apply(tile, fitted), place), embed(tile, place, fitted) if embedding else None


def _read_and_analyse(
    stains: Stains, fitted: Fit, embedding: bool, item: tuple[Place, Array | None]
) -> tuple[Maps, Embedded | None]:
    """One task, for a thread or a worker on a cluster."""
    place, tissue_edits = item
    tile = replace(read_tile(stains, place), tissue_edits=tissue_edits)
    return _analyse(tile, place, fitted, embedding)
