"""Opening slides: OpenSlide's formats, and pyramidal and OME-TIFF."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openslide
import tifffile

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import credible_mpp
from stainsight.core.image import LazyImage, Slide
from stainsight.io import images
from stainsight.io.failures import decoding
from stainsight.io.tiff_levels import TiffLevel, corrupt_tile, tiff_levels

VENDOR_SUFFIXES = (
    *(".svs", ".ndpi", ".scn", ".mrxs", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".dcm"),
    *(".btf", ".tf2", ".tf8"),
)
MAX_SLIDE_PIXELS = 2**37
_LARGEST_FIELD = 8192**2


def open_image(path: str | Path, scan: int | None = None) -> Slide:
    """Open a slide or any image lazily, with its µm/px. Labels and macro images are never read."""
    file = Path(path).absolute()
    with decoding(path):
        slide = _open(file)
        _check_slide_size(*slide.grid.shape)
        slide.reopen = partial(open_image, file, scan)
        return slide


def is_slide(path: str | Path) -> bool:
    """Whether a file is a scanner's, a pyramid or a huge TIFF, and not a plain field."""
    if Path(path).suffix.lower() in VENDOR_SUFFIXES:
        return True
    with decoding(path):
        if not _is_tiff(Path(path)):
            return False
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            huge = page.imagelength * page.imagewidth > _LARGEST_FIELD
            return bool(huge or (page.is_tiled and len(tiff_levels(tiff)) > 1) or page.is_svs)


def load_image(path: str | Path, scan: int | None = None) -> tuple[Array | Slide, float | None]:
    """A field in memory or a lazy slide, as the file calls for, and its µm/px."""
    if is_slide(path):
        slide = open_image(path, scan)
        return slide, slide.mpp
    return images.read_image(path), images.read_mpp(path)


def file_mpp(path: str | Path, scan: int | None = None) -> float | None:
    """The µm/px of a field or slide, with no pixel read."""
    return open_image(path, scan).mpp if is_slide(path) else images.read_mpp(path)


def _open(path: Path) -> Slide:
    vendor = openslide.OpenSlide.detect_format(path)
    if _is_tiff(path) and vendor in (None, "generic-tiff", "aperio"):
        # Reading these directly is quicker, and OpenSlide misses OME pyramids and 16 bits.
        with tifffile.TiffFile(path) as tiff:
            page, levels = tiff.pages.first, tiff_levels(tiff)
            _check_slide_size(page.imagelength, page.imagewidth)
            for pages in levels:
                images.check_complete(pages, tiff.filehandle.size)
            if vendor != "aperio" or page.compression == tifffile.COMPRESSION.JPEG:
                vendor = None
            if vendor is None and (
                page.is_tiled or page.imagelength * page.imagewidth > _LARGEST_FIELD
            ):
                readers = [TiffLevel(path, pages) for pages in levels]
                shortcuts = [image for reader in readers for image in reader.reduced()]
                stored = [reader.image() for reader in readers]
                return Slide(stored, images.tiff_mpp(tiff), path=path, shortcuts=shortcuts)
    if vendor is None:
        return Slide([images.read_image(path)], images.read_mpp(path), path=path)
    return _OpenSlideFile(path).slide()


def _check_slide_size(height: int, width: int) -> None:
    if height * width > MAX_SLIDE_PIXELS:
        raise StainsightError(f"The slide is over the limit of {MAX_SLIDE_PIXELS:,} pixels.")


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class _OpenSlideFile:
    _PROBE = 256

    def __init__(self, path: Path) -> None:
        self._path, self._handle = path, openslide.OpenSlide(path)
        self._downsamples = self._handle.level_downsamples

    def slide(self) -> Slide:
        properties = self._handle.properties
        mpp = float(properties.get(openslide.PROPERTY_NAME_MPP_X, 0))
        x, y = (float(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        levels = [
            LazyImage((height, width, 4), np.dtype(np.uint8), partial(self._read, level))
            for level, (width, height) in enumerate(self._handle.level_dimensions)
        ]
        return Slide(levels, credible_mpp(mpp), path=self._path, scan_origin=(y, x))

    def _read(self, level: int, top: int, bottom: int, left: int, right: int) -> Array:
        try:
            return self._region(self._handle, level, top, bottom, left, right)
        except openslide.OpenSlideError:
            # One error spoils a handle for good, and it may have been another thread's.
            self._handle = openslide.OpenSlide(self._path)
        with openslide.OpenSlide(self._path) as own:
            for y in range(top - top % self._PROBE, bottom, self._PROBE):
                for x in range(left - left % self._PROBE, right, self._PROBE):
                    box = (
                        max(y, top),
                        min(y + self._PROBE, bottom),
                        max(x, left),
                        min(x + self._PROBE, right),
                    )
                    try:
                        self._region(own, level, *box)
                    except openslide.OpenSlideError as error:
                        scale = self._downsamples[level]
                        raise corrupt_tile(
                            self._path, int(x * scale), int(y * scale), error
                        ) from error
            return self._region(own, level, top, bottom, left, right)

    def _region(
        self, handle: Any, level: int, top: int, bottom: int, left: int, right: int
    ) -> Array:
        corner = round(left * self._downsamples[level]), round(top * self._downsamples[level])
        return np.asarray(handle.read_region(corner, level, (right - left, bottom - top)))
