"""What is in the user's hand on one image: a tool, and the class that it paints."""

from collections.abc import Callable
from dataclasses import dataclass

from napari import Viewer
from napari.utils.events import Event
from psygnal import Signal

from stainsight.napari.marked_labels import MarkedLabels
from stainsight.napari.outputs import Outputs
from stainsight.project.case import Case
from stainsight.project.state import MarkKind

# The roles of the layers that can be painted on, and the marks that each takes.
MARKED: dict[str, MarkKind] = {"RoIs": "edits", "hints": "hints", "tissue": "tissue_edits"}
_CLASSED = ("RoIs", "hints")


@dataclass(frozen=True)
class Tool:
    """One of napari's modes on one of our layers."""

    role: str
    mode: str
    no_class: bool = False  # whether it paints "none of the classes"


SELECT = Tool("RoIs", "pan_zoom")
PAINT = Tool("RoIs", "paint")
ERASE = Tool("RoIs", "erase")
LEAVE_OUT = Tool("tissue", "erase")
HINT = Tool("hints", "paint")
HINT_NO_CLASS = Tool("hints", "paint", no_class=True)


class Brush:
    """The tool is read from the viewer, so it is right however the user picked it."""

    changed = Signal()

    def __init__(self, case: Case, outputs: Outputs, viewer: Callable[[], Viewer]) -> None:
        self._case, self._outputs, self._viewer = case, outputs, viewer
        self._number = 1
        self._awaited: Tool | None = None  # its layer is on its way

    @property
    def number(self) -> int:
        """The class that painting and hinting give."""
        return min(self._number, len(self._case.classes))

    @property
    def tool(self) -> Tool | None:
        """None while the user is on some other layer."""
        active = self._viewer().layers.selection.active
        for role in MARKED:
            if (layer := self._outputs.layers.get(role)) is not None and layer is active:
                no_class = role == "hints" and layer.mode == "paint" and layer.brush < 0
                return self._awaited or Tool(role, str(layer.mode), no_class)
        return self._awaited

    def take(self, tool: Tool) -> None:
        """Change the tool at once. Until its layer is there, no stroke can land on another."""
        self._awaited = tool
        for role, layer in self._layers(*MARKED):
            if role != tool.role:
                layer.mode = "pan_zoom"
        self.resume()

    def resume(self) -> None:
        """Take up the tool that waited for its layer, if that has come."""
        if (tool := self._awaited) is not None and tool.role in self._outputs.layers:
            self._awaited, layer = None, self._outputs.layers[tool.role]
            self._outputs.select(tool.role)
            layer.brush = -1 if tool.no_class else self.number if tool.role in _CLASSED else 1
            layer.mode = tool.mode
        self.changed.emit()

    def choose_class(self, number: int) -> None:
        """Paint and hint with this class from now on."""
        if 1 <= number <= len(self._case.classes):
            self._number = number
            for _, layer in self._layers(*_CLASSED):
                if number in layer.drawing.meanings:
                    layer.brush = number
            self.changed.emit()

    def attach(self, role: str, layer: MarkedLabels) -> None:
        """Follow a new layer."""
        layer.events.mode.connect(self._announce)
        if role in _CLASSED:
            layer.brush = self.number
            layer.events.selected_label.connect(self._label_chosen)
            layer.redrawn.connect(self._renew)
            self._renew()

    def _renew(self) -> None:
        """With several classes, the number keys choose one instead of one of napari's modes."""
        several = len(self._case.classes) > 1
        for _, layer in self._layers(*_CLASSED):
            for digit in range(1, 10):
                choose = (lambda _, digit=digit: self.choose_class(digit)) if several else None
                layer.bind_key(str(digit), choose, overwrite=True)
            if (
                layer.brush > 0
                and layer.brush != self.number
                and self.number in layer.drawing.meanings
            ):
                layer.brush = self.number

    def _label_chosen(self, event: Event) -> None:
        """napari's own picker and label box choose a class too."""
        layer = event.source
        if layer.brush > 0 and layer.brush != self.number:
            self.choose_class(layer.brush)
        self.changed.emit()

    def _announce(self) -> None:
        self.changed.emit()

    def _layers(self, *roles: str) -> list[tuple[str, MarkedLabels]]:
        return [(role, layer) for role, layer in self._outputs.layers.items() if role in roles]
