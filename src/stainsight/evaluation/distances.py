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
# A line whose ends are nearer than this share of its length goes round something.
_WIDEST_GAP = 0.2
# In µm. What lies beside a line is looked at from the first distance to the second.
_BESIDE = (10.0, 4000.0)
_TRACE = 0.05  # a smaller share of that says little about the sides


@dataclass(frozen=True, eq=False)
class Shapes:
    """Labelled regions, in the forms that distances need."""

    labels: Array
    grid: Grid
    runs: Runs
    contours: Contours


def as_line(line: Line, what: str) -> Array:
    """Check a line, and return it as (n, 2) floats with no point repeated."""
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
    """Measure (n, 2, 2) segments."""
    return np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1)


def to_tissue_edge(shapes: Shapes, tissue: Array) -> Array:
    """Measure to the nearest glass that is open to the outside, and so not to a lumen."""
    tissue_grid = shapes.grid.resized(tissue.shape)
    glass = _outside(tissue, tissue_grid.mpp)
    edges = Contours.of(glass, tissue_grid).lines
    if not len(edges):
        return np.full((len(shapes.runs.ids), 2, 2), np.nan)
    segments = shapes.contours.nearest(edges[0])
    points = _centres(shapes.grid, *shapes.runs.first_pixels())
    on_glass = _values_at(glass, tissue_grid, points) > 0
    segments[on_glass] = points[on_glass, None]
    return segments


def clearances(shapes: Shapes, line: Array) -> Array:
    """Measure to the nearest point of a line, which is 0 where the line touches the region."""
    segments = shapes.contours.nearest(shapely.LineString(line))
    around = shapes.runs.ids == _values_at(shapes.labels, shapes.grid, line[:1])
    segments[around] = line[0]
    return segments


def depths(
    shapes: Shapes,
    line: Array,
    tissue: Array,
    searched: Array | None = None,
    tumours: Array | None = None,
) -> tuple[Array, Array]:
    """Measure from each region's deepest point to a line along the surface.

    What lies above the line has no depth. `tumours` are the ids of the regions that help to tell
    below from above; by default, all. The booleans say which depths are only lower bounds, since
    they end at the edge of the image, of the section or of `searched`.
    """
    grid, runs, contours = shapes.grid, shapes.runs, shapes.contours
    ring = _close(line, grid)
    inside = _is_inside_below(shapes, tissue, line, ring, runs.ids if tumours is None else tumours)

    def deepest(points: Array, regions: Array, widths: Array) -> Array:
        segments = np.full((len(runs.ids), 2, 2), np.nan)
        _deepen(points, widths, regions, float(grid.downsample[1]), ring, inside, segments)
        return segments

    # Outlines come first: their depths let the search of the insides skip most pixels.
    segments = deepest(
        np.vstack([contours.points, _centres(grid, runs.row, runs.start)]),
        np.concatenate([contours.owner[contours.ring], runs.region]),
        np.concatenate([np.ones(len(contours.points), np.int64), runs.stop - runs.start]),
    )
    seen = _section(tissue, grid)
    rows, columns = _rim(seen if searched is None else seen & searched)
    ids = shapes.labels[rows, columns]
    regions = np.searchsorted(runs.ids, ids[ids > 0])
    at_edge = deepest(_centres(grid, rows, columns)[ids > 0], regions, np.ones_like(regions))
    # An outline lies up to a pixel beyond the centres of its pixels.
    reaches_rim = lengths(at_edge) >= lengths(segments) - contours.pixel
    ends = np.nan_to_num(segments[:, 0])
    return segments, reaches_rim | (_values_at(~seen, grid, ends) & (lengths(segments) > 0))


def _section(tissue: Array, grid: Grid) -> Array:
    """All but the glass outside it, and the pixel or two by which an outline may fall short."""
    outside = _outside(tissue, grid.resized(tissue.shape).mpp)
    return resample_labels(cv2.dilate(outside, None, iterations=2), grid.shape) == 0


def _outside(tissue: Array, mpp: float) -> Array:
    """Uint8: the glass that runs along the image's border for longer than a cleft would."""
    count, parts = cv2.connectedComponents((~tissue).view(np.uint8), connectivity=4)
    border = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    is_outside = np.bincount(border, minlength=count) * mpp >= _LEAST_OPENING
    is_outside[0] = False  # the tissue
    return is_outside.view(np.uint8)[parts]


def _close(line: Array, grid: Grid) -> Array:
    """A ring that parts the line's two sides: its ends joined, or continued far off the image."""
    along, from_start = _distances_along(line), np.linalg.norm(line - line[0], axis=1)
    if from_start[-1] < _WIDEST_GAP * along[-1]:
        # A stroke that overshoots its start is cut where it passes it.
        stop = np.where(along > (1 - _WIDEST_GAP) * along[-1], from_start, np.inf).argmin()
        return np.vstack([line[: stop + (from_start[stop] > 0)], line[0]])
    # The ends do not give the direction, since a hand's stroke ends in a hook.
    start, end = _points_along(line, np.array([0.1, 0.9]))
    direction = end - start if (end != start).any() else line[-1] - line[0]
    far = 4 * (np.abs(line).max() + np.abs(grid.to_image(np.array(grid.shape[::-1]))).max())
    beyond = far * direction / np.linalg.norm(direction)
    first, last, aside = line[0] - beyond, line[-1] + beyond, beyond[::-1] * (1, -1)
    return np.vstack([first, line, last, last + aside, first + aside, first])


def _is_inside_below(
    shapes: Shapes, tissue: Array, line: Array, ring: Array, tumours: Array
) -> bool:
    """Below is the side with the other tissue, and above is the side with the glass.

    What lies near the drawn `line` counts for most, since a slide may hold other pieces.
    """
    grid = shapes.grid
    nearest, farthest = np.divide(_BESIDE, grid.mpp) * shapes.contours.pixel
    farthest = min(farthest, max(grid.shape) * shapes.contours.pixel)
    angles = (np.arange(16) + 0.5) * np.pi / 8
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    around = np.geomspace(nearest, farthest, 16)[:, None, None] * directions
    points = (_points_along(line, np.linspace(0, 1, 32))[:, None, None] + around).reshape(-1, 2)
    inside = _are_inside(points, ring)
    in_region = np.isin(_values_at(shapes.labels, grid, points), tumours)
    in_tissue, on_glass = (
        _values_at(area, grid.resized(tissue.shape), points) & ~in_region
        for area in (tissue, ~tissue)
    )
    # Regions mostly lie below, but where there is glass a tumour may stand out into it.
    trust, vote = 0.5 if on_glass.mean() > _TRACE else 1, 0.0
    for weight, kind in ((1, in_tissue), (trust, in_region), (-1, ~in_tissue & ~in_region)):
        inner, outer = (kind[side].sum() / max(side.sum(), 1) for side in (inside, ~inside))
        vote += weight * (inner - outer) / (inner + outer + _TRACE)
    return bool(vote >= 0)


def _distances_along(line: Array) -> Array:
    return np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])


def _points_along(line: Array, shares: Array) -> Array:
    along = _distances_along(line)
    return np.column_stack([np.interp(shares * along[-1], along, axis) for axis in line.T])


def _rim(area: Array) -> tuple[Array, Array]:
    """The rows and columns of an area's outermost pixels."""
    inner = cv2.erode(area.view(np.uint8), None, borderValue=0).view(bool)
    return np.divmod(np.flatnonzero(inner != area), area.shape[1])


def _centres(grid: Grid, rows: Array, columns: Array) -> Array:
    return grid.to_image(np.column_stack([columns, rows]) + 0.5)


def _values_at(plane: Array, grid: Grid, points: Array) -> Array:
    """At full-resolution (x, y); 0 off the plane."""
    columns, rows = np.floor(grid.from_image(points)).astype(np.int64).T
    on_plane = (rows >= 0) & (rows < plane.shape[0]) & (columns >= 0) & (columns < plane.shape[1])
    return plane[rows * on_plane, columns * on_plane] * on_plane


@kernel
def _foot(x: float, y: float, ring: Array) -> tuple[float, float, float, bool]:
    """The ring's nearest point, its distance, and whether (x, y) is inside."""
    least, foot_x, foot_y, inside = 1e300, 0.0, 0.0, False
    for i in range(len(ring) - 1):
        x0, y0 = ring[i, 0], ring[i, 1]
        dx, dy = ring[i + 1, 0] - x0, ring[i + 1, 1] - y0
        along = min(max(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy), 0.0), 1.0)
        squared = (x - x0 - along * dx) ** 2 + (y - y0 - along * dy) ** 2
        if squared < least:
            least, foot_x, foot_y = squared, x0 + along * dx, y0 + along * dy
        if (y0 > y) != (ring[i + 1, 1] > y) and x < x0 + (y - y0) * dx / dy:
            inside = not inside
    return foot_x, foot_y, np.sqrt(least), inside


@kernel
def _are_inside(points: Array, ring: Array) -> Array:
    return np.array([_foot(point[0], point[1], ring)[3] for point in points])


@kernel
def _deepen(
    starts: Array,
    widths: Array,
    regions: Array,
    pixel: float,
    ring: Array,
    below: bool,
    segments: Array,
) -> None:
    """Keep each region's deepest point among stretches of pixels, on the side `below`."""
    deepest = np.full(len(segments), -1.0)
    for i in range(len(starts)):
        region, y, done = regions[i], starts[i, 1], 0
        while done < widths[i]:
            x = starts[i, 0] + done * pixel
            foot_x, foot_y, distance, side = _foot(x, y, ring)
            if side == below and distance > deepest[region]:
                deepest[region] = distance
                segments[region] = np.array([[x, y], [foot_x, foot_y]])
            # Depth changes no faster than position, so nothing deeper lies within this reach.
            reach = deepest[region] - distance if side == below else distance
            done += max(int(reach / pixel), 1)
