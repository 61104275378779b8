"""The images in a viewer: the case of each, and which of them is being worked on."""

import weakref
from collections.abc import Callable
from typing import Any

from napari import Viewer
from napari.layers import Image, Layer
from napari.utils.events import Event
from psygnal import Signal

from stainsight.core.errors import StainsightError
from stainsight.core.image import ArrayImage
from stainsight.napari import METADATA
from stainsight.napari._compat import take_gl_context
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.hand import NO_IMAGE
from stainsight.napari.jobs import Jobs
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.napari.owners import Owners
from stainsight.napari.result_layers import results_on, set_visible, source_of
from stainsight.napari.source import Source, colour_images, overlap, own_metadata, tissue_images
from stainsight.napari.unreadable import striped_where_corrupt
from stainsight.napari.viewport import frame
from stainsight.project.case import Case
from stainsight.project.project_case import ProjectCase


class OpenImages:
    """Each image, or plane of a stack, gets its `CaseLayers` when it is first chosen."""

    changed = Signal()  # the layers, or anything about the current image
    moved = Signal(object)  # to another `CaseLayers`, or to None
    added = Signal(object)  # a `Case`

    def __init__(self, viewer: Viewer, jobs: Jobs, new_case: Callable[[Source], Case]) -> None:
        self._viewer, self._jobs, self._new_case = viewer, jobs, new_case
        self.opened: dict[Source, CaseLayers] = {}
        self.current: CaseLayers | None = None
        self.owners = Owners()
        self._hidden = weakref.WeakSet[Layer]()  # results that went out of view with their image
        self._spare: tuple[Image, MarkedLabels] | None = None

    def start(self) -> None:
        """Follow the viewer, beginning with the layers that it has."""
        layers = self._viewer.layers
        layers.events.inserted.connect(self._inserted)
        layers.events.removing.connect(self._removing)
        layers.events.removed.connect(self._removed)
        layers.selection.events.active.connect(self._follow_selection)
        self._viewer.dims.events.point.connect(self._follow_plane)
        self.owners.note(layers, None)
        for layer in layers:
            self._watch(layer)
        self._choose_default()

    def layers(self) -> list[Layer]:
        """List the layers that the user could analyse. A grey one is listed, to be told why not."""
        return colour_images(self._theirs()) or self._theirs()

    def require(self) -> CaseLayers:
        """The current image, which there must be."""
        if self.current is None:
            raise StainsightError(NO_IMAGE)
        return self.current

    def of_layer(self, layer: Layer) -> CaseLayers:
        """The case of a layer's plane in view."""
        source = Source.in_view(layer, self._viewer)
        if source not in self.opened:
            for other in [other for other in self.opened if other.layer in source.layers]:
                if other.layers != source.layers:  # it was grey until the other colours came
                    self._release(self.opened[other])
            self._add(self._new_case(source), source).mpp_origin = source.mpp()[1]
        return self.opened[source]

    def choose(self, layer: Layer | None) -> None:
        """Make a layer the current image."""
        image = None if layer is None else self.of_layer(layer)
        if image is not self.current:
            self.current = image
            self.moved.emit(image)
            if image is not None:
                image.look_for_unsaved_work()
                self._catch_up()
        self.changed.emit()

    def bring_forward(self, layer: Layer) -> None:
        """Choose an image, fit it to the view, and hide those in its place with their results."""
        source = Source.in_view(layer, self._viewer)
        rivals = [] if self._viewer.canvas.grid.enabled else tissue_images(self._theirs())
        covered = [
            rival for rival in rivals if rival not in source.layers and overlap(rival, layer)
        ]
        for rival in covered:
            results = results_on(self._viewer, rival)
            self._hidden |= {result for result in results if result.visible}
            for part in (*Source.in_view(rival, self._viewer).layers, *results):
                set_visible(part, False)
        returning = self._hidden.intersection(results_on(self._viewer, source.layer))
        self._hidden -= returning
        for part in (*source.layers, *returning):
            set_visible(part, True)
        if self.current is None or self.current.source.layer is not source.layer:
            frame(self._viewer, layer.extent.world, margin=0.03)
        self.choose(layer)

    def open_case(self, case: Case, shown: str | None = "RoIs") -> CaseLayers:
        """Show a case's image and stored RoIs, with its own settings and model and no run."""
        pixels = case.image
        metadata: dict[str, object] = {"mpp": case.image_mpp}
        if isinstance(pixels, ArrayImage):
            data: Any = pixels.read(pixels.grid)
        else:
            metadata["slide"], levels = pixels, striped_where_corrupt(pixels.pyramid)
            data = levels if len(levels) > 1 else levels[0][:]
        layer, rois = self._spare or (None, None)
        if layer is not None and not isinstance(data, list) and self._is_all_spare():
            layer.metadata, layer.name, layer.data = {METADATA: metadata}, case.name, data
            self._spare = None
        else:
            self.remove_spare_layers()
            style = {"name": case.name, "rgb": True, "contrast_limits": (0, 255)}
            layer, rois = Image(data, metadata={METADATA: metadata}, **style), None
        image = self._add(case, Source(layer))
        image.is_apart = True
        if isinstance(case, ProjectCase) and case.given_mpp is not None:
            image.mpp_origin = "from the project"
        if rois is None:
            self._viewer.layers.append(layer)
        else:
            image.take_over(rois)
        if case.state.marks["hints"]:
            image.wanted["hints"] = None
        if case.proposal is not None:
            image.show("RoIs")
            if shown not in (None, "RoIs"):
                image.show(shown)
        self.bring_forward(layer)
        return image

    def close_case(self, case: Case, *, spare_layers: bool = False) -> None:
        """Take a case's image and results out of the viewer. Unsaved edits are autosaved.

        With `spare_layers`, its image and RoI layers stay for the next `open_case` to fill, which
        is many times quicker than napari removes and adds them.
        """
        for image in [image for image in self.opened.values() if image.case is case]:
            picture, rois = image.source.layer, image.rois
            layers = [*image.results.layers.values(), picture]
            self._release(image)
            if spare_layers and rois is not None and not (picture.multiscale or rois.is_in_stroke):
                self._spare = picture, rois
            for layer in layers:
                if not any(layer is spare for spare in self._spare or ()):
                    self._viewer.layers.remove(layer)

    def hide_spare_rois(self) -> None:
        """While the next case loads, no stroke must land on a layer that keeps none."""
        if self._spare is not None:
            self._spare[1].visible = False

    def remove_spare_layers(self) -> None:
        """Remove what `close_case` left, since no case follows."""
        spare, self._spare = self._spare or (), None
        for layer in [layer for layer in reversed(spare) if layer in self._viewer.layers]:
            self._viewer.layers.remove(layer)

    def close(self) -> None:
        """Let go of every case, and keep its unsaved edits."""
        for image in list(self.opened.values()):
            self._release(image)

    def _theirs(self) -> list[Layer]:
        """The Image layers that are no results of ours."""
        images = [layer for layer in self._viewer.layers if isinstance(layer, Image)]
        return [layer for layer in images if "role" not in own_metadata(layer)]

    def _is_all_spare(self) -> bool:
        """Any other layer may be the last image's truth, which must not pass to the next."""
        return not self.opened and set(self._viewer.layers) == set(self._spare or ())

    def _add(self, case: Case, source: Source) -> CaseLayers:
        image = self.opened[source] = CaseLayers(case, source, self._viewer, self._jobs)
        image.changed.connect(self._announce)
        image.outdated.connect(self._catch_up)
        self.added.emit(case)
        return image

    def _release(self, image: CaseLayers) -> None:
        del self.opened[image.source]
        if self.current is image:
            self.current = None
            self.moved.emit(None)
        image.close()
        self.changed.emit()

    def _catch_up(self) -> None:
        if (image := self.current) is not None and image.is_outdated:
            image.run()

    def _announce(self) -> None:
        self.changed.emit()

    def _watch(self, layer: Layer) -> None:
        layer.events.name.connect(self._announce)
        if isinstance(layer, Image) and "role" not in own_metadata(layer):
            for event in (layer.events.data, layer.events.scale, layer.events.units):
                event.connect(self._image_changed)

    def _inserted(self, event: Event) -> None:
        layer, current = event.value, self.current
        self._watch(layer)
        if "role" not in own_metadata(layer):
            tissues = tissue_images(self._theirs())
            in_use = current.source if current and current.source.layer in tissues else None
            self.owners.note(self._viewer.layers, in_use)
            source = Source.in_view(layer, self._viewer)
            if source in self.opened:  # `open_case` chooses it once it has its RoIs
                return
            if source.layer in tissues:
                self.bring_forward(source.layer)
            elif current is None:
                self._choose_default()
        self.changed.emit()

    def _removing(self) -> None:
        take_gl_context(self._viewer)

    def _removed(self, event: Event) -> None:
        for image in [
            image for image in self.opened.values() if event.value in image.source.layers
        ]:
            self._release(image)
        if self.current is None and self._spare is None and "role" not in own_metadata(event.value):
            self._choose_default()
        self.changed.emit()

    def _image_changed(self, event: Event) -> None:
        if self._spare is not None and event.source is self._spare[0]:
            return
        for image in [
            image for image in self.opened.values() if event.source in image.source.layers
        ]:
            if event.type != "data":
                image.case.image_mpp, image.mpp_origin = image.source.mpp()
            elif image.source.shape == image.shape:
                image.case.replace_image(image.source.load)
            else:
                self._release(image)
        if self.current is None:
            self.choose(event.source)

    def _follow_plane(self) -> None:
        if self.current is not None and self.current.source.plane:
            self.choose(self.current.source.layer)

    def _follow_selection(self, event: Event) -> None:
        """Whoever picks another image's RoIs in the layer list means to work on that image."""
        layer = event.value
        if isinstance(layer, MarkedLabels) and layer.visible and self.current is not None:
            source = source_of(layer)
            if source in self.opened and source.layer is not self.current.source.layer:
                self.choose(source.layer)

    def _choose_default(self) -> None:
        images = self.layers()
        tissues, active = tissue_images(self._theirs()), self._viewer.layers.selection.active
        self.choose(active if active in tissues else (tissues or images or [None])[-1])
