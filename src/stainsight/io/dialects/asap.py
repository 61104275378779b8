"""ASAP's XML, in and out."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import shapely

from stainsight.io.atomic import write_bytes
from stainsight.io.dialects.colours import hex_colour
from stainsight.io.dialects.vertex_xml import vertices
from stainsight.regions.annotations import UNCLASSIFIED, Outline, class_from_title, with_holes
from stainsight.regions.shapes import ShapeBuilder, single_ring

_AREAS = ("polygon", "spline", "rectangle")
_HOLES = ("exclusion", "_2")  # CAMELYON's convention; ASAP itself has no holes
_NO_GROUP = "None"
_DEFAULT_COLOUR = "#f4fa58"
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def is_asap(root: Element) -> bool:
    """Whether parsed XML is in this dialect."""
    return root.tag == "ASAP_Annotations"


def parse_asap(root: Element) -> list[Outline]:
    """Read outlines, with groups as classes. Splines are joined straight, as in ASAP's masks."""
    colours = {group.get("Name"): group.get("Color") for group in root.iter("Group")}
    outlines, holes, builder = [], [], ShapeBuilder()
    for annotation in root.iter("Annotation"):
        if annotation.get("Type", "polygon").strip().lower() not in _AREAS:
            continue
        area = builder.polygon(vertices(annotation))
        group, title = annotation.get("PartOfGroup", ""), annotation.get("Name", "")
        colour = hex_colour(colours.get(group) or annotation.get("Color"))
        if group.strip().lower() in _HOLES:
            holes.append(area)
        elif group.strip() in ("", _NO_GROUP):
            outlines.append(Outline(class_from_title(title), area, title, colour))
        else:
            outlines.append(Outline(group.strip(), area, title, colour))
    return with_holes(outlines, holes)


def write_asap(path: str | Path, outlines: Sequence[Outline], *, overwrite: bool = False) -> None:
    """Write a polygon for each part of each outline, in level 0's pixels, and a group a class.

    A hole is joined to its polygon by a cut of no width. ASAP's areas and masks then leave it out,
    and a region of another class may fill it, which a group of exclusions would not allow.
    """
    root = Element("ASAP_Annotations")
    annotations, groups = SubElement(root, "Annotations"), {}
    for outline in outlines:
        group, colour = _group_name(outline.name), outline.colour or _DEFAULT_COLOUR
        groups[group] = colour
        for polygon in shapely.get_parts(outline.geometry):
            title = _NOT_IN_XML.sub(" ", outline.title) or f"Annotation {len(annotations)}"
            annotation = SubElement(
                annotations,
                "Annotation",
                Name=title,
                Type="Polygon",
                PartOfGroup=group,
                Color=colour,
            )
            coordinates = SubElement(annotation, "Coordinates")
            for order, (x, y) in enumerate(single_ring(polygon).tolist()):
                SubElement(coordinates, "Coordinate", Order=str(order), X=repr(x), Y=repr(y))
    listed = SubElement(root, "AnnotationGroups")
    for group, colour in groups.items():
        element = SubElement(listed, "Group", Name=group, PartOfGroup=_NO_GROUP, Color=colour)
        SubElement(element, "Attributes")
    indent(root, "\t")
    write_bytes(path, tostring(root, "utf-8", xml_declaration=True), overwrite=overwrite)


def _group_name(name: str) -> str:
    """A class must not take a name that readers give another meaning."""
    name = _NOT_IN_XML.sub(" ", name).strip() or UNCLASSIFIED
    return f"{name} (class)" if name.lower() in _HOLES or name == _NO_GROUP else name
