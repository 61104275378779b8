"""Driving a real viewer with Qt's own mouse and key events."""

import numpy as np
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QInputDialog, QMessageBox

import stainsight as ss
from stainsight.napari.panels.base import Fold
from stainsight.napari.widgets import Dock

QUICK = ss.RoiParams(prior="attention")  # most tests of the dock have no need of the network
LEFT, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
PLAIN, SHIFT, CONTROL = (
    getattr(Qt.KeyboardModifier, f"{n}Modifier") for n in ("No", "Shift", "Control")
)


class User:
    def __init__(self, viewer, qtbot, notices, monkeypatch):
        self.viewer, self._qtbot, self._notices, self._patch = viewer, qtbot, notices, monkeypatch
        self.questions = []
        viewer.window.resize(1366, 768)
        self.open_dock()

    def open_dock(self):
        self.dock = Dock(self.viewer)
        self.docked = self.viewer.window.add_dock_widget(self.dock)
        self.bench, self.header = self.dock.bench, self.dock.header
        self.status = self.header.status

    @property
    def desk(self):
        return self.bench.desk

    @property
    def case(self):
        return self.desk.case

    @property
    def mask(self):
        return self.desk.rois.labels > 0

    @property
    def canvas(self):
        return self.viewer.window._qt_viewer.canvas.native

    def layer(self, role):
        return self.desk.outputs.layers[role]

    def tab(self, title):
        return self.dock.open_tab(title)

    def settle(self):
        QApplication.processEvents()
        self._qtbot.waitUntil(lambda: not self.bench.jobs.busy, timeout=120_000)

    def errors(self, severity="error"):
        found = [str(notice.message) for notice in self._notices if notice.severity == severity]
        self._notices[:] = [notice for notice in self._notices if notice.severity != severity]
        return found

    def press(self, button, *, path=None, text=None, option=0, answer="Cancel", wait=True):
        """Click a button, and answer its dialogs. What they ask goes to `questions`."""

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
            self._patch.setattr(QFileDialog, dialog, lambda *_: (str(path or ""), ""))
        self._patch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path or ""))
        owner = button.parent
        while owner is not None:
            if isinstance(owner, Fold):
                owner.expand()
            owner = owner.parent
        QApplication.processEvents()
        clicks = []
        button.native.clicked.connect(
            lambda: clicks.append(1), Qt.ConnectionType.SingleShotConnection
        )
        QTest.mouseClick(button.native, LEFT, pos=QPoint(8, button.native.height() // 2))
        assert len(clicks) == 1
        if wait:
            self.settle()

    def set(self, control, value):
        control.value = value
        self.settle()

    def slide(self, name, value, *, wait=True):
        self.dock.panels["Stains" if name.startswith("stains.") else "RoIs"].form.controls[
            name
        ].value = value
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
