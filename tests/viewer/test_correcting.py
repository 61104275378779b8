import numpy as np
import pytest
import tifffile
from driving import LEFT, PLAIN, SHIFT
from making import cohort, deepest, dice, disc
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import stainsight as ss
from stainsight.cli import main
from stainsight.napari import hand, marked_labels
from stainsight.project.state import MARK_KINDS

GLASS = (15, 15)


def test_paint_rerun_undo(user, field):
    user.use("paint")
    user.drag(GLASS, (15, 60))
    assert user.mask[15, 15:60].all()
    edits = user.case.edits.copy()
    user.slide("threshold", 0.8)
    found = ss.find_rois(field.rgb, user.session.in_use.params)
    np.testing.assert_array_equal(user.image.rois.data, ss.apply_edits(found.labels, edits))
    user.undo()
    np.testing.assert_array_equal(user.image.rois.data, found.labels)
    user.redo()
    np.testing.assert_array_equal(user.image.rois.data, ss.apply_edits(found.labels, edits))


def test_a_stroke_that_changes_no_pixel_is_still_an_edit(user):
    inside = deepest(user.mask)
    user.use("paint")
    user.image.rois.selected_label = int(user.image.rois.data[inside])
    user.drag(inside)
    user.slide("threshold", 1)
    assert user.mask[inside]
    assert user.mask.sum() < 600


def test_eraser_fill_and_polygon(user):
    inside = deepest(user.mask)
    user.press(user.outline.erase)
    user.drag(inside)
    assert not user.mask[inside]
    user.use("fill")
    user.drag(inside)
    assert user.mask[inside]
    user.use("polygon")
    for corner in ((5, 5), (5, 70), (70, 5)):
        user.drag(corner)
    user.key("Return")
    user.slide("threshold", 1)
    assert user.mask[20, 20]
    assert user.mask[inside]
    assert not user.mask[60, 60]


def test_a_result_that_arrives_in_mid_stroke_loses_nothing(user, field):
    user.use("paint")
    user.mouse("ButtonPress", GLASS)
    user.slide("threshold", 0.9)
    user.mouse("Move", (15, 60))
    user.mouse("ButtonRelease", (15, 60))
    assert user.mask[15, 15:60].all()
    user.undo()
    np.testing.assert_array_equal(
        user.mask, ss.find_rois(field.rgb, user.session.in_use.params).mask
    )


@pytest.mark.parametrize("large", [False, True])
def test_what_a_script_writes_is_kept(user, monkeypatch, large):
    user.image.rois.data[:5, :5] = 7
    if large:
        monkeypatch.setattr(marked_labels, "_DRAWN_AT_ONCE", 0)
        user.image.rois.refresh()
    user.image.rois.data_setitem((np.array([30]), np.array([30])), 1)
    user.slide("threshold", 0.7)
    assert user.mask[:5, :5].all()
    assert user.mask[30, 30]


def test_the_wand_removes_a_nest_and_adds_it_and_a_drag_takes_more(user, field):
    point, before, centre = deepest(user.mask), user.mask, user.viewer.scene.camera.center
    user.key("W")
    user.drag(point)
    assert not user.mask[disc(before.shape, point, 10)].any()
    without = user.mask
    user.drag(point)
    clicked = user.mask & ~without
    assert field.tumour[clicked].mean() > 0.8
    user.undo()
    user.mouse("ButtonPress", point)
    user.settle()
    assert (user.mask[point], user.case.class_map[point]) == (True, 0)  # only a sketch so far
    user.mouse("Move", far := (point[0], point[1] + 300))
    user.mouse("ButtonRelease", far)
    user.settle()
    assert np.count_nonzero(user.mask & ~without) > clicked.sum()
    np.testing.assert_array_equal(user.mask, user.case.class_map > 0)
    assert user.viewer.scene.camera.center == centre
    user.undo()
    user.undo()
    np.testing.assert_array_equal(user.mask, before)


def test_quick_clicks_of_the_wand_all_count_and_space_pans(user):
    labels, centre = user.case.labels, user.viewer.scene.camera.center
    points = [deepest(labels == label) for label in (1, 2)]
    user.press(user.outline.wand)
    for point in points:
        user.drag(point, wait=False)
    user.settle()
    assert [user.mask[point] for point in points] == [False, False]
    edits = user.case.edits
    user.hold("Space")
    user.drag((100, 100), (100, 150), (100, 200))
    user.let_go("Space")
    assert user.viewer.scene.camera.center != centre
    np.testing.assert_array_equal(user.case.edits, edits)


@pytest.mark.parametrize("key", "WPET")
def test_no_tool_marks_what_cannot_be_seen(user, key):
    user.key(key)
    user.press(user.explore.buttons[0])
    centre = user.viewer.scene.camera.center
    user.drag(point := deepest(user.mask), np.add(point, 20), np.add(point, 40))
    assert (user.case.unsaved, user.viewer.scene.camera.center != centre) == (False, True)


def test_the_brush_follows_the_zoom_until_it_is_given_a_size(user):
    user.key("P")
    rois, camera = user.image.rois, user.viewer.scene.camera
    camera.zoom = 0.5
    assert rois.brush_size == 40
    user.key("BracketRight")
    camera.zoom = 4
    assert rois.brush_size == 41


def test_a_decision_steps_on_only_after_a_step(user):
    labels, zoom = user.case.labels, user.viewer.scene.camera.zoom
    user.drag(deepest(labels == 1))
    user.key("R")
    user.key("R")
    assert "Click a region first" in user.errors()[0]
    np.testing.assert_array_equal(user.mask, labels > 1)
    assert user.viewer.scene.camera.zoom == zoom


def test_each_tool_has_a_key_and_its_button_puts_it_down(user):
    panel = user.tab("Outline")
    for key, modifiers, button in (
        ("T", PLAIN, panel.hint_in),
        ("P", PLAIN, panel.paint),
        ("T", SHIFT, panel.hint_out),
        ("E", PLAIN, panel.erase),
        ("W", PLAIN, panel.wand),
    ):
        user.key(key, modifiers)
        assert button.native.isChecked(), button.text
    user.press(panel.wand)
    assert (user.hand.tool, user.image.rois.mouse_pan) == (hand.SELECT, True)


def test_napari_s_lasso_brush_is_one_step_and_can_be_dropped(user):
    rois, before = user.image.rois, user.mask
    user.key("P")
    for ending in (rois._abort_stroke, rois._commit_stroke):
        rois._begin_stroke()
        rois._draw(1, np.array([15.0, 15]), np.array([15.0, 60]))
        rois._draw(1, np.array([15.0, 60]), np.array([15.0, 90]))
        assert not user.case.edits.any()
        ending()
    assert user.case.edits[15, 15:90].all()
    user.undo()
    np.testing.assert_array_equal(user.mask, before)


def test_keys_step_through_regions_to_accept_or_reject(user):
    labels = user.image.rois.data.copy()
    assert labels.max() >= 3
    for key in "NRA":
        user.key(key)
    assert user.mask.flat[user.image.review._anchor]
    assert labels.flat[user.image.review._anchor] == 3
    user.slide("threshold", 1)
    np.testing.assert_array_equal(user.mask, labels == 2)
    user.slide("threshold", 0.1)
    assert not user.mask[labels == 1].any()


def test_only_an_undoable_command_clears_edits(user):
    user.use("paint")
    user.drag(GLASS)
    user.viewer.layers.remove(user.image.rois)
    user.find()
    assert user.mask[GLASS]
    user.press(user.outline.clear_edits)
    assert not user.mask[GLASS]
    user.undo()
    assert user.mask[GLASS]


def test_the_table_explains_sorts_jumps_and_follows_edits(user):
    panel, point = user.results, deepest(user.mask)
    user.drag(point)
    assert user.outline.tip.text().startswith(f"Region {user.image.rois.data[point]}. ")
    user.tab("Results")
    panel.table.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    areas = np.bincount(user.image.rois.data.ravel())[1:]
    assert panel.table.rows.columns["area"].tolist() == sorted(areas)
    QTest.mouseClick(
        panel.table.viewport(),
        LEFT,
        pos=panel.table.visualRect(panel.table.rows.index(0, 1)).center(),
    )
    rows, columns = np.nonzero(user.image.rois.data == areas.argmin() + 1)
    assert user.viewer.scene.camera.center[-2:] == pytest.approx(
        [(a.min() + a.max()) / 2 for a in (rows, columns)]
    )
    user.viewer.fit_to_view()
    user.use("paint")
    user.drag(GLASS)
    assert panel.table.rows.columns["area"].sum() == user.mask.sum() > areas.sum()
    assert f">{user.mask.sum():,}<" in panel.summary.text()


def test_painting_tissue_out_removes_its_rois(user):
    point = deepest(user.mask)
    user.press(user.outline.tissue)
    user.drag(point)
    assert not user.case.found.tissue[point]
    assert not user.mask[point]
    user.undo()
    assert user.mask[point]


def test_hints_teach_and_make_a_model(user, field):
    panel, stroma = user.outline, deepest(user.case.found.tissue & ~user.mask)
    for button, point in ((panel.hint_in, stroma), (panel.hint_out, deepest(field.tumour))):
        user.press(button)
        user.drag(point)
    hints = user.case.hints
    np.testing.assert_array_equal(user.mask, ss.find_rois(field.rgb, hints=hints).mask)
    user.press(user.cases.learning.learn)
    (record,) = user.session.in_use.model.info.trained_on
    assert (record["roi_pixels"], record["other_pixels"]) == ((hints > 0).sum(), (hints < 0).sum())
    assert user.case.found.model is user.session.in_use.model


def test_training_from_layers_and_folders(user, field, fields, tmp_path):
    panel = user.cases.learning
    user.viewer.add_labels(~field.tumour)
    user.press(panel.learn)
    assert (user.session.model, "field: Labels" in user.questions[0]) == (None, True)
    user.press(panel.learn, answer="Yes")
    assert dice(user.mask, field.tumour) < 0.1
    user.set(panel.source, "from a folder of masks")
    user.set(panel.method, "textons")
    user.press(panel.learn, path=list(cohort(tmp_path, fields)), answer="Discard")
    assert dice(user.mask, field.tumour) > 0.7
    user.set(user.explore.more, "first target")
    assert field.tumour[2::4, 2::4][user.layer("first target").data > 0].mean() > 0.8
    user.choose(panel.model, "Save", path=tmp_path / "m.model")
    user.choose(panel.model, "Use no")
    assert "first target" not in user.image.results.layers
    user.choose(panel.model, "Load", path=tmp_path / "m.model")
    assert user.case.found.first_target


def reopened(user, rgb):
    user.viewer.layers.clear()
    user.session.use_params(ss.RoiParams())
    user.session.use_model(None)
    user.viewer.add_image(rgb)
    user.settle()


def test_work_is_saved_and_reopened_whole(
    user, field, fields, stroma_model, tmp_path, autosave_folder
):
    panel = user.outline
    user.session.use_model(stroma_model)
    user.slide("threshold", 0.65)
    user.set(user.header.mpp, 0.6)
    for button, point in (
        (panel.paint, GLASS),
        (panel.hint_out, (300, 300)),
        (panel.tissue, (200, 400)),
    ):
        user.press(button)
        user.drag(point)
    labels, marks = (
        user.image.rois.data.copy(),
        {kind: user.case.marks(kind) for kind in MARK_KINDS},
    )
    user.export("Your work", tmp_path / "w.stainsight")
    reopened(user, fields[0].rgb)
    assert not list(autosave_folder.glob("*.stainsight"))
    user.press(user.cases.file, path=tmp_path / "w.stainsight")
    assert "another image" in user.errors()[0]
    reopened(user, field.rgb)
    for button in (user.cases.file, panel.find):
        user.press(button, path=tmp_path / "w.stainsight")
        np.testing.assert_array_equal(user.image.rois.data, labels)
    assert all(
        drawn.any() and (drawn == user.case.marks(kind)).all() for kind, drawn in marks.items()
    )


def test_unsaved_edits_are_offered_back_after_a_crash(user, field, qtbot, autosave_folder):
    user.use("paint")
    user.drag(GLASS)
    qtbot.waitUntil(lambda: bool(list(autosave_folder.glob("*.stainsight"))), timeout=10_000)
    user.settle()
    user.case._autosave._let_go()  # a crash frees the lock, and writes nothing more
    user.case._autosave = None
    reopened(user, field.rgb)
    assert user.status.restore.native.isVisible()
    user.press(user.outline.paint)
    user.drag((15, 60))
    user.press(user.status.restore)
    assert user.mask[GLASS]
    assert user.mask[15, 60]
    assert not user.status.restore.native.isVisible()
    (kept,) = autosave_folder.glob("*.stainsight")
    assert ss.load_work(kept).edits[15, [15, 60]].all()


def test_edits_restored_before_any_run_stay_on_disk(user, field, autosave_folder):
    user.use("paint")
    user.drag(GLASS)
    reopened(user, field.rgb)
    user.press(user.status.restore)
    assert user.mask[GLASS]
    (kept,) = autosave_folder.glob("*.stainsight")
    assert ss.load_work(kept).edits[GLASS] == 1


def test_replaced_pixels_are_analysed_and_saved_as_the_new_image(user, field, tmp_path):
    flipped = field.rgb[::-1].copy()
    user.viewer.layers["field"].data = flipped
    user.settle()
    np.testing.assert_array_equal(user.mask, ss.find_rois(flipped).mask)
    user.export("Your work", tmp_path / "w.stainsight")
    assert ss.load_work(tmp_path / "w.stainsight").image == ss.Case(flipped).image.fingerprint


def test_exports_hold_the_corrections_and_settings_reproduce(user, field, tmp_path):
    user.slide("attention.pooling", 0.7)
    user.set(user.header.objective, 1.0)
    user.export("The settings", tmp_path / "p.json")
    tifffile.imwrite(tmp_path / "f.tif", field.rgb)
    assert (
        main(
            [
                "find",
                str(tmp_path / "f.tif"),
                "--params",
                str(tmp_path / "p.json"),
                "-o",
                str(tmp_path / "o"),
            ]
        )
        == 0
    )
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "o/f.labels.tif"), user.image.rois.data
    )
    user.use("paint")
    user.drag(GLASS)
    user.export("Outlines", tmp_path / "x.geojson")
    np.testing.assert_array_equal(
        ss.read_annotations(tmp_path / "x.geojson").rasterize(user.mask.shape), user.mask
    )


def test_a_random_sequence_of_actions_loses_no_edit(user, field):
    rng, history, undone = np.random.default_rng(0), [], []
    user.hand.resize(24)
    spots = [(y, x) for y in range(30, 360, 40) for x in range(30, 490, 40)]
    for index in rng.permutation(len(spots))[:45]:
        action = rng.choice(
            ["paint", "erase", "paint", "undo", "redo", "slide", "delete", "show", "dock", "sweep"]
        )
        if action in ("paint", "erase"):
            user.key(action[0].upper())
            user.drag(spots[index], wait=False)
            history, undone = [*history, (spots[index], action == "paint")], []
        elif action in ("undo", "redo"):
            getattr(user.image.rois, action)()
            source, target = (history, undone) if action == "undo" else (undone, history)
            target += [source.pop()] if source else []
        elif action == "slide":
            user.slide(
                rng.choice(["threshold", "attention.pooling", "stains.smoothing"]),
                rng.random(),
                wait=False,
            )
        elif action == "delete":
            user.viewer.layers.remove(user.image.rois)
            user.find()
        elif action == "show":
            user.image.show(rng.choice(["saliency", "eosin", "least sure"]))
        elif action == "dock":
            user.close_dock()
            user.open_dock()
            QTest.qWait(30)
        else:
            user.press(user.explore.sweep.run)
            user.press(user.explore.sweep.use_shown)
        QTest.qWait(int(rng.integers(12)))
    user.settle()
    edits, touched = user.case.edits, np.zeros(user.mask.shape, bool)
    assert len(history) > 3
    for spot, is_roi in history:
        assert (user.mask[disc(edits.shape, spot, 8)] == is_roi).all()
        touched |= disc(edits.shape, spot, 16)
    assert not edits[~touched].any()
    found = ss.find_rois(field.rgb, user.session.in_use.params)
    np.testing.assert_array_equal(user.image.rois.data, ss.apply_edits(found.labels, edits))
