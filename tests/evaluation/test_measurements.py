import csv
import json
import math

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from shapely.affinity import rotate, scale, translate

import stainsight as ss
from stainsight.io.result_labels import read_labels
from stainsight.regions.polygons import fill_polygons
from stainsight.workflows.exports import EXTRA_ENDINGS, roi_files

SHAPE = (320, 400)
SECTION = shapely.Point(200, 160).buffer(150, 64)


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius, 64)


def pixels(shape):
    return fill_polygons([shape], ss.Grid(SHAPE))


@pytest.fixture(scope="module")
def section(field):
    """A round section on glass."""
    rgb = np.full((*SHAPE, 3), 244, np.uint8)
    stained = field.rgb[field.tumour][: np.count_nonzero(pixels(SECTION))]
    rgb[pixels(SECTION)] = np.resize(stained, (np.count_nonzero(pixels(SECTION)), 3))
    return ss.find_rois(rgb, mpp=0.5)


def drawn(found, classes=None, **shapes):
    class_map = np.zeros(SHAPE, np.uint8)
    for number, shape in enumerate(shapes.values(), 1):
        class_map[pixels(shape)] = number
    return found.with_class_map(class_map, classes or list(shapes))


def only_row(found, shape, **lines):
    (row,) = ss.measure(drawn(found, RoI=shape), **lines).rows()
    return row


def diameter(shape):
    corners = shapely.points(shapely.get_coordinates(shape.convex_hull))
    return shapely.distance(corners[:, None], corners).max()


@given(st.integers(0, 10_000))
def test_lengths_agree_with_shapely(section, seed):
    width, height, angle, *shift = np.random.default_rng(seed).uniform(0, (75, 75, 180, 1, 1))
    shape = translate(rotate(scale(disc(200, 160, 1), 15 + width, 15 + height), angle), *shift)
    surface = shapely.LineString([(0, 40), (150, 20), (260, 55), (400, 30)])
    margin = shapely.LineString([(330, 0), (310, 200), (350, 320)])
    row = only_row(section, shape, surface=surface, margin=margin.coords[:])
    rim = shapely.points(shape.exterior.coords)
    assert row["perimeter_px"] == pytest.approx(shape.length, abs=1)
    assert row["diameter_px"] == pytest.approx(diameter(shape), abs=1)
    assert row["depth_px"] == pytest.approx(surface.distance(rim).max(), abs=1)
    assert row["clearance_px"] == pytest.approx(margin.distance(shape), abs=1)
    assert row["perimeter_um"] == row["perimeter_px"] / 2


def test_corners_and_holes_count_in_a_perimeter(section):
    frame = shapely.box(100, 100, 260, 220) - shapely.box(120, 120, 150, 160)
    row = only_row(section, frame)
    assert (row["perimeter_px"], row["diameter_px"]) == pytest.approx((frame.length, 200))
    assert only_row(section, shapely.box(9, 9, 10, 10))["perimeter_px"] > 2


def test_the_tissues_edge_is_open_glass_and_not_the_images_edge(section):
    nest = disc(250, 150, 30)
    glass = shapely.points(np.argwhere(~section.tissue)[:, ::-1] + 0.5)
    expected = nest.distance(glass).min() - 0.5
    assert expected == pytest.approx(SECTION.exterior.distance(nest), abs=10)
    assert only_row(section, nest)["edge_distance_px"] == pytest.approx(expected, abs=2)
    assert only_row(section, disc(15, 15, 8))["edge_distance_px"] == 0
    cleft = np.array(section.stains.image[100:220, 140:260])
    cleft[:60, 30:70] = 244
    inside = ss.find_rois(cleft, mpp=0.5)
    measured = ss.measure(inside, np.eye(120, dtype=np.uint8))
    assert math.isnan(measured.regions["edge_distance_um"][0])


def test_depth_is_below_the_line_however_it_is_drawn(section):
    nest, surface = shapely.box(150, 20, 250, 130), np.array([(0, 100), (400, 100)])
    for line in (surface, surface[::-1]):
        depth = ss.measure(drawn(section, RoI=nest | disc(200, 200, 20)), surface=line).depth
        assert (depth.length, depth.unit) == (pytest.approx(60, abs=0.5), "µm")
        assert (depth.end[1], depth.start[1]) == pytest.approx((100, 220), abs=1)
    short = shapely.LineString([(0, 9), (99, 9), (99, 12)])
    beyond = only_row(section, disc(300, 200, 20), surface=short)["depth_px"]
    assert beyond == pytest.approx(220 - 12, abs=1)
    around = only_row(section, disc(200, 160, 60), surface=SECTION.exterior)
    assert around["depth_px"] == pytest.approx(150, abs=1)


def test_a_margin_that_meets_a_region_has_no_clearance(section):
    for line in ([(0, 160), (400, 160)], [(195, 160), (205, 160)]):
        assert only_row(section, disc(200, 160, 40), margin=line)["clearance_um"] == 0
    for line in ([(1, 1), (1, 1)], [1, 2], [(0, 0), (math.nan, 1)], "line"):
        with pytest.raises(ss.StainsightError, match="The margin"):
            ss.measure(section, margin=line)


def test_each_class_has_its_area_and_the_tumour_gives_the_depth(section):
    found = drawn(
        section, Stroma=shapely.box(150, 150, 250, 240), Tumor=shapely.box(150, 120, 250, 150)
    )
    measured = ss.measure(found, surface=[(0, 20), (400, 20)])
    image = measured.image
    assert measured.regions["class"].tolist().count("Tumor") == 1
    assert (image["area_um2[Tumor]"], image["area_px[Stroma]"]) == (750, 9000)
    assert image["fraction[Tumor]"] + image["fraction[Stroma]"] == pytest.approx(
        image["roi_fraction"]
    )
    assert (image["tumour_stroma_ratio"], image["stromal_fraction"]) == (1 / 3, 0.75)
    assert image["depth_px"] == 130
    assert "area_px[RoI]" not in ss.measure(section).image


def test_no_regions_and_no_scale(section):
    empty = ss.measure(drawn(section, RoI=shapely.Polygon()), surface=[(0, 0), (9, 9)])
    assert (empty.rows(), empty.depth, empty.image["roi_fraction"]) == ([], None, 0)
    row = only_row(ss.find_rois(section.stains.image), disc(200, 160, 40))
    assert math.isnan(row["diameter_um"])
    assert row["diameter_px"] == pytest.approx(80, abs=1)


def test_a_fraction_is_of_the_tissue_that_was_searched(field):
    within = np.zeros(field.tumour.shape, bool)
    within[:200, :250] = True
    found = ss.Analysis(field.rgb, mpp=0.5).find(within=within)
    searched = np.count_nonzero((found.tissue | found.mask) & within)
    assert ss.measure(found).image["roi_fraction"] == found.mask.sum() / searched
    scores = ss.compare(found, field.tumour)
    assert scores.true_positive + scores.false_negative == (field.tumour & within).sum()


def test_the_second_stain_has_its_own_name(field):
    found = ss.find_rois(field.rgb, ss.RoiParams(stains={"stains": "H-DAB"}), mpp=0.5)
    assert {"DAB", "eosin"} & set(ss.measure(found).regions) == {"DAB"}


def test_touching_nests_are_split_at_narrow_necks_only(section):
    chain = disc(90, 90, 55) | disc(192, 90, 55) | disc(192, 187, 50)
    oval = scale(disc(320, 200, 1), 40, 100)
    found = drawn(section, RoI=chain | oval)
    marks = ss.split_necks(found)
    areas = ss.measure(found.corrected(marks)).regions["area_px"]
    assert len(areas) == 4
    assert areas.sum() > 0.99 * found.mask.sum()
    assert not marks[pixels(oval)].any()
    assert not ss.split_necks(found, 0.2).any()


@given(st.floats(0, 180), st.floats(-25, 25))
def test_a_stroke_across_a_region_makes_two(section, angle, offset):
    found = drawn(section, RoI=disc(200, 160, 60))
    stroke = rotate(
        shapely.LineString([(-900, 160 + offset), (900, 160 + offset)]), angle, (200, 160)
    )
    assert found.corrected(ss.split_along(found, stroke)).labels.max() == 2


def test_classes_and_measurements_go_through_every_export(section, tmp_path):
    names = [ss.RoiClass("=tumour $x^$", "#102030"), "stroma"]
    found = drawn(section, names, a=disc(150, 150, 30), b=shapely.box(180, 120, 260, 200))
    stem, margin = tmp_path / "a", [(0, 300), (400, 300)]
    ss.export_rois(found, stem, extras=EXTRA_ENDINGS, margin=margin, crops=True)
    assert all(path.is_file() for path in roi_files(stem, EXTRA_ENDINGS))
    stored = read_labels(tmp_path / "a.labels.tif")
    assert (stored.legend, stored.class_map().tolist()) == (found.legend, found.class_map.tolist())
    for ending in (".geojson", ".asap.xml"):
        scores = ss.compare_classes(found, ss.read_annotations(f"{stem}{ending}"))
        assert (scores.classes, scores.accuracy) == (found.classes, 1)
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    tumour = next(f["properties"] for f in features if "tumour" in f["properties"]["name"])
    assert tumour["classification"]["color"] == [16, 32, 48]
    assert tumour["measurements"]["clearance_um"] == pytest.approx(60, abs=0.5)
    rows = list(csv.DictReader((tmp_path / "a.regions.csv").read_text().splitlines()))
    assert {row["class"] for row in rows} == {"'=tumour $x^$", "stroma"}
    np.testing.assert_array_equal(tifffile.imread(f"{stem}.score.tif"), found.score)

    ss.export_rois(found, stem, overwrite=True)
    assert sorted(tmp_path.glob("a.*")) == sorted(roi_files(stem))
    with pytest.raises(ss.StainsightError, match="no output 'scores'"):
        ss.export_rois(found, stem, extras=["scores"])
