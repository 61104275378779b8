"""Trying a grid of values of one or two parameters."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from stainsight.analysis.analysis import Analysis, settings_for
from stainsight.analysis.settings import RoiParams, format_value, stage_rank
from stainsight.core.arrays import Array, as_hints
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.image import Slide
from stainsight.core.threads import map_threads
from stainsight.evaluation.comparison import match_classes
from stainsight.evaluation.scores import (
    SCORE_NAMES,
    Scores,
    class_numbers,
    count_pixels,
    mean_scores,
)
from stainsight.evaluation.truth import Truth
from stainsight.io.tables import write_table
from stainsight.recognition.model import Model
from stainsight.regions.annotations import Annotations
from stainsight.regions.classes import ONE_CLASS, Legend, as_classes, translate
from stainsight.regions.truth import Ignore, truth_marks
from stainsight.stains.params import StainParams

MAX_SWEEP_POINTS = 10_000
LARGEST_PLAIN_STACK = 2**28
_AFTER_THE_SCORE = ("threshold", "min_area", "fill_holes")
# Each holds the default, and is wide enough to move the outlines of real fields. Those that
# users most need come first, and the rest follow roughly by how much they move them.
_USUAL_VALUES = {
    "threshold": "0.1:0.9:9",
    "min_area": "0, 200, 1000, 3000, 10000, 30000, 100000",
    "fill_holes": "0, 200, 1000, 3000, 10000, 30000, 100000",
    "smoothing": "0, 2, 5, 10, 20, 50",
    "prior": "tumour, attention",
    "tumour.network": "0:3:7",
    "tumour.disorder": "0:3:7",
    "tumour.attention": "0:3:7",
    "tumour.adaptation": "0, 0.25, 0.5, 0.85, 1",
    "attention.hematoxylin": "0, 0.25, 0.5, 1, 2",
    "attention.saliency": "0, 0.15, 0.5, 1, 2",
    "attention.disorder": "0, 0.3, 0.6, 1, 2",
    "resolution": "1, 2, 4, 8, 16",
    "disorder.window": "5, 10, 20, 40, 80",
    "tissue.min_density": "0.01, 0.025, 0.05, 0.1, 0.2, 0.3",
    "tissue.gap": "0, 6, 15, 30, 60, 100",
    "attention.pooling": "0, 0.3, 0.6, 1",
    "disorder.incoherence": "0, 0.35, 0.7, 1",
    "structures.size": "10, 20, 40, 80",
    "structures.merging": "0.2, 1, 5, 20",
    "stains.method": "variational, least_squares, ruifrok, macenko, vahadane",
    "stains.reference": "image, preset",
    "stains.stains": "H&E, H-DAB, H&E-DAB",
    "stains.beta": "auto, 10, 100, 1000, 10000",
    "stains.smoothing": "0, 1, 3, 10",
    "stains.alpha": "auto, 1, 10, 100, 1000",
    "saliency.intensity": "0, 1, 2, 4",
    "saliency.orientation": "0, 1, 2, 4",
    "saliency.colour": "0, 1, 2, 4",
    "stains.light": "estimated, even",
}

Index = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Sweep:
    """The results at each combination of values. An index has one number a parameter.

    Attributes
    ----------
    params : RoiParams
        The values of the parameters that did not vary.
    vary : dict
        The values of those that did, by dotted name.
    scores : dict
        For each index, the scores of each image, or of each class if the truth has several. It is
        empty with no ground truth.
    masks : (*shape, H, W) uint8 or None
        The class maps on `grid`, if they were kept. Above 256 MB this is a Dask array, which
        holds them compressed.
    grid : Grid or None
        Where the masks lie.
    """

    params: RoiParams
    vary: dict[str, list[object]]
    scores: dict[Index, list[Scores]] = field(repr=False)
    masks: Any = field(default=None, repr=False)
    grid: Grid | None = None

    @property
    def shape(self) -> Index:
        """How many values each parameter takes."""
        return tuple(len(values) for values in self.vary.values())

    @cached_property
    def _means(self) -> list[dict[str, float]]:
        points = (mean_scores(self.scores.get(index, [])) for index in np.ndindex(self.shape))
        return [{name: mean for name, (mean, _) in point.items()} for point in points]

    def values_at(self, index: Index) -> dict[str, object]:
        """The varied parameters at one point."""
        return {name: self.vary[name][i] for name, i in zip(self.vary, index, strict=True)}

    def params_at(self, index: Index) -> RoiParams:
        """All the parameters at one point."""
        return self.params.updated(self.values_at(index))

    def surface(self, score: str = "dice") -> Array:
        """One score at every point, averaged over the images."""
        if score not in SCORE_NAMES:
            raise StainsightError(f"There is no score {score!r}. Use {', '.join(SCORE_NAMES)}.")
        return np.reshape([means[score] for means in self._means], self.shape)

    def best(self, score: str = "dice") -> Index:
        """The point with the highest score, or the lowest error."""
        merit = self.surface(score) * (-1 if score == "error" else 1)
        if np.isnan(merit).all():
            raise StainsightError(
                f"No point has a {score}: that needs ground truth with both classes."
            )
        return tuple(map(int, np.unravel_index(np.nanargmax(merit), self.shape)))

    def rows(self) -> list[dict[str, Any]]:
        """The table: each point's values and mean scores."""
        points = zip(np.ndindex(self.shape), self._means, strict=True)
        return [self.values_at(index) | means for index, means in points]

    def write_csv(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the table."""
        record = {"params": self.params.model_dump(mode="json")}
        rows = [
            row | {name: format_value(row[name], 10) for name in self.vary} for row in self.rows()
        ]
        write_table(path, [*self.vary, *SCORE_NAMES], rows, record, overwrite=overwrite)


class _MaskStack:
    """A uint8 class map for each index of `points`, compressed if there are too many to hold."""

    def __init__(self, points: tuple[int, ...], plane: tuple[int, int]) -> None:
        self._points, self._plane = points, plane
        fits = math.prod((*points, *plane)) <= LARGEST_PLAIN_STACK
        self._plain = np.empty((*points, *plane), np.uint8) if fits else None
        self._packed: dict[tuple[int, ...], bytes] = {}

    def put(self, index: tuple[int, ...], class_map: Array) -> None:
        """Keep one plane. Threads may do so side by side."""
        if self._plain is not None:
            self._plain[index] = class_map
        else:
            self._packed[index] = bytes(imagecodecs.zstd_encode(class_map.tobytes(), 1))

    def array(self) -> Any:
        """Every plane, as a numpy array or a lazy one."""
        if self._plain is not None:
            return self._plain
        import dask.array  # slow to import

        chunks = (*((1,) * count for count in self._points), *((side,) for side in self._plane))
        meta = np.empty((0,) * len(chunks), np.uint8)
        return dask.array.map_blocks(self._unpacked, chunks=chunks, meta=meta)

    def _unpacked(self, block_id: tuple[int, ...]) -> Array:
        plane = np.frombuffer(imagecodecs.zstd_decode(self._packed[block_id[:-2]]), np.uint8)
        return plane.reshape(*[1] * len(self._points), *self._plane)


def sweep(
    image: Array | Slide | Analysis,
    vary: Mapping[str, Sequence[object]],
    truth: Array | Annotations | Callable[[Grid], Array] | Truth | None = None,
    *,
    params: RoiParams | None = None,
    model: Model | None = None,
    mpp: float | None = None,
    ignore: Ignore = None,
    window: tuple[slice, slice] | None = None,
    keep_masks: bool = True,
    progress: Progress | None = None,
    **marks: Any,
) -> Sweep:
    """Find RoIs at every combination of the values of one or two parameters.

    Parameters
    ----------
    image : (H, W, 3) array, Slide or Analysis
        An `Analysis` has its cache used.
    vary : mapping of str to sequence
        The values to try, by dotted name.
    truth : optional
        A mask or `Annotations`, as for `compare`. For several classes, a function that takes the
        `Grid` and returns marks that are coded as hints are; scores are then means over classes.
    params, model, mpp
        As for `find_rois`.
    ignore : optional
        As for `compare`.
    window : (slice, slice), optional
        The rows and columns of the result's grid to keep and score.
    keep_masks : bool
        Whether to keep the RoIs of each point as well as its scores.
    progress : callable, optional
        Called with the step and the share done. It may raise, to cancel.
    **marks
        The `hints`, `classes`, `tissue_edits` and `within` of `Analysis.find`. Only what is
        searched is scored.

    Returns
    -------
    Sweep

    Raises
    ------
    StainsightError
        If a name or value is unknown or out of range, or there are over 10,000 points.

    Examples
    --------
    >>> import stainsight as ss
    >>> field = ss.synthetic_field((256, 320))
    >>> ss.sweep(field.rgb, {"threshold": [0.3, 0.5, 0.7]}, field.tumour).masks.shape
    (3, 256, 320)
    """
    analysis = image if isinstance(image, Analysis) else Analysis(image, mpp)
    part = window or (slice(None), slice(None))
    grid = analysis.grid.window(*part)
    plan = plan_sweep(settings_for(params, model), vary)
    true_marks, numbers = None, dict[int, int]()
    if isinstance(truth, Truth):
        legend = as_classes(marks.get("classes") or (model and model.legend) or ONE_CLASS)
        true_marks, numbers = _match(truth, legend, analysis.grid)
    elif truth is not None:
        whole = analysis.grid
        true_marks = truth(whole) if callable(truth) else truth_marks(truth, whole, ignore)
    if true_marks is not None:
        if marks.get("within") is not None:
            true_marks = true_marks * (as_hints(marks["within"], true_marks.shape) > 0)
        true_marks = np.ascontiguousarray(true_marks[part])
    class_count = 1 if true_marks is None else int(true_marks.max())
    masks = _MaskStack(plan.shape, grid.shape) if keep_masks else None
    scores: dict[Index, list[Scores]] = {}
    finished: list[Index] = []

    def report(*_: object) -> None:
        if progress is not None:
            done, count = len(finished), math.prod(plan.shape)
            progress(f"point {done + 1} of {count}", done / count)

    def run(index: Index) -> None:
        report()
        settings = plan.params_at(index)
        if window is None:
            class_map = analysis.find(settings, model, **marks, progress=report).class_map
        else:
            class_map = analysis.preview(window, settings, model, **marks, progress=report)
        if masks is not None:
            masks.put(index, class_map)
        if true_marks is not None:
            scores[index] = _scores(translate(class_map, numbers), true_marks, class_count)
        finished.append(index)

    for first, *others in _sharing_a_score(plan):
        run(first)  # alone, so that its tiles and stages have the cores
        map_threads(run, others)
    return Sweep(plan.params, plan.vary, scores, masks and masks.array(), grid)


def _sharing_a_score(plan: Sweep) -> list[list[Index]]:
    """The points in groups. The earlier stage changes least often, to spare the cache."""
    names = list(plan.vary)
    early = [axis for axis, name in enumerate(names) if name not in _AFTER_THE_SCORE]
    early.sort(key=lambda axis: stage_rank(names[axis]))

    def score_of(index: Index) -> list[int]:
        return [index[axis] for axis in early]

    points = sorted(np.ndindex(plan.shape), key=score_of)
    return [list(group) for _, group in groupby(points, score_of)]


def _match(truth: Truth, legend: Legend, grid: Grid) -> tuple[Array, dict[int, int]]:
    """A truth's marks, and each class's number among them, as a comparison would match them."""
    truth.check()
    result = Truth(np.empty(0), result_classes=legend.names, reported=legend.reported)
    classes, counted = match_classes(result, truth)
    numbers = dict(enumerate(class_numbers(legend.names, counted), 1)) if counted else {}
    marks = truth.marks(grid, classes)
    return marks if classes else marks.clip(max=1), numbers


def _scores(class_map: Array, marks: Array, class_count: int) -> list[Scores]:
    if class_count <= 1:
        return [count_pixels(class_map > 0, marks)]
    others = -(marks != 0).view(np.int8)
    return [
        count_pixels(class_map == number, np.where(marks == number, np.int8(1), others))
        for number in range(1, class_count + 1)
    ]


def plan_sweep(params: RoiParams, vary: Mapping[str, Sequence[object]]) -> Sweep:
    """A sweep with no results yet, refused now if a value is bad."""
    if len(vary) not in (1, 2) or not all(len(values) for values in vary.values()):
        raise StainsightError("A sweep varies one or two parameters, each over at least one value.")
    count = math.prod(len(values) for values in vary.values())
    if count > MAX_SWEEP_POINTS:
        raise StainsightError(f"{count:,} points are over the limit of {MAX_SWEEP_POINTS:,}.")
    checked = {
        name: [params.updated({name: value}).value(name) for value in values]
        for name, values in vary.items()
    }
    return Sweep(params, checked, {})


def usual_values(name: str) -> str:
    """A range of a parameter to start from, as `parse_values` reads it; empty if none suits."""
    return _USUAL_VALUES.get(name, "")


def sweepable(params: RoiParams, model: Model | None) -> list[str]:
    """The names that have `usual_values` and can change this result, the most useful first."""
    idle = _idle_stain_settings(params.stains) | _idle_cue_settings(params, model)
    return [name for name in _USUAL_VALUES if not idle & {name, name.partition(".")[0]}]


def _idle_stain_settings(stains: StainParams) -> set[str]:
    idle = set()
    if stains.method != "variational":
        idle |= {"stains.smoothing"}
    if stains.method != "variational" or not stains.smoothing:
        idle |= {"stains.alpha", "stains.beta"}
    if stains.vectors is not None:
        idle |= {"stains.stains"}
    if stains.vectors is not None or stains.method == "ruifrok":
        idle |= {"stains.reference"}
    if stains.blank_field is not None:
        idle |= {"stains.light"}
    return idle


def _idle_cue_settings(params: RoiParams, model: Model | None) -> set[str]:
    """Names, and whole groups, whose maps never reach the score."""
    idle = set() if params.prior == "tumour" else {"tumour"}
    if model is not None and model.method == "textons":
        return {"prior", "tumour"} | (set() if params.attention.saliency else {"saliency"})
    if model is not None and model.has_prior and not model.feature_set.network:
        return {"prior", "tumour", "attention", "structures"}
    if not params.attention.pooling:
        idle |= {"structures"}
    # A model takes saliency and disorder as features, whatever they weigh in attention.
    if model is None and not params.attention.saliency:
        idle |= {"saliency"}
    if model is None and not params.attention.disorder:
        idle |= {"disorder.incoherence" if params.prior == "tumour" else "disorder"}
    return idle


def parse_ranges(typed: Iterable[tuple[str, str]]) -> dict[str, list[object]]:
    """Read the values that were typed for each parameter. One with no name is passed over."""
    named = [(name, text) for name, text in typed if name]
    if len(dict(named)) < len(named):
        raise StainsightError("Choose two different settings.")
    return {name: parse_values(text) for name, text in named}


def parse_values(text: str) -> list[object]:
    """`a,b,c`, or `start:stop:count` for evenly spaced numbers. `auto` is None."""
    if ":" not in text:
        words = [word.strip() for word in text.split(",")]
        return [None if word == "auto" else word for word in words if word]
    try:
        start, stop, steps = text.split(":")
        count = int(steps)
        if not 0 < count <= MAX_SWEEP_POINTS:
            raise StainsightError(f"A range has 1 to {MAX_SWEEP_POINTS:,} values, not {count}.")
        return [*np.linspace(float(start), float(stop), count).round(10).tolist()]
    except StainsightError:
        raise
    except ValueError:
        raise StainsightError(f"{text!r} should be start:stop:count, as in 0.3:0.7:5.") from None
