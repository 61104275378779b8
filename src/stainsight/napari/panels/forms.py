"""Controls made from the parameter models, which alone hold defaults, bounds, units and help."""

import math
from typing import Any

from magicgui import widgets
from qtpy.QtWidgets import QDoubleSpinBox

from stainsight.analysis.settings import PARAMETERS, label
from stainsight.core.grid import MPP_RANGE
from stainsight.core.parameters import bounds, choices

_LONGEST_SLIDER = 1000
# napari's theme makes the number wider than its slider.
_NARROW = "min-width: 40px; max-width: 40px; padding: 0"


class _Slider(widgets.FloatSlider):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        readout = self.native.findChild(QDoubleSpinBox)
        readout.setStyleSheet(f"{readout.styleSheet()}; {_NARROW}")
        readout.setDecimals(max(2, -round(math.log10(options["step"]))))


class _Number(widgets.FloatSpinBox):
    """It waits for the last digit before it changes."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.native.setKeyboardTracking(False)
        self.native.setDecimals(0 if options["step"] >= 1 else 3)


def control_for(name: str) -> dict[str, Any]:
    """Give magicgui's options for a parameter, by its dotted name. Lists of numbers are typed."""
    field = PARAMETERS[name]
    options: dict[str, Any] = {"label": label(name), "tooltip": field.description}
    if words := choices(field):
        return options | {"widget_type": widgets.ComboBox, "choices": words}
    if (limits := bounds(field)) is None:
        return options | {"widget_type": widgets.LineEdit}
    options["min"], options["max"] = low, high = limits
    if field.annotation is int:
        return options | {"widget_type": widgets.SpinBox}
    if high > _LONGEST_SLIDER:
        return options | {"widget_type": _Number, "step": 100}
    return options | {"widget_type": _Slider, "step": 10 ** math.floor(math.log10(high - low) - 2)}


def control_for_scale(**options: Any) -> dict[str, Any]:
    """Give magicgui's options for a number of µm a pixel."""
    usual = {"label": "µm/px", "min": MPP_RANGE[0], "max": MPP_RANGE[1], "step": 0.01}
    return {"widget_type": _Number, **usual, **options}
