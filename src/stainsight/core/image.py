"""The one kind of image: a grid, and `read(grid)`. An array is a slide with one level."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stainsight.core.arrays import Array, as_rgb, check_size, to_rgb, white_level
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, resample

WORKING_MPP = 2.0
MAX_WORKING_PIXELS = 40_000_000
_LARGEST_READ = 2**24
_LARGEST_OVERVIEW = 2048
_CHUNK = 1024
_MIDDLE, _LARGEST_HASHED = 1024, 3000**2


@dataclass(frozen=True, eq=False)
class LazyImage:
    """An array whose first two axes are read on demand, by `read(top, bottom, left, right)`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, int, int, int], Array]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __getitem__(self, key: Any) -> Array:
        keys = (*(key if isinstance(key, tuple) else (key,)), slice(None), slice(None))[: self.ndim]
        box, rest = [], []
        for index, length in zip(keys[:2], self.shape, strict=False):
            taken = range(length)[index]
            span = taken if isinstance(taken, range) else range(taken, taken + 1)
            box += sorted((span[0], span[-1])) if span else [0, -1]
            box[-1] += 1
            rest.append(slice(None, None, span.step) if span is taken else 0)
        size = (box[1] - box[0], box[3] - box[2])
        if 0 in size:
            return np.empty((*size, *self.shape[2:]), self.dtype)[*rest, *keys[2:]]
        check_size(*size)
        return self.read(*box)[*rest, *keys[2:]]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def to_dask(self) -> Any:
        """The same as a Dask array."""
        import dask.array  # slow to import

        chunks = (_CHUNK, _CHUNK, *self.shape[2:])
        meta = np.empty((0,) * self.ndim, self.dtype)
        return dask.array.from_array(self, chunks, name=False, meta=meta, fancy=False)


class Slide:
    """A lazy multiscale RGB image, accepted wherever an image is.

    Parameters
    ----------
    levels : sequence of array-like, each (H, W, 3 or 4)
        The pyramid, finest first.
    mpp : float, optional
        µm a pixel of the first level.
    path : Path, optional
        The file that it came from.
    scan_origin : (float, float)
        The row and column of the scanned area's corner, which QuPath takes as (0, 0).
    shortcuts : sequence of LazyImage
        Further uint8 levels that are quick to read, but that the file does not store.

    Attributes
    ----------
    grid : Grid
        The full-resolution pixels. `read` takes any window of it, at any resolution.

    Raises
    ------
    StainsightError
        If the levels are not RGB.
    """

    def __init__(
        self,
        levels: Sequence[Any],
        mpp: float | None = None,
        *,
        path: Path | None = None,
        scan_origin: tuple[float, float] = (0.0, 0.0),
        shortcuts: Sequence[LazyImage] = (),
    ) -> None:
        if not len(levels) or any(level.shape[2:] not in ((3,), (4,)) for level in levels):
            raise StainsightError("The slide is grey or a stack; its levels must be RGB planes.")
        self.mpp, self.path = mpp, path
        self.reopen: Callable[[], Slide] | None = None  # set by whoever opened its file
        self.shape = (*levels[0].shape[:2], 3)
        self.grid = Grid((self.shape[0], self.shape[1]), image_mpp=mpp, scan_origin=scan_origin)
        self._sources, self._shortcuts = list(levels), list(shortcuts)

    @cached_property
    def stored(self) -> list[LazyImage]:
        """The levels as uint8 RGB; slicing one reads that part."""
        white, coarsest = None, self._sources[-1]
        if coarsest.dtype != np.uint8:  # one bit depth for all tiles, however dark one is
            rows = range(0, coarsest.shape[0], 1 + coarsest.shape[0] // 8)
            white = white_level(
                np.vstack([np.asarray(coarsest[y : y + 16])[..., :3] for y in rows])
            )

        def as_uint8(source: Any) -> LazyImage:
            def read(top: int, bottom: int, left: int, right: int) -> Array:
                return to_rgb(source[top:bottom, left:right], white)

            return LazyImage((*source.shape[:2], 3), np.dtype(np.uint8), read)

        return [as_uint8(source) for source in self._sources]

    @cached_property
    def levels(self) -> list[Any]:
        """The levels as Dask arrays, finest first."""
        return [level.to_dask() for level in self.stored]

    @cached_property
    def pyramid(self) -> list[LazyImage]:
        """The stored levels, then made-up ones until one is small enough to show whole."""

        def made_up(grid: Grid) -> LazyImage:
            def read(top: int, bottom: int, left: int, right: int) -> Array:
                return self.read(grid.window(slice(top, bottom), slice(left, right)))

            return LazyImage((*grid.shape, 3), np.dtype(np.uint8), read)

        levels = list(self.stored)
        while max(levels[-1].shape) > _LARGEST_OVERVIEW:
            levels.append(made_up(self.grid.resized(levels[-1].shape).scaled(4)))
        return levels

    def read(self, grid: Grid) -> Array:
        """The pixels of any part of the slide at any resolution, from the level that fits best."""
        wanted = min(grid.downsample) * 1.02
        fine = [
            level
            for level in self.stored + self._shortcuts
            if self.shape[1] / level.shape[1] <= wanted
        ]
        level = min(fine, key=lambda level: level.shape[1], default=self.stored[0])
        rows, columns = self.grid.resized(level.shape).covering(grid)
        pixels = (rows.stop - rows.start) * (columns.stop - columns.start)
        if pixels <= _LARGEST_READ or grid.shape[0] == 1:
            return resample(level[rows, columns], grid.shape)
        halves = slice(grid.shape[0] // 2), slice(grid.shape[0] // 2, None)
        return np.concatenate([self.read(grid.window(half, slice(None))) for half in halves])

    def result_grid(self, mpp: float | None) -> Grid:
        """Where RoIs and marks lie: at about 2 µm/px, or coarser if that would be too large."""
        full = replace(self.grid, image_mpp=mpp)
        factor = max(round(WORKING_MPP / full.mpp), 1)
        while math.prod(full.shape) > MAX_WORKING_PIXELS * factor**2:
            factor *= 2
        return full.scaled(factor)

    def whole(self, derived: LazyImage) -> Any:
        """A full-resolution image made from this one, in the form that callers get it: lazy."""
        return derived.to_dask()

    @cached_property
    def fingerprint(self) -> str:
        """A short name for the content, from its size and some of its pixels.

        Each excerpt adds a part to it. Compare fingerprints with `same_image`.
        """
        parts = []
        for excerpt in self._excerpts():
            digest = hashlib.blake2b(np.ascontiguousarray(excerpt).data, digest_size=12)
            digest.update(str(tuple(map(int, self.shape))).encode())
            parts.append(digest.hexdigest())
        return "".join(parts)

    def _excerpts(self) -> Iterator[Array]:
        """The middle of the coarsest level, and then squares spread all over it."""
        level = self.stored[-1]
        y, x = (max(side // 2 - _MIDDLE // 2, 0) for side in level.shape[:2])
        yield level[y : y + _MIDDLE, x : x + _MIDDLE]
        if math.prod(level.shape[:2]) > _LARGEST_HASHED:
            tops, lefts = (
                np.linspace(0, max(side - 64, 0), 12, dtype=int) for side in level.shape[:2]
            )
            yield np.stack([level[y : y + 64, x : x + 64] for y in tops for x in lefts])
        elif max(level.shape[:2]) > _MIDDLE:
            yield level[:]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.stored[0], dtype)

    def __reduce__(self) -> tuple[object, ...]:
        """A worker on a cluster opens the file for itself."""
        return (Slide, (self._sources, self.mpp)) if self.reopen is None else (self.reopen, ())


class ArrayImage(Slide):
    """An image in memory. Its results are plain arrays, on its own pixels."""

    def __init__(self, rgb: Array) -> None:
        super().__init__([rgb])
        self._rgb = rgb

    def read(self, grid: Grid) -> Array:
        return resample(self._rgb[self.grid.covering(grid)], grid.shape)

    def result_grid(self, mpp: float | None) -> Grid:
        return replace(self.grid, image_mpp=mpp)

    def whole(self, derived: LazyImage) -> Any:
        return derived.read(0, self.shape[0], 0, self.shape[1])

    def _excerpts(self) -> Iterator[Array]:
        yield self._rgb[:: 1 + self.shape[0] // 256]

    def __reduce__(self) -> tuple[object, ...]:
        return ArrayImage, (self._rgb,)


def same_image(first: str, second: str) -> bool:
    """Whether two fingerprints agree as far as the shorter goes; a stored one may have one part."""
    return bool(first and second) and (first.startswith(second) or second.startswith(first))


def as_image(image: ArrayLike | Slide) -> Slide:
    """A slide as it is, and any colour array as a slide with one level."""
    return image if isinstance(image, Slide) else ArrayImage(as_rgb(image))
