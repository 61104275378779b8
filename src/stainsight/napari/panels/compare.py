"""Step four: compare with ground truth, live."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from magicgui import widgets
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QLabel

from stainsight.core.errors import StainsightError
from stainsight.evaluation.colours import OUTCOME_COLOURS, OUTCOME_NAMES
from stainsight.evaluation.plots import plot_roc
from stainsight.evaluation.scores import SCORE_TITLES, percent
from stainsight.io.formats import TRUTH_SUFFIXES
from stainsight.io.masks import read_truth
from stainsight.napari.desk import Desk
from stainsight.napari.layer_truth import file_truth, layer_content, layer_truth, mask_layers
from stainsight.napari.panels.base import (
    Fold,
    Panel,
    button,
    chooser,
    guarded,
    labelled,
    offer,
    row,
)
from stainsight.napari.panels.plots import Plot
from stainsight.napari.scoreboard import Comparison
from stainsight.napari.workbench import Workbench
from stainsight.regions.choice import ClassChoice, class_names

_SETTLE_MS = 60


class ComparePanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._files: dict[Path, Any] = {}
        self._listed: Any = None
        self._bound: tuple[Desk, Any] | None = None
        self._plotted: Any = None
        self.truth = chooser(
            "", "A Labels, Image or Shapes layer, or a file, at any resolution.", self._truth_chosen
        )
        self.open = button(
            "File…", "A mask, or QuPath, ASAP, ImageScope, HALO or ImageJ outlines.", self._open
        )
        self.open.max_width = 60
        self.counted = widgets.Select(
            label="RoI", tooltip="The labels or classes that count. With none chosen, all do."
        )
        self.counted.max_height = 80
        self.counted.changed.connect(guarded(self._reread))
        self.ignored = chooser(
            "Ignore", "A label or class to leave out of every score.", self._reread
        )
        self.within = chooser(
            "Only within", "The class that marks the annotated area.", self._reread
        )
        self.classes = Fold("Which labels count", labelled(self.counted, self.ignored, self.within))
        self.run = button(
            "Compare",
            "Show hits, false alarms and misses, and keep the scores live.",
            self._compare,
            main=True,
        )
        self.scores = QLabel(toolTip="The proposal is the result before your edits.")
        self.plot = Plot(
            bench.viewer, "The ROC curve of the score, with the current threshold marked."
        )
        self._settled = QTimer(singleShot=True, interval=_SETTLE_MS)
        self._settled.timeout.connect(guarded(self._reread))
        self.add(
            labelled(row(self.truth, self.open, label="Truth")),
            self.classes,
            self.run,
            self.scores,
            self.plot,
        )
        self.follow(bench.changed, self._redraw)
        self.follow(bench.compared, self._show_scores)

    def _redraw(self) -> None:
        desk = self.bench.desk
        layers = [
            (layer.name, layer)
            for layer in mask_layers(self.bench.viewer, desk and desk.source.layer)
        ]
        offer(self.truth, [*layers, *((path.name, path) for path in self._files)])
        if self._chosen() is not self._listed:
            self._list_classes()

    def _chosen(self) -> Any:
        return self.truth.value if self.truth.choices else None

    def _list_classes(self) -> None:
        chosen, desk = self._chosen(), self.bench.desk
        self._listed, names = chosen, []
        if isinstance(chosen, Path):
            names = class_names(self._files[chosen])
        elif chosen is not None and desk is not None:
            with suppress(StainsightError):  # Compare will say what is wrong with it
                names = class_names(layer_content(chosen, desk.source, self.bench.viewer))
        with self.counted.changed.blocked():
            self.counted.choices = lambda _: names
        for widget in (self.ignored, self.within):
            offer(widget, [("–", ""), *((name, name) for name in names)])
        if len(names) > 1:
            self.classes.expand()

    def _truth_chosen(self) -> None:
        self._list_classes()
        self._reread()

    def _open(self) -> None:
        if path := self.ask.file(
            "Ground truth", " ".join(f"*{suffix}" for suffix in TRUTH_SUFFIXES)
        ):
            self._files[path], self._listed = read_truth(path), None
            self._redraw()
            offer(
                self.truth,
                [(self.truth.native.itemText(i), own) for i, own in enumerate(self.truth.choices)],
                path,
            )
            self._truth_chosen()

    def _compare(self) -> None:
        desk = self.bench.current()
        if self._chosen() is None:
            raise StainsightError("There is no ground truth. Open a mask or draw shapes first.")
        self._list_classes()
        self._bind(desk, self._chosen())
        desk.show("comparison")

    def _reread(self) -> None:
        if (
            self._bound is not None
            and self._bound[0] is self.bench.desk
            and self._chosen() is not None
        ):
            self._bind(self._bound[0], self._chosen())
            self._bound[0].scoreboard.update()

    def _bind(self, desk: Desk, chosen: Any) -> None:
        choice = ClassChoice(
            self.counted.value or None, self.ignored.value or None, self.within.value or None
        )
        self._bound = (desk, chosen)
        if isinstance(chosen, Path):
            desk.scoreboard.truth = file_truth(self._files[chosen], choice)
            return
        desk.scoreboard.truth = layer_truth(chosen, choice, desk.source, self.bench.viewer)
        # Painting fires `paint`, and undo only `set_data`.
        for name in ("paint", "set_data", "data", "scale", "translate", "rotate", "affine"):
            if name in chosen.events:
                chosen.events[name].connect(self._truth_edited)

    def _truth_edited(self, event: Any) -> None:
        if self._bound is not None and event.source is self._bound[1]:
            self._settled.start()

    def _show_scores(self) -> None:
        desk = self.bench.desk
        comparison = desk.scoreboard.comparison if desk else None
        self.scores.setText("" if comparison is None else _table(comparison))
        if desk is None or comparison is None:
            self._plotted = None
            self.plot.show_drawing(None)
        elif self._plotted is not comparison.proposal:
            self._plotted = comparison.proposal
            self.plot.show_drawing(lambda axes, ink: plot_roc(comparison.roc, axes))


def _table(comparison: Comparison) -> str:
    """Markup of our own words and numbers only."""
    verdicts = (comparison.proposal, comparison.corrected)
    rows = [("", "<b>Proposal</b>", "<b>Corrected</b>")]
    for name, title in list(SCORE_TITLES.items())[:4]:
        first, second = (percent(getattr(scores, name)) for scores, _ in verdicts)
        rows.append((f"{title} (%)", first, second))
    for name in ("found", "missed", "spurious"):
        first, second = (str(getattr(counts, name)) for _, counts in verdicts)
        rows.append((f"Regions {name}", first, second))
    body = "".join(
        f"<tr><td>{a}</td><td align=right>{b}</td><td align=right>{c}</td></tr>" for a, b, c in rows
    )
    key = " &nbsp; ".join(
        f'<font color="{OUTCOME_COLOURS[code]}">■</font> {name}'
        for code, name in OUTCOME_NAMES.items()
    )
    return f'<table width="100%" cellpadding="1">{body}</table><p>{key}</p>'
