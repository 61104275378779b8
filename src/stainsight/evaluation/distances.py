"""From each region to the tissue's edge, and to lines that the user draws.

Each distance is given as the segment that shows it: (regions, 2, 2) of x and y in
full-resolution pixels, the region's end first. It is NaN where there is nothing to measure.
"""

from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, resample_labels
from stainsight.core.threads import kernel
from stainsight.regions.contours import Contours
from stainsight.regions.pixel_runs import Runs

Line: TypeAlias = ArrayLike | shapely.LineString  # (x, y) in full-resolution pixels

_MOST_VERTICES = 10_000
_FARTHEST = 1e8
# In µm. Clefts between collagen bundles reach the border too, but by narrower openings.
_LEAST_OPENING = 100.0
# Enough of a picture of the tissue to say on which side of a line it lies.
_SIDE_PIXELS = 96


@dataclass(frozen=True, eq=False)
class Shapes:
    """Labelled regions, in the forms that distances need."""

    labels: Array
    grid: Grid
    runs: Runs
    contours: Contours


def as_line(line: Line, what: str) -> Array:
    """(n, 2) floats with no point repeated, from (x, y) pairs or a shapely line."""
    try:
        points = np.asarray(getattr(line, "coords", line), float)
    except (TypeError, ValueError, NotImplementedError):
        points = np.empty(0)
    if points.ndim != 2 or points.shape[1] != 2 or not (np.abs(points) < _FARTHEST).all():
        raise StainsightError(f"The {what} must be a list of (x, y) points, in pixels.")
    if len(points) > _MOST_VERTICES:
        raise StainsightError(f"The {what} has over {_MOST_VERTICES:,} points. Simplify it.")
    points = points[np.diff(points, axis=0, prepend=np.nan).any(1)]
    if len(points) < 2:
        raise StainsightError(f"The {what} needs at least two different points.")
    return points


def lengths(segments: Array) -> Array:
    """Of (n, 2, 2) segments."""
    return np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1)


def to_tissue_edge(shapes: Shapes, tissue: Array) -> Array:
    """To the nearest glass that is open to the outside. A lumen, or the image's edge, is none."""
    tissue_grid = shapes.grid.resized(tissue.shape)
    glass = _outside(tissue, tissue_grid.mpp)
    edges = Contours.of(glass, tissue_grid).lines
    if not len(edges):
        return np.full((len(shapes.runs.ids), 2, 2), np.nan)
    segments = shapes.contours.nearest(edges[0])
    rows, columns = shapes.runs.first_pixels()
    points = shapes.grid.to_image(np.column_stack([columns, rows]) + 0.5)
    on_glass = _values_at(glass, tissue_grid, points) > 0
    segments[on_glass] = points[on_glass, None]
    return segments


def clearances(shapes: Shapes, line: Array) -> Array:
    """To the nearest point of a line; of no length where the line touches the region."""
    segments = shapes.contours.nearest(shapely.LineString(line))
    around = shapes.runs.ids == _values_at(shapes.labels, shapes.grid, line[:1])
    segments[around] = line[0]
    return segments


def depths(shapes: Shapes, line: Array, tissue: Array) -> Array:
    """From each region's deepest point to a line along the surface. What lies above it has none."""
    grid, runs, contours = shapes.grid, shapes.runs, shapes.contours
    if _share_on_right(tissue, grid, line) + _share_on_right(shapes.labels, grid, line) < 1:
        line = line[::-1].copy()
    segments = np.full((len(runs.ids), 2, 2), np.nan)
    deepest = np.full(len(runs.ids), -1.0)
    # Outlines come first: their depths let the search of the insides skip most pixels.
    on_outline = np.column_stack([contours.points, np.ones(len(contours.points))])
    firsts = grid.to_image(np.column_stack([runs.start, runs.row]) + 0.5)
    inside = np.column_stack([firsts, runs.stop - runs.start])
    for stretches, region in ((on_outline, contours.owner[contours.ring]), (inside, runs.region)):
        _deepen(stretches, region, float(grid.downsample[1]), line, deepest, segments)
    return segments


def _outside(tissue: Array, mpp: float) -> Array:
    """Uint8: the glass that runs along the image's border for longer than a cleft would."""
    count, parts = cv2.connectedComponents((~tissue).view(np.uint8), connectivity=4)
    border = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    is_outside = np.bincount(border, minlength=count) * mpp >= _LEAST_OPENING
    is_outside[0] = False  # the tissue
    return is_outside.view(np.uint8)[parts]


def _share_on_right(area: Array, grid: Grid, line: Array) -> float:
    """Below a line is the side with more of the tissue and the regions, however it was drawn."""
    coarse = grid.at_most(_SIDE_PIXELS)
    rows, columns = np.nonzero(resample_labels(area, coarse.shape))
    sides = _sides(coarse.to_image(np.column_stack([columns, rows]) + 0.5), line)
    return float(np.mean(sides > 0)) if len(sides) else 0.5


def _values_at(plane: Array, grid: Grid, points: Array) -> Array:
    """At full-resolution (x, y); 0 off the plane."""
    columns, rows = np.floor(grid.from_image(points)).astype(np.int64).T
    on_plane = (rows >= 0) & (rows < plane.shape[0]) & (columns >= 0) & (columns < plane.shape[1])
    return plane[rows * on_plane, columns * on_plane] * on_plane


@kernel
def _foot(x: float, y: float, line: Array) -> tuple[float, float, float, int]:
    """The line's nearest point, its distance, and the side: 1 to its right, or −1."""
    least, nearest, along = 1e300, 0, 0.0
    for i in range(len(line) - 1):
        dx, dy = line[i + 1, 0] - line[i, 0], line[i + 1, 1] - line[i, 1]
        share = ((x - line[i, 0]) * dx + (y - line[i, 1]) * dy) / (dx * dx + dy * dy)
        on = min(max(share, 0.0), 1.0)
        squared = (x - line[i, 0] - on * dx) ** 2 + (y - line[i, 1] - on * dy) ** 2
        if squared < least:
            least, nearest, along = squared, i, share
    on = min(max(along, 0.0), 1.0)
    foot_x = line[nearest, 0] + on * (line[nearest + 1, 0] - line[nearest, 0])
    foot_y = line[nearest, 1] + on * (line[nearest + 1, 1] - line[nearest, 1])
    # At a bend, the two segments that meet there decide the side together.
    first, last = nearest - (along < 0), nearest + (along > 1)
    closed = line[0, 0] == line[-1, 0] and line[0, 1] == line[-1, 1]
    turn = 0.0
    if not closed and (first < 0 or last == len(line) - 1):
        # Beyond an end the whole line's direction decides, since a hand's stroke ends in a hook.
        dx, dy = line[-1, 0] - line[0, 0], line[-1, 1] - line[0, 1]
        turn = dx * (y - foot_y) - dy * (x - foot_x)
    else:
        for i in (first % (len(line) - 1), last % (len(line) - 1)):
            dx, dy = line[i + 1, 0] - line[i, 0], line[i + 1, 1] - line[i, 1]
            turn += (dx * (y - foot_y) - dy * (x - foot_x)) / np.hypot(dx, dy)
    return foot_x, foot_y, np.sqrt(least), 1 if turn >= 0 else -1


@kernel
def _sides(points: Array, line: Array) -> Array:
    sides = np.empty(len(points), np.int8)
    for i in range(len(points)):
        sides[i] = _foot(points[i, 0], points[i, 1], line)[3]
    return sides


@kernel
def _deepen(
    stretches: Array, regions: Array, pixel: float, line: Array, deepest: Array, segments: Array
) -> None:
    """Keep each region's deepest point among stretches of (x, y, pixels) along rows."""
    for i in range(len(stretches)):
        region, y, done = regions[i], stretches[i, 1], 0
        while done < stretches[i, 2]:
            x = stretches[i, 0] + done * pixel
            foot_x, foot_y, distance, side = _foot(x, y, line)
            if side > 0 and distance > deepest[region]:
                deepest[region] = distance
                segments[region] = np.array([[x, y], [foot_x, foot_y]])
            # Depth changes no faster than position, so nothing deeper lies within this reach.
            reach = deepest[region] - distance if side > 0 else distance
            done += max(int(reach / pixel), 1)
