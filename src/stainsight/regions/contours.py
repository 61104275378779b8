"""Regions as the shapes that their pixels stand for, whose lengths can be measured.

Along pixel edges, a circle's outline is 27% too long.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.core.threads import kernel
from stainsight.regions.polygons import trace_rings

# In pixels. Less leaves a ripple that lengthens an outline, and more cuts across its curves.
_RIPPLE = 0.6


@dataclass(frozen=True, eq=False)
class Contours:
    """The outlines of labelled regions, holes included, in full-resolution pixels.

    They pass through the middle of each step of the staircase, and through real corners.
    """

    ids: Array  # of the regions, sorted
    points: Array  # (n, 2) of x and y, ring by ring
    ring: Array  # each point's
    owner: Array  # each ring's region, as an index into `ids`
    pixel: float  # the width of one of the labels' pixels

    @classmethod
    def of(cls, labels: Array, grid: Grid) -> "Contours":
        corners, ring, inside = trace_rings(labels)
        first = np.flatnonzero(np.diff(ring, prepend=-1))
        last = np.flatnonzero(np.diff(ring, append=-1))
        following, previous = np.arange(len(ring)) + 1, np.arange(len(ring)) - 1
        following[last], previous[first] = first, last
        # On a sloping line every corner has a side one pixel long. A real corner has none.
        long_side = np.abs(corners[following] - corners).sum(1) > 1
        kept = np.column_stack([long_side & long_side[previous], np.ones(len(ring), bool)]).ravel()
        points = np.hstack([corners, (corners + corners[following]) / 2]).reshape(-1, 2)
        ids, owner = np.unique(labels[inside], return_inverse=True)
        pixel = grid.pixel_area**0.5
        return cls(ids, grid.to_image(points[kept]), ring.repeat(2)[kept], owner, pixel)

    @cached_property
    def lines(self) -> Array:
        """One shapely MultiLineString a region."""
        if not len(self.points):
            return np.empty(0, object)
        rings = shapely.linearrings(self.points, indices=self.ring)
        corners, ring = shapely.get_coordinates(rings, return_index=True)
        # As lines, since a ring that is simplified to under four points would be dropped.
        lines = shapely.linestrings(corners, indices=ring)
        smooth = shapely.simplify(lines, _RIPPLE * self.pixel, preserve_topology=False)
        smooth = np.where(shapely.get_num_points(smooth) > 3, smooth, lines)
        order = np.argsort(self.owner, kind="stable")
        return shapely.multilinestrings(smooth[order], indices=self.owner[order])

    def perimeters(self) -> Array:
        """Measure each region's outline."""
        return shapely.length(self.lines)

    def diameters(self) -> Array:
        """Find each region's two points that lie farthest apart: (regions, 2, 2)."""
        corners, region = shapely.get_coordinates(
            shapely.convex_hull(self.lines), return_index=True
        )
        return corners[
            _farthest_pairs(corners, np.searchsorted(region, range(len(self.lines) + 1)))
        ]

    def nearest(self, geometry: shapely.Geometry) -> Array:
        """Find each region's shortest way to a geometry, from its outline: (regions, 2, 2)."""
        shapely.prepare(geometry)  # indexes its segments
        ways = shapely.get_coordinates(shapely.shortest_line(geometry, self.lines))
        return ways.reshape(-1, 2, 2)[:, ::-1].copy()


@kernel
def _farthest_pairs(points: Array, starts: Array) -> Array:
    """For each stretch of `points`, the indices of the two that lie farthest apart."""
    pairs = np.empty((len(starts) - 1, 2), np.int64)
    for stretch in range(len(pairs)):
        greatest = -1.0
        for i in range(starts[stretch], starts[stretch + 1]):
            for j in range(i, starts[stretch + 1]):
                squared = (points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2
                if squared > greatest:
                    greatest, pairs[stretch, 0], pairs[stretch, 1] = squared, i, j
    return pairs
