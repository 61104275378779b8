"""Driving a real viewer with Qt's own mouse and key events."""

from itertools import repeat

import numpy as np
from magicgui.widgets import Container
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QInputDialog, QMenu, QMessageBox

from stainsight.napari.panels.controls import Fold, Menu

PLUGIN = "napari-stainsight"
TABS = ("Cases", "Outline", "Results", "Explore")
LEFT, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
PLAIN, SHIFT, CONTROL = (
    getattr(Qt.KeyboardModifier, f"{n}Modifier") for n in ("No", "Shift", "Control")
)


def controls(container):
    """Every member, however deeply it is nested."""
    for member in container:
        yield member
        yield from controls(member) if isinstance(member, Container) else ()


def open_from_menu(viewer, title):
    """Open a widget by its entry in napari's Plugins menu, and return it."""
    menus = [viewer.window.plugins_menu, *viewer.window.plugins_menu.findChildren(QMenu)]
    (action,) = {act for menu in menus for act in menu.actions() if act.text().startswith(title)}
    action.trigger()
    QApplication.processEvents()
    (widget,) = [w for name, w in viewer.window.dock_widgets.items() if name.startswith(title)]
    return widget


class User:
    def __init__(self, viewer, qtbot, notices, monkeypatch):
        self.viewer, self._qtbot, self._notices, self._patch = viewer, qtbot, notices, monkeypatch
        self.questions, self.widgets = [], []
        viewer.window.resize(1366, 768)

    def open_dock(self):
        self.dock = open_from_menu(self.viewer, "Workbench")
        self.session, self.header = self.dock.session, self.dock.header
        self.status, self.hand, self.study = (
            self.header.status,
            self.session.hand,
            self.session.study,
        )
        self.cases, self.outline = self.dock.cases, self.dock.outline
        self.results, self.explore = self.dock.results, self.dock.explore

    def close_dock(self):
        self.viewer.window.remove_dock_widget(self.dock.native)
        self.dock.native.deleteLater()

    def open_widget(self, title):
        self.widgets.append(open_from_menu(self.viewer, title))
        return self.widgets[-1]

    @property
    def image(self):
        return self.session.current

    @property
    def case(self):
        return self.image.case

    @property
    def mask(self):
        return self.image.rois.labels > 0

    @property
    def canvas(self):
        return self.viewer.window._qt_viewer.canvas.native

    def layer(self, role):
        return self.image.results.layers[role]

    def tab(self, title):
        return self.dock.open_tab(title)

    def settle(self):
        """Drawing the panels may start further work."""
        queues = [widget.run.value.jobs for widget in self.widgets]
        queues += [self.session.jobs] if hasattr(self, "session") else []
        for _ in range(3):
            QApplication.processEvents()
            self._qtbot.waitUntil(lambda: not any(jobs.busy for jobs in queues), timeout=120_000)

    def find(self):
        self.press(self.outline.find)

    def errors(self, severity="error"):
        found = [str(notice.message) for notice in self._notices if notice.severity == severity]
        self._notices[:] = [notice for notice in self._notices if notice.severity != severity]
        return found

    def answer(self, path=None, text=None, option=0, answer="Cancel"):
        """Have answers ready for dialogs, whose questions go to `questions`."""
        paths = iter(path) if isinstance(path, list) else repeat(path)

        def reply(box):
            self.questions.append(box.text())
            return getattr(QMessageBox.StandardButton, answer).value

        def choose(parent, title, question, options, *_, **__):
            self.questions.append(question)
            return (options[option] if isinstance(option, int) else option), option is not None

        self._patch.setattr(QInputDialog, "getItem", choose)
        self._patch.setattr(QMessageBox, "exec", reply)
        self._patch.setattr(QInputDialog, "getText", lambda *_, **__: (text, text is not None))
        for dialog in ("getOpenFileName", "getSaveFileName"):
            self._patch.setattr(QFileDialog, dialog, lambda *_: (str(next(paths) or ""), ""))
        self._patch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(next(paths) or ""))

    def reach(self, control):
        """Go to a control's tab, and unfold what hides it."""
        for place, title in enumerate(TABS if hasattr(self, "dock") else ()):
            if self.dock.tabs.widget(place).isAncestorOf(control.native):
                for fold in controls(self.tab(title)):
                    if isinstance(fold, Fold) and fold.body.native.isAncestorOf(control.native):
                        fold.expand()
        QApplication.processEvents()

    def entries(self, menu):
        self.reach(menu)
        menu.menu.aboutToShow.emit()
        return {action.text(): action for action in menu.menu.actions() if action.text()}

    def choose(self, menu, start, **answers):
        """Take the entry of a menu that starts so."""
        assert isinstance(menu, Menu)
        self.answer(**answers)
        (action,) = [act for text, act in self.entries(menu).items() if text.startswith(start)]
        action.trigger()
        self.settle()

    def export(self, start, path, **answers):
        self.choose(self.results.exports.menu, start, path=path, **answers)

    def press(self, button, *, wait=True, **answers):
        self.answer(**answers)
        self.reach(button)
        assert button.native.isVisible()
        clicks = []
        button.native.clicked.connect(
            lambda: clicks.append(1), Qt.ConnectionType.SingleShotConnection
        )
        QTest.mouseClick(button.native, LEFT, pos=QPoint(8, button.native.height() // 2))
        assert len(clicks) == 1
        if wait:
            self.settle()

    def set(self, control, value, **answers):
        self.answer(**answers)
        self.reach(control)
        control.value = value
        self.settle()

    def control(self, name):
        explore = self.explore
        forms = (self.outline.settings, explore.maps, explore.stains.main, explore.stains.rest)
        return next(form.controls[name] for form in forms if name in form.controls)

    def slide(self, name, value, *, wait=True):
        self.reach(self.control(name))
        self.control(name).value = value
        if wait:
            self.settle()

    def mouse(self, kind, point, modifiers=PLAIN):
        """`point` is a row and column of the active layer."""
        layer, camera = self.viewer.layers.selection.active, self.viewer.scene.camera
        world = np.array(layer.data_to_world([*[0] * (layer.ndim - 2), *point]))[-2:]
        y, x = (world - camera.center[-2:]) * camera.zoom + np.array(self.viewer.canvas.size) / 2
        button = NO_BUTTON if kind == "Move" else LEFT
        held = NO_BUTTON if kind in ("ButtonRelease", "Hover") else LEFT
        kind = getattr(QEvent.Type, f"Mouse{kind.replace('Hover', 'Move')}")
        QApplication.sendEvent(
            self.canvas, QMouseEvent(kind, QPointF(x, y), QPointF(x, y), button, held, modifiers)
        )

    def drag(self, *points, modifiers=PLAIN, wait=True):
        self.mouse("ButtonPress", points[0], modifiers)
        for point in points[1:]:
            QTest.qWait(15)  # vispy and napari drop moves that come faster
            self.mouse("Move", point, modifiers)
        self.mouse("ButtonRelease", points[-1], modifiers)
        if wait:
            self.settle()

    def use(self, mode, role="RoIs"):
        self.viewer.layers.selection.active = self.layer(role)
        self.layer(role).mode = mode

    def key(self, key, modifiers=PLAIN):
        self.viewer.window._qt_window.activateWindow()
        self.canvas.setFocus()
        QTest.keyClick(self.canvas, getattr(Qt.Key, f"Key_{key}"), modifiers)
        self.settle()

    def hold(self, key):
        self.viewer.window._qt_window.activateWindow()
        self.canvas.setFocus()
        QTest.keyPress(self.canvas, getattr(Qt.Key, f"Key_{key}"))

    def let_go(self, key):
        QTest.keyRelease(self.canvas, getattr(Qt.Key, f"Key_{key}"))

    def undo(self):
        self.key("Z", CONTROL)

    def redo(self):
        self.key("Z", CONTROL | SHIFT)
