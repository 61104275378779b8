"""Saving Labels and Shapes layers as outlines. napari has already asked about overwriting."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Shapes

from stainsight.core.arrays import MAX_PIXELS, Array, as_mask, check_size
from stainsight.core.grid import Grid
from stainsight.io.dialects.asap import write_asap
from stainsight.io.dialects.colours import hex_colour
from stainsight.io.dialects.geojson import label_outlines, write_outlines
from stainsight.io.dialects.imagej import write_roiset
from stainsight.io.formats import has_suffix
from stainsight.io.result_labels import Regions
from stainsight.napari import METADATA
from stainsight.napari.layer_truth import shapes_as_annotations
from stainsight.napari.source import TRANSFORMS, Source
from stainsight.napari.underlying import image_underneath, scan_origin
from stainsight.regions.annotations import Annotations

# From annotations' (x, y) of pixel corners to napari's (row, column) of pixel centres.
_TO_INDICES = np.array([[0, 1, -0.5], [1, 0, -0.5], [0, 0, 1]])


def write_labels(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Labels go out in the full-resolution pixels of their image, or else in their own."""
    metadata = attributes["metadata"].get(METADATA, {})
    levels = data if attributes.get("multiscale") else [data]
    finest = next((level for level in levels if level.size <= MAX_PIXELS), levels[-1])
    check_size(*finest.shape[-2:])
    labels = np.asarray(finest)
    while labels.ndim > 2 and len(labels) == 1:
        labels = labels[0]
    labels = as_mask(labels, "label image")
    grid = metadata.get("grid") or Grid(levels[0].shape[-2:])
    outlines = Annotations(tuple(label_outlines(labels, grid.resized(labels.shape))))
    if "legend" in metadata:
        outlines = Regions(labels, grid, metadata["legend"], metadata["classes"]).annotations()
    if "grid" in metadata:
        return _write(path, outlines, grid.scan_origin, metadata.get("record"))
    return _write(path, *_on_image(outlines, attributes))


def write_shapes(path: str, data: Sequence[Array], attributes: dict[str, Any]) -> list[str]:
    """Shapes keep the class in their `class` feature, and it takes the colour of their edge."""
    style = {key: attributes[key] for key in ("shape_type", "features", "ndim")}
    drawn = shapes_as_annotations(Shapes(data, **style))
    edges = zip(attributes["features"].get("class", ()), attributes["edge_color"], strict=False)
    colours = {str(name): hex_colour(np.rint(255 * rgba)) for name, rgba in edges}
    outlines = Annotations(
        tuple(replace(outline, colour=colours.get(outline.name)) for outline in drawn.outlines)
    )
    origin = attributes["metadata"].get(METADATA, {}).get("scan_origin")
    if origin is not None:  # the layer was opened over an image, and is in its pixels
        return _write(path, outlines, origin)
    return _write(path, *_on_image(outlines, attributes))


def _on_image(
    outlines: Annotations, attributes: dict[str, Any]
) -> tuple[Annotations, tuple[float, float]]:
    """Outlines in a layer's pixels, brought to those of the image under it, and its scan origin."""
    if (image := image_underneath()) is None:
        return outlines, (0, 0)
    ndim = len(attributes["scale"])
    placed = Shapes(ndim=ndim, **{key: attributes[key] for key in TRANSFORMS})
    to_image = np.linalg.inv(image.to_world()) @ Source(placed, (0,) * (ndim - 2)).to_world()
    matrix = np.linalg.inv(_TO_INDICES) @ to_image @ _TO_INDICES
    return outlines.transformed(matrix.round(9)), scan_origin(image)


def _write(
    path: str,
    level_0: Annotations,
    origin: tuple[float, float],
    record: Mapping[str, object] | None = None,
) -> list[str]:
    """The name's ending chooses the format."""
    if has_suffix(path, (".xml",)):
        write_asap(path, level_0.outlines, overwrite=True)
    elif has_suffix(path, (".zip",)):
        write_roiset(path, level_0.outlines, overwrite=True)
    else:
        from_origin = level_0.shifted(-origin[1], -origin[0]).outlines
        write_outlines(path, from_origin, record=record, overwrite=True)
    return [path]
