"""Trying a grid of values of one or two parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stainsight.analysis.analysis import Analysis, settings_for
from stainsight.analysis.settings import PARAMETERS, RoiParams, stage_rank
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.parameters import bounds, choices
from stainsight.evaluation.scores import SCORE_NAMES, Scores, count_pixels, mean_scores
from stainsight.io.tables import write_table
from stainsight.recognition.model import Model
from stainsight.regions.truth import truth_marks

MAX_SWEEP_POINTS = 10_000
MAX_SWEEP_BYTES = 2**31

Index = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Sweep:
    """The results at each combination of values. An index has one number a parameter.

    Attributes
    ----------
    scores
        For each index, the scores of each image; empty with no ground truth.
    masks
        Uint8 RoIs on `grid`, with one leading axis a parameter, if they were kept.
    """

    params: RoiParams
    vary: dict[str, list[Any]]
    scores: dict[Index, list[Scores]] = field(repr=False)
    masks: Array | None = field(default=None, repr=False)
    grid: Grid | None = None

    @property
    def shape(self) -> Index:
        """How many values each parameter takes."""
        return tuple(len(values) for values in self.vary.values())

    @cached_property
    def _means(self) -> list[dict[str, float]]:
        points = (mean_scores(self.scores.get(index, [])) for index in np.ndindex(self.shape))
        return [{name: mean for name, (mean, _) in point.items()} for point in points]

    def values_at(self, index: Index) -> dict[str, Any]:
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
        write_table(path, [*self.vary, *SCORE_NAMES], self.rows(), record, overwrite=overwrite)


def sweep(
    image: Any,
    vary: Mapping[str, Sequence[Any]],
    truth: Any = None,
    *,
    params: RoiParams | None = None,
    model: Model | None = None,
    mpp: float | None = None,
    ignore: Any = None,
    window: tuple[slice, slice] | None = None,
    keep_masks: bool = True,
    progress: Progress | None = None,
    **marks: Any,
) -> Sweep:
    """Find RoIs at every combination of `vary`, which maps dotted names to values.

    `image` may be an `Analysis`, whose cache is then used. `window` takes rows and columns of its
    grid. `marks` are the `hints`, `tissue_edits` and `within` of `Analysis.find`.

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
    plan = plan_sweep(settings_for(params, model), vary, math.prod(grid.shape) * keep_masks)
    signed = None if truth is None else truth_marks(truth, analysis.grid, ignore)[part].copy()
    if window is not None and analysis.grid.pixel_area > 1 and marks.get("within") is None:
        marks["within"] = within = np.zeros(analysis.grid.shape, bool)  # skips a slide's tiles
        within[window] = True
    masks = np.empty((*plan.shape, *grid.shape), np.uint8) if keep_masks else None
    # The earlier stage changes least often, so that the cache serves the later one.
    axes = sorted(range(len(vary)), key=lambda axis: stage_rank(list(vary)[axis]))
    points = sorted(np.ndindex(plan.shape), key=lambda index: [index[axis] for axis in axes])
    scores = {}
    for done, index in enumerate(points):

        def report(*_: object, done: int = done) -> None:
            if progress is not None:
                progress(f"point {done + 1} of {len(points)}", done / len(points))

        report()
        mask = analysis.find(plan.params_at(index), model, **marks, progress=report).mask[part]
        if masks is not None:
            masks[index] = mask
        if signed is not None:
            scores[index] = [count_pixels(mask, signed)]
    return Sweep(plan.params, plan.vary, scores, masks, grid)


def plan_sweep(params: RoiParams, vary: Mapping[str, Sequence[Any]], pixels: int = 0) -> Sweep:
    """A sweep with no results yet, refused now if a value is bad or its masks would not fit."""
    if len(vary) not in (1, 2) or not all(len(values) for values in vary.values()):
        raise StainsightError("A sweep varies one or two parameters, each over at least one value.")
    count = math.prod(len(values) for values in vary.values())
    if count > MAX_SWEEP_POINTS:
        raise StainsightError(f"{count:,} points are over the limit of {MAX_SWEEP_POINTS:,}.")
    if count * pixels > MAX_SWEEP_BYTES:
        raise StainsightError(
            f"{count} results would take {count * pixels / 2**30:.1f} GB of memory, and the limit "
            f"is {MAX_SWEEP_BYTES >> 30} GB. Use fewer steps or a smaller part of the image."
        )
    checked = {
        name: [params.updated({name: value}).value(name) for value in values]
        for name, values in vary.items()
    }
    return Sweep(params, checked, {})


def usual_values(name: str) -> str:
    """A range of a parameter to start from, as `parse_values` reads it; empty if none suits."""
    field = PARAMETERS[name]
    if limits := bounds(field):
        low, high = max(limits[0], field.default / 5), min(limits[1], 1.8 * field.default)
        return "" if field.annotation is int else f"{low:g}:{high:g}:9"
    priors = {"stains.alpha": "2, 5, 10, 20, 40", "stains.beta": "1500, 3000, 6000, 12000, 24000"}
    return priors.get(name, ", ".join(choices(field)))


def parse_values(text: str) -> list[Any]:
    """`a,b,c`, or `start:stop:count` for evenly spaced numbers."""
    if ":" not in text:
        return [word.strip() for word in text.split(",") if word.strip()]
    try:
        start, stop, steps = text.split(":")
        count = int(steps)
        if not 0 < count <= MAX_SWEEP_POINTS:
            raise StainsightError(f"A range has 1 to {MAX_SWEEP_POINTS:,} values, not {count}.")
        return np.linspace(float(start), float(stop), count).round(10).tolist()
    except StainsightError:
        raise
    except ValueError:
        raise StainsightError(f"{text!r} should be start:stop:count, as in 0.3:0.7:5.") from None
