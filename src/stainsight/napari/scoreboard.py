"""One image's measurements and its comparison with ground truth, kept right as the user edits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from napari.layers import Labels

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.cache import StageCache
from stainsight.core.grid import Grid
from stainsight.evaluation import scores
from stainsight.evaluation.colours import OUTCOME_COLOURS
from stainsight.evaluation.measurements import Measurements, measure
from stainsight.napari.views import Picture, label_colours
from stainsight.regions.labels import label_regions

if TYPE_CHECKING:
    from stainsight.napari.desk import Desk

Verdict = tuple[scores.Scores, scores.RegionCounts]


@dataclass(frozen=True)
class Comparison:
    """The proposal and the corrected result, side by side."""

    proposal: Verdict
    corrected: Verdict
    roc: scores.RocCurve
    outcomes: Array


class Scoreboard:
    """`truth` gives signed marks on a grid; it is called on a worker, once for each change."""

    def __init__(self, desk: "Desk") -> None:
        self._desk = desk
        self._cache = StageCache()
        self.truth: Callable[[Grid], Array] | None = None
        self.measurements: Measurements | None = None
        self.comparison: Comparison | None = None

    def update(self) -> None:
        """Measure and compare what the RoI layer now shows."""
        desk, truth = self._desk, self.truth
        if desk.rois is None or (found := desk.found) is None:
            return
        labels, proposal = desk.rois.labels.copy(), desk.rois.proposal
        assert proposal is not None
        if truth is not None:
            desk.bench.jobs.start(
                (desk, "compare"),
                lambda _: self._compare(found, proposal, labels, truth),
                self._compared,
            )
        desk.bench.jobs.start((desk, "measure"), lambda _: measure(found, labels), self._measured)

    def _compare(
        self, found: Found, proposal: Array, labels: Array, truth: Callable[[Grid], Array]
    ) -> Comparison:
        cached = self._cache.get
        try:
            marks = cached("truth", (truth, found.grid), lambda: truth(found.grid))
        except ValueError:
            if self.truth is truth:  # say so once, not after every stroke
                self.truth = None
            raise
        true_labels = cached("true labels", (marks,), lambda: label_regions(marks > 0))

        def verdict(own: Array) -> Verdict:
            return scores.count_pixels(own > 0, marks), scores.count_regions(
                own, true_labels, marks
            )

        return Comparison(
            cached("proposal", (proposal, marks), lambda: verdict(label_regions(proposal))),
            verdict(labels),
            cached("roc", (found.working_score, marks), lambda: scores.count_roc(found, marks)),
            scores.outcomes(labels > 0, marks),
        )

    def _compared(self, comparison: Comparison) -> None:
        desk = self._desk
        self.comparison = comparison
        desk.bench.compared.emit()
        if "comparison" in desk.wanted and desk.result is not None:
            is_new = "comparison" not in desk.outputs.layers
            style: dict[str, Any] = {"opacity": 0.7}
            if is_new:
                style["colormap"] = label_colours(*OUTCOME_COLOURS.values())
            desk.outputs.put(
                "comparison", Picture(comparison.outcomes, desk.result.grid, (), style, Labels)
            )
            if is_new:
                desk.outputs.show_only(desk.shown)

    def _measured(self, measurements: Measurements) -> None:
        self.measurements = measurements
        if (layer := self._desk.rois) is not None:
            # napari finds a label's row by the column called `index`.
            columns = {name: own for name, own in measurements.regions.items() if name != "label"}
            layer.features = {"index": measurements.regions["label"], **columns}
        self._desk.bench.measured.emit()
