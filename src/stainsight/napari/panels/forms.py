"""Controls made from the parameter models, which alone hold defaults, bounds, units and help."""

import math
from collections.abc import Iterable

from magicgui import widgets
from magicgui.widgets.bases import ValueWidget
from pydantic.fields import FieldInfo
from qtpy.QtWidgets import QDoubleSpinBox

from stainsight.analysis.settings import PARAMETERS, format_value, label, parse_value
from stainsight.core.errors import StainsightError
from stainsight.core.parameters import bounds, choices, is_main
from stainsight.napari.jobs import report_error
from stainsight.napari.panels.base import Panel, labelled, show_value

_LONGEST_SLIDER = 1000
# napari's theme makes the number wider than its slider.
_NARROW = "min-width: 48px; max-width: 48px; padding: 0"


class ParameterForm:
    """Keeps some parameters' controls and the workbench in step, both ways."""

    def __init__(self, panel: Panel, names: Iterable[str]) -> None:
        self._bench = panel.bench
        self.controls = {name: _control(PARAMETERS[name]) for name in names}
        for name, control in self.controls.items():
            control.name = name.replace(".", "_")
            control.label, control.tooltip = label(name), PARAMETERS[name].description
            typed = isinstance(control, widgets.LineEdit)
            signal = control.native.editingFinished if typed else control.changed
            signal.connect(lambda *_, name=name: self._apply(name))
        main = [name for name in self.controls if is_main(PARAMETERS[name])]
        self.main = labelled(*(self.controls[name] for name in main))
        self.rest = labelled(
            *(control for name, control in self.controls.items() if name not in main)
        )
        panel.follow(self._bench.changed, self._redraw)

    def _apply(self, name: str) -> None:
        control = self.controls[name]
        if control.value == self._shown(name):
            return
        typed = isinstance(control, widgets.LineEdit)
        try:
            self._bench.set_params({name: parse_value(control.value) if typed else control.value})
        except StainsightError as error:
            self._redraw()
            report_error(error)

    def _shown(self, name: str) -> object:
        value = self._bench.params.value(name)
        return format_value(value) if isinstance(self.controls[name], widgets.LineEdit) else value

    def _redraw(self) -> None:
        for name, control in self.controls.items():
            show_value(control, self._shown(name))


def _control(field: FieldInfo) -> ValueWidget:
    if options := choices(field):
        return widgets.ComboBox(choices=options, value=field.default)
    if (limits := bounds(field)) is None:
        return widgets.LineEdit()
    low, high = limits
    if field.annotation is int:
        return widgets.SpinBox(min=low, max=high, value=field.default)
    if high > _LONGEST_SLIDER:
        return widgets.FloatSpinBox(min=low, max=high, step=100, value=field.default)
    step = 10 ** math.floor(math.log10(high - low) - 2)
    slider = widgets.FloatSlider(min=low, max=high, step=step)
    readout = slider.native.findChild(QDoubleSpinBox)
    readout.setStyleSheet(f"{readout.styleSheet()}; {_NARROW}")
    readout.setDecimals(max(2, -round(math.log10(step))))
    slider.value = field.default
    return slider
