"""One image in the viewer: its analysis, the user's marks, and the runs that update its layers."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stainsight.analysis.analysis import Analysis
from stainsight.analysis.found import Found
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.grid import Grid, resample_labels
from stainsight.napari import views
from stainsight.napari.edits import Edits
from stainsight.napari.keeper import Keeper
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.napari.outputs import Outputs
from stainsight.napari.review import Review
from stainsight.napari.scoreboard import Scoreboard
from stainsight.napari.source import Source, own_metadata
from stainsight.stains.result import Stains
from stainsight.workflows.exports import describe_run

if TYPE_CHECKING:
    from stainsight.napari.workbench import Workbench

MARKED = ("RoIs", "hints", "tissue")
_LOOKS: dict[str, dict[str, Any]] = {
    "RoIs": {"opacity": 0.5},
    "hints": {"opacity": 0.9},
    "tissue": {"opacity": 0.35, "visible": False},
}


@dataclass(frozen=True)
class _Run:
    result: views.Result
    pictures: dict[str, views.Picture]
    image: str


def fitted(options: dict[str, Any], grid: Grid) -> dict[str, Any]:
    """`Desk.find_options` on the grid of the analysis that they go to."""
    return {k: v if v is None else resample_labels(v, grid.shape) for k, v in options.items()}


class Desk:
    """`wanted` holds the roles that should have layers, and each run makes that so."""

    def __init__(self, bench: "Workbench", source: Source) -> None:
        self.bench, self.source, self.shape = bench, source, source.shape
        self.outputs = Outputs(source, lambda: bench.viewer)
        self.own_mpp, self.mpp_origin = source.mpp()
        self.manual_mpp: float | None = None
        self.stain_changes: dict[str, Any] = {}  # vectors picked on this image
        self.target: Stains | None = None
        self.within: Array | None = None
        self.saved_proposal: Array | None = None  # stands in for the next run's
        self.wanted: dict[str, None] = {}
        self.shown: str | None = None
        self.result: views.Result | None = None
        self.proposal: Array | None = None
        self.marks: dict[str, Edits] = {}
        self.keeper, self.scoreboard, self.review = Keeper(self), Scoreboard(self), Review(self)
        self._finding, self._focus = False, False
        self._then: Callable[[Any], None] | None = None
        self._analysis: tuple[float | None, Analysis] | None = None
        self._stain_names = bench.params.stains.names
        self._lock = threading.Lock()

    @property
    def mpp(self) -> float | None:
        """The scale set by hand, else the image's own."""
        return self.manual_mpp or self.own_mpp

    @property
    def params(self) -> RoiParams:
        """The shared settings, with this image's picked vectors unless stains are locked."""
        return self.bench.params.updated(self.bench.locked or self.stain_changes)

    @property
    def rois(self) -> MarkedLabels | None:
        """The RoI layer, if it is in the viewer."""
        return self.outputs.layers.get("RoIs")

    @property
    def found(self) -> Found | None:
        """The latest RoIs, as proposed."""
        return self.result.found if self.result else None

    def analysis(self, mpp: float | None) -> Analysis:
        """The cached stages. This may load the image, so it is for a worker."""
        with self._lock:
            if self._analysis is None or self._analysis[0] != mpp:
                self._analysis = (mpp, Analysis(self.source.load(), mpp))
            return self._analysis[1]

    def forget_image(self) -> None:
        """The layer's pixels were replaced. The marks stay, and are kept for the old ones too."""
        self.keeper.detach()
        self._analysis = None

    def user_marks(self, *, with_edits: bool) -> Array | None:
        """A copy of the hints, under the corrections if those are wanted."""
        if not self.marks:
            return None
        hints, edits = self.marks["hints"].marks, self.marks["RoIs"].marks
        return hints * (edits == 0) + edits if with_edits else hints.copy()

    def find_options(self) -> dict[str, Any]:
        """The marks that `Analysis.find` takes, as they are now."""
        tissue = self.marks["tissue"].marks.copy() if self.marks else None
        hints = self.user_marks(with_edits=self.bench.learning)
        return {"hints": hints, "tissue_edits": tissue, "within": self.within}

    def separate(self) -> None:
        """Add or update the stain layers, and show the first."""
        self.wanted |= dict.fromkeys(self.params.stains.names)
        self.show("hematoxylin")

    def find(self) -> None:
        """Add or update the usual layers, and show the RoIs on the tissue."""
        self.wanted |= dict.fromkeys(("RoIs", *self.params.stains.names, "saliency", "disorder"))
        self.show("RoIs")

    def show(self, role: str | None, then: Callable[[Any], None] | None = None) -> None:
        """Bring one result into view, or with None the bare image. `then` gets its layer."""
        self.shown, self._focus, self._then = role, True, then
        if role is not None:
            self.wanted[role] = None
        if role in (*MARKED, *views.MAP_VIEWS, "comparison"):
            self._finding = True
            self.wanted["RoIs"] = None
        self.run()

    def run(self) -> None:
        """Bring every wanted layer up to date, if any was ever asked for."""
        if not self.wanted and not self._finding:
            return
        params, model, mpp, target = self.params, self.bench.model, self.mpp, self.target
        if "hematoxylin" in self.wanted and params.stains.names != self._stain_names:
            self.wanted |= dict.fromkeys(params.stains.names)
        self._stain_names = params.stains.names
        finding, options = self._finding, self.find_options()
        wanted, origins = list(self.wanted), dict(self.outputs.origins)

        def work(progress: Progress) -> _Run:
            analysis = self.analysis(mpp)
            grid, found = analysis.grid, None
            if finding:
                found = analysis.find(params, model, **fitted(options, grid), progress=progress)
            result = views.Result(grid, analysis.separate(params.stains), found, target)
            pictures = {}
            for role in wanted:
                made_from = views.origin(role, result)
                if made_from and list(map(id, made_from)) != list(map(id, origins.get(role, ()))):
                    progress(role, 0.95)
                    pictures[role] = views.picture(role, result)
            return _Run(result, pictures, self.keeper.identify(analysis))

        self.bench.jobs.start((self, "run"), work, self._present, "RoIs" if finding else "Stains")

    def close(self) -> None:
        """Keep unsaved edits and let go of the caches. The layers stay, as plain ones."""
        try:
            self.keeper.flush()
        finally:
            for role in MARKED:
                if layer := self.outputs.layers.get(role):
                    layer.edited.disconnect()
                    layer.redrawn.disconnect()
            self.outputs.layers.clear()
            self.outputs.origins.clear()
            self.wanted.clear()
            self._analysis = self.result = self.proposal = None
            self._finding = False

    def marks_changed(self, role: str) -> None:
        """The user marked something, or took it back."""
        self.keeper.touch()
        if role != "RoIs" or self.bench.learning:
            self.run()

    def _present(self, run: _Run) -> Iterator[None]:
        self.result = result = run.result
        self.keeper.attach(run.image)
        self._fit_marks(result.grid.shape)
        if result.found is not None:
            saved, self.saved_proposal = self.saved_proposal, None
            self.proposal = (
                result.found.mask if saved is None else resample_labels(saved, result.grid.shape)
            )
            for role in MARKED:
                if role in self.wanted and self._show_marked(role, result):
                    yield
        for role in [role for role in self.outputs.origins if role != "comparison"]:
            if views.origin(role, result) is None:  # such as DAB, after going back to H&E
                self.outputs.remove(role)
        for role, picture in run.pictures.items():
            if role in self.wanted:
                self.outputs.put(role, picture)
                yield
        if self._focus:
            self._focus = False
            self._bring_into_view()
        self.bench.presented.emit()

    def _bring_into_view(self) -> None:
        self.outputs.show_only(self.shown)
        if self.shown in MARKED and self.shown in self.outputs.layers:
            self.outputs.select(self.shown)
            if self._then is not None:
                self._then(self.outputs.layers[self.shown])
        if self.rois is not None and self.shown != "RoIs":
            # Tinted regions would spoil a map. Over the comparison they are faint, but paintable.
            self.rois.visible = self.shown in ("hints", "comparison", *views.SEARCH_VIEWS)
        if self.rois is not None:
            self.rois.opacity = 0.1 if self.shown == "comparison" else _LOOKS["RoIs"]["opacity"]
        if self.shown == "comparison":
            self.scoreboard.update()

    def _fit_marks(self, shape: tuple[int, int]) -> None:
        """A slide's working level changes with its scale, and the marks must follow."""
        for role in MARKED:
            old = self.marks.get(role)
            if old is None or old.marks.shape != shape:
                was_wanted = role in self.wanted
                self.outputs.remove(role)
                self.marks[role] = Edits(shape)
                if old is not None:
                    self.marks[role].replace(resample_labels(old.marks, shape))
                if was_wanted:
                    self.wanted[role] = None

    def _show_marked(self, role: str, result: views.Result) -> bool:
        """Update a layer that the user paints on; true if it had to be added."""
        found, layer = result.found, self.outputs.layers.get(role)
        assert found is not None
        proposal = found.tissue if role == "tissue" else self.proposal if role == "RoIs" else None
        if added := layer is None:
            layer = self.outputs.add(
                role, result.grid, lambda **place: self._marked_layer(role, proposal, place)
            )
            layer.edited.connect(lambda: self.marks_changed(role))
        self.outputs.place(role, result.grid)
        if role == "RoIs":
            own_metadata(layer)["record"] = describe_run(
                found.params, found.grid.image_mpp, found.model
            )
            if added:
                layer.redrawn.connect(self.scoreboard.update)
                self.review.attach(layer)
                self.scoreboard.update()
        if proposal is not None and proposal is not layer.proposal:
            layer.propose(proposal)
        return added

    def _marked_layer(
        self, role: str, proposal: Array | None, place: dict[str, Any]
    ) -> MarkedLabels:
        colours = {
            "RoIs": views.label_colours(views.ROI_COLOUR),
            "hints": views.label_colours(views.REVIEW_COLOUR, views.NOT_ROI_COLOUR),
            "tissue": views.label_colours("#00c8ff"),
        }
        depth = len(self.source.plane)
        layer = MarkedLabels(
            self.marks[role],
            proposal,
            regions=role == "RoIs",
            depth=depth,
            colormap=colours[role],
            **_LOOKS[role],
            **place,
        )
        layer.brush_size = 24
        return layer
