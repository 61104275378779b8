"""A trained model: its lessons, what was fitted to them, and its file."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from stainsight.core.arrays import MAX_CLASSES, Array, read_only
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import MPP_RANGE
from stainsight.io.paths import find_path, relative_path
from stainsight.io.stored import read_archive, write_archive
from stainsight.recognition.examples import Examples
from stainsight.recognition.feature_set import FeatureSet
from stainsight.recognition.hints import prior_leans
from stainsight.recognition.learner import Classifier, fit_classifier
from stainsight.recognition.lessons import (
    Lesson,
    LessonRecord,
    TrainingReport,
    bounded,
    drop_unjudged,
    held_out_errors,
    labels_in,
)
from stainsight.recognition.textons import is_database
from stainsight.regions.classes import ONE_CLASS, Legend

Method = Literal["learned", "textons", "deep"]
_LESSON = "lesson "  # starts the names of a lesson's arrays
_LUMEN_SHARE = 0.005
_DAMAGED = "The model is damaged: its arrays do not fit its method."


class ModelInfo(BaseModel, frozen=True):
    """What a model is, and what it was trained on."""

    method: Method
    mpp: float | None = Field(ge=MPP_RANGE[0], le=MPP_RANGE[1])
    backbone: str | None  # a name, or a folder
    network: bool = False  # whether it takes the built-in network's features
    lumens: bool = False  # whether the training RoIs took in glass, as the lumen of a gland
    exhaustive: bool = False  # whether its outlines gave all tissue a class
    seed: int
    settings: dict[str, Any]
    legend: Legend = ONE_CLASS
    # The class of each label of its lessons, and so of each row of its evidence. Until it has
    # outlines, the first row is the one that the built-in knowledge feeds.
    class_ids: tuple[int, ...] = Field(ONE_CLASS.ids, min_length=1, max_length=MAX_CLASSES + 1)
    trained_on: list[dict[str, Any]] = []  # those that name an `image` are lessons

    def seen_from(self, folder: Path) -> "ModelInfo":
        """As a file in `folder` holds it, with no absolute path."""
        if not (self.backbone and Path(self.backbone).is_absolute()):
            return self
        backbone = f"./{relative_path(Path(self.backbone), folder)}"
        return self.model_copy(update={"backbone": backbone})

    def found_in(self, folder: Path) -> "ModelInfo":
        """The inverse of `seen_from`."""
        if not (self.backbone and self.backbone.startswith("./")):
            return self
        backbone = find_path(self.backbone.removeprefix("./"), folder.absolute())
        return self.model_copy(update={"backbone": str(backbone)})


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` returns and `find_rois` takes.

    A model keeps a bounded sample of each image that it learned from, so `train(..., base=model)`
    can add to it. One with nothing but strokes corrects the built-in prior.

    Attributes
    ----------
    info : ModelInfo
        Its method, scale, settings and training images.
    arrays : dict of str to array
        Its weights and its sample.
    """

    info: ModelInfo
    arrays: dict[str, Array] = field(repr=False)

    def __post_init__(self) -> None:
        if not (self._prior_fits() and all(map(self._lesson_fits, self.lessons))):
            raise StainsightError(_DAMAGED)

    @property
    def method(self) -> Method:
        """`learned`, `textons` or `deep`."""
        return self.info.method

    @property
    def mpp(self) -> float | None:
        """µm/px of the training images, if it was known."""
        return self.info.mpp

    @property
    def legend(self) -> Legend:
        """Each class's name, colour and role."""
        return self.info.legend

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of its classes."""
        return self.legend.names

    @property
    def feature_set(self) -> FeatureSet:
        """The features that it takes."""
        return FeatureSet(self.mpp, True, self.info.backbone, self.info.network)

    @cached_property
    def digest(self) -> str:
        """A hash of its arrays."""
        digest = hashlib.sha256()
        for name in sorted(self.arrays):
            digest.update(self.arrays[name].tobytes())
        return digest.hexdigest()

    @cached_property
    def lessons(self) -> tuple[Lesson, ...]:
        """What each image taught, oldest first. `textons` and release 0.1.0 keep no sample."""
        records = [record for record in self.info.trained_on if "image" in record]
        try:
            return tuple(
                Lesson(LessonRecord(**record), Examples(**self._named(f"{_LESSON}{index}/")))
                for index, record in enumerate(records)
            )
        except (TypeError, ValidationError) as error:
            raise StainsightError(_DAMAGED) from error

    @cached_property
    def known_ids(self) -> frozenset[int]:
        """The classes that it has an example of, or that its prior stands for."""
        labels = labels_in(self.lessons) - {0}
        labels |= {1} if self.prior_is_fixed or not self.has_prior else set()
        return frozenset(self.info.class_ids[label - 1] for label in labels)

    @property
    def report(self) -> TrainingReport | None:
        """Its error on held-out images, if it learned from the outlines of at least two."""
        records = [
            lesson.record for lesson in self.lessons if lesson.record.held_out_error is not None
        ]
        errors = sorted(
            ((record.held_out_error or 0.0, record.name) for record in records), reverse=True
        )
        by_patient = any(record.patient for record in records)
        return TrainingReport({n: error for error, n in errors}, by_patient) if errors else None

    @cached_property
    def classifier(self) -> Classifier | None:
        """What its outlines taught, unless it has only strokes or textons."""
        if "weights" not in self.arrays:
            return None
        weights, bias, spread = (self.arrays[name] for name in ("weights", "bias", "spread"))
        return Classifier(weights, bias, spread, self.info.exhaustive)

    @property
    def feature_count(self) -> int | None:
        """How many features it was trained on; None if it has only textons."""
        if self.classifier is not None:
            return len(self.classifier.spread)
        return self.lessons[0].examples.features.shape[1] if self.lessons else None

    @property
    def has_prior(self) -> bool:
        """Whether it has evidence of its own, which then replaces the built-in prior."""
        return bool(self._prior_arrays)

    @property
    def prior_is_fixed(self) -> bool:
        """Whether that evidence came with no sample, so that new lessons can only correct it."""
        return self.has_prior and all(lesson.kind == "strokes" for lesson in self.lessons)

    def without(self, lesson: Lesson | str) -> "Model | None":
        """Fit the model again without one lesson. It is None if nothing is left.

        Parameters
        ----------
        lesson : Lesson or str
            One of `lessons`, or its name.

        Raises
        ------
        StainsightError
            If there is no such lesson, or the other outlines hold only one class.
        """
        name = lesson if isinstance(lesson, str) else lesson.name
        rest = [other for other in self.lessons if other.name != name]
        if len(rest) == len(self.lessons):
            names = ", ".join(other.name for other in self.lessons) or "none"
            raise StainsightError(f"The model has no lesson {name!r}. Its lessons are: {names}.")
        return self.refit(rest) if rest or self.prior_is_fixed else None

    def without_class(self, name: str) -> "Model":
        """Make a model that marks nothing as the class of this name.

        Raises
        ------
        StainsightError
            If the model has no such class, or nothing else.
        """
        return self.under(self.legend.delete(name))

    def under(self, legend: Legend, ids: Mapping[int, int] | None = None) -> "Model":
        """The same weights and lessons under a later legend, or with `ids` under another one."""
        class_ids = self.info.class_ids
        class_ids = class_ids if ids is None else tuple(ids.get(old, 0) for old in class_ids)
        changes = {"legend": legend.only(class_ids), "class_ids": class_ids}
        return self.described_as(self.info.model_copy(update=changes))

    def described_as(self, info: ModelInfo) -> "Model":
        """The same arrays with another `info`."""
        if info == self.info:
            return self
        relabelled = Model(info, self.arrays)
        vars(relabelled)["digest"] = self.digest  # which is slow to work out again
        return relabelled

    def regroup(self, class_ids: Sequence[int], legend: Legend) -> "Model":
        """Make a model with one label for each class that is left, and then for these.

        Until it learns again, a model tells merged classes apart and finds deleted ones. That is
        what lets a merge or a deletion be taken back.
        """
        now = [legend.successor(old) for old in self.info.class_ids]
        trained = any(lesson.kind == "outlines" for lesson in self.lessons)
        prior = [] if trained else [now[0] or self.info.class_ids[0]]
        kept = tuple(dict.fromkeys([*prior, *filter(None, [*now, *class_ids])]))
        labels = [kept.index(new) + 1 if new else 0 for new in now]
        unchanged = labels == list(range(1, len(now) + 1))

        def relabel(lesson: Lesson) -> Lesson:
            judged = {new for old, new in enumerate(labels, 1) if old not in lesson.record.unjudged}
            unjudged = tuple(sorted(set(range(1, len(kept) + 1)) - judged))
            examples = lesson.examples if unchanged else lesson.examples.regroup(labels)
            return Lesson(lesson.record.model_copy(update={"unjudged": unjudged}), examples)

        lessons = [relabel(lesson) for lesson in self.lessons]
        info = self.info.model_copy(update={"legend": legend.only(kept), "class_ids": kept})
        if unchanged or not trained:
            return _assemble(info, self._prior_arrays, lessons)
        unfitted = _assemble(info, {}, lessons)
        contrast = len(labels_in([lesson for lesson in lessons if lesson.kind == "outlines"])) > 1
        return unfitted.refit(unfitted.lessons) if contrast else unfitted

    def refit(self, lessons: Sequence[Lesson]) -> "Model":
        """Make a model of the same kind from these lessons, in place of its own."""
        lessons = bounded(lessons)
        outlined = [lesson.examples for lesson in lessons if lesson.kind == "outlines"]
        before = [lesson.examples for lesson in self.lessons if lesson.kind == "outlines"]
        if not outlined:
            return _assemble(self.info, {} if before else self._prior_arrays, lessons)
        if outlined == before and self.has_prior:
            return _assemble(self.info, self._prior_arrays, lessons)
        return self._with_classifier(lessons)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one file of arrays and JSON, replacing one at `path` only if `overwrite` is set."""
        info = self.info.seen_from(Path(path).absolute().parent)
        write_archive(path, "model", info, self.arrays, overwrite=overwrite)

    @property
    def _prior_arrays(self) -> dict[str, Array]:
        return {name: array for name, array in self.arrays.items() if not name.startswith(_LESSON)}

    def _named(self, prefix: str) -> dict[str, Array]:
        return {n.removeprefix(prefix): a for n, a in self.arrays.items() if n.startswith(prefix)}

    def _with_classifier(self, lessons: list[Lesson]) -> "Model":
        outlined = [lesson for lesson in lessons if lesson.kind == "outlines"]
        count = self._label_count
        check_contrast(outlined, self.classes)
        features = outlined[0].examples.features.shape[1]
        penalties = self.feature_set.penalties(features, len(outlined))
        fit = partial(fit_classifier, class_count=count, penalties=penalties)
        judged = drop_unjudged(outlined, fit)
        judged = judged if len(labels_in(judged)) > 1 else outlined
        classifier = fit([lesson.examples for lesson in judged])
        errors = held_out_errors(judged, fit)

        def renew(lesson: Lesson) -> Lesson:
            if lesson.kind == "outlines":
                error = {"held_out_error": errors.get(lesson.record)}
                return replace(lesson, record=lesson.record.model_copy(update=error))
            leans = prior_leans(classifier.evidence_of(lesson.examples), count)
            return replace(lesson, examples=replace(lesson.examples, leans=leans.T.astype("f2")))

        changes = {"exhaustive": classifier.exhaustive, "lumens": _takes_in_lumens(outlined)}
        prior = {name: getattr(classifier, name) for name in ("weights", "bias", "spread")}
        return _assemble(self.info.model_copy(update=changes), prior, [*map(renew, lessons)])

    @property
    def _label_count(self) -> int:
        return len(self.info.class_ids)

    def _prior_fits(self) -> bool:
        arrays = self._prior_arrays
        if bool(self.info.backbone) != (self.method == "deep"):
            return False
        if not arrays:
            return True
        if self.method == "textons":
            return is_database(arrays)
        classes, features = (*arrays.get("weights", np.empty(0)).shape, 0, 0)[:2]
        expected = {"weights": (classes, features), "bias": (classes,), "spread": (features,)}
        return (
            {name: array.shape for name, array in arrays.items()} == expected
            and 1 <= classes <= self._label_count
            and self.feature_set.could_count(features)
            and bool(np.all(arrays["spread"] > 1e-6))
            and all(np.abs(array).max() < 1e6 for array in arrays.values())
        )

    def _lesson_fits(self, lesson: Lesson) -> bool:
        examples, first = lesson.examples, self.lessons[0].examples.features
        return (
            [array.ndim for array in examples.arrays().values()] == [2, 1, 1, 2, 1]
            and {len(array) for array in examples.arrays().values()} == {len(examples)} != {0}
            and examples.labels.dtype == np.int8
            and examples.altered.dtype == bool
            and examples.features.shape[1] == first.shape[1]
            and self.feature_set.could_count(first.shape[1])
            and 0 <= examples.labels.min() <= examples.labels.max() <= self._label_count
            and examples.weights.min() > 0
            and (lesson.kind == "strokes") <= examples.leans.shape[1] <= self._label_count
        )


def check_contrast(outlined: Sequence[Lesson], classes: Sequence[str]) -> None:
    """Outlines teach only by contrast, so they need two classes, or one and the background."""
    if len(labels := labels_in(outlined)) < 2:
        names = ", ".join(lesson.name for lesson in outlined[:5])
        missing = "background" if labels - {0} else " or ".join(classes) or "region"
        raise StainsightError(
            f"{names}: The outlines hold one class only, since no {missing} is marked. "
            "Add an image that has some, or review one."
        )


def stored_model(info: ModelInfo, arrays: dict[str, Array], folder: Path) -> Model:
    """Check the content of a file in `folder` that holds a model, and make that."""
    if not arrays or not all(np.isfinite(array).all() for array in arrays.values()):
        raise StainsightError(_DAMAGED)
    return Model(info.found_in(folder), arrays)


def load_model(path: str | Path) -> Model:
    """Read a model file of this release or an earlier one. Nothing in it is ever run.

    Parameters
    ----------
    path : str or Path
        A file that `Model.save`, `stainsight train` or the dock wrote.

    Returns
    -------
    Model

    Raises
    ------
    StainsightError
        If the file is damaged, is no model, or comes from a later release.
    """
    with naming(path):
        return stored_model(*read_archive(path, "model", ModelInfo), Path(path).parent)


def _assemble(info: ModelInfo, prior: dict[str, Array], lessons: Sequence[Lesson]) -> Model:
    sample = {
        f"{_LESSON}{index}/{name}": array
        for index, lesson in enumerate(lessons)
        for name, array in lesson.examples.arrays().items()
    }
    records = [record for record in info.trained_on if "image" not in record]
    records += [lesson.record.model_dump(mode="json") for lesson in lessons]
    arrays = {name: read_only(array) for name, array in (prior | sample).items()}
    return Model(info.model_copy(update={"trained_on": records}), arrays)


def _takes_in_lumens(outlined: Sequence[Lesson]) -> bool:
    """Whether the outlines hold enough glass to suggest that lumens belong to their regions."""
    records = [lesson.record for lesson in outlined]
    on_glass = sum(record.glass_share * record.roi_pixels for record in records)
    return on_glass > _LUMEN_SHARE * sum(record.roi_pixels for record in records)
