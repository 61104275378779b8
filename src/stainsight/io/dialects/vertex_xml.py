"""Parsing XML that is mostly vertices, without making an element of each."""

import math
from array import array
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.regions.shapes import check_vertices

MAX_ELEMENTS = 1_000_000
_VERTEX_TAGS = ("Coordinate", "Vertex", "V")  # ASAP's, ImageScope's and HALO's


class _Node(Element):
    """An element that holds the order, x and y of each vertex directly inside it."""

    numbers: "array[float] | None" = None


def parse_vertex_xml(data: bytes) -> Element:
    """Parse to the root element, refusing a file as soon as it goes over a limit."""
    # Counting the usual spelling refuses most such files at once.
    check_vertices(sum(data.count(f"<{tag} ".encode()) for tag in _VERTEX_TAGS))
    parser = DefusedXMLParser(target=_Builder())
    try:
        parser.feed(data)
        return parser.close()
    except DefusedXmlException:
        message = "The XML declares entities, which no annotation file needs."
        raise StainsightError(message) from None
    except ParseError as error:
        raise StainsightError(f"The XML is malformed: {error}.") from error


def vertices(element: Element) -> Array:
    """Gather the (x, y) of the vertices anywhere inside an element, in their stated order."""
    runs = [node.numbers for node in element.iter() if isinstance(node, _Node) and node.numbers]
    rows = np.concatenate([np.empty(0), *runs]).reshape(-1, 3)
    return rows[np.argsort(rows[:, 0], kind="stable"), 1:]


class _Builder:
    def __init__(self) -> None:
        self._tree = TreeBuilder(element_factory=_Node)
        self._open: list[Element] = []
        self._vertices = self._elements = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        parent = self._open[-1] if self._open else None
        if tag in _VERTEX_TAGS and isinstance(parent, _Node):
            self._add_vertex(parent, attributes)
            self._open.append(parent)
            return
        self._elements += 1
        if self._elements > MAX_ELEMENTS:
            raise StainsightError(f"The XML is over the limit of {MAX_ELEMENTS:,} elements.")
        self._open.append(self._tree.start(tag, attributes))

    def end(self, tag: str) -> None:
        if self._open.pop().tag == tag:
            self._tree.end(tag)

    def close(self) -> Element:
        return self._tree.close()

    def _add_vertex(self, parent: _Node, attributes: dict[str, str]) -> None:
        self._vertices += 1
        check_vertices(self._vertices)
        if parent.numbers is None:
            parent.numbers = array("d")
        order = float(attributes.get("Order", math.inf))
        # Some locales write decimal commas.
        x, y = attributes["X"].replace(",", "."), attributes["Y"].replace(",", ".")
        parent.numbers.extend((order, float(x), float(y)))
