"""A model's evidence on a tile: by its classifier, or by the paper's search with textons."""

from dataclasses import dataclass, replace

from stainsight.analysis.attending import working
from stainsight.analysis.describing import FeatureFit, block_grid, describe
from stainsight.analysis.maps import Maps
from stainsight.analysis.tile import Tile
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import resample_planes
from stainsight.recognition import borders, textons
from stainsight.recognition.evidence import RULED_OUT
from stainsight.recognition.feature_set import FeatureSet
from stainsight.recognition.learner import Classifier, adapted
from stainsight.recognition.model import Model


@dataclass(frozen=True, eq=False)
class ClassifierFit:
    """A model's classifier, adapted to one image."""

    features: FeatureFit
    classifier: Classifier
    border_mixes: Array
    lumens: bool

    def recognise(self, tile: Tile, maps: Maps) -> Maps:
        """The maps with this evidence."""
        logits = _logits(tile, maps, self.features, self.classifier)
        sharp = logits + borders.fine_detail(_shades(tile), self.border_mixes)
        barred = maps.off_limits if self.lumens else maps.barred
        return replace(maps, evidence=self.classifier.as_evidence(sharp), barred=barred)


@dataclass(frozen=True, eq=False)
class TextonFit:
    """The first target that a model's textons find in one image."""

    feature_set: FeatureSet
    database: dict[str, Array]
    statistics: Array
    target: Array | None  # its traits

    def recognise(self, tile: Tile, maps: Maps) -> Maps:
        """The maps with each structure's distance to the target, and the evidence of that."""
        view = scene(tile, maps, self.feature_set, self.statistics)
        distance = textons.distances(view, self.target, self.database)[maps.structures]
        evidence = 2 * (float(self.database["threshold"][0]) - distance)
        return replace(maps, evidence=evidence.clip(RULED_OUT, -RULED_OUT)[None], distance=distance)


def fit_classifier(sample: Tile, maps: Maps, model: Model, features: FeatureFit) -> ClassifierFit:
    """Adapt the model to the image, and learn which colours mark its borders."""
    assert model.classifier is not None
    classifier = adapted(model.classifier, features.typical)
    evidence = classifier.as_evidence(_logits(sample, maps, features, classifier))
    mixes = borders.fit_borders(_shades(sample), evidence, maps.tissue)
    return ClassifierFit(features, classifier, mixes, model.info.lumens)


def fit_textons(sample: Tile, maps: Maps, model: Model) -> TextonFit:
    """Visit the structures in order of attention until one is recognised."""
    statistics = texton_statistics(sample, maps)
    view = scene(sample, maps, model.feature_set, statistics)
    first = textons.first_target(view, model.arrays)
    target = view.traits[first] if first else None
    return TextonFit(model.feature_set, model.arrays, statistics, target)


def check_backbone(model: Model, features: FeatureFit) -> None:
    """A backbone is stored by name, and that name may now stand for another."""
    if model.feature_count not in (None, features.typical.shape[1]):
        raise StainsightError(f"{model.info.backbone} is not the backbone of the training.")


def texton_statistics(sample: Tile, maps: Maps) -> Array:
    """The mean and spread of each of the textons' cues."""
    cues = _texton_cues(sample, maps)
    return sample.stage("cue fit", (cues,), lambda: textons.cue_statistics(cues, maps.tissue))


def scene(tile: Tile, maps: Maps, feature_set: FeatureSet, statistics: Array) -> textons.Scene:
    """The tile as the texton search sees it."""
    inputs = (_texton_cues(tile, maps), statistics, maps.structures, maps.attention)
    blocks = block_grid(tile, feature_set).shape
    return tile.stage("scene", (*inputs, blocks), lambda: textons.scene(*inputs, blocks))


def _texton_cues(tile: Tile, maps: Maps) -> Array:
    image = working(tile)
    return tile.stage("texton cues", (maps.disorder,), lambda: textons.cues(image, maps.disorder))


def _shades(tile: Tile) -> list[Array]:
    image = working(tile)
    return tile.stage("shades", (image,), lambda: borders.shades(image.density))


def _logits(tile: Tile, maps: Maps, fit: FeatureFit, classifier: Classifier) -> Array:
    measured = describe(tile, maps, fit.feature_set, fit.statistics)
    return tile.stage(
        "logits",
        (measured, classifier),
        lambda: resample_planes(classifier.logits(measured), maps.grid.shape),
    )
