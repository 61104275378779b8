"""Compare the result, or any other outlines, with this image's ground truth, live."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from magicgui.widgets import ComboBox
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QLabel

from stainsight.core.errors import StainsightError
from stainsight.evaluation.colours import OUTCOME_COLOURS, outcome_names
from stainsight.evaluation.figures import plot_roc
from stainsight.evaluation.html_tables import html_table
from stainsight.evaluation.scores import Agreement, ClassScores, RocCurve, percent
from stainsight.evaluation.truth import Truth
from stainsight.napari.desk import Desk
from stainsight.napari.jobs import guarded
from stainsight.napari.layer_truth import copy_truth, file_truth
from stainsight.napari.panels.base import Panel, button, chooser, labelled, offer, row
from stainsight.napari.panels.dialogs import OUTLINE_FILES
from stainsight.napari.panels.plots import Plot
from stainsight.napari.panels.truth_choice import TruthChoice
from stainsight.napari.scoreboard import Scorecard
from stainsight.napari.workbench import Workbench
from stainsight.project.state import TruthFile
from stainsight.regions.choice import ClassChoice, class_keys

_SETTLE_MS = 60
_FILES = "A mask, or QuPath, ASAP, ImageScope, HALO or ImageJ outlines."
# Painting fires `paint`, and undo only `set_data`.
_EDITS = ("paint", "set_data", "data", "features", "scale", "translate", "rotate", "affine")


class ComparePanel(Panel):
    """What is chosen here is kept on the image's desk, so it never passes to the next image."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._read_for: tuple[object, ...] = ()
        self._plotted: RocCurve | None = None
        self.other = chooser("", "The outlines to score, such as a second rater's.", self._choose)
        self.truth = chooser("", "A Labels, Image or Shapes layer, or a file.", self._choose)
        self.open_other = button("File…", _FILES, lambda: self._open(self.other))
        self.open = button("File…", _FILES, lambda: self._open(self.truth))
        self.open.max_width = self.open_other.max_width = 60
        self.counting = TruthChoice(self._choose_labels)
        self.run = button(
            "Compare",
            "Show hits, false alarms and misses, and keep the scores live.",
            self._compare,
            main=True,
        )
        self.scores = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.scores.setToolTip("The proposal is the result before your edits.")
        self.plot = Plot(
            bench.viewer, "The ROC curve of the score, with the current threshold marked."
        )
        self._settled = QTimer(self.native, singleShot=True, interval=_SETTLE_MS)
        self._settled.timeout.connect(guarded(self._read))
        sides = labelled(
            row(self.other, self.open_other, label="Score"),
            row(self.truth, self.open, label="Truth"),
        )
        self.add(sides, self.counting, self.run, self.scores, self.plot)
        self.follow(bench.changed, self._redraw)
        self.follow(bench.compared, self._show_scores)

    def _redraw(self) -> None:
        desk, viewer = self.bench.desk, self.bench.viewer
        options = self.bench.owners.options(viewer.layers, desk.source if desk else None)
        truth, other = None, None
        if desk is not None:
            chosen, known = desk.selection, desk.case.truth
            files = dict.fromkeys([*([known.path] if known else []), *chosen.files])
            options = [*((path.name, path) for path in files), *options]
            values = [value for _, value in options]
            truth = chosen.truth if chosen.truth in values else None
            if truth is None:
                truth = known.path if known else values[len(files)]
            other = chosen.other if chosen.other in values else ""
            if chosen.truth is not None and (truth != chosen.truth or other != chosen.other):
                chosen.truth, chosen.other, chosen.is_live = None, other, False  # a layer is gone
                desk.scoreboard.ask(None)
        offer(self.truth, options, truth)
        offer(self.other, [("the RoIs", ""), *(item for item in options if item[1] != "")], other)
        if (state := (desk, truth, other, desk and desk.case.classes)) != self._read_for:
            before, self._read_for = self._read_for, state
            if state[:2] != before[:2]:
                self.counting.list_labels((), (), ClassChoice())
            if desk is not None and state[:1] == before[:1]:
                desk.scoreboard.withdraw()  # it was asked of other outlines or classes
            self._read()

    def _choose(self) -> None:
        chosen = self.bench.current().selection
        chosen.truth, chosen.other = self.truth.value, self.other.value
        self._redraw()

    def _open(self, side: ComboBox) -> None:
        desk = self.bench.current()
        if path := self.ask.file("Outlines", OUTLINE_FILES):
            desk.selection.files.append(path)
            setattr(desk.selection, "truth" if side is self.truth else "other", path)
            self._read_for = ()
            self._redraw()

    def _choose_labels(self) -> None:
        desk = self.bench.current()
        desk.selection.choose(self.truth.value, self.counting.choice)
        self._read()

    def _compare(self) -> None:
        desk = self.bench.current()
        if self.truth.value == "":
            raise StainsightError("This image has no ground truth. Open a mask, or draw shapes.")
        desk.selection.truth, desk.selection.is_live = self.truth.value, True
        self._read(show=True)

    def _read(self, *, show: bool = False) -> None:
        """Read the chosen outlines, list the truth's labels, and compare if that is under way."""
        desk, source = self.bench.desk, self.truth.value
        if desk is None:
            return
        key = (desk.case, "truth")
        if source == "":
            self.bench.jobs.cancel(lambda running: running == key)
            desk.scoreboard.ask(None)
            return
        live = desk.selection.is_live
        try:
            truth = self._take(desk, source)
            other = None if self.other.value == "" else self._take(desk, self.other.value)
        except StainsightError:
            desk.scoreboard.ask(None)
            if show:
                raise
            return

        def list_labels(_: object) -> list[str]:
            with suppress(StainsightError):  # comparing will say what is wrong with it
                return class_keys(truth.outlines)
            return []

        def listed(keys: list[str]) -> None:
            if desk is self.bench.desk:
                choice = self._show_labels(desk, source, keys, by_class=other is None)
                if live:
                    self._ask(desk, source, replace(truth, choice=choice), other, show=show)

        self.bench.jobs.start(key, list_labels, listed)

    def _show_labels(
        self, desk: Desk, source: Layer | Path, keys: list[str], by_class: bool
    ) -> ClassChoice:
        known = desk.case.truth
        stored = known.choice if known and known.path == source else ClassChoice()
        choice = desk.selection.choice_for(source) or stored
        classes = desk.case.classes if by_class else ()
        reported = [desk.case.classes[number - 1] for number in desk.case.legend.reported]
        as_one = () if isinstance(choice.roi, Mapping) or len(classes) < 2 else choice.listed
        # Labels that were chosen as one RoI stand for the tumour, unless they name classes.
        if as_one and len(reported) == 1 and not any(map(desk.case.legend.named, as_one)):
            choice = replace(choice, roi=dict.fromkeys(as_one, reported[0]))
        self.counting.list_labels(keys, classes, choice)
        return self.counting.choice if len(classes) > 1 else choice

    def _ask(
        self, desk: Desk, source: Layer | Path, truth: Truth, other: Truth | None, *, show: bool
    ) -> None:
        if self.counting.meanings and truth.choice.roi is None:
            desk.scoreboard.ask(None)
            if show:
                raise StainsightError("Say which class each label of the truth stands for.")
            return
        if isinstance(source, Path) and other is None:
            desk.case.truth = TruthFile(source, truth.choice)
        desk.scoreboard.ask(truth, other)
        if show:
            desk.show_comparison()

    def _take(self, desk: Desk, source: Layer | Path) -> Truth:
        if isinstance(source, Path):
            return file_truth(source, desk.case)
        for name in _EDITS:
            if name in source.events:
                source.events[name].connect(self._edited)
        return copy_truth(source, desk.source, self.bench.viewer)

    def _edited(self, event: Event) -> None:
        if event.source in (self.truth.value, self.other.value):
            self._settled.start()

    def _show_scores(self) -> None:
        desk = self.bench.desk
        comparison = desk.scoreboard.comparison if desk else None
        self.scores.setText("" if comparison is None else _tables(comparison))
        if (roc := comparison.roc if comparison else None) is not self._plotted:
            self._plotted = roc
            self.plot.show_drawing(None if roc is None else lambda axes, _: plot_roc(roc, axes))


def _tables(comparison: Scorecard) -> str:
    corrected, proposal, by_class = comparison.corrected, comparison.proposal, comparison.classes
    rows: list[tuple[object, ...]] = [("", "Agreement"), *_figures(corrected, by_class)]
    if proposal is not None:
        pairs = zip(_figures(proposal, by_class), rows[1:], strict=True)
        rows = [("", "Proposal", "Corrected"), *((*old, new) for old, (_, new) in pairs)]
    tables = [html_table(rows)]
    if by_class is not None:
        scores = [cells[:4] for cells in by_class.score_rows()]  # as many columns as the dock holds
        tables += [html_table(scores), html_table(by_class.confusion_rows())]
    key = " &nbsp; ".join(
        f'<font color="{OUTCOME_COLOURS[code]}">■</font>&nbsp;{name}'
        for code, name in outcome_names(by_class is not None).items()
    )
    return "<br>".join([key, *tables])


def _figures(agreement: Agreement, by_class: ClassScores | None) -> list[tuple[str, object]]:
    """Several classes taken as one would score well however they were mixed up."""
    if by_class is None or (scores := agreement.classes) is None:
        return agreement.rows()
    return [("Right class (%)", percent(scores.accuracy)), ("Cohen's kappa", scores.kappa)]
