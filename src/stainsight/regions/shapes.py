"""Valid areas from the vertices, boxes and curves that annotation files hold."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError

MAX_VERTICES = 5_000_000
_FARTHEST = 1e8
_CIRCLE_POINTS = 360  # which leaves an ellipse's area 0.005% short
_CURVE_POINTS = 32


def check_vertices(count: int) -> None:
    """Refuse a file that has this many, or more."""
    if count > MAX_VERTICES:
        raise StainsightError(f"There are over {MAX_VERTICES:,} vertices, which is the limit.")


class ShapeBuilder:
    """Checks and counts the vertices that a parser finds, and makes valid areas of them."""

    def __init__(self) -> None:
        self._vertices = 0

    def points(self, values: Any) -> Array:
        """Check some vertices, and return them as (n, 2) floats."""
        self._vertices += len(values)
        check_vertices(self._vertices)
        points = np.asarray(values, float)[:, :2] if len(values) else np.empty((0, 2))
        if points.shape[1:] != (2,) or not (np.abs(points) < _FARTHEST).all():
            raise StainsightError("A vertex is not a pair of finite pixel coordinates.")
        return points

    def polygon(self, shell: Any, holes: Sequence[Any] = ()) -> shapely.Geometry:
        """Make an area. A ring that crosses itself keeps all that it winds round."""
        rings = [self.points(ring) for ring in (shell, *holes)]
        if len(rings[0]) < 3:
            return shapely.Polygon()
        polygon = shapely.Polygon(rings[0], [ring for ring in rings[1:] if len(ring) >= 3])
        if polygon.is_valid:
            return polygon
        return shapely.make_valid(polygon, method="structure", keep_collapsed=False)

    def even_odd(self, rings: Iterable[Any]) -> shapely.Geometry:
        """Make the area that an odd number of the rings' loops enclose."""
        polygons = [shapely.Polygon(self.points(ring)) for ring in rings if len(ring) >= 3]
        # The buffer drops the lines that are left where a ring doubles back.
        areas = [area if area.is_valid else shapely.make_valid(area).buffer(0) for area in polygons]
        while len(areas) > 1:  # in pairs, since one by one takes quadratic time
            half = len(areas) // 2
            merged = shapely.symmetric_difference(areas[:half], areas[half : 2 * half])
            areas = [*merged, *areas[2 * half :]]
        return areas[0] if areas else shapely.Polygon()

    def box(self, corners: ArrayLike, *, ellipse: bool = False) -> shapely.Geometry:
        """Make the rectangle or ellipse that fits some corners."""
        if ellipse:
            return self.rounded_box(corners, math.inf)
        low, high = self._bounds(corners)
        return self.polygon([low, (high[0], low[1]), high, (low[0], high[1])])

    def rounded_box(self, corners: ArrayLike, diameter: float) -> shapely.Geometry:
        """Make the rectangle that fits some corners, rounded by arcs no larger than itself."""
        low, high = self._bounds(corners)
        radii = np.minimum(diameter, high - low) / 2
        angles = np.linspace(0, np.pi / 2, _CIRCLE_POINTS // 4 + 1)
        arc = (high - low) / 2 - radii + radii * np.column_stack([np.cos(angles), np.sin(angles)])
        ring = np.vstack([arc, arc[::-1] * (-1, 1), -arc, arc[::-1] * (1, -1)])
        return self.polygon((low + high) / 2 + ring)

    def _bounds(self, corners: ArrayLike) -> tuple[Array, Array]:
        points = self.points(corners)
        return points.min(0), points.max(0)


def bezier(controls: Array) -> Array:
    """Sample a Bézier curve, after its first."""
    from scipy.interpolate import BPoly  # slow to import, and seldom needed

    return BPoly(controls[:, None], [0, 1])(np.linspace(0, 1, _CURVE_POINTS + 1)[1:])


def closed_spline(knots: Array) -> Array:
    """Sample ImageJ's spline: periodic and cubic, advancing by the root of each distance."""
    from scipy.interpolate import CubicSpline

    loop = np.vstack([knots, knots[:1]])
    steps = np.sqrt(np.linalg.norm(np.diff(loop, axis=0), axis=1)).clip(min=1e-3)
    positions = np.concatenate([[0], steps.cumsum()])
    samples = np.linspace(0, positions[-1], len(knots) * _CURVE_POINTS, endpoint=False)
    return CubicSpline(positions, loop, bc_type="periodic")(samples)


def single_ring(polygon: shapely.Polygon) -> Array:
    """Unroll a polygon into one open ring, which visits each hole along a cut of no width."""
    from scipy.spatial import KDTree

    rings = shapely.get_rings(shapely.orient_polygons(polygon))
    shell, *holes = (shapely.get_coordinates(ring)[:-1] for ring in rings)
    tree, visits = KDTree(shell), []
    for hole in holes:
        distances, nearest = tree.query(hole)
        start = int(distances.argmin())
        loop = np.roll(hole, -start, axis=0)
        visits.append((nearest[start], np.vstack([shell[nearest[start]], loop, loop[0]])))
    if not visits:
        return shell
    places = np.concatenate([[place] * len(detour) for place, detour in visits])
    return np.insert(shell, places, np.vstack([detour for _, detour in visits]), axis=0)
