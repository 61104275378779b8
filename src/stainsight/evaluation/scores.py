"""How well RoIs agree with ground truth."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array, as_mask
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.threads import kernel
from stainsight.regions.annotations import Annotations
from stainsight.regions.labels import label_regions
from stainsight.regions.truth import truth_marks

SCORE_TITLES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "dice": "Dice",
    "iou": "IoU",
    "error": "Error",
}
SCORE_NAMES = tuple(SCORE_TITLES)
HIT, FALSE_ALARM, MISS = 1, 2, 3
OUTCOME_NAMES = {HIT: "hit", FALSE_ALARM: "false alarm", MISS: "miss"}
# Okabe and Ito's palette, which every kind of colour vision tells apart.
OUTCOME_COLOURS = {HIT: "#009e73", FALSE_ALARM: "#f0e442", MISS: "#0072b2"}


@dataclass(frozen=True)
class Scores:
    """Pixel counts, and scores from 0 to 1. A score that is undefined is NaN."""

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

    def as_dict(self) -> dict[str, float]:
        """Every score by name."""
        return {name: getattr(self, name) for name in SCORE_NAMES}


@dataclass(frozen=True)
class RegionCounts:
    """True regions at least half covered, those that are not, and ours that are mostly wrong."""

    found: int
    missed: int
    spurious: int


def compare(labels: Array | Found, truth: Any, ignore: Any = None) -> Scores:
    """Score RoIs against a mask or annotations. Any non-zero value is RoI.

    `ignore` is a value of `truth`, or a boolean array, to leave out. For a slide pass the whole
    result in place of its labels, so that the truth is brought to its grid.

    Examples
    --------
    >>> compare([[1, 1, 0, 0]], [[255, 0, 0, 2]], ignore=2).specificity
    0.5
    """
    return count_pixels(*_aligned(labels, truth, ignore))


def compare_regions(labels: Array | Found, truth: Any, ignore: Any = None) -> RegionCounts:
    """As `compare`, counting connected regions instead of pixels."""
    mask, marks = _aligned(labels, truth, ignore)
    return count_regions(label_regions(mask), label_regions(marks > 0), marks)


def count_pixels(mask: Array, marks: Array) -> Scores:
    """Scores of a boolean mask against signed truth."""
    inside, outside = marks > 0, marks < 0
    hits, alarms = int(np.count_nonzero(mask & inside)), int(np.count_nonzero(mask & outside))
    misses, rest = int(np.count_nonzero(inside)) - hits, int(np.count_nonzero(outside)) - alarms
    return Scores(hits, alarms, misses, rest)


def count_regions(labels: Array, true_labels: Array, marks: Array) -> RegionCounts:
    """Match our regions and the true ones by overlap."""
    ours = np.zeros((int(labels.max()) + 1, 2), np.int64)
    true = np.zeros((int(true_labels.max()) + 1, 2), np.int64)
    _overlaps(labels.ravel(), true_labels.ravel(), marks.ravel(), ours, true)
    found = int(np.count_nonzero(true[1:, 1] >= true[1:, 0]))
    spurious = int(np.count_nonzero(ours[1:, 0] > ours[1:, 1]))
    return RegionCounts(found, len(true) - 1 - found, spurious)


def outcomes(mask: Array, marks: Array) -> Array:
    """Uint8: `HIT`, `FALSE_ALARM`, `MISS`, or 0."""
    inside = marks > 0
    hit, alarm, miss = (
        a.view(np.uint8) for a in (mask & inside, mask & (marks < 0), inside > mask)
    )
    return hit + np.uint8(FALSE_ALARM) * alarm + np.uint8(MISS) * miss


def roc_curve(score: Array, marks: Array, steps: int = 200) -> tuple[Array, Array, Array]:
    """Thresholds from 0 to 1, and the false alarm rate and sensitivity of the score above each."""
    levels = np.ceil(score * steps).astype(np.intp)
    rates = []
    for side in (marks < 0, marks > 0):
        below = np.bincount(levels[side], minlength=steps + 1).cumsum()
        rates.append(1 - below / below[-1] if below[-1] else np.full(steps + 1, np.nan))
    return np.linspace(0, 1, steps + 1), rates[0], rates[1]


def mean_scores(scores: Iterable[Scores]) -> dict[str, tuple[float, float]]:
    """Each score's mean and standard deviation over the images where it is defined.

    The mean error comes from the other means, so that images of one class count too.
    """
    rows = [score.as_dict() for score in scores]
    summary = {}
    for name in SCORE_NAMES:
        values = [row[name] for row in rows if not math.isnan(row[name])] or [math.nan]
        summary[name] = (float(np.mean(values)), float(np.std(values)))
    error = 1 - (summary["sensitivity"][0] + summary["specificity"][0]) / 2
    return summary | {"error": (error, summary["error"][1])}


def percent(score: float) -> str:
    """A score as people read it; a dash if it is undefined."""
    return "–" if math.isnan(score) else f"{100 * score:.1f}"


def _aligned(labels: Array | Found, truth: Any, ignore: Any) -> tuple[Array, Array]:
    if isinstance(labels, Found):
        return labels.mask, truth_marks(truth, labels.grid, ignore)
    mask = as_mask(labels, "result") != 0
    if not isinstance(truth, Annotations) and np.shape(truth) != mask.shape:
        raise StainsightError(
            f"The truth has shape {np.shape(truth)} and the result {mask.shape}. "
            "They must be the same size."
        )
    return mask, truth_marks(truth, Grid(mask.shape), ignore)


def _ratio(part: int, rest: int) -> float:
    return part / (part + rest) if part + rest else math.nan


@kernel
def _overlaps(labels: Array, true_labels: Array, marks: Array, ours: Array, true: Array) -> None:
    """For each region, count its wrong pixels in column 0 and its right ones in column 1."""
    start = 0
    for i in range(1, len(labels) + 1):
        if (
            i == len(labels)
            or labels[i] != labels[start]
            or marks[i] != marks[start]
            or true_labels[i] != true_labels[start]
        ):
            if marks[start] != 0:
                ours[labels[start], int(marks[start] > 0)] += i - start
                true[true_labels[start], int(labels[start] > 0)] += i - start
            start = i
