"""Analysing a case's state. A `Run` shares nothing that changes, so any thread may use it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stainsight.analysis.analysis import Analysis
from stainsight.analysis.found import Found
from stainsight.analysis.patching import patched
from stainsight.analysis.wand import Wand
from stainsight.core.arrays import Array, read_only
from stainsight.core.cache import Progress
from stainsight.core.grid import Window, resample_labels
from stainsight.project.case_image import CaseImage
from stainsight.project.state import CaseState, Proposal
from stainsight.regions.labels import remove_specks
from stainsight.stains.result import Stains


@dataclass(frozen=True, eq=False)
class Run:
    """A state, and its image."""

    state: CaseState
    image: CaseImage

    def analysis(self) -> Analysis:
        return self.image.analysis(self.state.mpp)

    def stains(self) -> Stains:
        """Separate the stains."""
        return self.analysis().separate(self.state.params.stains)

    def propose(self, progress: Progress | None = None) -> Proposal:
        """Find the RoIs. Unless the search area confines them, the earlier ones stay around it."""
        state = self.state
        found = self._find(state.area, progress)
        proposal = Proposal(
            state.legend.to_ids(np.asarray(found.class_map)),
            found.sought,
            found.least_pixels,
            state.inputs,
            found.searched,
            found.stains.params,
            found,
            state.confined,
        )
        if state.area is None or state.confined or state.proposed is None:
            return proposal
        return _lay_over(proposal, state.proposed)

    def explain(self, progress: Progress | None = None) -> Proposal:
        """Give the stored proposal, as it is, the maps that measuring needs."""
        proposal = self.state.proposed
        assert proposal is not None
        if proposal.found is not None:
            return proposal
        found = self._find(proposal.searched, progress)
        class_ids = read_only(resample_labels(proposal.class_ids, found.grid.shape))
        least = proposal.least_pixels * class_ids.size / proposal.class_ids.size
        return replace(proposal, class_ids=class_ids, least_pixels=least, found=found)

    def settle(self, progress: Progress | None = None) -> CaseState:
        """Bring the proposal up to date with the settings and marks, if it is behind."""
        state = self.state
        return state.with_proposal(self.propose(progress)) if state.is_outdated else state

    def result(self, progress: Progress | None = None) -> Found:
        """The corrected result with its maps, which depends on the state and on nothing else."""
        state = self.settle(progress)
        if state.area is not None and not state.confined:  # its maps are pieced from several runs
            state = state.without_maps()
        proposal = replace(self, state=state).explain(progress)
        found = (state if proposal is state.proposed else state.update(proposed=proposal)).found
        assert found is not None
        return found

    def preview(self, window: Window, progress: Progress | None = None) -> Proposal | None:
        """Renew one window of the proposal. It is None if that lies on another grid."""
        analysis, state, earlier = self.analysis(), self.state, self.state.proposed
        if earlier is None or earlier.class_ids.shape != analysis.grid.shape:
            return None
        options = self.options(state.area)
        part = analysis.preview(window, state.params, state.model, **options, progress=progress)
        class_ids, within = earlier.class_ids.copy(), options["within"]
        searched = True if within is None else within[window]
        np.copyto(class_ids[window], state.legend.to_ids(part), where=searched)
        return replace(earlier, class_ids=read_only(class_ids), inputs=None)

    def wand(self, point: tuple[int, int], progress: Progress | None = None) -> Wand:
        """Find the nest or gland at a (row, column) of the result. It looks only near there."""
        analysis, state = self.analysis(), self.state
        edits = state.marks["tissue_edits"]
        return analysis.wand(
            point,
            state.params,
            state.model,
            shape=None if state.proposed is None else state.proposed.class_ids.shape,
            tissue_edits=edits.on(analysis.grid.shape) if edits else None,
            progress=progress,
        )

    def options(self, area: Array | None) -> dict[str, Any]:
        """The arguments of `Analysis.find` that follow the model."""
        state, shape = self.state, self.analysis().grid.shape
        tissue_edits = state.marks["tissue_edits"]
        return {
            "hints": self.teaching(with_edits=state.learning),
            "classes": state.legend,
            "tissue_edits": tissue_edits.on(shape) if tissue_edits else None,
            "within": None if area is None else resample_labels(area, shape),
        }

    def teaching(self, *, with_edits: bool) -> Array | None:
        """The hints by class number, under the edits if those are wanted."""
        state, shape = self.state, self.analysis().grid.shape
        hints = state.marks_on("hints", shape) if state.marks["hints"] else None
        if not (with_edits and state.marks["edits"]):
            return hints
        edits = state.marks_on("edits", shape)
        return edits if hints is None else np.where(edits != 0, edits, hints)

    def _find(self, area: Array | None, progress: Progress | None) -> Found:
        state, options = self.state, self.options(area)
        return self.analysis().find(state.params, state.model, **options, progress=progress)


def _lay_over(part: Proposal, earlier: Proposal) -> Proposal:
    """A proposal for part of the image, with an earlier one around it."""
    assert part.found is not None and part.searched is not None
    shape = part.class_ids.shape
    class_ids = np.where(part.searched, part.class_ids, resample_labels(earlier.class_ids, shape))
    hints = [] if part.found.hints is None else [part.found.hints]
    remove_specks(class_ids, part.least_pixels, hints, cut=part.searched)
    searched = None
    if earlier.searched is not None:
        searched = part.searched | resample_labels(earlier.searched, shape)
    return replace(
        part,
        class_ids=read_only(class_ids),
        sought=part.sought | earlier.sought,
        searched=searched,
        found=earlier.found and patched(part.found, earlier.found),
    )
