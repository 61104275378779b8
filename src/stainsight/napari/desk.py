"""One case in the viewer: the runs that it needs, and the layers that mirror it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer
from psygnal import Signal

from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import ASSUMED_MPP, Grid, Window
from stainsight.evaluation.colours import HIT, OUTCOME_COLOURS
from stainsight.napari import views
from stainsight.napari.brush import MARKED, Brush, Tool
from stainsight.napari.canvas import draw_as_outlines
from stainsight.napari.jobs import Jobs, report_error, tell
from stainsight.napari.looks import label_colours
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.napari.outputs import Outputs, set_visible
from stainsight.napari.review import Review
from stainsight.napari.ruler import Ruler
from stainsight.napari.scoreboard import Scoreboard, Selection
from stainsight.napari.source import Source, own_metadata
from stainsight.napari.viewport import area_in_view, window_in_view
from stainsight.project.case import Case
from stainsight.project.state import CaseState, Proposal
from stainsight.project.work_file import load_work
from stainsight.stains.result import Stains
from stainsight.workflows.exports import describe_run

_NEED_MAPS = (*views.MAP_VIEWS, "tissue", "comparison")
# An image of up to this many pixels is one tile, which no preview could speed up.
_ONE_TILE = 2048**2
_LARGEST_PREVIEWED_SHARE = 0.5


@dataclass(frozen=True)
class _Outcome:
    proposal: Proposal | None
    result: views.Result
    pictures: dict[str, views.Picture]


class Desk:
    """`wanted` holds the roles that should have layers, and each run makes that so.

    A desk changes its case only when asked to, and redraws on the case's announcements.
    """

    changed = Signal()  # anything that a control may show
    presented = Signal()
    opened = Signal(object)  # a work file, with the model that it holds
    outdated = Signal()  # the settings have changed since the last run

    def __init__(
        self, case: Case, source: Source, viewer: Callable[[], Viewer], jobs: Jobs
    ) -> None:
        self.case, self.source, self.shape = case, source, source.shape
        self._viewer, self._jobs = viewer, jobs
        self.outputs = Outputs(source, viewer)
        self.brush = Brush(case, self.outputs, viewer)
        self.review = Review(case, viewer, jobs)
        self.scoreboard = Scoreboard(case, jobs)
        self.selection = Selection()
        self.ruler = Ruler(case, source, self.outputs, viewer)
        self.mpp_origin = "from the file"
        self.is_apart = False  # whether it keeps its own settings when another image's change
        self.follows_view = False  # whether each run searches the part in view
        self.area_layer: Any = None  # the Shapes layer that Find keeps to
        self.target: Stains | None = None
        self.stains: Stains | None = None
        self.offered: Path | None = None  # unsaved work that was left on this image
        self.wanted: dict[str, None] = {}
        self.shown: str | None = None
        self._focus = False
        self._stain_names = case.params.stains.names
        self._is_asked = False  # whether Find has been pressed, and has not yet answered
        self._inputs_shown = case.state.inputs
        case.changed.connect(self._case_changed)
        # Not to a method, since the last autosave is written after the desk has gone.
        case.autosave_failed.connect(
            lambda message: jobs.post(lambda: report_error(StainsightError(message)))
        )
        self.scoreboard.measured.connect(self._show_measurements)
        self.scoreboard.compared.connect(self._show_comparison)
        self.review.changed.connect(self._draw_measures)
        case.start_autosave()

    @property
    def rois(self) -> MarkedLabels | None:
        """The RoI layer, if it is in the viewer."""
        return self.outputs.layers.get("RoIs")

    @property
    def is_outdated(self) -> bool:
        """Whether the settings, model or hints have changed since the proposal was made."""
        state = self.case.state
        is_behind = state.is_outdated if state.proposed else state.inputs != self._inputs_shown
        return self._is_asked or is_behind

    @property
    def is_running(self) -> bool:
        """Whether a run of its case is under way."""
        return self._jobs.is_running((self.case, "run"))

    def own_scale(self) -> tuple[float, str]:
        """The µm/px that holds unless one is set by hand, and where it comes from."""
        case = self.case
        if case.image_mpp is not None:
            return case.image_mpp, self.mpp_origin
        if case.model is not None and case.model.mpp:
            return case.model.mpp, "taken from the model"
        if case.found is not None and case.found.grid.estimated_mpp:
            return case.found.grid.estimated_mpp, "an estimate"
        estimates = case.found is None and case.params.prior == "tumour"
        return ASSUMED_MPP, "assumed until a run" if estimates else "assumed"

    def separate(self) -> None:
        """Add or update the stain layers, and show the first."""
        self.wanted |= dict.fromkeys(self.case.params.stains.names)
        self.show("hematoxylin")

    def find(self) -> None:
        """Make a new proposal, with the usual layers, and show it on the tissue."""
        names = self.case.params.stains.names
        self.wanted |= dict.fromkeys(("RoIs", *names, "saliency", "disorder"))
        self._is_asked = True
        self.show("RoIs")

    def show(self, role: str | None) -> None:
        """Bring one result into view, or with None the bare image. Stored RoIs need no run."""
        self.shown, self._focus = role, True
        if role is not None:
            self.wanted[role] = None
        if role in (*MARKED, *_NEED_MAPS):
            self.wanted["RoIs"] = None
        self._add_marked()
        if role is None or (role in MARKED and role in self.outputs.layers):
            self._bring_into_view()
            if not self.is_outdated or self.is_running:
                return
        self.run(with_maps=role in _NEED_MAPS)

    def show_comparison(self) -> None:
        """Bring the scoreboard's comparison into view. That of other outlines needs no RoIs."""
        if self.scoreboard.other is None:
            self.show("comparison")
            return
        self.shown, self.wanted["comparison"] = "comparison", None
        self.outputs.show_only("comparison")
        if self.rois is not None:
            set_visible(self.rois, False)
        self.changed.emit()

    def take(self, tool: Tool) -> None:
        """Put a tool in the user's hand, with its layer in view."""
        self.ruler.take(None)
        self.brush.take(tool)
        if not (tool.role == "RoIs" and self.shown == "comparison"):
            self.show(tool.role)

    def run(self, *, with_maps: bool = False, view_first: bool = False) -> None:
        """Bring every wanted layer up to date.

        Stored RoIs are replaced only after a change. `with_maps` analyses the image under them.
        """
        if not self.wanted:
            return
        case, names = self.case, self.case.params.stains.names
        if "hematoxylin" in self.wanted and names != self._stain_names:
            self.wanted |= dict.fromkeys(names)
        self._stain_names = names
        finding = "RoIs" in self.wanted or case.proposal is not None
        renewing = finding and (self.is_outdated or case.proposal is None)
        if renewing and self.follows_view:
            with suppress(StainsightError), case.changed.blocked():  # else keep the last area
                case.search(area_in_view(self._viewer(), self.source))
        run, target = case.plan(), self.target
        wanted, origins = list(self.wanted), dict(self.outputs.origins)
        window = self._window_to_preview() if view_first else None

        def work(progress: Progress) -> _Outcome:
            if window is not None and (early := run.preview(window, progress)):
                self._jobs.post(lambda: self._show_early(early, run.state))
            proposal = earlier = run.state.proposed
            if renewing:
                proposal = run.propose(progress)
            if proposal is not None and with_maps:
                proposal = replace(run, state=run.state.update(proposed=proposal)).explain(progress)
            stains = run.analysis().separate(run.state.params.stains)
            result = views.Result(stains, proposal.found if proposal else None, target)
            pictures = {}
            for role in wanted:
                made_from = views.origin(role, result)
                if made_from and [*map(id, made_from)] != [*map(id, origins.get(role, ()))]:
                    progress(role, 0.95)
                    pictures[role] = views.picture(role, result)
            return _Outcome(None if proposal is earlier else proposal, result, pictures)

        self._jobs.start(
            (case, "run"),
            work,
            lambda outcome: self._present(outcome, run.state),
            "RoIs" if renewing or with_maps else "Stains",
        )

    def take_over(self, rois: MarkedLabels) -> None:
        """Show the RoIs in the layer that a closed desk has left."""
        self.outputs.layers["RoIs"], rois.name = rois, f"{self.source.name} RoIs"
        if len(rois.features.columns):
            rois.features = {}
        rois.take_over(self.case)
        self._attach("RoIs", rois)

    def check_current(self) -> None:
        """Refuse to save or export RoIs other than those in view."""
        if self.case.proposal is None:
            raise StainsightError("Find RoIs first.")
        self.absorb()
        if self.is_outdated:
            remedy = "Look at them, then try again" if self.is_running else "Press Find RoIs first"
            raise StainsightError(f"The RoIs are not yet updated to your last change. {remedy}.")

    def absorb(self) -> None:
        """Make marks of whatever a script wrote straight into the layers."""
        for layer in self._marked_layers():
            layer.absorb()

    def look_for_unsaved_work(self) -> None:
        """Set `offered`, once the image has been identified."""

        def look() -> list[Path]:
            with suppress(StainsightError):  # a run will say what is wrong with the image
                return self.case.left_over()
            return []

        def offer(paths: list[Path]) -> None:
            self.offered = paths[-1] if paths else None
            self.changed.emit()

        self._jobs.keep(look, offer)  # after the autosave of a case that has just been closed

    def open_work(self, path: Path, *, recovering: bool = False) -> None:
        """Take up saved work on this image alone. An autosave goes under any newer marks."""

        def load(_: object) -> CaseState:
            work = load_work(path)
            with naming(path):
                self.case.check_image(work)
            return work

        def take_up(work: CaseState) -> None:
            self.absorb()
            if recovering:
                self.case.take_back(work)
                self.discard_unsaved_work()
            else:
                self.case.restore(work)
                self.opened.emit(work.model)
            if work.model_is_missing:
                tell("Its model is gone. Its RoIs and marks are here, but a new run will differ.")

        self._jobs.start((self.case, "open"), load, take_up, "Opening")

    def discard_unsaved_work(self) -> None:
        """Delete the work that is on offer."""
        if self.offered is not None:
            path, self.offered = self.offered, None
            self._jobs.keep(lambda: self.case.discard(path))
            self.look_for_unsaved_work()

    def forget(self, layer: Layer) -> None:
        """Note that a layer has left the viewer. Its marks stay in the case."""
        if (role := self.outputs.forget(layer)) is not None:
            self.wanted.pop(role, None)
            if isinstance(layer, MarkedLabels):
                layer.let_go()
            if role == "RoIs":
                self.review.attach(None)

    def close(self) -> None:
        """Keep unsaved edits and let go of the caches. The layers stay, as plain ones."""
        self.wanted.clear()
        self.ruler.take(None)
        for layer in self._marked_layers():
            layer.let_go()
        self._jobs.cancel(lambda key: key[0] is self.case)
        self.outputs.let_go()
        self.review.attach(None)
        self.case.changed.disconnect(self._case_changed)
        self._jobs.keep(self.case.close)
        self.stains = None

    def _case_changed(self, topic: str) -> None:
        case = self.case
        if topic == "restored":
            self._restored()
        for layer in self._marked_layers():
            if layer.is_touched_by(topic):
                layer.mirror()
        if topic in ("proposal", "classes", "restored") and self.rois is None:
            self.scoreboard.update()
        if topic == "lines":
            self.scoreboard.update()
        if topic in ("settings", "area"):
            self.outdated.emit()
        elif topic in ("hints", "tissue_edits") or (topic == "edits" and case.learning):
            self.run(view_first=True)
        self.changed.emit()

    def _restored(self) -> None:
        self._jobs.cancel(lambda key: key == (self.case, "run"))
        self._is_asked, self.is_apart = False, True
        self.follows_view, self.area_layer = False, None
        for role in list(self.outputs.origins):  # they show what other settings gave
            self.outputs.remove(role)
        self.outputs.remove("tissue")
        if self.case.state.marks["hints"]:
            self.wanted["hints"] = None
        self.stains = None
        self.show("RoIs")
        self.presented.emit()

    def _window_to_preview(self) -> Window | None:
        if self.case.proposal is None or self.follows_view or np.prod(self.shape) <= _ONE_TILE:
            return None
        grid = Grid(self.shape).resized(self.case.shape)
        with suppress(StainsightError):  # nothing is in view
            window = window_in_view(self._viewer(), self.source, grid)
            if np.prod(grid.window(*window).shape) < _LARGEST_PREVIEWED_SHARE * np.prod(grid.shape):
                return window
        return None

    def _show_early(self, proposal: Proposal, state: CaseState) -> None:
        if state.inputs == self.case.state.inputs and self.wanted:
            self.case.take_proposal(proposal)

    def _present(self, outcome: _Outcome, state: CaseState) -> Iterator[None]:
        self.stains, self._inputs_shown = outcome.result.stains, state.inputs
        if outcome.proposal is not None:
            self._is_asked = False
            self.case.take_proposal(outcome.proposal)
            yield
        if self._add_marked():
            yield
        for role in [role for role in self.outputs.origins if role != "comparison"]:
            if views.origin(role, outcome.result) is None:  # such as DAB, after going back to H&E
                self.outputs.remove(role)
        for role, picture in outcome.pictures.items():
            if role in self.wanted:
                self.outputs.put(role, picture)
                yield
        if self._focus:
            self._bring_into_view()
        self.presented.emit()
        self.changed.emit()

    def _bring_into_view(self) -> None:
        self._focus, shown = False, self.shown
        self.outputs.show_only(shown)
        if shown in MARKED and shown in self.outputs.layers:
            self.outputs.select(shown)
        if self.rois is not None:
            set_visible(self.rois, shown in (*MARKED, *_NEED_MAPS))
        self.brush.resume()
        if shown == "comparison":
            self.scoreboard.update()
        self.changed.emit()

    def _marked_layers(self) -> list[MarkedLabels]:
        return [layer for role, layer in self.outputs.layers.items() if role in MARKED]

    def _add_marked(self) -> bool:
        """Add the wanted layers that can be painted on, if the case has what they show."""
        case = self.case
        roles = [role for role in MARKED if role in self.wanted and role not in self.outputs.layers]
        roles = [role for role in roles if role != "tissue" or case.found is not None]
        for role in roles if case.proposal is not None else ():
            self._add_marked_layer(role)
        return bool(roles)

    def _add_marked_layer(self, role: str) -> None:
        case, depth = self.case, len(self.source.plane)
        opacity = 0.85 if role == "hints" else 1
        layer = self.outputs.add(
            role,
            case.grid,
            lambda **place: MarkedLabels(
                case, MARKED[role], self._jobs, depth, opacity=opacity, **place
            ),
        )
        layer.is_suspect = False  # it was napari that refreshed it
        if role != "hints":
            draw_as_outlines(self._viewer(), layer)
        self._attach(role, layer)

    def _attach(self, role: str, layer: MarkedLabels) -> None:
        layer.redrawn.connect(lambda: self._redrawn(role))
        self.brush.attach(role, layer)
        if role == "RoIs":
            self.review.attach(layer)
            self.ruler.attach(layer)
        if role != "hints" or self.case.state.marks["hints"]:
            layer.mirror()

    def _redrawn(self, role: str) -> None:
        case, layer = self.case, self.outputs.layers[role]
        self.outputs.place(role, case.grid.resized(layer.labels.shape))
        if role == "RoIs":
            record = describe_run(case.params, case.mpp, case.model)
            classes = layer.drawing.meaning(np.arange(1, layer.drawing.regions + 1)).tolist()
            own_metadata(layer).update(
                record=record, legend=case.legend, classes=dict(enumerate(classes, 1))
            )
            self.scoreboard.update()

    def _show_measurements(self) -> None:
        if self.rois is not None and (measured := self.scoreboard.measurements) is not None:
            # napari finds a label's row by the column called `index`.
            columns = {name: cells for name, cells in measured.regions.items() if name != "label"}
            self.rois.features = {"index": measured.regions["label"], **columns}
        self._draw_measures()

    def _draw_measures(self) -> None:
        self.ruler.draw(self.scoreboard.measurements, self.review.region)

    def _show_comparison(self) -> None:
        if (comparison := self.scoreboard.comparison) is None:
            if self.scoreboard.reference is None:
                self.outputs.remove("comparison")
            return
        if "comparison" not in self.wanted:
            return
        is_new = "comparison" not in self.outputs.layers
        colours = label_colours(*OUTCOME_COLOURS.values())
        colours.colors[HIT, 3] = 0.4  # the errors are what needs looking at
        style = {"opacity": 0.65, "colormap": colours}
        picture = views.Picture(comparison.outcomes, comparison.grid, (), style, Labels)
        self.outputs.put("comparison", picture)
        if is_new:
            self.outputs.show_only(self.shown)
