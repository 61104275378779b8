import numpy as np
import pytest
from driving import LEFT
from making import deepest, save
from napari.layers import Layer
from qtpy.QtCore import QPoint
from qtpy.QtTest import QTest

import stainsight as ss


def scores(user):
    comparison = user.image.scoreboard.comparison
    return comparison.proposal.scores, comparison.corrected.scores


@pytest.mark.parametrize("kind", ["labels", "unplaced", "image", "shapes", "file", "geojson"])
def test_truth_of_any_kind_and_resolution_is_aligned(user, tmp_path, kind):
    truth, panel = np.zeros((384, 512), np.uint8), user.results.compare
    truth[100:300, 200:400] = 1
    if kind == "labels":
        user.viewer.add_labels(truth[::4, ::4], scale=(4, 4), translate=(1.5, 1.5))
    elif kind == "unplaced":
        user.viewer.add_labels(truth[::2, ::2])
    elif kind == "image":
        user.viewer.add_image(np.pad(truth, 7) * 255, translate=(-7, -7))
    elif kind == "shapes":
        user.viewer.add_shapes([[(49.75, 99.75), (149.75, 199.75)]], scale=(2, 2))
    elif kind == "file":
        user.set(panel.truth, "A file…", path=save(tmp_path / "m.png", truth[::2, ::2]))
    else:
        ss.write_geojson(tmp_path / "m.geojson", truth)
        user.set(panel.truth, "A file…", path=tmp_path / "m.geojson")
    user.press(panel.run)
    expected = ss.compare(user.mask, truth)
    assert scores(user) == (expected, expected)
    assert f"{100 * expected.dice:.1f}" in panel.scores.text()
    counts = np.bincount(user.layer("comparison").data.ravel())[1:].tolist()
    assert counts == [expected.true_positive, expected.false_positive, expected.false_negative]
    assert user.layer("comparison").visible


def test_scores_follow_edits_to_either_side_and_the_choice_of_labels(user, field, qtbot):
    panel, mask = user.results.compare, field.tumour.astype(np.uint8)
    mask[:, :100], mask[:50, 100:] = 2, 3
    truth = user.viewer.add_labels(mask)
    user.press(panel.run)
    assert "several classes: 1, 2, 3" in panel.problem.text()
    assert panel.counting.native.isVisible()
    user.set(panel.counting.counted, ["1"])
    user.set(panel.counting.ignored, "2")
    user.press(panel.run)
    before, _ = scores(user)
    assert before == ss.compare(user.mask, mask == 1, mask == 2)
    user.use("erase")
    user.drag(deepest(user.mask & (mask == 1)))
    assert scores(user) == (before, ss.compare(user.mask, mask == 1, mask == 2))
    assert scores(user)[1].sensitivity < before.sensitivity
    truth.paint((25, 300), 1)
    qtbot.waitUntil(lambda: scores(user)[0] != before)
    truth.undo()
    qtbot.waitUntil(lambda: scores(user)[0] == before)
    assert not panel.plot.isHidden()


def test_truth_off_the_image_is_reported_in_place_of_the_scores(user, field):
    user.viewer.add_labels(field.tumour, translate=(0, 9000), name="<b>far")
    user.press(user.results.compare.run)
    user.slide("threshold", 0.6)
    assert "wholly off" in user.tab("Results").compare.problem.text()


def test_truth_stays_with_its_image(user, field):
    panel, viewer = user.results.compare, user.viewer
    first, truth = user.image.source.layer, viewer.add_labels(field.tumour, name="drawn")
    user.press(panel.run)
    before = scores(user)
    early = viewer.add_labels(field.tumour[::-1], name="third_mask")
    viewer.add_image(field.rgb[:, ::-1], name="second")
    user.press(panel.run)
    assert "image has no" in user.errors()[0]
    assert (panel.scores.text(), first in panel.truth.choices) == ("", False)
    viewer.add_image(field.rgb[::-1], name="third")
    user.settle()
    assert panel.truth.value is early
    user.session.images.bring_forward(first)
    user.settle()
    assert (panel.truth.value, scores(user)) == (truth, before)
    viewer.layers.remove(truth)
    user.settle()
    assert (panel.scores.text(), "comparison" in user.image.results.layers) == ("", False)


def test_several_classes_are_scored_once_the_labels_are_named(user, field):
    panel, mask = user.results.compare, np.where(field.tumour, 1, 2).astype(np.uint8)
    user.case.change_class(1, "tumour")
    user.case.add_class("<b>stroma")
    user.case.edit(np.where(mask == 2, 2, 0))
    user.viewer.add_labels(mask)
    user.press(panel.run)
    assert "which class" in panel.problem.text()
    user.set(panel.counting.meanings["1"], "tumour")
    user.set(panel.counting.meanings["2"], "<b>stroma")
    user.press(panel.run)
    expected = ss.compare_classes(user.case.result(), mask, {1: "tumour", 2: "<b>stroma"})
    shown = user.image.scoreboard.comparison.corrected.classes
    np.testing.assert_array_equal(shown.confusion, expected.confusion)
    assert "&lt;b&gt;stroma" in panel.scores.text()


def test_a_stored_slide_is_scored_against_its_own_truth_file(empty, field, tmp_path):
    ss.write_geojson(tmp_path / "truth.geojson", field.tumour)
    case = ss.Case(ss.Slide([field.rgb], mpp=0.5))
    case.propose(field.tumour[2::4, 2::4].astype(np.uint8))
    case.truth, case.margin = tmp_path / "truth.geojson", [(0, 380), (500, 380)]
    empty.session.images.open_case(case)
    empty.press(empty.results.compare.run)
    assert scores(empty)[1].dice == 1
    assert empty.layer("measures").data[0].tolist() == [[379.5, -0.5], [379.5, 499.5]]
    empty.session.images.close_case(case)
    assert list(empty.viewer.layers) == []


def test_two_raters_are_compared_with_no_run(empty, field, tmp_path):
    panel, second = empty.results.compare, np.roll(field.tumour, 6, 1)
    empty.viewer.add_image(field.rgb)
    empty.viewer.add_labels(field.tumour)
    ss.write_geojson(tmp_path / "second.geojson", second)
    empty.set(panel.other, "A file…", path=tmp_path / "second.geojson")
    empty.press(panel.run)
    agreement = empty.image.scoreboard.comparison.corrected
    assert agreement.as_dict() == ss.compare_outlines(second, field.tumour).as_dict()
    assert (empty.case.proposal, empty.layer("comparison").visible) == (None, True)


def test_a_sweep_is_previewed_applied_and_exported(user, field, tmp_path):
    user.viewer.add_labels(field.tumour)
    user.press(user.results.compare.run)
    panel = user.explore.sweep
    user.set(panel.names[1], "smoothing")
    panel.values[0].value, panel.values[1].value = "0.1:0.9:5", "0, 6, 30"
    user.press(panel.run)
    expected = ss.sweep(
        field.rgb,
        {"threshold": np.linspace(0.1, 0.9, 5), "smoothing": [0, 6, 30]},
        field.tumour,
    )
    np.testing.assert_array_equal(user.layer("sweep").data, expected.masks)
    assert user.viewer.dims.current_step[:2] == expected.best()
    panel.view.plot.repaint()
    x, y = panel.view.plot.figure.axes[0].transData.transform((1, 2))
    QTest.mouseClick(panel.view.plot, LEFT, pos=QPoint(int(x), panel.view.plot.height() - int(y)))
    assert user.viewer.dims.current_step[:2] == (1, 2)
    user.export("The sweep", tmp_path / "s.csv")
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 16
    user.press(panel.use_best)
    np.testing.assert_array_equal(user.mask, expected.masks[expected.best()])
    assert user.viewer.dims.ndim == 2
    assert user.image.rois.visible


def test_a_sweep_of_the_view_lies_where_it_was_made(user):
    panel, camera = user.explore.sweep, user.viewer.scene.camera
    camera.center, camera.zoom = (250, 300), 6
    user.press(panel.in_view)
    user.press(panel.run)
    layer = user.layer("sweep")
    assert (camera.center[-2:], camera.zoom) == ((250, 300), 6)
    (top, left), (height, width) = (
        np.int64(layer.data_to_world((0, 0, 0))[1:]),
        layer.data.shape[1:],
    )
    assert (top + height / 2, left + width / 2) == pytest.approx((250, 300), abs=2)
    np.testing.assert_array_equal(layer.data[4], user.mask[top : top + height, left : left + width])


def test_a_sweep_can_be_cancelled_and_too_large_a_one_is_refused(user):
    panel = user.explore.sweep
    user.set(panel.names[0], "stains.smoothing")
    panel.values[0].value = "0:5:2000"
    user.press(panel.run, wait=False)
    user.press(user.status.progress.cancel)
    panel.names[1].value = "threshold"
    user.press(panel.run)
    assert "over the limit" in user.errors()[0]
    assert "sweep" not in user.image.results.layers


def test_a_duplicate_of_the_rois_is_offered_but_never_taken_for_the_truth(user):
    data, style, kind = user.image.rois.as_layer_data_tuple()
    copy = user.viewer.add_layer(Layer.create(data.copy(), style | {"name": "copy"}, kind))
    before, panel = user.mask, user.tab("Results").compare
    assert (panel.truth.value, copy in panel.truth.choices) == ("", True)
    user.slide("threshold", 0.9)
    user.set(panel.truth, copy)
    assert scores(user)[1] == ss.compare(user.mask, before)
