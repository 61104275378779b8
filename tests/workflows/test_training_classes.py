"""Several classes, and teaching that adds up."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from making import STORED, deepest, dice, disc
from skimage.measure import label

import stainsight as ss
from stainsight.recognition import lessons
from stainsight.recognition.blocks import mark_shares
from stainsight.regions.labels import label_regions

TUMOUR, STROMA, GLASS = 1, 2, 0
NAMES = {TUMOUR: "tumour", STROMA: "stroma"}


def tissues(field):
    stained = field.concentrations.sum(0) > 0.03
    return np.where(field.tumour, TUMOUR, STROMA * stained).astype(np.uint8)


def strokes(field, marks):
    """Two discs in each tissue, with the mark that `marks` gives it."""
    hints = np.zeros(field.tumour.shape, np.int8)
    for tissue, mark in marks.items():
        for _ in range(2):
            area = (tissues(field) == tissue) & (hints == 0)
            hints[disc(area.shape, deepest(area), 12) & area] = mark
    return hints


def agreement(class_map, field):
    truth = tissues(field)
    return (class_map == truth)[truth > 0].mean()


@pytest.fixture(scope="module")
def two_classes(fields):
    images, masks = [f.rgb for f in fields], [tissues(f) for f in fields]
    return ss.train(images, masks, classes=NAMES, ignore=GLASS, mpp=0.5, names=list("abcd"))


@given(arrays("u1", (9, 11), elements=st.integers(0, 3), fill=st.nothing()))
def test_regions_are_labelled_as_scikit_image_does(class_map):
    np.testing.assert_array_equal(label_regions(class_map), label(class_map, connectivity=1))


@given(arrays("i1", (8, 12), elements=st.integers(-1, 3), fill=st.nothing()))
def test_marks_are_shared_out_among_blocks(marks):
    expected = [(marks == mark).reshape(2, 4, 3, 4).mean((1, 3)) for mark in (-1, 1, 2, 3)]
    np.testing.assert_allclose(mark_shares(marks, (2, 3), 3), expected, atol=1e-6)


def test_one_class_is_the_simple_case(field):
    found = ss.find_rois(field.rgb, mpp=0.5)
    assert found.classes == ("RoI",)
    np.testing.assert_array_equal(found.class_map, found.labels > 0)


def test_strokes_of_each_class_label_all_the_tissue(field):
    hints = strokes(field, {TUMOUR: 1, STROMA: 2})
    found = ss.find_rois(field.rgb, mpp=0.5, hints=hints, classes=["tumour", "stroma"])
    assert found.classes == ("tumour", "stroma")
    assert agreement(found.class_map, field) > 0.9
    assert not found.class_map[:20, :20].any()
    np.testing.assert_array_equal(found.labels, label(found.class_map, connectivity=1))


def test_a_second_class_leaves_the_first_as_it_was_found(field):
    found = ss.find_rois(field.rgb, mpp=0.5, hints=strokes(field, {STROMA: 2}))
    assert found.classes == ("RoI", "Class 2")
    assert dice(found.class_map == 1, field.tumour) > 0.8
    assert (found.class_map == 2)[tissues(field) == STROMA].mean() > 0.2


def test_a_model_of_several_classes_survives_its_file(two_classes, field, tmp_path):
    two_classes.save(tmp_path / "m")
    found = ss.find_rois(field.rgb, mpp=0.5, model=ss.load_model(tmp_path / "m"))
    assert found.classes == ("tumour", "stroma")
    assert agreement(found.class_map, field) > 0.93
    same = ss.find_rois(field.rgb, mpp=0.5, model=two_classes)
    np.testing.assert_array_equal(found.class_map, same.class_map)


def test_a_rare_class_is_not_swamped(fields):
    masks = [tissues(f) for f in fields]
    rare = [
        np.where((mask == TUMOUR) & ~disc(mask.shape, deepest(mask == TUMOUR), 16), 0, mask)
        for mask in masks
    ]
    model = ss.train([f.rgb for f in fields[:3]], rare[:3], classes=NAMES, ignore=0, mpp=0.5)
    found = ss.find_rois(fields[3].rgb, mpp=0.5, model=model)
    assert (found.class_map == TUMOUR)[fields[3].tumour].mean() > 0.75


@pytest.mark.parametrize("base", ["none", "trained", "released"])
def test_a_model_gives_what_the_hints_showed(field, stroma_model, tmp_path, base):
    released = STORED / "0.1.0/learned.model"
    model = {"none": None, "trained": stroma_model, "released": ss.load_model(released)}[base]
    hints = strokes(field, {TUMOUR: 1, STROMA: -1} if base == "trained" else {STROMA: 1})
    shown = ss.find_rois(field.rgb, mpp=0.5, model=model, hints=hints)
    assert dice(shown.mask, ss.find_rois(field.rgb, mpp=0.5, model=model).mask) < 0.9
    ss.train([field.rgb], hints=[hints], base=model, mpp=0.5).save(tmp_path / "m")
    given = ss.find_rois(field.rgb, mpp=0.5, model=ss.load_model(tmp_path / "m"))
    assert dice(given.mask, shown.mask) > 0.99


def test_strokes_for_something_other_than_tumour_carry_to_other_images(fields, field):
    hints = strokes(fields[0], {STROMA: 1, TUMOUR: -1})
    model = ss.train([fields[0].rgb], hints=[hints], mpp=0.5)
    assert dice(ss.find_rois(field.rgb, mpp=0.5, model=model).mask, tissues(field) == STROMA) > 0.85


def test_hints_add_to_a_model_and_replace_their_own_lesson(two_classes, fields, field):
    other = ss.synthetic_field((320, 384), seed=77)
    model = two_classes
    for marks in ({TUMOUR: 2}, {TUMOUR: 1, STROMA: 2}):
        model = ss.train([other.rgb], hints=[strokes(other, marks)], base=model, names=["new"])
    assert [lesson.name for lesson in model.lessons] == [*"abcd", "new"]
    before, after = (
        agreement(ss.find_rois(field.rgb, mpp=0.5, model=trained).class_map, field)
        for trained in (two_classes, model)
    )
    assert after > before - 0.01
    assert model.without("new").digest == two_classes.digest


def test_outlines_add_up_within_a_bound(fields, field, monkeypatch):
    monkeypatch.setattr(lessons, "MOST_OUTLINED_BLOCKS", 900)
    model = None
    for lesson in [*fields[:3], fields[0]]:
        model = ss.train([lesson.rgb], [lesson.tumour], base=model, mpp=0.5)
    assert [len(lesson.examples) for lesson in model.lessons] == [300] * 3
    assert dice(ss.find_rois(field.rgb, mpp=0.5, model=model).mask, field.tumour) > 0.9


def test_the_report_holds_patients_out_and_names_the_wrong_outline(fields):
    masks = [f.tumour for f in fields[:3]] + [tissues(fields[3]) == STROMA]
    images = [f.rgb for f in fields]
    report = ss.train(images, masks, names=list("abcd"), patients=list("xyzw"), mpp=0.5).report
    assert report.worst[0] == "d"
    assert report.errors["d"] > 0.7 > 0.3 > report.errors["a"]
    assert "held-out patients" in str(report)
    assert ss.train(images[:2], masks[:2], patients=["x", "x"], mpp=0.5).report is None


def test_a_class_can_be_dropped_from_a_model(two_classes, field):
    model = two_classes.without_class("tumour")
    found = ss.find_rois(field.rgb, mpp=0.5, model=model)
    assert found.classes == ("stroma",)
    assert dice(found.mask, tissues(field) == STROMA) > 0.9


def test_bad_classes_are_named(two_classes, fields):
    images, masks = [fields[0].rgb], [tissues(fields[0])]
    for call, cause in [
        (lambda: ss.train(images, masks, classes=NAMES | {7: "fat"}), "'fat' has no example"),
        (lambda: ss.train(images, masks, classes={1: "tumuor"}, base=two_classes), "'tumuor'"),
        (lambda: ss.train(images, masks, classes=[f"c{i}" for i in range(33)]), "'c32'"),
        (lambda: ss.train(images, masks, method="textons", classes=NAMES), "one class"),
        (lambda: ss.find_rois(images[0], model=two_classes, hints=masks[0] * 3), "no class 3"),
        (lambda: ss.find_rois(images[0], model=two_classes, classes=["tumour"]), "'stroma'"),
        (lambda: two_classes.without("e"), "no lesson 'e'"),
        (lambda: replace(two_classes, arrays={"weights": np.ones(3)}), "damaged"),
    ]:
        with pytest.raises(ss.StainsightError, match=cause):
            call()


def test_a_sweep_scores_each_class(two_classes, field):
    truth = tissues(field).astype(np.int8)
    result = ss.sweep(field.rgb, {"smoothing": [2]}, lambda _: truth, model=two_classes, mpp=0.5)
    each = [ss.compare(result.masks[0] == k, truth == k, truth == 0).dice for k in NAMES]
    assert result.surface()[0] == pytest.approx(np.mean(each))
