"""The size of a TIFF's pixels, from OME, Aperio's or ImageJ's metadata, or the resolution tags."""

import re
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from stainsight.core.grid import MPP_RANGE
from stainsight.io.decoders.scale import MICRONS_IN_INCH, PixelSize, microns_in, pixel_size

_MICRONS_IN_RESOLUTION_UNIT = {2: MICRONS_IN_INCH, 3: 10_000, 4: 1000, 5: 1}


def pixel_sizes(tiff: Any) -> list[PixelSize | None]:
    """One for each series."""
    unused, sizes = _ome_images(tiff), []
    for series in tiff.series:
        # tifffile keeps the order of the images, but skips those with no pixels here.
        image = next((own for own in unused if (own.get("Name") or "") == series.name), None)
        pixels = None if image is None else image.find("{*}Pixels[@PhysicalSizeX]")
        if image is not None:
            unused.remove(image)
        stated = pixels is not None and microns_in(pixels.get("PhysicalSizeXUnit", "µm"))
        sizes.append(_from_ome(pixels) if stated else _from_tags(tiff, series.keyframe))
    return sizes


def _ome_images(tiff: Any) -> list[Element]:
    with suppress(ParseError):
        return fromstring(tiff.ome_metadata).findall("{*}Image") if tiff.is_ome else []
    return []


def _from_ome(pixels: Any) -> PixelSize | None:
    across, down = (
        _number(pixels.get(f"PhysicalSize{axis}", ""))
        * (microns_in(pixels.get(f"PhysicalSize{axis}Unit", "µm")) or 0)
        for axis in "XY"
    )
    return pixel_size(across, down, MPP_RANGE[1])


def _from_tags(tiff: Any, page: Any) -> PixelSize | None:
    if page.is_svs:
        stated = re.search(r"\|\s*MPP\s*=([^|]*)", page.description)
        return pixel_size(_number(stated[1]), 0) if stated else None
    imagej = tiff.imagej_metadata or {}
    across = microns_in(str(imagej.get("unit", "")))
    across = across or _MICRONS_IN_RESOLUTION_UNIT.get(page.resolutionunit, 0)
    down = microns_in(str(imagej.get("yunit", ""))) or across
    x, y = page.resolution
    return pixel_size(across / x, down / y) if x and y else None


def _number(text: str) -> float:
    """0 for anything else. Some locales write decimal commas."""
    with suppress(ValueError):
        return float(text.replace(",", "."))
    return 0
