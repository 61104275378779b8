"""Saving Labels and Shapes layers as QuPath GeoJSON. napari has already asked about overwriting."""

from typing import Any

import numpy as np
from napari.layers import Shapes

from stainsight.io.geojson import write_geojson, write_outlines
from stainsight.napari import METADATA
from stainsight.napari.layer_truth import shapes_as_annotations


def write_labels(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Our own RoIs go out in their image's full-resolution pixels, and other labels in theirs."""
    own = attributes["metadata"].get(METADATA, {})
    labels = np.asarray(data)
    while labels.ndim > 2 and len(labels) == 1:
        labels = labels[0]
    write_geojson(path, labels, own.get("grid"), record=own.get("record"), overwrite=True)
    return [path]


def write_shapes(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Shapes keep the class in their `class` feature."""
    layer = Shapes(
        data,
        shape_type=attributes["shape_type"],
        features=attributes["features"],
        ndim=attributes["ndim"],
    )
    annotations = shapes_as_annotations(layer)
    origin = attributes["metadata"].get(METADATA, {}).get("scan_origin", (0, 0))
    write_outlines(path, annotations.shifted(-origin[1], -origin[0]).outlines, overwrite=True)
    return [path]
