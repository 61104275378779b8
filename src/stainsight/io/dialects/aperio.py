"""The XML of Aperio ImageScope, and HALO's dialect of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from stainsight.core.arrays import Array
from stainsight.io.dialects.colours import hex_colour
from stainsight.io.dialects.vertex_xml import vertices
from stainsight.regions.annotations import UNCLASSIFIED, Outline, class_from_title, with_holes
from stainsight.regions.shapes import ShapeBuilder

_PENS = ("0", "polygon")
_RECTANGLES = ("1", "rectangle")
_ELLIPSES = ("2", "ellipse")
_LINES = ("3", "4", "5", "ruler", "pin", "arrow", "line")
_RESULT_LAYER = "3"  # an algorithm's output, which repeats the regions that it ran on
_JOINING_GAP = 30  # pixels between the ends of two strokes, as in ASAP's reader of this format


@dataclass(frozen=True)
class _Region:
    kind: str
    points: Array
    text: str
    negative: bool


def is_aperio(root: Element) -> bool:
    """Whether parsed XML is in this dialect."""
    return root.tag == "Annotations" and (
        not len(root) or root.find("Annotation/Regions") is not None
    )


def parse_aperio(root: Element) -> list[Outline]:
    """Read each layer's outlines, and cut its negative regions out of them."""
    layers, builder = root.findall("Annotation"), ShapeBuilder()
    drawn = [layer for layer in layers if layer.get("Type") != _RESULT_LAYER]
    return [outline for layer in drawn or layers for outline in _outlines(layer, builder)]


def _outlines(layer: Element, builder: ShapeBuilder) -> list[Outline]:
    regions = _join_strokes(list(_regions(layer)))
    areas = [region for region in regions if not region.negative]
    layer_name, texts = _layer_name(layer), [region.text for region in areas if region.text]
    # In a named layer, a text here and there is a remark and not a class.
    by_text = class_from_title(layer_name) == UNCLASSIFIED or (
        len(set(texts)) > 1 and 2 * len(texts) > len(areas)
    )
    name, colour = layer_name or f"Layer {layer.get('Id', 1)}", _colour(layer)
    outlines = [
        Outline(
            region.text if by_text and region.text else name, _area(region, builder), "", colour
        )
        for region in areas
    ]
    return with_holes(outlines, [_area(region, builder) for region in regions if region.negative])


def _regions(layer: Element) -> Iterator[_Region]:
    for region in layer.iter("Region"):
        kind, points = region.get("Type", "0").strip().lower(), vertices(region)
        if kind not in _LINES and len(points) > 1:
            negative = region.get("NegativeROA", "0").strip().lower() in ("1", "true")
            yield _Region(kind, points, _region_text(region), negative)


def _area(region: _Region, builder: ShapeBuilder) -> shapely.Geometry:
    # Real files give Type 1 to freehand outlines too, so the count of vertices decides.
    if len(region.points) == 2 and region.kind in _ELLIPSES + _RECTANGLES:
        return builder.box(region.points, ellipse=region.kind in _ELLIPSES)
    return builder.polygon(region.points)


def _join_strokes(regions: list[_Region]) -> list[_Region]:
    """A long border is drawn in several strokes, each of which is saved as a region."""
    strokes = [region for region in regions if _is_open(region)]
    ends = np.array([stroke.points[[0, -1]] for stroke in strokes])
    texts, negative = (np.array([getattr(s, key) for s in strokes]) for key in ("text", "negative"))
    free, borders = np.ones(len(strokes), bool), []
    for first, border in enumerate(strokes):
        if not free[first]:
            continue
        free[first], chain = False, [border]
        while _is_open(border):
            alike = (texts == border.text) | (texts == "") | (not border.text)
            options = np.flatnonzero(free & alike & (negative == border.negative))
            # For each option, from either of its ends to either of the border's.
            gaps = np.linalg.norm(ends[options, :, None] - border.points[[0, -1]], axis=-1)
            if not (gaps < _JOINING_GAP).any():
                break
            option, at_its_tail, at_our_tail = np.unravel_index(gaps.argmin(), gaps.shape)
            stroke, free[options[option]] = strokes[options[option]], False
            ours = border.points if at_our_tail else border.points[::-1]
            points = np.vstack([ours, stroke.points[::-1] if at_its_tail else stroke.points])
            border = replace(border, points=points, text=border.text or stroke.text)
            chain.append(stroke)
        # Scripts write whole polygons without their closing side, and two may lie close together.
        whole = _is_open(border) and all(_could_be_whole(stroke) for stroke in chain)
        borders += chain if whole else [border]
    return [region for region in regions if not _is_open(region)] + borders


def _is_open(region: _Region) -> bool:
    gap = np.linalg.norm(region.points[0] - region.points[-1])
    return region.kind in _PENS and bool(gap > _JOINING_GAP)


def _could_be_whole(stroke: _Region) -> bool:
    """Whether the side that would close it is no longer than one that it has."""
    sides = np.linalg.norm(stroke.points - np.roll(stroke.points, 1, axis=0), axis=1)
    return len(sides) > 2 and bool(sides[0] <= sides[1:].max())


def _region_text(region: Element) -> str:
    """Attributes also hold measurements, which are only numbers."""
    attributes = region.findall("Attributes/Attribute")
    words = [item.get("Value", "").strip() or item.get("Name", "").strip() for item in attributes]
    named = (word for word in words if re.search(r"[^\W\d_]{2}", word) and word != "Description")
    return next(named, region.get("Text", "").strip())


def _layer_name(layer: Element) -> str:
    """Unnamed layers often keep their name in an attribute."""
    names = [layer.get("Name", "")]
    for attribute in layer.findall("Attributes/Attribute"):
        name = attribute.get("Name", "")
        names.append(attribute.get("Value", "") if name == "Description" else name)
    return next((name.strip() for name in names if name.strip()), "")


def _colour(layer: Element) -> str | None:
    """Windows packs a colour with red in the lowest byte."""
    packed = layer.get("LineColor", "")
    return (
        hex_colour([int(packed) >> shift & 255 for shift in (0, 8, 16)])
        if packed.isdecimal()
        else None
    )
