"""Comparing a result, or any other outlines, with ground truth. Every score is counted here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import shapely

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array, as_mask
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid
from stainsight.core.threads import kernel
from stainsight.evaluation.colours import FALSE_ALARM, MISS
from stainsight.evaluation.scores import (
    Agreement,
    BoundaryDistance,
    ClassScores,
    RegionCounts,
    RocCurve,
    Scores,
    class_numbers,
    count_pixels,
    merge_names,
)
from stainsight.evaluation.truth import Truth, check_result_classes, read_outlines
from stainsight.regions.annotations import UNCLASSIFIED, Annotations
from stainsight.regions.choice import EVERY_CLASS, ClassChoice
from stainsight.regions.classes import ONE_CLASS
from stainsight.regions.labels import label_regions
from stainsight.regions.placement import grid_of
from stainsight.regions.truth import Ignore, row_bands, truth_marks

AnyOutlines: TypeAlias = Found | Annotations | Array
Choices: TypeAlias = tuple[ClassChoice, ClassChoice]

_LONGEST_SIDE = 8192
# Far more border points than a mean or a percentile needs, and quick to match.
_MOST_BORDER_POINTS = 50_000
# Hand-drawn outlines overshoot an image a little. Those of a finer level lie mostly beyond it.
_MOST_BEYOND = 0.25
_ROC_STEPS = 200
_NO_NAMES = (UNCLASSIFIED, ONE_CLASS[0].name)  # what outlines are called if nobody named them


@dataclass(frozen=True, eq=False)
class Comparison:
    """Some outlines and their truth, on one grid and with the same class numbers."""

    result: Array  # 0, or k for class k; with no `classes`, anything but 0 is RoI
    truth: Array  # marks: 0 left out, −1 no class, and k for class k
    grid: Grid
    classes: tuple[str, ...] = ()  # empty if the two are not matched by class

    @classmethod
    def of(cls, first: Truth, second: Truth, grid: Grid) -> Self:
        """Match two sides' classes by name, and leave out whatever either leaves out.

        A result's classes that the truth lacks count as none: its stroma is no false alarm against
        outlines of tumour.
        """
        classes, counted = match_classes(first, second)
        result, truth = first.marks(grid, counted), second.marks(grid, classes)
        return cls(result * ((result > 0) & (truth != 0)), truth * (result != 0), grid, classes)

    def scores(self) -> Scores:
        """Score all the classes as one."""
        return count_pixels(self.result, self.truth)

    def class_scores(self) -> ClassScores:
        """Count the confusion matrix of `classes`."""
        size = len(self.classes) + 1
        counts = np.zeros(size * size, np.int64)
        for rows in row_bands(self.truth):
            cells = self.truth[rows].clip(0).astype(np.int16) * size + self.result[rows]
            counts += np.bincount(cells[self.truth[rows] != 0], minlength=size * size)
        return ClassScores(self.classes, counts.reshape(size, size))

    def regions(self) -> RegionCounts:
        """Match the result's regions and the true ones by overlap."""
        labels, true_labels = label_regions(self.result != 0), label_regions(self.truth > 0)
        ours = np.zeros((int(labels.max()) + 1, 2), np.int64)
        true = np.zeros((int(true_labels.max()) + 1, 2), np.int64)
        _count_overlaps(labels.ravel(), true_labels.ravel(), self.truth.ravel(), ours, true)
        found = int(np.count_nonzero(true[1:, 1] >= true[1:, 0]))
        spurious = int(np.count_nonzero(ours[1:, 0] > ours[1:, 1]))
        return RegionCounts(found, len(true) - 1 - found, spurious)

    def boundary(self) -> BoundaryDistance:
        """Measure how far the two borders lie apart."""
        from scipy.spatial import KDTree  # slow to import

        mpp, scored = self.grid.image_mpp, self.truth != 0
        unit, scale = ("px", 1.0) if mpp is None else ("µm", mpp)
        ours, theirs = (
            self.grid.to_image(_find_border(inside, scored)) * scale
            for inside in (self.result != 0, self.truth > 0)
        )
        if not len(ours) or not len(theirs):
            return BoundaryDistance(math.nan, math.nan, unit)
        step = 1 + (len(ours) + len(theirs)) // _MOST_BORDER_POINTS
        there = KDTree(theirs, balanced_tree=False).query(ours[::step])[0]
        back = KDTree(ours, balanced_tree=False).query(theirs[::step])[0]
        distances = np.concatenate([there, back])
        return BoundaryDistance(float(distances.mean()), float(np.quantile(distances, 0.95)), unit)

    def agreement(self) -> Agreement:
        """Gather every score."""
        by_class = self.class_scores() if self.classes else None
        return Agreement(self.scores(), self.regions(), self.boundary(), by_class)

    def outcomes(self) -> Array:
        """Paint each pixel, as uint8, with `HIT`, `FALSE_ALARM`, `MISS` or 0."""
        ours, true = self.result != 0, self.truth > 0
        hit = ours & true
        if len(self.classes) > 1:
            hit &= self.result == self.truth
        alarm, miss = ours & ~hit & (self.truth != 0), true & ~ours
        return hit + np.uint8(FALSE_ALARM) * alarm + np.uint8(MISS) * miss

    def roc(self, found: Found) -> RocCurve:
        """Trace the ROC curve of the score that the result came from."""
        counts = np.zeros((2, _ROC_STEPS + 1), np.int64)
        for rows in row_bands(self.truth):
            levels = np.ceil(found.score[rows] * _ROC_STEPS).astype(np.intp)
            for side, where in enumerate((self.truth[rows] < 0, self.truth[rows] > 0)):
                counts[side] += np.bincount(levels[where], minlength=_ROC_STEPS + 1)
        below = counts.cumsum(1)
        alarms, hits = 1 - below / np.where(below[:, -1:], below[:, -1:], np.nan)
        return RocCurve(np.linspace(0, 1, _ROC_STEPS + 1), alarms, hits, found.params.threshold)


def match_classes(first: Truth, second: Truth) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Find the classes to score apart, and those of the first side that count. None means all."""
    ours, theirs, is_result = first.classes, second.classes, bool(first.result_classes)
    shared = [name for name, k in zip(ours, class_numbers(ours, theirs), strict=True) if k]
    if shared and not (is_result and len(ours) == 1 < len(theirs)):
        classes = merge_names(shared if is_result else ours, theirs)
        return classes, classes
    if not (is_result and len(ours) > 1):
        return (), ()
    if not first.reported or len(theirs) > 1 or 0 in class_numbers(theirs, _NO_NAMES):
        raise _unmatched(ours, theirs)
    return (), tuple(first.result_classes[number - 1] for number in first.reported)


def compare(labels: Array | Found, truth: Array | Annotations, ignore: Ignore = None) -> Scores:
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
    return match_as_one(labels, truth, ignore).scores()


def compare_regions(
    labels: Array | Found, truth: Array | Annotations, ignore: Ignore = None
) -> RegionCounts:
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
    return match_as_one(labels, truth, ignore).regions()


def roc_curve(found: Found, truth: Array | Annotations, ignore: Ignore = None) -> RocCurve:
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
    return match_as_one(found, truth, ignore).roc(found)


def compare_outlines(
    first: AnyOutlines,
    second: AnyOutlines,
    classes: ClassChoice | Choices | None = None,
    *,
    grid: Grid | None = None,
    mpp: float | None = None,
) -> Agreement:
    """Compare any two sets of outlines of one image.

    Parameters
    ----------
    first, second : Found, Annotations or (H, W) array
        The second is the reference. Two masks may show the image at different resolutions.
    classes : ClassChoice or (ClassChoice, ClassChoice), optional
        Which classes count: one choice for both sides to share, or one for each.
    grid : Grid, optional
        The pixels to compare on, such as `found.grid`. By default those of a result or a mask.
    mpp : float, optional
        µm a full-resolution pixel, if the grid does not know.

    Returns
    -------
    Agreement

    Raises
    ------
    StainsightError
        If a side has several classes and none is chosen, a chosen class is on neither side, or
        the sides do not fit one image.
    """
    size_assumed = not grid and isinstance(first, Annotations) and isinstance(second, Annotations)
    grid = grid or _shared_grid(first, second)
    if mpp is not None:
        grid = replace(grid, image_mpp=mpp)
    comparison = match_outlines(first, second, classes, grid)
    agreement = comparison.agreement()
    if not size_assumed:
        return agreement
    # The grid is a box around the outlines. The blank between it and (0, 0) is image too.
    whole = np.prod(np.maximum(np.divide(grid.origin, grid.downsample), 0) + grid.shape)
    blank = round(whole) - comparison.truth.size if comparison.truth[0, 0] else 0
    scores = replace(agreement.scores, true_negative=agreement.scores.true_negative + blank)
    if agreement.classes is not None:
        agreement.classes.confusion[0, 0] += blank
    return replace(agreement, scores=scores, size_assumed=True)


def compare_classes(
    result: Found | Annotations,
    truth: AnyOutlines,
    classes: Mapping[Any, str] | None = None,
    ignore: float | str | None = None,
) -> ClassScores:
    """Score each class of a result, and say what it was confused with.

    Parameters
    ----------
    result : Found or Annotations
    truth : (H, W) array, Annotations or Found
    classes : mapping, optional
        For each mask value, colour or class of the truth, the name of the result's class, as in
        `train`. A mask needs it. Named classes are matched by name, whatever their case.
    ignore : number or str, optional
        A value or class of the truth to leave out.

    Returns
    -------
    ClassScores

    Raises
    ------
    StainsightError
        If the classes cannot be matched. The message lists them.
    """
    named = {str(key): name for key, name in (classes or {}).items()}
    choice = ClassChoice(named or [EVERY_CLASS], None if ignore is None else str(ignore))
    choices = ClassChoice([EVERY_CLASS]), choice
    comparison = match_outlines(result, truth, choices, _shared_grid(result, truth))
    if not comparison.classes:
        raise _unmatched(getattr(result, "classes", ()), getattr(truth, "classes", ()))
    return comparison.class_scores()


def compare_files(
    first: Path, second: Path, choices: Choices, image: Grid | None = None, mpp: float | None = None
) -> Agreement:
    """Compare two files of outlines. `image` is the grid that both were drawn on, if known."""
    (ours, our_grid), (theirs, their_grid) = read_outlines(first), read_outlines(second)
    grid = our_grid or their_grid or (image and image.at_most(_LONGEST_SIDE))
    with naming(f"{first} against {second}"):
        return compare_outlines(ours, theirs, choices, grid=grid, mpp=mpp)


def match_result(
    class_map: Array,
    classes: Sequence[str],
    searched: Array | None,
    grid: Grid,
    truth: Array | Annotations,
    choice: ClassChoice,
    reported: Sequence[int] = (),
) -> Comparison:
    """Set a result against its truth, class by class.

    A truth of one class with no name is set against the `reported` classes, counted from 1.
    """
    result = Truth(class_map, result_classes=classes, searched=searched, reported=reported)
    return _match(result, Truth(truth, choice), grid)


def match_outlines(
    first: AnyOutlines, second: AnyOutlines, classes: ClassChoice | Choices | None, grid: Grid
) -> Comparison:
    """Set any outlines against any others, with one choice of classes to share or one for each."""
    if not isinstance(classes, tuple):
        classes = _share_choice(classes or ClassChoice(), first, second)
    return _match(_as_truth(first, classes[0]), _as_truth(second, classes[1]), grid)


def match_as_one(
    labels: Array | Found, truth: Array | Annotations, ignore: Ignore = None
) -> Comparison:
    """Set a result against its truth, taking all that is not zero in either for RoI."""
    if isinstance(labels, Found):
        marks = truth_marks(truth, labels.grid, ignore)
        searched = marks if labels.searched is None else marks * labels.searched
        return Comparison(labels.mask, searched, labels.grid)
    result, grid = as_mask(labels, "result"), grid_of(labels)
    if grid is None:  # a bare array is the whole image, if the truth bears that out
        grid = Grid(result.shape)
        if isinstance(truth, Annotations):
            _check_reach(truth, grid.shape)
        elif np.shape(truth)[:2] != grid.shape:
            raise StainsightError(
                f"The truth has shape {np.shape(truth)} and the result {grid.shape}. "
                "They must be the same size."
            )
    return Comparison(result, truth_marks(truth, grid, ignore), grid)


def _match(first: Truth, second: Truth, grid: Grid) -> Comparison:
    if first.result_classes and isinstance(second.choice.roi, Mapping):
        check_result_classes(first.result_classes, second.choice.classes)
    return Comparison.of(first, second, grid)


def _as_truth(side: AnyOutlines, choice: ClassChoice) -> Truth:
    if isinstance(side, Found):
        return Truth(
            side.class_map,
            choice,
            result_classes=side.classes,
            searched=side.searched,
            reported=side.legend.reported,
        )
    return Truth(side, choice)


def _share_choice(choice: ClassChoice, first: AnyOutlines, second: AnyOutlines) -> Choices:
    """Each side's part of one choice. A result's classes follow the reference's, by name."""
    if not isinstance(first, Found):
        reference = tuple(second.classes) if isinstance(second, Found) else second
        return choice.for_sides([first], [reference])
    if not isinstance(second, Found):
        choice.check([second])
    return ClassChoice(), choice


def _unmatched(ours: Sequence[str], theirs: Sequence[str]) -> StainsightError:
    return StainsightError(
        f"The result's classes are {', '.join(ours) or 'unnamed'}, and the truth's are "
        f"{', '.join(theirs) or 'unnamed'}. Say which is which, as in 1={(*ours, 'tumour')[0]}."
    )


def _shared_grid(first: AnyOutlines, second: AnyOutlines) -> Grid:
    sides = (first, second)
    for side in sides:
        if (grid := side.grid if isinstance(side, Found) else grid_of(side)) is not None:
            return grid
    outlined = [side for side in sides if isinstance(side, Annotations)]
    if shapes := [
        np.asarray(side).shape[:2] for side in sides if not isinstance(side, Annotations)
    ]:
        if min(map(len, shapes)) < 2:
            raise StainsightError("Outlines must be a result, annotations or a mask.")
        for side in outlined:
            _check_reach(side, shapes[0])
        return Grid(max(shapes))
    areas = [outline.geometry for side in outlined for outline in side.outlines]
    bounds = shapely.total_bounds(areas).reshape(2, 2) if areas else np.zeros((2, 2))
    # A pixel's margin gives every outline a border.
    (left, top), (right, bottom) = np.floor(bounds[0]) - 1, np.ceil(bounds[1]) + 1
    box = Grid((int(bottom - top), int(right - left)), origin=(float(top), float(left)))
    return box.at_most(_LONGEST_SIDE)


def _check_reach(outlines: Annotations, shape: tuple[int, ...]) -> None:
    """Refuse outlines that were drawn on more pixels than an array has."""
    areas = [outline.geometry for outline in outlines.outlines]
    if not areas:
        return
    left, top, right, bottom = shapely.total_bounds(areas)
    on_array = shapely.box(min(left, 0), min(top, 0), shape[1], shape[0])
    within = shapely.area(shapely.intersection(areas, on_array)).sum()
    if within < (1 - _MOST_BEYOND) * shapely.area(areas).sum():
        raise StainsightError(
            f"The outlines reach x={right:.0f}, y={bottom:.0f}, well off the image of "
            f"{shape[1]} × {shape[0]} pixels. If that is a slide's reduced level, pass the whole "
            "result in place of its labels, or give the slide."
        )


def _find_border(inside: Array, scored: Array) -> Array:
    """(x, y) between RoI and the rest. The edge of the image, or of what is ignored, is none."""
    points = []
    for before, after, offset in (
        (np.s_[:, :-1], np.s_[:, 1:], (1, 0.5)),
        (np.s_[:-1], np.s_[1:], (0.5, 1)),
    ):
        border = (inside[before] != inside[after]) & scored[before] & scored[after]
        rows, columns = np.divmod(np.flatnonzero(border), max(border.shape[1], 1))
        points.append(np.column_stack([columns, rows]) + offset)
    return np.concatenate(points)


@kernel
def _count_overlaps(
    labels: Array, true_labels: Array, marks: Array, ours: Array, true: Array
) -> None:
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
