"""GeoJSON, in and out: QuPath's, and that of programs that keep a class under another key."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import shapely

from stainsight.core.arrays import Array, as_mask
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.io.atomic import write_text
from stainsight.io.dialects.colours import hex_colour
from stainsight.io.versioned import software
from stainsight.regions.annotations import UNCLASSIFIED, Outline, class_from_title, first_plane
from stainsight.regions.classes import ONE_CLASS
from stainsight.regions.placement import grid_of
from stainsight.regions.polygons import trace_labels
from stainsight.regions.shapes import ShapeBuilder

_NO_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
# QuPath's other objects count only in a file with no annotation: first detections, then TMA cores.
_OBJECT_RANKS = {
    **dict.fromkeys(("detection", "cell", "tile"), 1),
    **dict.fromkeys(("PathDetectionObject", "PathCellObject", "PathTileObject"), 1),
    **dict.fromkeys(("tmaCore", "tma_core", "TMACoreObject"), 2),
}
# Where programs keep a class, likeliest first, in lower case and with no spaces or underscores.
_CLASS_KEYS = (
    *("classification", "pathclass", "class", "classname", "group", "label", "labelname"),
    *("category", "categoryname", "diagnosis", "term", "classid", "labelid", "categoryid"),
)
_BOOKKEEPING = re.compile(
    r"(id|index|date|time|by|url|path|file|version|colou?r)$|^(fill|stroke|marker|object|shape)"
    r"|author|user|creat|modif|updat|descr|comment|note"
)


def parse_geojson(document: object) -> list[Outline]:
    """A FeatureCollection, a bare array of features, one Feature or a bare geometry."""
    builder = ShapeBuilder()
    drawn = [(feature, _area(feature["geometry"], builder)) for feature in _features(document)]
    drawn = [(feature, area) for feature, area in drawn if area.area > 0]
    best = min((_rank(feature) for feature, _ in drawn), default=0)
    drawn = [(feature, area) for feature, area in drawn if _rank(feature) == best]
    drawn = first_plane(drawn, [_plane(feature["geometry"]) for feature, _ in drawn])
    records = [_properties(feature) for feature, _ in drawn]
    other_key = _telling_key(records)
    return [
        Outline(_class_name(record, other_key), area, _text(record.get("name")), _colour(record))
        for record, (_, area) in zip(records, drawn, strict=True)
    ]


def write_geojson(
    path: str | Path,
    labels: Array,
    grid: Grid | None = None,
    *,
    record: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> None:
    """Write labels as QuPath annotations of the class "RoI", one for each id.

    Parameters
    ----------
    path : str or Path
        The file to write.
    labels : (rows, columns) array
        0, then the ids of the regions.
    grid : Grid, optional
        Where the labels lie in their image, such as `found.grid`. Without it, they are its pixels.
    record : dict, optional
        What made the labels. It is kept in the file's `stainsight` member.
    overwrite : bool
        Whether a file of that name may be replaced.

    Raises
    ------
    StainsightError
        If the labels are not one plane, or the file exists or cannot be written.
    """
    labels = as_mask(labels, "label image")
    place = (grid or grid_of(labels) or Grid(labels.shape)).resized(labels.shape).from_scan_origin()
    write_outlines(path, label_outlines(labels, place), record=record, overwrite=overwrite)


def label_outlines(labels: Array, grid: Grid) -> list[Outline]:
    """An outline of the class "RoI" for each id."""
    (roi,) = ONE_CLASS
    return [
        Outline(roi.name, area, f"{roi.name} {number}", roi.colour)
        for number, area in trace_labels(labels, grid).items()
    ]


def write_outlines(
    path: str | Path,
    outlines: Sequence[Outline],
    *,
    record: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> None:
    """One QuPath annotation for each outline, which counts from the scanned area's corner."""
    features = [
        f'{{"type":"Feature","geometry":{shapely.to_geojson(outline.geometry)},'
        f'"properties":{json.dumps(_qupath_properties(outline))}}}'
        for outline in outlines
    ]
    made_by = json.dumps(record or {"software": software()})
    text = '{"type":"FeatureCollection","features":[\n' + ",\n".join(features)
    write_text(path, f'{text}\n],"stainsight":{made_by}}}\n', overwrite=overwrite)


def _qupath_properties(outline: Outline) -> dict[str, object]:
    properties: dict[str, object] = {"objectType": "annotation"}
    if outline.title:
        properties["name"] = outline.title
    if outline.name != UNCLASSIFIED:
        colour = {"color": list(bytes.fromhex(outline.colour[1:]))} if outline.colour else {}
        properties["classification"] = {"name": outline.name, **colour}
    # JSON has no NaN, and QuPath shows a measurement that is left out as one.
    if finite := {k: float(v) for k, v in outline.measurements.items() if math.isfinite(v)}:
        properties["measurements"] = finite
    return properties


def _features(node: object) -> Iterator[dict[str, Any]]:
    """Every feature, with those that QuPath nests in their parents."""
    if isinstance(node, list):
        for member in node:
            yield from _features(member)
    elif not isinstance(node, dict) or "type" not in node:
        raise StainsightError("This JSON is not GeoJSON, nor from HistomicsUI or labelme.")
    elif node["type"] == "FeatureCollection":
        yield from _features(node["features"])
    elif node["type"] == "Feature":
        yield node
        yield from _features((node.get("properties") or {}).get("childObjects", []))
    else:
        yield {"geometry": node}


def _area(geometry: dict[str, Any] | None, builder: ShapeBuilder) -> shapely.Geometry:
    if not geometry or geometry["type"] in _NO_AREA:
        return shapely.Polygon()
    if geometry["type"] == "GeometryCollection":
        parts = [_area(member, builder) for member in geometry["geometries"]]
    elif geometry["type"] in ("Polygon", "MultiPolygon"):
        coordinates = geometry["coordinates"]
        polygons = coordinates if geometry["type"] == "MultiPolygon" else [coordinates]
        parts = [builder.polygon(rings[0], rings[1:]) for rings in polygons if rings]
    else:
        raise StainsightError(f"{geometry['type']!r} is no GeoJSON geometry.")
    return parts[0] if len(parts) == 1 else shapely.union_all(parts)


def _properties(feature: dict[str, Any]) -> dict[str, Any]:
    stated = feature.get("properties") or {}
    return {re.sub(r"[\s_-]", "", key.lower()): value for key, value in stated.items()}


def _rank(feature: dict[str, Any]) -> int:
    """QuPath 0.2 kept an object's type in `id`."""
    kind = _properties(feature).get("objecttype") or feature.get("id")
    return _OBJECT_RANKS.get(str(kind), 0)


def _plane(geometry: dict[str, Any]) -> tuple[int, int]:
    plane = geometry.get("plane") or {}
    return plane.get("z", 0), plane.get("t", 0)


def _telling_key(records: Sequence[dict[str, Any]]) -> str | None:
    """Of the unknown properties, the one whose text sorts the outlines into fewest kinds."""
    texts = defaultdict(set)
    for record in records:
        for key, value in record.items():
            if isinstance(value, str) and key != "name" and not _BOOKKEEPING.search(key):
                texts[key].add(value)
    telling = [key for key, values in texts.items() if len(values) > 1]
    return min(telling, key=lambda key: len(texts[key]), default=None)


def _class_name(record: dict[str, Any], other_key: str | None) -> str:
    for key in _CLASS_KEYS:
        if name := _text(record.get(key)):
            return name
    title = _text(record.get("name"))
    if other_key and class_from_title(title) == UNCLASSIFIED:
        return _text(record.get(other_key)) or UNCLASSIFIED
    return title or UNCLASSIFIED


def _text(value: object) -> str:
    """A class is a word, a number, a list of a class and its parents, or a record of one."""
    if isinstance(value, dict):
        return _text(value.get("name") or value.get("names") or value.get("value"))
    if isinstance(value, list):
        return ": ".join(map(_text, value))
    return "" if value is None else str(value).strip()


def _colour(record: dict[str, Any]) -> str | None:
    stated = record.get("classification")
    class_colour = stated.get("color", stated.get("colorRGB")) if isinstance(stated, dict) else None
    return hex_colour(record.get("color") if class_colour is None else class_colour)
