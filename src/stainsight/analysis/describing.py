"""From a tile to the features of its blocks, which models and hints learn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stainsight.analysis.maps import Maps
from stainsight.analysis.tile import Tile
from stainsight.analysis.tumour import reading
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid, resample, resample_labels, warp_planes
from stainsight.core.threads import bands, map_threads
from stainsight.recognition import features
from stainsight.recognition.backbones import deep_features
from stainsight.recognition.blocks import BLOCK
from stainsight.recognition.examples import block_sample
from stainsight.recognition.feature_set import FeatureSet
from stainsight.recognition.hints import Metric, fit_metric
from stainsight.stains.background import as_if_scanned

Statistics = dict[str, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class FeatureFit:
    """The constants of the features."""

    feature_set: FeatureSet
    statistics: Statistics
    typical: Array  # (n, F): blocks spread over the tissue

    @cached_property
    def metric(self) -> Metric:
        """How alike two blocks of this image are."""
        return fit_metric(self.typical)


def block_grid(tile: Tile, feature_set: FeatureSet) -> Grid:
    """The tile in blocks."""
    factor = feature_set.pixel_factor(tile.pixels.image_mpp) / tile.pixels.pixel_area**0.5
    return tile.pixels.scaled(BLOCK * factor)


def fit_features(sample: Tile, maps: Maps, feature_set: FeatureSet) -> FeatureFit:
    """Standardise the channels within the tissue, and keep a sample of the features."""
    statistics = sample.stage(
        "channel statistics",
        (maps.tissue, feature_set),
        lambda: features.channel_statistics(_channels(sample, feature_set), maps.tissue),
    )
    measured = describe(sample, maps, feature_set, statistics)

    def fit() -> FeatureFit:
        tissue = resample_labels(maps.tissue, measured.shape[1:])
        return FeatureFit(feature_set, statistics, block_sample(measured, tissue))

    return sample.stage("feature fit", (measured,), fit)


def describe(tile: Tile, maps: Maps, feature_set: FeatureSet, statistics: Statistics) -> Array:
    """(F, rows, columns) float32."""
    cues = {"saliency": maps.saliency, "disorder": maps.disorder, "tissue": maps.tissue}

    verdict = maps.evidence if feature_set.network else None

    def measure() -> Array:
        planes = [*features.block_features(_channels(tile, feature_set), statistics, cues).values()]
        tile.cache.drop("channels")
        blocks = planes[0].shape
        if verdict is not None:
            own = reading(tile)
            planes += [
                *warp_planes(own.features, own.grid, tile.pixels.resized(blocks)),
                verdict[0],
            ]
        if feature_set.backbone is not None:
            planes += list(_backbone_features(tile, blocks, feature_set.backbone))
        return _stacked(planes, blocks)

    return tile.stage("features", (*cues.values(), verdict, feature_set, statistics), measure)


def _channels(tile: Tile, feature_set: FeatureSet) -> features.Planes:
    blocks = block_grid(tile, feature_set).shape
    return tile.stage("channels", (blocks,), lambda: features.colour_channels(tile.stains, blocks))


def _backbone_features(tile: Tile, blocks: tuple[int, ...], backbone: str) -> Array:
    def measure() -> Array:
        rgb = as_if_scanned(tile.stains.image, tile.stains.fit.background)
        return deep_features(rgb, blocks, backbone)

    return tile.stage("backbone", (blocks, backbone), measure)


def _stacked(planes: list[Array], blocks: tuple[int, ...]) -> Array:
    stacked = np.empty((len(planes), *blocks), np.float32)

    def fill(band: tuple[int, int]) -> None:
        for index in range(*band):
            stacked[index] = resample(planes[index], blocks)

    map_threads(fill, bands(len(planes), 64))
    return stacked
