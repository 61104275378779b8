"""One image's measurements and its comparison with ground truth, kept right as the user edits."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from napari.layers import Layer
from psygnal import Signal

from stainsight.core.arrays import Array
from stainsight.core.cache import StageCache
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.evaluation.comparison import Comparison
from stainsight.evaluation.measurements import Measurements, measure
from stainsight.evaluation.scores import Agreement, ClassScores, RocCurve
from stainsight.evaluation.truth import Truth
from stainsight.napari.jobs import Jobs
from stainsight.project.case import Case
from stainsight.project.state import CaseState
from stainsight.regions.choice import ClassChoice


@dataclass(eq=False)
class Selection:
    """What the user has picked for one image. A source is a layer, a path, or "" for none."""

    truth: Layer | Path | str | None = None  # None leaves it to the default
    other: Layer | Path | str = ""
    files: list[Path] = field(default_factory=list)
    is_live: bool = False  # whether Compare has been pressed
    _choice: tuple[Layer | Path | str, ClassChoice | None] = ("", None)

    def choose(self, truth: Layer | Path | str, choice: ClassChoice) -> None:
        """Say which labels of a truth count."""
        self.truth, self._choice = truth, (truth, choice)

    def choice_for(self, truth: Layer | Path | str) -> ClassChoice | None:
        """The labels that were chosen, if it was for this truth."""
        return self._choice[1] if self._choice[0] == truth else None


@dataclass(frozen=True, eq=False)
class Scorecard:
    """The corrected result or the other outlines, and the result before any edit."""

    corrected: Agreement
    outcomes: Array
    grid: Grid
    proposal: Agreement | None = None
    roc: RocCurve | None = None

    @property
    def classes(self) -> ClassScores | None:
        """Each class's scores, if there are several."""
        scores = self.corrected.classes
        return scores if scores is not None and len(scores.classes) > 1 else None


class Scoreboard:
    """Measures the case, and compares it or `other` outlines with `reference`, on workers."""

    measured = Signal()
    compared = Signal()

    def __init__(self, case: Case, jobs: Jobs) -> None:
        self._case, self._jobs = case, jobs
        self._cache = StageCache()
        self.reference: Truth | None = None
        self.other: Truth | None = None
        self.measurements: Measurements | None = None
        self.comparison: Scorecard | None = None

    def ask(self, truth: Truth | None, other: Truth | None = None) -> None:
        """Compare something else, or nothing."""
        self.reference, self.other = truth, other
        self._start_comparing()

    def withdraw(self) -> None:
        """Stop answering the question, since another is on its way."""
        self.reference = self.other = None
        self._jobs.cancel(lambda key: key == (self._case, "compare"))

    def update(self) -> None:
        """Follow the corrected result. Stored RoIs have no maps to measure yet."""
        case, state = self._case, self._case.state
        if self.other is None:
            self._start_comparing()
        if (found := case.found) is None:
            self._jobs.cancel(lambda key: key == (case, "measure"))
            self._measured(None)
            return
        surface, margin = case.surface, case.margin
        self._jobs.start(
            (case, "measure"),
            lambda _: measure(state.found or found, surface=surface, margin=margin),
            self._measured,
        )

    def _start_comparing(self) -> None:
        case, truth, other = self._case, self.reference, self.other
        state = case.state
        if truth is None or (other is None and state.proposed is None):
            self._jobs.cancel(lambda key: key == (case, "compare"))
            self._compared(None)
            return

        def work(_: object) -> Scorecard:
            try:
                if other is not None:
                    return _compare_outlines(other, truth, case.grid)
                return self._compare_result(state, truth)
            except StainsightError:
                self._jobs.post(partial(self._give_up, truth))
                raise

        self._jobs.start((case, "compare"), work, self._compared)

    def _give_up(self, truth: Truth) -> None:
        """So that a fault is reported once, and not after every stroke, and no old score stays."""
        if self.reference is truth:
            self.reference = self.other = None
            self._compared(None)

    def _compare_result(self, state: CaseState, truth: Truth) -> Scorecard:
        cached, grid = self._cache.get, self._case.grid.resized(state.shape)
        cached("check", (truth,), truth.check)

        def match(class_map: Array) -> Comparison:
            result = Truth(
                class_map,
                result_classes=state.legend.names,
                searched=state.searched,
                reported=state.legend.reported,
            )
            return Comparison.of(result, truth, grid)

        def as_proposed() -> tuple[Comparison, Agreement]:
            pair = match(state.proposal)
            return pair, pair.agreement()

        pair, before = cached("proposal", (state.proposed, state.legend, truth), as_proposed)
        roc = None
        if (found := state.found_as_proposed) is not None and len(found.sought) == 1:
            inputs = (found.working_score, found.params.threshold, truth)
            roc = cached("roc", inputs, partial(pair.roc, found))
        if state.class_map is state.proposal:
            return Scorecard(before, pair.outcomes(), grid, before, roc)
        pair = match(state.class_map)
        return Scorecard(pair.agreement(), pair.outcomes(), grid, before, roc)

    def _compared(self, comparison: Scorecard | None) -> None:
        self.comparison = comparison
        self.compared.emit()

    def _measured(self, measurements: Measurements | None) -> None:
        self.measurements = measurements
        self.measured.emit()


def _compare_outlines(other: Truth, truth: Truth, grid: Grid) -> Scorecard:
    first, second = truth.choice.for_sides([other.outlines], [truth.outlines])
    pair = Comparison.of(replace(other, choice=first), replace(truth, choice=second), grid)
    return Scorecard(pair.agreement(), pair.outcomes(), grid)
