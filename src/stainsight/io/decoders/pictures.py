"""PNG, JPEG and the other formats that Pillow knows by their content."""

from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from stainsight.core.arrays import Array, check_size
from stainsight.core.errors import StainsightError
from stainsight.io.decoders.profiles import srgb_field, srgb_from_inks
from stainsight.io.decoders.scale import MICRONS_IN_INCH, pixel_size
from stainsight.io.decoders.scans import Pixels, Scan

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "JPEG2000", "PPM")
# Pillow's limit on a chunk is 1 MB, and only this setting lifts it. Scanners' profiles reach 13 MB.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 2**25)


def open_picture(path: str | Path) -> Image.Image:
    """Open a picture, reading only its header."""
    with Path(path).open("rb") as file:
        start = file.read(16)
    Image.preinit()
    for name in _FORMATS:
        if name not in Image.OPEN:
            Image.init()
        # Not `Image.open`, whose limit on size is a global setting.
        factory, accepts = Image.OPEN[name]
        if accepts and accepts(start):
            picture = factory(path, None)  # type: ignore[arg-type]
            try:
                check_size(picture.height, picture.width)
            except StainsightError:
                picture.close()
                raise
            return picture
    raise StainsightError("This is not a PNG, JPEG, TIFF or other image or slide that can be read.")


def picture_scan(picture: Image.Image, path: Path) -> Scan:
    """Describe the one image of an open picture."""
    sides = [MICRONS_IN_INCH / float(dpi) if dpi else 0 for dpi in picture.info.get("dpi", (0, 0))]
    size = pixel_size(sides[0], sides[1])
    colour = Image.getmodebase(picture.mode) != "L"
    return Scan(picture.size[::-1], partial(_read_colours, picture, path), size, colour=colour)


def is_lossy(picture: Image.Image, path: Path) -> bool:
    """Whether a picture is a JPEG, or a WebP whose pixels are not in its lossless chunk."""
    if picture.format == "WEBP":
        return b"VP8L" not in path.read_bytes()
    return picture.format in ("JPEG", "MPO")


def full_depth(picture: Image.Image, path: Path) -> Array:
    """Read the stored values. Pillow would cut 16-bit colour to its top 8 bits."""
    if picture.mode in ("RGB", "RGBA") and picture.format == "PNG":
        picture.verify()
        return imagecodecs.png_decode(path.read_bytes())
    if picture.mode in ("RGB", "RGBA") and picture.format == "JPEG2000":
        return imagecodecs.jpeg2k_decode(path.read_bytes())
    return np.array(picture)


def _read_colours(picture: Image.Image, path: Path) -> Pixels:
    profile = picture.info.get("icc_profile")
    if picture.mode == "CMYK":
        return Pixels([srgb_from_inks(np.asarray(picture), profile)])
    if picture.mode in ("P", "PA"):
        return srgb_field(np.array(picture.convert("RGBA")), profile)
    return srgb_field(full_depth(picture, path), profile)
