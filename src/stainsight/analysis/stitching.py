"""Putting tiles' maps together."""

from dataclasses import replace

import numpy as np

from stainsight.analysis.layout import Place
from stainsight.analysis.maps import Maps
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid, resample_planes
from stainsight.core.memory import sparse_zeros
from stainsight.recognition.evidence import RULED_OUT
from stainsight.recognition.textons import FAR

# What a tile that was skipped shows. The other maps are 0 there, which takes no memory.
_SKIPPED = {"off_limits": True, "barred": True, "evidence": RULED_OUT, "distance": FAR}


def own_part(maps: Maps, place: Place) -> Maps:
    """A tile's maps without their margin. Among many tiles, they take half precision."""
    if maps.grid.shape == place.own.shape == place.outer.shape:
        return maps
    window = place.outer.covering(place.own)
    planes = {
        name: _halved(resample_planes(plane, place.outer.shape)[..., *window])
        for name, plane in maps.planes().items()
    }
    return replace(maps, grid=place.own, **planes)


class Stitcher:
    """The maps of a whole image, filled in as tiles are analysed."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._planes: dict[str, Array] = {}
        self._filled: set[Place] = set()
        self._published: Maps | None = None
        self._structures = 0

    def put(self, place: Place, part: Maps) -> None:
        """Take a tile's `own_part`."""
        if part.grid.shape == self._grid.shape:
            self._planes, self._published = part.planes(), part
            return
        if self._published is not None or not self._planes:
            self._start_again(part)  # a result that was handed out never changes
        ids = np.where(part.structures, part.structures + self._structures, 0)
        self._structures = max(self._structures, int(ids.max()))
        for name, plane in (part.planes() | {"structures": ids}).items():
            self._planes[name][..., *self._grid.covering(place.own)] = plane
        self._filled.add(place)

    def part(self, place: Place) -> Maps:
        """The maps of a tile that has been put."""
        return Maps(self._grid, **self._views()).window(self._grid.covering(place.own))

    def whole(self) -> Maps:
        """The same object until another tile is put."""
        if self._published is None:
            self._published = Maps(self._grid, **self._views())
        return self._published

    def _views(self) -> dict[str, Array]:
        """Maps lock their arrays, and these must stay writable."""
        return {name: plane.view() for name, plane in self._planes.items()}

    def _start_again(self, like: Maps) -> None:
        for name, plane in like.planes().items():
            fresh = sparse_zeros((*plane.shape[:-2], *self._grid.shape), plane.dtype)
            if name in _SKIPPED:
                fresh[:] = _SKIPPED[name]
            for place in self._filled:
                window = self._grid.covering(place.own)
                fresh[..., *window] = self._planes[name][..., *window]
            self._planes[name] = fresh
        self._published = None


def _halved(plane: Array) -> Array:
    return plane.astype(np.float16 if plane.dtype.kind == "f" else plane.dtype)
