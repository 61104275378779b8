"""What all of a viewer's widgets share: the settings, the model, and a desk for each image."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer
from napari.utils.events import Event
from psygnal import Signal
from qtpy.QtWidgets import QApplication

from stainsight.analysis.settings import RoiParams
from stainsight.core.errors import StainsightError
from stainsight.core.image import ArrayImage
from stainsight.napari import METADATA
from stainsight.napari.canvas import ScaleBar, take_gl_context
from stainsight.napari.desk import Desk
from stainsight.napari.jobs import Jobs
from stainsight.napari.outputs import set_visible
from stainsight.napari.owners import Owners
from stainsight.napari.sharing import Shared
from stainsight.napari.source import Source, is_tissue, overlap, own_metadata
from stainsight.napari.unreadable import striped_where_corrupt
from stainsight.project.case import Case
from stainsight.project.project_case import ProjectCase
from stainsight.recognition.model import Model
from stainsight.workflows.warmup import warm_up

_PEEK_KEY = "H"
_BENCHES: "weakref.WeakKeyDictionary[Viewer, Workbench]" = weakref.WeakKeyDictionary()


def workbench(viewer: Viewer) -> "Workbench":
    """The viewer's one workbench. It outlives any widget, so closing the dock loses nothing."""
    viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy
    if viewer not in _BENCHES:
        _BENCHES[viewer] = Workbench(viewer)
    return _BENCHES[viewer]


def _warm_up() -> None:
    """napari imports much for its first Labels layer, which would hold up the first result."""
    Labels(np.ones((2, 2), np.uint8), features={"index": [1]})
    warm_up()


class Workbench:
    """Widgets read this, call it, and redraw on its signals, which follow the current desk."""

    changed = Signal()  # the settings, the layers, the current image or its case
    presented = Signal()
    measured = Signal()
    compared = Signal()
    reviewed = Signal()
    tool_changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = weakref.ref(viewer)
        self.jobs = Jobs()
        self.desks: dict[Source, Desk] = {}
        self.desk: Desk | None = None
        self.shared = Shared(self._sharing_cases, lambda: self.desk.case if self.desk else None)
        self.shared.changed.connect(self._announce)
        self.owners = Owners()
        self.owners.note(viewer.layers, None)
        self._live = True
        self._spare: tuple[Image, Labels] | None = None
        self._scale_bar = ScaleBar(viewer)
        viewer.layers.events.inserted.connect(self._inserted)
        viewer.layers.events.removed.connect(self._removed)
        viewer.layers.events.removing.connect(self._removing)
        viewer.layers.selection.events.active.connect(self._announce_tool)
        viewer.dims.events.point.connect(self._follow_plane)
        for event in (viewer.dims.events.order, viewer.canvas.overlays.scale_bar.events.visible):
            event.connect(self._calibrate)
        viewer.bind_key(_PEEK_KEY, self._peek, overwrite=True)
        QApplication.instance().aboutToQuit.connect(self.close)
        for layer in viewer.layers:
            self._watch(layer)
        self._choose_default()
        self.jobs.start(("warm up",), lambda progress: _warm_up())

    @property
    def viewer(self) -> Viewer:
        return self._viewer()

    @property
    def params(self) -> RoiParams:
        """The settings in use: the current image's."""
        return self.desk.case.params if self.desk else self.shared.params

    @property
    def model(self) -> Model | None:
        """The model in use: the current image's."""
        return self.desk.case.model if self.desk else self.shared.model

    @property
    def live(self) -> bool:
        """Whether the current image's results follow its settings."""
        return self._live

    @live.setter
    def live(self, live: bool) -> None:
        self._live = live
        self._catch_up()
        self.changed.emit()

    def set_params(self, changes: Mapping[str, object]) -> None:
        """Change settings by dotted name."""
        self.shared.change_params(changes)

    def images(self) -> list[Image]:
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

    def desk_for(self, layer: Layer) -> Desk:
        """The desk of a layer's plane in view."""
        source = Source.in_view(layer, self.viewer)
        if source not in self.desks:
            mpp, origin = source.mpp()
            case = self.shared.new_case(source.load, mpp, source.name)
            case.file = source.path
            self._add_desk(case, source).mpp_origin = origin
        return self.desks[source]

    def open_case(self, case: Case) -> Desk:
        """Show a case's image and stored RoIs, with its own settings and model and no run."""
        image = case.image
        metadata: dict[str, object] = {"mpp": case.image_mpp}
        if isinstance(image, ArrayImage):
            data: Any = image.read(image.grid)
        else:
            metadata["slide"], levels = image, striped_where_corrupt(image.pyramid)
            data = levels if len(levels) > 1 else levels[0][:]
        layer, rois = self._spare or (None, None)
        if layer is not None and not isinstance(data, list) and self._is_all_spare():
            layer.metadata, layer.name, layer.data = {METADATA: metadata}, case.name, data
            self._spare = None
        else:
            self.remove_spare_layers()
            style = {"name": case.name, "rgb": True, "contrast_limits": (0, 255)}
            layer, rois = Image(data, metadata={METADATA: metadata}, **style), None
        desk = self._add_desk(case, Source(layer))
        desk.is_apart = True
        if isinstance(case, ProjectCase) and case.given_mpp is not None:
            desk.mpp_origin = "from the project"
        self.shared.note_saved(case.model)
        if rois is None:
            self.viewer.layers.append(layer)
        else:
            desk.take_over(rois)
        self.bring_forward(layer)
        if case.state.marks["hints"]:
            desk.wanted["hints"] = None
        if case.proposal is not None:
            desk.show("RoIs")
        return desk

    def close_case(self, case: Case, *, spare_layers: bool = False) -> None:
        """Take a case's image and results out of the viewer. Unsaved edits are autosaved.

        With `spare_layers`, its image and RoI layers stay for the next `open_case` to fill, which
        is many times quicker than napari removes and adds them.
        """
        for desk in [desk for desk in self.desks.values() if desk.case is case]:
            image, rois = desk.source.layer, desk.rois
            layers = [*desk.outputs.layers.values(), image]
            self._release(desk)
            if spare_layers and rois is not None and not (image.multiscale or rois.is_in_stroke):
                self._spare = image, rois
            for layer in layers:
                if not any(layer is spare for spare in self._spare or ()):
                    self.viewer.layers.remove(layer)

    def hide_spare_rois(self) -> None:
        """While the next case loads, no stroke must land on a layer that keeps none."""
        if self._spare is not None:
            self._spare[1].visible = False

    def remove_spare_layers(self) -> None:
        """Remove what `close_case` left, since no case follows."""
        spare, self._spare = self._spare or (), None
        for layer in [layer for layer in reversed(spare) if layer in self.viewer.layers]:
            self.viewer.layers.remove(layer)

    def choose(self, layer: Layer) -> None:
        """Make a layer the current image."""
        desk = None if layer is None else self.desk_for(layer)
        if desk is not self.desk:
            self.desk = desk
            if desk is not None:
                desk.look_for_unsaved_work()
                self._catch_up()
            self._announce_results()
        self._announce()

    def bring_forward(self, layer: Layer) -> None:
        """Choose an image, and hide the others that lie in the same place, with their results."""
        rivals = [] if self.viewer.canvas.grid.enabled else self.images()
        covered = [
            rival
            for rival in rivals
            if rival is not layer and is_tissue(rival) and overlap(rival, layer)
        ]
        for other in covered:
            set_visible(other, False)
        set_visible(layer, True)
        for desk in self.desks.values():
            if desk.source.layer is layer:
                desk.outputs.come_back()
            elif desk.source.layer in covered:
                desk.outputs.step_back()
        self.choose(layer)

    def close(self) -> None:
        """Stop all work and keep every unsaved edit."""
        for desk in list(self.desks.values()):
            self._release(desk)
        self.jobs.cancel()
        self.jobs.wait_for_disk()

    def _is_all_spare(self) -> bool:
        """Any other layer may be the last image's truth, which must not pass to the next."""
        return not self.desks and set(self.viewer.layers) == set(self._spare or ())

    def _add_desk(self, case: Case, source: Source) -> Desk:
        desk = self.desks[source] = Desk(case, source, self._viewer, self.jobs)
        self.shared.watch(case)
        is_current = weakref.ref(desk)

        def relay(action: Callable[[], None]) -> Callable[[], None]:
            return lambda: action() if self.desk is is_current() else None

        desk.opened.connect(self.shared.note_saved)
        desk.changed.connect(relay(self._announce))
        desk.outdated.connect(relay(self._catch_up))
        desk.presented.connect(relay(self.presented.emit))
        desk.scoreboard.measured.connect(relay(self.measured.emit))
        desk.scoreboard.compared.connect(relay(self.compared.emit))
        desk.review.changed.connect(relay(self.reviewed.emit))
        desk.brush.changed.connect(relay(self.tool_changed.emit))
        desk.ruler.changed.connect(relay(self.tool_changed.emit))
        return desk

    def _sharing_cases(self) -> list[Case]:
        return [desk.case for desk in self.desks.values() if not desk.is_apart or desk is self.desk]

    def _catch_up(self) -> None:
        if self._live and self.desk is not None and (self.desk.is_outdated or self.desk.is_running):
            self.desk.run()

    def _announce(self) -> None:
        self._calibrate()
        self.changed.emit()

    def _announce_tool(self) -> None:
        self.tool_changed.emit()

    def _announce_results(self) -> None:
        """The current desk is another, so every result that widgets show is too."""
        for signal in (self.presented, self.measured, self.compared, self.reviewed):
            signal.emit()
        self.tool_changed.emit()

    def _calibrate(self) -> None:
        desk, length = self.desk, None
        if desk is not None and desk.case.mpp is not None and desk.source.is_in_pixels:
            length = desk.case.mpp / abs(desk.source.layer.scale[-1])
        self._scale_bar.calibrate(self.viewer, length)

    def _peek(self, viewer: Viewer) -> Iterator[None]:
        """Show the bare tissue for as long as the key is held."""
        layers = list(self.desk.outputs.layers.values()) if self.desk else []
        opacities = [(layer, layer.opacity) for layer in layers if layer.visible and layer.opacity]
        for layer, _ in opacities:
            layer.opacity = 0
        yield
        for layer, opacity in opacities:
            layer.opacity = opacity

    def _watch(self, layer: Layer) -> None:
        layer.events.name.connect(self._announce)
        if isinstance(layer, Image) and "role" not in own_metadata(layer):
            for event in (layer.events.data, layer.events.scale, layer.events.units):
                event.connect(self._image_changed)

    def _inserted(self, event: Event) -> None:
        layer = event.value
        if "role" not in own_metadata(layer):
            self._watch(layer)
            in_use = self.desk.source if self.desk and is_tissue(self.desk.source.layer) else None
            self.owners.note(self.viewer.layers, in_use)
            if is_tissue(layer):
                self.bring_forward(layer)
            elif self.desk is None:
                self._choose_default()
            else:
                self._announce()

    def _removing(self) -> None:
        take_gl_context(self.viewer)

    def _removed(self, event: Event) -> None:
        for desk in list(self.desks.values()):
            if desk.source.layer is event.value:
                self._release(desk)
            else:
                desk.forget(event.value)
        if self.desk is None and "role" not in own_metadata(event.value):
            self._choose_default()
        else:
            self._announce()

    def _image_changed(self, event: Event) -> None:
        if self._spare is not None and event.source is self._spare[0]:
            return
        for desk in [desk for desk in self.desks.values() if desk.source.layer is event.source]:
            if event.type != "data":
                desk.case.image_mpp, desk.mpp_origin = desk.source.mpp()
            elif desk.source.shape == desk.shape:
                desk.case.replace_image(desk.source.load)
            else:
                self._release(desk)
        if self.desk is None:
            self.choose(event.source)
        self._announce()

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
        desk.close()
