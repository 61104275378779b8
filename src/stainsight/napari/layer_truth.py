"""Ground truth and picked areas from other layers, brought to an image through the world."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shapely
from napari.layers import Image, Labels, Points, Shapes

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, warp_labels
from stainsight.io.orientation import fit_truth
from stainsight.napari.source import Source, is_colour, own_metadata
from stainsight.regions.annotations import UNCLASSIFIED, Annotations, Outline
from stainsight.regions.choice import ClassChoice
from stainsight.regions.shapes import ShapeBuilder

Truth = Callable[[Grid], Array]
_PICK_RADIUS = 1.5


def mask_layers(viewer: Any, image: Any) -> list[Any]:
    """The layers that could be ground truth for an image, likeliest first."""
    layers = [
        layer
        for layer in reversed(viewer.layers)
        if isinstance(layer, Labels | Shapes | Image)
        and "role" not in own_metadata(layer)
        and layer is not image
    ]
    return sorted(layers, key=is_colour)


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
    """Read a layer now, for a worker to lay on a grid later."""
    content = layer_content(layer, source, viewer)
    if isinstance(content, Annotations):
        return file_truth(content, choice)
    plane = Source.in_view(layer, viewer)
    turned = content.shape[:2] == plane.shape[::-1]  # to fit an EXIF rotation
    own = Grid(plane.shape[::-1] if turned else plane.shape).resized(content.shape)
    to_mask = np.linalg.inv(plane.to_world() @ own.affine) @ source.to_world()
    name = layer.name

    def marks(grid: Grid) -> Array:
        laid = warp_labels(choice.marks(content, own), to_mask @ grid.affine, grid.shape)
        if not laid.any():
            raise StainsightError(f"{name} lies wholly off the image, or all of it is ignored.")
        return laid

    return marks


def file_truth(content: Array | Annotations, choice: ClassChoice) -> Truth:
    """Truth that covers the whole image, at any resolution."""
    return partial(choice.marks, content)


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
