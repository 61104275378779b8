"""The images of a TIFF, in their true colours."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF

from stainsight.core.arrays import Array, check_size
from stainsight.core.errors import StainsightError
from stainsight.core.image import LazyImage
from stainsight.io.decoders.openslides import openslide_pixels, openslide_vendor
from stainsight.io.decoders.profiles import srgb_field, srgb_from_inks, srgb_levels
from stainsight.io.decoders.scans import LARGEST_FIELD, Pixels, Scan, check_slide_size
from stainsight.io.decoders.tiff_levels import JPEG_2000, check_complete, tiff_pyramid
from stainsight.io.decoders.tiff_metadata import pixel_sizes

_PLAIN = (
    *(PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE),
    *(PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED),
)
_CONVERTING_CODECS = (COMPRESSION.JPEG, *JPEG_2000)  # which give RGB for YCbCr


def is_tiff(path: Path) -> bool:
    """Content decides, not name."""
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def check_header(tiff: Any) -> None:
    """Refuse a TIFF whose images cannot even be listed."""
    if not len(tiff.pages):
        raise StainsightError("The file is damaged or truncated: it holds no image.")
    check_slide_size(tiff.pages.first.imagelength, tiff.pages.first.imagewidth)


def tiff_scans(tiff: Any) -> list[Scan]:
    """Every image of an open TIFF. Of Aperio's only the first, since the rest are never tissue."""
    check_header(tiff)
    scans = []
    for series, size in zip(tiff.series, pixel_sizes(tiff), strict=True):
        page, shape = series.keyframe, series_shape(series)
        pyramid = page.is_tiled and len(series.levels) > 1
        scan = Scan(
            shape,
            partial(_colours, tiff, series),
            size,
            series.name,
            is_slide=bool(pyramid or page.is_svs or math.prod(shape) > LARGEST_FIELD),
            tiled=page.is_tiled,
            colour=series.size >= 3 * math.prod(shape) or page.photometric == PHOTOMETRIC.PALETTE,
        )
        scans.append(scan)
    return scans[:1] if tiff.pages.first.is_svs else scans


def series_shape(series: Any) -> tuple[int, int]:
    """Rows and columns. A series that was saved with any shape may not name those axes."""
    if not {"X", "Y"} <= set(series.axes):
        return series.keyframe.imagelength, series.keyframe.imagewidth
    return series.shape[series.axes.index("Y")], series.shape[series.axes.index("X")]


def level_pages(tiff: Any, series: Any) -> list[list[Any]]:
    """Each level's pages. Aperio's thumbnail, label and macro are its pages with no tiles."""
    if series.keyframe.is_svs and series.keyframe.is_tiled:
        return [[page] for page in tiff.pages if page.is_tiled]
    return [list(level) for level in series.levels]


def stored_values(series: Any) -> Array:
    """A whole series as stored, channels last."""
    height, width = series_shape(series)
    check_size(height, width)
    if series.size > 4 * height * width:
        raise StainsightError(f"It is a stack of shape {series.shape}. Save one plane.")
    check_complete(list(series))
    pixels = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
    return pixels.reshape(height, width, -1)


def colour_table(page: Any) -> Array:
    """A palette's (red, green, blue) for each value."""
    if np.ndim(page.colormap) != 2 or page.colormap.shape[1] < 2**page.bitspersample:
        raise StainsightError("The file is damaged: its palette does not fit its pixels.")
    return page.colormap.T


def _colours(tiff: Any, series: Any) -> Pixels:
    page, path = series.keyframe, Path(tiff.filehandle.path)
    levels, area = level_pages(tiff, series), math.prod(series_shape(series))
    check_slide_size(*series_shape(series))
    for pages in levels:
        check_complete(pages)
    converted = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _CONVERTING_CODECS
    if page.photometric not in _PLAIN and not converted:
        if page.is_tiled and page.offset == tiff.pages.first.offset and openslide_vendor(path):
            return openslide_pixels(path)
        return srgb_field(_by_libtiff(path, page), page.iccprofile)
    # Reading tiles ourselves is quicker than OpenSlide, which also misses OME pyramids and 16 bits.
    if page.is_svs and page.is_tiled and page.compression != COMPRESSION.JPEG:
        return openslide_pixels(path)
    if page.is_tiled or area > LARGEST_FIELD or page.compression in JPEG_2000:
        readers = tiff_pyramid(levels)
        shortcuts = [image for reader in readers for image in reader.reduced()]
        stored = [_lazy_rgb(reader.image(), page) for reader in readers]
        return srgb_levels(Pixels(stored, shortcuts), page.iccprofile)
    return srgb_field(_as_rgb(stored_values(series), page), page.iccprofile)


def _as_rgb(values: Array, page: Any) -> Array:
    if page.photometric == PHOTOMETRIC.PALETTE:
        return colour_table(page)[values[..., 0].astype(np.intp)]
    if page.photometric == PHOTOMETRIC.SEPARATED:
        if values.shape[2] != 4 or values.dtype.kind != "u":
            raise NotImplementedError("inks other than CMYK in whole numbers")
        inks = values >> 8 * (values.itemsize - 1)
        return srgb_from_inks(inks.astype(np.uint8), page.iccprofile)
    # A fourth sample is opacity only if the file says so.
    return values[..., :3] if page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,) else values


def _lazy_rgb(level: LazyImage, page: Any) -> LazyImage:
    probe = _as_rgb(np.zeros((1, 1, level.shape[2]), level.dtype), page)
    shape = (*level.shape[:2], probe.shape[2])
    return replace(
        level, shape=shape, dtype=probe.dtype, read=lambda *box: _as_rgb(level.read(*box), page)
    )


def _by_libtiff(path: Path, page: Any) -> Array:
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
    down, across = (-1 if orientation in own else 1 for own in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return rgba[::down, ::across, :3]
