"""The stages that need no training, on one tile: attention, the evidence of tumour, and features.

Each takes its constants as `fit`. Given None, it takes the tile for the sample and fits them there.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import cv2
import numpy as np

from stainsight.analysis.maps import Maps
from stainsight.analysis.settings import RoiParams
from stainsight.attention import nuclei, pooling, saliency
from stainsight.attention.disorder import disorder_map, hematoxylin_entropy
from stainsight.attention.structures import find_structures
from stainsight.attention.tissue import TissueParams, tissue_and_lumens, tissue_mask
from stainsight.attention.working import WorkingImage, working_image
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress, StageCache
from stainsight.core.grid import Grid, resample, resample_labels, warp_planes
from stainsight.core.threads import bands, map_threads
from stainsight.recognition import features, tumour
from stainsight.recognition.backbones import deep_features
from stainsight.recognition.blocks import BLOCK
from stainsight.recognition.examples import block_sample
from stainsight.recognition.feature_set import FeatureSet
from stainsight.recognition.hints import Metric, fit_metric
from stainsight.recognition.network import Reading, run_network
from stainsight.regions.labels import overridden
from stainsight.stains.background import as_if_scanned
from stainsight.stains.result import Separated

Value = TypeVar("Value")

# The slow stages, in order. Each is announced, which is also the caller's chance to cancel.
_ANNOUNCED = (
    *("stains", "tissue", "saliency", "structures", "disorder", "attention"),
    *("network", "nuclei", "features", "recognition"),
)


@dataclass(frozen=True, eq=False)
class Tile:
    """A whole field, one part of a large image, or a sample of its tissue."""

    stains: Separated
    pixels: Grid  # of `stains`
    working: Grid  # the same area, at the resolution of the maps
    tissue_edits: Array | None = None  # over the same area, at any resolution
    progress: Progress | None = None
    cache: StageCache = field(default_factory=StageCache)

    def stage(self, name: str, inputs: tuple[object, ...], compute: Callable[[], Value]) -> Value:
        """Return a stage's result, computing it only if its inputs have changed."""

        def announce_and_compute() -> Value:
            if self.progress is not None and name in _ANNOUNCED:
                self.progress(name, _ANNOUNCED.index(name) / len(_ANNOUNCED))
            return compute()

        return self.cache.get(name, inputs, announce_and_compute)

    def call(self, name: str, function: Callable[..., Value], *inputs: object) -> Value:
        """Run a stage that depends on its arguments alone."""
        return self.stage(name, inputs, lambda: function(*inputs))

    @property
    def image(self) -> WorkingImage:
        """The tile at the working resolution."""
        return self.call("stains", working_image, self.stains, self.working)

    @property
    def network(self) -> Reading:
        """The built-in network's features and classes."""
        rgb, background = self.stains.image, self.stains.fit.background
        return self.stage(
            "network", (self.pixels.mpp,), lambda: run_network(rgb, self.pixels, background)
        )

    def blocks(self, feature_set: FeatureSet) -> Grid:
        """Divide the tile into the blocks that features describe."""
        factor = feature_set.pixel_factor(self.pixels.image_mpp) / self.pixels.pixel_area**0.5
        return self.pixels.scaled(BLOCK * factor)


@dataclass(frozen=True, eq=False)
class AttentionFit:
    """The constants of attention."""

    strengths: tuple[float, ...]  # of basophilia, then of each stain: the scale of the cues
    backdrop: saliency.Backdrop
    gains: Array
    split: tuple[float, float]  # the threshold of attention, and its spread


@dataclass(frozen=True, eq=False)
class FeatureFit:
    """The constants of the features."""

    feature_set: FeatureSet
    statistics: dict[str, tuple[float, float]]
    typical: Array  # (n, F): blocks spread over the tissue

    @cached_property
    def metric(self) -> Metric:
        """How alike two blocks of this image are."""
        return fit_metric(self.typical)


def attend(tile: Tile, params: RoiParams, fit: AttentionFit | None) -> tuple[Maps, AttentionFit]:
    """Make every map, with the evidence of attention alone."""
    image = tile.image
    tissue, hidden = tile.call("tissue", _find_tissue, image, params.tissue, tile.tissue_edits)
    if fit is None:
        strengths = tuple(tile.call("strengths", WorkingImage.strengths, image, tissue))
        backdrop = tile.call("backdrop", saliency.fit_backdrop, image, tissue)
    else:
        strengths, backdrop = fit.strengths, fit.backdrop

    # These do not depend on each other, so those that are out of date share the cores.
    cues: dict[str, tuple[Callable[..., Array], tuple[object, ...]]] = {
        "saliency": (saliency.contrast_maps, (image, tissue, backdrop)),
        "structures": (find_structures, (image, tissue, strengths[1:], params.structures)),
        "disorder": (disorder_map, (image, tissue, strengths[0], params.disorder)),
    }

    def make_cue(name: str) -> Array:
        function, inputs = cues[name]
        return tile.call(name, function, *inputs)

    map_threads(make_cue, [name for name in cues if not tile.cache.holds(name, cues[name][1])])
    contrasts, structures, disorder = map(make_cue, cues)

    gains = fit.gains if fit else tile.call("gains", saliency.fit_gains, contrasts)
    conspicuity = tile.call("conspicuity", saliency.conspicuity_maps, contrasts, gains, tissue)
    salient = tile.call("weighted saliency", saliency.saliency_map, conspicuity, params.saliency)
    pooled = (salient, disorder, structures, params.attention)
    attention = tile.call("attention", pooling.attention_map, image, tissue, strengths[0], *pooled)
    split = fit.split if fit else tile.call("split", pooling.split_attention, attention, tissue)

    def gather() -> Maps:
        evidence = pooling.attention_evidence(image, tissue, attention, split)
        evidence[~tissue] = np.minimum(evidence[~tissue], -1)
        off_limits = tile.stage(
            "off limits", (tissue,), lambda: hidden | ~tissue_and_lumens(image, tissue)
        )
        return Maps(
            grid=image.grid,
            hematoxylin=image.hematoxylin,
            eosin=image.eosin,
            tissue=tissue,
            off_limits=off_limits,
            conspicuity=conspicuity,
            saliency=salient,
            disorder=disorder,
            structures=structures,
            attention=attention,
            evidence=evidence[None],
            barred=~tissue,
        )

    maps = tile.stage("attended", (attention, split), gather)
    return maps, AttentionFit(strengths, backdrop, gains, split)


def find_tumour(
    tile: Tile, maps: Maps, params: RoiParams, basophilia: float, fit: tumour.Calibration | None
) -> tuple[Maps, tumour.Calibration]:
    """Add the built-in evidence of tumour, and the maps behind it, to those of attention."""
    image, tissue, network, mpp = tile.image, maps.tissue, tile.network, tile.pixels.mpp

    def measure_nuclei() -> tuple[Array, Array]:
        entropy = hematoxylin_entropy(image, basophilia, params.disorder)
        parts = nuclei.disorder_parts(image, entropy, params.disorder.window)
        # As uint8, which a slide has room for.
        levels = np.stack([cv2.convertScaleAbs(part, alpha=255) for part in parts])
        return nuclei.nuclear_disorder(parts) * tissue, levels * tissue

    def calibrate() -> tumour.Calibration:
        contrast = nuclei.nuclear_contrast(image, tissue)
        return tumour.calibrate(votes, tissue, mpp, contrast, params.tumour)

    def gather() -> Maps:
        evidence = tumour.tumour_evidence(votes, maps.evidence[0], calibration)
        evidence[~tissue] = np.minimum(evidence[~tissue], -1)
        return replace(
            maps,
            evidence=evidence[None],
            nuclear_disorder=disorder,
            disorder_parts=parts,
            tissue_classes=(chances.argmax(0).astype(np.uint8) + 1) * tissue,
        )

    chances = tile.call("tissue classes", warp_planes, network.classes, network.grid, tile.working)
    disorder, parts = tile.stage("nuclei", (tissue, basophilia, params.disorder), measure_nuclei)
    voters = (chances, disorder, maps.attention)
    votes = tile.call("votes", tumour.cast_votes, *voters, mpp, params.tumour)
    calibration = fit or tile.stage("tumour fit", (*votes, params.tumour), calibrate)
    return tile.stage("tumour", (maps, *votes, calibration), gather), calibration


def describe(
    tile: Tile, maps: Maps, feature_set: FeatureSet, fit: FeatureFit | None
) -> tuple[Array, FeatureFit]:
    """Measure the (F, rows, columns) float32 features that models and hints learn from."""
    blocks, stains = tile.blocks(feature_set).shape, tile.stains
    cues = {"saliency": maps.saliency, "disorder": maps.disorder, "tissue": maps.tissue}
    evidence = maps.evidence if feature_set.network else None

    def make_channels() -> features.Planes:
        return tile.call("channels", features.colour_channels, stains, blocks)

    def standardise() -> dict[str, tuple[float, float]]:
        return features.channel_statistics(make_channels(), maps.tissue)

    def run_backbone(backbone: str, shape: tuple[int, int]) -> Array:
        return deep_features(as_if_scanned(stains.image, stains.fit.background), shape, backbone)

    def measure() -> Array:
        planes = [*features.block_features(make_channels(), statistics, cues).values()]
        tile.cache.drop("channels")
        if evidence is not None:
            network = tile.network
            planes += list(warp_planes(network.features, network.grid, tile.pixels.resized(blocks)))
            planes.append(evidence[0])
        if feature_set.backbone is not None:
            planes += list(tile.call("backbone", run_backbone, feature_set.backbone, blocks))
        return _stack(planes, blocks)

    def keep_sample() -> FeatureFit:
        typical = block_sample(measured, resample_labels(maps.tissue, blocks))
        return FeatureFit(feature_set, statistics, typical)

    inputs = (maps.tissue, feature_set)
    statistics = fit.statistics if fit else tile.stage("channel statistics", inputs, standardise)
    measured = tile.stage("features", (*cues.values(), evidence, feature_set, statistics), measure)
    return measured, fit or tile.stage("feature fit", (measured,), keep_sample)


def _find_tissue(
    image: WorkingImage, params: TissueParams, edits: Array | None
) -> tuple[Array, Array]:
    """The tissue, and what hides it, with the user's edits."""
    tissue, hidden = tissue_mask(image, params)
    if edits is None:
        return tissue, hidden
    marks = resample_labels(edits, tissue.shape)
    return overridden(tissue, marks), overridden(hidden, -marks)


def _stack(planes: list[Array], shape: tuple[int, int]) -> Array:
    stacked = np.empty((len(planes), *shape), np.float32)

    def fill(band: tuple[int, int]) -> None:
        for index in range(*band):
            stacked[index] = resample(planes[index], shape)

    map_threads(fill, bands(len(planes), 64))
    return stacked
