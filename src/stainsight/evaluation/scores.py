"""The figures that say how well regions agree with ground truth."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.evaluation.html_tables import html_table
from stainsight.regions.classes import folded_name
from stainsight.regions.truth import row_bands

SCORE_TITLES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "dice": "Dice",
    "iou": "IoU",
    "error": "Error",
}
SCORE_NAMES = tuple(SCORE_TITLES)


@dataclass(frozen=True)
class Scores:
    """Pixel counts, and scores from 0 to 1. A score that is undefined is NaN.

    Parameters
    ----------
    true_positive, false_positive, false_negative, true_negative : int
        Pixels that were hit, marked wrongly, missed, and rightly left alone.
    """

    true_positive: int
    false_positive: int
    false_negative: int
    true_negative: int

    @property
    def sensitivity(self) -> float:
        """The share of the true RoI that was found."""
        return _ratio(self.true_positive, self.false_negative)

    @property
    def specificity(self) -> float:
        """The share of the rest that was left alone."""
        return _ratio(self.true_negative, self.false_positive)

    @property
    def dice(self) -> float:
        """Twice the overlap, over the sum of the areas."""
        return _ratio(2 * self.true_positive, self.false_positive + self.false_negative)

    @property
    def iou(self) -> float:
        """The overlap, over the union."""
        return _ratio(self.true_positive, self.false_positive + self.false_negative)

    @property
    def error(self) -> float:
        """1 less the mean of sensitivity and specificity."""
        return 1 - (self.sensitivity + self.specificity) / 2

    @property
    def kappa(self) -> float:
        """Cohen's kappa: 1 for full agreement, and 0 for as much as chance gives."""
        rows = [self.true_negative, self.false_positive], [self.false_negative, self.true_positive]
        return _cohen_kappa(np.array(rows))

    def as_dict(self) -> dict[str, float]:
        """Give sensitivity, specificity, Dice, IoU and error, by name."""
        return {name: getattr(self, name) for name in SCORE_NAMES}

    def _repr_html_(self) -> str:
        cells = [percent(score) for score in self.as_dict().values()]
        return html_table([["", *SCORE_TITLES.values()], ["%", *cells]])


@dataclass(frozen=True, eq=False)
class ClassScores:
    """How several classes agree with the truth. Adding two pools their pixels, by class name.

    Parameters
    ----------
    classes : tuple of str
    confusion : (K + 1, K + 1) int
        Pixels by true class in rows, and by the result's class in columns. Index 0 is none of
        the classes, and k is `classes[k - 1]`.
    """

    classes: tuple[str, ...]
    confusion: Array

    def __getitem__(self, name: str) -> Scores:
        """Score one class against all the rest."""
        (index,) = class_numbers([name], self.classes)
        if not index:
            raise StainsightError(
                f"There is no class {name!r}. The classes are: {', '.join(self.classes)}."
            )
        hits, table = int(self.confusion[index, index]), self.confusion
        alarms, misses = int(table[:, index].sum()) - hits, int(table[index].sum()) - hits
        return Scores(hits, alarms, misses, int(table.sum()) - hits - alarms - misses)

    def __add__(self, other: "ClassScores") -> "ClassScores":
        classes = merge_names(self.classes, other.classes)
        confusion = np.zeros((len(classes) + 1,) * 2, np.int64)
        for part in (self, other):
            places = [0, *class_numbers(part.classes, classes)]
            confusion[np.ix_(places, places)] += part.confusion
        return ClassScores(classes, confusion)

    @property
    def accuracy(self) -> float:
        """The share of the scored pixels that have the right class, or rightly none."""
        total = self.confusion.sum()
        return float(np.trace(self.confusion) / total) if total else math.nan

    @property
    def kappa(self) -> float:
        """Cohen's kappa over all the classes."""
        return _cohen_kappa(self.confusion)

    def as_dict(self) -> dict[str, Any]:
        """Give each class's scores by name, the accuracy and kappa, and the matrix as lists."""
        return {
            "classes": {
                name: self[name].as_dict() | {"kappa": self[name].kappa} for name in self.classes
            },
            "accuracy": self.accuracy,
            "kappa": self.kappa,
            "confusion": self.confusion.tolist(),
        }

    def score_rows(self) -> list[list[str]]:
        """Make a table for people, headings first: each class's scores in %."""
        rows = [[name, *map(percent, self[name].as_dict().values())] for name in self.classes]
        return [["%", *SCORE_TITLES.values()], *rows]

    def confusion_rows(self) -> list[list[str]]:
        """Make a table for people, headings first: what each true class was taken for, in %."""
        order = [*range(1, len(self.classes) + 1), 0]
        names, table = [*self.classes, "none"], self.confusion[np.ix_(order, order)]
        rows = [
            [name, *map(percent, counts / counts.sum())]
            for name, counts in zip(names, table, strict=True)
            if counts.any()
        ]
        return [["% taken for", *names], *rows]

    def _repr_html_(self) -> str:
        return html_table(self.score_rows()) + html_table(self.confusion_rows())


@dataclass(frozen=True)
class RegionCounts:
    """True regions at least half covered, those that are not, and ours that are mostly wrong."""

    found: int
    missed: int
    spurious: int


@dataclass(frozen=True)
class BoundaryDistance:
    """How far each side's border lies from the other's, over both. NaN if one has no border."""

    mean: float
    percentile_95: float
    unit: str  # "µm", or "px" at full resolution


@dataclass(frozen=True, eq=False)
class Agreement:
    """How far two sets of outlines agree. The second is the reference.

    Attributes
    ----------
    scores : Scores
        Of all the chosen classes taken as one. `scores.kappa` is Cohen's kappa.
    regions : RegionCounts
        The reference's regions that were `found` and `missed`, and the first's `spurious` ones.
    boundary : BoundaryDistance
        The `mean` and `percentile_95` of the distance between the borders, in `unit`.
    classes : ClassScores or None
        Each class's scores and the confusion matrix, if both sides name their classes alike.
    size_assumed : bool
        Whether the image's size was unknown, and was taken to end where the outlines do.
        Specificity, error and kappa depend on it.
    """

    scores: Scores
    regions: RegionCounts
    boundary: BoundaryDistance
    classes: ClassScores | None = None
    size_assumed: bool = False

    def as_dict(self) -> dict[str, float]:
        """Give the scores of `compare`, `kappa`, and the boundary distances in pixels or µm."""
        unit = "um" if self.boundary.unit == "µm" else "px"
        return self.scores.as_dict() | {
            "kappa": self.scores.kappa,
            f"boundary_mean_{unit}": self.boundary.mean,
            f"boundary_95_{unit}": self.boundary.percentile_95,
        }

    def rows(self) -> list[tuple[str, object]]:
        """List each figure with its title, for people."""
        scores, boundary = self.scores.as_dict(), self.boundary
        return [
            *((f"{title} (%)", percent(scores[name])) for name, title in SCORE_TITLES.items()),
            ("Cohen's kappa", self.scores.kappa),
            (f"Border apart, mean ({boundary.unit})", boundary.mean),
            (f"Border apart, 95% ({boundary.unit})", boundary.percentile_95),
            *((f"Regions {name}", count) for name, count in vars(self.regions).items()),
        ]

    def _repr_html_(self) -> str:
        several = self.classes is not None and len(self.classes.classes) > 1
        by_class = self.classes._repr_html_() if self.classes is not None and several else ""
        return html_table([("Agreement", ""), *self.rows()]) + by_class


@dataclass(frozen=True, eq=False)
class RocCurve:
    """What each threshold on the score would give, before small regions are tidied away.

    Attributes
    ----------
    thresholds, false_alarm_rate, sensitivity : (n,) float
        From 0 to 1. The false alarm rate is 1 less the specificity.
    threshold : float
        The one in use.
    """

    thresholds: Array
    false_alarm_rate: Array
    sensitivity: Array
    threshold: float

    @property
    def area(self) -> float:
        """The area under the curve: 1 if the score ranks every pixel rightly, 0.5 by chance."""
        return float(-np.trapezoid([1, *self.sensitivity], [1, *self.false_alarm_rate]))


def count_pixels(result: Array, marks: Array) -> Scores:
    """Score an array that is non-zero on RoI against truth as marks."""
    totals = np.zeros(4, np.int64)
    for rows in row_bands(marks):
        band = marks[rows]
        under_ours = band * (result[rows] != result.dtype.type(0)).view(np.int8)
        totals += [np.count_nonzero(area) for area in (under_ours > 0, under_ours, band > 0, band)]
    hits, ours, true, scored = totals.tolist()
    return Scores(hits, ours - hits, true - hits, scored - true - ours + hits)


def _cohen_kappa(confusion: Array) -> float:
    """Agreement beyond chance, from a square table of counts."""
    shares = confusion / max(confusion.sum(), 1)
    chance = float(shares.sum(0) @ shares.sum(1))
    if not confusion.any() or chance >= 1:
        return math.nan
    return (float(np.trace(shares)) - chance) / (1 - chance)


def mean_scores(scores: Iterable[Scores]) -> dict[str, tuple[float, float]]:
    """Sum up the scores of several images.

    Parameters
    ----------
    scores : iterable of Scores

    Returns
    -------
    dict of str to (float, float)
        Each score's mean and standard deviation over the images where it is defined. The mean
        error comes from the other means, so that images that are all or not at all RoI count too.
    """
    rows = [score.as_dict() for score in scores]
    summary = {}
    for name in SCORE_NAMES:
        values = [row[name] for row in rows if not math.isnan(row[name])] or [math.nan]
        summary[name] = (float(np.mean(values)), float(np.std(values)))
    error = 1 - (summary["sensitivity"][0] + summary["specificity"][0]) / 2
    return summary | {"error": (error, summary["error"][1])}


def percent(score: float) -> str:
    """Write a score as people read it; a dash if it is undefined."""
    return "–" if math.isnan(score) else f"{100 * score:.1f}"


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """Find each name's number among `classes`, or 0."""
    numbers = {folded_name(name): number for number, name in enumerate(classes, 1)}
    return [numbers.get(folded_name(name), 0) for name in names]


def merge_names(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    """List the names in either, each once, and as first spelt."""
    spellings: dict[str, str] = {}
    for name in (*first, *second):
        spellings.setdefault(folded_name(name), name)
    return tuple(spellings.values())


def _ratio(part: int, rest: int) -> float:
    return part / (part + rest) if part + rest else math.nan
