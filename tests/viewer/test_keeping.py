"""Nothing that the user did is lost, moved or replaced unasked."""

import numpy as np
import pytest
from making import deepest, dice, disc
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import stainsight as ss
from stainsight.analysis.analysis import Analysis
from stainsight.napari import case_layers, hand, marked_labels

GLASS = (15, 15)


@pytest.fixture
def runs(monkeypatch):
    """The search area of each run from now on."""
    areas, find = [], Analysis.find

    def counted(*arguments, **options):
        areas.append(options.get("within"))
        return find(*arguments, **options)

    monkeypatch.setattr(Analysis, "find", counted)
    return areas


@pytest.fixture
def on_slide(empty, field):
    """A multiscale layer is analysed as a slide is, on a level that depends on its scale."""
    rgb = np.tile(field.rgb, (2, 2, 1))
    empty.viewer.add_image(
        [rgb, rgb[::2, ::2]], name="slide", metadata={"stainsight": {"mpp": 0.5}}
    )
    empty.find()
    return empty


def test_marks_and_undo_outlast_a_change_of_scale(on_slide, autosave_folder):
    user = on_slide
    user.use("paint")
    user.drag((20, 20), (20, 60))
    first = user.case.edits
    user.drag((90, 20), (120, 60))
    both, shape = user.case.edits, user.mask.shape
    user.set(user.header.mpp, 0.7)
    assert user.mask.shape != shape
    assert user.image.rois.data_to_world(np.array(user.mask.shape) - 0.5) == pytest.approx(
        (767.5, 1023.5)
    )
    user.set(user.header.objective, 0.0)
    np.testing.assert_array_equal(user.case.edits, both)
    user.undo()
    np.testing.assert_array_equal(user.case.edits, first)
    user.session.close()
    (kept,) = autosave_folder.glob("*.stainsight")
    np.testing.assert_array_equal(ss.load_work(kept).edits, first)


def test_searching_the_view_runs_only_there_and_keeps_the_rest(on_slide, runs):
    user, panel, before = on_slide, on_slide.outline, on_slide.mask
    user.viewer.scene.camera.center, user.viewer.scene.camera.zoom = (150, 150), 3
    user.set(panel.area, "view")
    user.slide("threshold", 1)
    user.find()
    user.press(user.outline.hint_out)
    user.drag((40, 40))
    assert len(runs) == 3
    assert all(0 < area.mean() < 0.15 for area in runs)
    assert before[runs[0]].any()
    assert not user.mask[runs[0]].any()
    np.testing.assert_array_equal(user.mask[~runs[0]], before[~runs[0]])
    assert user.image.scoreboard.measurements.image["roi_area_px"] == 16 * user.mask.sum()


def test_a_hint_shows_in_the_view_before_the_whole_is_done(user, field, monkeypatch):
    monkeypatch.setattr(case_layers, "_ONE_TILE", 0)
    monkeypatch.setattr(marked_labels, "_DRAWN_AT_ONCE", 0)
    before, seen = user.case.proposal, []
    user.press(user.outline.hint_out)
    user.case.changed.connect(lambda topic: topic == "proposal" and seen.append(user.case.proposal))
    point = deepest(field.tumour)
    user.viewer.scene.camera.center, user.viewer.scene.camera.zoom = point, 5
    user.drag(point)
    early, whole = seen
    near, far = disc(before.shape, point, 40), ~disc(before.shape, point, 130)
    assert (early[near] == whole[near]).mean() > 0.95 > (before[near] == whole[near]).mean()
    np.testing.assert_array_equal(early[far], before[far])
    np.testing.assert_array_equal(user.mask, whole)


def test_saved_work_shows_at_once_and_touches_no_other_image(user, fields, tmp_path, runs):
    correct, first = user.outline, user.case
    user.set(correct.area, user.viewer.add_shapes([[(0, 0), (383, 255)]]))
    user.slide("threshold", 0.7)
    user.find()
    user.press(correct.hint_out)
    user.drag(deepest(user.mask))
    saved, area = user.mask, first.area
    user.export("Your work", tmp_path / "w.stainsight")
    assert user.errors("info") == [f"Wrote w.stainsight in {tmp_path}."]
    user.viewer.layers.remove(user.image.search)
    user.set(correct.area, "")
    user.slide("threshold", 0.3)
    user.press(user.cases.learning.learn)
    model = user.session.in_use.model
    user.viewer.add_image(fields[0].rgb)
    other = user.case
    user.set(user.header.image, user.viewer.layers["field"])
    runs.clear()
    user.press(user.cases.file, path=tmp_path / "w.stainsight", answer="Yes")
    assert runs == []
    np.testing.assert_array_equal(user.mask, saved)
    np.testing.assert_array_equal(first.area, area)
    assert (first.params.threshold, first.model) == (0.7, None)
    assert (other.params.threshold, other.model) == (0.3, model)
    assert user.tab("Outline").settings.controls["threshold"].value == 0.7
    user.tab("Results")
    user.settle()
    np.testing.assert_array_equal(user.mask, saved)
    assert user.results.table.isVisible()
    user.press(user.status.use_shared)
    assert first.model is model
    assert not user.mask[:, 260:].any()


def test_a_case_opens_with_no_run_and_closes_whole(empty, field, runs):
    case = ss.Case(field.rgb, 0.5, params=ss.RoiParams(threshold=0.9), name="a")
    case.propose(field.tumour)
    empty.session.images.open_case(case)
    np.testing.assert_array_equal(empty.mask, field.tumour)
    empty.use("paint")
    empty.drag(GLASS)
    assert (case.edits[GLASS], runs, empty.session.in_use.params.threshold) == (1, [], 0.9)
    empty.session.images.close_case(case)
    assert (len(empty.viewer.layers), empty.session.images.opened) == (0, {})


def test_a_second_viewer_is_not_offered_live_work(user, field, autosave_folder):
    elsewhere = ss.Case(field.rgb[::-1])
    elsewhere.start_autosave()
    elsewhere.edit(disc(elsewhere.shape, GLASS, 5))
    elsewhere._autosave.flush()
    flipped = user.viewer.add_image(field.rgb[::-1])
    user.settle()
    assert not user.status.discard.native.isVisible()
    elsewhere.close()
    for layer in (user.viewer.layers["field"], flipped):
        user.set(user.header.image, layer)
    for answer, left in (("Cancel", 1), ("Yes", 0)):
        user.press(user.status.discard, answer=answer)
        assert len(list(autosave_folder.glob("*.stainsight"))) == left


def test_an_autosave_that_fails_is_one_message(empty, field, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    monkeypatch.setenv("STAINSIGHT_AUTOSAVE", str(tmp_path / "file" / "folder"))
    empty.viewer.add_image(field.rgb)
    empty.press(empty.outline.paint)
    empty.drag(GLASS)
    assert empty.mask[GLASS]
    empty.viewer.layers.clear()
    empty.settle()
    (message,) = empty.errors()
    assert "cannot be autosaved" in message


def test_the_tool_changes_at_once_and_shows_as_pressed(user, field, gate):
    panel, inside = user.outline, deepest(user.mask)

    def pressed():
        tools = ("wand", "paint", "erase", "tissue", "hint_in", "hint_out")
        user.tab("Outline")
        return [name for name in tools if getattr(panel, name).native.isChecked()]

    assert pressed() == []
    user.press(panel.hint_in)
    assert pressed() == ["hint_in"]
    user.slide("disorder.window", 50, wait=False)
    assert gate[0].wait(30)
    user.press(panel.erase, wait=False)
    user.drag(inside, wait=False)
    assert (pressed(), user.case.edits[inside], user.case.hints.any()) == (["erase"], -1, False)
    gate[1].set()
    user.settle()
    assert user.hand.tool == hand.ERASE
    user.key("P")
    assert pressed() == ["paint"]
    user.use("fill")
    assert pressed() == []


def test_typing_the_assumed_scale_sets_it(user):
    box = user.header.mpp.native
    QTest.keyClick(box, Qt.Key.Key_Return)
    assert user.case.mpp is None
    box.selectAll()
    QTest.keyClicks(box, "0.5")
    QTest.keyClick(box, Qt.Key.Key_Return)
    user.settle()
    assert user.header.objective.native.currentText() == "set by hand"
    assert not user.case.found.grid.mpp_assumed


def test_a_models_scale_is_offered_to_an_image_that_has_none(user, stroma_model):
    user.session.use_model(stroma_model)
    user.settle()
    assert "model's 0.5 µm/px" in user.status.line.text()
    user.press(user.status.use_scale)
    assert user.case.mpp == 0.5
    assert user.status.line.text() == "RoIs come from a model of 4 images."


def test_hints_add_to_the_model_which_is_never_replaced_unasked(
    user, field, stroma_model, tmp_path
):
    train = user.cases.learning
    user.session.use_model(stroma_model, saved=True)
    user.press(user.outline.hint_out)
    user.drag(deepest(field.tumour))
    user.press(train.learn)
    model = user.session.in_use.model
    assert [lesson.kind for lesson in model.lessons] == ["outlines"] * 4 + ["strokes"]
    assert dice(user.mask, field.tumour) < 0.1
    assert "held-out" in train.report.text()
    assert user.questions == []
    stroma_model.save(tmp_path / "old.model")
    for entry in ("Use no", "Load"):
        user.choose(train.model, entry, path=tmp_path / "old.model")
        assert user.session.in_use.model is model
    assert len(user.questions) == 2
    user.choose(train.model, "Use no", path=tmp_path / "new.model", answer="Save")
    assert (user.session.in_use.model, ss.load_model(tmp_path / "new.model").digest) == (
        None,
        model.digest,
    )
    user.choose(train.model, "Load", path=tmp_path / "new.model")
    user.choose(train.model, "Take an image", option=-1)
    assert [lesson.kind for lesson in user.session.in_use.model.lessons] == ["outlines"] * 4


def test_an_export_says_what_it_wrote_and_asks_before_it_overwrites(user, tmp_path):
    (table := tmp_path / "x.regions.csv").write_text("mine")
    user.export("Outlines", tmp_path / "x.geojson")
    assert (user.questions, table.read_text()) == (["Replace x.regions.csv?"], "mine")
    user.export("Outlines", tmp_path / "x", answer="Yes")
    assert "area_px" in table.read_text()
    assert user.errors("info") == [
        f"Wrote x.labels.tif, x.geojson, x.regions.csv, x.summary.csv in {tmp_path}."
    ]
    user.export("A figure…", figure := tmp_path / "x.figure.png")
    before = figure.read_bytes()
    user.slide("threshold", 0.9)
    user.export("Outlines", tmp_path / "x.geojson")
    assert figure.read_bytes() != before
