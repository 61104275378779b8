"""ImageJ's .roi files and RoiSet.zip, in and out."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.io.atomic import writing
from stainsight.io.dialects.colours import hex_colour
from stainsight.regions.annotations import UNCLASSIFIED, Outline, class_from_title, first_plane
from stainsight.regions.shapes import ShapeBuilder, bezier, closed_spline

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED, ROI_TYPE.RECT, ROI_TYPE.OVAL)
_CAPTIONS = (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE)  # stored as rectangles
# A composite is a Java path: each step's code, then its points.
_MOVE, _LINE, _QUADRATIC, _CUBIC, _CLOSE = range(5)
_POINTS_IN_STEP = {_MOVE: 1, _LINE: 1, _QUADRATIC: 2, _CUBIC: 3, _CLOSE: 0}
_LAST_GROUP = 255
_LARGEST_SHORT = 2**15 - 1  # a plain polygon's coordinates and their count have 16 bits


def parse_imagej(files: Sequence[bytes]) -> list[Outline]:
    """Read ROIs. A class is the `class` property, else the group, else a name that someone gave."""
    rois = [ImagejRoi.frombytes(data) for data in files]
    rois = [roi for roi in rois if roi.roitype in _AREAS and roi.subtype not in _CAPTIONS]
    rois = first_plane(rois, [_plane(roi) for roi in rois])
    titles, builder = {roi.name for roi in rois}, ShapeBuilder()
    return [
        Outline(_class_name(roi, titles), _area(roi, builder), roi.name, _colour(roi))
        for roi in rois
    ]


def write_roiset(path: str | Path, outlines: Sequence[Outline], *, overwrite: bool = False) -> None:
    """Write one ROI for each outline, which is in level 0's pixels. Each class is a group."""
    classes = list(dict.fromkeys(outline.name for outline in outlines))
    with (
        writing(path, overwrite=overwrite) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for number, outline in enumerate(outlines, 1):
            roi = _as_roi(outline.geometry)
            # roifile miscounts the length of a text with characters beyond 16 bits.
            roi.name = re.sub("[^ -\ud7ff]", "_", outline.title or f"{outline.name} {number}")
            roi.props = f"class: {_escape(outline.name)}\n"
            roi.group = min(classes.index(outline.name) + 1, _LAST_GROUP)
            if outline.colour:
                roi.stroke_color = b"\xff" + bytes.fromhex(outline.colour[1:])
            with archive.open(f"{number:05}.roi", "w") as member:
                member.write(roi.tobytes())


def _plane(roi: ImagejRoi) -> tuple[int, int] | None:
    """ImageJ counts slices and frames from 1, and shows a ROI at 0 on all of them."""
    depth, time = roi.z_position or roi.position, roi.t_position
    return (max(depth - 1, 0), max(time - 1, 0)) if depth or time else None


def _class_name(roi: ImagejRoi, titles: set[str]) -> str:
    if stated := re.search(r"^class:[ \t]*(\S.*)", roi.props, re.MULTILINE):
        return _unescape(stated[1].strip())
    if roi.group:
        return f"Group {roi.group}"
    # The ROI manager names a ROI by its position, and adds -1, -2 and so on to a repeated name.
    repeated = re.sub(r"(-\d+)+$", "", roi.name)
    title = repeated if repeated in titles else roi.name
    return class_from_title(title) if re.search(r"[^\W\d_]", title) else UNCLASSIFIED


def _colour(roi: ImagejRoi) -> str | None:
    return hex_colour(list(roi.stroke_color[1:])) if any(roi.stroke_color) else None


def _area(roi: ImagejRoi, builder: ShapeBuilder) -> shapely.Geometry:
    if roi.multi_coordinates is not None:
        return builder.even_odd(_path_rings(roi.multi_coordinates.astype(float)))
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        points = np.asarray(roi.coordinates(), float)
        smooth = roi.options & ROI_OPTIONS.SPLINE_FIT and len(points) > 2
        return builder.even_odd([closed_spline(builder.points(points)) if smooth else points])
    corners: list[tuple[float, float]] = [(roi.left, roi.top), (roi.right, roi.bottom)]
    if roi.subpixelrect:
        corners = [(roi.xd, roi.yd), (roi.xd + roi.widthd, roi.yd + roi.heightd)]
    if roi.roitype == ROI_TYPE.RECT and roi.rounded_rect_arc_size > 0:
        return builder.rounded_box(corners, roi.rounded_rect_arc_size)
    return builder.box(corners, ellipse=roi.roitype == ROI_TYPE.OVAL)


def _path_rings(path: Array) -> Iterator[list[Array]]:
    """roifile's own reading of a path stops at curves, which any composite of ovals has."""
    ring: list[Array] = []
    position = 0
    while position < len(path):
        step = path[position]
        if step not in _POINTS_IN_STEP:
            raise StainsightError(f"A composite ROI is damaged: {step:g} is no step of a path.")
        end = position + 1 + 2 * _POINTS_IN_STEP[step]
        points, position = path[position + 1 : end].reshape(-1, 2), end
        if step == _MOVE:
            yield ring
            ring = []
        ring.extend(bezier(np.vstack([ring[-1], points])) if len(points) > 1 else points)
    yield ring


def _as_roi(area: shapely.Geometry) -> ImagejRoi:
    rings = [
        shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(area))
    ]
    if len(rings) == 1 and max(len(rings[0]), rings[0].max()) < _LARGEST_SHORT:
        return ImagejRoi.frompoints(rings[0])
    steps = []
    for ring in rings:
        codes = [_MOVE] + [_LINE] * (len(ring) - 1)
        steps += [np.column_stack([codes, ring]).ravel(), np.array([_CLOSE])]
    path = np.concatenate(steps).astype(np.float32)
    left, top, right, bottom = (round(bound) for bound in area.bounds)
    return ImagejRoi(
        roitype=ROI_TYPE.RECT,
        left=left,
        top=top,
        right=right,
        bottom=bottom,
        shape_roi_size=len(path),
        multi_coordinates=path,
    )


def _escape(text: str) -> str:
    """Java's properties spell any character as its UTF-16 units."""
    units = np.frombuffer(text.encode("utf-16-be", "replace"), ">u2").tolist()
    return "".join(chr(u) if 32 <= u < 127 and chr(u) != "\\" else f"\\u{u:04x}" for u in units)


def _unescape(text: str) -> str:
    units = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
