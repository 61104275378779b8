"""The JSON of HistomicsUI and the Digital Slide Archive."""

from typing import Any

import numpy as np
import shapely
import shapely.affinity

from stainsight.core.errors import StainsightError
from stainsight.io.dialects.colours import hex_colour
from stainsight.regions.annotations import Outline, class_from_title
from stainsight.regions.shapes import ShapeBuilder

_NO_AREA = ("polyline", "point", "arrow", "heatmap", "griddata", "image")


def is_histomics(document: object) -> bool:
    """Whether parsed JSON is in this dialect: one annotation, or a list of them."""
    first = document[0] if isinstance(document, list) and document else document
    return (
        isinstance(first, dict)
        and "type" not in first
        and bool({"annotation", "elements"} & set(first))
    )


def parse_histomics(document: Any) -> list[Outline]:
    """Read outlines. A class is the element's group, else its label, else its annotation's name."""
    outlines, builder = [], ShapeBuilder()
    for record in document if isinstance(document, list) else [document]:
        annotation = record.get("annotation", record)
        for element in annotation.get("elements", ()):
            label = str((element.get("label") or {}).get("value") or "")
            name = element.get("group") or label or class_from_title(annotation.get("name") or "")
            colour = hex_colour(element.get("lineColor"))
            outlines.append(Outline(str(name), _area(element, builder), label, colour))
    return outlines


def _area(element: dict[str, Any], builder: ShapeBuilder) -> shapely.Geometry:
    kind = element["type"]
    if kind == "polyline" and element.get("closed"):
        return builder.polygon(element["points"], element.get("holes") or ())
    if kind in _NO_AREA:
        return shapely.Polygon()
    if kind not in ("circle", "ellipse", "rectangle", "rectanglegrid"):
        raise StainsightError(f"HistomicsUI's elements of type {kind!r} are not supported.")
    centre = builder.points([element["center"]])[0]
    size = (
        [2 * element["radius"]] * 2 if kind == "circle" else [element["width"], element["height"]]
    )
    half = np.array(size, float) / 2
    level = builder.box([centre - half, centre + half], ellipse=kind in ("circle", "ellipse"))
    turned = shapely.affinity.rotate(level, element.get("rotation") or 0, tuple(centre), True)
    return builder.polygon(shapely.get_coordinates(turned))
