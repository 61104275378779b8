"""The outcome of one comparison, and how the widgets put it."""

from dataclasses import dataclass, replace

from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.evaluation.colours import OUTCOME_COLOURS, outcome_names
from stainsight.evaluation.comparison import Comparison
from stainsight.evaluation.html_tables import html_table
from stainsight.evaluation.scores import Agreement, ClassScores, RocCurve, percent
from stainsight.evaluation.truth import Truth
from stainsight.napari.looks import html_key

_HEADLINES = ("Dice", "Sensitivity", "Specificity")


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

    def headline(self) -> str:
        """The colours' meanings and the main scores, in HTML."""
        names = outcome_names(self.classes is not None)
        key = html_key({name: OUTCOME_COLOURS[code] for code, name in names.items()})
        if self.classes is not None:  # as many columns as a dock holds
            return key + html_table([cells[:4] for cells in self.classes.score_rows()])
        rows = [row for row in self.corrected.rows() if row[0].startswith(_HEADLINES)]
        return key + html_table(rows, headings=False)

    def details(self) -> str:
        """Every score, before and after the edits, in HTML."""
        rows: list[tuple[object, ...]] = [("", "Agreement"), *self._figures(self.corrected)]
        if self.proposal is not None:
            pairs = zip(self._figures(self.proposal), rows[1:], strict=True)
            rows = [("", "Proposal", "Corrected"), *((*old, new) for old, (_, new) in pairs)]
        return html_table(rows) + (
            html_table(self.classes.confusion_rows()) if self.classes else ""
        )

    def _figures(self, agreement: Agreement) -> list[tuple[str, object]]:
        """Several classes taken as one would score well however they were mixed up."""
        if self.classes is None or (scores := agreement.classes) is None:
            return agreement.rows()
        return [("Right class (%)", percent(scores.accuracy)), ("Cohen's kappa", scores.kappa)]


def compare_sides(first: Truth, truth: Truth, grid: Grid) -> Scorecard:
    """Score a result or any other outlines. The truth's choice of classes is for both."""
    if first.result_classes:
        truth.check()
    else:
        ours, theirs = truth.choice.for_sides([first.outlines], [truth.outlines])
        first, truth = replace(first, choice=ours), replace(truth, choice=theirs)
    pair = Comparison.of(first, truth, grid)
    return Scorecard(pair.agreement(), pair.outcomes(), grid)
