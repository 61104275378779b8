"""A decision about a region holds under any settings, and nothing leaves specks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import deepest, disc, stroma_of
from scipy import ndimage

import stainsight as ss

QUICK = ss.RoiParams(prior="attention", threshold=0.6)


def areas(case):
    return np.bincount(np.ravel(case.labels))[1:] * case.grid.mpp**2


@settings(max_examples=15)
@given(st.integers(0, 99), st.sampled_from([0.3, 0.45, 0.8]), st.sampled_from([0.4, 0.5, 0.7]))
def test_decisions_hold_under_any_threshold_and_scale(field, choice, threshold, mpp):
    case = ss.Case(field.rgb, 0.5, params=QUICK)
    labels = np.array(case.labels)
    rejected, accepted = (labels == (choice + step) % labels.max() + 1 for step in (0, 1))
    case.accept(int(labels[accepted][0]))
    case.reject(int(labels[rejected][0]))
    case.params, case.mpp = QUICK.updated({"threshold": threshold}), mpp
    mask = case.find().mask
    others = ndimage.binary_dilation((labels > 0) & ~rejected, iterations=6)
    assert not (mask & ndimage.binary_dilation(rejected, iterations=3) & ~others).any()
    assert mask[accepted].all()
    assert areas(case).min() >= min(QUICK.min_area, accepted.sum() * mpp**2)


def test_a_rejection_outlasts_a_model_and_a_file_and_yields_to_paint(field, fields, tmp_path):
    case, inside = ss.Case(field.rgb, 0.5, params=QUICK), deepest(field.tumour)
    region = np.asarray(case.labels == case.labels[inside])
    case.reject(case.labels[inside])
    case.save(tmp_path / "a.stainsight")
    case = ss.Case(field.rgb)
    case.restore(tmp_path / "a.stainsight")
    case.model = ss.train([fields[0].rgb], [fields[0].tumour], mpp=0.5, params=QUICK)
    assert case.find().mask.any()
    assert not case.class_map[ndimage.binary_dilation(region, iterations=3)].any()
    case.edit(spot := disc(case.shape, inside, 3))
    np.testing.assert_array_equal(case.class_map[region], spot[region])
    with pytest.raises(ss.StainsightError, match="no region 99"):
        case.reject(99)


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_neither_a_second_class_nor_erasing_leaves_specks(field, seed):
    case, rng = ss.Case(field.rgb, 0.5, params=QUICK), np.random.default_rng(seed)
    case.add_class("stroma")
    for number, tissue in enumerate((field.tumour, stroma_of(field)), 1):
        case.hint(number * disc(case.shape, deepest(tissue), 24))
    case.find()
    case.edit(-(ndimage.gaussian_filter(rng.normal(size=case.shape), 4) > 0.02).astype(int))
    small = np.flatnonzero(areas(case) < QUICK.min_area) + 1
    assert set(np.unique(case.class_map)) == {0, 1, 2}
    assert set(small) <= set(case.labels[case.hints > 0])
    case.edit(disc(case.shape, (3, 3), 1))
    assert case.class_map[3, 3] == 1


def test_a_hint_outside_the_search_area_teaches_and_is_not_measured(field):
    case = ss.Case(field.rgb, 0.5, params=QUICK)
    case.search(np.array([[True, False]]), only=True)
    before = case.find().mask
    case.hint(stroma_of(field) & (np.indices(case.shape)[1] > 300))
    after = case.find().mask
    assert not after[:, 256:].any()
    assert after.sum() > 1.2 * before.sum()


def test_what_is_accepted_or_painted_outside_the_search_area_is_kept_and_not_measured(field):
    case = ss.Case(field.rgb, 0.5, params=QUICK)
    case.edit(field.tumour)
    case.search(np.array([[True, False]]), only=True)
    assert not case.find().mask[:, 256:].any()
    assert case.class_map[:, :256][field.tumour[:, :256]].all()
    case.search(None)
    assert case.find().mask[field.tumour].all()
