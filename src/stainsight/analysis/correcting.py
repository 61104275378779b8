"""Strokes on a tile. These steps are cheap, and run after its maps and features are cached."""

from dataclasses import dataclass

import numpy as np

from stainsight.analysis.describing import block_grid
from stainsight.analysis.fit import Fit, features_of
from stainsight.analysis.layout import Place
from stainsight.analysis.maps import Maps
from stainsight.analysis.tile import Tile
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid, resample_planes
from stainsight.recognition import hints
from stainsight.recognition.blocks import mark_shares
from stainsight.recognition.examples import Examples, block_sample

_PROBES = 500


@dataclass(frozen=True, eq=False)
class Embedded:
    """A tile's features, compact enough to keep."""

    grid: Grid  # its own blocks, and one more all round so that no seam shows
    features: Array


def embed(tile: Tile, place: Place, fit: Fit) -> Embedded:
    """Measure a tile's features in the metric of its image."""
    assert fit.features is not None
    blocks = block_grid(tile, fit.features.feature_set)
    window = [slice(max(own.start - 1, 0), own.stop + 1) for own in blocks.covering(place.own)]
    features = fit.features.metric.embed(features_of(tile, fit)[:, *window])
    return Embedded(blocks.window(*window), features)


@dataclass(frozen=True, eq=False)
class OwnBlocks:
    """The blocks of a tile's own part. The arrays end in rows and columns."""

    features: Array
    leans: Array
    tissue: Array

    def strokes(self, marks: Array, metric: hints.Metric) -> Examples:
        """The blocks that are marked. `marks` cover the same part, at any resolution."""
        shares = mark_shares(marks, self.tissue.shape, len(self.leans))
        return hints.stroke_examples(self.features, metric, self.leans, shares)

    def probe(self) -> tuple[Array, Array]:
        """The (F, n) features and (K, n) prior of blocks spread over the tissue."""
        return (
            block_sample(self.features, self.tissue, _PROBES).T,
            block_sample(self.leans, self.tissue, _PROBES).T,
        )


def own_blocks(maps: Maps, embedded: Embedded, class_count: int) -> OwnBlocks:
    """Bring the maps of a tile's own part to its blocks."""
    features = embedded.features[:, *embedded.grid.covering(maps.grid)]
    leans, tissue = (
        resample_planes(own, features.shape[1:]) for own in (_leans(maps, class_count), maps.tissue)
    )
    return OwnBlocks(features, leans, tissue)


def corrected_evidence(maps: Maps, embedded: Embedded, correction: hints.Correction) -> Array:
    """The evidence of a tile's own part, after the strokes."""
    scale = np.divide(embedded.grid.downsample, maps.grid.downsample)
    around = embedded.grid.resized(
        np.rint(scale * embedded.grid.shape).clip(1).astype(int).tolist()
    )
    change = resample_planes(correction.change(embedded.features), around.shape)
    # Blocks and working pixels need not line up, so the two windows may differ by a pixel.
    change = resample_planes(change[:, *around.covering(maps.grid)], maps.grid.shape)
    return correction.evidence(_leans(maps, len(change)), change)


def _leans(maps: Maps, class_count: int) -> Array:
    leans = hints.prior_leans(maps.evidence, class_count)
    np.copyto(leans, -1, where=maps.barred)
    return leans
