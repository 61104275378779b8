"""Which classes a training teaches, and where its masks and hints put each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stainsight.core.arrays import Array, as_hints
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.recognition.model import Model
from stainsight.regions.annotations import Annotations
from stainsight.regions.classes import RoiClass, check_class_numbers, folded_name, legend_for
from stainsight.regions.truth import class_marks, truth_marks


@dataclass(frozen=True)
class Syllabus:
    """`numbers` gives the class of each mask value or annotation class, if they were mapped."""

    legend: tuple[RoiClass, ...]
    numbers: Mapping[Any, int] | None = None

    @classmethod
    def of(cls, classes: Any, base: Model | None, hints: Sequence[Array | None]) -> Self:
        """From the arguments of `train`."""
        known = base.legend if base else None
        if not isinstance(classes, Mapping):
            listed = hints if isinstance(hints, list | tuple | np.ndarray) else []
            marked = [as_hints(own, np.shape(own)).max() for own in listed if own is not None]
            return cls(legend_for(classes, known, int(max(marked, default=1))))
        chosen = {_key(own): own for own in classes.values()}
        kept = {_key(own): own for own in known or ()}
        # A new name beside all of the model's is a new class. In place of one, it is a slip.
        if (new := [key for key in chosen if key not in kept]) and not kept.keys() <= chosen.keys():
            names = ", ".join(own.name for own in kept.values())
            raise StainsightError(
                f"The model has no class {_name(chosen[new[0]])!r}, only {names}. "
                "To add a class, name the model's own classes too."
            )
        legend = legend_for([*kept.values(), *(chosen[key] for key in new)], known, 1)
        order = [_key(own) for own in legend]
        return cls(legend, {key: 1 + order.index(_key(own)) for key, own in classes.items()})

    def marks(self, grid: Grid, mask: Any, ignore: Any, hints: Array | None) -> Array:
        """One image's mask under its hints, as int8 marks on `grid`."""
        marks = self._from_mask(grid, mask, ignore)
        if hints is not None:
            signed = as_hints(hints, grid.shape)
            marks = np.where(signed != 0, signed, marks)
        check_class_numbers(int(marks.max()), self.legend)
        return marks

    def _from_mask(self, grid: Grid, mask: Any, ignore: Any) -> Array:
        if mask is None:
            return np.zeros(grid.shape, np.int8)
        if callable(mask):
            marks = as_hints(mask(grid), grid.shape)
            return marks if self.numbers is None else class_marks(marks, grid, self.numbers, 0)
        if self.numbers is not None:
            return class_marks(mask, grid, self.numbers, ignore)
        if len(self.legend) == 1:
            return truth_marks(mask, grid, ignore)
        by_name = isinstance(mask, Annotations)
        numbers = {own.name if by_name else k: k for k, own in enumerate(self.legend, 1)}
        return class_marks(mask, grid, numbers, ignore)


def _name(own: str | RoiClass) -> str:
    return own.name if isinstance(own, RoiClass) else own


def _key(own: str | RoiClass) -> str:
    return folded_name(_name(own))
