"""The few kinds of control that the widgets are built from."""

from collections.abc import Callable, Mapping, Sequence

from magicgui import widgets
from magicgui.widgets.bases import ValueWidget
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QFormLayout,
    QLabel,
    QMenu,
    QSizePolicy,
    QSlider,
    QWidget,
)

from stainsight.napari.jobs import guarded, plain

SPACING = 4
_CHOSEN = "background: #0a6fc2; color: white"  # it reads well in both of napari's themes
LIST_STYLE = (
    "QListView::item { padding: 1px; margin: 0; min-height: 0; border: none }"
    f"QListView::item:selected {{ {_CHOSEN} }}"
)
Actions = Mapping[str, Callable[[], object]]


class Menu(widgets.PushButton):
    """A button that offers what `actions` gives at that moment. A line parts each group."""

    def __init__(self, text: str, tooltip: str, actions: Callable[[], Sequence[Actions]]) -> None:
        super().__init__(text=f"{text} ▾", tooltip=tooltip)
        self._actions, self.menu = actions, QMenu(self.native)
        self.menu.aboutToShow.connect(self._fill)
        self.native.setMenu(self.menu)
        self.native.setStyleSheet("QPushButton::menu-indicator { image: none; width: 0 }")
        self.native.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def _fill(self) -> None:
        self.menu.clear()
        for group in self._actions():
            self.menu.addSeparator()
            for text, action in group.items():
                self.menu.addAction(literal(text)).triggered.connect(guarded(action))


class Fold(widgets.Container):
    """Controls that stay out of the way until asked for."""

    def __init__(self, title: str, *parts: widgets.Widget | QWidget) -> None:
        self._title = title
        self.heading = widgets.PushButton(tooltip="Show or hide these controls.")
        self.heading.native.setStyleSheet("text-align: left; background: transparent; padding: 2px")
        self.heading.native.setFocusPolicy(Qt.FocusPolicy.TabFocus)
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
            self.setFixedHeight(self._lines * self.fontMetrics().lineSpacing() + SPACING * 2)
        super().showEvent(event)


class Table(QLabel):
    """HTML of our own making, in which users' text has been escaped."""

    def __init__(self, tooltip: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.RichText, wordWrap=True, toolTip=tooltip)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)


class _NoWheel(QObject):
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if is_wheel := event.type() == QEvent.Type.Wheel:
            event.ignore()  # so that it goes on to whatever scrolls
        return is_wheel


def spare_from_wheel(parent: QWidget) -> None:
    """Scrolling past a field must not change it."""
    guard = _NoWheel(parent)
    for field in parent.findChildren(QWidget):
        if isinstance(field, QComboBox | QAbstractSpinBox | QSlider):
            field.installEventFilter(guard)
            is_typed_in = isinstance(field, QAbstractSpinBox)  # the rest leave the keys alone
            field.setFocusPolicy(
                Qt.FocusPolicy.StrongFocus if is_typed_in else Qt.FocusPolicy.TabFocus
            )


def literal(text: str) -> str:
    """A button or a menu would take & for the mark of a shortcut."""
    return text.replace("&", "&&")


def show(part: widgets.Widget | QWidget, visible: object) -> None:
    """Show or hide a part, with the room that it takes."""
    (part.native if isinstance(part, widgets.Widget) else part.parentWidget()).setVisible(
        bool(visible)
    )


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
        f"QPushButton {{ padding: 5px 2px }} QPushButton:checked {{ {_CHOSEN} }}"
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
    widget.native.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if action is not None:
        widget.changed.connect(guarded(lambda: action(widget.value)))
    return widget


def chooser(
    label: str, tooltip: str, action: Callable[[], object] | None = None
) -> widgets.ComboBox:
    """A list to pick from, which `offer` fills."""
    widget = widgets.ComboBox(label=label, tooltip=tooltip)
    keep_narrow(widget)
    if action is not None:
        widget.changed.connect(guarded(action))
    return widget


def keep_narrow(widget: widgets.ComboBox) -> None:
    """A long name must not widen the dock."""
    widget.native.setSizeAdjustPolicy(
        QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
    )
    widget.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)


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
    container, form = column(*parts), QFormLayout(spacing=SPACING)
    form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapLongRows)
    form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for part in parts:  # magicgui's own labels cannot wrap, and are measured in another font
        container.native.layout().removeWidget(part.native)
        form.addRow(QLabel(part.label, textFormat=Qt.TextFormat.PlainText), part.native)
    container.native.layout().addLayout(form)
    return container


def _tighten(container: widgets.Container) -> widgets.Container:
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(SPACING)
    return container
