"""Any outlines of one image, laid on any grid, and the files that hold them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from stainsight.core.arrays import MAX_CLASSES, Array
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid, warp_labels
from stainsight.evaluation.scores import class_numbers, merge_names
from stainsight.io.masks import read_truth
from stainsight.io.result_labels import LABELS_ENDING, read_labels
from stainsight.regions.annotations import Annotations
from stainsight.regions.choice import ClassChoice
from stainsight.regions.mask_values import mask_values
from stainsight.regions.truth import stretch_mask


@dataclass(frozen=True, eq=False)
class Truth:
    """Either side of a comparison: a mask, annotations or a result, and which classes count."""

    source: Array | Annotations | Callable[[], Array | Annotations]  # a function reads it later
    choice: ClassChoice = field(default_factory=ClassChoice)
    name: str = ""  # of its file or layer, for messages
    to_mask: Array | None = None  # from the image's indices to a mask's, unless it covers the image
    # Only for a result, whose `source` is its class map:
    result_classes: Sequence[str] = ()
    searched: Array | None = None
    reported: Sequence[int] = ()  # the classes that stand for the tumour, counted from 1
    _marks: dict[Grid, Array] = field(default_factory=dict, init=False)

    @cached_property
    def outlines(self) -> Array | Annotations:
        """The mask or the annotations."""
        return self.source() if callable(self.source) else self.source

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes that `marks` numbers. There are none if it only says RoI."""
        choice, by_mapping = self.choice, isinstance(self.choice.roi, Mapping)
        if self.result_classes:
            chosen = choice.classes if by_mapping and choice.listed else choice.listed
            check_result_classes(self.result_classes, chosen)
            return chosen if chosen and len(self.result_classes) > 1 else (*self.result_classes,)
        if by_mapping:
            return choice.classes
        if not isinstance(self.outlines, Annotations):
            return ()
        # A chosen class that this image lacks is still scored: all that bears it is a false alarm.
        names = merge_names(choice.select(self.outlines).classes, choice.listed)
        return names if len(names) <= (1 if choice.roi is None else MAX_CLASSES) else ()

    def check(self) -> None:
        """Ask which classes count, if that is unclear. One image may lack a chosen class."""
        if self.choice.roi is None:
            with self._naming():
                self.choice.check_clear(self.outlines)

    def marks(self, grid: Grid, classes: Sequence[str] = ()) -> Array:
        """Lay it on a grid, as int8: 0 left out, −1 no class, and k for class k.

        The numbers are those of `classes`, if any are given. A class that they lack becomes none.
        """
        if grid not in self._marks:
            with self._naming():
                self._marks[grid] = self._draw(grid)
        return _renumber(self._marks[grid], self.classes, classes or self.classes)

    def _draw(self, grid: Grid) -> Array:
        outlines, choice = self.outlines, self.choice
        if isinstance(outlines, Annotations):
            if len(self.classes) > 1 and not isinstance(choice.roi, Mapping):
                choice = replace(choice, roi={name: name for name in self.classes})
            return choice.marks(outlines, grid)
        if self.result_classes:
            numbers = stretch_mask(outlines, grid).view(np.int8)
            marks = _renumber(numbers - (numbers == 0), self.result_classes, self.classes)
            return marks if self.searched is None else marks * stretch_mask(self.searched, grid)
        if self.to_mask is None:
            return choice.marks(outlines, grid)
        on_mask = choice.marks(outlines, Grid(outlines.shape[:2]))
        marks = warp_labels(on_mask, self.to_mask @ grid.affine, grid.shape)
        if not marks.any():
            raise StainsightError("It lies wholly off the image, or all of it is ignored.")
        return marks

    def _naming(self) -> AbstractContextManager[None]:
        return naming(self.name) if self.name else nullcontext()


def check_result_classes(ours: Sequence[str], wanted: Sequence[str]) -> None:
    """Refuse to score a class that the result does not have. One class against one may differ."""
    for name, number in zip(wanted, class_numbers(wanted, ours), strict=True):
        if not number and max(len(ours), len(wanted)) > 1:
            raise StainsightError(
                f"The result has no class {name!r}. Its classes are: {', '.join(ours)}."
            )


def read_outlines(
    path: Path, grid: Grid | None = None, image: Path | None = None
) -> tuple[Array | Annotations, Grid | None]:
    """Read a truth file, or our own labels, which have classes and say where they lie."""
    if path.name.endswith(LABELS_ENDING) and (result := read_labels(path)) is not None:
        return result.annotations(), result.grid
    return read_truth(path, grid, image=image), None


def check_truth_files(paths: Iterable[Path | None], choice: ClassChoice) -> None:
    """Run `ClassChoice.check` on files."""
    choice.check(_read_each(filter(None, paths), read_truth))


def choices_for_files(
    pairs: Sequence[tuple[Path, Path]], choice: ClassChoice
) -> tuple[ClassChoice, ClassChoice]:
    """Run `ClassChoice.for_sides` on all the pairs of files that are to be compared."""
    firsts, seconds = (
        _read_each([pair[side] for pair in pairs], lambda path: read_outlines(path)[0])
        for side in (0, 1)
    )
    return choice.for_sides(firsts, seconds)


def _read_each(
    paths: Iterable[Path], read: Callable[[Path], Array | Annotations]
) -> Iterator[Array | Annotations]:
    """A file that cannot be read is left for its own case to report."""
    for path in paths:
        with suppress(StainsightError):
            truth = read(path)
            if not isinstance(truth, Annotations):
                mask_values(truth)
            yield truth


def _renumber(marks: Array, old: Sequence[str], new: Sequence[str]) -> Array:
    numbers = [number or -1 for number in class_numbers(old, new)]
    if numbers == list(range(1, len(numbers) + 1)):
        return marks
    return np.array([0, *numbers, -1], np.int8)[marks]  # index −1 is the last
