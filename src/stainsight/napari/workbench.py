"""What all of a viewer's widgets share: the settings, the model, and a desk for each image."""

import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from napari.layers import Image
from psygnal import Signal
from qtpy.QtWidgets import QApplication

from stainsight.analysis.settings import RoiParams
from stainsight.core.errors import StainsightError
from stainsight.napari.desk import Desk
from stainsight.napari.jobs import Jobs, report_error
from stainsight.napari.source import Source, is_tissue, overlap, own_metadata
from stainsight.recognition.model import Model
from stainsight.workflows.warmup import warm_up

_CHOICE_OF_VECTORS = {"stains.vectors", "stains.background", "stains.reference"}
_BENCHES: "weakref.WeakKeyDictionary[Any, Workbench]" = weakref.WeakKeyDictionary()


def workbench(viewer: Any) -> "Workbench":
    """The viewer's one workbench. It outlives any widget, so closing the dock loses nothing."""
    viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy
    if viewer not in _BENCHES:
        _BENCHES[viewer] = Workbench(viewer)
    return _BENCHES[viewer]


class Workbench:
    """Widgets read this, call it, and redraw on its signals."""

    changed = Signal()  # the settings, the layers or the current image
    presented = Signal()
    measured = Signal()
    compared = Signal()
    reviewed = Signal()

    def __init__(self, viewer: Any) -> None:
        self._viewer = weakref.ref(viewer)
        self.jobs = Jobs()
        self.params = RoiParams()
        self.locked: dict[str, Any] = {}  # the stains that every image gets
        self.model: Model | None = None
        self.live, self.learning = True, False
        self.desks: dict[Source, Desk] = {}
        self.desk: Desk | None = None
        viewer.layers.events.inserted.connect(self._inserted)
        viewer.layers.events.removed.connect(self._removed)
        viewer.layers.events.removing.connect(self._take_gl_context)
        viewer.dims.events.point.connect(self._follow_plane)
        QApplication.instance().aboutToQuit.connect(self.close)
        for layer in viewer.layers:
            self._watch(layer)
        self._choose_default()
        self.jobs.start("warm up", lambda progress: warm_up())

    @property
    def viewer(self) -> Any:
        return self._viewer()

    def images(self) -> list[Any]:
        """The layers that the user could analyse."""
        return [
            layer
            for layer in self.viewer.layers
            if isinstance(layer, Image) and "role" not in own_metadata(layer)
        ]

    def current(self) -> Desk:
        """The desk that widgets act on."""
        if self.desk is None:
            raise StainsightError("There is no image. Open one, or try File > Open Sample.")
        return self.desk

    def desk_for(self, layer: Any) -> Desk:
        """The desk of a layer's plane in view."""
        source = Source.in_view(layer, self.viewer)
        if source not in self.desks:
            self.desks[source] = Desk(self, source)
        return self.desks[source]

    def choose(self, layer: Any) -> None:
        """Make a layer the current image."""
        desk = None if layer is None else self.desk_for(layer)
        if desk is not self.desk:
            self.desk = desk
            if desk is not None:
                desk.keeper.look_for_unsaved_work()
                if desk.found and desk.found.params != desk.params:
                    self.preview()
            self._announce_results()
        self.changed.emit()

    def bring_forward(self, layer: Any) -> None:
        """Choose an image, and hide the others that lie in the same place, with their results."""
        rivals = [] if self.viewer.canvas.grid.enabled else self.images()
        covered = [
            own for own in rivals if is_tissue(own) and own is not layer and overlap(own, layer)
        ]
        for other in covered:
            other.visible = False
        layer.visible = True
        for desk in self.desks.values():
            if desk.source.layer is layer:
                desk.outputs.come_back()
            elif desk.source.layer in covered:
                desk.outputs.step_back()
        self.choose(layer)

    def set_params(self, changes: Mapping[str, Any]) -> None:
        """Change settings by dotted name."""
        if changes.get("stains.stains", self.params.stains.stains) != self.params.stains.stains:
            changes = {
                "stains.vectors": None,
                "stains.alpha": None,
                "stains.gamma": None,
                **changes,
            }
            self.locked = {}
            for desk in self.desks.values():
                desk.stain_changes = {}
        self.params = self.params.updated(changes)
        if _CHOICE_OF_VECTORS & changes.keys():  # the newest choice replaces picks and the lock
            self._forget_chosen_vectors()
        self.preview()

    def adopt(self, params: RoiParams, model: Model | None, *, learning: bool) -> None:
        """Take on saved settings whole."""
        self.params, self.model, self.learning = params, model, learning
        self._forget_chosen_vectors()
        self.changed.emit()

    def preview(self) -> None:
        """Tell widgets of a change, and with live preview on, rerun the current image."""
        self.changed.emit()
        if self.live and self.desk is not None:
            self.desk.run()

    def close(self) -> None:
        """Stop all work and keep every unsaved edit."""
        for desk in list(self.desks.values()):
            self._release(desk)
        self.jobs.cancel()

    def _forget_chosen_vectors(self) -> None:
        self.locked = {}
        if self.desk is not None:
            self.desk.stain_changes = {}

    def _announce_results(self) -> None:
        """The current desk is another, so every result that widgets show is too."""
        for signal in (self.presented, self.measured, self.compared, self.reviewed):
            signal.emit()

    def _watch(self, layer: Any) -> None:
        layer.events.name.connect(self._renamed)
        if isinstance(layer, Image) and "role" not in own_metadata(layer):
            for event in (layer.events.data, layer.events.scale, layer.events.units):
                event.connect(self._image_changed)

    def _renamed(self) -> None:
        self.changed.emit()

    def _inserted(self, event: Any) -> None:
        layer = event.value
        if "role" not in own_metadata(layer):
            self._watch(layer)
            if is_tissue(layer):
                self.bring_forward(layer)
            elif self.desk is None:
                self._choose_default()
            else:
                self.changed.emit()

    def _take_gl_context(self) -> None:
        """napari 0.10 frees a layer's textures in whichever OpenGL context Qt used last.

        On Mesa that crashes the next draw, as when a layer is deleted with the brush in hand.
        """
        with suppress(AttributeError, RuntimeError):  # no window, or no longer one
            self.viewer.window._qt_viewer.canvas.native.makeCurrent()

    def _removed(self, event: Any) -> None:
        for desk in list(self.desks.values()):
            if desk.source.layer is event.value:
                self._release(desk)
            elif role := desk.outputs.forget(event.value):
                desk.wanted.pop(role, None)
        if self.desk is None:
            self._choose_default()
        else:
            self.changed.emit()

    def _image_changed(self, event: Any) -> None:
        for desk in [desk for desk in self.desks.values() if desk.source.layer is event.source]:
            if event.type != "data":
                desk.own_mpp, desk.mpp_origin = desk.source.mpp()
            elif desk.source.shape == desk.shape:
                desk.forget_image()
            else:
                self._release(desk)
        if self.desk is None:
            self.choose(event.source)
        elif self.desk.source.layer is event.source:
            self.preview()

    def _follow_plane(self) -> None:
        if self.desk is not None and self.desk.source.plane:
            self.choose(self.desk.source.layer)

    def _choose_default(self) -> None:
        images = self.images()
        colour = [layer for layer in images if is_tissue(layer)]
        active = self.viewer.layers.selection.active
        self.choose(active if active in colour else (colour or images or [None])[-1])

    def _release(self, desk: Desk) -> None:
        del self.desks[desk.source]
        if self.desk is desk:
            self.desk = None
            self._announce_results()
        try:
            desk.close()
        except StainsightError as error:
            report_error(error)
        self.jobs.cancel(lambda key: key[0] is desk)
