"""QuPath's GeoJSON, in and out."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import shapely

from stainsight.core.arrays import Array, as_mask
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.io.atomic import write_text
from stainsight.io.versioned import parse_json, software
from stainsight.regions.annotations import UNCLASSIFIED, Outline, OutlineBuilder
from stainsight.regions.polygons import trace_labels

_NO_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_COLOUR = (0, 220, 120)


def parse_geojson(data: bytes) -> list[Outline]:
    """A FeatureCollection, a bare array of features, one Feature or a bare geometry."""
    document, builder = parse_json(data), OutlineBuilder()
    if isinstance(document, dict) and document.get("type") == "FeatureCollection":
        document = document["features"]
    outlines = []
    for feature in document if isinstance(document, list) else [document]:
        if not isinstance(feature, dict) or "type" not in feature:
            raise StainsightError("This JSON is not GeoJSON.")
        geometry = feature["geometry"] if feature["type"] == "Feature" else feature
        parts = list(_areas(geometry, builder))
        area = parts[0] if len(parts) == 1 else shapely.union_all(parts)
        outlines.append(Outline(_class_name(feature.get("properties") or {}), area))
    return outlines


def write_geojson(
    path: str | Path,
    labels: Array,
    grid: Grid | None = None,
    *,
    record: dict[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """One QuPath annotation for each id, in full-resolution pixels. `record` says what made it."""
    labels = as_mask(labels, "label image")
    place = (grid or Grid(labels.shape)).resized(labels.shape).from_scan_origin()
    outlines = [Outline("RoI", area, f"RoI {i}") for i, area in trace_labels(labels, place).items()]
    write_outlines(path, outlines, record=record, overwrite=overwrite)


def write_outlines(
    path: str | Path,
    outlines: Sequence[Outline],
    *,
    record: dict[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """One QuPath annotation for each outline."""
    features = []
    for outline in outlines:
        properties: dict[str, Any] = {"objectType": "annotation"}
        if outline.title:
            properties["name"] = outline.title
        if outline.name != UNCLASSIFIED:
            properties["classification"] = {"name": outline.name, "color": _COLOUR}
        features.append(
            f'{{"type":"Feature","geometry":{shapely.to_geojson(outline.geometry)},'
            f'"properties":{json.dumps(properties)}}}'
        )
    made_by = json.dumps(record or {"software": software()})
    text = '{"type":"FeatureCollection","features":[\n' + ",\n".join(features)
    write_text(path, f'{text}\n],"stainsight":{made_by}}}\n', overwrite=overwrite)


def _areas(geometry: dict[str, Any] | None, builder: OutlineBuilder) -> Iterator[Any]:
    if geometry is None or geometry["type"] in _NO_AREA:
        return
    if geometry["type"] == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _areas(member, builder)
    elif geometry["type"] in ("Polygon", "MultiPolygon"):
        coordinates = geometry["coordinates"]
        for rings in coordinates if geometry["type"] == "MultiPolygon" else [coordinates]:
            if rings:
                yield builder.polygon(rings[0], rings[1:])
    else:
        raise StainsightError(f"{geometry['type']!r} is no GeoJSON geometry.")


def _class_name(properties: dict[str, Any]) -> str:
    name = properties.get("classification")
    if isinstance(name, dict):
        name = name.get("name") or ": ".join(name.get("names", ()))
    return str(name or properties.get("name") or UNCLASSIFIED)
