"""Some of the session's settings, as controls."""

from collections.abc import Iterable
from functools import partial

from magicgui import widgets

from stainsight.analysis.settings import PARAMETERS, format_value, parse_value
from stainsight.napari.jobs import guarded
from stainsight.napari.panels.controls import labelled, show_value
from stainsight.napari.panels.forms import control_for
from stainsight.napari.panels.panel import Panel
from stainsight.napari.session import Session


class Settings(Panel):
    """Keeps the controls of some parameters and the session in step, both ways."""

    def __init__(self, session: Session, names: Iterable[str]) -> None:
        super().__init__(session)
        self.controls = {}
        for name in names:
            options = control_for(name)
            is_typed = options["widget_type"] is widgets.LineEdit
            start = "" if is_typed else PARAMETERS[name].default
            control = self.controls[name] = widgets.create_widget(start, options=options)
            signal = control.native.editingFinished if is_typed else control.changed
            signal.connect(guarded(partial(self._apply, name)))
        self.add(labelled(*self.controls.values()))
        self.redraw()

    def redraw(self) -> None:
        for name, control in self.controls.items():
            if not control.native.hasFocus() or not isinstance(control, widgets.LineEdit):
                show_value(control, self._shown(name))

    def _apply(self, name: str) -> None:
        control, is_typed = self.controls[name], isinstance(self.controls[name], widgets.LineEdit)
        try:
            if control.value != self._shown(name):
                self.session.change_params(
                    {name: parse_value(control.value) if is_typed else control.value}
                )
        finally:  # a value that is refused is put back
            show_value(control, self._shown(name))

    def _shown(self, name: str) -> object:
        value = self.session.in_use.params.value(name)
        return format_value(value) if isinstance(self.controls[name], widgets.LineEdit) else value
