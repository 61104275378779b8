"""One image's measurements and its comparison with ground truth, kept right as the user edits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from psygnal import Signal

from stainsight.core.arrays import Array
from stainsight.core.cache import StageCache
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.evaluation.agreement import Agreement, Pair, Side, matched
from stainsight.evaluation.class_scores import ClassScores
from stainsight.evaluation.measurements import Measurements, measure
from stainsight.evaluation.scores import RocCurve, count_roc
from stainsight.napari.jobs import Jobs
from stainsight.napari.layer_truth import Outlined
from stainsight.project.case import Case
from stainsight.regions.choice import ClassChoice


@dataclass(eq=False)
class Selection:
    """What the user has picked for one image. A source is a layer, a path, or "" for none."""

    truth: Any = None  # None leaves it to the default
    other: Any = ""
    files: list[Path] = field(default_factory=list)
    is_live: bool = False  # whether Compare has been pressed
    _choice: tuple[Any, ClassChoice | None] = ("", None)

    def choose(self, truth: Any, choice: ClassChoice) -> None:
        """Say which labels of a truth count."""
        self.truth, self._choice = truth, (truth, choice)

    def choice_for(self, truth: Any) -> ClassChoice | None:
        """The labels that were chosen, if it was for this truth."""
        return self._choice[1] if self._choice[0] == truth else None


@dataclass(frozen=True, eq=False)
class Question:
    """What is compared: the truth, with other outlines or else with the case's result."""

    truth: Outlined
    choice: ClassChoice
    other: Outlined | None = None


@dataclass(frozen=True, eq=False)
class Comparison:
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
    """Measures the case, and answers `question`, on workers."""

    measured = Signal()
    compared = Signal()

    def __init__(self, case: Case, jobs: Jobs) -> None:
        self._case, self._jobs = case, jobs
        self._cache = StageCache()
        self.question: Question | None = None
        self.measurements: Measurements | None = None
        self.comparison: Comparison | None = None

    @property
    def truth(self) -> Callable[[Grid], Array] | None:
        """For a worker: the truth as marks on a grid, numbered as the case's classes are."""
        if (question := self.question) is None:
            return None
        return partial(self._truth_marks, question, self._case.classes)

    def ask(self, question: Question | None) -> None:
        """Compare something else, or nothing."""
        self.question = question
        self._start_comparing()

    def withdraw(self) -> None:
        """Stop answering the question, since another is on its way."""
        self.question = None
        self._jobs.cancel(lambda key: key == (self._case, "compare"))

    def update(self) -> None:
        """Follow the corrected result. Stored RoIs have no maps to measure yet."""
        case, state = self._case, self._case.state
        if self.question is None or self.question.other is None:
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
        case, question, corrected = self._case, self.question, self._case.corrected
        if question is None or (question.other is None and corrected is None):
            self._jobs.cancel(lambda key: key == (case, "compare"))
            self._compared(None)
            return

        def work(_: object) -> Comparison:
            try:
                if question.other is not None:
                    return _compare_outlines(question.other, question, case.grid)
                assert corrected is not None
                return self._compare_result(corrected, question)
            except StainsightError:
                self._jobs.post(partial(self._give_up, question))
                raise

        self._jobs.start((case, "compare"), work, self._compared)

    def _give_up(self, question: Question) -> None:
        """So that a fault is reported once, and not after every stroke, and no old score stays."""
        if self.question is question:
            self.question = None
            self._compared(None)

    def _compare_result(self, corrected: Corrected, question: Question) -> Comparison:
        proposal, cached = corrected.proposal, self._cache.get
        grid = self._case.grid.resized(proposal.class_map.shape)
        truth = cached("truth", (question, grid), lambda: _checked_truth(question, grid))

        def as_proposed() -> tuple[Pair, Agreement]:
            pair = _pair(proposal.class_map, proposal, truth, grid)
            return pair, pair.agreement()

        pair, before = cached("proposal", (proposal, truth), as_proposed)
        roc = None
        if (found := proposal.found) is not None and len(proposal.legend) == 1:
            inputs = (found.working_score, found.params.threshold, truth)
            roc = cached("roc", inputs, partial(count_roc, found, pair.second))
        if not corrected.edits:
            return Comparison(before, pair.outcomes(), grid, before, roc)
        pair = _pair(corrected.class_map, proposal, truth, grid)
        return Comparison(pair.agreement(), pair.outcomes(), grid, before, roc)

    def _truth_marks(self, question: Question, classes: tuple[str, ...], grid: Grid) -> Array:
        truth = _checked_truth(question, grid)
        return truth.marks.clip(max=1) if len(classes) == 1 else truth.renumbered(classes)

    def _compared(self, comparison: Comparison | None) -> None:
        self.comparison = comparison
        self.compared.emit()

    def _measured(self, measurements: Measurements | None) -> None:
        self.measurements = measurements
        self.measured.emit()


def _checked_truth(question: Question, grid: Grid) -> Side:
    question.truth.check(question.choice)
    return question.truth.side(question.choice, grid)


def _pair(class_map: Array, proposal: Proposal, truth: Side, grid: Grid) -> Pair:
    ours = Side.of(class_map, [own.name for own in proposal.legend], proposal.searched, grid)
    return matched(ours, truth, grid, narrow=True)


def _compare_outlines(other: Outlined, question: Question, grid: Grid) -> Comparison:
    truth = question.truth
    first, second = question.choice.for_sides([other.content], [truth.content])
    pair = matched(other.side(first, grid), truth.side(second, grid), grid, narrow=False)
    return Comparison(pair.agreement(), pair.outcomes(), grid)
