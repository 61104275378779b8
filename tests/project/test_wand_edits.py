"""What a click of the wand does to a case."""

import cv2
import numpy as np
import pytest
from making import deepest, dice, disc

import stainsight as ss


@pytest.fixture
def case(field):
    return ss.Case(field.rgb, 0.5)


@pytest.fixture
def point(field):
    return deepest(field.tumour)


def nest_at(case, point):
    window, inside = case.plan().wand(point).pick()
    nest = np.zeros(case.shape, bool)
    nest[window] = inside
    return nest


def test_a_click_adds_a_missed_nest_to_stored_rois_in_one_step(case, field, point):
    case.propose(np.zeros(case.shape, np.uint8))
    case.add_class("nest")
    case.wand(point, "nest")
    assert case.class_map[point] == 2 and field.tumour[case.class_map == 2].mean() > 0.85
    case.undo()
    assert not case.class_map.any()


def test_a_second_click_rejects_the_whole_region_in_one_step(case, point):
    case.propose(np.zeros(case.shape, np.uint8))
    case.wand(point, growth=0.2)
    added = np.array(case.class_map)
    case.wand(point)
    assert not case.class_map.any() and len(case.state.rejections) == 1
    case.undo()
    assert (case.class_map == added).all() and not case.state.rejections


def test_removing_a_lobe_leaves_no_rim_and_spares_the_rest(case, point):
    case.propose(np.zeros(case.shape, np.uint8))
    nest = nest_at(case, point)
    case.wand(point, growth=0.2)
    lobe = np.array(case.class_map) > 0
    far = deepest(~lobe)
    rest = disc(case.shape, far, 70) & ~lobe
    joined = cv2.line((lobe | rest).view(np.uint8), point[::-1], far[::-1], (1,), 2)
    case.undo()
    case.propose(joined)
    assert case.labels[far] == case.labels[point]
    case.wand(point)
    assert not case.class_map[nest].any() and case.class_map[lobe].mean() < 0.02
    assert dice(case.class_map, rest) > 0.9 and not case.state.rejections


def test_removing_touches_no_other_region(case, point):
    near = disc(case.shape, point, 12)
    others = ~disc(case.shape, point, 16)
    case.propose(near | others)
    case.wand(point, growth=2)
    assert (case.class_map == others).all()


def test_stored_rois_of_another_size_and_a_wand_that_is_out_of_date(case, point):
    wand = case.plan().wand(point)
    case.propose(np.zeros(np.floor_divide(case.shape, 3), np.uint8))
    with pytest.raises(ss.StainsightError, match="Click again"):
        case.use_wand(wand)
    small = point[0] // 3, point[1] // 3
    case.wand(small)
    assert case.class_map[small] == 1


def test_tissue_that_was_left_out_is_not_taken(case, point):
    case.set_marks("tissue_edits", -disc(case.shape, point, 30).astype(np.int8))
    case.wand(point)
    assert not case.edits.any()


@pytest.mark.parametrize("bad", [(-1, 0), (0, 10**6), (1, 2, 3), "ab", (np.nan, 0), None])
def test_a_point_off_the_image_is_refused(case, bad):
    with pytest.raises(ss.StainsightError, match="point"):
        case.wand(bad)
