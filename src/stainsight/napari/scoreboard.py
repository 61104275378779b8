"""One image's measurements and its comparison with ground truth, kept right as the user edits."""

from collections.abc import Callable
from dataclasses import dataclass

from psygnal import Signal

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.cache import StageCache
from stainsight.core.grid import Grid
from stainsight.evaluation import scores
from stainsight.evaluation.measurements import Measurements, measure
from stainsight.napari.jobs import Jobs
from stainsight.regions.labels import label_regions
from stainsight.workflows.case import Case

Verdict = tuple[scores.Scores, scores.RegionCounts]


@dataclass(frozen=True)
class Comparison:
    """The proposal and the corrected result, side by side."""

    proposal: Verdict
    corrected: Verdict
    roc: scores.RocCurve
    outcomes: Array
    grid: Grid


class Scoreboard:
    """`truth` gives signed marks on a grid; it is called on a worker, once for each change."""

    measured = Signal()
    compared = Signal()

    def __init__(self, case: Case, jobs: Jobs) -> None:
        self._case, self._jobs = case, jobs
        self._cache = StageCache()
        self.truth: Callable[[Grid], Array] | None = None
        self.measurements: Measurements | None = None
        self.comparison: Comparison | None = None

    def update(self) -> None:
        """Measure and compare the corrected result. Stored RoIs have no maps to measure yet."""
        case, truth, corrected = self._case, self.truth, self._case.corrected
        if corrected is None or (found := case.found) is None:
            self._jobs.cancel(lambda key: key in ((case, "compare"), (case, "measure")))
            self._compared(None)
            self._measured(None)
            return
        if truth is not None:
            self._jobs.start(
                (case, "compare"),
                lambda _: self._compare(found, corrected.labels, truth),
                self._compared,
            )
        self._jobs.start(
            (case, "measure"), lambda _: measure(corrected.found or found), self._measured
        )

    def _compare(self, found: Found, labels: Array, truth: Callable[[Grid], Array]) -> Comparison:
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
            cached("proposal", (found.class_map, marks), lambda: verdict(found.labels)),
            verdict(labels),
            cached("roc", (found.working_score, marks), lambda: scores.count_roc(found, marks)),
            scores.outcomes(labels > 0, marks),
            found.grid,
        )

    def _compared(self, comparison: Comparison | None) -> None:
        self.comparison = comparison
        self.compared.emit()

    def _measured(self, measurements: Measurements | None) -> None:
        self.measurements = measurements
        self.measured.emit()
