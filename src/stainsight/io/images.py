"""Reading PNG, JPEG and TIFF images whole."""

import math
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import imagecodecs
import numpy as np
import tifffile
from defusedxml.ElementTree import fromstring
from PIL import JpegImagePlugin, PngImagePlugin

from stainsight.core.arrays import Array, check_size, to_rgb
from stainsight.core.errors import StainsightError
from stainsight.core.grid import MPP_RANGE, credible_mpp
from stainsight.io.failures import decoding

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_MICRONS_IN = {2: 25_400, 3: 10_000, 4: 1000, 5: 1}  # TIFF's resolution units
_OME_UNITS = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "mm": 1e3}


def read_image(path: str | Path) -> Array:
    """Read a PNG, JPEG or TIFF of any bit depth and layout as (H, W, 3) uint8."""
    with decoding(path):
        if (picture := open_picture(path)) is None:
            with tifffile.TiffFile(path) as tiff:
                return to_rgb(_tiff_colours(tiff))
        with picture:
            if picture.format == "JPEG":
                return to_rgb(np.array(picture if picture.mode == "L" else picture.convert("RGB")))
            picture.verify()
        # Pillow would cut 16-bit colour to its top 8 bits.
        return to_rgb(imagecodecs.png_decode(Path(path).read_bytes()))


def read_mpp(path: str | Path) -> float | None:
    """The µm/px that a PNG, JPEG or TIFF records, if it is a microscope's."""
    with decoding(path):
        if (picture := open_picture(path)) is None:
            with tifffile.TiffFile(path) as tiff:
                return tiff_mpp(tiff)
        with picture:
            dpi = picture.info.get("dpi", (0,))[0]
        return credible_mpp(_MICRONS_IN[2] / float(dpi)) if dpi else None


def tiff_mpp(tiff: tifffile.TiffFile) -> float | None:
    """From OME or ImageJ metadata, else the resolution tags."""
    if tiff.is_ome:
        try:
            pixels = fromstring(tiff.ome_metadata).find(".//{*}Pixels[@PhysicalSizeX]")
        except ParseError:
            pixels = None
        if pixels is not None and pixels.get("PhysicalSizeXUnit", "µm") in _OME_UNITS:
            unit = _OME_UNITS[pixels.get("PhysicalSizeXUnit", "µm")]
            return credible_mpp(float(pixels.get("PhysicalSizeX")) * unit, MPP_RANGE[1])
    page = tiff.pages.first
    if page.is_svs:
        recorded = re.search(r"\|\s*MPP\s*=\s*([0-9]*[.,]?[0-9]+)", page.description)
        return credible_mpp(float(recorded[1].replace(",", "."))) if recorded else None
    microns = _MICRONS_IN.get(page.resolutionunit)
    if (tiff.imagej_metadata or {}).get("unit") in ("micron", "um", "µm", "\\u00B5m"):
        microns = 1
    return credible_mpp(microns / page.resolution[0]) if microns and page.resolution[0] else None


def open_picture(path: str | Path) -> Any:
    """A PNG or JPEG with only its header read, or None for a TIFF. Content decides, not name."""
    with Path(path).open("rb") as file:
        start = file.read(4)
    if start[:2] in (b"II", b"MM"):
        return None
    # Not `Image.open`, whose limit on size is a global setting.
    if start == b"\x89PNG":
        picture: Any = PngImagePlugin.PngImageFile(path)
    elif start[:2] == b"\xff\xd8":
        picture = JpegImagePlugin.JpegImageFile(path)
    else:
        raise StainsightError("This is not a PNG, JPEG or TIFF image, or a slide.")
    try:
        check_size(picture.height, picture.width)
    except StainsightError:
        picture.close()
        raise
    return picture


def tiff_pixels(tiff: tifffile.TiffFile) -> Array:
    """The first series as stored, channels last."""
    series = tiff.series[0]
    height, width = (series.shape[series.axes.index(axis)] for axis in "YX")
    check_size(height, width)
    if series.size > 4 * height * width:
        raise StainsightError(f"It is a stack of shape {series.shape}. Save one plane.")
    check_complete(series, tiff.filehandle.size)
    pixels = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
    if not pixels.size:
        raise StainsightError("The file is damaged: its pixels are of no known type.")
    return pixels.reshape(height, width, -1)


def check_complete(pages: Any, file_size: int) -> None:
    """Refuse a TIFF that ends before its pixels do."""
    for page in pages:
        expected = math.prod(page.keyframe.chunked)
        if len(page.dataoffsets) != expected or len(page.databytecounts) != expected:
            raise StainsightError("The file is damaged: its list of tiles does not fit its size.")
        ends = np.add(page.dataoffsets, page.databytecounts)
        if (ends > file_size).any():
            x, y = segment_position(page.keyframe, int(np.argmax(ends > file_size)))
            raise StainsightError(f"The file is truncated: pixels from x={x}, y={y} are missing.")


def segment_position(page: Any, index: int) -> tuple[int, int]:
    """The (x, y) of a TIFF page's tile or strip."""
    height, width = segment_shape(page)
    across, down = -(-page.imagewidth // width), -(-page.imagelength // height)
    return index % across * width, index // across % down * height


def segment_shape(page: Any) -> tuple[int, int]:
    """The height and width of a TIFF page's tiles or strips."""
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip or page.imagelength, page.imagewidth


def _tiff_colours(tiff: tifffile.TiffFile) -> Array:
    page, pixels = tiff.pages.first, tiff_pixels(tiff)
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
        return page.colormap.T[pixels[..., 0]]
    if page.photometric == tifffile.PHOTOMETRIC.SEPARATED:
        ink = pixels / np.float32(np.iinfo(pixels.dtype).max)
        return (1 - ink[..., :3]) * (1 - ink[..., 3:])
    return pixels[..., 0] if pixels.shape[2] < 3 else pixels
