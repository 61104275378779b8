"""The class maps of a sweep, which are kept compressed when there are too many to hold."""

import math
from typing import Any

import imagecodecs
import numpy as np

from stainsight.core.arrays import Array

LARGEST_PLAIN_STACK = 2**28


class MaskStack:
    """One uint8 plane for each index of `points`."""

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
