"""Opening slides: OpenSlide's formats, and pyramidal and OME-TIFF."""

import threading
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openslide
import simplejpeg
import tifffile

from stainsight.arrays import Array
from stainsight.errors import StainsightError
from stainsight.grid import credible_mpp
from stainsight.io import images
from stainsight.io.slide import LazyImage, Slide

VENDOR_SUFFIXES = (
    *(".svs", ".ndpi", ".scn", ".mrxs", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".dcm"),
    *(".btf", ".tf2", ".tf8"),
)
MAX_SLIDE_PIXELS = 2**37
_LARGEST_FIELD = 8192**2


def open_image(path: str | Path) -> Slide:
    """Open a slide or any image lazily, with its µm/px. Labels and macro images are never read."""
    file = Path(path).absolute()
    with images.decoding(path):
        slide = _open(file)
        if slide.shape[0] * slide.shape[1] > MAX_SLIDE_PIXELS:
            raise StainsightError(f"The slide is over the limit of {MAX_SLIDE_PIXELS:,} pixels.")
        return slide


def is_slide(path: str | Path) -> bool:
    """Whether a file is a scanner's, a pyramid or a huge TIFF, and not a plain field."""
    if Path(path).suffix.lower() in VENDOR_SUFFIXES:
        return True
    with images.decoding(path):
        if not _is_tiff(Path(path)):
            return False
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            huge = page.imagelength * page.imagewidth > _LARGEST_FIELD
            return bool(huge or (page.is_tiled and len(tiff.series[0].levels) > 1) or page.is_svs)


def load_image(path: str | Path) -> tuple[Array | Slide, float | None]:
    """A field in memory or a lazy slide, as the file calls for, and its µm/px."""
    if is_slide(path):
        slide = open_image(path)
        return slide, slide.mpp
    return images.read_image(path), images.read_mpp(path)


def file_mpp(path: str | Path) -> float | None:
    """The µm/px of a field or slide, with no pixel read."""
    return open_image(path).mpp if is_slide(path) else images.read_mpp(path)


def _open(path: Path) -> Slide:
    is_tiff, vendor = _is_tiff(path), openslide.OpenSlide.detect_format(path)
    if is_tiff and vendor in (None, "generic-tiff", "aperio"):
        with tifffile.TiffFile(path) as tiff:
            series, page = tiff.series[0], tiff.pages.first
            for level in series.levels:
                images.check_complete(level, tiff.filehandle.size)
            if vendor != "aperio":  # OpenSlide misses OME pyramids, 16 bits and some bad tiles
                vendor = None
            pixels = page.imagelength * page.imagewidth
            if vendor is None and (page.is_tiled or pixels > _LARGEST_FIELD):
                levels = [_TiffLevel(path, level).image for level in series.levels]
                return Slide(levels, images.tiff_mpp(tiff), path=path)
    if vendor is None:
        return Slide([images.read_image(path)], images.read_mpp(path), path=path)
    return _OpenSlideFile(path).slide()


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _corrupt(path: Path, x: int, y: int, reason: object) -> StainsightError:
    return StainsightError(f"{path}: The tile at x={x}, y={y} is corrupt ({reason}).")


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
                        raise _corrupt(self._path, int(x * scale), int(y * scale), error) from error
            return self._region(own, level, top, bottom, left, right)

    def _region(
        self, handle: Any, level: int, top: int, bottom: int, left: int, right: int
    ) -> Array:
        corner = round(left * self._downsamples[level]), round(top * self._downsamples[level])
        return np.asarray(handle.read_region(corner, level, (right - left, bottom - top)))


class _TiffLevel:
    """One level, decoded tile by tile. Its colours are the samples of a page, or three pages."""

    def __init__(self, path: Path, series: Any) -> None:
        page = self._page = series.keyframe
        self._path, self._decode = path, page.decode
        self._channels = len(series) * page.samplesperpixel
        if self._channels not in (3, 4):
            raise StainsightError(f"The slide is grey or a stack (shape {series.shape}), not RGB.")
        self._offsets = [offset for plane in series for offset in plane.dataoffsets]
        self._lengths = [length for plane in series for length in plane.databytecounts]
        self._file, self._lock = path.open("rb"), threading.Lock()
        weakref.finalize(self, self._file.close)

    @property
    def image(self) -> LazyImage:
        page = self._page
        return LazyImage(
            (page.imagelength, page.imagewidth, self._channels), page.dtype, self._read
        )

    def _read(self, top: int, bottom: int, left: int, right: int) -> Array:
        page = self._page
        height, width = images.segment_shape(page)
        across, down = -(-page.imagewidth // width), -(-page.imagelength // height)
        planes = len(self._offsets) // (across * down)
        depth = self._channels // planes
        white = np.iinfo(page.dtype).max if page.dtype.kind in "ui" else 255
        out = np.full((bottom - top, right - left, self._channels), white, page.dtype)
        for y in range(top - top % height, bottom, height):
            for x in range(left - left % width, right, width):
                for plane in range(planes):
                    index = (plane * down + y // height) * across + x // width
                    if self._lengths[index]:  # a tile that was never written is glass
                        part = self._tile(index, x, y)[
                            max(top - y, 0) : bottom - y, max(left - x, 0) : right - x
                        ]
                        target = out[max(y - top, 0) :, max(x - left, 0) :, plane * depth :]
                        target[: part.shape[0], : part.shape[1], :depth] = part
        return out

    def _tile(self, index: int, x: int, y: int) -> Array:
        with self._lock:
            self._file.seek(self._offsets[index])
            data = self._file.read(self._lengths[index])
        page = self._page
        try:
            if page.compression == tifffile.COMPRESSION.JPEG:
                _check_jpeg(data, page.jpegtables)
            own = index % len(page.dataoffsets)
            return self._decode(data, own, jpegtables=page.jpegtables)[0][0]
        except Exception as error:  # every codec has errors of its own
            raise _corrupt(self._path, x, y, error) from error


def _check_jpeg(data: bytes, tables: bytes | None) -> None:
    """libjpeg makes up pixels for broken data unless told to be strict; this reads them small."""
    stream = tables[:-2] + data[2:] if tables else data
    simplejpeg.decode_jpeg(stream, "GRAY", min_height=1, min_width=1, min_factor=8, strict=True)
