"""Scanners' formats, through OpenSlide."""

from functools import partial
from pathlib import Path

import numpy as np
import openslide

from stainsight.core.arrays import Array
from stainsight.core.image import LazyImage
from stainsight.io.decoders.profiles import srgb_levels
from stainsight.io.decoders.scale import pixel_size
from stainsight.io.decoders.scans import Pixels, Scan
from stainsight.io.failures import tile_error

_PROBE = 256  # the side of the squares in which a corrupt tile is looked for


def openslide_vendor(path: Path) -> str | None:
    """Name the file's format, if OpenSlide knows it."""
    return openslide.OpenSlide.detect_format(path)


def openslide_scan(path: Path) -> Scan:
    """Describe the one image on which OpenSlide lays all of a slide's scanned regions."""
    file = _OpenSlideFile(path)
    size = pixel_size(*(file.number(f"mpp-{axis}") for axis in "xy"))
    return Scan(file.shape, file.pixels, size, is_slide=True, tiled=True)


def openslide_pixels(path: Path) -> Pixels:
    """Open the levels of a file that OpenSlide knows."""
    return _OpenSlideFile(path).pixels()


class _OpenSlideFile:
    def __init__(self, path: Path) -> None:
        self._path, self._handle = path, openslide.OpenSlide(path)
        self._downsamples = self._handle.level_downsamples
        self.shape = self._handle.dimensions[::-1]

    def number(self, name: str) -> float:
        return float(self._handle.properties.get(f"openslide.{name}", 0))

    def pixels(self) -> Pixels:
        levels = [
            LazyImage((height, width, 4), np.dtype(np.uint8), partial(self._read, level))
            for level, (width, height) in enumerate(self._handle.level_dimensions)
        ]
        origin = self.number("bounds-y"), self.number("bounds-x")
        profile = self._handle.read_region((0, 0), 0, (0, 0)).info.get("icc_profile")
        return srgb_levels(Pixels(levels, scan_origin=origin), profile)

    def _read(self, level: int, top: int, bottom: int, left: int, right: int) -> Array:
        try:
            return self._region(self._handle, level, top, bottom, left, right)
        except openslide.OpenSlideError:
            # One error spoils a handle for good, and it may have been another thread's.
            self._handle = openslide.OpenSlide(self._path)
        with openslide.OpenSlide(self._path) as fresh:
            for y in range(top - top % _PROBE, bottom, _PROBE):
                for x in range(left - left % _PROBE, right, _PROBE):
                    rows = max(y, top), min(y + _PROBE, bottom)
                    try:
                        self._region(fresh, level, *rows, max(x, left), min(x + _PROBE, right))
                    except openslide.OpenSlideError as error:
                        scale = self._downsamples[level]
                        place = int(x * scale), int(y * scale)
                        raise tile_error(self._path, *place, error) from error
            return self._region(fresh, level, top, bottom, left, right)

    def _region(
        self, handle: openslide.OpenSlide, level: int, top: int, bottom: int, left: int, right: int
    ) -> Array:
        corner = round(left * self._downsamples[level]), round(top * self._downsamples[level])
        return np.asarray(handle.read_region(corner, level, (right - left, bottom - top)))
