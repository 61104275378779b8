"""Fit, then apply: every global constant comes from a sample, and the rest is local to a tile."""

from dataclasses import dataclass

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
    attention = fit_attention(sample, params)
    maps = attend(sample, params, attention)
    tumour = fit_tumour(sample, maps, params, attention) if params.prior == "tumour" else None
    features = None
    if with_features or (model is not None and model.classifier is not None):
        features = fit_features(sample, maps, feature_set_for(params, model))
        if model is not None:
            recognising.check_backbone(model, features)

    def fit_model() -> ClassifierFit | TextonFit | None:
        if model is None or not model.has_prior:
            return None
        if model.method == "textons":
            return recognising.fit_textons(sample, maps, model)
        assert features is not None
        return recognising.fit_classifier(sample, maps, model, features)

    recognition = sample.stage("model fit", (maps, model), fit_model)
    return Fit(params, attention, tumour, features, recognition)


def apply(tile: Tile, fit: Fit) -> Maps:
    """A tile's maps, with the evidence that comes before any stroke."""
    maps, recognition = attend(tile, fit.params, fit.attention), fit.recognition
    if fit.tumour is not None:
        maps = find_tumour(tile, maps, fit.params, fit.attention, fit.tumour)
    if recognition is None:
        return maps
    return tile.stage("recognition", (maps, recognition), lambda: recognition.recognise(tile, maps))


def features_of(tile: Tile, fit: Fit) -> Array:
    """A tile's (F, rows, columns) features."""
    assert fit.features is not None
    maps = attend(tile, fit.params, fit.attention)
    return describe(tile, maps, fit.features.feature_set, fit.features.statistics)


def feature_set_for(params: RoiParams, model: Model | None) -> FeatureSet:
    """A model's features, which hints on top of it use too."""
    return FeatureSet() if model is None else model.feature_set
