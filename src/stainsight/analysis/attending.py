"""From a tile's stains to its attention: the stages that need no training.

`fit_attention` and `attend` go through the same cached stages, so a field, which is its own
sample, is worked on once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stainsight.analysis.maps import Maps
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.tile import Tile
from stainsight.attention import pooling, saliency
from stainsight.attention.disorder import disorder_map
from stainsight.attention.structures import find_structures
from stainsight.attention.tissue import tissue_and_lumens, tissue_mask
from stainsight.attention.working import WorkingImage, working_image
from stainsight.core.arrays import Array
from stainsight.core.grid import resample_labels
from stainsight.core.threads import map_threads
from stainsight.regions.labels import overridden


@dataclass(frozen=True)
class Colours:
    """How strongly the tissue is stained, which the cues take as their scale."""

    basophilia: float
    stains: tuple[float, ...]
    backdrop: saliency.Backdrop


@dataclass(frozen=True, eq=False)
class AttentionFit:
    """The constants of attention."""

    colours: Colours
    gains: Array
    split: tuple[float, float]  # the threshold of attention, and its spread


class Cues(NamedTuple):
    """What attention is made of."""

    conspicuity: Array
    saliency: Array
    disorder: Array
    structures: Array


def fit_attention(sample: Tile, params: RoiParams) -> AttentionFit:
    """Each constant in turn, since each stage needs those before it."""
    image, tissue = working(sample), tissue_of(sample, params)

    def fit_colours() -> Colours:
        basophilia, *stains = image.strengths(tissue)
        return Colours(basophilia, tuple(stains), saliency.fit_backdrop(image, tissue))

    colours = sample.stage("colours", (tissue,), fit_colours)
    contrasts, _, _ = _raw_cues(sample, params, colours)
    gains = sample.stage("gains", (contrasts,), lambda: saliency.fit_gains(contrasts))
    attention = _attention(sample, params, colours, _cues(sample, params, colours, gains))
    return sample.stage(
        "attention fit",
        (attention,),
        lambda: AttentionFit(colours, gains, pooling.split_attention(attention, tissue)),
    )


def attend(tile: Tile, params: RoiParams, fit: AttentionFit) -> Maps:
    """Every map, with the evidence of attention alone."""
    image, tissue = working(tile), tissue_of(tile, params)
    cues = _cues(tile, params, fit.colours, fit.gains)
    attention = _attention(tile, params, fit.colours, cues)

    def gather() -> Maps:
        evidence = pooling.attention_evidence(image, tissue, attention, fit.split)
        evidence[~tissue] = np.minimum(evidence[~tissue], -1)
        return Maps(
            image.grid,
            image.hematoxylin,
            image.eosin,
            tissue,
            _off_limits(tile, params),
            *cues,
            attention,
            evidence[None],
            barred=~tissue,
        )

    return tile.stage("attended", (attention, fit), gather)


def working(tile: Tile) -> WorkingImage:
    """The tile at the working resolution."""
    return tile.stage("stains", (tile.working,), lambda: working_image(tile.stains, tile.working))


def tissue_of(tile: Tile, params: RoiParams) -> Array:
    """The boolean tissue mask, with the user's edits."""
    return _tissue_and_hidden(tile, params)[0]


def _tissue_and_hidden(tile: Tile, params: RoiParams) -> tuple[Array, Array]:
    image, edits = working(tile), tile.tissue_edits

    def find() -> tuple[Array, Array]:
        tissue, hidden = tissue_mask(image, params.tissue)
        if edits is None:
            return tissue, hidden
        marks = resample_labels(edits, tissue.shape)
        return overridden(tissue, marks), overridden(hidden, -marks)

    return tile.stage("tissue", (image, params.tissue, edits), find)


def _off_limits(tile: Tile, params: RoiParams) -> Array:
    image, (tissue, hidden) = working(tile), _tissue_and_hidden(tile, params)
    return tile.stage("off limits", (tissue,), lambda: hidden | ~tissue_and_lumens(image, tissue))


def _raw_cues(tile: Tile, params: RoiParams, colours: Colours) -> list[Array]:
    """Contrasts, structures and disorder. They do not depend on each other, so they share cores."""
    image, tissue = working(tile), tissue_of(tile, params)
    stages: list[tuple[str, tuple[Any, ...], Callable[[], Array]]] = [
        (
            "saliency",
            (tissue, colours),
            lambda: saliency.contrast_maps(image, tissue, colours.backdrop),
        ),
        (
            "structures",
            (tissue, colours, params.structures),
            lambda: find_structures(image, tissue, colours.stains, params.structures),
        ),
        (
            "disorder",
            (tissue, colours, params.disorder),
            lambda: disorder_map(image, tissue, colours.basophilia, params.disorder),
        ),
    ]
    stale = [stage for stage in stages if not tile.cache.holds(*stage[:2])]
    map_threads(lambda stage: tile.stage(*stage), stale)
    return [tile.stage(*stage) for stage in stages]


def _cues(tile: Tile, params: RoiParams, colours: Colours, gains: Array) -> Cues:
    tissue = tissue_of(tile, params)
    contrasts, structures, disorder = _raw_cues(tile, params, colours)
    conspicuity = tile.stage(
        "conspicuity",
        (contrasts, gains),
        lambda: saliency.conspicuity_maps(contrasts, gains, tissue),
    )
    weighted = tile.stage(
        "weighted saliency",
        (conspicuity, params.saliency),
        lambda: saliency.saliency_map(conspicuity, params.saliency),
    )
    return Cues(conspicuity, weighted, disorder, structures)


def _attention(tile: Tile, params: RoiParams, colours: Colours, cues: Cues) -> Array:
    image, tissue = working(tile), tissue_of(tile, params)
    inputs = (cues.saliency, cues.disorder, cues.structures, params.attention)
    return tile.stage(
        "attention",
        inputs,
        lambda: pooling.attention_map(image, tissue, colours.basophilia, *inputs),
    )
