"""Fit, then apply: every global constant comes from a sample, and the rest is local to a tile."""

from dataclasses import dataclass, replace

from stainsight.analysis.maps import Maps
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.stages import AttentionFit, FeatureFit, Tile, attend, describe, find_tumour
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import resample_planes
from stainsight.recognition import borders, textons
from stainsight.recognition.evidence import RULED_OUT
from stainsight.recognition.feature_set import FeatureSet
from stainsight.recognition.learner import Classifier, adapted
from stainsight.recognition.model import Model
from stainsight.recognition.tumour import Calibration


@dataclass(frozen=True, eq=False)
class ClassifierFit:
    """A model's classifier, adapted to one image."""

    features: FeatureFit
    classifier: Classifier
    border_mixes: Array  # the colours that mark its borders
    lumens: bool

    def recognise(self, tile: Tile, maps: Maps) -> Maps:
        """Give the maps the classifier's evidence."""
        logits = _classify(tile, maps, self.features, self.classifier)
        sharp = logits + borders.fine_detail(_shades(tile), self.border_mixes)
        barred = maps.off_limits if self.lumens else maps.barred
        return replace(maps, evidence=self.classifier.as_evidence(sharp), barred=barred)


@dataclass(frozen=True, eq=False)
class TextonFit:
    """The first target that a model's textons find in one image, in order of attention."""

    feature_set: FeatureSet
    database: dict[str, Array]
    statistics: Array
    target: Array | None  # its traits

    def recognise(self, tile: Tile, maps: Maps) -> Maps:
        """Give the maps each structure's distance to the target, and the evidence of that."""
        scene = texton_scene(tile, maps, self.feature_set, self.statistics)
        distance = textons.distances(scene, self.target, self.database)[maps.structures]
        evidence = 2 * (float(self.database["threshold"][0]) - distance)
        return replace(maps, evidence=evidence.clip(RULED_OUT, -RULED_OUT)[None], distance=distance)


@dataclass(frozen=True, eq=False)
class Fit:
    """All that a tile needs to know of the rest of its image, beyond its stains."""

    params: RoiParams
    attention: AttentionFit
    tumour: Calibration | None  # only when looking for tumour
    features: FeatureFit | None = None  # only if a classifier or strokes need them
    recognition: ClassifierFit | TextonFit | None = None


def fit(sample: Tile, params: RoiParams, model: Model | None, *, with_features: bool) -> Fit:
    """Take the constants from a sample of the tissue, which for a field is all of it."""
    maps, fitted = untrained_maps(sample, params, None)
    features = None
    if with_features or (model is not None and model.classifier is not None):
        _, features = describe(sample, maps, feature_set_for(params, model), None)
    if model is None:
        return replace(fitted, features=features)
    # A backbone is stored by name, and that name may now stand for another.
    if features is not None and model.feature_count not in (None, features.typical.shape[1]):
        raise StainsightError(f"{model.info.backbone} is not the backbone of the training.")
    recognition = sample.stage(
        "model fit", (maps, model), lambda: _fit_model(sample, maps, model, features)
    )
    return replace(fitted, features=features, recognition=recognition)


def apply(tile: Tile, fit: Fit) -> Maps:
    """Make a tile's maps, with the evidence that comes before any stroke."""
    (maps, _), recognition = untrained_maps(tile, fit.params, fit), fit.recognition
    if recognition is None:
        return maps

    def recognise() -> Maps:
        return replace(recognition.recognise(tile, maps), untrained_evidence=maps.evidence[0])

    return tile.stage("recognition", (maps, recognition), recognise)


def untrained_maps(tile: Tile, params: RoiParams, fit: Fit | None) -> tuple[Maps, Fit]:
    """Make the maps that depend on no model. With no `fit`, the tile is the sample."""
    maps, attention = attend(tile, params, fit.attention if fit else None)
    calibration = fit.tumour if fit else None
    if params.prior == "tumour":
        maps, calibration = find_tumour(tile, maps, params, attention.strengths[0], calibration)
    return maps, Fit(params, attention, calibration)


def measure_features(tile: Tile, fit: Fit) -> Array:
    """Measure a tile's (F, rows, columns) features."""
    assert fit.features is not None
    maps, _ = untrained_maps(tile, fit.params, fit)
    return describe(tile, maps, fit.features.feature_set, fit.features)[0]


def feature_set_for(params: RoiParams, model: Model | None) -> FeatureSet:
    """Choose the features. Hints on top of a model use the model's."""
    return FeatureSet(network=params.prior == "tumour") if model is None else model.feature_set


def texton_statistics(sample: Tile, maps: Maps) -> Array:
    """Measure the mean and spread of each of the textons' cues."""
    cues = sample.call("texton cues", textons.cues, sample.image, maps.disorder)
    return sample.call("cue fit", textons.cue_statistics, cues, maps.tissue)


def texton_scene(tile: Tile, maps: Maps, features: FeatureSet, statistics: Array) -> textons.Scene:
    """Describe the tile as the texton search sees it."""
    cues = tile.call("texton cues", textons.cues, tile.image, maps.disorder)
    inputs = (cues, statistics, maps.structures, maps.attention, tile.blocks(features).shape)
    return tile.call("scene", textons.scene, *inputs)


def _fit_model(
    sample: Tile, maps: Maps, model: Model, features: FeatureFit | None
) -> ClassifierFit | TextonFit | None:
    if not model.has_prior:
        return None
    if model.method == "textons":
        statistics = texton_statistics(sample, maps)
        scene = texton_scene(sample, maps, model.feature_set, statistics)
        first = textons.first_target(scene, model.arrays)
        target = scene.traits[first] if first else None
        return TextonFit(model.feature_set, model.arrays, statistics, target)
    assert features is not None and model.classifier is not None
    classifier = adapted(model.classifier, features.typical)
    evidence = classifier.as_evidence(_classify(sample, maps, features, classifier))
    mixes = borders.fit_borders(_shades(sample), evidence, maps.tissue)
    return ClassifierFit(features, classifier, mixes, model.info.lumens)


def _classify(tile: Tile, maps: Maps, fit: FeatureFit, classifier: Classifier) -> Array:
    """The logits, at the working resolution."""
    features, _ = describe(tile, maps, fit.feature_set, fit)
    return tile.stage(
        "logits",
        (features, classifier),
        lambda: resample_planes(classifier.logits(features), maps.grid.shape),
    )


def _shades(tile: Tile) -> list[Array]:
    image = tile.image
    return tile.stage("shades", (image,), lambda: borders.shades(image.density))
