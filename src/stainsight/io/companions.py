"""Slides that are several files: which file stands for each, and which only belong to it."""

import configparser
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import tifffile

from stainsight.core.errors import StainsightError
from stainsight.io.failures import decoding
from stainsight.io.formats import TIFF_SUFFIXES, has_suffix

_INDEX_SUFFIXES = (".vms", ".vmu")  # Hamamatsu's lists of a slide's files


def companion_files(paths: Sequence[Path]) -> set[Path]:
    """Pick out the files that are part of a slide for which another of them stands."""
    companions, slides = set(), defaultdict(list)
    for path in paths:
        with suppress(StainsightError), decoding(path):  # a bad file is named when it is opened
            if has_suffix(path, _INDEX_SUFFIXES):
                companions |= _indexed_files(path)
            elif has_suffix(path, (".dcm",)):
                slides[path.parent, _dicom_series(path)].append(path)
            elif has_suffix(path, TIFF_SUFFIXES):
                slides[path.parent, _ome_files(path) or path.name].append(path)
    for files in slides.values():
        # In DICOM the largest is the finest level.
        companions |= set(files) - {max(files, key=lambda file: file.stat().st_size)}
    return companions


def _indexed_files(path: Path) -> set[Path]:
    index = configparser.ConfigParser(interpolation=None, strict=False)
    index.read_string(path.read_text("utf-8-sig", "replace"))
    named = {path.parent / value for section in index.values() for value in section.values()}
    return named - {path}


def _dicom_series(path: Path) -> str:
    import pydicom  # slow to import

    tag = "SeriesInstanceUID"
    return str(pydicom.dcmread(path, stop_before_pixels=True, specific_tags=[tag])[tag].value)


def _ome_files(path: Path) -> str:
    """The names of all the files that an OME-TIFF's planes are in, as one text."""
    with tifffile.TiffFile(path) as tiff:
        if not tiff.is_ome:
            return ""
        pages = [page for series in tiff.series for page in series if page is not None]
        return "/".join(sorted({page.parent.filehandle.name for page in pages}))
