"""What makes a typed function one of our plain widgets."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial, wraps

from magicgui import magic_factory, widgets
from napari.layers import Layer
from qtpy.QtWidgets import QLabel

from stainsight.core.errors import StainsightError
from stainsight.napari.jobs import report_error
from stainsight.napari.panels.controls import keep_narrow, spare_from_wheel
from stainsight.napari.runner import LAYER_INPUTS, Runner
from stainsight.workflows.sweeps import usual_values

_Function = Callable[..., Future[list[Layer]]]
_RANGES = {"vary": "over", "second": "second_over"}  # a choice of setting, and its values


def plain_widget(
    button: str, *, follows_controls: bool = True
) -> Callable[[_Function], Callable[[], widgets.FunctionGui]]:
    """Make a widget factory of a function whose first parameter is `run`, a `Runner`.

    With `follows_controls`, the layers follow the settings once the button has been pressed.
    """

    def start(gui: widgets.FunctionGui) -> None:
        gui.run.bind(run := Runner(gui, follows_controls=follows_controls), call=False)
        _connect(gui, run)
        _dress(gui)

    def decorate(function: _Function) -> Callable[[], widgets.FunctionGui]:
        @wraps(function)
        def reporting(*arguments: object, **options: object) -> Future[list[Layer]]:
            try:
                return function(*arguments, **options)
            except StainsightError as error:
                report_error(error)
                (failed := Future[list[Layer]]()).set_exception(error)
                return failed

        return magic_factory(reporting, call_button=button, run={"bind": None}, widget_init=start)

    return decorate


def _connect(gui: widgets.FunctionGui, run: Runner) -> None:
    for control in [control for control in gui if not control.gui_only]:
        if control.name in LAYER_INPUTS:
            control.choices = run.choices
        if control.name in _RANGES:
            control.changed.connect(partial(_suggest, gui[_RANGES[control.name]]))
        if isinstance(control, widgets.LineEdit | widgets.FileEdit):  # not at every letter
            typed = control.line_edit if isinstance(control, widgets.FileEdit) else control
            typed.native.editingFinished.connect(run.follow)
        else:
            control.changed.connect(run.follow)


def _dress(gui: widgets.FunctionGui) -> None:
    """Keep it small, so that several fit the screen."""
    gui.native.layout().setSpacing(2)
    gui.margins, gui.min_width = (4, 0, 4, 0), 300
    gui.call_button.tooltip = gui.__doc__
    for control in gui:
        if control.label == control.name and control.name != "over":
            control.label = control.name.capitalize()
        if isinstance(control, widgets.ComboBox):
            keep_narrow(control)
        elif control.name == "mpp":
            control.native.setSpecialValueText("auto")
    labels = [label for label in gui.native.findChildren(QLabel) if label.text()]
    width = max(label.fontMetrics().horizontalAdvance(label.text()) for label in labels)
    for label in labels:  # magicgui measures them before napari's larger font is applied
        label.setMinimumWidth(round(1.25 * width))
    spare_from_wheel(gui.native)


def _suggest(values: widgets.LineEdit, name: str) -> None:
    values.value = usual_values(name)
