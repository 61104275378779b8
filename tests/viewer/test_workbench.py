"""What a newcomer meets: few controls, in a small dock that keeps still."""

import napari
import pytest
from commanding import run
from driving import TABS, controls
from magicgui.widgets import CheckBox, ComboBox, LineEdit, PushButton
from making import ROOT, cohort
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QScrollArea,
    QSlider,
    QWidget,
)

import stainsight as ss
from stainsight.analysis.settings import PARAMETERS
from stainsight.napari import launch
from stainsight.napari.keys import FLAG_KEY, REVIEWED_KEY, TOOL_KEYS
from stainsight.napari.panels.controls import Fold, Menu

CONTROL = QAbstractButton | QComboBox | QAbstractSpinBox | QSlider | QLineEdit | QAbstractItemView


def in_sight(parent):
    """The controls that can be seen, without their parts and without the headings of folds."""
    seen = [
        part
        for part in parent.findChildren(QWidget)
        if isinstance(part, CONTROL) and part.isVisible()
    ]
    whole = [
        part
        for part in seen
        if not any(other is not part and other.isAncestorOf(part) for other in seen)
    ]
    return [
        part
        for part in whole
        if not (isinstance(part, QAbstractButton) and part.text()[:1] in "▸▾")
    ]


@pytest.fixture
def reviewer(empty, tmp_path, fields):
    """A user in a project with two classes and a truth, which has the most to show."""
    images, masks = cohort(tmp_path, fields[:2])
    assert run("find", images, "-o", tmp_path / "out") == 0
    empty.press(empty.cases.folder, path=tmp_path / "out")
    empty.choose(empty.cases.project, "Choose a truth", path=masks)
    empty.choose(empty.outline.classes.menu, "Add a class", text="a very long name for a stroma")
    return empty


def test_each_tab_shows_at_most_ten_controls_and_fits_its_width(reviewer):
    for place, title in enumerate(TABS):
        panel, page = reviewer.tab(title), reviewer.dock.tabs.widget(place)
        reviewer.settle()
        assert 3 <= len(in_sight(page)) <= 10, title
        labels = [label for label in page.findChildren(QLabel) if label.isVisible()]
        assert not any(letter in label.text() for label in labels for letter in "αβγ")
        for fold in [fold for fold in controls(panel) if isinstance(fold, Fold)]:
            fold.expand()
        reviewer.settle()
        kinds = (PushButton, ComboBox, CheckBox, LineEdit)
        assert all(part.tooltip for part in controls(panel) if isinstance(part, kinds)), title
        assert panel.native.width() <= page.findChild(QScrollArea).viewport().width(), title
    assert reviewer.viewer.window._qt_window.height() == 768


def test_most_of_our_own_window_is_tissue(visitor, monkeypatch):
    monkeypatch.setattr(napari, "Viewer", lambda **_: visitor.viewer)
    viewer, dock = launch.open_demo()
    visitor.session, window = dock.session, viewer.window._qt_window
    window.showNormal()
    window.resize(1366, 768)
    visitor.settle()
    assert dock.outline.find.native.visibleRegion().rectCount()
    assert viewer.canvas.size[0] * viewer.canvas.size[1] > 0.6 * window.width() * window.height()
    dock.session.close()


def test_with_nothing_open_it_says_what_to_do_and_so_does_each_button(empty):
    assert empty.dock.tabs.currentIndex() == 0
    assert "Open a folder" in empty.cases.line.text()
    needs_nothing = {
        "Open folder…",
        "Open file…",
        "Load settings…",
        "Defaults",
        "The paper's α, β and γ",
    }
    for title in TABS:
        for control in controls(empty.tab(title)):
            if (
                type(control) is PushButton
                and control.text[0] not in "▸▾"
                and control is not empty.cases.sample
            ):
                empty.reach(control)
                if control.native.isVisible():
                    empty.press(control)
                    assert len(empty.errors()) == (control.text not in needs_nothing), control.text
            elif isinstance(control, Menu):
                for text in empty.entries(control):
                    empty.answer()
                    empty.entries(control)[text].trigger()
                    assert all(error.endswith(".") for error in empty.errors())
    empty.press(empty.cases.sample)
    empty.find()
    assert empty.mask.any()


def test_every_setting_has_a_control_that_starts_at_its_default(empty):
    for name in set(PARAMETERS) - {"stains.blank_field"}:
        default = ss.RoiParams().value(name)
        assert empty.control(name).value == ("auto" if default is None else default), name


def test_scrolling_past_a_field_leaves_it_alone(user):
    fields = [user.control(name) for name in ("threshold", "min_area", "prior")]
    for control in (*fields, user.header.mpp, user.header.view):
        user.reach(control)
        before = control.value
        for part in (control.native, *control.native.findChildren(QSlider)):
            turn = (QPoint(), QPoint(0, -120), Qt.MouseButton.NoButton, Qt.KeyboardModifier(0))
            at = QPointF(5, 5)
            QApplication.sendEvent(
                part, QWheelEvent(at, at, *turn, Qt.ScrollPhase.NoScrollPhase, False)
            )
        assert control.value == before


def test_no_button_moves_when_text_changes(user):
    def places():
        QTest.qWait(30)
        return {part: part.mapTo(user.dock.native, QPoint()) for part in in_sight(user.dock.tabs)}

    user.tab("Outline")
    before = places()
    user.key("N")
    user.key("T")
    user.status.line.setText("A long message. " * 20)
    assert places() == before


def test_other_plugins_keep_their_keys(visitor):
    pressed = []
    visitor.viewer.bind_key("H", lambda _: pressed.append("theirs"))
    visitor.open_dock()
    visitor.key("H")
    assert pressed == ["theirs"]
    visitor.session.close()


def test_the_manual_lists_every_key():
    page = (ROOT / "docs/keys.md").read_text("utf-8")
    for key in (*TOOL_KEYS.values(), REVIEWED_KEY, FLAG_KEY, *"HNARC"):
        assert f"`{key.replace('-', '+')}`" in page
