"""Regions as runs of pixels along rows, which are far fewer than the pixels."""

from dataclasses import dataclass

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.threads import kernel


@dataclass(frozen=True, eq=False)
class Runs:
    """Each run's region (an index into `ids`), row, first column, and the column after its last."""

    shape: tuple[int, ...]
    ids: Array
    region: Array
    row: Array
    start: Array
    stop: Array

    @classmethod
    def of(cls, labels: Array) -> "Runs":
        label, row, start, stop = np.ascontiguousarray(_runs(labels).T)
        ids, region = np.unique(label, return_inverse=True)
        return cls(labels.shape, ids, region, row, start, stop)

    def areas(self) -> Array:
        """Measure each region's area, in pixels."""
        return self._total(self.stop - self.start)

    def centres(self) -> Array:
        """Find each region's (x, y), from the array's corner."""
        sums = (self.stop**2 - self.start**2) / 2, (self.stop - self.start) * (self.row + 0.5)
        return np.column_stack([self._total(axis) for axis in sums]) / self.areas()[:, None]

    def boxes(self) -> tuple[Array, Array]:
        """Find each region's (left, top) and (right, bottom)."""
        low, high = np.full((2, len(self.ids)), np.inf), np.zeros((2, len(self.ids)))
        for axis, ends in enumerate(((self.start, self.stop), (self.row, self.row + 1))):
            np.minimum.at(low[axis], self.region, ends[0].astype(float))
            np.maximum.at(high[axis], self.region, ends[1].astype(float))
        return low.T, high.T

    def first_pixels(self) -> tuple[Array, Array]:
        """Find the row and column of one pixel of each region."""
        first = np.unique(self.region, return_index=True)[1]
        return self.row[first], self.start[first]

    def means(self, plane: Array) -> Array:
        """Average a map over each region. It may be coarser than the labels."""
        values = np.asarray(plane, np.float32)
        sums = _run_sums(self.row, self.start, self.stop, values, *self.shape)
        return self._total(sums) / self.areas()

    def commonest(self, class_map: Array, classes: int) -> Array:
        """Find each region's commonest class, from 1; the first if it lies on none."""
        middles = class_map[self.row, (self.start + self.stop) // 2]
        votes = np.bincount(
            self.region * (classes + 1) + middles,
            self.stop - self.start,
            len(self.ids) * (classes + 1),
        )
        return votes.reshape(-1, classes + 1)[:, 1:].argmax(1) + 1

    def _total(self, values: Array) -> Array:
        return np.bincount(self.region, values, len(self.ids))


@kernel
def _runs(labels: Array) -> Array:
    """The (id, row, start, stop) of each run of one id along a row."""
    runs = [(0, 0, 0, 0)]
    for y in range(labels.shape[0]):
        row, start = labels[y], 0
        for x in range(1, len(row) + 1):
            if x == len(row) or row[x] != row[x - 1]:
                if row[x - 1]:
                    runs.append((np.int64(row[x - 1]), y, start, x))  # type: ignore[arg-type]
                start = x
    return np.array(runs)[1:]  # the first only told numba the type


@kernel
def _run_sums(
    rows: Array, starts: Array, stops: Array, plane: Array, height: int, width: int
) -> Array:
    sums = np.zeros(len(rows))
    scale = plane.shape[1] / width
    for i in range(len(rows)):
        row = plane[(2 * rows[i] + 1) * plane.shape[0] // (2 * height)]
        start, stop = starts[i] * scale, stops[i] * scale
        first, last = int(start), min(int(stop), len(row) - 1)
        total = row[last] * (stop - last) - row[first] * (start - first)
        for x in range(first, last):
            total += row[x]
        sums[i] = total / scale
    return sums
