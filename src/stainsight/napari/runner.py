"""A plain widget's work: it is done off the UI thread, and becomes layers."""

import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from magicgui import widgets
from napari import Viewer
from napari.layers import Labels, Layer
from napari.utils.events import Event
from qtpy.QtCore import QTimer

from stainsight.analysis.analysis import Analysis
from stainsight.analysis.found import Found
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.evaluation.measurements import Measurements
from stainsight.evaluation.truth import Truth
from stainsight.napari._compat import without_proxy
from stainsight.napari.jobs import Jobs, tell
from stainsight.napari.layer_truth import copy_truth, follow_edits
from stainsight.napari.owners import outline_layers
from stainsight.napari.panels.controls import Table, member, show
from stainsight.napari.panels.progress import ProgressRow
from stainsight.napari.panels.sweep_plot import SweepPlot
from stainsight.napari.region_layers import is_edited, keep_measured, regions_of
from stainsight.napari.result_layers import ResultLayers, set_visible, source_of
from stainsight.napari.scorecard import Scorecard
from stainsight.napari.source import Source, colour_images, own_metadata, tissue_images
from stainsight.napari.views import Picture
from stainsight.regions.choice import ClassChoice
from stainsight.workflows.sweeps import Sweep

LAYER_INPUTS = ("image", "rois", "truth")  # the names of the parameters that take a layer
_COMPARED_PIXELS = 8192  # along the longer side, where no result has a grid of its own


@dataclass(frozen=True)
class Made:
    """The layers to show by role, and whatever goes with them."""

    pictures: dict[str, Picture]
    regions: tuple[Found, Measurements] | None = None
    card: Scorecard | None = None
    sweep: Sweep | None = None


class Runner:
    """One widget's jobs, and the layers that it has made."""

    def __init__(self, gui: widgets.FunctionGui, *, follows_controls: bool) -> None:
        self._gui, self.jobs = weakref.ref(gui), Jobs()
        self._results: dict[Source, ResultLayers] = {}
        self._analysed: tuple[tuple[Source, float | None], Analysis] | None = None
        self._inputs: list[Layer | None] = []  # the layers that were chosen at the last run
        self._is_following, self._follows_controls = False, follows_controls
        self._finder = widgets.create_widget(annotation=Viewer, gui_only=True)
        self.progress, self.scores = ProgressRow(self.jobs), Table()
        self.plot: SweepPlot | None = None
        for part in (self._finder, self.progress, member(self.scores)):
            gui.native.layout().addWidget(part.native)
        show(self.scores, False)
        self.jobs.status.connect(self._swap_button)
        gui.native.destroyed.connect(lambda: self._stop())

    @property
    def viewer(self) -> Viewer:
        """The one that the widget is docked in."""
        if (viewer := self._finder.value) is None:
            raise StainsightError("No viewer is open.")
        return without_proxy(viewer)

    # For the functions

    def source(self, image: Layer | None) -> Source:
        """The plane of an image that is in view."""
        if image is None:
            raise StainsightError("There is no colour image. Open one, or try File > Open Sample.")
        return Source.in_view(image, self.viewer)

    def read_result(self, rois: Layer | None) -> tuple[Source, Grid, Truth]:
        """Copy the outlines to be scored, with the image and the grid that they lie on."""
        if rois is None:
            raise StainsightError("There is nothing to score. Find RoIs, or open a mask.")
        follow_edits(rois, self._follow_soon)
        images = [layer for layer in tissue_images(self._others()) if layer.visible]
        source = source_of(rois)
        if source is None or source.layer not in self.viewer.layers:
            source = self.source(images[-1] if images else rois)
        if (regions := regions_of(rois)) is not None and source == source_of(rois):
            legend = regions.legend
            side = Truth(regions.class_map(), result_classes=legend.names, reported=legend.reported)
            return source, regions.grid, side
        if source.layer is rois and not hasattr(rois.data, "shape"):
            raise StainsightError(
                "Shapes need an image under them. Open the one they were drawn on."
            )
        grid = replace(Grid(source.shape), image_mpp=source.mpp()[0]).at_most(_COMPARED_PIXELS)
        return source, grid, copy_truth(rois, source, self.viewer)

    def read_truth(
        self, truth: Layer | None, source: Source, choice: ClassChoice, scored: Layer | None = None
    ) -> Truth:
        """Copy a truth as it lies on an image."""
        if truth is None or truth is scored:
            raise StainsightError("Choose the ground truth: another mask, or shapes.")
        follow_edits(truth, self._follow_soon)
        return replace(copy_truth(truth, source, self.viewer), choice=choice)

    def on_image(
        self, image: Layer | None, work: Callable[[Analysis, Progress], Made], mpp: float = 0
    ) -> Future[list[Layer]]:
        """Work on an image's analysis, whose stages are kept while a control is moved."""
        source = self.source(image)
        key = source, mpp or source.mpp()[0]
        kept = self._analysed if self._is_following else None

        def analyse(progress: Progress) -> Made:
            analysis = kept[1] if kept and kept[0] == key else Analysis(source.load(), key[1])
            self._analysed = key, analysis
            return work(analysis, progress)

        return self.on_source(source, analyse)

    def on_source(self, source: Source, work: Callable[[Progress], Made]) -> Future[list[Layer]]:
        """Work in the background, and lay what comes of it on an image."""
        future, gui = Future[list[Layer]](), self._gui()
        self._inputs = self._chosen_layers()
        title = gui.call_button.text if gui else "Working"
        present = partial(self._present, source, future, is_asked=not self._is_following)
        self.jobs.start("run", work, present, title, future)
        return future

    # For the controls

    def follow(self) -> None:
        """A change of setting renews the layers. Another choice of layers waits for the button."""
        gui = self._gui()
        if gui is None or not self._inputs:
            return
        if any(map(_is_another, self._inputs, self._chosen_layers())):
            self._inputs = []
            show(self.scores, False)
        elif self._follows_controls:
            self._is_following = True
            try:
                gui()
            finally:
                self._is_following = False

    def choices(self, control: widgets.ComboBox) -> list[tuple[str, Layer]]:
        """The topmost first; for the truth, other people's layers before our RoIs."""
        if self._finder.value is None:
            return []
        if control.name == "image":
            layers = (tissue_images(self._others()) or colour_images(self._others()))[::-1]
        else:
            layers = outline_layers(self.viewer.layers, rois_first=control.name == "rois")
        # A new layer is the next to be used, or the next image would be scored by the last truth.
        if layers and control.choices and control.value and layers[0] not in control.choices:
            QTimer.singleShot(0, partial(_choose, control, layers[0]))
        return [(layer.name, layer) for layer in layers]

    # The workings

    def _present(
        self, source: Source, future: Future[list[Layer]], made: Made, *, is_asked: bool
    ) -> Iterator[None]:
        viewer = self.viewer
        for gone in [known for known in self._results if known.layer not in viewer.layers]:
            self._results.pop(gone).close()
        if source.layer not in viewer.layers:
            return
        results = self._results.get(source) or ResultLayers(source, viewer)
        self._results[source], layers = results, []
        if (rois := results.layers.get("RoIs")) is not None and is_edited(rois):
            results.leave("RoIs")  # the user's work stays, and the new RoIs get a layer beside it
            set_visible(rois, False)
            tell(f"Your edits are still in {rois.name}, which is now hidden.")
        for role in set(results.layers) - set(made.pictures):
            results.remove(role)
        for role, picture in made.pictures.items():
            is_new = role not in results.layers
            layers.append(layer := results.put(role, picture))
            if made.regions is not None:
                keep_measured(layer, *made.regions, self.jobs)
            if is_new or is_asked:  # only one of the maps can be seen at a time
                set_visible(layer, len(layers) == 1)
            if made.regions is not None and (is_new or is_asked):
                results.select(role)
            yield
        self._show_figures(made, layers[0])
        future.set_result(layers)

    def _show_figures(self, made: Made, layer: Labels) -> None:
        if made.card is not None:
            own_metadata(layer)["scores"] = made.card.corrected.as_dict()
            self.scores.setText(made.card.headline())
            self.scores.setToolTip(made.card.details())
            show(self.scores, True)
        if made.sweep is not None and (gui := self._gui()) is not None:
            if self.plot is None:
                self.plot = SweepPlot(self.viewer)
                gui.native.layout().insertWidget(gui.native.layout().count() - 1, self.plot.native)
            self.plot.present(made.sweep, layer)

    def _follow_soon(self, event: Event) -> None:
        if event.source in self._inputs and self._follows_controls:
            self.jobs.later("edited", self.follow)

    def _chosen_layers(self) -> list[Layer | None]:
        values = gui.asdict() if (gui := self._gui()) is not None else {}
        return [values[name] for name in LAYER_INPUTS if name in values]

    def _others(self) -> list[Layer]:
        """The layers that are no results of ours."""
        return [layer for layer in self.viewer.layers if "role" not in own_metadata(layer)]

    def _stop(self) -> None:
        self._inputs = []
        self.jobs.status.disconnect(self._swap_button)
        self.jobs.cancel()

    def _swap_button(self, text: str) -> None:
        if (gui := self._gui()) is not None:
            show(gui.call_button, not text)


def _is_another(before: Layer | None, now: Layer | None) -> bool:
    """New RoIs on the same image stand for those before them."""
    source = None if before is None else source_of(before)
    return now is not before and (now is None or source is None or source_of(now) != source)


def _choose(control: widgets.ComboBox, layer: Layer) -> None:
    with suppress(RuntimeError, ValueError):  # the widget or the layer has gone meanwhile
        control.value = layer
