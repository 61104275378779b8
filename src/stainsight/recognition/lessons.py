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
    patient: str | None = None
    shape: tuple[int, int]
    mpp: float | None
    roi_pixels: int
    other_pixels: int
    glass_share: float = 0  # of its RoI; outlines of glands take in their lumens
    held_out_error: float | None = None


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
        own = [lesson for lesson in lessons if lesson.kind == kind]
        cut |= zip(own, within_budget([lesson.examples for lesson in own], budget), strict=True)
    return [replace(lesson, examples=cut[lesson]) for lesson in lessons]


def held_out_errors(
    lessons: Sequence[Lesson], fit: Callable[[list[Examples]], Classifier]
) -> dict[Lesson, float]:
    """Each lesson's error under a classifier that saw neither it nor its patient."""
    groups = [lesson.record.patient or lesson.record.image for lesson in lessons]
    folds = {group: index % _FOLDS for index, group in enumerate(dict.fromkeys(groups))}
    errors: dict[Lesson, float] = {}
    for fold in set(folds.values()):
        held = [own for own, group in zip(lessons, groups, strict=True) if folds[group] == fold]
        rest = [lesson.examples for lesson in lessons if lesson not in held]
        if len({label for own in rest for label in np.unique(own.labels).tolist()}) > 1:
            classifier = fit(rest)
            errors |= {lesson: _error(classifier, lesson.examples) for lesson in held}
    return errors


def _error(classifier: Classifier, examples: Examples) -> float:
    if not examples.altered.all():
        examples = examples[~examples.altered]
    wrong = decided(classifier.evidence_of(examples)) != examples.labels
    weights = examples.weights / np.bincount(examples.labels)[examples.labels]
    return float(np.average(wrong, weights=weights))
