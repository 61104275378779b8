"""Reading any annotation file."""

from pathlib import Path

from stainsight.core.errors import StainsightError, naming
from stainsight.io.atomic import read_bytes
from stainsight.io.geojson import parse_geojson
from stainsight.io.imagej import parse_imagej
from stainsight.io.xml_outlines import parse_xml
from stainsight.regions.annotations import Annotations

MAX_ANNOTATION_BYTES = 2**28
ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml", ".annotations", ".roi", ".zip")


def read_annotations(path: str | Path) -> Annotations:
    """Read QuPath GeoJSON, ASAP, ImageScope or HALO XML, or ImageJ ROIs."""
    suffix = Path(path).suffix.lower()
    with naming(path):
        if suffix not in ANNOTATION_SUFFIXES:
            raise StainsightError(f"Annotation files end in {', '.join(ANNOTATION_SUFFIXES)}.")
        data = read_bytes(path, MAX_ANNOTATION_BYTES)
        try:
            if suffix.endswith("json"):
                outlines = parse_geojson(data)
            elif suffix in (".roi", ".zip"):
                outlines = parse_imagej(data, MAX_ANNOTATION_BYTES)
            else:
                outlines = parse_xml(data)
        except StainsightError:
            raise
        except Exception as error:  # any part of any structure may be missing or of a wrong type
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise StainsightError(f"The annotations are malformed: {reason}.") from error
    areas = tuple(outline for outline in outlines if outline.geometry.area > 0)
    return Annotations(areas, from_scan_origin=suffix.endswith("json"))
