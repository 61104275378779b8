"""Fit, then apply: every global constant comes from a sample, and the rest is local to a tile."""

from dataclasses import dataclass, replace

from stainsight.analysis import recognising
from stainsight.analysis.attending import AttentionFit, attend, fit_attention
from stainsight.analysis.describing import FeatureFit, describe, fit_features
from stainsight.analysis.maps import Maps
from stainsight.analysis.recognising import ClassifierFit, TextonFit
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.tile import Tile
from stainsight.analysis.tumour import find_tumour, fit_tumour
from stainsight.core.arrays import Array
from stainsight.recognition.feature_set import FeatureSet
from stainsight.recognition.model import Model
from stainsight.recognition.tumour import Calibration


@dataclass(frozen=True, eq=False)
class Fit:
    """All that a tile needs to know of the rest of its image, beyond its stains."""

    params: RoiParams
    attention: AttentionFit
    tumour: Calibration | None  # only when looking for tumour
    features: FeatureFit | None  # only if a classifier or strokes need them
    recognition: ClassifierFit | TextonFit | None


def fit(sample: Tile, params: RoiParams, model: Model | None, *, with_features: bool) -> Fit:
    """Take the constants from a sample of the tissue, which for a field is all of it."""
    wanted = with_features or (model is not None and model.classifier is not None)
    untrained = fit_untrained(sample, params, feature_set_for(params, model) if wanted else None)
    maps, features = _untrained(sample, untrained), untrained.features
    if model is not None and features is not None:
        recognising.check_backbone(model, features)

    def fit_model() -> ClassifierFit | TextonFit | None:
        if model is None or not model.has_prior:
            return None
        if model.method == "textons":
            return recognising.fit_textons(sample, maps, model)
        assert features is not None
        return recognising.fit_classifier(sample, maps, model, features)

    return replace(untrained, recognition=sample.stage("model fit", (maps, model), fit_model))


def fit_untrained(sample: Tile, params: RoiParams, feature_set: FeatureSet | None) -> Fit:
    """The constants that do not depend on what a model has learned."""
    attention = fit_attention(sample, params)
    maps = attend(sample, params, attention)
    tumour = features = None
    if params.prior == "tumour":
        tumour = fit_tumour(sample, maps, params, attention)
        maps = find_tumour(sample, maps, params, attention, tumour)
    if feature_set is not None:
        features = fit_features(sample, maps, feature_set)
    return Fit(params, attention, tumour, features, None)


def apply(tile: Tile, fit: Fit) -> Maps:
    """A tile's maps, with the evidence that comes before any stroke."""
    maps, recognition = _untrained(tile, fit), fit.recognition
    if recognition is None:
        return maps
    return tile.stage("recognition", (maps, recognition), lambda: recognition.recognise(tile, maps))


def features_of(tile: Tile, fit: Fit) -> Array:
    """A tile's (F, rows, columns) features."""
    assert fit.features is not None
    return describe(tile, _untrained(tile, fit), fit.features.feature_set, fit.features.statistics)


def feature_set_for(params: RoiParams, model: Model | None) -> FeatureSet:
    """A model's features, which hints on top of it use too."""
    return FeatureSet(network=params.prior == "tumour") if model is None else model.feature_set


def _untrained(tile: Tile, fit: Fit) -> Maps:
    maps = attend(tile, fit.params, fit.attention)
    if fit.tumour is None:
        return maps
    return find_tumour(tile, maps, fit.params, fit.attention, fit.tumour)
