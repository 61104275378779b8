"""What is in the user's hand: a tool, a class and a brush. They go along from case to case."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from napari import Viewer
from napari.utils.events import Event
from psygnal import Signal

from stainsight.core.errors import StainsightError
from stainsight.napari import gestures
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.jobs import Jobs
from stainsight.napari.marked_labels import MarkedLabels

NO_IMAGE = "There is no image. Open one in the Cases tab."
_BRUSH_ON_SCREEN = 20  # pixels, until the user chooses a size


@dataclass(frozen=True)
class Tool:
    """One of napari's modes on one of our layers, or a gesture of ours."""

    role: str
    mode: str = "pan_zoom"
    gesture: gestures.LineKind | Literal["wand"] | None = None
    no_class: bool = False  # whether it paints "none of the classes"


SELECT = Tool("RoIs")
WAND = Tool("RoIs", gesture="wand")
PAINT = Tool("RoIs", "paint")
ERASE = Tool("RoIs", "erase")
HINT = Tool("hints", "paint")
HINT_NO_CLASS = Tool("hints", "paint", no_class=True)
LEAVE_OUT = Tool("tissue", "erase")
SURFACE = Tool("RoIs", gesture="surface")
MARGIN = Tool("RoIs", gesture="margin")
CUT = Tool("RoIs", gesture="cut")


class Hand:
    """The tool is read from the viewer, so it is right however the user picked it."""

    changed = Signal()

    def __init__(self, viewer: Viewer, jobs: Jobs) -> None:
        self._viewer, self._jobs = viewer, jobs
        self._image: CaseLayers | None = None
        self._layers: dict[str, MarkedLabels] = {}  # those of `_image` that are followed
        self._taken = SELECT
        self._is_awaited = False  # whether the layer of the tool is still on its way
        self._class_id, self.size, self._is_sized = 0, _BRUSH_ON_SCREEN, False
        viewer.scene.camera.events.zoom.connect(self._fit_brushes)
        viewer.layers.selection.events.active.connect(self._tool_changed)

    @property
    def number(self) -> int:
        """The class that painting and hinting give."""
        return (self._image and self._image.case.legend.number_of_id(self._class_id)) or 1

    @property
    def tool(self) -> Tool | None:
        """None while the user is on some other layer, or ours is hidden."""
        if self._is_awaited:
            return self._taken
        for role, layer in self._layers.items():
            if layer is self._viewer.layers.selection.active and layer.visible:
                mode = str(layer.mode)
                gesture = self._taken.gesture if (role, mode) == ("RoIs", "pan_zoom") else None
                return Tool(
                    role, mode, gesture, (role, mode) == ("hints", "paint") and layer.brush < 0
                )
        return None

    def take(self, tool: Tool) -> None:
        """Change the tool at once. Until its layer is there, no stroke can land on another."""
        if (image := self._image) is None:
            raise StainsightError(NO_IMAGE)
        self._taken, self._is_awaited = tool, True
        for role, layer in self._layers.items():
            if role != tool.role:
                layer.mode = "pan_zoom"
        image.show_for_painting(tool.role)
        if tool.gesture is not None:
            image.analyse()
        self._follow_layers()

    def toggle(self, tool: Tool) -> None:
        """Take a tool, or put it down if it is in hand."""
        self.take(SELECT if tool == self.tool else tool)

    def choose_class(self, number: int) -> None:
        """Paint and hint with this class from now on."""
        if self._image is not None and 1 <= number <= len(self._image.case.legend):
            self._class_id = self._image.case.legend.ids[number - 1]
            for role, layer in self._layers.items():
                if role != "tissue" and number in layer.drawing.meanings:
                    layer.brush = number
            self.changed.emit()

    def resize(self, size: int) -> None:
        """Give the brush a width, in the layers' pixels."""
        self.size, self._is_sized = size, True
        self._fit_brushes()
        self.changed.emit()

    def move_to(self, image: CaseLayers | None) -> None:
        """Work on another image, with the same tool if that has RoIs to correct."""
        if self._image is not None:
            self._taken = self.tool or SELECT
            self._image.changed.disconnect(self._follow_layers)
        self._image, self._is_awaited = image, False
        self._follow_layers()
        if image is not None:
            image.changed.connect(self._follow_layers)
            self.resume()

    def resume(self) -> None:
        """Take up the tool that was in hand on the last image, but not one for a single use."""
        if self._image is not None and self._image.rois is not None and self._image.rois.visible:
            is_for_one_use = self._taken in (SURFACE, MARGIN, LEAVE_OUT)
            self.take(SELECT if is_for_one_use else self._taken)

    def _follow_layers(self) -> None:
        layers = self._image.marked if self._image else {}
        for layer in [layer for layer in self._layers.values() if layer not in layers.values()]:
            self._connect(layer, "disconnect")
            layer.mouse_drag_callbacks.remove(self._press)
            layer.mouse_pan = layer.mode == "pan_zoom"
        new = [layer for layer in layers.values() if layer not in self._layers.values()]
        self._layers = layers
        for layer in new:
            self._connect(layer, "connect")
            layer.mouse_drag_callbacks.append(self._press)
        self._dip_brushes()
        self._fit_brushes()
        if self._is_awaited and self._image is not None and self._taken.role in layers:
            self._equip(self._image, self._taken)
        self.changed.emit()

    def _connect(self, layer: MarkedLabels, verb: Literal["connect", "disconnect"]) -> None:
        getattr(layer.events.mode, verb)(self._tool_changed)
        getattr(layer.events.visible, verb)(self._tool_changed)
        getattr(layer.events.selected_label, verb)(self._label_chosen)
        getattr(layer.events.brush_size, verb)(self._size_chosen)

    def _dip_brushes(self) -> None:
        """A class's label changes with the classes, and among RoIs with every edit."""
        for role, layer in self._layers.items():
            has_class = role != "tissue" and self.number in layer.drawing.meanings
            if has_class and 0 < layer.brush != self.number:
                layer.brush = self.number

    def _fit_brushes(self) -> None:
        for layer in self._layers.values():
            if not self._is_sized:
                on_screen = self._viewer.scene.camera.zoom * abs(layer.scale[-1])
                self.size = max(round(_BRUSH_ON_SCREEN / on_screen), 1)
            if layer.brush_size != self.size:
                layer.brush_size = self.size

    def _equip(self, image: CaseLayers, tool: Tool) -> None:
        layer = self._layers[tool.role]
        image.results.select(tool.role)
        number = self.number if self.number in layer.drawing.meanings else 1
        layer.brush = -1 if tool.no_class else 1 if tool.role == "tissue" else number
        layer.mode = tool.mode
        self._is_awaited = False
        self._tool_changed()

    def _tool_changed(self) -> None:
        if not self._is_awaited and (rois := self._layers.get("RoIs")) is not None:
            if rois.mode != "pan_zoom":  # one of napari's tools ends a gesture of ours
                self._taken = SELECT
            else:
                rois.mouse_pan = self._taken.gesture is None or not rois.visible
        self.changed.emit()

    def _label_chosen(self, event: Event) -> None:
        """napari's own picker and label box choose a class too."""
        layer = event.source
        if (
            layer.kind != "tissue_edits"
            and not layer.is_redrawing
            and 0 < layer.brush != self.number
        ):
            self.choose_class(layer.brush)
        self.changed.emit()

    def _size_chosen(self, event: Event) -> None:
        if event.source.brush_size != self.size:
            self.resize(event.source.brush_size)

    def _press(self, layer: MarkedLabels, event: Event) -> Iterator[None]:
        image, tool = self._image, self.tool
        if image is None or tool is None or event.button != 1 or layer is not image.rois:
            return
        if tool == SELECT:
            yield from gestures.select_region(image, layer, event)
        elif tool.gesture is None or layer.mouse_pan:  # Space is held
            return
        elif tool.gesture == "wand":
            yield from gestures.use_wand(image, layer, event, self._jobs)
        else:
            yield from gestures.draw_line(image, tool.gesture, event)
            if tool != CUT:
                self.take(SELECT)
