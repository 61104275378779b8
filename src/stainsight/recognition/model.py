"""A trained model: its lessons, what was fitted to them, and its file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import MPP_RANGE
from stainsight.core.parameters import describe
from stainsight.io.archive import read_archive, write_archive
from stainsight.io.versioned import version_1_settings
from stainsight.recognition.examples import Examples
from stainsight.recognition.feature_set import FeatureSet
from stainsight.recognition.hints import prior_leans
from stainsight.recognition.learner import Classifier, fit_classifier
from stainsight.recognition.lessons import (
    Lesson,
    LessonRecord,
    TrainingReport,
    bounded,
    held_out_errors,
)
from stainsight.recognition.textons import is_database
from stainsight.regions.classes import ONE_CLASS, RoiClass, as_classes

Method = Literal["learned", "textons", "deep"]
MODEL_VERSION = 2
_KIND = "model"
_LESSON = "lesson "  # starts the names of a lesson's arrays
_LUMEN_SHARE = 0.005
_DAMAGED = "The model is damaged: its arrays do not fit its method."


class ModelInfo(BaseModel, frozen=True):
    """What a model is, and what it was trained on."""

    method: Method
    mpp: float | None = Field(ge=MPP_RANGE[0], le=MPP_RANGE[1])
    backbone: str | None
    network: bool = False  # whether it takes the built-in network's features
    lumens: bool = False  # whether the training RoIs took in glass, as the lumen of a gland
    exhaustive: bool = False  # whether its outlines gave all tissue a class
    seed: int
    settings: dict[str, Any]
    legend: tuple[RoiClass, ...] = ONE_CLASS
    trained_on: list[dict[str, Any]] = []  # those that name an `image` are lessons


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
        as_classes(self.legend)
        finite = all(np.isfinite(array).all() for array in self.arrays.values())
        if not (finite and self._prior_fits() and all(map(self._lesson_fits, self.lessons))):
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
    def legend(self) -> tuple[RoiClass, ...]:
        """Each class's name and colour."""
        return self.info.legend

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of its classes."""
        return tuple(own.name for own in self.legend)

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

    @property
    def report(self) -> TrainingReport | None:
        """Its error on held-out images, if it learned from the outlines of at least two."""
        records = [own.record for own in self.lessons if own.record.held_out_error is not None]
        errors = sorted(((own.held_out_error or 0.0, own.name) for own in records), reverse=True)
        by_patient = any(own.patient for own in records)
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
        """The model that the other lessons give, or None if nothing is left.

        Parameters
        ----------
        lesson : Lesson or str
            One of `lessons`, or its name.

        Raises
        ------
        StainsightError
            If there is no such lesson, or the other outlines hold only one class.
        """
        rest = [own for own in self.lessons if own is not lesson and own.name != lesson]
        if len(rest) == len(self.lessons):
            names = ", ".join(own.name for own in self.lessons) or "none"
            raise StainsightError(f"The model has no lesson {lesson!r}. Its lessons are: {names}.")
        return self.taught(rest) if rest or self.prior_is_fixed else None

    def without_class(self, name: str) -> "Model":
        """The same lessons, in which the class of this name now counts as background.

        Raises
        ------
        StainsightError
            If the model has no such class, or nothing else.
        """
        if name not in self.classes or len(self.classes) == 1:
            raise StainsightError(
                f"Cannot drop the class {name!r} from a model of {', '.join(self.classes)}."
            )
        index = self.classes.index(name)
        if index == 0 and self.prior_is_fixed:
            raise StainsightError(f"The model has no sample of {name!r} to learn the rest from.")
        legend = (*self.legend[:index], *self.legend[index + 1 :])
        inherited = [record for record in self.info.trained_on if "image" not in record]
        info = self.info.model_copy(update={"legend": legend, "trained_on": inherited})
        rest = [replace(own, examples=own.examples.without(index + 1)) for own in self.lessons]
        return Model(info, self._prior_arrays if self.prior_is_fixed else {}).taught(rest)

    def taught(self, lessons: Sequence[Lesson]) -> "Model":
        """A model of the same kind from these lessons, in place of its own."""
        lessons = bounded(lessons)
        outlined = [lesson for lesson in lessons if lesson.kind == "outlines"]
        before = [lesson for lesson in self.lessons if lesson.kind == "outlines"]
        prior, changes = self._prior_arrays if outlined or not before else {}, {}
        if outlined and [own.examples for own in outlined] != [own.examples for own in before]:
            classifier, lessons = self._refitted(lessons, outlined)
            prior = {name: getattr(classifier, name) for name in ("weights", "bias", "spread")}
            changes = {"exhaustive": classifier.exhaustive, "lumens": takes_in_lumens(outlined)}
        sample = {
            f"{_LESSON}{index}/{name}": array
            for index, lesson in enumerate(lessons)
            for name, array in lesson.examples.arrays().items()
        }
        records = [record for record in self.info.trained_on if "image" not in record]
        records += [lesson.record.model_dump(mode="json") for lesson in lessons]
        info = self.info.model_copy(update={**changes, "trained_on": records})
        return Model(info, {name: read_only(array) for name, array in (prior | sample).items()})

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one file of arrays and JSON, replacing one at `path` only if `overwrite` is set."""
        write_archive(path, _KIND, MODEL_VERSION, self.info, self.arrays, overwrite=overwrite)

    @property
    def _prior_arrays(self) -> dict[str, Array]:
        return {name: own for name, own in self.arrays.items() if not name.startswith(_LESSON)}

    def _named(self, prefix: str) -> dict[str, Array]:
        return {n.removeprefix(prefix): a for n, a in self.arrays.items() if n.startswith(prefix)}

    def _refitted(
        self, lessons: list[Lesson], outlined: list[Lesson]
    ) -> tuple[Classifier, list[Lesson]]:
        """The classifier, and the lessons with what it says of each."""
        check_contrast(outlined, self.classes)
        count = outlined[0].examples.features.shape[1]
        penalties = self.feature_set.penalties(count, len(outlined))
        fit = partial(fit_classifier, class_count=len(self.legend), penalties=penalties)
        classifier = fit([lesson.examples for lesson in outlined])
        errors = held_out_errors(outlined, fit)

        def renewed(lesson: Lesson) -> Lesson:
            if lesson.kind == "outlines":
                record = lesson.record.model_copy(update={"held_out_error": errors.get(lesson)})
                return replace(lesson, record=record)
            leans = prior_leans(classifier.evidence_of(lesson.examples), len(self.legend))
            return replace(lesson, examples=replace(lesson.examples, leans=leans.T.astype("f2")))

        return classifier, [renewed(lesson) for lesson in lessons]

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
            and 1 <= classes <= len(self.legend)
            and self.feature_set.could_count(features)
            and bool(np.all(arrays["spread"] > 1e-6))
            and all(np.abs(array).max() < 1e6 for array in arrays.values())
        )

    def _lesson_fits(self, lesson: Lesson) -> bool:
        own, first = lesson.examples, self.lessons[0].examples.features
        return (
            [array.ndim for array in own.arrays().values()] == [2, 1, 1, 2, 1]
            and {len(array) for array in own.arrays().values()} == {len(own)} != {0}
            and own.labels.dtype == np.int8
            and own.altered.dtype == bool
            and own.features.shape[1] == first.shape[1]
            and self.feature_set.could_count(first.shape[1])
            and 0 <= own.labels.min() <= own.labels.max() <= len(self.legend)
            and own.weights.min() > 0
            and (lesson.kind == "strokes") <= own.leans.shape[1] <= len(self.legend)
        )


def takes_in_lumens(outlined: Sequence[Lesson]) -> bool:
    """Whether the outlines hold enough glass to suggest that lumens belong to their regions."""
    records = [lesson.record for lesson in outlined]
    on_glass = sum(record.glass_share * record.roi_pixels for record in records)
    return on_glass > _LUMEN_SHARE * sum(record.roi_pixels for record in records)


def check_contrast(outlined: Sequence[Lesson], classes: Sequence[str]) -> None:
    """Outlines teach only by contrast, so they need two classes, or one and the background."""
    labels = {label for own in outlined for label in np.unique(own.examples.labels).tolist()}
    if len(labels) < 2:
        names = ", ".join(lesson.name for lesson in outlined[:5])
        missing = "background" if labels - {0} else classes[0]
        raise StainsightError(
            f"{names}: The outlines hold one class only, since no {missing} is marked. "
            "Add an image that has some, or review one."
        )


def stored_model(info: ModelInfo | dict[str, Any], arrays: dict[str, Array], version: int) -> Model:
    """A model from the content of a file that holds one in this `version` of the model format."""
    try:
        checked = ModelInfo.model_validate(info)
    except ValidationError as error:
        raise StainsightError(f"The model is damaged: {describe(error)}") from error
    if not arrays:
        raise StainsightError(_DAMAGED)
    if version == 1:  # one class, and no built-in prior but attention
        checked = checked.model_copy(update={"settings": version_1_settings(checked.settings)})
        if "weights" in arrays:
            arrays = arrays | {"weights": arrays["weights"][None]}
    return Model(checked, arrays)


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
        info, arrays, version = read_archive(path, _KIND, MODEL_VERSION, ModelInfo)
        return stored_model(info, arrays, version)
