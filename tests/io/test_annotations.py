import json
from dataclasses import replace

import numpy as np
import pytest
import roifile
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import stainsight as ss
from stainsight.regions import shapes as shape_building
from stainsight.regions.polygons import fill_polygons, trace_labels


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


DONUT = {"type": "Polygon", "coordinates": [square(0, 0, 10), square(3, 3, 4)]}


def feature(geometry=DONUT, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.geojson"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return ss.read_annotations(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("document", "name"),
    [
        (DONUT, "Unclassified"),
        (feature(name="Tumör"), "Tumör"),
        ([feature(classification="Tumor", measurements=[{"name": "a", "value": 1}])], "Tumor"),
        (
            [feature(classification={"names": ["Tumor", "Positive"]}, measurements={})],
            "Tumor: Positive",
        ),
        (
            {
                "type": "FeatureCollection",
                "features": [
                    feature(
                        {"type": "MultiPolygon", "coordinates": [DONUT["coordinates"]]},
                        classification={"name": "T", "colorRGB": -1},
                    ),
                    feature({"type": "Point", "coordinates": [1, 1]}, name="dot"),
                    feature({"type": "LineString", "coordinates": square(0, 0, 50)}),
                ],
            },
            "T",
        ),
    ],
)
def test_every_form_of_geojson(read, document, name):
    shapes = read(document)
    assert (shapes.classes, shapes.area, shapes.rasterize((12, 12)).sum()) == ((name,), 84, 84)


def asap(group, points, kind="Polygon"):
    vertices = [f'<Coordinate Order="{i}" X="{x},0" Y="{y}"/>' for i, (x, y) in enumerate(points)]
    body = "".join(vertices[1::2] + vertices[::2])
    body = f"<Coordinates>{body}</Coordinates>"
    return f'<Annotation Type="{kind}" PartOfGroup="{group}">{body}</Annotation>'


def test_asap_orders_vertices_and_subtracts_exclusions(read):
    parts = asap("Exclusion", square(3, 3, 4)) + asap("Tumor", square(0, 0, 10)[:4], "Spline")
    parts += asap("cell", square(20, 20, 5), "Dot")
    shapes = read(
        f"<ASAP_Annotations><Annotations>{parts}</Annotations></ASAP_Annotations>", "a.XML"
    )
    assert (shapes.classes, shapes.area) == (("Tumor",), 84)


@pytest.mark.parametrize(
    ("tag", "kinds"),
    [("Vertex", ("0", "1", "2", "4")), ("V", ("Polygon", "Rectangle", "Ellipse", "Ruler"))],
)
def test_aperio_and_halo(read, tag, kinds):
    def region(kind, points, negative=0):
        body = "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in points)
        body = f"<Vertices>{body}</Vertices>"
        return f'<Region Type="{kinds[kind]}" NegativeROA="{negative}">{body}</Region>'

    bow_tie = [(20, 0), (30, 10), (30, 0), (20, 10)]
    first = (
        region(1, [(2, 2), (8, 8)], 1) + region(1, square(0, 0, 10)) + region(0, square(4, 4, 2))
    )
    second = region(2, [(40, 0), (60, 10)]) + region(3, square(0, 0, 99)) + region(0, bow_tie)
    shapes = read(
        f'<Annotations><Annotation Id="1" Name=""><Attributes><Attribute Name="CaP"/></Attributes>'
        f'<Regions>{first}</Regions></Annotation><Annotation Id="2" Name=""><Regions>{second}'
        "</Regions></Annotation></Annotations>",
        "a.xml",
    )
    assert shapes.select("cap").area == 100 - 36 + 4
    assert shapes.select("Layer 2").area == pytest.approx(50 * np.pi + 50, 1e-3)


def test_imagej(tmp_path):
    kind = roifile.ROI_TYPE
    path = [
        n
        for ring in (square(3, 3, 4), square(0, 0, 10))
        for n in (0, *ring[0], 1, *ring[1], 1, *ring[2], 1, *ring[3], 4)
    ]
    composite = roifile.ImagejRoi(
        roitype=kind.RECT,
        right=10,
        bottom=10,
        shape_roi_size=len(path),
        multi_coordinates=np.float32(path),
    )
    composite.tofile(tmp_path / "a.roi")
    assert ss.read_annotations(tmp_path / "a.roi").area == 84
    oval = roifile.ImagejRoi(roitype=kind.OVAL, left=20, right=40, bottom=10, name="oval")
    line = replace(
        roifile.ImagejRoi.frompoints(square(50, 0, 9), name="line"), roitype=kind.POLYLINE
    )
    roifile.roiwrite(
        tmp_path / "RoiSet.zip", [oval, line, roifile.ImagejRoi.frompoints(square(-2, 0, 5))]
    )
    assert ss.read_annotations(tmp_path / "RoiSet.zip").area == pytest.approx(50 * np.pi + 25, 1e-3)


def test_several_classes_need_a_choice_and_one_may_bound_the_scoring(read):
    frame = {"type": "Polygon", "coordinates": [square(0, 0, 12)]}
    shapes = read([feature(name="Tumor"), feature(frame, name="Region")])
    with pytest.raises(ss.StainsightError, match="Region, Tumor"):
        shapes.rasterize((20, 20))
    with pytest.raises(ss.StainsightError, match="no class 'Tumour'"):
        shapes.select(["Tumour"])
    scores = ss.compare(np.ones((20, 20)), shapes.select(None, within="Region"))
    assert (scores.true_positive, scores.false_positive) == (84, 144 - 84)


ENTITIES = '<!DOCTYPE a [<!ENTITY b "bb"><!ENTITY c "&b;&b;">]><Annotations>&c;</Annotations>'


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (ENTITIES, "bad.xml", "entities"),
        ("<Annotations><Annotation>", "bad.xml", "malformed"),
        ("<svg/>", "bad.xml", "not from ASAP"),
        ('{"name": 1}', "bad.json", "not GeoJSON"),
        ("[" * 100_000, "bad.geojson", "nested too deeply"),
        ('{"type": "Polygon"}', "bad.geojson", "'coordinates' is missing"),
        (
            '{"type": "Polygon", "coordinates": [[[0, 0], [1, NaN], [2, 0]]]}',
            "bad.geojson",
            "finite",
        ),
        ("Iout", "bad.roi", "malformed"),
        ("PK", "bad.zip", "malformed"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named(read, content, name, cause):
    with pytest.raises(ss.StainsightError, match=f"{name}.*{cause}"):
        read(content, name)


def test_too_many_vertices_and_outlines_off_the_image_are_refused(read, monkeypatch):
    with pytest.raises(ss.StainsightError, match="wholly off the image"):
        read({"type": "Polygon", "coordinates": [square(500, 0, 9)]}).rasterize((50, 50))
    monkeypatch.setattr(shape_building, "MAX_VERTICES", 8)
    with pytest.raises(ss.StainsightError, match="over 8 vertices"):
        read(DONUT)


@given(
    arrays(
        "u2",
        array_shapes(min_dims=2, max_dims=2, max_side=14),
        elements=st.sampled_from([0, 1, 1, 1, 9]),
        fill=st.nothing(),
    )
)
def test_labels_to_geojson_and_back_is_exact_and_valid(tmp_path, labels):
    ss.write_geojson(tmp_path / "a.geojson", labels, overwrite=True)
    for written in json.loads((tmp_path / "a.geojson").read_text())["features"]:
        assert shapely.geometry.shape(written["geometry"]).is_valid
    np.testing.assert_array_equal(
        ss.read_annotations(tmp_path / "a.geojson").rasterize(labels.shape), labels > 0
    )
    for region, area in trace_labels(labels, ss.Grid(labels.shape)).items():
        np.testing.assert_array_equal(
            fill_polygons([area], ss.Grid(labels.shape)), labels == region
        )


@pytest.mark.parametrize("seed", range(5))
def test_filling_agrees_with_shapely(seed):
    rng = np.random.default_rng(seed)
    areas = [shape_building.ShapeBuilder().polygon(rng.uniform(-10, 90, (7, 2))) for _ in range(3)]
    grid = ss.Grid((30, 20), downsample=(2.5, 3), origin=(4, -2))
    rows, columns = np.indices(grid.shape) + 0.5
    slow = shapely.contains_xy(shapely.union_all(areas), 3 * columns - 2, 2.5 * rows + 4)
    np.testing.assert_array_equal(fill_polygons(areas, grid), slow)


def test_each_format_keeps_its_own_origin(read, tmp_path):
    grid = ss.Grid((20, 20), downsample=(4, 4), scan_origin=(8, 20))
    labels = np.zeros(grid.shape, np.uint8)
    labels[2:4, 5:7] = 1
    ss.write_geojson(tmp_path / "out.geojson", labels, grid)
    qupath = ss.read_annotations(tmp_path / "out.geojson")
    assert qupath.outlines[0].geometry.bounds == (0, 0, 8, 8)
    level_zero = read(
        f"<ASAP_Annotations>{asap('T', square(20, 8, 8))}</ASAP_Annotations>", "a.xml"
    )
    for shapes in (qupath, level_zero):
        np.testing.assert_array_equal(shapes.rasterize(grid.shape, grid), labels)
