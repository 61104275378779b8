"""Opening any image or slide, with the decoder that its content calls for."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import tifffile

from stainsight.core.arrays import Array, to_rgb
from stainsight.core.errors import StainsightError
from stainsight.core.image import Slide, as_image
from stainsight.io.decoders.ome_zarr import is_zarr, zarr_scans
from stainsight.io.decoders.openslides import openslide_scan, openslide_vendor
from stainsight.io.decoders.pictures import open_picture, picture_scan
from stainsight.io.decoders.scale import square_mpp
from stainsight.io.decoders.scans import Scan, check_slide_size, pick_scan, tissue_scans
from stainsight.io.decoders.tiffs import is_tiff, tiff_scans
from stainsight.io.failures import decoding

_PLAIN_TIFF_VENDORS = (None, "generic-tiff", "aperio")


def open_image(path: str | Path, scan: int | None = None) -> Slide:
    """Open a slide or any image, to be read where it is needed.

    Parameters
    ----------
    path : str or Path
        An image, a slide, any one file of a DICOM slide, or an OME-Zarr folder.
    scan : int, optional
        Which scan of a file that holds several, counted from 1. A label or macro image is no scan,
        and is never read.

    Returns
    -------
    Slide
        In sRGB, with the µm/px that the file records, if any.

    Raises
    ------
    StainsightError
        If the file cannot be read, is damaged or unsupported, is not in colour, has oblong pixels,
        or holds several scans and none is chosen.
    """
    with opened_scan(path, scan) as chosen:
        return _slide(path, scan, chosen)


def load_image(path: str | Path, scan: int | None = None) -> tuple[Array | Slide, float | None]:
    """A field in memory or a lazy slide, as the file calls for, and its µm/px."""
    with opened_scan(path, scan) as chosen:
        mpp = square_mpp(chosen.pixel_size)
        return _slide(path, scan, chosen) if chosen.is_slide else to_rgb(
            chosen.open().levels[0]
        ), mpp


def is_slide(path: str | Path) -> bool:
    """Whether a file holds a scanner's image, a pyramid or a huge image, and not just fields."""
    with _opened(path) as scans:
        return any(scan.is_slide for scan in scans)


def scan_numbers(path: str | Path) -> list[int | None]:
    """Each value of `scan` that opens an image of a file: None if there is only one."""
    with _opened(path) as scans:
        return list(range(1, len(scans) + 1)) if len(scans) > 1 else [None]


def file_mpp(path: str | Path, scan: int | None = None) -> float | None:
    """The µm/px of a field or slide, with no pixel read."""
    with opened_scan(path, scan) as chosen:
        return square_mpp(chosen.pixel_size)


def file_stamp(path: Path) -> list[str | int]:
    """The name, size and time of change of a file, or of all that an OME-Zarr folder holds."""
    parts = [part for part in path.rglob("*") if part.is_file()] if path.is_dir() else [path]
    stats = [part.stat() for part in parts]
    changed = max((stat.st_mtime_ns for stat in stats), default=0)
    return [path.name, sum(stat.st_size for stat in stats), changed]


def unconverted_fingerprint(path: Path) -> str | None:
    """An image's fingerprint in version 1 of stored work, which knew no colour profiles."""
    with suppress(StainsightError), _opened(path) as scans:
        if levels := scans[0].open().unconverted:
            return (Slide(levels) if scans[0].is_slide else as_image(levels[0])).fingerprint
    return None


@contextmanager
def opened_scan(path: str | Path, scan: int | None) -> Iterator[Scan]:
    """One scan, while its file is open. Any error inside becomes a message that names the file."""
    with _opened(path) as scans:
        yield pick_scan(scans, scan)


@contextmanager
def _opened(path: str | Path) -> Iterator[list[Scan]]:
    file = Path(path).absolute()
    with decoding(path):
        if file.is_dir():
            if not is_zarr(file):
                raise StainsightError("This folder is no OME-Zarr image. Choose a file in it.")
            yield tissue_scans(zarr_scans(file))
        elif (vendor := openslide_vendor(file)) in _PLAIN_TIFF_VENDORS and is_tiff(file):
            with tifffile.TiffFile(file) as tiff:
                yield tissue_scans(tiff_scans(tiff))
        elif vendor:
            yield [openslide_scan(file)]
        else:
            with open_picture(file) as picture:
                yield [picture_scan(picture, file)]


def _slide(path: str | Path, number: int | None, scan: Scan) -> Slide:
    check_slide_size(*scan.shape)
    file, mpp, pixels = Path(path).absolute(), square_mpp(scan.pixel_size), scan.open()
    slide = Slide(
        pixels.levels, mpp, path=file, scan_origin=pixels.scan_origin, shortcuts=pixels.shortcuts
    )
    slide.reopen = partial(open_image, file, number)
    return slide
