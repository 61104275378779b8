"""The levels of a TIFF pyramid, decoded tile by tile."""

import threading
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
import tifffile

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.image import LazyImage
from stainsight.core.threads import map_threads
from stainsight.io.images import segment_shape

# Adobe's marker for a JPEG whose components are RGB, which Aperio's tiles lack.
_NOT_YCBCR = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def tiff_levels(tiff: tifffile.TiffFile) -> list[list[Any]]:
    """Each level's pages. Aperio's thumbnail, label and macro are its pages with no tiles."""
    if tiff.pages.first.is_svs and tiff.pages.first.is_tiled:
        return [[page] for page in tiff.pages if page.is_tiled]
    return [list(level) for level in tiff.series[0].levels]


def corrupt_tile(path: Path, x: int, y: int, reason: object) -> StainsightError:
    """The error for a tile that cannot be decoded."""
    return StainsightError(f"{path}: The tile at x={x}, y={y} is corrupt ({reason}).")


class TiffLevel:
    """One level. Its colours are the samples of one page, or three pages."""

    def __init__(self, path: Path, pages: list[Any]) -> None:
        page = self._page = pages[0].keyframe
        self._path, self._decode = path, page.decode
        self._channels = len(pages) * page.samplesperpixel
        if self._channels not in (3, 4):
            raise StainsightError("The slide is grey or a stack, not RGB.")
        self._offsets = [offset for plane in pages for offset in plane.dataoffsets]
        self._lengths = [length for plane in pages for length in plane.databytecounts]
        height, width = segment_shape(page)
        self._down, self._across = -(-page.imagelength // height), -(-page.imagewidth // width)
        self._planes = len(self._offsets) // (self._down * self._across)
        if page.dtype is None or self._planes not in (1, self._channels):
            raise StainsightError("The file is damaged: its pixels are of no known type.")
        self._is_jpeg = page.compression == tifffile.COMPRESSION.JPEG and page.dtype == np.uint8
        self._file, self._lock = path.open("rb"), threading.Lock()
        weakref.finalize(self, self._file.close)

    def image(self, reduction: int = 1) -> LazyImage:
        """The level, with each side divided by `reduction`."""
        page = self._page
        shape = (
            -(-page.imagelength // reduction),
            -(-page.imagewidth // reduction),
            self._channels,
        )
        return LazyImage(shape, page.dtype, partial(self._read, reduction))

    def reduced(self) -> list[LazyImage]:
        """JPEG decodes straight to a half, a quarter or an eighth, for much less work."""
        whole = self._page.is_tiled and not any(side % 8 for side in segment_shape(self._page))
        return [self.image(reduction) for reduction in (2, 4, 8)] if self._is_jpeg and whole else []

    def _read(self, reduction: int, top: int, bottom: int, left: int, right: int) -> Array:
        dtype, depth = self._page.dtype, self._channels // self._planes
        height, width = (side // reduction for side in segment_shape(self._page))
        white = np.iinfo(dtype).max if dtype.kind in "ui" else 255
        out = np.full((bottom - top, right - left, self._channels), white, dtype)

        def fill_row(y: int) -> None:
            for x in range(left - left % width, right, width):
                for plane in range(self._planes):
                    index = (plane * self._down + y // height) * self._across + x // width
                    if self._lengths[index]:  # a tile that was never written is glass
                        tile = self._tile(index, reduction, x * reduction, y * reduction)
                        part = tile[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
                        target = out[max(y - top, 0) :, max(x - left, 0) :, plane * depth :]
                        target[: part.shape[0], : part.shape[1], :depth] = part

        map_threads(fill_row, range(top - top % height, bottom, height))
        return out

    def _tile(self, index: int, reduction: int, x: int, y: int) -> Array:
        with self._lock:
            self._file.seek(self._offsets[index])
            data = self._file.read(self._lengths[index])
        try:
            if self._is_jpeg:
                return self._jpeg(data, reduction)
            own = index % len(self._page.dataoffsets)
            return self._decode(data, own, jpegtables=self._page.jpegtables)[0][0]
        except Exception as error:  # every codec has errors of its own
            raise corrupt_tile(self._path, x, y, error) from error

    def _jpeg(self, data: bytes, reduction: int) -> Array:
        """Strictly, since libjpeg otherwise makes up pixels for broken data."""
        page, interleaved = self._page, self._planes == 1
        is_rgb = interleaved and page.photometric == tifffile.PHOTOMETRIC.RGB
        tables = page.jpegtables[2:-2] if page.jpegtables else b""
        stream = data[:2] + _NOT_YCBCR * is_rgb + tables + data[2:]
        height, width = simplejpeg.decode_jpeg_header(stream)[:2]
        if max(height, width) > 2 * max(segment_shape(page)):
            raise ValueError(f"it claims {width} × {height} pixels")
        return simplejpeg.decode_jpeg(
            stream,
            "RGB" if interleaved else "GRAY",
            min_height=height // reduction,
            min_width=width // reduction,
            strict=True,
        )
