"""Outlined regions with classes, whichever program drew them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
import shapely.affinity

from stainsight.core.arrays import Array, check_size
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.regions.polygons import fill_polygons

UNCLASSIFIED = "Unclassified"
MAX_VERTICES = 5_000_000
_FARTHEST = 1e8


@dataclass(frozen=True)
class Outline:
    """One annotation: its class, and a valid shapely area in full-resolution pixels."""

    name: str
    geometry: Any
    title: str = ""


@dataclass(frozen=True)
class Annotations:
    """The outlines of one image. Points and lines have no area, and are left out."""

    outlines: tuple[Outline, ...]
    from_scan_origin: bool = False  # QuPath counts from the corner of the scanned area
    chosen: bool = False
    annotated: tuple[Outline, ...] | None = None
    ignored: tuple[Outline, ...] = ()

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
        annotated = None if within is None else self._named([within], missing_ok=False)
        ignored = () if ignore is None else self._named([ignore], missing_ok=True)
        if names is None:
            special = {outline.name for outline in (*(annotated or ()), *ignored)}
            kept = tuple(outline for outline in self.outlines if outline.name not in special)
        else:
            kept = self._named([names] if isinstance(names, str) else list(names), missing_ok)
        chosen = self.chosen or names is not None
        return replace(self, outlines=kept, chosen=chosen, annotated=annotated, ignored=ignored)

    def shifted(self, x: float, y: float) -> "Annotations":
        """The same outlines, moved."""
        moved = [
            Outline(o.name, shapely.affinity.translate(o.geometry, x, y)) for o in self.outlines
        ]
        return replace(self, outlines=tuple(moved))

    def rasterize(self, shape: Sequence[int], grid: Grid | None = None) -> Array:
        """A boolean mask by pixel centres. `grid` places the array if it is not the whole image."""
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
        """Int8 over a whole image: +1 RoI, −1 not RoI, 0 ignored or outside the annotated area."""
        marks = np.where(self.rasterize(grid.shape, grid), np.int8(1), np.int8(-1))
        if self.outlines:
            self._check_on_image(grid)
        if self.annotated is not None:
            marks *= self._fill(self.annotated, grid)
        if self.ignored:
            marks *= ~self._fill(self.ignored, grid)
        return marks

    def _named(self, names: list[str], missing_ok: bool) -> tuple[Outline, ...]:
        present = {_folded(name) for name in self.classes}
        missing = [name for name in names if _folded(name) not in present]
        if missing and not missing_ok:
            listed = ", ".join(self.classes) or "none"
            raise StainsightError(f"There is no class {missing[0]!r}. The classes are: {listed}.")
        wanted = {_folded(name) for name in names}
        return tuple(outline for outline in self.outlines if _folded(outline.name) in wanted)

    def _own_frame(self, grid: Grid) -> Grid:
        return grid.from_scan_origin() if self.from_scan_origin else grid

    def _fill(self, outlines: Sequence[Outline], grid: Grid) -> Array:
        return fill_polygons([outline.geometry for outline in outlines], self._own_frame(grid))

    def _check_on_image(self, grid: Grid) -> None:
        corners = self._own_frame(grid).to_image(np.array([(0, 0), grid.shape[::-1]]))
        geometries = [outline.geometry for outline in self.outlines]
        if not shapely.intersects(shapely.box(*corners.ravel()), geometries).any():
            x, y = shapely.total_bounds(geometries)[:2]
            width, height = corners[1] - corners[0]
            raise StainsightError(
                f"The annotations lie wholly off the image: they start at x={x:.0f}, y={y:.0f}, "
                f"and it is {width:.0f} × {height:.0f} pixels. Are they for another image?"
            )


class OutlineBuilder:
    """Checks the vertices that a parser finds, and makes valid areas of them."""

    def __init__(self) -> None:
        self._vertices = 0

    def points(self, values: Any) -> Array:
        """(n, 2) floats."""
        self._vertices += len(values)
        if self._vertices > MAX_VERTICES:
            raise StainsightError(f"There are over {MAX_VERTICES:,} vertices, which is the limit.")
        points = np.asarray(values, float)[:, :2] if len(values) else np.empty((0, 2))
        if points.shape[1:] != (2,) or not (np.abs(points) < _FARTHEST).all():
            raise StainsightError("A vertex is not a pair of finite pixel coordinates.")
        return points

    def polygon(self, shell: Any, holes: Sequence[Any] = ()) -> Any:
        """A ring that crosses itself keeps all that it encloses; one with no area is empty."""
        rings = [self.points(ring) for ring in (shell, *holes)]
        if len(rings[0]) < 3:
            return shapely.Polygon()
        polygon = shapely.Polygon(rings[0], [ring for ring in rings[1:] if len(ring) >= 3])
        if polygon.is_valid:
            return polygon
        return shapely.make_valid(polygon, method="structure", keep_collapsed=False)

    def box(self, corners: Any, *, ellipse: bool = False) -> Any:
        """The rectangle or ellipse that fits some corners."""
        points = self.points(corners)
        low, high = points.min(0), points.max(0)
        if not ellipse:
            return self.polygon([low, (high[0], low[1]), high, (low[0], high[1])])
        angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return self.polygon((low + high + circle * (high - low)) / 2)


def with_holes(outlines: Sequence[Outline], holes: Sequence[Any]) -> list[Outline]:
    """Cut holes from the outlines around them. An island inside a hole stays."""
    tree = shapely.STRtree(holes)
    result = []
    for outline in outlines:
        near = [holes[i] for i in tree.query(outline.geometry)]
        cuts = [hole for hole in near if not hole.contains_properly(outline.geometry)]
        area = outline.geometry.difference(shapely.union_all(cuts)) if cuts else outline.geometry
        result.append(Outline(outline.name, area))
    return result


def _folded(name: str) -> str:
    return str(name).strip().casefold()
