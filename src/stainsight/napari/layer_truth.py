"""Ground truth and picked areas from other layers, brought to an image through the world."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from napari.layers import Points, Shapes

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid, warp_labels
from stainsight.evaluation.agreement import Side, laid
from stainsight.evaluation.truth_files import read_outlines
from stainsight.io.orientation import fit_truth
from stainsight.napari.source import Source
from stainsight.project.case import Case
from stainsight.regions.annotations import UNCLASSIFIED, Annotations, Outline
from stainsight.regions.choice import ClassChoice
from stainsight.regions.shapes import ShapeBuilder

Truth = Callable[[Grid], Array]
_PICK_RADIUS = 1.5


class Outlined:
    """A mask or annotations of one image, from a file or a layer. A worker may read it."""

    def __init__(self, read: Callable[[], Any], name: str, to_mask: Array | None = None) -> None:
        """`to_mask` takes the image's indices to a mask's, unless the mask covers the image."""
        self._read, self._name, self._to_mask = read, name, to_mask

    @cached_property
    def content(self) -> Array | Annotations:
        return self._read()

    def check(self, choice: ClassChoice) -> None:
        """Ask which classes count, if that is unclear. One image may lack a chosen class."""
        with naming(self._name):
            choice.check_clear(self.content)

    def side(self, choice: ClassChoice, grid: Grid) -> Side:
        """The chosen classes, on a grid."""
        with naming(self._name):
            if self._to_mask is None or isinstance(self.content, Annotations):
                return laid(self.content, choice, grid)
            own = laid(self.content, choice, Grid(self.content.shape[:2]))
            marks = warp_labels(own.marks, self._to_mask @ grid.affine, grid.shape)
            if not marks.any():
                raise StainsightError("It lies wholly off the image, or all of it is ignored.")
            return Side(marks, own.classes)


def file_outlines(path: Path, case: Case) -> Outlined:
    """A file, which is read when it is needed. A mask covers the image, at any resolution."""
    return Outlined(lambda: read_outlines(path, case.grid, case.file)[0], path.name)


def layer_outlines(layer: Any, source: Source, viewer: Any) -> Outlined:
    """A copy of a layer as it is now.

    A mask that nobody has placed covers the image, as a file does, whatever size it is drawn at.
    """
    content = layer_content(layer, source, viewer)
    if isinstance(content, Annotations):
        return Outlined(lambda: content, layer.name)
    plane = Source.in_view(layer, viewer)
    to_world, image_to_world = plane.to_world(), source.to_world()
    in_own_pixels = np.allclose(to_world, np.eye(3)) and plane.shape == source.shape
    if np.allclose(to_world, image_to_world) or in_own_pixels:
        return Outlined(lambda: content, layer.name)
    turned = content.shape[:2] == plane.shape[::-1]  # to fit an EXIF rotation
    own = Grid(plane.shape[::-1] if turned else plane.shape).resized(content.shape)
    return Outlined(
        lambda: content, layer.name, np.linalg.inv(to_world @ own.affine) @ image_to_world
    )


def layer_content(layer: Any, source: Source, viewer: Any) -> Array | Annotations:
    """A copy of what a layer marks: its outlines on the source's pixels, or its mask."""
    if isinstance(layer, Shapes | Points):
        return shapes_as_annotations(layer, source, viewer)
    levels = layer.data if layer.multiscale else [layer.data]
    level = next((level for level in levels if level.size <= 2**26), levels[-1])
    plane = Source.in_view(layer, viewer)
    mask = np.array(level[plane.plane])
    # What was drawn in napari lies on the stored pixels, whatever EXIF says.
    return fit_truth(mask, source.path, plane.path) if plane.path else mask


def layer_truth(layer: Any, choice: ClassChoice, source: Source, viewer: Any) -> Truth:
    """Read a layer now, for a worker to lay on a grid later as the classes of `choice`."""
    outlined = layer_outlines(layer, source, viewer)
    return lambda grid: outlined.side(choice, grid).marks.clip(max=len(choice.classes))


def shapes_as_annotations(
    layer: Any, source: Source | None = None, viewer: Any = None
) -> Annotations:
    """Areas in the source's pixels, or the layer's own. A point is the few pixels around it."""
    matrix = np.eye(3)
    if source is not None:
        matrix = (
            np.linalg.inv(source.to_world()) @ Source(layer, (0,) * (layer.ndim - 2)).to_world()
        )
    plane = layer.world_to_data(viewer.dims.point)[:-2] if viewer else None
    kinds = layer.shape_type if isinstance(layer, Shapes) else ["point"] * len(layer.data)
    names = layer.features["class"] if "class" in layer.features else [UNCLASSIFIED] * len(kinds)
    outlines, builder = [], ShapeBuilder()
    for vertices, kind, name in zip(layer.data, kinds, names, strict=True):
        vertices = np.atleast_2d(vertices)
        if kind in ("line", "path") or (
            plane is not None and (np.abs(vertices[0, :-2] - plane) > 0.5).any()
        ):
            continue
        # napari's pixel centres are whole numbers, and annotations' pixel corners are.
        xy = (vertices[:, -2:] @ matrix[:2, :2].T + matrix[:2, 2])[:, ::-1] + 0.5
        outlines.append(Outline(str(name), _area(xy, kind, builder)))
    return Annotations(tuple(outline for outline in outlines if outline.geometry.area > 0))


def _area(xy: Array, kind: str, builder: ShapeBuilder) -> Any:
    if kind == "point":
        return shapely.Point(xy[0]).buffer(_PICK_RADIUS)
    if kind == "ellipse":
        angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)[:, None]
        axes = np.cos(angles) * (xy[1] - xy[0]) + np.sin(angles) * (xy[3] - xy[0])
        return builder.polygon(xy.mean(0) + axes / 2)
    rings, start = [], 0  # napari stores holes as closed rings, one after another
    while start < len(xy):
        closing = np.flatnonzero((xy[start + 3 :] == xy[start]).all(1))
        stop = start + 4 + int(closing[0]) if len(closing) else len(xy)
        rings.append(xy[start:stop])
        start = stop + int(stop < len(xy) and (xy[stop] == xy[0]).all())
    return builder.polygon(rings[0], rings[1:])
