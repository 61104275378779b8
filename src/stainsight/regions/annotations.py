"""Outlined regions with classes, whichever program drew them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import shapely
from shapely.affinity import affine_transform

from stainsight.core.arrays import Array, check_size
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.regions.classes import folded_name
from stainsight.regions.polygons import fill_polygons

UNCLASSIFIED = "Unclassified"
_SERIAL_NAME = re.compile(
    r"(?:(?:annotations?|roi|region|layer|area|object|polygon|selection|shape|cell|_)[\W_]*\d[\W\d_]*)?"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    re.IGNORECASE,
)

Item = TypeVar("Item")


@dataclass(frozen=True)
class Outline:
    """One annotation: its class, and a valid shapely area in full-resolution pixels.

    `title` is its own name, `colour` its class's as `#rrggbb`, and `measurements` are for writing.
    """

    name: str
    geometry: shapely.Geometry
    title: str = ""
    colour: str | None = None
    measurements: Mapping[str, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Annotations:
    """The outlines of one image. Points and lines have no area, and are left out.

    Parameters
    ----------
    outlines : tuple of Outline
        Each has its class as `name`, a shapely `geometry` in full-resolution pixels and a `colour`.
    from_scan_origin : bool
        Whether they count from the corner of a slide's scanned area, as QuPath's do.
    chosen, annotated, ignored
        What `select` decided: that these classes are RoI, and which areas are scored and left out.
    upright : bool
        Whether the program that drew them is known to turn a photograph as its EXIF tag says.
    """

    outlines: tuple[Outline, ...]
    from_scan_origin: bool = False
    chosen: bool = False
    annotated: tuple[Outline, ...] | None = None
    ignored: tuple[Outline, ...] = ()
    upright: bool = False

    @property
    def colours(self) -> dict[str, str]:
        """The `#rrggbb` of each class that the file gave one."""
        return {outline.name: outline.colour for outline in self.outlines if outline.colour}

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes, sorted."""
        return tuple(sorted({outline.name for outline in self.outlines}))

    @cached_property
    def area(self) -> float:
        """Of the union, less holes, in px²."""
        return float(shapely.union_all([outline.geometry for outline in self.outlines]).area)

    def select(
        self,
        names: str | Iterable[str] | None,
        *,
        within: str | None = None,
        ignore: str | None = None,
        missing_ok: bool = False,
    ) -> "Annotations":
        """Keep the classes that are RoI, whatever their case; None keeps the only one.

        `within` names the class that marks the annotated area, and `ignore` one to leave out.
        `missing_ok` allows a class that this image lacks.
        """
        annotated = None if within is None else self._find([within], missing_ok=False)
        ignored = () if ignore is None else self._find([ignore], missing_ok=True)
        if names is None:
            special = {outline.name for outline in (*(annotated or ()), *ignored)}
            kept = tuple(outline for outline in self.outlines if outline.name not in special)
        else:
            kept = self._find([names] if isinstance(names, str) else list(names), missing_ok)
        chosen = self.chosen or names is not None
        return replace(self, outlines=kept, chosen=chosen, annotated=annotated, ignored=ignored)

    def shifted(self, x: float, y: float) -> "Annotations":
        """Move the outlines."""
        return self.transformed(np.array([[1, 0, x], [0, 1, y]]))

    def transformed(self, matrix: Array) -> "Annotations":
        """Apply an affine map of (x, y) to the outlines, given as 2×3 or 3×3."""
        terms = [*matrix[:2, :2].ravel(), *matrix[:2, 2]]

        def move(outlines: Sequence[Outline]) -> tuple[Outline, ...]:
            return tuple(replace(o, geometry=affine_transform(o.geometry, terms)) for o in outlines)

        annotated = self.annotated and move(self.annotated)
        return replace(
            self, outlines=move(self.outlines), annotated=annotated, ignored=move(self.ignored)
        )

    def rasterize(self, shape: Sequence[int], grid: Grid | None = None) -> Array:
        """Fill a boolean mask by pixel centres. `grid` places it, if it is not the whole image."""
        if len(self.classes) > 1 and not self.chosen:
            raise StainsightError(
                f"There are several classes: {', '.join(self.classes)}. Choose which are RoI."
            )
        check_size(shape[0], shape[1])
        place = (grid or Grid((shape[0], shape[1]))).resized(tuple(shape))
        if self.outlines and grid is None:
            self._check_on_image(place)
        return self._fill(self.outlines, place)

    def marks(self, grid: Grid) -> Array:
        """Mark a whole image, as int8: +1 RoI, −1 not RoI, 0 ignored or not annotated."""
        marks = np.where(self.rasterize(grid.shape, grid), np.int8(1), np.int8(-1))
        if self.outlines:
            self._check_on_image(grid)
        if self.annotated is not None:
            marks *= self._fill(self.annotated, grid)
        if self.ignored:
            marks *= ~self._fill(self.ignored, grid)
        return marks

    def _find(self, names: list[str], missing_ok: bool) -> tuple[Outline, ...]:
        present = {folded_name(name) for name in self.classes}
        missing = [name for name in names if folded_name(name) not in present]
        if missing and not missing_ok:
            listed = ", ".join(self.classes) or "none"
            raise StainsightError(f"There is no class {missing[0]!r}. The classes are: {listed}.")
        wanted = {folded_name(name) for name in names}
        return tuple(outline for outline in self.outlines if folded_name(outline.name) in wanted)

    def _in_frame(self, grid: Grid) -> Grid:
        return grid.from_scan_origin() if self.from_scan_origin else grid

    def _fill(self, outlines: Sequence[Outline], grid: Grid) -> Array:
        return fill_polygons([outline.geometry for outline in outlines], self._in_frame(grid))

    def _check_on_image(self, grid: Grid) -> None:
        corners = self._in_frame(grid).to_image(np.array([(0, 0), grid.shape[::-1]]))
        geometries = [outline.geometry for outline in self.outlines]
        if not shapely.intersects(shapely.box(*corners.ravel()), geometries).any():
            x, y = shapely.total_bounds(geometries)[:2]
            width, height = corners[1] - corners[0]
            raise StainsightError(
                f"The annotations lie wholly off the image: they start at x={x:.0f}, y={y:.0f}, "
                f"and it is {width:.0f} × {height:.0f} pixels. Are they for another image?"
            )


def class_from_title(title: str) -> str:
    """Take an outline's name for its class, unless a program made that name up."""
    return UNCLASSIFIED if _SERIAL_NAME.fullmatch(title.strip()) else title.strip()


def first_plane(items: Sequence[Item], planes: Sequence[tuple[int, int] | None]) -> list[Item]:
    """Keep the outlines on a stack's first plane, or on the only one that has any.

    A plane is a (depth, time) counted from 0, or None for an outline that is on all of them.
    """
    used = set(planes) - {None}
    if len(used) > 1 and (0, 0) not in used:
        raise StainsightError(
            f"The outlines lie on {len(used)} planes of a stack. Export those of one plane."
        )
    kept = (None, (0, 0)) if len(used) > 1 else (None, *used)
    return [item for item, plane in zip(items, planes, strict=True) if plane in kept]


def with_holes(outlines: Sequence[Outline], holes: Sequence[shapely.Geometry]) -> list[Outline]:
    """Cut holes from the outlines around them. An island inside a hole stays."""
    tree = shapely.STRtree(holes)
    result = []
    for outline in outlines:
        near = [holes[i] for i in tree.query(outline.geometry)]
        cuts = [hole for hole in near if not hole.contains_properly(outline.geometry)]
        area = outline.geometry.difference(shapely.union_all(cuts)) if cuts else outline.geometry
        result.append(replace(outline, geometry=area))
    return result
