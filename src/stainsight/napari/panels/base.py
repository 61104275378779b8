"""What every panel is built from."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from magicgui import widgets
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFileDialog, QFrame, QLabel, QScrollArea, QSizePolicy
from superqt import QCollapsible

from stainsight.core.errors import StainsightError
from stainsight.napari.jobs import report_error
from stainsight.napari.workbench import Workbench


class Panel(widgets.Container):
    """A column of magicgui and Qt widgets that follows the workbench."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(labels=False)
        self.bench = bench
        self.margins = (4, 4, 4, 4)
        self._parts: list[Any] = []

    def add(self, *parts: Any) -> None:
        """Append widgets of either kind."""
        self._parts += parts
        for part in parts:
            self.native.layout().addWidget(getattr(part, "native", part))

    def follow(self, signal: Any, redraw: Callable[..., None], *now: Any) -> None:
        """Redraw now and on each signal, for as long as the panel exists."""
        signal.connect(redraw)
        self.native.destroyed.connect(lambda: signal.disconnect(redraw))
        redraw(*now)

    def ask_open(self, title: str, patterns: str) -> Path | None:
        """An existing file, or None if the user backs out."""
        name, _ = QFileDialog.getOpenFileName(self.native, title, str(self._folder()), patterns)
        return Path(name) if name else None

    def ask_save(self, title: str, suffix: str) -> Path | None:
        """A file that may be written: the dialog has asked about replacing it."""
        stem = self.bench.desk.source.name if self.bench.desk else "stainsight"
        stem = "".join(letter if letter.isalnum() or letter in " -_." else "_" for letter in stem)
        start = self._folder() / f"{stem}{suffix}"
        name, _ = QFileDialog.getSaveFileName(self.native, title, str(start), f"*{suffix}")
        return Path(name) if name else None

    def ask_stem(self, title: str, suffix: str) -> tuple[Path, bool] | None:
        """The start of a set of file names, and whether the user agreed to replace that set."""
        path = self.ask_save(title, suffix)
        return (path.with_name(path.name.removesuffix(suffix)), path.exists()) if path else None

    def _folder(self) -> Path:
        path = self.bench.desk.source.path if self.bench.desk else None
        return path.parent if path else Path()


def guarded(action: Callable[[], object]) -> Callable[..., None]:
    """A slot in which bad input becomes a notification."""

    def slot(*_: object) -> None:
        try:
            action()
        except StainsightError as error:
            report_error(error)

    return slot


def button(text: str, tooltip: str, action: Callable[[], object], *, main: bool = False) -> Any:
    """The `main` button of a panel stands out."""
    widget = widgets.PushButton(text=text, tooltip=tooltip)
    widget.clicked.connect(guarded(action))
    if main:
        widget.native.setStyleSheet("font-weight: bold; padding: 6px")
    return widget


def switch(text: str, tooltip: str, action: Callable[[bool], object]) -> Any:
    """A check box."""
    widget = widgets.CheckBox(text=text, tooltip=tooltip)
    widget.changed.connect(guarded(lambda: action(widget.value)))
    return widget


def chooser(label: str, tooltip: str, action: Callable[[], object] | None = None) -> Any:
    """A list to pick from, which `offer` fills. A long name does not widen the dock."""
    widget = widgets.ComboBox(label=label, tooltip=tooltip)
    widget.native.setSizeAdjustPolicy(
        QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
    )
    if action is not None:
        widget.changed.connect(guarded(action))
    return widget


def offer(widget: Any, options: Sequence[tuple[str, Any]], value: Any = None) -> None:
    """Set a chooser's (text, value) options quietly, and keep its choice if that is still one."""
    values = [option for _, option in options]
    wanted = value if value is not None or not widget.choices else widget.value
    with widget.changed.blocked():
        widget.choices = lambda _: list(options)  # a function outlasts napari's own resets
        if values:
            widget.value = wanted if wanted in values else values[0]


def show_value(widget: Any, value: Any) -> None:
    """Set a value without acting on it."""
    if widget.value != value:
        with widget.changed.blocked():
            widget.value = value


def row(*parts: Any, label: str = "") -> Any:
    """Side by side."""
    container = widgets.Container(layout="horizontal", widgets=parts, labels=False, label=label)
    container.margins = (0, 0, 0, 0)
    return container


def labelled(*parts: Any) -> Any:
    """One under another, each with its label."""
    container = widgets.Container(widgets=parts)
    container.margins = (0, 0, 0, 0)
    container.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
    # magicgui measures its labels before napari's larger font is applied.
    width = max(container.native.fontMetrics().horizontalAdvance(part.label) for part in parts)
    for part in parts:
        part.native.parent().findChild(QLabel).setMinimumWidth(round(1.15 * width))
    return container


def note(text: str = "") -> QLabel:
    """Wrapped text that is never taken for markup."""
    label = QLabel(text, wordWrap=True)
    label.setTextFormat(Qt.TextFormat.PlainText)
    return label


def folded(title: str, *parts: Any) -> QCollapsible:
    """Controls that stay out of the way until asked for."""
    # Its own arrows are black, which the dark theme hides.
    section = QCollapsible(f"▸ {title}", expandedIcon=" ", collapsedIcon=" ")
    section.toggled.connect(lambda shown: section.setText(f"{'▾' if shown else '▸'} {title}"))
    section.layout().setContentsMargins(0, 0, 0, 0)
    section.toggleButton().setToolTip("Show or hide these controls.")
    section.parts = parts
    for part in parts:
        section.addWidget(getattr(part, "native", part))
    return section


def scrolled(panel: Panel) -> QScrollArea:
    """A panel that scrolls when the dock is short."""
    panel.native.layout().addStretch()
    area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
    area.setWidget(panel.native)
    return area
