"""One image's measurements and its comparison with ground truth, kept right as the user edits."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

from napari import Viewer
from napari.layers import Layer
from napari.utils.events import Event
from psygnal import Signal

from stainsight.core.arrays import Array
from stainsight.core.cache import StageCache
from stainsight.core.errors import StainsightError
from stainsight.evaluation.comparison import Comparison
from stainsight.evaluation.measurements import Measurements, measure
from stainsight.evaluation.scores import Agreement
from stainsight.evaluation.truth import Truth
from stainsight.napari.jobs import Jobs
from stainsight.napari.layer_truth import follow_edits, read_side
from stainsight.napari.scorecard import Scorecard, compare_sides
from stainsight.napari.source import Source
from stainsight.project.case import Case
from stainsight.project.state import CaseState, TruthFile
from stainsight.regions.choice import BACKGROUND, ClassChoice, class_keys
from stainsight.regions.classes import Legend

Side: TypeAlias = Layer | Path


class Scoreboard:
    """Measures the case, and compares it or `other` outlines with `truth`, on workers."""

    measured = Signal()
    compared = Signal()

    def __init__(self, case: Case, source: Source, viewer: Viewer, jobs: Jobs) -> None:
        self._case, self._source, self._viewer, self._jobs = case, source, viewer, jobs
        self._cache = StageCache()
        self.measurements: Measurements | None = None
        self.other: Side | None = None
        self.labels: list[str] = []  # those that the truth holds
        self.choice = ClassChoice()  # which of them count
        self.reference: Truth | None = None  # the truth as it was last read, with that choice
        self.comparison: Scorecard | None = None
        self.problem = ""  # why there is none
        self._picked: tuple[Side | None, ClassChoice | None] | None = None
        self._other: Truth | None = None
        viewer.layers.events.removed.connect(self._layer_removed)
        self.read_truth()

    @property
    def truth(self) -> Side | None:
        """What the user picked, or else the file that the case names."""
        if self._picked is not None:
            return self._picked[0]
        return self._case.truth.path if self._case.truth else None

    @property
    def is_picked(self) -> bool:
        """Whether the user has said what the truth is, or that there is none."""
        return self._picked is not None

    def pick(self, truth: Side | None, choice: ClassChoice | None = None) -> None:
        """Compare with this from now on. With no `choice`, an earlier one for it holds."""
        if choice is None and self._picked is not None and self._picked[0] == truth:
            choice = self._picked[1]
        self._picked = truth, choice
        self.read_truth()

    def pick_other(self, other: Side | None) -> None:
        """Score these outlines, or with None the RoIs."""
        self.other = other
        self.read_truth()

    def read_truth(self) -> None:
        """Read both sides as they are now, and compare them."""
        self._jobs.cancel(lambda key: key in ((self._case, "truth"), (self._case, "compare")))
        if (side := self.truth) is None:
            self.labels = []
            self._give_up("")
            return
        try:
            truth, other = self._copy(side), None if self.other is None else self._copy(self.other)
        except StainsightError as error:
            self._give_up(str(error))
            return

        def list_labels(_: object) -> list[str]:
            with suppress(StainsightError):  # comparing will say what is wrong with it
                return class_keys(truth.outlines)
            return []

        self._jobs.start((self._case, "truth"), list_labels, partial(self._ask, side, truth, other))

    def update(self) -> None:
        """Follow the corrected result. Stored RoIs have no maps to measure yet."""
        case, state = self._case, self._case.state
        if self.other is None and not self._jobs.is_running((case, "truth")):
            self._start_comparing()
        if (found := case.found) is None:
            self._jobs.cancel(lambda key: key == (case, "measure"))
            self._measured(None)
            return
        self._jobs.start(
            (case, "measure"),
            lambda _: measure(state.found or found, surface=state.surface, margin=state.margin),
            self._measured,
        )

    def close(self) -> None:
        """Stop following the layers."""
        self._viewer.layers.events.removed.disconnect(self._layer_removed)
        self._picked, self.other = (None, None), None

    def _copy(self, side: Side) -> Truth:
        if not isinstance(side, Path):
            follow_edits(side, self._layer_edited)
        return read_side(side, self._case, self._source, self._viewer)

    def _layer_edited(self, event: Event) -> None:
        if event.source in (self.truth, self.other):
            self._jobs.later((self._case, "edited"), self.read_truth)

    def _layer_removed(self, event: Event) -> None:
        if event.value is self.other:
            self.pick_other(None)
        if event.value is self.truth:
            self._picked = None
            self.read_truth()

    def _ask(self, side: Side, truth: Truth, other: Truth | None, labels: list[str]) -> None:
        case, known = self._case, self._case.truth
        stored = known.choice if known and known.path == side else ClassChoice()
        choice = (self._picked and self._picked[1]) or stored
        by_class = other is None and len(case.legend) > 1
        self.labels, self.choice = (
            labels,
            _by_class(choice, labels, case.legend) if by_class else choice,
        )
        if by_class and self.choice.roi is None and len(set(labels) - set(BACKGROUND)) > 1:
            self._give_up("Say which class each label of the truth stands for.")
            return
        if isinstance(side, Path) and other is None and known != TruthFile(side, choice):
            with case.changed.blocked():  # or it would be read again
                case.truth = TruthFile(side, choice)
        self.reference, self._other = replace(truth, choice=self.choice), other
        self._start_comparing()

    def _start_comparing(self) -> None:
        state, truth, other, grid = self._case.state, self.reference, self._other, self._case.grid
        if truth is None:
            return

        def work(_: object) -> Scorecard | str:
            try:
                if other is not None:
                    return compare_sides(other, truth, grid)
                return self._compare_result(state, truth) if state.proposed else ""
            except StainsightError as error:
                return str(error)

        self._jobs.start((self._case, "compare"), work, self._compared)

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

    def _give_up(self, problem: str) -> None:
        self.reference, self.comparison, self.problem = None, None, problem
        self.compared.emit()

    def _compared(self, outcome: Scorecard | str) -> None:
        if isinstance(outcome, str) and outcome:
            self._give_up(outcome)
        else:
            self.comparison, self.problem = outcome or None, ""
            self.compared.emit()

    def _measured(self, measurements: Measurements | None) -> None:
        self.measurements = measurements
        self.measured.emit()


def _by_class(choice: ClassChoice, labels: list[str], legend: Legend) -> ClassChoice:
    """Give each label of a truth one of several classes. Unless told, that of its own name."""
    given = choice.roi if isinstance(choice.roi, Mapping) else {}
    if not given and choice.listed and len(legend.reported) == 1:
        # Labels that were chosen as one RoI stand for the tumour, unless they name classes.
        tumour = legend.get(legend.reported[0]).name
        given = {key: key if legend.named(key) else tumour for key in choice.listed}
    given = given or {key: key for key in labels}
    named = {key: known.name for key, name in given.items() if (known := legend.named(name))}
    return replace(choice, roi=named or None)
