"""What the marks on one image teach: strokes correct its maps, and outlines train a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stainsight.analysis.fit import (
    Fit,
    feature_set_for,
    measure_features,
    texton_scene,
    texton_statistics,
    untrained_maps,
)
from stainsight.analysis.layout import Place
from stainsight.analysis.maps import Maps
from stainsight.analysis.stages import Tile, attend, describe
from stainsight.analysis.tiles import Tiles
from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import Grid, resample_labels, resample_planes
from stainsight.recognition import hints
from stainsight.recognition.blocks import mark_shares
from stainsight.recognition.evidence import RULED_OUT
from stainsight.recognition.examples import CENTRING, Examples, block_sample, spaced
from stainsight.recognition.learner import outlined_examples
from stainsight.recognition.textons import Scene
from stainsight.recognition.variations import variations
from stainsight.stains.result import Separated
from stainsight.stains.separation import fit_stains

_PROBES = 500  # blocks of each tile, on which the strokes are checked against the prior
_MOST_TILES = 24


def learn_strokes(tiles: Tiles, marks: Array, class_count: int) -> Examples | None:
    """Gather the blocks under the strokes, wherever they lie; None if that is on bare glass."""
    metric, parts, probed_features, probed_leans = _metric(tiles), [], [], []
    # A trained model is never set aside, and neither is attention.
    on_trial = class_count == 1 and tiles.params.prior == "tumour" and not _is_trained(tiles)
    for place, (values, blocks) in tiles.features(tiles.places(marks), urgent=True):
        maps = tiles.stitcher.part(place)
        features = values[:, *blocks.covering(maps.grid)]
        leans = resample_planes(_prior_leans(maps, class_count), features.shape[1:])
        shares = mark_shares(tiles.crop(marks, place.inner), features.shape[1:], class_count)
        parts.append(hints.stroke_examples(features, metric, leans, shares))
        if on_trial:
            tissue = resample_labels(maps.tissue, features.shape[1:])
            probed_features.append(block_sample(features, tissue, _PROBES).T)
            probed_leans.append(block_sample(leans, tissue, _PROBES).T)
    if not any(map(len, parts)):
        return None
    strokes = hints.one_image(parts)
    if not on_trial:
        return strokes
    return hints.checked_against_prior(
        strokes, metric, np.hstack(probed_features), np.hstack(probed_leans)
    )


def fit_correction(
    tiles: Tiles, strokes: Examples | None, others: Sequence[Examples], class_count: int
) -> hints.Correction:
    """Fit this image's strokes, and those on other images that the model remembers."""
    return hints.fit_correction(
        strokes, others, _metric(tiles), class_count, trained_prior=_is_trained(tiles)
    )


def correct_maps(
    tiles: Tiles, places: Sequence[Place], area: Grid, correction: hints.Correction
) -> Maps:
    """Return what `tiles.maps` does, with the evidence after the strokes."""
    dtype = np.float32 if tiles.layout.is_single else np.float16
    evidence = np.full((len(correction.coefficients), *area.shape), RULED_OUT, dtype)
    for place, (values, blocks) in tiles.features(places, urgent=area != tiles.layout.maps):
        part = tiles.stitcher.part(place)
        scale = np.divide(blocks.downsample, part.grid.downsample)
        around = blocks.resized(np.rint(scale * blocks.shape).clip(1).astype(int).tolist())
        change = resample_planes(correction.change(values), around.shape)
        # Blocks and working pixels need not line up, so the two windows may differ by a pixel.
        change = resample_planes(change[:, *around.covering(part.grid)], part.grid.shape)
        corrected = correction.evidence(_prior_leans(part, len(change)), change)
        evidence[:, *area.covering(place.inner)] = corrected[:, *place.inner.covering(area)]
    maps = tiles.maps(places, area)
    barred = maps.barred if correction.exhaustive else maps.off_limits
    return replace(maps, evidence=evidence, barred=barred)


def learn_outlines(
    tiles: Tiles, marks: Array, class_count: int, rng: np.random.Generator
) -> tuple[list[Examples], float]:
    """Gather a classifier's examples, and say what share of the outlined RoI lies on glass."""
    fitted, parts, roi_blocks, on_glass = tiles.fit(with_features=True), [], 0.0, 0.0
    assert fitted.features is not None
    centre = CENTRING * fitted.features.typical.mean(0)
    for tile, tile_marks in _read_marked_tiles(tiles, marks):
        features = measure_features(tile, fitted)
        tissue = attend(tile, fitted.params, fitted.attention)[0].tissue
        shares = mark_shares(tile_marks, features.shape[1:], class_count)
        parts.append(outlined_examples(features, centre, shares, rng, altered=False))
        roi = shares[1:].sum(0)
        roi_blocks += float(roi.sum())
        on_glass += float(roi[~resample_labels(tissue, roi.shape)].sum())
        # The same tissue as other labs would give it. Each crop is taken for a field.
        for rgb, crop_marks in variations(tile.stains.image, tile_marks, rng):
            features, mean = _describe_crop(tile, read_only(rgb), fitted)
            shares = mark_shares(crop_marks, features.shape[1:], class_count)
            parts.append(outlined_examples(features, CENTRING * mean, shares, rng, altered=True))
    return parts, on_glass / max(roi_blocks, 1)


def learn_textons(
    tiles: Tiles, marks: Array, rng: np.random.Generator
) -> tuple[list[Examples], list[tuple[Scene, Array]]]:
    """Gather the marked tiles' textons, and each tile as the search sees it, with its marks."""
    params, attention = tiles.params, tiles.fit(with_features=False).attention
    sample, feature_set = tiles.sample(), feature_set_for(params, tiles.model)
    statistics = texton_statistics(sample, attend(sample, params, attention)[0])
    parts, scenes = [], []
    for tile, tile_marks in _read_marked_tiles(tiles, marks):
        scene = texton_scene(tile, attend(tile, params, attention)[0], feature_set, statistics)
        shares = mark_shares(tile_marks, scene.structures.shape, 1)
        parts.append(outlined_examples(scene.textons, np.zeros(1), shares, rng, altered=False))
        scenes.append((scene, shares))
    return parts, scenes


def _read_marked_tiles(tiles: Tiles, marks: Array) -> Iterator[tuple[Tile, Array]]:
    """Some tiles of each class, with their marks. A tile's margin is its neighbour's to teach."""
    by_class: dict[int, list[Place]] = {}
    for place in tiles.places(marks):
        by_class.setdefault(max(int(tiles.crop(marks, place.inner).max()), 0), []).append(place)
    for places in by_class.values():
        for index in spaced(np.arange(len(places)), max(_MOST_TILES // len(by_class), 1)):
            place = places[index]
            outer = tiles.crop(marks, place.outer)
            inner = np.zeros_like(outer)
            window = place.outer.resized(outer.shape).covering(place.inner)
            inner[window] = outer[window]
            yield tiles.read(place), inner


def _describe_crop(like: Tile, rgb: Array, fitted: Fit) -> tuple[Array, Array]:
    """The features of a crop that is its own sample, and their mean."""
    assert fitted.features is not None
    pixels = replace(like.pixels, shape=rgb.shape[:2])
    stains = Separated(rgb, fit_stains(rgb, fitted.params.stains))
    crop = Tile(stains, pixels, pixels.scaled(like.working.mpp / pixels.mpp))
    maps, _ = untrained_maps(crop, fitted.params, None)
    features, feature_fit = describe(crop, maps, fitted.features.feature_set, None)
    return features, feature_fit.typical.mean(0)


def _metric(tiles: Tiles) -> hints.Metric:
    features = tiles.fit(with_features=True).features
    assert features is not None
    return features.metric


def _is_trained(tiles: Tiles) -> bool:
    return tiles.model is not None and tiles.model.has_prior


def _prior_leans(maps: Maps, class_count: int) -> Array:
    leans = hints.prior_leans(maps.evidence, class_count)
    np.copyto(leans, -1, where=maps.barred)
    return leans
