"""A case's marks as the labels of a layer, and what each label means when it is painted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.grid import resample_labels
from stainsight.regions.labels import overridden
from stainsight.regions.marks import flattened
from stainsight.workflows.case import Case
from stainsight.workflows.runs import Corrected, Sheets
from stainsight.workflows.work import MarkKind


@dataclass(frozen=True, eq=False)
class Drawing:
    """`meanings[label]` is the mark that a label stands for. Higher labels mean what the last does.

    Among RoIs of several classes, each region's id means its class. The labels after the last id
    stand for the classes themselves, and are what the brush paints with.
    """

    labels: Array
    meanings: Array
    regions: int = 0

    def meaning(self, labels: Array | int) -> Array:
        return self.meanings.take(labels, mode="clip")

    def label_for(self, mark: int) -> int:
        """The label to paint a mark with."""
        return int(np.flatnonzero(self.meanings == mark)[-1])


def blank(case: Case, kind: MarkKind) -> Drawing:
    """What a layer holds until its first drawing is ready."""
    count = 1 if kind == "tissue_edits" else len(case.classes)
    if kind == "hints":
        return _hints((), case.shape, count)
    dtype = np.uint16 if kind == "edits" else np.uint8
    return Drawing(np.zeros(case.shape, dtype), np.array([-1, *range(1, count + 1)], np.int8))


def plan_drawing(case: Case, kind: MarkKind) -> Callable[[], Drawing] | None:
    """The drawing of a case as it is now, for any thread; None if it has nothing to draw on."""
    if (corrected := case.corrected) is None:
        return None
    if kind == "edits":
        return partial(_regions, corrected)
    if kind == "hints":
        return partial(_hints, case.sheets(kind), case.shape, len(case.classes))
    found = case.found
    return partial(_tissue, found.maps.tissue, case.sheets(kind), case.shape) if found else None


def _regions(corrected: Corrected) -> Drawing:
    labels, classes = corrected.labels, len(corrected.proposal.legend)
    count = int(labels.max())
    if classes == 1:
        return Drawing(labels, np.array([-1, 1], np.int8), count)
    meanings = np.zeros(count + 1 + classes, np.int8)
    meanings[labels] = corrected.class_map
    meanings[0], meanings[count + 1 :] = -1, range(1, classes + 1)
    fits = len(meanings) <= np.iinfo(labels.dtype).max
    return Drawing(labels if fits else labels.astype(np.uint32), meanings, count)


def _hints(sheets: Sheets, shape: tuple[int, int], classes: int) -> Drawing:
    """Class k is label k, and the label after the last class is "none of them"."""
    labels = flattened(sheets, shape).view(np.uint8)
    meanings = np.array([*range(classes + 1), -1], np.int8)
    return Drawing(np.minimum(labels, classes + 1) if sheets else labels, meanings)


def _tissue(tissue: Array, sheets: Sheets, shape: tuple[int, int]) -> Drawing:
    labels = overridden(resample_labels(tissue, shape).view(np.uint8), flattened(sheets, shape))
    return Drawing(labels, np.array([-1, 1], np.int8))
