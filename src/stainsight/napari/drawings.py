"""A case's marks as the labels of a layer, and what each label means when it is painted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.grid import resample_labels
from stainsight.project.case import Case
from stainsight.project.state import CaseState, MarkKind
from stainsight.regions.labels import overridden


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
        return Drawing(np.zeros(case.shape, np.uint8), np.array([*range(count + 1), -1], np.int8))
    dtype = np.uint16 if kind == "edits" else np.uint8
    return Drawing(np.zeros(case.shape, dtype), np.array([-1, *range(1, count + 1)], np.int8))


def plan_drawing(case: Case, kind: MarkKind) -> Callable[[], Drawing] | None:
    """The drawing of a case as it is now, for any thread; None if it has nothing to draw on."""
    if (state := case.state).proposed is None:
        return None
    if kind == "edits":
        return partial(_regions, state)
    if kind == "hints":
        return lambda: _hints(state.hints, len(state.legend))
    found = state.proposed.found
    return partial(_tissue, found.maps.tissue, state) if found else None


def _regions(state: CaseState) -> Drawing:
    labels, classes = np.asarray(state.labels), len(state.legend)
    count = int(labels.max())
    if classes == 1:
        return Drawing(labels, np.array([-1, 1], np.int8), count)
    meanings = np.zeros(count + 1 + classes, np.int8)
    meanings[labels] = state.class_map
    meanings[0], meanings[count + 1 :] = -1, range(1, classes + 1)
    fits = len(meanings) <= np.iinfo(labels.dtype).max
    return Drawing(labels if fits else labels.astype(np.uint32), meanings, count)


def _hints(hints: Array, classes: int) -> Drawing:
    """Class k is label k, and the label after the last class is "none of them"."""
    meanings = np.array([*range(classes + 1), -1], np.int8)
    return Drawing(np.minimum(hints.view(np.uint8), classes + 1), meanings)


def _tissue(tissue: Array, state: CaseState) -> Drawing:
    labels = overridden(resample_labels(tissue, state.shape).view(np.uint8), state.tissue_edits)
    return Drawing(labels, np.array([-1, 1], np.int8))
