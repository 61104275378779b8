"""What an image's outlines have to teach, tile by tile."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stainsight.analysis import recognising
from stainsight.analysis.attending import attend
from stainsight.analysis.fit import features_of, fit_untrained
from stainsight.analysis.layout import Place
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.survey import Survey, Visit
from stainsight.analysis.tile import Tile
from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import resample_labels
from stainsight.recognition.blocks import mark_shares
from stainsight.recognition.examples import CENTRING, Examples, spaced
from stainsight.recognition.feature_set import FeatureSet
from stainsight.recognition.learner import outlined_examples
from stainsight.recognition.textons import Scene
from stainsight.recognition.variations import variations
from stainsight.stains.result import Separated
from stainsight.stains.separation import fit_stains

_MOST_TILES = 24


@dataclass(frozen=True, eq=False)
class Outlined:
    """One tile, or one recoloured crop of it."""

    examples: Examples
    roi_blocks: float = 0
    roi_blocks_on_glass: float = 0
    scene: tuple[Scene, Array] | None = None  # for textons, with its marks


def for_classifier(
    survey: Survey, marks: Array, class_count: int, rng: np.random.Generator
) -> Iterator[Outlined]:
    """Features of the marked tiles, and of the same tissue as another lab would give it."""
    fit = survey.fit(Visit(), with_features=True)
    assert fit.features is not None
    centre = CENTRING * fit.features.typical.mean(0)
    for tile, own in _marked_tiles(survey, marks):
        features = features_of(tile, fit)
        shares = mark_shares(own, features.shape[1:], class_count)
        examples = outlined_examples(features, centre, shares, rng, altered=False)
        tissue = attend(tile, fit.params, fit.attention).tissue
        yield Outlined(examples, *_roi_and_glass(shares, tissue))
        for rgb, part in variations(tile.stains.image, own, rng):
            features, mean = _described(tile, read_only(rgb), fit.params, fit.features.feature_set)
            shares = mark_shares(part, features.shape[1:], class_count)
            yield Outlined(outlined_examples(features, CENTRING * mean, shares, rng, altered=True))


def for_textons(
    survey: Survey, marks: Array, feature_set: FeatureSet, rng: np.random.Generator
) -> Iterator[Outlined]:
    """The textons of the marked tiles, and each tile as the search would see it."""
    fit, sample = survey.fit(Visit(), with_features=False), survey.sample(Visit())
    statistics = recognising.texton_statistics(sample, attend(sample, fit.params, fit.attention))
    for tile, own in _marked_tiles(survey, marks):
        maps = attend(tile, fit.params, fit.attention)
        scene = recognising.scene(tile, maps, feature_set, statistics)
        shares = mark_shares(own, scene.structures.shape, 1)
        examples = outlined_examples(scene.textons, np.zeros(1), shares, rng, altered=False)
        yield Outlined(examples, scene=(scene, shares))


def _marked_tiles(survey: Survey, marks: Array) -> Iterator[tuple[Tile, Array]]:
    """Some tiles of each class, with their marks. A tile's margin is its neighbour's to teach."""
    by_class: dict[int, list[Place]] = {}
    for place in survey.marked_places(marks):
        by_class.setdefault(max(int(survey.on(marks, place.own).max()), 0), []).append(place)
    for places in by_class.values():
        for index in spaced(np.arange(len(places)), max(_MOST_TILES // len(by_class), 1)):
            place = places[index]
            own = np.zeros_like(survey.on(marks, place.outer))
            window = place.outer.resized(own.shape).covering(place.own)
            own[window] = survey.on(marks, place.outer)[window]
            yield survey.tile(place, Visit()), own


def _described(
    like: Tile, rgb: Array, params: RoiParams, feature_set: FeatureSet
) -> tuple[Array, Array]:
    """The features of a crop that is taken for a field of its own, and their mean."""
    pixels = replace(like.pixels, shape=rgb.shape[:2])
    stains = Separated(rgb, fit_stains(rgb, params.stains))
    tile = Tile(stains, pixels, pixels.scaled(like.working.mpp / pixels.mpp))
    fitted = fit_untrained(tile, params, feature_set)
    assert fitted.features is not None
    return features_of(tile, fitted), fitted.features.typical.mean(0)


def _roi_and_glass(shares: Array, tissue: Array) -> tuple[float, float]:
    roi = shares[1:].sum(0)
    return float(roi.sum()), float(roi[~resample_labels(tissue, roi.shape)].sum())
