"""ImageJ's .roi files and RoiSet.zip."""

import io
import zipfile
from functools import reduce
from typing import Any

import shapely
from roifile import ROI_TYPE, ImagejRoi

from stainsight.core.errors import StainsightError
from stainsight.regions.annotations import UNCLASSIFIED, Outline, OutlineBuilder

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED, ROI_TYPE.RECT, ROI_TYPE.OVAL)


def parse_imagej(data: bytes, limit: int) -> list[Outline]:
    """ImageJ's names are serial numbers, so its groups are the classes."""
    files = [data]
    if not data.startswith(b"Iout"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(".roi") and "__MACOSX" not in member.filename
            ]
            if not members:
                raise StainsightError("The zip holds no ImageJ ROI.")
            if sum(member.file_size for member in members) > limit:
                raise StainsightError(f"It unpacks to over the limit of {limit >> 20} MB.")
            files = [archive.read(member) for member in members]
    builder = OutlineBuilder()
    return [
        Outline(f"Group {roi.group}" if roi.group else UNCLASSIFIED, _area(roi, builder))
        for roi in map(ImagejRoi.frombytes, files)
        if roi.roitype in _AREAS
    ]


def _area(roi: ImagejRoi, builder: OutlineBuilder) -> Any:
    if roi.composite:
        rings = [builder.polygon(ring) for ring in roi.coordinates(multi=True)]
        return reduce(shapely.symmetric_difference, rings, shapely.Polygon())
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return builder.polygon(roi.coordinates())
    corners: list[tuple[float, float]] = [(roi.left, roi.top), (roi.right, roi.bottom)]
    if roi.subpixelrect:
        corners = [(roi.xd, roi.yd), (roi.xd + roi.widthd, roi.yd + roi.heightd)]
    return builder.box(corners, ellipse=roi.roitype == ROI_TYPE.OVAL)
