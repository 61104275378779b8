"""The stages of one image in memory, joined, each cached on its own inputs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from stainsight.analysis.maps import Maps, Request, mark_shares
from stainsight.attention import pooling
from stainsight.attention.disorder import disorder_map
from stainsight.attention.saliency import conspicuity_maps, saliency_map
from stainsight.attention.structures import find_structures
from stainsight.attention.tissue import near_tissue, tissue_mask
from stainsight.attention.working import WorkingImage, working_image
from stainsight.core.arrays import Array, check_size
from stainsight.core.cache import StageCache
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, resample, resample_labels
from stainsight.core.threads import map_threads
from stainsight.recognition import borders, features, hints, learner, textons
from stainsight.recognition.deep import deep_features
from stainsight.recognition.model import Model, ModelInfo, pixel_factor
from stainsight.regions.labels import overridden
from stainsight.stains.params import StainParams
from stainsight.stains.result import Stains
from stainsight.stains.separation import fit_stains

Value = TypeVar("Value")

_ORDER = (
    *("stains", "working", "tissue", "conspicuity", "structures", "disorder", "attention"),
    *("features", "recognition", "hints"),
)


class Stages:
    """Fits its global constants to `rgb`, or takes them from a whole slide if this is a tile."""

    def __init__(self, rgb: Array, grid: Grid, constants: dict[str, Any] | None = None) -> None:
        self.rgb, self.grid = rgb, grid
        self.constants = dict(constants or {})
        self._given = set(self.constants)
        self._cache = StageCache()

    def stains(self, params: StainParams) -> Stains:
        """The separated image."""

        def separate() -> Stains:
            fit = self._constant("stains", lambda: fit_stains(self.rgb, params))
            return Stains(self.rgb, fit, params)

        return self._cache.get("stains", (params,), separate)

    def maps(self, request: Request) -> Maps:
        """Every map, with the evidence of attention, then the model, then the hints."""
        maps = self.prior(request)
        if request.hints is None and "strokes" not in self._given:
            return maps

        def learn() -> Maps:
            fit = self._constant("strokes", lambda: hints.fit_strokes([self.strokes(request)]))
            evidence = hints.evidence(embedded, self._cells(request), self._belief(request), fit)
            barred = self._barred(request, lumens=True)
            return replace(maps, evidence=evidence, barred=barred)

        embedded = self.embedded(request)
        return self._run("hints", request, (maps, embedded, request.hints), learn)

    def prior(self, request: Request) -> Maps:
        """The maps before hints."""
        maps, model = self.attention(request), request.model
        if model is None:
            return maps
        recognise = self._search_textons if model.method == "textons" else self._classify
        return self._run("recognition", request, (maps, model), lambda: recognise(request, model))

    def attention(self, request: Request) -> Maps:
        """The maps with no training."""
        params, working = request.params, self._working(request)
        tissue, _, strong = self._tissue(request)

        def conspicuous() -> Array:
            given = self.constants["saliency"] if "saliency" in self._given else None
            result, self.constants["saliency"] = conspicuity_maps(working, tissue, given)
            return result

        def structured() -> Array:
            return find_structures(working, tissue, strong[1:], params.structures)

        def disordered() -> Array:
            return disorder_map(working, tissue, strong[0], params.disorder)

        stages = [
            ("conspicuity", (tissue,), conspicuous),
            ("structures", (tissue, params.structures), structured),
            ("disorder", (tissue, params.disorder), disordered),
        ]
        stale = [stage for stage in stages if not self._cache.holds(*stage[:2])]
        map_threads(lambda stage: self._run(stage[0], request, *stage[1:]), stale)
        conspicuity, structures, disorder = (self._cache.get(*stage) for stage in stages)
        saliency = self._cache.get(
            "saliency",
            (conspicuity, params.saliency),
            lambda: saliency_map(conspicuity, params.saliency),
        )
        cues = (saliency, disorder, structures)

        def attend() -> Maps:
            attention = pooling.attention_map(working, tissue, strong[0], *cues, params.attention)
            split = self._constant("split", lambda: pooling.split_attention(attention, tissue))
            evidence = pooling.attention_evidence(working, tissue, attention, split)
            evidence[~tissue] = np.minimum(evidence[~tissue], -1)
            stains = (working.hematoxylin, working.eosin)
            return Maps(
                working.grid, *stains, tissue, conspicuity, *cues, attention, evidence, ~tissue
            )

        return self._run("attention", request, (*cues, params.attention), attend)

    def features(self, request: Request, info: ModelInfo | None) -> Array:
        """The features that a model of this kind takes; with None, those for hints alone."""
        maps, cells = self.attention(request), self._cells(request, info)
        backbone = info.backbone if info else None

        def measure() -> Array:
            fine, halves = features.channels(self.stains(request.params.stains), cells)
            statistics = self._constant(
                "channels", lambda: features.channel_statistics(halves, maps.tissue)
            )
            cues = (maps.saliency, maps.disorder, maps.tissue)
            own = features.cell_features(fine, halves, statistics, cues)
            if backbone is None:
                return own
            deep = self._cache.get(
                "deep", (cells, backbone), lambda: deep_features(self.rgb, cells, backbone)
            )
            return np.concatenate([own, deep])

        inputs = (maps.saliency, maps.disorder, cells, backbone)
        return self._run("features", request, inputs, measure)

    def scene(self, request: Request, info: ModelInfo) -> textons.Scene:
        """The image as the texton search sees it."""
        maps = self.attention(request)
        cues = textons.cues(self._working(request), maps.disorder)
        statistics = self._constant("cues", lambda: textons.cue_statistics(cues, maps.tissue))
        cells = self._cells(request, info)
        return textons.scene(cues, statistics, maps.structures, maps.attention, cells)

    def embedded(self, request: Request) -> Array:
        """The features in the form that hints are learned in."""
        measured = self.features(request, request.model.info if request.model else None)

        def embed() -> Array:
            tissue = resample_labels(self.attention(request).tissue, measured.shape[1:])
            moments = self._constant("moments", lambda: hints.feature_moments(measured, tissue))
            return hints.embed(measured, moments)

        return self._cache.get("embedding", (measured,), embed)

    def strokes(self, request: Request) -> hints.Strokes:
        """The cells that the request's hints mark."""
        assert request.hints is not None
        shares = mark_shares(request.hints, self._cells(request))
        return hints.strokes(self.embedded(request), self._belief(request), shares)

    def marked_fields(
        self, request: Request, marks: Array, info: ModelInfo
    ) -> Iterator[tuple["Stages", Array]]:
        """The parts of the image to learn signed `marks` from, with theirs: here, all of it."""
        yield self, marks

    def _working(self, request: Request) -> WorkingImage:
        params = request.params
        request.report("stains", 0)
        stains, grid = self.stains(params.stains), self.grid.coarsened(params.resolution)
        return self._run("working", request, (stains, grid), lambda: working_image(stains, grid))

    def _tissue(self, request: Request) -> tuple[Array, Array, tuple[float, ...]]:
        """The tissue, what is left out as ink or by the user, and the stains' strengths."""
        working, params, edits = self._working(request), request.params.tissue, request.tissue_edits

        def find() -> tuple[Array, Array, tuple[float, ...]]:
            tissue, hidden = tissue_mask(working, params)
            if edits is not None:
                marks = resample_labels(edits, tissue.shape)
                tissue, hidden = overridden(tissue, marks), overridden(hidden, -marks)
            return tissue, hidden, self._constant("strengths", lambda: working.strengths(tissue))

        return self._run("tissue", request, (working, params, edits), find)

    def _belief(self, request: Request) -> Array:
        maps = self.prior(request)
        return self._cache.get("belief", (maps,), lambda: hints.belief(maps.evidence, maps.barred))

    def _barred(self, request: Request, *, lumens: bool) -> Array:
        tissue, hidden, _ = self._tissue(request)
        if not lumens:
            return ~tissue
        working = self._working(request)
        return self._cache.get("barred", (tissue,), lambda: hidden | ~near_tissue(working, tissue))

    def _cells(self, request: Request, info: ModelInfo | None = None) -> tuple[int, int]:
        info = info or (request.model.info if request.model else None)
        factor = pixel_factor(self.grid.image_mpp, info) / self.grid.pixel_area**0.5
        cells = self.grid.scaled(features.CELL * factor).shape
        check_size(cells[0] * features.CELL, cells[1] * features.CELL)
        return cells

    def _classify(self, request: Request, model: Model) -> Maps:
        maps, measured = self.attention(request), self.features(request, model.info)
        if len(measured) != len(model.arrays["weights"]):
            raise StainsightError(f"{model.info.backbone} is not the backbone of the training.")
        tissue = resample_labels(maps.tissue, measured.shape[1:])
        adapted = self._constant(
            "classifier", lambda: learner.adapt(model.arrays, learner.cell_sample(measured, tissue))
        )
        evidence = resample(learner.log_odds(measured, *adapted), maps.grid.shape)
        shades = borders.shades(self._working(request).density)
        mix = self._constant("borders", lambda: borders.fit_borders(shades, evidence, maps.tissue))
        evidence = borders.sharpened(evidence, shades, mix)
        barred = self._barred(request, lumens=model.info.lumens)
        return replace(maps, evidence=evidence, barred=barred)

    def _search_textons(self, request: Request, model: Model) -> Maps:
        maps, scene = self.attention(request), self.scene(request, model.info)
        first = 0 if "target" in self._given else textons.first_target(scene, model.arrays)
        target = self._constant("target", lambda: scene.traits[first] if first else None)
        distance = textons.distances(scene, target, model.arrays)[maps.structures]
        evidence = (2 * (float(model.arrays["threshold"][0]) - distance)).clip(-6, 6)
        return replace(maps, evidence=evidence, distance=distance, first_target=first)

    def _constant(self, name: str, fit: Callable[[], Value]) -> Value:
        if name not in self._given:
            self.constants[name] = fit()
        return self.constants[name]

    def _run(
        self, stage: str, request: Request, inputs: tuple[Any, ...], compute: Callable[[], Value]
    ) -> Value:
        def announced() -> Value:
            request.report(stage, _ORDER.index(stage) / len(_ORDER))
            return compute()

        return self._cache.get(stage, inputs, announced)
