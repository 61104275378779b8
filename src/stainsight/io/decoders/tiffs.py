"""The images of a TIFF, in their true colours and at the scale that it records."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import imagecodecs
import numpy as np
from defusedxml.ElementTree import fromstring
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage, TiffPageSeries

from stainsight.core.arrays import Array, check_size
from stainsight.core.errors import StainsightError
from stainsight.core.grid import MPP_RANGE
from stainsight.core.image import LazyImage
from stainsight.io.decoders.openslides import openslide_pixels, openslide_vendor
from stainsight.io.decoders.profiles import srgb_field, srgb_from_inks, srgb_levels
from stainsight.io.decoders.scale import MICRONS_IN_INCH, PixelSize, microns_in, pixel_size
from stainsight.io.decoders.scans import LARGEST_FIELD, Pixels, Scan, check_slide_size
from stainsight.io.decoders.tiff_levels import JPEG_2000, check_complete, tiff_pyramid

_PLAIN = (
    *(PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE),
    *(PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED),
)
_CONVERTING_CODECS = (COMPRESSION.JPEG, *JPEG_2000)  # which give RGB for YCbCr

_MICRONS_IN_RESOLUTION_UNIT = {2: MICRONS_IN_INCH, 3: 10_000, 4: 1000, 5: 1}


def is_tiff(path: Path) -> bool:
    """Whether a file's content is TIFF, whatever its name."""
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def check_header(tiff: TiffFile) -> None:
    """Refuse a TIFF whose images cannot even be listed."""
    if not len(tiff.pages):
        raise StainsightError("The file is damaged or truncated: it holds no image.")
    check_slide_size(tiff.pages.first.imagelength, tiff.pages.first.imagewidth)


def tiff_scans(tiff: TiffFile) -> list[Scan]:
    """List the images of an open TIFF; of Aperio's only the first, as the rest are no tissue."""
    check_header(tiff)
    scans = []
    for series, size in zip(tiff.series, _pixel_sizes(tiff), strict=True):
        page, shape = series.keyframe, series_shape(series)
        pyramid = page.is_tiled and len(series.levels) > 1
        scan = Scan(
            shape,
            partial(_read_colours, tiff, series),
            size,
            series.name,
            is_slide=bool(pyramid or page.is_svs or math.prod(shape) > LARGEST_FIELD),
            tiled=page.is_tiled,
            colour=series.size >= 3 * math.prod(shape) or page.photometric == PHOTOMETRIC.PALETTE,
        )
        scans.append(scan)
    return scans[:1] if tiff.pages.first.is_svs else scans


def series_shape(series: TiffPageSeries) -> tuple[int, int]:
    """Count rows and columns. A series that was saved with any shape may not name those axes."""
    if not {"X", "Y"} <= set(series.axes):
        return series.keyframe.imagelength, series.keyframe.imagewidth
    return series.shape[series.axes.index("Y")], series.shape[series.axes.index("X")]


def level_pages(tiff: TiffFile, series: TiffPageSeries) -> list[list[TiffPage]]:
    """List each level's pages. Aperio's thumbnail, label and macro are its pages with no tiles."""
    if series.keyframe.is_svs and series.keyframe.is_tiled:
        return [[page] for page in tiff.pages if page.is_tiled]
    return [list(level) for level in series.levels]


def stored_values(series: TiffPageSeries) -> Array:
    """Read a whole series as stored, channels last."""
    height, width = series_shape(series)
    check_size(height, width)
    if series.size > 4 * height * width:
        raise StainsightError(f"It is a stack of shape {series.shape}. Save one plane.")
    check_complete(list(series))
    pixels = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
    return pixels.reshape(height, width, -1)


def colour_table(page: TiffPage) -> Array:
    """Read a palette's (red, green, blue) for each value."""
    if np.ndim(page.colormap) != 2 or page.colormap.shape[1] < 2**page.bitspersample:
        raise StainsightError("The file is damaged: its palette does not fit its pixels.")
    return page.colormap.T


def _read_colours(tiff: TiffFile, series: TiffPageSeries) -> Pixels:
    page, path = series.keyframe, Path(tiff.filehandle.path)
    levels, area = level_pages(tiff, series), math.prod(series_shape(series))
    check_slide_size(*series_shape(series))
    for pages in levels:
        check_complete(pages)
    converted = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _CONVERTING_CODECS
    if page.photometric not in _PLAIN and not converted:
        if page.is_tiled and page.offset == tiff.pages.first.offset and openslide_vendor(path):
            return openslide_pixels(path)
        return srgb_field(_read_by_libtiff(path, page), page.iccprofile)
    # Reading tiles ourselves is quicker than OpenSlide, which also misses OME pyramids and 16 bits.
    if page.is_svs and page.is_tiled and page.compression != COMPRESSION.JPEG:
        return openslide_pixels(path)
    if page.is_tiled or area > LARGEST_FIELD or page.compression in JPEG_2000:
        readers = tiff_pyramid(levels)
        shortcuts = [image for reader in readers for image in reader.reduced()]
        stored = [_lazy_rgb(reader.image(), page) for reader in readers]
        return srgb_levels(Pixels(stored, shortcuts), page.iccprofile)
    return srgb_field(_as_rgb(stored_values(series), page), page.iccprofile)


def _as_rgb(values: Array, page: TiffPage) -> Array:
    if page.photometric == PHOTOMETRIC.PALETTE:
        return colour_table(page)[values[..., 0].astype(np.intp)]
    if page.photometric == PHOTOMETRIC.SEPARATED:
        if values.shape[2] != 4 or values.dtype.kind != "u":
            raise NotImplementedError("inks other than CMYK in whole numbers")
        inks = values >> 8 * (values.itemsize - 1)
        return srgb_from_inks(inks.astype(np.uint8), page.iccprofile)
    # A fourth sample is opacity only if the file says so.
    return values[..., :3] if page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,) else values


def _lazy_rgb(level: LazyImage, page: TiffPage) -> LazyImage:
    probe = _as_rgb(np.zeros((1, 1, level.shape[2]), level.dtype), page)
    shape = (*level.shape[:2], probe.shape[2])
    return replace(
        level, shape=shape, dtype=probe.dtype, read=lambda *box: _as_rgb(level.read(*box), page)
    )


def _read_by_libtiff(path: Path, page: TiffPage) -> Array:
    """YCbCr, L*a*b* and the like, as RGB."""
    check_size(page.imagelength, page.imagewidth)
    if page.photometric not in (PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB):
        raise NotImplementedError(f"colours of kind {getattr(page.photometric, 'name', '?')}")
    if page.compression != COMPRESSION.OJPEG:  # libtiff would make up what it cannot unpack
        for data, _ in page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts):
            TIFF.DECOMPRESSORS[page.compression](data or b"")
    rgba = imagecodecs.tiff_decode(path.read_bytes(), page.index, asrgb=True)
    # Undo the mirroring that libtiff does for the orientation tag, which no other reader applies.
    orientation = page.tags.valueof("Orientation", 1)
    down, across = (
        -1 if orientation in mirrored else 1 for mirrored in ((3, 4, 7, 8), (2, 3, 6, 7))
    )
    return rgba[::down, ::across, :3]


def _pixel_sizes(tiff: TiffFile) -> list[PixelSize | None]:
    """One for each series."""
    unused, sizes = _ome_images(tiff), []
    for series in tiff.series:
        # tifffile keeps the order of the images, but skips those with no pixels here.
        image = next(
            (listed for listed in unused if (listed.get("Name") or "") == series.name), None
        )
        pixels = None if image is None else image.find("{*}Pixels[@PhysicalSizeX]")
        if image is not None:
            unused.remove(image)
        if pixels is not None and microns_in(pixels.get("PhysicalSizeXUnit", "µm")):
            sizes.append(_from_ome(pixels))
        else:
            sizes.append(_from_tags(tiff, series.keyframe))
    return sizes


def _ome_images(tiff: TiffFile) -> list[Element]:
    with suppress(ParseError):
        return fromstring(tiff.ome_metadata).findall("{*}Image") if tiff.is_ome else []
    return []


def _from_ome(pixels: Element) -> PixelSize | None:
    across, down = (
        _parse_number(pixels.get(f"PhysicalSize{axis}", ""))
        * (microns_in(pixels.get(f"PhysicalSize{axis}Unit", "µm")) or 0)
        for axis in "XY"
    )
    return pixel_size(across, down, MPP_RANGE[1])


def _from_tags(tiff: TiffFile, page: TiffPage) -> PixelSize | None:
    if page.is_svs:
        stated = re.search(r"\|\s*MPP\s*=([^|]*)", page.description)
        return pixel_size(_parse_number(stated[1]), 0) if stated else None
    imagej = tiff.imagej_metadata or {}
    across = microns_in(str(imagej.get("unit", "")))
    across = across or _MICRONS_IN_RESOLUTION_UNIT.get(page.resolutionunit, 0)
    down = microns_in(str(imagej.get("yunit", ""))) or across
    x, y = page.resolution
    return pixel_size(across / x, down / y) if x and y else None


def _parse_number(text: str) -> float:
    """0 for anything else. Some locales write decimal commas."""
    with suppress(ValueError):
        return float(text.replace(",", "."))
    return 0
