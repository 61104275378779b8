"""The Project tab: a folder is run, reviewed and learned from, and nothing is lost."""

import threading
import weakref

import numpy as np
import pytest
from commanding import QUICK, run, summary
from making import cohort, deepest, disc, save
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import stainsight as ss
from stainsight.napari.launch import open_viewer
from stainsight.project import changing


@pytest.fixture
def folders(tmp_path):
    return cohort(tmp_path, [ss.synthetic_field((192, 224), seed=seed) for seed in range(20, 24)])


@pytest.fixture
def tab(empty):
    yield (panel := empty.tab("Project"))
    panel.study.close()


def drop(widget, folder):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(folder))])
    rest = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier(0))
    QApplication.sendEvent(widget, QDragEnterEvent(QPoint(5, 5), *rest))
    QApplication.sendEvent(widget, QDropEvent(QPointF(5, 5), *rest))
    QTest.qWait(5)


def finish(user, key):
    QTest.qWait(300)  # a key counts only after a look at the case
    user.key(key)


def erase_something(user):
    user.use("erase")
    user.desk.rois.brush_size = 30
    inside = np.argwhere(user.mask)[np.count_nonzero(user.mask) // 2]
    before = np.count_nonzero(user.mask)
    user.drag(inside, inside + 2)
    assert np.count_nonzero(user.mask) < before
    return user.case.name, np.count_nonzero(user.mask)


def test_a_study_from_a_dropped_folder_to_its_table(empty, tab, folders, tmp_path):
    user, out = empty, tmp_path / "images-results"
    (folders[0] / "bad.png").write_bytes(b"no picture")
    drop(user.dock.native, folders[0])
    user.settle()
    assert "bad.png" in user.errors()[0]
    assert tab.line.text() == "images-results: 4 proposed, 1 failed."
    user.press(tab.truth, path=folders[1])
    assert "bad.png" in user.errors()[0]
    assert user.case.truth.path.name == f"{user.case.name}_mask.png"
    first, area = erase_something(user)
    gone = weakref.ref(user.case)
    finish(user, "D")
    second = user.case.name
    assert [layer.name for layer in user.viewer.layers][:2] == [second, f"{second} RoIs"]
    assert (user.case.truth.path.name, user.desk.rois.mode) == (f"{second}_mask.png", "erase")
    QTest.keyClicks(tab.note.native, "<b>fold")
    finish(user, "Q")
    assert gone() is None  # at once, so that memory stays flat between collections
    user.press(tab.learn)
    assert len(user.case.model.lessons) == 1
    rows = summary(out)
    assert (rows[first]["status"], float(rows[first]["roi_area_px"])) == ("reviewed", area)
    assert (rows[second]["status"], rows[second]["note"]) == ("flagged", "<b>fold")
    finish(user, "D")
    finish(user, "D")
    assert "That was the last case" in user.errors("info")[-1]
    assert [row["status"] for row in summary(out).values()].count("reviewed") == 3
    assert not list((tmp_path / "autosave").glob("*.stainsight"))


def test_an_export_over_the_open_case_is_a_save_and_no_rival(empty, tab, folders, tmp_path):
    user, out = empty, tmp_path / "out"
    assert run("find", folders[0], "-o", out, "--set", "prior=attention") == 0
    user.press(tab.choose, path=out)
    name, area = erase_something(user)
    correct = user.tab("Correct")
    correct.crops.value = True
    user.press(correct.export, path=out / f"{name}.geojson")
    assert f"Wrote {name}.labels.tif" in user.errors("info")[-1]
    assert float(summary(out)[name]["roi_area_px"]) == area
    _, area = erase_something(user)
    finish(user, "D")
    tab.study.close()
    row = summary(out)[name]
    assert (row["status"], float(row["roi_area_px"]), user.errors()) == ("reviewed", area, [])
    assert list((out / f"{name}.crops").iterdir())


def test_no_way_of_leaving_a_case_loses_its_marks(empty, tab, folders, tmp_path):
    user, out = empty, tmp_path / "out"
    assert run("find", folders[0], "-o", out, "--set", "prior=attention") == 0
    user.press(tab.choose, path=out)
    untouched = user.case.name
    user.key("PageDown")
    stepped = erase_something(user)
    user.key("PageDown")
    deleted = erase_something(user)
    user.viewer.layers.clear()
    tab.study.step(1)
    user.settle()
    closed = erase_something(user)
    tab.study.close()
    for name, area in (stepped, deleted, closed):
        assert (summary(out)[name]["status"], float(summary(out)[name]["roi_area_px"])) == (
            "proposed",
            area,
        )
    assert not (out / f"{untouched}.stainsight").exists()


def test_the_next_case_inherits_nothing_with_the_layers(empty, tab, folders, tmp_path, field):
    user, out = empty, tmp_path / "out"
    save(folders[0] / "case2.png", field.rgb)
    assert run("find", folders[0], "-o", out, "--set", "prior=attention") == 0
    user.press(tab.choose, path=out)
    user.set(tab.order, "By name")
    for name in ("case0", "case2", "case3"):
        tab.study.go(name)
        user.settle()
        np.testing.assert_array_equal(
            user.viewer.layers[name].data, ss.read_image(folders[0] / f"{name}.png")
        )
        np.testing.assert_array_equal(user.mask, ss.read_mask(out / f"{name}.labels.tif") > 0)
        user.undo()
        assert user.desk.rois.visible
        assert not user.case.edits.any()
        erase_something(user)
    mask = user.viewer.add_labels(user.mask.astype(np.uint8), name="drawn on case3")
    user.key("PageUp")
    assert user.bench.owners.layers(user.viewer.layers, user.desk.source) == ([], [mask])


def test_marks_that_lose_to_another_viewer_are_offered_back(empty, tab, folders, tmp_path):
    user, out = empty, tmp_path / "out"
    assert run("find", folders[0], "-o", out, "--set", "prior=attention") == 0
    user.press(tab.choose, path=out)
    name, area = erase_something(user)
    ss.open_project(out).open(name).save(status="reviewed")
    finish(user, "D")
    assert "someone else" in user.errors()[0]
    user.key("PageUp")
    user.press(user.status.restore)
    finish(user, "D")
    assert float(summary(out)[name]["roi_area_px"]) == area


def test_view_names_a_missing_image_until_it_is_located(empty, tab, folders, tmp_path):
    assert run("find", folders[0], "-o", tmp_path / "out", "--set", "prior=attention") == 0
    moved = folders[0].rename(tmp_path / "moved")
    with pytest.raises(ss.StainsightError, match="holds results already"):
        open_viewer(tmp_path / "out", empty.viewer, mpp=1)
    open_viewer(tmp_path / "out", empty.viewer)
    empty.settle()
    assert f"{tab.study.selected}.png" in tab.line.text()
    empty.press(tab.locate, path=moved)
    assert empty.mask.any()


@pytest.fixture
def out(empty, tab, folders, tmp_path):
    """A project that is open in the dock."""
    assert run("find", folders[0], "-o", tmp_path / "out", *QUICK) == 0
    empty.press(tab.choose, path=tmp_path / "out")
    return tmp_path / "out"


def test_the_classes_of_the_case_in_view_are_those_of_the_project(empty, out):
    user, classes = empty, empty.tab("Correct").classes
    first, area = erase_something(user)
    finish(user, "D")
    user.press(classes.rename, text="tumour")
    user.press(classes.new, text="nest")
    user.press(user.tab("Correct").paint)
    user.drag((20, 20))
    user.press(classes.role, option=1)
    assert [(roi_class.name, roi_class.role) for roi_class in user.case.legend][1] == (
        "nest",
        "stroma",
    )
    assert float(summary(out)[first]["area_px[tumour]"]) == area
    for button, number in ((classes.merge, 1), (classes.delete, 0)):
        user.key("2")
        user.press(button, answer="Yes")
        assert (ss.open_project(out).classes, user.case.class_map[20, 20]) == (("tumour",), number)
        user.press(classes.restore)
        assert user.case.class_map[20, 20] == 2
    second = user.case.name
    finish(user, "D")
    assert float(summary(out)[second]["stromal_fraction"]) > 0
    assert (summary(out)[first]["status"], user.case.classes) == ("reviewed", ("tumour", "nest"))


def test_a_stray_key_on_a_reviewed_case_is_taken_back_after_leaving_it(empty, tab, out):
    user = empty
    name, area = erase_something(user)
    finish(user, "D")
    user.key("PageUp")
    user.key("N")
    user.key("R")
    user.key("PageDown")
    assert summary(out)[name]["status"] == "proposed"
    user.key("PageUp")
    assert "changed since its review" in user.status.line.text()
    user.press(user.status.back)
    assert (summary(out)[name]["status"], np.count_nonzero(user.mask)) == ("reviewed", area)
    assert float(summary(out)[name]["roi_area_px"]) == area


def test_learning_is_undone_and_a_scale_is_shared(empty, tab, out):
    user, before = empty, summary(out)
    name, area = erase_something(user)
    finish(user, "D")
    user.press(tab.learn)
    assert summary(out)[user.case.name]["roi_area_px"] != before[user.case.name]["roi_area_px"]
    user.press(tab.undo_learn)
    assert (user.case.model, tab.undo_learn.enabled) == (None, False)
    assert np.count_nonzero(user.mask) == float(before[user.case.name]["roi_area_px"])
    tab.study.go(name)
    user.settle()
    user.case.mpp = 0.25
    user.settle()
    user.press(tab.scale, answer="Yes")
    assert {row["mpp"] for row in summary(out).values()} == {"0.25"}
    assert float(summary(out)[name]["roi_area_um2"]) == area / 16
    assert summary(out)[name]["status"] == "reviewed"


def test_compare_and_sweep_take_the_truth_folders_class_for_the_tumour(empty, tab, out, folders):
    user = empty
    user.case.change_class("RoI", "tumour")
    stroma = user.case.add_class("stroma")
    left = np.indices(user.case.shape)[1] < user.case.shape[1] // 2 - 12
    user.case.hint(stroma * disc(user.case.shape, deepest(~user.mask & left), 12))
    user.case.search(np.array([[True, False]]), only=True)
    tab.study.set_truth(folders[1], ss.ClassChoice(["1"]), pytest.fail)
    user.settle()
    user.press(user.tab("Compare").run)
    user.press((sweep := user.tab("Sweep")).run)
    dice = user.desk.scoreboard.comparison.corrected.scores.dice
    swept = sweep.result.surface()[sweep.result.vary["threshold"].index(0.5)]
    assert (set(np.unique(user.case.class_map)), swept) == ({0, 1, 2}, pytest.approx(dice))


def test_the_window_goes_on_while_a_case_is_saved(empty, tab, out, monkeypatch):
    def held(*arguments, **options):
        assert opened.wait(30)
        return write_case(*arguments, **options)

    user, opened, write_case = empty, threading.Event(), changing.write_case
    monkeypatch.setattr(changing, "write_case", held)
    name, area = erase_something(user)
    user.press(tab.reviewed, wait=False)
    QTest.qWait(200)
    assert (user.case.name != name, summary(out)[name]["status"]) == (True, "proposed")
    opened.set()
    user.settle()
    assert float(summary(out)[name]["roi_area_px"]) == area
