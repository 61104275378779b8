"""A small matplotlib plot in napari's theme, drawn only while it can be seen."""

from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari import Viewer
from napari.utils.events import Event
from napari.utils.theme import get_theme
from qtpy.QtCore import Qt
from qtpy.QtGui import QPaintEvent, QWheelEvent

ACCENT, SECOND_ACCENT = "#009e73", "#e69f00"


class Plot(FigureCanvasQTAgg):
    """`show_drawing` takes a function of the axes and the theme's ink colour."""

    def __init__(self, viewer: Viewer, tooltip: str, height: int = 170) -> None:
        super().__init__(Figure(figsize=(2.6, 1.8)))
        self._theme, self._stale = viewer.theme, False
        self._drawing: Callable[[Axes, str], None] | None = None
        self.setFixedHeight(height)
        self.setToolTip(tooltip)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.hide()
        viewer.events.theme.connect(self._restyle)

    def show_drawing(self, drawing: Callable[[Axes, str], None] | None) -> None:
        """Replace the drawing; None hides the plot."""
        self._drawing, self._stale = drawing, True
        self.setVisible(drawing is not None)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._stale and self._drawing is not None:
            self._stale = False
            theme = get_theme(self._theme)
            ink, paper = (colour.as_hex() for colour in (theme.text, theme.background))
            self.figure.clear()
            self.figure.set_facecolor(paper)
            axes = self.figure.add_axes((0.18, 0.22, 0.76, 0.74), facecolor=paper)
            axes.tick_params(colors=ink, labelsize=7)
            axes.locator_params(nbins=4)
            axes.spines[:].set_color(ink)
            axes.spines[["top", "right"]].set_visible(False)
            for label in (axes.xaxis.label, axes.yaxis.label):
                label.set(color=ink, fontsize=8)
            self._drawing(axes, ink)
            self.draw()
        super().paintEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # the panel scrolls instead

    def _restyle(self, event: Event) -> None:
        self._theme = event.value
        self.show_drawing(self._drawing)
