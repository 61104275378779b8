"""What the stages give, at the working resolution, for one tile or stitched together."""

from dataclasses import dataclass, replace

import numpy as np

from stainsight.analysis.layout import Place
from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import Grid, Window, resample_planes
from stainsight.core.memory import sparse_zeros
from stainsight.recognition.evidence import RULED_OUT
from stainsight.recognition.textons import FAR

# What a tile that was skipped shows. The other maps are 0 there, which takes no memory.
_SKIPPED = {"off_limits": True, "barred": True, "evidence": RULED_OUT, "distance": FAR}


@dataclass(frozen=True, eq=False)
class Maps:
    """Every intermediate result, on `grid`. Rows and columns are each array's last two axes."""

    grid: Grid
    hematoxylin: Array
    eosin: Array  # the second stain, whichever it is
    tissue: Array
    off_limits: Array  # open glass, ink, and what the user left out; lumens are not
    conspicuity: Array  # (3, H, W): intensity, colour, orientation
    saliency: Array
    disorder: Array  # the paper's, which attention and the features take
    structures: Array
    attention: Array
    evidence: Array  # (classes, H, W): the log-odds of each class against none
    barred: Array  # where no RoI may lie
    distance: Array | None = None  # of each structure to the first target, with `textons`
    untrained_evidence: Array | None = None  # (H, W): what a model's has taken the place of
    # Only when looking for tumour:
    nuclear_disorder: Array | None = None
    disorder_parts: Array | None = None  # uint8 (len(DISORDER_PARTS), H, W); 255 stands for 1
    tissue_classes: Array | None = None  # uint8: 0 off the tissue, or k for TISSUE_CLASSES[k - 1]

    def __post_init__(self) -> None:
        for plane in self.planes().values():
            read_only(plane)

    @property
    def shown_disorder(self) -> Array:
        """The disorder that is shown and measured: that of the nuclei, where there is one."""
        return self.disorder if self.nuclear_disorder is None else self.nuclear_disorder

    def planes(self) -> dict[str, Array]:
        """List the arrays by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def window(self, window: Window) -> "Maps":
        """Take some rows and columns of every map, with no copy."""
        if self.grid.window(*window).shape == self.grid.shape:
            return self
        parts = {name: plane[..., *window] for name, plane in self.planes().items()}
        return replace(self, grid=self.grid.window(*window), **parts)


def trim_margin(maps: Maps, place: Place) -> Maps:
    """Cut the margin off a tile's maps. Among many tiles, they take half precision."""
    if maps.grid.shape == place.inner.shape == place.outer.shape:
        return maps
    window = place.outer.covering(place.inner)
    planes = {}
    for name, plane in maps.planes().items():
        dtype = np.float16 if plane.dtype.kind == "f" else plane.dtype
        planes[name] = resample_planes(plane, place.outer.shape)[..., *window].astype(dtype)
    return replace(maps, grid=place.inner, **planes)


class Stitcher:
    """The maps of a whole image, filled in as tiles are analysed."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._planes: dict[str, Array] = {}
        self._filled: set[Place] = set()
        self._published: Maps | None = None
        self._structures = 0

    def put(self, place: Place, part: Maps) -> None:
        """Take a tile's maps, without their margin."""
        if part.grid.shape == self._grid.shape:
            self._planes, self._published = part.planes(), part
            return
        if self._published is not None or not self._planes:
            self._start_again(part)  # a result that was handed out never changes
        ids = np.where(part.structures, part.structures + self._structures, 0)
        self._structures = max(self._structures, int(ids.max()))
        for name, plane in (part.planes() | {"structures": ids}).items():
            self._planes[name][..., *self._grid.covering(place.inner)] = plane
        self._filled.add(place)

    def part(self, place: Place) -> Maps:
        """Return the maps of a tile that has been put."""
        return Maps(self._grid, **self._views()).window(self._grid.covering(place.inner))

    def whole(self) -> Maps:
        """Return all the maps: the same object until another tile is put."""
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
                window = self._grid.covering(place.inner)
                fresh[..., *window] = self._planes[name][..., *window]
            self._planes[name] = fresh
        self._published = None
