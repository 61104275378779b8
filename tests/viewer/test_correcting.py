import numpy as np
import pytest
import tifffile
from driving import LEFT, QUICK, SHIFT
from making import cohort, deepest, dice, disc
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import stainsight as ss
from stainsight.cli import main
from stainsight.napari import marked_labels
from stainsight.project.state import MARK_KINDS

GLASS = (15, 15)


def test_paint_rerun_undo(user, field):
    user.use("paint")
    user.drag(GLASS, (15, 60))
    assert user.mask[15, 15:60].all()
    edits = user.case.edits.copy()
    user.slide("threshold", 0.8)
    found = ss.find_rois(field.rgb, user.bench.params)
    np.testing.assert_array_equal(user.desk.rois.data, ss.apply_edits(found.labels, edits))
    user.undo()
    np.testing.assert_array_equal(user.desk.rois.data, found.labels)
    user.redo()
    np.testing.assert_array_equal(user.desk.rois.data, ss.apply_edits(found.labels, edits))


def test_a_stroke_that_changes_no_pixel_is_still_an_edit(user):
    inside = deepest(user.mask)
    user.use("paint")
    user.desk.rois.selected_label = int(user.desk.rois.data[inside])
    user.drag(inside)
    user.slide("threshold", 1)
    assert user.mask[inside]
    assert user.mask.sum() < 600


def test_eraser_fill_and_polygon(user):
    inside = deepest(user.mask)
    user.press(user.tab("Correct").erase)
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
    np.testing.assert_array_equal(user.mask, ss.find_rois(field.rgb, user.bench.params).mask)


@pytest.mark.parametrize("large", [False, True])
def test_what_a_script_writes_is_kept(user, monkeypatch, large):
    user.desk.rois.data[:5, :5] = 7
    if large:
        monkeypatch.setattr(marked_labels, "_DRAWN_AT_ONCE", 0)
        user.desk.rois.refresh()
    user.desk.rois.data_setitem((np.array([30]), np.array([30])), 1)
    user.slide("threshold", 0.7)
    assert user.mask[:5, :5].all()
    assert user.mask[30, 30]


def test_one_click_adds_or_removes_a_structure(user):
    structures, point = (
        user.case.found.structures,
        deepest(user.case.found.tissue & ~user.mask),
    )
    structure = structures == structures[point]
    user.drag(point, modifiers=SHIFT)
    assert user.mask[structure].all()
    user.press(user.tab("Correct").toggle)
    user.drag(point)
    assert not user.mask[structure].any()
    user.undo()
    assert user.mask[structure].all()


def test_keys_step_through_regions_to_accept_or_reject(user):
    labels = user.desk.rois.data.copy()
    assert labels.max() >= 3
    for key in "NRA":
        user.key(key)
    assert user.mask.flat[user.desk.review._anchor]
    assert labels.flat[user.desk.review._anchor] == 3
    user.slide("threshold", 1)
    np.testing.assert_array_equal(user.mask, labels == 2)
    user.slide("threshold", 0.1)
    assert not user.mask[labels == 1].any()


def test_only_an_undoable_command_clears_edits(user):
    user.use("paint")
    user.drag(GLASS)
    user.viewer.layers.remove(user.desk.rois)
    user.press(user.tab("RoIs").run)
    assert user.mask[GLASS]
    user.press(user.tab("Correct").clear_edits)
    assert not user.mask[GLASS]
    user.undo()
    assert user.mask[GLASS]


def test_the_table_explains_sorts_jumps_and_follows_edits(user):
    panel, point = user.tab("RoIs"), deepest(user.mask)
    user.drag(point)
    assert f"Region {user.desk.rois.data[point]}. Attention scored" in panel.why.text()
    panel.table.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    areas = np.bincount(user.desk.rois.data.ravel())[1:]
    assert panel.table.rows.columns["area"].tolist() == sorted(areas)
    QTest.mouseClick(
        panel.table.viewport(),
        LEFT,
        pos=panel.table.visualRect(panel.table.rows.index(0, 1)).center(),
    )
    rows, columns = np.nonzero(user.desk.rois.data == areas.argmin() + 1)
    assert user.viewer.scene.camera.center[-2:] == pytest.approx(
        [(a.min() + a.max()) / 2 for a in (rows, columns)]
    )
    user.viewer.fit_to_view()
    user.use("paint")
    user.drag(GLASS)
    assert panel.table.rows.columns["area"].sum() == user.mask.sum() > areas.sum()
    assert f"RoI {user.mask.sum():,} px²" in panel.totals.text()


def test_painting_tissue_out_removes_its_rois(user):
    point = deepest(user.mask)
    user.press(user.tab("Correct").tissue)
    user.drag(point)
    assert not user.case.found.tissue[point]
    assert not user.mask[point]
    user.undo()
    assert user.mask[point]


def test_hints_and_corrections_teach_and_make_a_model(user, field):
    panel, stroma = user.tab("Correct"), deepest(user.case.found.tissue & ~user.mask)
    user.press(panel.paint)
    user.drag(stroma)
    corrected = user.mask.sum()
    user.press(panel.learn)
    assert user.mask.sum() > corrected + 2000
    user.undo()
    np.testing.assert_array_equal(user.mask, ss.find_rois(field.rgb, QUICK).mask)
    for button, point in ((panel.hint_in, stroma), (panel.hint_out, deepest(field.tumour))):
        user.press(button)
        user.drag(point)
    hints = user.case.hints
    np.testing.assert_array_equal(user.mask, ss.find_rois(field.rgb, QUICK, hints=hints).mask)
    user.press(panel.make_model)
    (record,) = user.bench.model.info.trained_on
    assert (record["roi_pixels"], record["other_pixels"]) == ((hints > 0).sum(), (hints < 0).sum())
    assert user.case.found.model is user.bench.model


def test_training_from_layers_and_folders(user, field, fields, tmp_path):
    panel = user.tab("Train")
    user.viewer.add_labels(~field.tumour)
    user.press(panel.from_layers)
    assert dice(user.mask, field.tumour) < 0.1
    panel.images.value, panel.masks.value = cohort(tmp_path, fields)
    user.set(panel.method, "textons")
    user.press(panel.from_folders, answer="Discard")
    assert dice(user.mask, field.tumour) > 0.7
    user.set(user.header.view, "first target")
    assert field.tumour[2::4, 2::4][user.layer("first target").data > 0].mean() > 0.8
    user.press(panel.save, path=tmp_path / "m.model")
    user.press(user.tab("RoIs").drop_model)
    assert "first target" not in user.desk.outputs.layers
    user.press(user.tab("RoIs").load_model, path=tmp_path / "m.model")
    assert user.case.found.first_target


def reopened(user, rgb):
    user.viewer.layers.clear()
    user.bench.shared.use_params(QUICK)
    user.bench.shared.use_model(None)
    user.viewer.add_image(rgb)
    user.settle()


def test_work_is_saved_and_reopened_whole(
    user, field, fields, stroma_model, tmp_path, autosave_folder
):
    panel = user.tab("Correct")
    user.bench.shared.use_model(stroma_model)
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
        user.desk.rois.data.copy(),
        {kind: user.case.marks(kind) for kind in MARK_KINDS},
    )
    user.press(panel.save, path=tmp_path / "w.stainsight")
    reopened(user, fields[0].rgb)
    assert not list(autosave_folder.glob("*.stainsight"))
    user.press(panel.open, path=tmp_path / "w.stainsight")
    assert "another image" in user.errors()[0]
    reopened(user, field.rgb)
    for button in (panel.open, user.tab("RoIs").run):
        user.press(button, path=tmp_path / "w.stainsight")
        np.testing.assert_array_equal(user.desk.rois.data, labels)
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
    user.press(user.tab("Correct").paint)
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
    np.testing.assert_array_equal(user.mask, ss.find_rois(flipped, QUICK).mask)
    user.press(user.tab("Correct").save, path=tmp_path / "w.stainsight")
    assert ss.load_work(tmp_path / "w.stainsight").image == ss.Case(flipped).image.fingerprint


def test_exports_hold_the_corrections_and_settings_reproduce(user, field, tmp_path):
    user.slide("attention.pooling", 0.7)
    user.set(user.header.objective, 1.0)
    user.press(user.tab("RoIs").save, path=tmp_path / "p.json")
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
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "o/f.labels.tif"), user.desk.rois.data)
    user.use("paint")
    user.drag(GLASS)
    user.press(user.tab("Correct").export, path=tmp_path / "x.geojson")
    np.testing.assert_array_equal(
        ss.read_annotations(tmp_path / "x.geojson").rasterize(user.mask.shape), user.mask
    )


def test_a_random_sequence_of_actions_loses_no_edit(user, field):
    rng, history, undone = np.random.default_rng(0), [], []
    spots = [(y, x) for y in range(30, 360, 40) for x in range(30, 490, 40)]
    for index in rng.permutation(len(spots))[:45]:
        action = rng.choice(
            ["paint", "erase", "paint", "undo", "redo", "slide", "delete", "learn", "dock", "sweep"]
        )
        if action in ("paint", "erase"):
            user.use(action)
            user.drag(spots[index], wait=False)
            history, undone = [*history, (spots[index], action == "paint")], []
        elif action in ("undo", "redo"):
            getattr(user.desk.rois, action)()
            source, target = (history, undone) if action == "undo" else (undone, history)
            target += [source.pop()] if source else []
        elif action == "slide":
            user.slide(
                rng.choice(["threshold", "attention.pooling", "stains.smoothing"]),
                rng.random(),
                wait=False,
            )
        elif action == "delete":
            user.viewer.layers.remove(user.desk.rois)
            user.press(user.tab("RoIs").run)
        elif action == "learn":
            user.press(user.tab("Correct").learn, wait=False)
        elif action == "dock":
            user.viewer.window.remove_dock_widget(user.docked)
            user.open_dock()
            QTest.qWait(30)
        else:
            user.press(user.tab("Sweep").run)
            user.press(user.tab("Sweep").apply_shown)
        QTest.qWait(int(rng.integers(12)))
    user.settle()
    edits, touched = user.case.edits, np.zeros(user.mask.shape, bool)
    assert len(history) > 3
    for spot, is_roi in history:
        assert (user.mask[disc(edits.shape, spot, 8)] == is_roi).all()
        touched |= disc(edits.shape, spot, 16)
    assert not edits[~touched].any()
    found = ss.find_rois(field.rgb, user.bench.params, hints=edits if user.case.learning else None)
    np.testing.assert_array_equal(user.desk.rois.data, ss.apply_edits(found.labels, edits))
