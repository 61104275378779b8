"""Each annotation program's own meaning, and outlines written for it."""

import base64
import gzip
import json
import tracemalloc
import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
import roifile
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

import stainsight as ss
from stainsight.io import annotation_files
from stainsight.io.dialects.asap import write_asap
from stainsight.io.dialects.geojson import write_outlines
from stainsight.io.dialects.imagej import write_roiset
from stainsight.regions import shapes
from stainsight.regions.annotations import Outline
from stainsight.regions.polygons import trace_labels


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side]]


def feature(x, side, geometry=(), **properties):
    area = {"type": "Polygon", "coordinates": [square(x, 0, side)], **dict(geometry)}
    return {"type": "Feature", "geometry": area, "properties": properties}


def areas(annotations):
    return {name: annotations.select(name).area for name in annotations.classes}


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.json"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return ss.read_annotations(tmp_path / name)

    return read


def test_qupath_s_compressed_exports(tmp_path, monkeypatch):
    text = json.dumps([feature(0, 40)]).encode() + b" " * 2000
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.geojson", text)
    for path in tmp_path.iterdir():
        assert ss.read_annotations(path).area == 1600
    monkeypatch.setattr(annotation_files, "MAX_ANNOTATION_BYTES", 1000)
    for path in tmp_path.iterdir():
        with pytest.raises(ss.StainsightError, match="unpacks to over"):
            ss.read_annotations(path)


@pytest.mark.parametrize("key", ["class", "Class_Name", "label", "type", "histology"])
def test_a_class_under_another_key(read, key):
    features = [
        feature(0, 10, name="Annotation 1", created="May", **{key: "benign"}),
        feature(20, 5, name="Annotation 2", created="June", **{key: "invasive"}),
    ]
    assert areas(read(features)) == {"benign": 100, "invasive": 25}


def test_only_qupath_s_annotations_on_this_plane_count(read):
    cell, core = feature(20, 3, objectType="cell"), feature(0, 99, objectType="tmaCore")
    core["properties"]["childObjects"] = [feature(0, 10, objectType="annotation")]
    deeper = feature(50, 7, {"plane": {"c": -1, "z": 2, "t": 0}}, objectType="annotation")
    assert read([cell, core, deeper]).area == 100
    assert (read([cell]).area, read([deeper]).area) == (9, 49)
    with pytest.raises(ss.StainsightError, match="2 planes"):
        read([deeper, feature(0, 5, {"plane": {"z": 1}})])


def test_old_and_new_qupath_colours(read):
    old = feature(0, 5, classification={"name": "a", "colorRGB": -3670016})
    new = feature(0, 5, classification={"name": "b", "color": [1, 2, 255]})
    assert read([old, new, feature(0, 5, name="c")]).colours == {"a": "#c80000", "b": "#0102ff"}


def test_histomics(read):
    ring, hole = (
        [[*point, 0] for point in points] for points in (square(0, 0, 10), square(2, 2, 4))
    )
    box = {"center": [50, 50, 0], "width": 20, "height": 10, "rotation": np.pi / 2}
    elements = [
        {"type": "polyline", "closed": True, "points": ring, "holes": [hole], "group": "a"},
        {"type": "polyline", "points": ring, "group": "open"},
        {"type": "rectangle", **box, "label": {"value": "b"}, "lineColor": "rgba(0, 9, 0, 0.5)"},
        {"type": "ellipse", **box},
        {"type": "point", "center": [1, 1, 0], "group": "dot"},
    ]
    found = read([{"annotation": {"name": "c", "elements": elements}}])
    assert areas(found) == pytest.approx({"a": 84, "b": 200, "c": 50 * np.pi}, 1e-3)
    assert found.select("b").outlines[0].geometry.bounds == pytest.approx((45, 40, 55, 60))
    assert found.colours == {"b": "#000900"}
    with pytest.raises(ss.StainsightError, match="'pixelmap' are not supported"):
        read({"elements": [{"type": "pixelmap"}]})


def test_labelme(read):
    def shape(label, kind, points, **more):
        return {"label": label, "shape_type": kind, "points": points, **more}

    png = base64.b64encode(imagecodecs.png_encode(np.tri(3, dtype=np.uint8))).decode()
    drawn = [
        shape("a", "polygon", square(0, 0, 10)),
        shape("_background_", "rectangle", [[6, 6], [2, 2]]),
        shape("b", "circle", [[50, 50], [53, 54]]),
        shape("c", "mask", [[20, 30], [22, 32]], mask=png),
        shape("d", "linestrip", square(0, 0, 9)),
    ]
    found = read({"shapes": drawn, "imagePath": "a.png"})
    assert areas(found) == pytest.approx({"a": 84, "b": 25 * np.pi, "c": 6}, 1e-3)
    assert found.select("c").outlines[0].geometry.bounds == (20, 30, 23, 33)


def region(points, text="", attribute="", negative=0):
    body = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    attribute = attribute and f'<Attribute Name="1" Value="{attribute}"/>'
    return (
        f'<Region Type="0" Text="{text}" NegativeROA="{negative}">'
        f"<Attributes>{attribute}</Attributes><Vertices>{body}</Vertices></Region>"
    )


def layer(*regions, name="", kind=4):
    heading = f'<Annotation Id="1" Name="{name}" Type="{kind}" LineColor="255">'
    return f"{heading}<Regions>{''.join(regions)}</Regions></Annotation>"


def test_imagescope_keeps_a_class_in_a_region_but_not_a_remark(read):
    first = layer(region(square(0, 0, 10), "Benign"), region(square(20, 0, 5), "", "Invasive"))
    second = layer(region(square(40, 0, 2), "look"), region(square(50, 0, 2)), name="Fat")
    result = layer(region(square(0, 0, 20)), name="Pixel count", kind=3)
    found = read(f"<Annotations>{first}{second}{result}</Annotations>", "a.xml")
    assert areas(found) == {"Benign": 100, "Invasive": 25, "Fat": 8}
    assert found.colours["Fat"] == "#ff0000"


def test_imagescope_s_strokes_are_joined(read):
    a, b, c, d = square(0, 0, 1000)
    strokes = region([a, b], "T"), region([d, c, [1000, 5]]), region([d, [0, 500], [0, 9]])
    hole = region(square(100, 100, 100), negative=1)
    found = read(f"<Annotations>{layer(*strokes, hole)}</Annotations>", "a.xml")
    assert areas(found) == {"T": 990_000}
    neighbours = layer(region(square(0, 0, 100)), region(square(10, 110, 100)))
    assert len(read(f"<Annotations>{neighbours}</Annotations>", "a.xml").outlines) == 2


def test_too_many_vertices_are_refused_before_they_fill_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(shapes, "MAX_VERTICES", 10_000)
    many = [(1, 2)] * 100_000
    (tmp_path / "a.xml").write_text(f"<Annotations>{layer(region(many))}</Annotations>")
    (tmp_path / "b.xml").write_text((tmp_path / "a.xml").read_text().replace(" ", "\n"))
    (tmp_path / "a.json").write_text(json.dumps({"type": "Polygon", "coordinates": [many]}))
    for path in tmp_path.iterdir():
        tracemalloc.start()
        with pytest.raises(ss.StainsightError, match="over 10,000 vertices"):
            ss.read_annotations(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 4 * path.stat().st_size


def imagej_areas(tmp_path, *rois):
    roifile.roiwrite(tmp_path / "a.zip", rois, name=list(map(str, range(len(rois)))), mode="w")
    return areas(ss.read_annotations(tmp_path / "a.zip"))


def test_imagej_s_rounded_and_curved_shapes(tmp_path):
    box = ImagejRoi(roitype=ROI_TYPE.RECT, right=100, bottom=60)
    turns = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    spline = ImagejRoi.frompoints(50 + 40 * np.column_stack([np.cos(turns), np.sin(turns)]))
    arch = np.float32([0, 0, 0, 2, 30, 60, 60, 0, 3, 60, -30, 0, -30, 0, 0, 4])
    found = imagej_areas(
        tmp_path,
        replace(box, name="rounded", rounded_rect_arc_size=40),
        replace(box, name="caption", subtype=ROI_SUBTYPE.TEXT, text="a"),
        replace(box, name="curves", shape_roi_size=len(arch), multi_coordinates=arch),
        replace(spline, name="spline", options=spline.options | ROI_OPTIONS.SPLINE_FIT),
    )
    expected = {"rounded": 6000 - 400 * (4 - np.pi), "curves": 1200 + 1080, "spline": 1600 * np.pi}
    assert found == pytest.approx(expected, 3e-3)


def test_imagej_s_names_and_planes(tmp_path):
    def roi(x, name, **more):
        return ImagejRoi.frompoints(square(x, 0, 10), name=name, **more)

    rois = roi(0, "Tumor", z=0), roi(20, "Tumor-1"), roi(40, "0005-0045"), roi(60, "Tumor", z=1)
    assert imagej_areas(tmp_path, *rois) == {"Tumor": 200, "Unclassified": 100}


WRITERS = {"a.geojson": write_outlines, "a.xml": write_asap, "a.zip": write_roiset}
LEGEND = {1: ("Tumör: <in situ> \\ 🔬", "#00d68f"), 2: ("=stroma", "#0050c8")}


@pytest.mark.parametrize("name", WRITERS)
@given(
    class_map=arrays(
        "u1",
        array_shapes(min_dims=2, max_dims=2, max_side=16),
        elements=st.sampled_from([0, 1, 1, 1, 1, 2]),
        fill=st.nothing(),
    ),
    origin=st.sampled_from([0, 70_000]),
)
def test_classes_colours_and_holes_survive_a_round_trip(tmp_path, name, class_map, origin):
    grid = ss.Grid(class_map.shape, (3.7, 4), (origin, origin))
    traced = trace_labels(class_map, grid)
    outlines = [Outline(LEGEND[k][0], area, "", LEGEND[k][1]) for k, area in traced.items()]
    WRITERS[name](tmp_path / name, outlines, overwrite=True)
    found = ss.read_annotations(tmp_path / name)
    assert found.colours == dict(LEGEND[k] for k in traced)
    for k in traced:
        mask = found.select(LEGEND[k][0]).rasterize(grid.shape, grid)
        np.testing.assert_array_equal(mask, class_map == k)


def test_asap_s_own_area_leaves_holes_out_and_every_group_is_listed(tmp_path):
    donut = shapely.Polygon(square(0, 0, 10), [square(1, 1, 2), square(5, 5, 3)])
    write_asap(tmp_path / "a.xml", [Outline("Exclusion", donut)])
    root = ElementTree.parse(tmp_path / "a.xml")
    ring = [(float(node.get("X")), float(node.get("Y"))) for node in root.iter("Coordinate")]
    assert shapely.Polygon(ring).area == ss.read_annotations(tmp_path / "a.xml").area == 87
    assert root.find(".//Annotation").get("PartOfGroup") == root.find(".//Group").get("Name")


def test_measurements_are_written_as_qupath_s(tmp_path):
    measurements = {"Area µm^2": np.float32(2), "Score": np.nan}
    outline = Outline("a", shapely.box(0, 0, 1, 1), "a 1", "#0102ff", measurements)
    write_outlines(tmp_path / "a.geojson", [outline])
    assert json.loads((tmp_path / "a.geojson").read_bytes())["features"][0]["properties"] == {
        "objectType": "annotation",
        "name": "a 1",
        "classification": {"name": "a", "color": [1, 2, 255]},
        "measurements": {"Area µm^2": 2},
    }
