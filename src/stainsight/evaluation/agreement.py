"""How far any two sets of outlines agree: two raters, or a tool and the truth."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from stainsight.analysis.found import Found
from stainsight.core.arrays import MAX_CLASSES, Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.evaluation.alignment import check_reach
from stainsight.evaluation.class_scores import (
    ClassScores,
    class_numbers,
    count_classes,
    merged_classes,
)
from stainsight.evaluation.colours import FALSE_ALARM
from stainsight.evaluation.html_tables import html_table
from stainsight.evaluation.scores import (
    SCORE_TITLES,
    RegionCounts,
    Scores,
    count_pixels,
    count_regions,
    outcomes,
    percent,
)
from stainsight.regions.annotations import Annotations
from stainsight.regions.choice import EVERY_CLASS, ClassChoice
from stainsight.regions.labels import label_regions
from stainsight.regions.placement import grid_of
from stainsight.regions.truth import stretched

Choices = tuple[ClassChoice, ClassChoice]
LONGEST_SIDE = 8192
# Far more border points than a mean or a percentile needs, and quick to match.
_MOST_BORDER_POINTS = 50_000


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
        """The scores of `compare`, `kappa`, and the boundary distances in pixels or µm."""
        unit = "um" if self.boundary.unit == "µm" else "px"
        return self.scores.as_dict() | {
            "kappa": self.scores.kappa,
            f"boundary_mean_{unit}": self.boundary.mean,
            f"boundary_95_{unit}": self.boundary.percentile_95,
        }

    def rows(self) -> list[tuple[str, Any]]:
        """Each figure with its title, for people."""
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
class Pair:
    """Two sides as marks on one grid, with the same pixels left out and the same class numbers."""

    first: Array
    second: Array
    grid: Grid
    classes: tuple[str, ...] = ()  # empty if the sides are not matched by class

    def agreement(self) -> Agreement:
        """Every score."""
        first, second = self.first > 0, self.second > 0
        return Agreement(
            count_pixels(first, self.second),
            count_regions(label_regions(first), label_regions(second), self.second),
            _boundary_distance(self),
            count_classes(self.first, self.second, self.classes) if self.classes else None,
        )

    def outcomes(self) -> Array:
        """Uint8: a code of `OUTCOME_NAMES`, or 0."""
        codes = outcomes(self.first > 0, self.second)
        if len(self.classes) > 1:
            codes[(self.first > 0) & (self.second > 0) & (self.first != self.second)] = FALSE_ALARM
        return codes


@dataclass(frozen=True, eq=False)
class Side:
    """One set of outlines as marks. `classes` names their numbers, if they have names."""

    marks: Array
    classes: tuple[str, ...] | None

    @classmethod
    def of(
        cls, class_map: Array, classes: Sequence[str], searched: Array | None, grid: Grid
    ) -> "Side":
        """A result, which says nothing of what was not searched."""
        numbers = stretched(class_map, grid).view(np.int8)
        marks = numbers - (numbers == 0)
        return cls(marks if searched is None else marks * stretched(searched, grid), tuple(classes))

    def renumbered(self, classes: Sequence[str]) -> Array:
        """The marks with the numbers of other classes. One that they lack becomes none."""
        numbers = [number or -1 for number in class_numbers(self.classes or (), classes)]
        if numbers == list(range(1, len(numbers) + 1)):
            return self.marks
        return np.array([0, *numbers, -1], np.int8)[self.marks]  # index −1 is the last


def compare_outlines(
    first: Any,
    second: Any,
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
    assumed = grid is None and isinstance(first, Annotations) and isinstance(second, Annotations)
    grid = grid or _shared_grid(first, second)
    if mpp is not None:
        grid = replace(grid, image_mpp=mpp)
    pair = paired(first, second, classes, grid)
    return _from_image_corner(pair) if assumed else pair.agreement()


def compare_classes(
    result: Any, truth: Any, classes: Mapping[Any, str] | None = None, ignore: Any = None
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
    pair = paired(result, truth, (ClassChoice([EVERY_CLASS]), choice), _shared_grid(result, truth))
    if not pair.classes:
        raise _unmatched(getattr(result, "classes", ()), getattr(truth, "classes", ()))
    return count_classes(pair.first, pair.second, pair.classes)


def paired(first: Any, second: Any, classes: ClassChoice | Choices | None, grid: Grid) -> Pair:
    """Lay two sets of outlines on one grid."""
    if not isinstance(classes, tuple):
        classes = share_choice(classes or ClassChoice(), first, second)
    sides = [laid(own, choice, grid) for own, choice in zip((first, second), classes, strict=True)]
    if isinstance(first, Found) and isinstance(classes[1].roi, Mapping):
        check_result_classes(first.classes, classes[1].classes)
    return matched(sides[0], sides[1], grid, narrow=isinstance(first, Found))


def share_choice(choice: ClassChoice, first: Any, second: Any) -> Choices:
    """Each side's part of one choice. A result's classes follow the reference's, by name."""
    if not isinstance(first, Found):
        reference = tuple(second.classes) if isinstance(second, Found) else second
        return choice.for_sides([first], [reference])
    if not isinstance(second, Found):
        choice.check([second])
    return ClassChoice(), choice


def check_result_classes(ours: Sequence[str], wanted: Sequence[str]) -> None:
    """Refuse to score a class that the result does not have. One class against one may differ."""
    for name, number in zip(wanted, class_numbers(wanted, ours), strict=True):
        if not number and max(len(ours), len(wanted)) > 1:
            raise StainsightError(
                f"The result has no class {name!r}. Its classes are: {', '.join(ours)}."
            )


def laid(outlines: Any, choice: ClassChoice, grid: Grid) -> Side:
    """The chosen classes of a result, annotations or a mask, on a grid."""
    if isinstance(outlines, Found):
        return _result_side(outlines, choice, grid)
    if isinstance(choice.roi, Mapping):
        return Side(choice.marks(outlines, grid), choice.classes)
    chosen = choice.apply(outlines) if isinstance(outlines, Annotations) else None
    if not isinstance(chosen, Annotations):
        return Side(choice.marks(outlines, grid), None)
    # A chosen class that this image lacks is still scored: all that bears it is a false alarm.
    names = merged_classes(chosen.classes, choice.listed)
    if choice.roi is None or not 1 < len(names) <= MAX_CLASSES:
        return Side(choice.marks(outlines, grid), names if len(names) <= 1 else None)
    return Side(replace(choice, roi={name: name for name in names}).marks(outlines, grid), names)


def matched(first: Side, second: Side, grid: Grid, *, narrow: bool) -> Pair:
    """Number the classes of both sides alike.

    If `narrow`, the first side's classes that the reference lacks count as none: a result's
    stroma is no false alarm against outlines of tumour.
    """
    ours, theirs = first.classes or (), second.classes or ()
    shared = [name for name, k in zip(ours, class_numbers(ours, theirs), strict=True) if k]
    if narrow and len(ours) > 1 and not shared:
        raise _unmatched(ours, theirs)
    marks = [first.marks, second.marks]
    classes: tuple[str, ...] = ()
    if shared and not (narrow and len(ours) == 1 < len(theirs)):
        classes = merged_classes(shared if narrow else ours, theirs)
        marks = [side.renumbered(classes) for side in (first, second)]
    scored = (marks[0] != 0) & (marks[1] != 0)
    return Pair(marks[0] * scored, marks[1] * scored, grid, classes)


def _result_side(found: Found, choice: ClassChoice, grid: Grid) -> Side:
    side = Side.of(found.class_map, found.classes, found.searched, grid)
    if not choice.listed:
        return side
    kept = choice.classes if isinstance(choice.roi, Mapping) else choice.listed
    check_result_classes(found.classes, kept)
    return side if len(found.classes) == 1 else Side(side.renumbered(kept), kept)


def _unmatched(ours: Sequence[str], theirs: Sequence[str]) -> StainsightError:
    return StainsightError(
        f"The result's classes are {', '.join(ours) or 'unnamed'}, and the truth's are "
        f"{', '.join(theirs) or 'unnamed'}. Say which is which, as in 1={(*ours, 'tumour')[0]}."
    )


def _shared_grid(first: Any, second: Any) -> Grid:
    sides = (first, second)
    for side in sides:
        if (grid := side.grid if isinstance(side, Found) else grid_of(side)) is not None:
            return grid
    outlined = [side for side in sides if isinstance(side, Annotations)]
    if shapes := [np.shape(side)[:2] for side in sides if not isinstance(side, Annotations)]:
        if min(map(len, shapes)) < 2:
            raise StainsightError("Outlines must be a result, annotations or a mask.")
        for side in outlined:
            check_reach(side, shapes[0])
        return Grid(max(shapes))
    areas = [outline.geometry for side in outlined for outline in side.outlines]
    bounds = shapely.total_bounds(areas).reshape(2, 2) if areas else np.zeros((2, 2))
    # A pixel's margin gives every outline a border.
    (left, top), (right, bottom) = np.floor(bounds[0]) - 1, np.ceil(bounds[1]) + 1
    box = Grid((int(bottom - top), int(right - left)), origin=(float(top), float(left)))
    return box.at_most(LONGEST_SIDE)


def _from_image_corner(pair: Pair) -> Agreement:
    """The agreement on a box around the outlines, with the blank between it and (0, 0) added."""
    agreement, grid = pair.agreement(), pair.grid
    whole = np.prod(np.maximum(np.divide(grid.origin, grid.downsample), 0) + grid.shape)
    blank = round(whole) - pair.second.size if pair.second[0, 0] else 0
    scores = replace(agreement.scores, true_negative=agreement.scores.true_negative + blank)
    if agreement.classes is not None:
        agreement.classes.confusion[0, 0] += blank
    return replace(agreement, scores=scores, size_assumed=True)


def _boundary_distance(pair: Pair) -> BoundaryDistance:
    from scipy.spatial import KDTree  # slow to import

    grid = pair.grid
    unit, scale = ("px", 1.0) if grid.image_mpp is None else ("µm", grid.image_mpp)
    borders = [grid.to_image(_border(marks)) * scale for marks in (pair.first, pair.second)]
    if not all(map(len, borders)):
        return BoundaryDistance(math.nan, math.nan, unit)
    step = 1 + sum(map(len, borders)) // _MOST_BORDER_POINTS
    distances = np.concatenate(
        [
            KDTree(other, balanced_tree=False).query(own[::step])[0]
            for own, other in (borders, borders[::-1])
        ]
    )
    return BoundaryDistance(float(distances.mean()), float(np.quantile(distances, 0.95)), unit)


def _border(marks: Array) -> Array:
    """(x, y) between RoI and the rest. The edge of the image, or of what is ignored, is none."""
    signs, points = np.sign(marks), []
    for before, after, offset in (
        (signs[:, :-1], signs[:, 1:], (1, 0.5)),
        (signs[:-1], signs[1:], (0.5, 1)),
    ):
        rows, columns = np.divmod(np.flatnonzero(before * after < 0), max(before.shape[1], 1))
        points.append(np.column_stack([columns, rows]) + offset)
    return np.concatenate(points)
