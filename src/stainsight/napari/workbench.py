"""The workbench: one dock, with a tab for each step of the work."""

from functools import partial
from pathlib import Path

from magicgui import widgets
from napari import Viewer
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QFrame,
    QLineEdit,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from stainsight.napari.jobs import guarded
from stainsight.napari.panels.cases import CasesPanel
from stainsight.napari.panels.controls import SPACING, spare_from_wheel
from stainsight.napari.panels.explore import ExplorePanel
from stainsight.napari.panels.header import Header
from stainsight.napari.panels.outline import OutlinePanel
from stainsight.napari.panels.panel import Panel
from stainsight.napari.panels.results import ResultsPanel
from stainsight.napari.session import session_of

_WIDTH = 310


class Workbench(Panel):
    """The image, its scale and the status, above the tabs. Only the tab in front is redrawn."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(session := session_of(napari_viewer))
        self.header = Header(session)
        self.cases, self.outline = CasesPanel(session), OutlinePanel(session)
        self.results, self.explore = ResultsPanel(session), ExplorePanel(session)
        self.tabs = QTabWidget(usesScrollButtons=False)
        self.tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 5px 9px; min-width: 0 }")
        self._panels: dict[str, Panel] = {}
        self._add_tab("Cases", self.cases)
        self._add_tab("Outline", self.outline, self.outline.footer)
        self._add_tab("Results", self.results, self.results.footer)
        self._add_tab("Explore", self.explore)
        self.add(self.header, self.tabs)
        for part in (self.header.native, self.tabs):  # or napari would give them all that they ask
            part.setSizePolicy(QSizePolicy.Policy.Ignored, part.sizePolicy().verticalPolicy())
        self.margins = (SPACING, 0, SPACING, 0)
        self.native.setMinimumWidth(_WIDTH)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.native.setAcceptDrops(True)
        self.native.installEventFilter(_Drops(self))
        spare_from_wheel(self.native)
        for field in self.native.findChildren(QWidget):
            if isinstance(field, QLineEdit | QAbstractSpinBox):  # then the keys are napari's again
                field.editingFinished.connect(field.clearFocus)
        self.tabs.currentChanged.connect(lambda _: self.redraw())
        session.changed.connect(self.redraw)
        self.native.destroyed.connect(lambda: session.changed.disconnect(self.redraw))
        self.open_tab("Outline" if session.current else "Cases")

    def open_tab(self, title: str) -> Panel:
        """Bring a tab to the front, and return its panel."""
        self.tabs.setCurrentIndex(list(self._panels).index(title))
        self.redraw()
        return self._panels[title]

    def redraw(self) -> None:
        self.header.redraw()
        list(self._panels.values())[self.tabs.currentIndex()].redraw()

    def _add_tab(self, title: str, panel: Panel, footer: widgets.Widget | None = None) -> None:
        """The panel scrolls when the dock is short, and its footer stays at hand."""
        panel.native.layout().addStretch(1)
        area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        area.setWidget(panel.native)
        layout = QVBoxLayout(page := QWidget())
        layout.setContentsMargins(*[SPACING] * 4)
        layout.addWidget(area, 1)
        if footer is not None:
            layout.addWidget(footer.native)
        self._panels[title] = panel
        self.tabs.addTab(page, title)


class _Drops(QObject):
    """Opens the folder or the files that are dropped on the workbench."""

    def __init__(self, workbench: Workbench) -> None:
        super().__init__(workbench.native)
        self._cases = workbench.cases

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() not in (QEvent.Type.DragEnter, QEvent.Type.Drop):
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if not paths:
            return False
        event.acceptProposedAction()
        for path in paths if event.type() == QEvent.Type.Drop else ():
            # Later, since a dialog must not hold up the other program's drag.
            QTimer.singleShot(0, guarded(partial(self._cases.open, path)))
        return True
