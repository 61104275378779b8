"""Choosing this image's ground truth, and seeing how well the outlines agree with it."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import ComboBox

from stainsight.core.errors import StainsightError
from stainsight.evaluation.figures import plot_roc
from stainsight.evaluation.scores import RocCurve
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.panels.controls import (
    Fold,
    Note,
    Table,
    button,
    chooser,
    labelled,
    offer,
    row,
    show,
)
from stainsight.napari.panels.dialogs import OUTLINE_FILES
from stainsight.napari.panels.panel import Panel
from stainsight.napari.panels.plots import Plot
from stainsight.napari.panels.truth_choice import TruthChoice
from stainsight.napari.scoreboard import Side
from stainsight.napari.session import Session

_A_FILE = "A file…"


class ComparePanel(Panel):
    """What is chosen here is kept with the image, so it never passes to the next."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._plotted: RocCurve | None = None
        self._problem = ""
        self.run = button("Compare with", "Show the hits, false alarms and misses.", self._compare)
        self.truth = chooser("", "The ground truth: a mask, shapes or a file.", self._pick_truth)
        self.other = chooser(
            "Score", "The outlines to score, such as a second rater's.", self._pick_other
        )
        self.problem, self.scores = Note(), Table()
        self.details = Table("The proposal is the result before your edits.")
        self.counting = TruthChoice(self._pick_labels)
        self.plot = Plot(session.viewer, "The ROC curve of the score, with the threshold marked.")
        self._sides = Fold("What is compared", labelled(self.other), self.counting)
        self._more = Fold("All scores", self.details, self.plot)
        self.add(row(self.run, self.truth), self.problem, self.scores, self._sides, self._more)

    def redraw(self) -> None:
        image = self.session.current
        board = image.scoreboard if image else None
        comparison, problem = (board.comparison, board.problem) if board else (None, "")
        self._list_sides(image)
        if image is not None and board is not None:
            classes = image.case.classes if board.other is None else ()
            self.counting.list_labels(board.labels, classes, board.choice)
        if problem and problem != self._problem:
            self._sides.expand()
        self._problem = problem
        self.problem.setText(problem)
        self.scores.setText(comparison.headline() if comparison else "")
        self.details.setText(comparison.details() if comparison else "")
        for part, is_wanted in (
            (self.problem, problem),
            (self.scores, comparison),
            (self._more, comparison),
        ):
            show(part, is_wanted)
        if (roc := comparison.roc if comparison else None) is not self._plotted:
            self._plotted = roc
            self.plot.show_drawing(None if roc is None else lambda axes, _: plot_roc(roc, axes))

    def _list_sides(self, image: CaseLayers | None) -> None:
        """Until a truth is picked, the likeliest is offered."""
        sides: list[tuple[str, object]] = []
        truth = other = None
        if image is not None:
            owners, layers = self.session.images.owners, self.session.viewer.layers
            truth, other, known = image.scoreboard.truth, image.scoreboard.other, image.case.truth
            files = [
                side for side in (known and known.path, truth, other) if isinstance(side, Path)
            ]
            sides = [(path.name, path) for path in dict.fromkeys(files)]
            sides += owners.choices(layers, image.source)
            likely = [
                layer
                for layer in owners.truth_for(layers, image.source)
                if layer is not image.search
            ]
            if truth is None and likely and not image.scoreboard.is_picked:
                truth = likely[0]
        offer(
            self.truth,
            [("no truth", ""), *sides, (_A_FILE, _A_FILE)],
            "" if truth is None else truth,
        )
        offer(
            self.other,
            [("the RoIs", ""), *sides, (_A_FILE, _A_FILE)],
            "" if other is None else other,
        )

    def _pick(self, box: ComboBox, pick: Callable[[Side | None], None]) -> None:
        if box.value != _A_FILE:
            pick(None if box.value == "" else box.value)
        elif path := self.ask.file(
            "A mask, or QuPath, ASAP, ImageScope, HALO or ImageJ outlines", OUTLINE_FILES
        ):
            pick(path)
        self.session.announce()

    def _pick_truth(self) -> None:
        self._pick(self.truth, self.session.require().scoreboard.pick)

    def _pick_other(self) -> None:
        self._pick(self.other, self.session.require().scoreboard.pick_other)

    def _pick_labels(self) -> None:
        board = self.session.require().scoreboard
        board.pick(board.truth, self.counting.choice)

    def _compare(self) -> None:
        image = self.session.require()
        if self.truth.value == "":
            raise StainsightError("This image has no ground truth. Choose a file, or draw shapes.")
        image.scoreboard.pick(self.truth.value)
        image.show("comparison")
