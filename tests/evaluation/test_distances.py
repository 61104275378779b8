"""Depth, against shapes whose true depth is known. A pixel is 2 µm."""

import numpy as np
import pytest
import shapely
from shapely import box
from shapely.affinity import rotate

import stainsight as ss
from stainsight.evaluation import distances
from stainsight.regions.contours import Contours
from stainsight.regions.labels import label_regions
from stainsight.regions.pixel_runs import Runs
from stainsight.regions.polygons import fill_polygons

GRID = ss.Grid((600, 800), image_mpp=2)
FLAT = [(0, 350), (800, 350)]
SKIN, EVERYTHING = box(0, 350, 800, 600), box(0, 0, 800, 600)
HEAD, ROOT = box(150, 250, 650, 350), box(340, 350, 460, 390)


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius, 64)


def arc(radius, start, stop):
    angles = np.radians(np.linspace(start, stop, 90))
    return np.column_stack([400 + radius * np.sin(angles), 300 - radius * np.cos(angles)])


def depths(tumour, tissue, line, searched=None, grid=GRID):
    """Each region's depth in pixels and its flag, which the line's direction must not change."""
    labels = label_regions(fill_polygons([tumour], grid))
    shapes = distances.Shapes(labels, grid, Runs.of(labels), Contours.of(labels, grid))
    stained = fill_polygons([tissue | tumour], grid.scaled(2))
    area = None if searched is None else fill_polygons([searched], grid)
    (there, flags), (back, back_flags) = (
        distances.depths(shapes, distances.as_line(points, "surface"), stained, area)
        for points in (line, line[::-1])
    )
    np.testing.assert_allclose(distances.lengths(there), distances.lengths(back), atol=1)
    assert flags.tolist() == back_flags.tolist()
    return distances.lengths(there).tolist(), flags.tolist()


OVERLAPPING = np.vstack([arc(200, -5, 350), arc(200.5, 352, 375)])
SCENES = {
    "a polyp": (HEAD | ROOT, SKIN, FLAT, 40),
    "a line across its base alone": (HEAD | ROOT, SKIN, [(150, 350), (650, 350)], 40),
    "a thin shave": (
        box(100, 20, 700, 350) | ROOT,
        box(0, 350, 800, 410),
        FLAT,
        40,
    ),
    "a core of stroma": (
        (HEAD - box(200, 290, 600, 345)) | ROOT,
        SKIN | HEAD,
        FLAT,
        40,
    ),
    "a polyp cut off by the image": (box(0, 0, 800, 350) | ROOT, SKIN, FLAT, 40),
    "a larger piece above": (ROOT, box(0, 350, 800, 450) | box(0, 0, 800, 250), FLAT, 40),
    "nothing but tumour": (box(50, 350, 750, 500), shapely.Polygon(), FLAT, 150),
    "tumour under a crust": (box(0, 350, 800, 550), box(0, 340, 800, 350), FLAT, 200),
    "no glass": (box(20, 355, 780, 560), EVERYTHING, FLAT, 210),
    "a line on the glass": (ROOT, SKIN, [(0, 0), (800, 0)], 390),
    "a curved line": (disc(400, 80, 70), disc(400, 300, 200), arc(200, -70, 70), 50),
    "a closed line": (disc(400, 80, 70), disc(400, 300, 200), arc(200, 0, 360).round(6), 50),
    "a ring with a gap": (disc(400, 80, 70), disc(400, 300, 200), arc(200, -170, 175), 50),
    "a ring drawn too far": (disc(400, 80, 70), disc(400, 300, 200), OVERLAPPING, 50),
    "a lumen": (disc(400, 230, 60), EVERYTHING - disc(400, 300, 100), arc(100, 0, 360), 30),
    "a short line": (box(300, 350, 600, 425), SKIN, [(300, 350), (350, 350)], 75),
    "a line beside the tumour": (disc(600, 400, 25), SKIN, [(20, 350), (120, 350)], 75),
    "a hook": (disc(600, 400, 25), SKIN, [(20, 350), (220, 350), (214, 353)], 72),
}


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("angle", [0, 35, 180])
def test_depth_is_that_of_the_part_below_the_surface(scene, angle):
    tumour, tissue, line, depth = SCENES[scene]
    tumour, tissue, line = (
        rotate(shape, angle, (400, 300)) for shape in (tumour, tissue, shapely.LineString(line))
    )
    assert depths(tumour, tissue, line.coords[:])[0] == [pytest.approx(depth, abs=1)]


def test_what_stands_wholly_above_the_surface_has_no_depth():
    (depth,), (is_minimum,) = depths(box(150, 250, 650, 345), SKIN, FLAT)
    assert np.isnan(depth)
    assert not is_minimum


@pytest.mark.parametrize("grid", [GRID, GRID.scaled(4)])
@pytest.mark.parametrize(
    ("tumour", "searched", "depth", "is_minimum"),
    [
        (box(300, 400, 400, 600), None, 250, True),
        (box(300, 400, 400, 596), None, 246, False),
        (box(700, 400, 800, 500), None, 150, True),
        (disc(0, 450, 50), None, 150, True),
        (disc(40, 452, 60), None, 162, False),  # cut, but not where it is deepest
        (box(300, 400, 400, 500), box(0, 0, 800, 500), 150, True),
        (box(300, 400, 400, 500), box(0, 400, 800, 520), 150, False),
    ],
)
def test_a_depth_that_ends_at_an_edge_is_a_minimum(tumour, searched, depth, is_minimum, grid):
    measured = depths(tumour, SKIN, FLAT, searched, grid)
    assert measured == ([pytest.approx(depth, abs=grid.downsample[0])], [is_minimum])


def test_each_region_has_its_own_flag():
    assert depths(ROOT | box(0, 500, 50, 600), SKIN, FLAT) == ([40, 250], [False, True])


def test_a_polyp_in_an_image_gets_the_depth_of_its_root():
    tumour = fill_polygons([HEAD | ROOT], GRID)
    stained = fill_polygons([HEAD | SKIN], GRID)[..., None]
    rgb = np.where(stained, ss.synthetic_field(GRID.shape, seed=3).rgb, np.uint8(245))
    found = ss.find_rois(rgb, mpp=2).with_class_map(tumour)
    assert ss.measure(found, surface=FLAT).image["depth_um"] == pytest.approx(80, abs=1)


def test_a_depth_that_ends_at_the_rim_of_a_core_is_a_minimum():
    core = disc(400, 300, 250) & box(0, 350, 800, 600)
    assert depths(core & box(350, 400, 450, 600), core, FLAT)[1] == [True]
    assert depths(core & box(350, 400, 450, 530), core, FLAT)[1] == [False]
