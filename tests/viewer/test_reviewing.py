"""The Project tab: a folder is run, reviewed and learned from, and nothing is lost."""

import weakref

import numpy as np
import pytest
from commanding import run, summary
from making import cohort, save
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import stainsight as ss
from stainsight.napari.launch import open_viewer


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
