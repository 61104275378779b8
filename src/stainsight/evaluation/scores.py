"""How well RoIs agree with ground truth, taken as one class."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array, as_mask
from stainsight.core.threads import bands, kernel
from stainsight.evaluation.alignment import result_grid
from stainsight.evaluation.colours import FALSE_ALARM, MISS
from stainsight.evaluation.html_tables import html_table
from stainsight.regions.annotations import Annotations
from stainsight.regions.labels import label_regions
from stainsight.regions.truth import mask_signs, truth_marks

SCORE_TITLES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "dice": "Dice",
    "iou": "IoU",
    "error": "Error",
}
SCORE_NAMES = tuple(SCORE_TITLES)
# Counted in pieces that stay in the processor's cache, a pixel costs the same at any size.
_PIXELS_AT_ONCE = 2**18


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
        return cohen_kappa(np.array(rows))

    def as_dict(self) -> dict[str, float]:
        """Sensitivity, specificity, Dice, IoU and error, by name."""
        return {name: getattr(self, name) for name in SCORE_NAMES}

    def _repr_html_(self) -> str:
        cells = [percent(score) for score in self.as_dict().values()]
        return html_table([["", *SCORE_TITLES.values()], ["%", *cells]])


@dataclass(frozen=True)
class RegionCounts:
    """True regions at least half covered, those that are not, and ours that are mostly wrong."""

    found: int
    missed: int
    spurious: int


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


def compare(labels: Array | Found, truth: Any, ignore: Any = None) -> Scores:
    """Score RoIs against ground truth, pixel by pixel. Any non-zero value is RoI.

    Parameters
    ----------
    labels : (H, W) array, or Found
        A whole result is scored only where it was searched.
    truth : (H, W) array, or Annotations
        Against a whole result, a mask may show the image at any resolution.
    ignore : number, str or (H, W) bool, optional
        A value or class of `truth`, or an area, to leave out.

    Returns
    -------
    Scores

    Raises
    ------
    StainsightError
        If the truth does not fit the labels, or has several named classes and none is chosen.

    Examples
    --------
    >>> compare([[1, 1, 0, 0]], [[255, 0, 0, 2]], ignore=2).specificity
    0.5
    """
    if isinstance(labels, Found) or not _plainly_alike(labels, truth, ignore):
        return count_pixels(*_aligned(labels, truth, ignore))
    result, mask = as_mask(labels, "result"), as_mask(truth, "ground truth")
    return _counted((result[rows], mask_signs(mask[rows], ignore)) for rows in row_bands(mask))


def compare_regions(labels: Array | Found, truth: Any, ignore: Any = None) -> RegionCounts:
    """Count the connected regions that were found, missed and spurious.

    Parameters
    ----------
    labels, truth, ignore
        As for `compare`.

    Returns
    -------
    RegionCounts
        `found` true regions are at least half covered, and `missed` ones are not. `spurious`
        regions of the result lie mostly outside the truth.
    """
    result, marks = _aligned(labels, truth, ignore)
    return count_regions(label_regions(result != 0), label_regions(marks > 0), marks)


def roc_curve(found: Found, truth: Any, ignore: Any = None) -> RocCurve:
    """Trace sensitivity against false alarms as the threshold on the score moves.

    Parameters
    ----------
    found : Found
    truth, ignore
        As for `compare`.

    Returns
    -------
    RocCurve
        With `thresholds`, `false_alarm_rate`, `sensitivity` and `area`. `plot_roc` draws it.
    """
    return count_roc(found, _aligned(found, truth, ignore)[1])


def count_pixels(result: Array, marks: Array) -> Scores:
    """Scores of an array that is non-zero on RoI, against truth as marks."""
    return _counted((result[rows], marks[rows]) for rows in row_bands(marks))


def row_bands(plane: Array) -> list[slice]:
    """The rows of a plane in pieces of a few hundred thousand pixels."""
    rows = max(_PIXELS_AT_ONCE // plane.shape[1], 1)
    return [slice(*band) for band in bands(len(plane), rows)]


def cohen_kappa(confusion: Array) -> float:
    """Agreement beyond chance, from a square table of counts."""
    shares = confusion / max(confusion.sum(), 1)
    chance = float(shares.sum(0) @ shares.sum(1))
    if not confusion.any() or chance >= 1:
        return math.nan
    return (float(np.trace(shares)) - chance) / (1 - chance)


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


def count_roc(found: Found, marks: Array, steps: int = 200) -> RocCurve:
    """The ROC curve against truth as marks."""
    counts = np.zeros((2, steps + 1), np.int64)
    for rows in row_bands(marks):
        levels = np.ceil(found.score[rows] * steps).astype(np.intp)
        for side, where in enumerate((marks[rows] < 0, marks[rows] > 0)):
            counts[side] += np.bincount(levels[where], minlength=steps + 1)
    below = counts.cumsum(1)
    alarms, hits = 1 - below / np.where(below[:, -1:], below[:, -1:], np.nan)
    return RocCurve(np.linspace(0, 1, steps + 1), alarms, hits, found.params.threshold)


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
    """A score as people read it; a dash if it is undefined."""
    return "–" if math.isnan(score) else f"{100 * score:.1f}"


def _aligned(labels: Array | Found, truth: Any, ignore: Any) -> tuple[Array, Array]:
    """The result's pixels, and the truth as marks on them."""
    result = labels.mask if isinstance(labels, Found) else as_mask(labels, "result")
    marks = truth_marks(truth, result_grid(labels, truth), ignore)
    searched = labels.searched if isinstance(labels, Found) else None
    return result, marks if searched is None else marks * searched


def _plainly_alike(labels: Any, truth: Any, ignore: Any) -> bool:
    return (
        not isinstance(truth, Annotations)
        and np.shape(labels) == np.shape(truth)
        and np.ndim(ignore) == 0
    )


def _counted(pieces: Iterable[tuple[Array, Array]]) -> Scores:
    totals = np.zeros(4, np.int64)
    for result, marks in pieces:
        marked, inside, outside = result.astype(bool, copy=False), marks > 0, marks < 0
        totals += [
            np.count_nonzero(a) for a in (marked & inside, marked & outside, inside, outside)
        ]
    hits, alarms, true, rest = totals.tolist()
    return Scores(hits, alarms, true - hits, rest - alarms)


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
