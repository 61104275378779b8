"""The levels of a TIFF pyramid, decoded tile by tile."""

import math
import threading
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import resample, resample_labels
from stainsight.core.image import LazyImage
from stainsight.core.threads import map_threads
from stainsight.io.failures import tile_error

JPEG_2000 = (33003, 33004, 33005, 34712)  # compression codes; the last two are always RGB
# Adobe's marker for a JPEG whose components are RGB, which Aperio's tiles lack.
_NOT_YCBCR = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def check_complete(pages: Sequence[TiffPage | None]) -> None:
    """Refuse a TIFF that ends before its pixels do."""
    for page in pages:
        if page is None:
            raise StainsightError("A plane is missing. Is another file of this image elsewhere?")
        expected = math.prod(page.keyframe.chunked)
        if len(page.dataoffsets) != expected or len(page.databytecounts) != expected:
            raise StainsightError("The file is damaged: its list of tiles does not fit its size.")
        if page.keyframe.dtype is None:
            raise StainsightError("The file is damaged: its pixels are of no known type.")
        missing = np.add(page.dataoffsets, page.databytecounts) > page.parent.filehandle.size
        if missing.any():
            height, width = _segment_shape(page.keyframe)
            _, row, column = np.unravel_index(missing.argmax(), _layout(page.keyframe))
            raise StainsightError(
                f"The file is truncated: pixels from x={column * width}, y={row * height} "
                "are missing."
            )


def tiff_pyramid(
    levels: Sequence[Sequence[TiffPage]], *, labels: bool = False
) -> list["TiffLevel"]:
    """Open each level's pages, finest first. `labels` are never blended, and lie on 0."""
    readers: list[TiffLevel] = []
    for pages in levels:
        readers.append(TiffLevel(pages, readers[-1] if readers else None, labels=labels))
    return readers


class TiffLevel:
    """One level. Its channels are the samples of one page, or a page each."""

    def __init__(
        self, pages: Sequence[TiffPage], finer: "TiffLevel | None", *, labels: bool
    ) -> None:
        check_complete(pages)
        page = self._page = pages[0].keyframe
        self._decode, self._finer, self._labels = page.decode, finer, labels
        self._channels = len(pages) * page.samplesperpixel
        if self._channels > 4:
            raise StainsightError(f"It is a stack of {len(pages)} planes. Save one plane.")
        layout = (-1, *_layout(page)[1:])
        self._offsets = np.reshape([channel.dataoffsets for channel in pages], layout)
        self._lengths = np.reshape([channel.databytecounts for channel in pages], layout)
        self._planes = len(self._offsets)
        self._is_jpeg = (
            page.compression == COMPRESSION.JPEG and page.dtype == np.uint8 and self._channels == 3
        )
        # An OME-TIFF may keep each channel in a file of its own.
        self._files = [Path(channel.parent.filehandle.path).open("rb") for channel in pages]  # noqa: SIM115
        self._lock = threading.Lock()
        for file in self._files:
            weakref.finalize(self, file.close)
        self._holds_ycbcr: bool = finer._holds_ycbcr if finer else self._looks_like_ycbcr()

    def image(self, reduction: int = 1) -> LazyImage:
        """The level, with each side divided by `reduction`."""
        height, width = (-(-side // reduction) for side in self._shape)
        shape = (height, width, self._channels)
        return LazyImage(shape, self._page.dtype, partial(self._read, reduction))

    def reduced(self) -> list[LazyImage]:
        """JPEG decodes straight to a half, a quarter or an eighth, for much less work."""
        whole = self._page.is_tiled and not any(side % 8 for side in _segment_shape(self._page))
        return [self.image(reduction) for reduction in (2, 4, 8)] if self._is_jpeg and whole else []

    @property
    def _shape(self) -> tuple[int, int]:
        return self._page.imagelength, self._page.imagewidth

    def _read(self, reduction: int, top: int, bottom: int, left: int, right: int) -> Array:
        dtype, depth = self._page.dtype, self._channels // self._planes
        height, width = (side // reduction for side in _segment_shape(self._page))
        blank = self._labels or self._page.photometric == PHOTOMETRIC.SEPARATED
        glass = 0 if blank else np.iinfo(dtype).max if dtype.kind in "ui" else 255
        out = np.full((bottom - top, right - left, self._channels), glass, dtype)

        def fill_row(y: int) -> None:
            for x in range(left - left % width, right, width):
                for plane in range(self._planes):
                    tile = self._tile(plane, y // height, x // width, reduction)
                    if tile is not None:
                        part = tile[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
                        target = out[max(y - top, 0) :, max(x - left, 0) :, plane * depth :]
                        target[: part.shape[0], : part.shape[1], :depth] = part

        map_threads(fill_row, range(top - top % height, bottom, height))
        return out

    def _tile(self, plane: int, row: int, column: int, reduction: int) -> Array | None:
        """None where no level has a tile."""
        if not self._lengths[plane, row, column]:
            height, width = _segment_shape(self._page)
            return self._shrink_finer(plane, row * height, column * width, reduction)
        tile = self._decode_tile(plane, row, column, reduction)
        if not self._holds_ycbcr:
            return tile
        return np.dstack([cv2.cvtColor(tile[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), tile[..., 3:]])

    def _decode_tile(self, plane: int, row: int, column: int, reduction: int = 1) -> Array:
        """The part of a tile that is inside the image."""
        file = self._files[plane * len(self._files) // self._planes]
        height, width = _segment_shape(self._page)
        top, left = row * height, column * width
        inside = min(height, self._shape[0] - top), min(width, self._shape[1] - left)
        rows, columns = (-(-side // reduction) for side in inside)
        try:
            with self._lock:
                file.seek(self._offsets[plane, row, column])
                data = file.read(self._lengths[plane, row, column])
            if self._is_jpeg:
                tile = self._jpeg(data, reduction)
            else:
                index = np.ravel_multi_index((plane, row, column), self._offsets.shape)
                in_page = int(index) % len(self._page.dataoffsets)
                tile = self._decode(data, in_page, jpegtables=self._page.jpegtables)[0][0]
            if tile.shape[0] < rows or tile.shape[1] < columns:
                raise ValueError(f"it has only {tile.shape[1]} × {tile.shape[0]} pixels")
        except Exception as error:  # every codec has errors of its own
            raise tile_error(file.name, left, top, error) from error
        return tile[:rows, :columns]

    def _shrink_finer(self, plane: int, top: int, left: int, reduction: int) -> Array | None:
        """Aperio's software leaves out tiles of reduced levels, with tissue under them."""
        start = np.array([top, left])
        stop = np.minimum(start + _segment_shape(self._page), self._shape)
        area = np.array([start, stop]) / self._shape
        if self._finer is None or not self._finer._has_tiles(area):
            return None
        (top, left), (bottom, right) = np.rint(area * self._finer._shape).astype(int).tolist()
        depth = self._channels // self._planes
        fine = self._finer.image()[top:bottom, left:right, plane * depth : (plane + 1) * depth]
        shape = tuple((-((start - stop) // reduction)).tolist())
        return np.atleast_3d((resample_labels if self._labels else resample)(fine, shape))

    def _has_tiles(self, area: Array) -> bool:
        """Whether this or a finer level has a tile between two corners, as shares of its sides."""
        start, stop = area * self._shape / _segment_shape(self._page)
        rows, columns = (slice(int(a), math.ceil(b)) for a, b in zip(start, stop, strict=True))
        if self._lengths[:, rows, columns].any():
            return True
        return self._finer is not None and self._finer._has_tiles(area)

    def _looks_like_ycbcr(self) -> bool:
        """Under the same tags, libvips and Aperio put YCbCr in JPEG 2000, and Bio-Formats RGB.

        The busiest tile tells: stains darken green and blue about as much as red or more, while
        both chromas together vary less than the brightness.
        """
        page = self._page
        unclear = page.compression in JPEG_2000[:2] or page.photometric == PHOTOMETRIC.YCBCR
        if not (unclear and page.compression in JPEG_2000 and self._channels >= 3):
            return False
        if self._planes > 1 or not self._lengths.any():
            return False
        _, row, column = map(int, np.unravel_index(self._lengths.argmax(), self._lengths.shape))
        first, second, third = self._decode_tile(0, row, column)[..., :3].std((0, 1))
        return bool(second + third < first)

    def _jpeg(self, data: bytes, reduction: int) -> Array:
        """Strictly, since libjpeg otherwise makes up pixels for broken data."""
        page, interleaved = self._page, self._planes == 1
        is_rgb = interleaved and page.photometric == PHOTOMETRIC.RGB
        tables = page.jpegtables[2:-2] if page.jpegtables else b""
        stream = data[:2] + _NOT_YCBCR * is_rgb + tables + data[2:]
        height, width = simplejpeg.decode_jpeg_header(stream)[:2]
        if max(height, width) > 2 * max(_segment_shape(page)):
            raise ValueError(f"it claims {width} × {height} pixels")
        return simplejpeg.decode_jpeg(
            stream,
            "RGB" if interleaved else "GRAY",
            min_height=height // reduction,
            min_width=width // reduction,
            strict=True,
        )


def _segment_shape(page: TiffPage) -> tuple[int, int]:
    """The height and width of a page's tiles or strips."""
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip or page.imagelength, page.imagewidth


def _layout(page: TiffPage) -> tuple[int, int, int]:
    """A page's planes, and its tiles or strips down and across."""
    height, width = _segment_shape(page)
    down, across = -(-page.imagelength // height), -(-page.imagewidth // width)
    return len(page.dataoffsets) // (down * across), down, across
