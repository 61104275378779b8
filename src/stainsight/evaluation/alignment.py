"""Where a result lies in its image, so that truth can be laid on the same pixels."""

from typing import Any

import numpy as np
import shapely

from stainsight.analysis.found import Found
from stainsight.core.arrays import as_mask
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.regions.annotations import Annotations
from stainsight.regions.placement import grid_of

# Hand-drawn outlines overshoot an image a little. Those of a finer level lie mostly beyond it.
_MOST_BEYOND = 0.25


def result_grid(result: Any, truth: Any) -> Grid:
    """A result's own grid. A bare array is the whole image, if the truth bears that out."""
    if isinstance(result, Found):
        return result.grid
    if (grid := grid_of(result)) is not None:
        return grid
    shape = as_mask(result, "result").shape
    if isinstance(truth, Annotations):
        check_reach(truth, shape)
    elif np.shape(truth)[:2] != shape:
        raise StainsightError(
            f"The truth has shape {np.shape(truth)} and the result {shape}. "
            "They must be the same size."
        )
    return Grid(shape)


def check_reach(outlines: Annotations, shape: tuple[int, ...]) -> None:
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
