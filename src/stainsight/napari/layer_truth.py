"""Ground truth and picked areas from other layers, brought to an image through the world."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import shapely
from napari import Viewer
from napari.layers import Layer, Points, Shapes

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, warp_labels
from stainsight.evaluation.truth import Truth, read_outlines
from stainsight.io.orientation import fit_truth
from stainsight.napari.region_layers import regions_of
from stainsight.napari.source import Source
from stainsight.napari.viewport import AREA_PIXELS
from stainsight.project.case import Case
from stainsight.project.outlines import Outlines, as_outlines
from stainsight.regions.annotations import UNCLASSIFIED, Annotations, Outline
from stainsight.regions.shapes import ShapeBuilder

_PICK_RADIUS = 1.5
# The events by which a layer's content changes. Painting fires `paint`, and undo only `set_data`.
_EDITS = ("paint", "set_data", "data", "features", "scale", "translate", "rotate", "affine")


def follow_edits(layer: Layer, notice: Callable[..., None]) -> None:
    """Have a method called whenever what a layer marks may have changed."""
    for name in _EDITS:
        if name in layer.events:
            layer.events[name].connect(notice)


def read_side(side: Layer | Path, case: Case, source: Source, viewer: Viewer) -> Truth:
    """Copy a layer now; or take a file, to be read once on a worker."""
    if isinstance(side, Path):
        return Truth(cache(lambda: read_outlines(side, case.grid, case.file)[0]), name=side.name)
    return copy_truth(side, source, viewer)


def copy_truth(layer: Layer, source: Source, viewer: Viewer) -> Truth:
    """Copy a layer as it is now.

    A mask that nobody has placed covers the image, as a file does, whatever size it is drawn at.
    """
    content = layer_content(layer, source, viewer)
    truth = Truth(content, name=layer.name)
    if isinstance(content, Annotations):
        return truth
    plane = Source.in_view(layer, viewer)
    to_world, image_to_world = plane.to_world(), source.to_world()
    in_image_pixels = np.allclose(to_world, np.eye(3)) and plane.shape == source.shape
    if np.allclose(to_world, image_to_world) or in_image_pixels:
        return truth
    turned = content.shape[:2] == plane.shape[::-1]  # to fit an EXIF rotation
    grid = Grid(plane.shape[::-1] if turned else plane.shape).resized(content.shape)
    return replace(truth, to_mask=np.linalg.inv(to_world @ grid.affine) @ image_to_world)


def layer_content(layer: Layer, source: Source, viewer: Viewer) -> Array | Annotations:
    """Copy what a layer marks: its outlines on the source's pixels, or its mask."""
    if isinstance(layer, Shapes | Points):
        return shapes_as_annotations(layer, source, viewer)
    if (regions := regions_of(layer)) is not None:  # its labels number regions, not classes
        return regions.annotations() if len(regions.legend) > 1 else regions.class_map()
    levels = layer.data if layer.multiscale else [layer.data]
    level = next((level for level in levels if level.size <= 2**26), levels[-1])
    plane = Source.in_view(layer, viewer)
    mask = np.array(level[plane.plane])
    # What was drawn in napari lies on the stored pixels, whatever EXIF says.
    return fit_truth(mask, source.path, plane.path) if plane.path else mask


def layer_outlines(layer: Layer, source: Source, viewer: Viewer, grid: Grid) -> Outlines:
    """Copy a layer, to become the outlines of a case on `grid`."""
    truth = copy_truth(layer, source, viewer)
    if truth.to_mask is None or isinstance(mask := truth.outlines, Annotations):
        return as_outlines(truth.outlines)
    return as_outlines(warp_labels(mask, truth.to_mask @ grid.affine, grid.shape))


def area_of_shapes(layer: Shapes, source: Source, viewer: Viewer) -> Array:
    """What is drawn, as a boolean array that covers the image."""
    drawn = shapes_as_annotations(layer, source, viewer)
    if not drawn.outlines:
        raise StainsightError(f"{layer.name} has no shape with an area. Draw one first.")
    return drawn.select(drawn.classes).marks(Grid(source.shape).at_most(AREA_PIXELS)) > 0


def shapes_as_annotations(
    layer: Layer, source: Source | None = None, viewer: Viewer | None = None
) -> Annotations:
    """Convert shapes to the source's pixels, if there is one. A point is the pixels around it."""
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


def _area(xy: Array, kind: str, builder: ShapeBuilder) -> shapely.Geometry:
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
