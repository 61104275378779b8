"""The wand picks the nest under a point, and its picks are nested."""

import numpy as np
import pytest
from making import deepest, dice, disc, pyramid, stained, stroma_of
from scipy import ndimage

import stainsight as ss
from stainsight.analysis.tiles import Tiles

SHAPE = (200, 260)
LEFT, RIGHT, GLAND = (60, 60), (60, 122), (145, 95)
VECTORS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])


def picked(wand, growth=0):
    window, inside = wand.pick(growth)
    whole = np.zeros(wand.shape, bool)
    whole[window] = inside
    return whole


@pytest.fixture(scope="module")
def drawn():
    """At 2 µm/px: two nests that touch and a gland, in stroma, with glass on the right."""
    nests = disc(SHAPE, LEFT, 32) | disc(SHAPE, RIGHT, 32) | disc(SHAPE, GLAND, 34)
    nuclei = np.random.default_rng(0).random(SHAPE) < np.where(nests, 0.12, 0.004)
    hematoxylin = 0.2 * nests + 0.5 * ndimage.binary_dilation(nuclei) + 0.02
    stains = np.array([hematoxylin, np.where(nests, 0.2, 0.3)])
    stains[:, disc(SHAPE, GLAND, 11)] = stains[..., 210:] = 0
    return ss.Analysis(stained(stains, VECTORS), 2)


@pytest.mark.parametrize("prior", ["tumour", "attention"])
@pytest.mark.parametrize("centre", [LEFT, RIGHT])
def test_a_click_takes_one_of_two_nests_that_touch(drawn, centre, prior):
    wand = drawn.wand((centre[0] + 6, centre[1] - 5), ss.RoiParams(prior=prior))
    assert dice(picked(wand), disc(SHAPE, centre, 32)) > 0.88


@pytest.mark.parametrize("offset", [0, 22])
def test_a_gland_has_its_lumen_wherever_it_is_clicked(drawn, offset):
    pick = picked(drawn.wand((GLAND[0], GLAND[1] + offset)))
    assert pick[disc(SHAPE, GLAND, 11)].all() and dice(pick, disc(SHAPE, GLAND, 34)) > 0.88


def test_a_nest_that_the_score_misses_is_taken(drawn):
    blind = ss.RoiParams(tumour={"network": 0, "disorder": 0, "attention": 0})
    assert dice(picked(drawn.wand(LEFT, blind)), disc(SHAPE, LEFT, 32)) > 0.85


def test_a_model_of_stroma_does_not_change_the_pick(field):
    model, point = ss.train([field.rgb], [stroma_of(field)], mpp=0.5), deepest(field.tumour)
    analysis = ss.Analysis(field.rgb, 0.5)
    assert (picked(analysis.wand(point, model=model)) == picked(analysis.wand(point))).all()


@pytest.mark.parametrize("point", [LEFT, GLAND, (0, 0), (199, 205), (110, 20)])
def test_picks_are_nested_and_connected_and_hold_the_point(drawn, point):
    wand, last = drawn.wand(point), np.zeros(SHAPE, bool)
    for growth in (-np.inf, *np.arange(-3, 6, 0.3), np.inf):
        pick = picked(wand, growth)
        assert pick[point] and ndimage.label(pick)[1] == 1 and not (last & ~pick).any()
        last = pick
    assert not last[:, 220:].any()


def test_dragging_changes_the_area_clearly(drawn):
    wand = drawn.wand(GLAND)
    less, click, more, most = (picked(wand, growth).sum() for growth in (-1, 0, 1, 3))
    assert less < 0.7 * click and more > 1.5 * click and most > 5 * click


def test_open_glass_gives_nothing(drawn):
    assert not drawn.wand((100, 245)).pick(3)[1].any()


@pytest.mark.parametrize(("shape", "mpp"), [((9, 7), 0.25), ((40, 300), 0.1), ((64, 64), 20)])
def test_any_size_and_scale(field, shape, mpp):
    top, left = np.subtract(deepest(field.tumour), 4).tolist()
    analysis = ss.Analysis(field.rgb[top : top + shape[0], left : left + shape[1]], mpp)
    for point in ((0, 0), tuple(np.subtract(analysis.grid.shape, 1))):
        pick = picked(analysis.wand(point))
        assert pick[point] or not pick.any()


def test_on_a_slide_only_the_tiles_near_the_point_are_analysed(field, tmp_path, monkeypatch):
    monkeypatch.setattr("stainsight.analysis.layout.LARGEST_SINGLE_TILE", 256**2)
    monkeypatch.setattr("stainsight.analysis.layout.TILE", 512)
    rgb = np.tile(field.rgb[:256], (1, 10, 1))
    analysis = ss.Analysis(ss.open_image(pyramid(tmp_path / "a.tif", rgb, mpp=2)))
    analysed, analyse = [], Tiles._analyse

    def record(tiles, places, **options):
        analysed.extend(places)
        return analyse(tiles, places, **options)

    monkeypatch.setattr(Tiles, "_analyse", record)
    centre = np.array(deepest(field.tumour[:256])) / analysis.grid.downsample
    point = tuple(centre.astype(int))
    assert picked(analysis.wand(point))[point]
    assert 0 < len(analysed) <= 2
