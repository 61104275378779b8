"""What one image taught, and how well the others predict it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from pydantic import BaseModel

from stainsight.recognition.evidence import decided
from stainsight.recognition.examples import Examples, within_budget
from stainsight.recognition.hints import MOST_STROKE_BLOCKS
from stainsight.recognition.learner import Classifier

MOST_OUTLINED_BLOCKS = 12_000
_FOLDS = 5
_NAMED_WORST = 3


class LessonRecord(BaseModel, frozen=True):
    """What a model's file says of one image that it learned from."""

    name: str
    image: str  # its fingerprint
    kind: Literal["outlines", "strokes"]
    patient: int | None = None  # a number of the model's own, never the patient's id
    shape: tuple[int, int]
    mpp: float | None
    roi_pixels: int
    other_pixels: int
    glass_share: float = 0  # of its RoI; outlines of glands take in their lumens
    held_out_error: float | None = None
    unjudged: tuple[int, ...] = ()  # labels that nobody looked for, and its background may hold


@dataclass(frozen=True, eq=False)
class Lesson:
    """One image's part in a model. Outlines train its classifier, and strokes correct that."""

    record: LessonRecord
    examples: Examples = field(repr=False)

    @property
    def name(self) -> str:
        """What the image was called."""
        return self.record.name

    @property
    def kind(self) -> str:
        """`outlines` or `strokes`."""
        return self.record.kind


@dataclass(frozen=True)
class TrainingReport:
    """How a model does on images that it is not shown, by cross-validation on its sample.

    Attributes
    ----------
    errors : dict of str to float
        For each image, 1 less the mean recall of its classes, worst first.
    by_patient : bool
        Whether all of a patient's images were held out together.
    """

    errors: dict[str, float]
    by_patient: bool

    @property
    def error(self) -> float:
        """The mean over the images, from 0 to 1."""
        return float(np.mean(list(self.errors.values())))

    @property
    def worst(self) -> list[str]:
        """The images that it gets most wrong. Check their outlines first."""
        return list(self.errors)[:_NAMED_WORST]

    def __str__(self) -> str:
        worst = ", ".join(f"{name} ({self.errors[name]:.1%})" for name in self.worst)
        held_out = "patients" if self.by_patient else "images"
        return f"Error on held-out {held_out}: {self.error:.1%}. Most wrong: {worst}."


def bounded(lessons: Sequence[Lesson]) -> list[Lesson]:
    """The same lessons, cut so that a model's size does not grow with their number."""
    cut: dict[Lesson, Examples] = {}
    for kind, budget in (("outlines", MOST_OUTLINED_BLOCKS), ("strokes", MOST_STROKE_BLOCKS)):
        alike = [lesson for lesson in lessons if lesson.kind == kind]
        cut |= zip(alike, within_budget([lesson.examples for lesson in alike], budget), strict=True)
    return [replace(lesson, examples=cut[lesson]) for lesson in lessons]


def labels_in(lessons: Sequence[Lesson]) -> set[int]:
    """The labels that have an example. The background's is 0."""
    return {label for lesson in lessons for label in np.unique(lesson.examples.labels).tolist()}


def drop_unjudged(
    lessons: Sequence[Lesson], fit: Callable[[list[Examples]], Classifier]
) -> list[Lesson]:
    """Leave out of each lesson's background whatever looks like a class that it was not asked for.

    An image that was reviewed for tumour alone says nothing against stroma.
    """
    kept = {lesson: np.ones(len(lesson.examples), bool) for lesson in lessons}
    for label in {label for lesson in lessons for label in lesson.record.unjudged}:
        judges = [lesson for lesson in lessons if label not in lesson.record.unjudged]
        if label not in (known := labels_in(judges)):
            continue
        classifier = fit([lesson.examples for lesson in judges]) if 0 in known else None
        for lesson in (lesson for lesson in lessons if lesson not in judges):
            suspect = lesson.examples.labels == 0
            if classifier is not None:
                suspect &= classifier.evidence_of(lesson.examples)[label - 1] > 0
            kept[lesson] &= ~suspect
    return [
        lesson if rows.all() else replace(lesson, examples=lesson.examples[rows])
        for lesson, rows in kept.items()
        if rows.any()
    ]


def held_out_errors(
    lessons: Sequence[Lesson], fit: Callable[[list[Examples]], Classifier]
) -> dict[LessonRecord, float]:
    """Each lesson's error under a classifier that saw neither it nor its patient."""
    groups = [lesson.record.patient or lesson.record.image for lesson in lessons]
    folds = {group: index % _FOLDS for index, group in enumerate(dict.fromkeys(groups))}
    errors: dict[LessonRecord, float] = {}
    for fold in set(folds.values()):
        held = [
            lesson for lesson, group in zip(lessons, groups, strict=True) if folds[group] == fold
        ]
        rest = [lesson for lesson in lessons if lesson not in held]
        if len(labels_in(rest)) > 1:
            classifier = fit([lesson.examples for lesson in rest])
            errors |= {lesson.record: _error(classifier, lesson.examples) for lesson in held}
    return errors


def _error(classifier: Classifier, examples: Examples) -> float:
    if not examples.altered.all():
        examples = examples[~examples.altered]
    wrong = decided(classifier.evidence_of(examples)) != examples.labels
    weights = examples.weights / np.bincount(examples.labels)[examples.labels]
    return float(np.average(wrong, weights=weights))
