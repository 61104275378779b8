"""A folder is run, reviewed and learned from, and nothing is lost."""

import threading
import weakref

import numpy as np
import pytest
from commanding import run, summary
from making import cohort, deepest, disc, save
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import stainsight as ss
from stainsight.evaluation.scores import percent
from stainsight.napari.launch import open_viewer
from stainsight.project import changing


@pytest.fixture
def folders(tmp_path):
    return cohort(tmp_path, [ss.synthetic_field((192, 224), seed=seed) for seed in range(20, 24)])


@pytest.fixture
def tab(empty):
    yield (panel := empty.tab("Cases"))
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
    user.image.rois.brush_size = 30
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
    user.choose(tab.project, "Choose a truth", path=folders[1])
    assert "bad.png" in user.errors()[0]
    assert user.case.truth.path.name == f"{user.case.name}_mask.png"
    first, area = erase_something(user)
    gone = weakref.ref(user.case)
    finish(user, "D")
    second = user.case.name
    assert [layer.name for layer in user.viewer.layers][:2] == [second, f"{second} RoIs"]
    assert (user.case.truth.path.name, user.image.rois.mode) == (f"{second}_mask.png", "erase")
    QTest.keyClicks(user.outline.note.native, "<b>fold")
    finish(user, "Q")
    assert gone() is None  # at once, so that memory stays flat between collections
    user.press(tab.learning.learn)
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
    assert run("find", folders[0], "-o", out) == 0
    user.press(tab.folder, path=out)
    name, area = erase_something(user)
    user.export("The same, with", out / f"{name}.geojson")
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
    assert run("find", folders[0], "-o", out) == 0
    user.press(tab.folder, path=out)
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
    assert run("find", folders[0], "-o", out) == 0
    user.press(tab.folder, path=out)
    user.set(tab.order, "By name")
    for name in ("case0", "case2", "case3"):
        tab.study.go(name)
        user.settle()
        np.testing.assert_array_equal(
            user.viewer.layers[name].data, ss.read_image(folders[0] / f"{name}.png")
        )
        np.testing.assert_array_equal(user.mask, ss.read_mask(out / f"{name}.labels.tif") > 0)
        user.undo()
        assert user.image.rois.visible
        assert not user.case.edits.any()
        erase_something(user)
    mask = user.viewer.add_labels(user.mask.astype(np.uint8), name="drawn on case3")
    user.key("PageUp")
    assert user.session.images.owners.choices(user.viewer.layers, user.image.source) == [
        ("drawn on case3 (another image's)", mask)
    ]


def test_marks_that_lose_to_another_viewer_are_offered_back(empty, tab, folders, tmp_path):
    user, out = empty, tmp_path / "out"
    assert run("find", folders[0], "-o", out) == 0
    user.press(tab.folder, path=out)
    name, area = erase_something(user)
    ss.open_project(out).open(name).save(status="reviewed")
    finish(user, "D")
    assert "someone else" in user.errors()[0]
    user.key("PageUp")
    user.press(user.status.restore)
    finish(user, "D")
    assert float(summary(out)[name]["roi_area_px"]) == area


def test_view_names_a_missing_image_until_it_is_located(empty, tab, folders, tmp_path):
    assert run("find", folders[0], "-o", tmp_path / "out") == 0
    moved = folders[0].rename(tmp_path / "moved")
    with pytest.raises(ss.StainsightError, match="holds results already"):
        open_viewer(tmp_path / "out", empty.viewer, mpp=1)
    open_viewer(tmp_path / "out", empty.viewer)
    empty.settle()
    assert f"{tab.study.selected}.png" in tab.line.text()
    empty.choose(tab.project, "Locate", path=moved)
    assert empty.mask.any()


@pytest.fixture
def out(empty, tab, folders, tmp_path):
    """A project that is open in the dock."""
    assert run("find", folders[0], "-o", tmp_path / "out") == 0
    empty.press(tab.folder, path=tmp_path / "out")
    return tmp_path / "out"


def test_the_classes_of_the_case_in_view_are_those_of_the_project(empty, out):
    user, classes = empty, empty.outline.classes
    first, area = erase_something(user)
    finish(user, "D")
    user.choose(classes.menu, "Rename", text="tumour")
    user.choose(classes.menu, "Add a class", text="nest")
    user.press(user.outline.paint)
    user.drag((20, 20))
    user.choose(classes.menu, "Role", option=1)
    assert [(roi_class.name, roi_class.role) for roi_class in user.case.legend][1] == (
        "nest",
        "stroma",
    )
    assert float(summary(out)[first]["area_px[tumour]"]) == area
    for entry, number in (("Merge", 1), ("Delete", 0)):
        user.key("2")
        user.choose(classes.menu, entry, answer="Yes")
        assert (ss.open_project(out).classes, user.case.class_map[20, 20]) == (("tumour",), number)
        user.choose(classes.menu, "Bring back")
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
    user.press(tab.learning.learn)
    assert summary(out)[user.case.name]["roi_area_px"] != before[user.case.name]["roi_area_px"]
    user.choose(tab.learning.model, "Undo")
    assert (user.case.model, "Undo learning" in user.entries(tab.learning.model)) == (None, False)
    assert np.count_nonzero(user.mask) == float(before[user.case.name]["roi_area_px"])
    tab.study.go(name)
    user.settle()
    user.case.mpp = 0.25
    user.settle()
    user.choose(tab.project, "Give all", answer="Yes")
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
    user.press(user.results.compare.run)
    user.press(user.explore.sweep.run)
    dice = user.image.scoreboard.comparison.corrected.scores.dice
    swept = user.image.sweep.surface()[user.image.sweep.vary["threshold"].index(0.5)]
    assert (set(np.unique(user.case.class_map)), swept) == ({0, 1, 2}, pytest.approx(dice))


def test_the_window_goes_on_while_a_case_is_saved(empty, tab, out, monkeypatch):
    def held(*arguments, **options):
        assert opened.wait(30)
        return write_case(*arguments, **options)

    user, opened, write_case = empty, threading.Event(), changing.write_case
    monkeypatch.setattr(changing, "write_case", held)
    name, area = erase_something(user)
    user.press(user.outline.reviewed, wait=False)
    QTest.qWait(200)
    assert (user.case.name != name, summary(out)[name]["status"]) == (True, "proposed")
    opened.set()
    user.settle()
    assert float(summary(out)[name]["roi_area_px"]) == area


def test_a_case_that_was_left_in_the_middle_is_the_first_to_open(empty, tab, out):
    user = empty
    user.study.go(user.study.cases[-1].name)
    user.settle()
    name, area = erase_something(user)
    user.press(tab.folder, path=out)
    assert (user.case.name, np.count_nonzero(user.mask)) == (name, area)
    assert tab.list.model().index(0).data().startswith(f"{name}\n✎ begun")


@pytest.mark.parametrize("layers", ["reused", "made afresh"])
def test_the_tool_the_class_and_the_map_go_along_to_the_next_case(empty, out, layers):
    user = empty
    if layers == "made afresh":
        user.viewer.add_points()
    user.choose(user.outline.classes.menu, "Add a class", text="stroma")
    user.press(user.outline.hint_in)
    user.set(user.outline.size, 9)
    user.set(user.header.view, "least sure")
    first = user.case.name
    user.key("PageDown")
    assert (user.case.name != first, user.outline.hint_in.native.isChecked()) == (True, True)
    assert user.layer("least sure").visible
    user.drag((90, 90))
    assert (user.case.hints[90, 90], np.count_nonzero(user.case.hints) < 90) == (2, True)


def test_a_stored_case_shows_the_scale_that_was_estimated(empty, out):
    shown = empty.header.mpp.value, empty.header.objective.native.currentText()
    assert shown == (
        pytest.approx(float(summary(out)[empty.case.name]["mpp"]), abs=1e-3),
        "an estimate",
    )
    assert empty.case.found is None


def test_the_results_of_a_stored_case_are_there_unasked(empty, tab, out, folders):
    user = empty
    user.choose(tab.project, "Choose a truth", path=folders[1])
    user.case.surface = [(0, 5), (200, 5)]
    user.key("PageDown")
    user.key("PageUp")
    assert any(text.startswith("depth") for text in user.layer("measures").text.values)
    panel, before = user.tab("Results"), user.mask
    user.settle()
    assert f">{before.sum():,}<" in panel.summary.text()
    assert "Depth" in panel.summary.text()
    assert percent(user.study.project.score(user.case.name).dice) in panel.compare.scores.text()
    np.testing.assert_array_equal(user.mask, before)


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["TCGA-BA-4074-01Z-00-DX1_0", "TCGA-BA-4078-01Z-00-DX1_0"], "TCGA-BA-4074-01Z-00-DX1_0"),
        ([f"skin study of 2026_camera 2_patient{k}_a" for k in (17, 18)], "…patient17_a"),
    ],
)
def test_the_list_shows_what_tells_cases_apart(tab, names, shown):
    tab.list.model().show([ss.CaseSummary(name, "new") for name in names], None)
    assert tab.list.model().index(0).data().splitlines()[0] == shown
