"""Reading any annotation file: unpacking it, and choosing the parser for its dialect."""

import gzip
import io
import re
import zipfile
from pathlib import Path

from stainsight.core.errors import StainsightError, naming
from stainsight.io.atomic import read_bytes
from stainsight.io.dialects.aperio import is_aperio, parse_aperio
from stainsight.io.dialects.asap import is_asap, parse_asap
from stainsight.io.dialects.geojson import parse_geojson
from stainsight.io.dialects.histomics import is_histomics, parse_histomics
from stainsight.io.dialects.imagej import parse_imagej
from stainsight.io.dialects.labelme import is_labelme, parse_labelme
from stainsight.io.dialects.vertex_xml import parse_vertex_xml
from stainsight.io.formats import ANNOTATION_SUFFIXES, JSON_SUFFIXES, XML_SUFFIXES, has_suffix
from stainsight.io.versioned import parse_json
from stainsight.regions.annotations import Annotations, Outline
from stainsight.regions.shapes import check_vertices

MAX_ANNOTATION_BYTES = 2**28
_LIST_OF_NO_NUMBERS = re.compile(rb"\[\s*[^-\d\s]")


def read_annotations(path: str | Path) -> Annotations:
    """Read the outlines that an annotation program saved.

    Parameters
    ----------
    path : str or Path
        GeoJSON, as QuPath writes it, also as zip or gzip; the JSON of HistomicsUI or labelme; the
        XML of ASAP, ImageScope or HALO; or ImageJ's `.roi` or `RoiSet.zip`.

    Returns
    -------
    Annotations
        Every outline that has an area, in full-resolution pixels, with its class and colour.

    Raises
    ------
    StainsightError
        If the file cannot be read, is in no such format, is malformed or is over a limit.
    """
    with naming(path):
        if not has_suffix(path, ANNOTATION_SUFFIXES):
            raise StainsightError(f"Annotation files end in {', '.join(ANNOTATION_SUFFIXES)}.")
        data = read_bytes(path, MAX_ANNOTATION_BYTES)
        try:
            return _parse(path, data)
        except StainsightError:
            raise
        except Exception as error:  # any part of any structure may be missing or of a wrong type
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise StainsightError(f"The annotations are malformed: {reason}.") from error


def _parse(path: str | Path, data: bytes) -> Annotations:
    if has_suffix(path, XML_SUFFIXES):
        return _from_xml(data)
    if has_suffix(path, JSON_SUFFIXES):
        return _from_json(data)
    if has_suffix(path, (".gz",)):
        with gzip.open(io.BytesIO(data)) as packed:
            text = packed.read(MAX_ANNOTATION_BYTES + 1)
        _check_unpacked_size(len(text))
        return _from_json(text)
    return _from_zip(data) if data.startswith(b"PK") else _keep_areas(parse_imagej([data]))


def _from_xml(data: bytes) -> Annotations:
    root = parse_vertex_xml(data)
    if is_asap(root):
        return _keep_areas(parse_asap(root))
    if is_aperio(root):
        return _keep_areas(parse_aperio(root))
    raise StainsightError(f"This XML (<{root.tag}>) is not from ASAP, ImageScope or HALO.")


def _from_json(data: bytes) -> Annotations:
    # Parsed, a vertex takes ten times its room in the file, so they are counted first.
    check_vertices(data.count(b"[") - sum(1 for _ in _LIST_OF_NO_NUMBERS.finditer(data)))
    document = parse_json(data)
    if is_labelme(document):
        return _keep_areas(parse_labelme(document), upright=True)
    if is_histomics(document):
        return _keep_areas(parse_histomics(document))
    return _keep_areas(parse_geojson(document), from_scan_origin=True)


def _from_zip(data: bytes) -> Annotations:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [member for member in archive.infolist() if "__MACOSX" not in member.filename]
        rois = [member for member in members if has_suffix(member.filename, (".roi",))]
        texts = [member for member in members if has_suffix(member.filename, JSON_SUFFIXES)]
        _check_unpacked_size(sum(member.file_size for member in rois or texts))
        if rois or not members:
            return _keep_areas(parse_imagej([archive.read(member) for member in rois]))
        if not texts:
            raise StainsightError("The zip holds neither ImageJ ROIs nor GeoJSON.")
        if len(texts) > 1:
            raise StainsightError(f"The zip holds {len(texts)} JSON files, not one. Unpack it.")
        return _from_json(archive.read(texts[0]))


def _check_unpacked_size(size: int) -> None:
    if size > MAX_ANNOTATION_BYTES:
        raise StainsightError(f"It unpacks to over the limit of {MAX_ANNOTATION_BYTES >> 20} MB.")


def _keep_areas(
    outlines: list[Outline], *, from_scan_origin: bool = False, upright: bool = False
) -> Annotations:
    areas = tuple(outline for outline in outlines if outline.geometry.area > 0)
    return Annotations(areas, from_scan_origin=from_scan_origin, upright=upright)
