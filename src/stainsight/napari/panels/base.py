"""What every panel is built from."""

from collections.abc import Callable, Sequence

from magicgui import widgets
from magicgui.widgets.bases import ValueWidget
from psygnal import SignalInstance
from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QComboBox, QFrame, QLabel, QScrollArea, QSizePolicy, QTabWidget, QWidget

from stainsight.napari.jobs import guarded, plain
from stainsight.napari.panels.dialogs import Dialogs
from stainsight.napari.workbench import Workbench

_SPACING = 4


class Panel(widgets.Container):
    """A column of controls that follows the workbench. It changes nothing but the workbench."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(labels=False)
        self.bench, self.ask = bench, Dialogs(self.native, bench)
        self.margins = (_SPACING,) * 4
        self.native.layout().setSpacing(_SPACING)

    def add(self, *parts: widgets.Widget | QWidget) -> None:
        """Append magicgui or Qt widgets. A control that is an attribute takes its name."""
        for name, widget in vars(self).items():
            if isinstance(widget, widgets.Widget) and not widget.name:
                label, widget.name = widget.label, name
                widget.label = label
        self.extend([member(part) for part in parts])

    def reset_choices(self, *_: object) -> None:
        """napari asks for this with every new layer, but `offer` has seen to the choices."""

    def follow(self, signal: SignalInstance, redraw: Callable[..., None], *now: object) -> None:
        """Redraw now and on each signal, for as long as the panel exists."""
        signal.connect(redraw)
        self.native.destroyed.connect(lambda: signal.disconnect(redraw))
        redraw(*now)


class Tabs(widgets.Container):
    """Panels behind one another. Each scrolls when the dock is short."""

    def __init__(self, panels: dict[str, Panel]) -> None:
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        self.pages = QTabWidget(tabBarAutoHide=True, usesScrollButtons=False)
        self.pages.setStyleSheet("QTabBar::tab { padding: 4px 3px; min-width: 0; }")
        self.extend(list(panels.values()))
        for title, panel in panels.items():
            panel.name = title.lower()
            panel.native.layout().addStretch()
            area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
            area.setWidget(panel.native)
            self.pages.addTab(area, title)
        self.native.layout().addWidget(self.pages)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)


class Fold(widgets.Container):
    """Controls that stay out of the way until asked for."""

    def __init__(self, title: str, *parts: widgets.Widget | QWidget) -> None:
        self._title = title
        self.heading = widgets.PushButton(tooltip="Show or hide these controls.")
        self.heading.native.setStyleSheet("text-align: left; background: transparent; padding: 2px")
        self.heading.clicked.connect(self._toggle)
        self.body = column(*parts)
        super().__init__(widgets=[self.heading, self.body], labels=False)
        _tighten(self)
        self.expand(False)

    def expand(self, expanded: bool = True) -> None:
        """Show or hide the controls."""
        self.heading.text = f"{'▾' if expanded else '▸'} {self._title}"
        self.body.native.setVisible(expanded)

    def _toggle(self) -> None:
        self.expand(self.body.native.isHidden())


class Note(QLabel):
    """Wrapped text that is never taken for markup.

    With `lines` it keeps that height, so that nothing below it moves when the text changes.
    """

    def __init__(self, text: str = "", lines: int = 0) -> None:
        super().__init__(text, wordWrap=True)
        self._lines = lines
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setAlignment(Qt.AlignmentFlag.AlignTop)
        if lines:
            self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(plain(text) if self._lines else "")

    def showEvent(self, event: QShowEvent) -> None:
        if self._lines:  # only now does it have napari's font
            self.setFixedHeight(self._lines * self.fontMetrics().lineSpacing() + _SPACING * 2)
        super().showEvent(event)


def member(part: widgets.Widget | QWidget) -> widgets.Widget:
    """A magicgui widget as it is, and a Qt widget inside one."""
    if isinstance(part, widgets.Widget):
        return part
    holder = _tighten(widgets.Container(labels=False, gui_only=True))
    holder.native.layout().addWidget(part)
    return holder


def button(
    text: str, tooltip: str, action: Callable[[], object], *, main: bool = False
) -> widgets.PushButton:
    """The `main` button of a panel stands out. None takes the keys away from the canvas."""
    widget = widgets.PushButton(text=text, tooltip=tooltip)
    widget.clicked.connect(guarded(action))
    widget.native.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if main:
        widget.native.setStyleSheet("font-weight: bold; padding: 6px")
    return widget


def tool_button(text: str, tooltip: str, action: Callable[[], object]) -> widgets.PushButton:
    """A button that stays pressed while its tool is in hand."""
    widget = button(text, tooltip, action)
    widget.native.setCheckable(True)
    widget.native.setStyleSheet(
        "QPushButton:checked { background: palette(highlight); color: white; }"
    )
    return widget


def heading(text: str) -> Note:
    """The title of a group of controls."""
    note = Note(text)
    note.setStyleSheet("font-weight: bold; padding-top: 4px")
    return note


def switch(
    text: str, tooltip: str, action: Callable[[bool], object] | None = None
) -> widgets.CheckBox:
    """A check box."""
    widget = widgets.CheckBox(text=text, tooltip=tooltip)
    if action is not None:
        widget.changed.connect(guarded(lambda: action(widget.value)))
    return widget


def chooser(
    label: str, tooltip: str, action: Callable[[], object] | None = None
) -> widgets.ComboBox:
    """A list to pick from, which `offer` fills. A long name does not widen the dock."""
    widget = widgets.ComboBox(label=label, tooltip=tooltip)
    widget.native.setSizeAdjustPolicy(
        QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
    )
    if action is not None:
        widget.changed.connect(guarded(action))
    return widget


def offer(
    widget: widgets.ComboBox, options: Sequence[tuple[str, object]], value: object = None
) -> None:
    """Set a chooser's (text, value) options quietly, and keep its choice if that is still one."""
    values = [option for _, option in options]
    wanted = value if value is not None or not widget.choices else widget.value
    texts = [widget.native.itemText(index) for index in range(len(widget.choices))]
    with widget.changed.blocked():
        if list(zip(texts, widget.choices, strict=True)) != list(options):
            widget.choices = lambda _: list(options)  # a function outlasts magicgui's own resets
        if values:
            widget.value = wanted if wanted in values else values[0]


def show_value(widget: ValueWidget, value: object) -> None:
    """Set a value without acting on it."""
    if widget.value != value:
        with widget.changed.blocked():
            widget.value = value


def row(*parts: widgets.Widget | QWidget, label: str = "") -> widgets.Container:
    """Side by side."""
    members = [member(part) for part in parts]
    return _tighten(
        widgets.Container(layout="horizontal", widgets=members, labels=False, label=label)
    )


def column(*parts: widgets.Widget | QWidget) -> widgets.Container:
    """One under another."""
    return _tighten(widgets.Container(widgets=[member(part) for part in parts], labels=False))


def labelled(*parts: widgets.Widget) -> widgets.Container:
    """One under another, each with its label."""
    container = _tighten(widgets.Container(widgets=parts))
    container.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
    # magicgui measures its labels before napari's larger font is applied.
    width = max(container.native.fontMetrics().horizontalAdvance(part.label) for part in parts)
    for part in parts:
        part.native.parent().findChild(QLabel).setMinimumWidth(round(1.3 * width))
    return container


def _tighten(container: widgets.Container) -> widgets.Container:
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(_SPACING)
    return container
