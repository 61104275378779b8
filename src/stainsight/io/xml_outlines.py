"""The XML of ASAP, Aperio ImageScope and HALO."""

from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from stainsight.core.errors import StainsightError
from stainsight.regions.annotations import UNCLASSIFIED, Outline, OutlineBuilder, with_holes

_ASAP_AREAS = ("polygon", "spline", "rectangle")
_ASAP_HOLES = ("exclusion", "_2")
_APERIO_LINES = ("3", "4", "5", "ruler", "pin", "arrow", "line")
_APERIO_ELLIPSES = ("2", "ellipse")
_APERIO_RECTANGLES = ("1", "rectangle")


def parse_xml(data: bytes) -> list[Outline]:
    """Outlines with their holes cut."""
    try:
        root = fromstring(data)
    except DefusedXmlException:
        raise StainsightError(
            "The XML declares entities, which no annotation file needs."
        ) from None
    except (ParseError, LookupError) as error:
        raise StainsightError(f"The XML is malformed: {error}.") from error
    if root.tag == "ASAP_Annotations":
        return _asap(root, OutlineBuilder())
    if root.tag == "Annotations" and (not len(root) or root.find("Annotation/Regions") is not None):
        builder = OutlineBuilder()
        return [
            outline for layer in root.findall("Annotation") for outline in _aperio(layer, builder)
        ]
    raise StainsightError(f"This XML (<{root.tag}>) is not from ASAP, ImageScope or HALO.")


def _asap(root: Element, builder: OutlineBuilder) -> list[Outline]:
    outlines, holes = [], []
    for annotation in root.iter("Annotation"):
        if annotation.get("Type", "polygon").lower() not in _ASAP_AREAS:
            continue
        vertices = sorted(annotation.iter("Coordinate"), key=lambda v: float(v.get("Order", 0)))
        area = builder.polygon([_xy(vertex) for vertex in vertices])
        group = annotation.get("PartOfGroup", "").strip()
        if group.lower() in _ASAP_HOLES:
            holes.append(area)
        else:
            outlines.append(Outline(UNCLASSIFIED if group in ("", "None") else group, area))
    return with_holes(outlines, holes)


def _aperio(layer: Element, builder: OutlineBuilder) -> list[Outline]:
    outlines, holes = [], []
    layer_name = _layer_name(layer)
    for region in layer.iter("Region"):
        kind = region.get("Type", "0").lower()
        points = [_xy(vertex) for vertex in region.iter() if vertex.tag in ("Vertex", "V")]
        if kind in _APERIO_LINES or len(points) < 2:
            continue
        # Real files give Type 1 to freehand outlines too, so the count of vertices decides.
        if len(points) == 2 and kind in _APERIO_ELLIPSES + _APERIO_RECTANGLES:
            area: Any = builder.box(points, ellipse=kind in _APERIO_ELLIPSES)
        else:
            area = builder.polygon(points)
        if region.get("NegativeROA", "0").lower() in ("1", "true"):
            holes.append(area)
        else:
            outlines.append(Outline(layer_name, area))
    return with_holes(outlines, holes)


def _layer_name(layer: Element) -> str:
    """Unnamed layers often keep their name in an attribute."""
    names = [layer.get("Name", "")]
    for attribute in layer.findall("Attributes/Attribute"):
        name = attribute.get("Name", "")
        names.append(attribute.get("Value", "") if name == "Description" else name)
    return next((name.strip() for name in names if name.strip()), f"Layer {layer.get('Id', 1)}")


def _xy(vertex: Element) -> tuple[float, float]:
    return float(vertex.attrib["X"].replace(",", ".")), float(vertex.attrib["Y"].replace(",", "."))
