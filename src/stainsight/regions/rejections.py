"""A user's decision that a region is false, which holds however its outline then changes."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import Grid, resample_labels

_SURROUNDINGS, _REGION = 1, 2
_LEAST_REACH_UM = 50.0
_LONGEST_SIDE = 1024  # of the picture in which distances are measured


@dataclass(frozen=True, eq=False)
class Rejection:
    """A region and its surroundings, which end halfway to the next region of its class."""

    class_id: int
    box: tuple[float, float, float, float]  # top, bottom, left and right, as shares of the image
    zones: Array  # uint8 over the box: 2 on the region, 1 around it, and 0 beyond

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Rejection):
            return self is other
        return self.box == other.box and np.array_equal(self.zones, other.zones)

    def remove_from(self, class_ids: Array, class_id: int, wanted: Array | None) -> None:
        """Clear whatever of a class has grown from the region, in place.

        A part is spared if it reaches a positive mark of `wanted` outside the region.
        """
        top, bottom, left, right = np.multiply(self.box, np.repeat(class_ids.shape, 2))
        window = _span(top, bottom), _span(left, right)
        part = class_ids[window]
        zones = resample_labels(self.zones, part.shape)
        near = ((part == class_id) & (zones > 0)).view(np.uint8)
        count, pieces = cv2.connectedComponents(near, connectivity=4)
        touched = cv2.dilate((zones == _REGION).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        returning = np.zeros(count, bool)
        returning[pieces[touched]] = True
        if wanted is not None:
            returning[pieces[(wanted[window] > 0) & (zones == _SURROUNDINGS)]] = False
        returning[0] = False
        part[returning[pieces]] = 0


def reject_region(class_map: Array, region: Array, class_id: int, mpp: float) -> Rejection:
    """From a boolean region of a class map, whose pixels are `mpp` wide."""
    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    diameter = 2 * math.sqrt(np.count_nonzero(region) / math.pi)
    reach = max(diameter, _LEAST_REACH_UM / mpp)
    # A neighbour up to twice that far away still has a claim on part of the surroundings.
    rows, columns = (
        range(length)[max(start - 2 * round(reach), 0) : start + size + 2 * round(reach)]
        for start, size, length in zip((top, left), (height, width), region.shape, strict=True)
    )
    window = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
    inside = region[window]
    neighbours = (class_map[window] == class_map[window][inside][0]) & ~inside
    small = Grid(inside.shape).at_most(_LONGEST_SIDE)
    to_region, to_neighbours = (_distance(area, small) for area in (inside, neighbours))
    around = resample_labels((to_region <= reach) & (to_region < to_neighbours), inside.shape)
    zones = np.where(inside, np.uint8(_REGION), (around & ~neighbours).view(np.uint8))
    down, across = region.shape
    box = (rows.start / down, rows.stop / down, columns.start / across, columns.stop / across)
    return Rejection(class_id, box, read_only(zones))


def _distance(area: Array, grid: Grid) -> Array:
    """To an area, on a grid that covers it, in the area's own pixels."""
    outside = ~resample_labels(area, grid.shape)
    if outside.all():
        return np.full(grid.shape, np.inf)
    return cv2.distanceTransform(outside.view(np.uint8), cv2.DIST_L2, 5) * grid.pixel_area**0.5


def _span(start: float, stop: float) -> slice:
    first = min(round(start), math.ceil(stop) - 1)
    return slice(first, max(round(stop), first + 1))
