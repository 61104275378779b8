"""labelme's JSON."""

import base64
import io
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from PIL import PngImagePlugin

from stainsight.core.arrays import check_size
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.regions.annotations import UNCLASSIFIED, Outline
from stainsight.regions.polygons import trace_labels
from stainsight.regions.shapes import ShapeBuilder

_NO_AREA = ("point", "points", "line", "linestrip")
_BACKGROUND = "_background_"


def is_labelme(document: object) -> bool:
    """Whether parsed JSON is in this dialect."""
    return isinstance(document, dict) and "shapes" in document and "type" not in document


def parse_labelme(document: dict[str, Any]) -> list[Outline]:
    """Read outlines. As in labelme's masks, a shape paints over earlier ones, which makes holes."""
    builder = ShapeBuilder()
    drawn = [
        Outline(str(shape.get("label") or UNCLASSIFIED), _area(shape, builder))
        for shape in document["shapes"]
    ]
    tree, outlines = shapely.STRtree([outline.geometry for outline in drawn]), []
    for index, outline in enumerate(drawn):
        later = [drawn[other] for other in tree.query(outline.geometry) if other > index]
        if over := [other.geometry for other in later if other.name != outline.name]:
            outline = replace(outline, geometry=outline.geometry - shapely.union_all(over))
        outlines.append(outline)
    return [outline for outline in outlines if outline.name != _BACKGROUND]


def _area(shape: dict[str, Any], builder: ShapeBuilder) -> shapely.Geometry:
    kind = shape.get("shape_type") or "polygon"
    if kind in _NO_AREA:
        return shapely.Polygon()
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        return builder.polygon(shape["points"])
    points = builder.points(shape["points"])
    if kind == "rectangle":
        return builder.box(points)
    if kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        return builder.box([points[0] - radius, points[0] + radius], ellipse=True)
    if kind == "mask":
        return _trace_mask(base64.b64decode(shape["mask"]), *points[0].astype(int).tolist())
    raise StainsightError(f"labelme's shapes of type {kind!r} are not supported.")


def _trace_mask(png: bytes, left: int, top: int) -> shapely.Geometry:
    with PngImagePlugin.PngImageFile(io.BytesIO(png)) as picture:
        check_size(picture.height, picture.width)
        mask = (np.array(picture.convert("L")) != 0).astype(np.uint8)
    return trace_labels(mask, Grid(mask.shape, origin=(top, left))).get(1, shapely.Polygon())
