"""One case in the viewer: the layers that mirror it, and the runs that they need."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from napari import Viewer
from napari.layers import Layer, Shapes
from psygnal import Signal

from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import ASSUMED_MPP, Grid, Window
from stainsight.napari import views
from stainsight.napari.jobs import Jobs, report_error, tell
from stainsight.napari.layer_truth import area_of_shapes
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.napari.region_layers import name_regions, tabulate_regions
from stainsight.napari.result_layers import ResultLayers, set_visible
from stainsight.napari.review import RegionReview
from stainsight.napari.ruler import Ruler
from stainsight.napari.scoreboard import Scoreboard
from stainsight.napari.source import Source
from stainsight.napari.viewport import area_in_view, window_in_view
from stainsight.project.case import Case
from stainsight.project.project_case import ProjectCase
from stainsight.project.state import CaseState, MarkKind, Proposal
from stainsight.project.work_file import load_work
from stainsight.regions.classes import Legend
from stainsight.stains.result import Stains
from stainsight.workflows.exports import describe_run
from stainsight.workflows.sweeps import Sweep

# The roles of the layers that can be painted on, and the marks that each takes.
MARKED: dict[str, MarkKind] = {"RoIs": "edits", "hints": "hints", "tissue": "tissue_edits"}
_NEED_MAPS = (*views.MAP_VIEWS, "tissue")
_UNDER_THE_ROIS = ("RoIs", "comparison", *_NEED_MAPS)
# An image of up to this many pixels is one tile, which no preview could speed up.
_ONE_TILE = 2048**2
_LARGEST_PREVIEWED_SHARE = 0.5


@dataclass(frozen=True)
class _Outcome:
    proposal: Proposal | None
    result: views.Result
    pictures: dict[str, views.Picture]


class CaseLayers:
    """`wanted` holds the roles that should have layers, and each run makes that so.

    It changes its case only when asked to, and redraws on the case's announcements.
    """

    changed = Signal()  # anything that a control may show
    outdated = Signal()  # the settings have changed since the last run

    def __init__(self, case: Case, source: Source, viewer: Viewer, jobs: Jobs) -> None:
        self.case, self.source, self.shape = case, source, source.shape
        self._viewer, self._jobs = viewer, jobs
        self.results = ResultLayers(source, viewer)
        self.review = RegionReview(case, viewer, jobs)
        self.scoreboard = Scoreboard(case, source, viewer, jobs)
        self.ruler = Ruler(case, self.results, viewer)
        self.mpp_origin = "from the file"
        self.is_apart = False  # whether it keeps its own settings when another image's change
        self.search: Shapes | Literal["view"] | None = None  # what the search area is taken from
        self.target: Stains | None = None  # to normalise to
        self.stains: Stains | None = None
        self.sweep: Sweep | None = None
        self.offered: Path | None = None  # unsaved work that was left on this image
        self.wanted: dict[str, None] = {}
        self.shown: str | None = None
        self._is_in_view = True  # whether the layers' visibility has caught up with `shown`
        self._is_asked = False  # whether Find has been pressed, and has not yet answered
        self._needs_maps = False  # even if the RoIs are stored ones
        self._inputs_shown = case.state.inputs
        case.changed.connect(self._case_changed)
        # Not to a method, since the last autosave is written after this has gone.
        case.autosave_failed.connect(
            lambda message: jobs.post(lambda: report_error(StainsightError(message)))
        )
        self.results.removed.connect(self._layer_removed)
        self.scoreboard.measured.connect(self._show_measurements)
        self.scoreboard.compared.connect(self._show_comparison)
        self.review.changed.connect(self._draw_measures)
        case.start_autosave()

    @property
    def rois(self) -> MarkedLabels | None:
        """The RoI layer, if it is in the viewer."""
        return self.results.layers.get("RoIs")

    @property
    def marked(self) -> dict[str, MarkedLabels]:
        """The layers that can be painted on, by role."""
        return {role: layer for role, layer in self.results.layers.items() if role in MARKED}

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

    def untyped_scale(self) -> tuple[float, str]:
        """The µm/px that holds unless one is typed, and where it comes from."""
        case = self.case
        if case.image_mpp is not None:
            return case.image_mpp, self.mpp_origin
        if case.model is not None and case.model.mpp:
            return case.model.mpp, "from the model"
        if case.found is not None and case.found.grid.estimated_mpp:
            return case.found.grid.estimated_mpp, "an estimate"
        if (
            case.found is None
            and isinstance(case, ProjectCase)
            and case.record.result.get("mpp_estimated")
        ):
            return case.record.result["mpp"], "an estimate"
        return ASSUMED_MPP, "not known" if case.proposal is None else "assumed"

    # What is shown

    def find(self) -> None:
        """Make a new proposal, and show it on the tissue."""
        if isinstance(self.search, Shapes) and self.search in self._viewer.layers:
            self.case.search(area_of_shapes(self.search, self.source, self._viewer), only=True)
        self._is_asked = True
        self.show(self.shown if self.shown in _UNDER_THE_ROIS else "RoIs")

    def show(self, role: str | None) -> None:
        """Bring one result into view, or with None the bare image. Stored RoIs need no run."""
        names = self.case.params.stains.names
        self.shown, self._is_in_view = role, False
        self.wanted |= dict.fromkeys(names if role in names else [role] if role else [])
        if role in _UNDER_THE_ROIS and not (role == "comparison" and self.scoreboard.other):
            self.wanted["RoIs"] = None
        self._needs_maps |= role in _NEED_MAPS
        self._add_marked()
        if role == "comparison":
            self._show_comparison()
        is_there = role is None or all(wanted in self.results.layers for wanted in self._made())
        if is_there:
            self._bring_into_view()
        if not is_there or (self.is_outdated and not self.is_running):
            self.run()

    def show_for_painting(self, role: str) -> None:
        """Bring one of the `MARKED` layers into view, over the map that is shown if it can be."""
        self.wanted[role] = None
        stays = self.shown in _UNDER_THE_ROIS and self.shown != "tissue"
        self.show("tissue" if role == "tissue" else self.shown if stays else "RoIs")

    def show_sweep(self, result: Sweep, legend: Legend) -> None:
        """Show a sweep's RoIs in place of the case's, until something else is shown."""
        self.results.put("sweep", views.sweep_picture(result, legend))
        self.sweep = result
        self.show("sweep")

    def analyse(self) -> None:
        """See that stored RoIs have the maps that measuring needs. They stay as they are."""
        if self.case.proposal is not None and self.case.found is None and not self._needs_maps:
            self._needs_maps = True
            self.run()

    def run(self, *, view_first: bool = False) -> None:
        """Bring every wanted layer up to date. Stored RoIs are replaced only after a change."""
        if not self.wanted:
            return
        case, with_maps = self.case, self._needs_maps
        if "hematoxylin" in self.wanted and self.stains is not None:
            self.wanted |= dict.fromkeys(set(case.params.stains.names) - set(self.stains.names))
        finding = "RoIs" in self.wanted or case.proposal is not None
        renewing = finding and (self.is_outdated or case.proposal is None)
        if renewing and self.search == "view":
            with suppress(StainsightError), case.changed.blocked():  # else keep the last area
                case.search(area_in_view(self._viewer, self.source))
        run, target = case.plan(), self.target
        wanted, origins = list(self.wanted), dict(self.results.origins)
        window = self._window_to_preview() if view_first else None

        def work(progress: Progress) -> _Outcome:
            if window is not None and (early := run.preview(window, progress)):
                self._jobs.post(lambda: self._show_early(early, run.state))
            proposal = earlier = run.state.proposed
            if renewing:
                proposal = run.propose(progress)
            if proposal is not None and with_maps:
                proposal = replace(run, state=run.state.update(proposed=proposal)).explain(progress)
            stains = run.stains()
            result = views.Result(stains, proposal.found if proposal else None, target)
            pictures = {}
            for role in wanted:
                made_from = views.origin(role, result)
                if made_from and [*map(id, made_from)] != [*map(id, origins.get(role, ()))]:
                    progress(role, 0.95)
                    pictures[role] = views.picture(role, result)
            return _Outcome(None if proposal is earlier else proposal, result, pictures)

        title = "RoIs" if renewing else "Measuring" if with_maps else "Stains"
        self._jobs.start((case, "run"), work, lambda made: self._present(made, run.state), title)

    def take_over(self, rois: MarkedLabels) -> None:
        """Show the RoIs in the layer that a closed case has left."""
        self.results.adopt("RoIs", rois)
        self.wanted["RoIs"], rois.name = None, f"{self.source.name} RoIs"
        if len(rois.features.columns):
            rois.features = {}
        rois.take_over(self.case)
        self._attach("RoIs", rois)

    # The user's work

    def corrected(self) -> Case:
        """The case, with whatever a script wrote straight into the layers. It must have RoIs."""
        if self.case.proposal is None:
            raise StainsightError("Find RoIs first.")
        self.absorb()
        return self.case

    def settled(self) -> Case:
        """The same, but refused unless the RoIs in view are those that it would save or export."""
        case = self.corrected()
        is_picking = self._jobs.any_running(lambda key: key[:2] == (case, "wand"))
        if self.is_outdated or is_picking:
            is_coming = self.is_running or is_picking
            remedy = "Look at them, then try again" if is_coming else "Press Find RoIs first"
            raise StainsightError(f"The RoIs are not yet updated to your last change. {remedy}.")
        return case

    def absorb(self) -> None:
        """Make marks of whatever a script wrote straight into the layers."""
        for layer in self.marked.values():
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
            if work.model_is_missing:
                tell("Its model is gone. Its RoIs and marks are here, but a new run will differ.")

        self._jobs.start((self.case, "open"), load, take_up, "Opening")

    def discard_unsaved_work(self) -> None:
        """Delete the work that is on offer."""
        if self.offered is not None:
            path, self.offered = self.offered, None
            self._jobs.keep(lambda: self.case.discard(path))
            self.look_for_unsaved_work()

    def close(self) -> None:
        """Keep unsaved edits and let go of the caches. The layers stay, to be looked at."""
        self.wanted.clear()
        for layer in self.marked.values():
            layer.let_go()
        self._jobs.cancel(lambda key: key[0] is self.case)
        self.results.close()
        self.scoreboard.close()
        self.review.attach(None)
        self.case.changed.disconnect(self._case_changed)
        self._jobs.keep(self.case.close)
        self.stains = None

    # The workings

    def _made(self) -> list[str]:
        """The wanted roles whose layers only a run can make."""
        return [role for role in self.wanted if role not in ("comparison", "sweep")]

    def _layer_removed(self, role: str, layer: Layer) -> None:
        """Its marks stay in the case."""
        self.wanted.pop(role, None)
        if isinstance(layer, MarkedLabels):
            layer.let_go()
        if role == "RoIs":
            self.review.attach(None)
        if role == self.shown:
            self.shown = "RoIs" if self.rois is not None and self.rois.visible else None
        self.changed.emit()

    def _case_changed(self, topic: str) -> None:
        if topic == "restored":
            self._restored()
        for layer in self.marked.values():
            if layer.is_touched_by(topic):
                layer.mirror()
        if topic in ("classes", "truth", "restored"):
            self.scoreboard.read_truth()
        if topic == "lines" or (topic in ("proposal", "classes") and self.rois is None):
            self.scoreboard.update()
        if topic in ("settings", "area"):
            self.outdated.emit()
        elif topic in ("hints", "tissue_edits") or (topic == "edits" and self.case.learning):
            self.run(view_first=True)
        self.changed.emit()

    def _restored(self) -> None:
        self._jobs.cancel(lambda key: key == (self.case, "run"))
        self._is_asked = self._needs_maps = False
        self.is_apart, self.search, self.stains = True, None, None
        for role in [*self.results.origins, "tissue"]:  # they show what other settings gave
            self.results.remove(role)
        self.wanted = dict.fromkeys(["hints"] if self.case.state.marks["hints"] else self.marked)
        self.show("RoIs")

    def _window_to_preview(self) -> Window | None:
        if self.case.proposal is None or self.search == "view" or np.prod(self.shape) <= _ONE_TILE:
            return None
        grid = Grid(self.shape).resized(self.case.shape)
        with suppress(StainsightError):  # nothing is in view
            window = window_in_view(self._viewer, self.source, grid)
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
        for role in [role for role in self._made() if role not in MARKED]:
            if role in outcome.pictures:
                self.results.put(role, outcome.pictures[role])
                yield
            elif views.origin(role, outcome.result) is None:  # as DAB, after going back to H&E
                self.results.remove(role)
                self.wanted.pop(role, None)
        if not self._is_in_view:
            self._bring_into_view()
        self.changed.emit()

    def _bring_into_view(self) -> None:
        self._is_in_view = True
        if self.shown not in (*self.results.layers, None, "comparison"):
            self.shown = "RoIs" if self.rois is not None else None
        shown = self.shown
        self.results.show_only(shown)
        with_rois = shown in _UNDER_THE_ROIS and not (
            shown == "comparison" and self.scoreboard.other
        )
        for role, layer in self.results.layers.items():
            if role in ("RoIs", "hints", "measures", "sweep"):
                set_visible(layer, shown == "sweep" if role == "sweep" else with_rois)
        if shown != "sweep":  # its sliders would stay
            self.results.remove("sweep")
        if with_rois and self.rois and self._viewer.layers.selection.active in self.source.layers:
            self.results.select("RoIs")
        self.changed.emit()

    def _add_marked(self) -> bool:
        """Add the wanted layers that can be painted on, if the case has what they show."""
        case, depth = self.case, len(self.source.plane)
        roles = [role for role in MARKED if role in self.wanted and role not in self.results.layers]
        roles = [role for role in roles if role != "tissue" or case.found is not None]
        for role in roles if case.proposal is not None else ():
            make = partial(MarkedLabels, case, MARKED[role], self._jobs, depth, opacity=1)
            layer = self.results.add(role, case.grid, make)
            layer.is_suspect = False  # it was napari that refreshed it
            self._attach(role, layer)
        return bool(roles)

    def _attach(self, role: str, layer: MarkedLabels) -> None:
        layer.redrawn.connect(lambda: self._redrawn(role))
        if role == "RoIs":
            self.review.attach(layer)
        if role != "hints" or self.case.state.marks["hints"]:
            layer.mirror()
        self.changed.emit()

    def _redrawn(self, role: str) -> None:
        case, layer = self.case, self.results.layers[role]
        self.results.place(role, case.grid.resized(layer.labels.shape))
        if role == "RoIs":
            labels = np.arange(1, layer.drawing.regions + 1)
            record = describe_run(case.params, case.mpp, case.model)
            name_regions(layer, labels, layer.drawing.meaning(labels), case.legend, record)
            self.scoreboard.update()

    def _show_measurements(self) -> None:
        if self.rois is not None and self.scoreboard.measurements is not None:
            tabulate_regions(self.rois, self.scoreboard.measurements)
        self._draw_measures()

    def _draw_measures(self) -> None:
        if self.case.surface is not None or self.case.margin is not None:
            self.analyse()  # for their lengths
        self.ruler.draw(self.scoreboard.measurements, self.review.region)
        self.changed.emit()

    def _show_comparison(self) -> None:
        comparison = self.scoreboard.comparison
        if comparison is not None and "comparison" in self.wanted:
            picture = views.comparison_picture(comparison.outcomes, comparison.grid)
            set_visible(self.results.put("comparison", picture), self.shown == "comparison")
        elif comparison is None and self.scoreboard.reference is None:
            self.results.remove("comparison")
        self.changed.emit()
