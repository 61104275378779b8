"""What a case hands to another thread: a run's inputs, and the result as it stands."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from stainsight.analysis.analysis import Analysis
from stainsight.analysis.found import Found
from stainsight.analysis.patching import patched
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array, read_only
from stainsight.core.cache import Progress
from stainsight.core.grid import Window, resample_labels
from stainsight.recognition.model import Model
from stainsight.regions.labels import label_regions, overridden
from stainsight.regions.marks import flattened
from stainsight.regions.renumbering import Legend, joined, renumbered

Sheets = tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class Proposal:
    """RoIs before any edit. One that was read from a file has no `found`."""

    class_map: Array = field(repr=False)
    legend: Legend
    searched: Array | None = field(default=None, repr=False)  # None is the whole image
    found: Found | None = None
    mpp: float | None = None  # the case's, when `found` was made

    def on(self, legend: Legend, numbers: list[int]) -> "Proposal":
        """The same with other classes, in which each class k has become `numbers[k - 1]`."""
        return self.with_classes(renumbered(self.class_map, numbers), legend)

    def with_classes(self, class_map: Array, legend: Legend) -> "Proposal":
        """Other regions over the same maps."""
        if class_map is self.class_map and legend == self.legend:
            return self
        found = self.found and self.found.with_class_map(class_map, legend)
        return replace(self, class_map=read_only(class_map), legend=legend, found=found)


@dataclass(frozen=True, eq=False)
class Corrected:
    """A proposal under the user's edits. Its arrays are read-only, and made on first use."""

    proposal: Proposal
    edits: Sheets = field(repr=False)

    @cached_property
    def class_map(self) -> Array:
        proposed = self.proposal.class_map
        if not self.edits:
            return proposed
        return read_only(overridden(proposed, flattened(self.edits, proposed.shape)))

    @cached_property
    def labels(self) -> Array:
        return self.found.labels if self.found else read_only(label_regions(self.class_map))

    @cached_property
    def found(self) -> Found | None:
        """The corrected RoIs with the maps behind them, once there has been a run."""
        found = self.proposal.found
        if found is None or not self.edits:
            return found
        return found.with_class_map(self.class_map)


@dataclass(frozen=True, eq=False)
class Run:
    """A case's inputs at one moment. Calling it gives a `Proposal`, on any thread."""

    analysis_at: Callable[[float | None], Analysis]
    mpp: float | None
    params: RoiParams
    model: Model | None
    legend: Legend  # empty if the user has chosen no classes, so that the model's take their place
    hints: Sheets
    edits: Sheets
    learning: bool
    tissue_edits: Sheets
    area: Array | None
    confined: bool  # whether the RoIs outside `area` are dropped
    earlier: Proposal | None

    def analysis(self) -> Analysis:
        return self.analysis_at(self.mpp)

    def __call__(self, progress: Progress | None = None) -> Proposal:
        found = self._find(self.area, progress)
        proposal = Proposal(found.class_map, found.legend, found.searched, found, self.mpp)
        proposal = proposal.on(*joined(self.legend, found.legend))
        if self.area is None or self.confined or self.earlier is None:
            return proposal
        return _over(proposal, self.earlier)

    def explain(self, proposal: Proposal, progress: Progress | None = None) -> Proposal:
        """A stored proposal as it is, with the maps that measuring and exporting need."""
        if proposal.found is not None and proposal.mpp == self.mpp:
            return proposal
        found = self._find(proposal.searched, progress)
        class_map = read_only(resample_labels(proposal.class_map, found.grid.shape))
        found = found.with_class_map(class_map, proposal.legend)
        return replace(proposal, class_map=class_map, found=found, mpp=self.mpp)

    def result(self, proposal: Proposal | None, progress: Progress | None = None) -> Found:
        """A proposal, or else a new one, under the edits and with its maps."""
        explained = self.explain(proposal or self(progress), progress)
        found = Corrected(explained, self.edits).found
        assert found is not None
        return found

    def preview(self, window: Window, progress: Progress | None = None) -> Proposal | None:
        """The earlier proposal with one window renewed, or None if that lies on another grid."""
        analysis, earlier = self.analysis(), self.earlier
        if earlier is None or earlier.class_map.shape != analysis.grid.shape:
            return None
        options = self.options(analysis, self.area)
        part = analysis.preview(window, self.params, self.model, **options, progress=progress)
        legend, numbers = joined(earlier.legend, options["classes"])
        if legend != earlier.legend:
            return None
        class_map, within = earlier.class_map.copy(), options["within"]
        searched = True if within is None else within[window]
        np.copyto(class_map[window], renumbered(part, numbers), where=searched)
        return earlier.with_classes(class_map, legend)

    def options(self, analysis: Analysis, area: Array | None) -> dict[str, Any]:
        """The arguments of `Analysis.find` that follow the model."""
        shape, model = analysis.grid.shape, self.model
        classes, numbers = joined(model.legend if model else (), self.legend)
        hints = self.taught(shape, with_edits=self.learning)
        return {
            "hints": None if hints is None else renumbered(hints, numbers),
            "classes": classes,
            "tissue_edits": flattened(self.tissue_edits, shape) if self.tissue_edits else None,
            "within": None if area is None else resample_labels(area, shape),
        }

    def taught(self, shape: tuple[int, int], *, with_edits: bool) -> Array | None:
        """The hints, under the edits if those are wanted."""
        kinds = [own for own in (self.hints, self.edits if with_edits else ()) if own]
        return flattened([flattened(own, shape) for own in kinds], shape) if kinds else None

    def _find(self, area: Array | None, progress: Progress | None) -> Found:
        analysis = self.analysis()
        options = self.options(analysis, area)
        return analysis.find(self.params, self.model, **options, progress=progress)


def _over(part: Proposal, earlier: Proposal) -> Proposal:
    """A proposal for part of the image, with an earlier one around it."""
    assert part.found is not None and part.searched is not None
    shape = part.class_map.shape
    legend, numbers = joined(part.legend, earlier.legend)
    around = renumbered(resample_labels(earlier.class_map, shape), numbers)
    class_map = read_only(np.where(part.searched, part.class_map, around))
    searched = None
    if earlier.searched is not None:
        searched = part.searched | resample_labels(earlier.searched, shape)
    found = earlier.found and patched(part.found, earlier.found)
    found = found and found.with_class_map(class_map, legend)
    return Proposal(class_map, legend, searched, found, part.mpp)
