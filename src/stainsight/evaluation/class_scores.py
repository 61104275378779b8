"""Scores for each of several classes, from their confusion matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.evaluation.html_tables import html_table
from stainsight.evaluation.scores import SCORE_TITLES, Scores, cohen_kappa, percent, row_bands
from stainsight.regions.classes import folded_name

NO_CLASS = "none"


@dataclass(frozen=True, eq=False)
class ClassScores:
    """How several classes agree with the truth. Adding two pools their pixels, by class name.

    Parameters
    ----------
    classes : tuple of str
    confusion : (K + 1, K + 1) int
        Pixels by true class in rows, and by the result's class in columns. Index 0 is none of
        the classes, and k is `classes[k - 1]`.
    """

    classes: tuple[str, ...]
    confusion: Array

    def __getitem__(self, name: str) -> Scores:
        """The scores of one class against all the rest."""
        (index,) = class_numbers([name], self.classes)
        if not index:
            raise StainsightError(
                f"There is no class {name!r}. The classes are: {', '.join(self.classes)}."
            )
        hits, table = int(self.confusion[index, index]), self.confusion
        alarms, misses = int(table[:, index].sum()) - hits, int(table[index].sum()) - hits
        return Scores(hits, alarms, misses, int(table.sum()) - hits - alarms - misses)

    def __add__(self, other: "ClassScores") -> "ClassScores":
        classes = merged_classes(self.classes, other.classes)
        confusion = np.zeros((len(classes) + 1,) * 2, np.int64)
        for part in (self, other):
            places = [0, *class_numbers(part.classes, classes)]
            confusion[np.ix_(places, places)] += part.confusion
        return ClassScores(classes, confusion)

    @property
    def accuracy(self) -> float:
        """The share of the scored pixels that have the right class, or rightly none."""
        total = self.confusion.sum()
        return float(np.trace(self.confusion) / total) if total else math.nan

    @property
    def kappa(self) -> float:
        """Cohen's kappa over all the classes."""
        return cohen_kappa(self.confusion)

    def as_dict(self) -> dict[str, Any]:
        """Each class's scores by name, the overall accuracy and kappa, and the matrix as lists."""
        return {
            "classes": {
                name: self[name].as_dict() | {"kappa": self[name].kappa} for name in self.classes
            },
            "accuracy": self.accuracy,
            "kappa": self.kappa,
            "confusion": self.confusion.tolist(),
        }

    def score_rows(self) -> list[list[str]]:
        """A table for people, headings first: each class's scores in %."""
        rows = [[name, *map(percent, self[name].as_dict().values())] for name in self.classes]
        return [["%", *SCORE_TITLES.values()], *rows]

    def confusion_rows(self) -> list[list[str]]:
        """A table for people, headings first: what each true class was taken for, in %."""
        order = [*range(1, len(self.classes) + 1), 0]
        names, table = [*self.classes, NO_CLASS], self.confusion[np.ix_(order, order)]
        rows = [
            [name, *map(percent, counts / counts.sum())]
            for name, counts in zip(names, table, strict=True)
            if counts.any()
        ]
        return [["% taken for", *names], *rows]

    def _repr_html_(self) -> str:
        return html_table(self.score_rows()) + html_table(self.confusion_rows())


def count_classes(result: Array, marks: Array, classes: Sequence[str]) -> ClassScores:
    """Score a class map against truth as marks. Both number the same `classes`."""
    size = len(classes) + 1
    counts = np.zeros(size * size, np.int64)
    for rows in row_bands(marks):
        true, ours = marks[rows], result[rows]
        cells = true.clip(0).astype(np.int16) * size + ours.clip(0)
        counts += np.bincount(cells[true != 0], minlength=size * size)
    return ClassScores(tuple(classes), counts.reshape(size, size))


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """Each name's number among `classes`, or 0."""
    numbers = {folded_name(name): number for number, name in enumerate(classes, 1)}
    return [numbers.get(folded_name(name), 0) for name in names]


def merged_classes(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    """The names in either, each once, and as first spelt."""
    spellings: dict[str, str] = {}
    for name in (*first, *second):
        spellings.setdefault(folded_name(name), name)
    return tuple(spellings.values())
