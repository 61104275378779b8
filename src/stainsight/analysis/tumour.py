"""From a tile's attention to its evidence of tumour, by the built-in knowledge."""

from dataclasses import replace

import cv2
import numpy as np

from stainsight.analysis.attending import AttentionFit, working
from stainsight.analysis.maps import Maps
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.tile import Tile
from stainsight.attention import nuclei
from stainsight.attention.disorder import hematoxylin_entropy
from stainsight.core.arrays import Array
from stainsight.core.grid import warp_planes
from stainsight.recognition import tumour
from stainsight.recognition.network import Reading, run_network
from stainsight.recognition.tumour import Calibration, Votes


def fit_tumour(sample: Tile, maps: Maps, params: RoiParams, fit: AttentionFit) -> Calibration:
    """What the sample says of the dividing line, and of how well cells are resolved."""
    votes = _votes(sample, maps, params, fit)

    def calibrate() -> Calibration:
        contrast = nuclei.nuclear_contrast(working(sample), maps.tissue)
        return tumour.calibrate(votes, maps.tissue, sample.pixels.mpp, contrast, params.tumour)

    return sample.stage("tumour fit", (*votes, params.tumour), calibrate)


def find_tumour(
    tile: Tile, maps: Maps, params: RoiParams, fit: AttentionFit, calibration: Calibration
) -> Maps:
    """The maps of attention, with the evidence of tumour and the maps behind it."""
    votes = _votes(tile, maps, params, fit)
    disorder, parts = _disorder(tile, maps, params, fit)

    def gather() -> Maps:
        evidence = tumour.tumour_evidence(votes, maps.evidence[0], calibration)
        evidence[~maps.tissue] = np.minimum(evidence[~maps.tissue], -1)
        likeliest = _classes(tile).argmax(0).astype(np.uint8) + 1
        return replace(
            maps,
            evidence=evidence[None],
            nuclear_disorder=disorder,
            disorder_parts=parts,
            tissue_classes=likeliest * maps.tissue,
        )

    return tile.stage("tumour", (maps, *votes, calibration), gather)


def reading(tile: Tile) -> Reading:
    """The network's features and classes, over the whole tile."""

    def read() -> Reading:
        return run_network(tile.stains.image, tile.pixels, tile.stains.fit.background)

    return tile.stage("network", (tile.pixels.mpp,), read)


def _classes(tile: Tile) -> Array:
    """The chance of each tissue class, at the working resolution."""
    own = reading(tile)
    return tile.stage(
        "tissue classes",
        (own, tile.working),
        lambda: warp_planes(own.classes, own.grid, tile.working),
    )


def _disorder(tile: Tile, maps: Maps, params: RoiParams, fit: AttentionFit) -> tuple[Array, Array]:
    """The map, and its parts as uint8, which a slide has room for."""
    image = working(tile)

    def measure() -> tuple[Array, Array]:
        entropy = hematoxylin_entropy(image, fit.colours.basophilia, params.disorder)
        parts = nuclei.disorder_parts(image, entropy, params.disorder.window)
        levels = np.stack([cv2.convertScaleAbs(part, alpha=255) for part in parts])
        return nuclei.nuclear_disorder(parts) * maps.tissue, levels * maps.tissue

    return tile.stage("nuclei", (maps.tissue, fit.colours, params.disorder), measure)


def _votes(tile: Tile, maps: Maps, params: RoiParams, fit: AttentionFit) -> Votes:
    inputs = (_classes(tile), _disorder(tile, maps, params, fit)[0], maps.attention)
    return tile.stage(
        "votes",
        (*inputs, params.tumour),
        lambda: tumour.cast_votes(*inputs, tile.pixels.mpp, params.tumour),
    )
