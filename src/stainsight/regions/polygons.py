"""Between pixels and polygons, exactly: outlines follow pixel edges, and fills go by centres."""

from collections.abc import Sequence

import numpy as np
import shapely

from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.core.threads import kernel
from stainsight.regions.labels import label_regions


def fill_polygons(polygons: Sequence[shapely.Geometry], grid: Grid) -> Array:
    """Mark, as booleans, the pixels whose centres lie in any valid full-resolution polygon."""
    winding = np.zeros(grid.shape, np.int32)
    if len(polygons):
        rings = shapely.get_rings(shapely.orient_polygons(shapely.get_parts(polygons)))
        points, ring = shapely.get_coordinates(rings, return_index=True)
        _wind(grid.from_image(points) - 0.5, ring, winding)
    return winding != 0


def paint_polygons(
    polygons: Sequence[shapely.Geometry], values: Sequence[int], grid: Grid
) -> Array:
    """Paint each polygon's value, as int8 on 0. The smaller of two lies on top."""
    painted = np.zeros(grid.shape, np.int8)
    for index in np.argsort(-shapely.area(polygons), kind="stable"):
        if not polygons[index].is_empty:
            window = _window_around(polygons[index], grid)
            painted[window][fill_polygons([polygons[index]], grid.window(*window))] = values[index]
    return painted


def _window_around(geometry: shapely.Geometry, grid: Grid) -> tuple[slice, slice]:
    """Find the rows and columns under a full-resolution geometry; none if it is off the grid."""
    low, high = grid.from_image(np.reshape(geometry.bounds, (2, 2)))
    left, top = np.floor(low).clip(0).astype(int).tolist()
    right, bottom = np.ceil(high).clip(0).astype(int).tolist()
    return slice(top, bottom), slice(left, right)


def trace_labels(labels: Array, grid: Grid) -> dict[int, shapely.Geometry]:
    """Trace each id's valid polygon or multipolygon, holes included, in full-resolution pixels."""
    parts = label_regions(labels)
    corners, ring, (y, x) = trace_rings(parts)
    if not len(corners):
        return {}
    rings = shapely.linearrings(grid.to_image(corners), indices=ring)
    part = parts[y, x].astype(np.intp) - 1
    order = np.argsort(part, kind="stable")
    polygons = shapely.polygons(rings[order], indices=part[order])
    ids = np.empty(len(polygons), np.int64)
    ids[part] = labels[y, x]
    grouped: dict[int, list[shapely.Geometry]] = {}
    for region, polygon in zip(ids.tolist(), polygons, strict=True):
        grouped.setdefault(region, []).append(polygon)
    return {
        region: pieces[0] if len(pieces) == 1 else shapely.MultiPolygon(pieces)
        for region, pieces in sorted(grouped.items())
    }


def trace_rings(labels: Array) -> tuple[Array, Array, tuple[Array, Array]]:
    """Trace every outline: its corners (x, y), each one's ring, and a pixel of each ring's label.

    A ring is not closed, and a shell comes before its holes.
    """
    corners = _trace(np.pad(labels, 1))
    # A ring starts at the top-left corner of one of its label's pixels.
    x, y = corners[np.flatnonzero(np.diff(corners[:, 2], prepend=-1)), :2].T
    return corners[:, :2], corners[:, 2], (y, x)


@kernel
def _wind(points: Array, ring: Array, winding: Array) -> None:
    """The winding number at each pixel. `points` are (x, y), with pixel centres on integers."""
    height, width = winding.shape
    for i in range(len(points) - 1):
        x0, y0, x1, y1 = points[i, 0], points[i, 1], points[i + 1, 0], points[i + 1, 1]
        if ring[i] != ring[i + 1] or y0 == y1:
            continue
        sign = 1
        if y0 > y1:
            x0, y0, x1, y1, sign = x1, y1, x0, y0, -1
        for y in range(int(max(np.ceil(y0), 0)), int(min(np.ceil(y1), height))):
            x = np.ceil(x0 + (y - y0) * (x1 - x0) / (y1 - y0))
            if x < width:
                winding[y, int(max(x, 0))] += sign
    for y in range(height):
        for x in range(1, width):
            winding[y, x] += winding[y, x - 1]


@kernel
def _trace(parts: Array) -> Array:
    """The (x, y, ring) of every corner of zero-padded, 4-connected parts.

    The part is kept on the right. Where it touches itself at a corner the walk turns left, so
    that no ring touches itself, which QuPath would refuse.
    """
    corners, ring = [(0, 0, 0)], 0
    walked = np.zeros(parts.shape, np.bool_)  # the top edge of each pixel
    for top in range(1, parts.shape[0] - 1):
        row, above = parts[top], parts[top - 1]
        for left in range(1, parts.shape[1] - 1):
            part = row[left]
            if part == above[left] or part == 0 or walked[top, left]:
                continue
            x, y, dx, dy = left, top, 1, 0
            corners.append((x - 1, y - 1, ring))
            while True:
                if dx == 1:
                    walked[y, x] = True
                x, y = x + dx, y + dy
                if x == left and y == top:
                    break
                if parts[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2] == part:
                    dx, dy = dy, -dx
                elif parts[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2] != part:
                    dx, dy = -dy, dx
                else:
                    continue
                corners.append((x - 1, y - 1, ring))
            ring += 1
    return np.array(corners)[1:]  # the first only told numba the type
