"""The part of a case that is numbered by class: its classes, marks, proposal and model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stainsight.analysis.analysis import settings_for
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array, as_hints, as_mask, read_only
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Window
from stainsight.recognition.model import Model
from stainsight.regions.classes import (
    ONE_CLASS,
    RoiClass,
    as_classes,
    check_class_numbers,
    default_class,
    folded_name,
)
from stainsight.regions.marks import WHOLE, History, Marks, Step
from stainsight.regions.renumbering import Legend, joined, renumbered, spare_colour
from stainsight.workflows.announcing import Announced, Announcer
from stainsight.workflows.runs import Proposal
from stainsight.workflows.work import (
    MARK_KINDS,
    MarkKind,
    Work,
)

_CLASSED: tuple[MarkKind, ...] = ("edits", "hints")


def _as_model(model: Any) -> Model | None:
    settings_for(RoiParams(), model)
    return model


class Markup(Announcer):
    """These change together when a class comes or goes, so they share one undo log."""

    model = Announced("settings", _as_model)

    def __init__(self, model: Model | None, classes: Iterable[str | RoiClass] | None) -> None:
        super().__init__()
        self._model = _as_model(model)
        default = model.legend if model else ONE_CLASS
        self._legend = default if classes is None else as_classes(classes)
        self._history = History()
        self._marks = {kind: Marks(kind, self._history) for kind in MARK_KINDS}
        self._proposal: Proposal | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Of the proposal and the marks."""
        raise NotImplementedError

    # Classes

    @property
    def legend(self) -> Legend:
        """Each class's name and colour. Class k is `legend[k - 1]`."""
        return self._legend

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        return tuple(own.name for own in self._legend)

    def add_class(self, name: str | None = None, colour: str | None = None) -> int:
        """Add a class, by default with a spare name and colour, and return its number."""
        count = len(self._legend)
        spare = (default_class(number).name for number in range(count + 1, 2 * count + 2))
        name = next(own for own in spare if not self._number_of(own)) if name is None else name
        added = RoiClass(name, colour or spare_colour(self._legend))
        with self._changing("classes", by_user=True):
            self._set_legend(as_classes([*self._legend, added]))
        return count + 1

    def add_classes(self, classes: Iterable[str | RoiClass]) -> list[int]:
        """Add those of these classes that are new, and return the number of each.

        They take the place of the default class, unless something is marked as that.
        """
        legend, numbers = joined(self._chosen_legend, as_classes(classes))
        if legend != self._legend:
            with self._changing("classes"):
                self._set_legend(legend)
        return numbers

    def change_class(self, which: int | str, name: str = "", colour: str = "") -> None:
        """Rename or recolour a class, given by its number or name, in the model too."""
        number = self._known(which)
        old = self._legend[number - 1]
        new = RoiClass(name or old.name, colour or old.colour)
        legend = as_classes(new if own is old else own for own in self._legend)
        model = self._model and _relabelled(self._model, old, new)
        with self._changing("classes", by_user=True):
            self._model = model
            self._set_legend(legend)

    def remove_class(self, which: int | str) -> None:
        """Delete a class, with its marks and regions and from the model. `undo` brings all back."""
        number = self._known(which)
        name = self._legend[number - 1].name
        if len(self._legend) == 1:
            raise StainsightError(f"{name!r} is the only class, and there must be one.")
        model = self._model and _without_class(self._model, name)
        with self._action():
            for kind in _CLASSED:
                self._marks[kind].drop_class(number)
            self._history.record(self._take_class_out(number))
            if model is not self._model:
                self._history.record(self._swap_model(self._model, model))

    def is_marked(self, which: int | str) -> bool:
        """Whether any edit or hint is of this class."""
        number = self._known(which)
        return any((own == number).any() for kind in _CLASSED for own in self.sheets(kind))

    # Marks

    @property
    def edits(self) -> Array:
        """Read-only int8 of `shape`: the corrections, which override the proposal."""
        return self.marks("edits")

    @property
    def hints(self) -> Array:
        """Read-only int8 of `shape`: the examples that a run learns from."""
        return self.marks("hints")

    @property
    def tissue_edits(self) -> Array:
        """Read-only int8 of `shape`: 1 where there is tissue, and −1 where it is left out."""
        return self.marks("tissue_edits")

    @property
    def has_edits(self) -> bool:
        """Whether anything is corrected."""
        with self._lock:
            return bool(self._marks["edits"])

    def marks(self, kind: MarkKind) -> Array:
        """`edits`, `hints` or `tissue_edits`, by name."""
        shape = self.shape
        with self._lock:
            return self._marks[kind].on(shape)

    def sheets(self, kind: MarkKind) -> tuple[Array, ...]:
        """One kind of mark as it was drawn, with a read-only array for each scale."""
        with self._lock:
            return self._marks[kind].sheets

    def edit(self, marks: Array) -> None:
        """Correct the result, as one step of undo.

        Parameters
        ----------
        marks : whole numbers of `shape`
            −1 removes a pixel from the RoIs, k gives it class k, and 0 leaves it as it is.

        Raises
        ------
        StainsightError
            If the shape is wrong, or there is no such class.
        """
        self._lay("edits", marks)

    def hint(self, marks: Array) -> None:
        """Add examples for the next `find` to learn from. They are coded as for `edit`."""
        self._lay("hints", marks)

    def set_marks(self, kind: MarkKind, marks: Array | None) -> None:
        """Replace all the marks of one kind, or with None clear them, as one step of undo."""
        sheets = [] if marks is None else [as_hints(marks, self.shape).copy()]
        for sheet in sheets:
            self._check_classes(kind, sheet)
        with self._action():
            self._marks[kind].replace(sheets)

    def stroke(
        self,
        kind: MarkKind,
        where: Array,
        value: int | Array,
        window: Window = WHOLE,
        shape: tuple[int, int] | None = None,
    ) -> None:
        """Mark the pixels that `where` picks in a window of `shape`, until `end_stroke`."""
        self._check_classes(kind, value)
        shape = shape or self.shape
        with self._lock:
            self._marks[kind].mark(shape, where, value, window)

    def end_stroke(self) -> bool:
        """Announce the strokes so far as one step of undo, and say whether they changed a mark."""
        return self._step(self._history.commit)

    def abort_stroke(self) -> None:
        """Take back the strokes since the last action."""
        self._step(self._history.abort)

    def undo(self) -> None:
        """Take back the last change to any marks, or the deletion of a class."""
        self._step(self._history.undo)

    def redo(self) -> None:
        """Repeat what `undo` took back."""
        self._step(self._history.redo)

    # The proposal

    @property
    def proposal(self) -> Array | None:
        """Read-only uint8 of `shape`: the classes before any edit. None until there is one."""
        return self._proposal.class_map if self._proposal else None

    def accept(self, proposal: Proposal) -> None:
        """Put a proposal in the place of the present one."""
        if proposal.legend != self._legend:
            proposal = proposal.on(*joined(self._chosen_legend, proposal.legend))
        with self._changing("proposal"):
            self._legend, self._proposal = proposal.legend, proposal

    def propose(
        self,
        class_map: Array,
        legend: Iterable[str | RoiClass] | None = None,
        searched: Array | None = None,
    ) -> None:
        """Take stored RoIs as the proposal, with no run.

        Parameters
        ----------
        class_map : (H, W) whole numbers
            0, or k for class k. It covers the whole image, at any resolution.
        legend : sequence of str or RoiClass, optional
            Its classes, which are matched to this case's by name. By default, this case's.
        searched : boolean array, optional
            Where it was looked for. By default, everywhere.

        Raises
        ------
        StainsightError
            If a number has no class.
        """
        classes = self._legend if legend is None else as_classes(legend)
        values = as_mask(class_map, "proposal")
        if values.dtype.kind == "f" or values.min() < 0 or values.max() > len(classes):
            raise StainsightError(f"The proposal must hold whole numbers from 0 to {len(classes)}.")
        self.accept(Proposal(read_only(values.astype(np.uint8)), classes, searched))

    # The workings

    @contextmanager
    def _action(self) -> Iterator[None]:
        """One step of undo."""
        self.end_stroke()
        with self._lock:
            yield
        self.end_stroke()

    def _step(self, move: Callable[[], list[str]]) -> bool:
        with self._lock:
            topics = move()
        topics.sort(key=lambda topic: topic != "classes")  # the others are numbered by them
        with self._changing(*topics, by_user=bool(topics)):
            return bool(topics)

    def _check_classes(self, kind: MarkKind, marks: int | Array) -> None:
        legend = ONE_CLASS if kind == "tissue_edits" else self._legend
        check_class_numbers(int(np.max(marks)), legend)

    def _lay(self, kind: MarkKind, marks: Array) -> None:
        signed = as_hints(marks, self.shape)
        with self._action():
            self.stroke(kind, signed != 0, signed)

    @property
    def _chosen_legend(self) -> Legend:
        """Empty while there is only the default class, and nothing is marked as it."""
        return () if self._legend == ONE_CLASS and not self.is_marked(1) else self._legend

    def _number_of(self, name: str) -> int:
        names = [folded_name(own) for own in self.classes]
        return names.index(folded_name(name)) + 1 if folded_name(name) in names else 0

    def _known(self, which: int | str) -> int:
        number = self._number_of(which) if isinstance(which, str) else which
        if not 1 <= number <= len(self._legend):
            raise StainsightError(
                f"There is no class {which!r}. The classes are: {', '.join(self.classes)}."
            )
        return number

    def _set_legend(self, legend: Legend, numbers: Sequence[int] = ()) -> None:
        self._legend = legend
        self._proposal = self._proposal and self._proposal.on(legend, list(numbers))

    def _swap_model(self, old: Model | None, new: Model | None) -> Step:
        if self._model is old:  # else the user has chosen another meanwhile
            self._model = new
        return Step("settings", partial(self._swap_model, new, old))

    def _take_class_out(self, number: int) -> Step:
        count, taken, before = len(self._legend), self._legend[number - 1], self._proposal
        rest = tuple(own for own in self._legend if own is not taken)
        self._set_legend(rest, [*range(1, number), 0, *range(number, count)])
        after = self.proposal

        def put_back() -> Step:
            name = taken.name
            while self._number_of(name):  # the name was given to another class meanwhile
                name += " (old)"
            legend = list(self._legend)
            legend.insert(number - 1, replace(taken, name=name))
            if before is not None and self.proposal is after:
                self._proposal = before
                self._set_legend(as_classes(legend))
            else:
                numbers = [*range(1, number), *range(number + 1, len(legend) + 1)]
                self._set_legend(as_classes(legend), numbers)
            return Step("classes", partial(self._take_class_out, number))

        return Step("classes", put_back)

    def _take_markup(self, work: Work, *, keep_marks: bool) -> None:
        """Saved classes are matched by name if the undo log could bring older marks back."""
        self._history.commit()
        blank = self._history.is_empty and not any(map(self.sheets, MARK_KINDS))
        legend, numbers = joined(() if blank else self._legend, work.legend)
        for kind, marks in self._marks.items():
            own = [renumbered(s, numbers) if kind in _CLASSED else s for s in work.drawn(kind)]
            marks.replace([*own, *marks.sheets] if keep_marks else own)
        self._history.commit()
        if blank:  # undo must not take the saved marks away
            self._history.clear()
        class_map = read_only(work.proposal.astype(np.uint8))
        stored = Proposal(class_map, work.legend, work.searched).on(legend, numbers)
        self._legend, self._proposal = legend, stored if work.proposed else None
        self._model = work.model


def _without_class(model: Model, name: str) -> Model | None:
    known = [own for own in model.classes if folded_name(own) == folded_name(name)]
    if not known:
        return model
    return model.without_class(known[0]) if len(model.classes) > 1 else None


def _relabelled(model: Model, old: RoiClass, new: RoiClass) -> Model:
    """A model in which a class has another name or colour."""
    legend = [
        new if folded_name(own.name) == folded_name(old.name) else own for own in model.legend
    ]
    if tuple(legend) == model.legend:
        return model
    return Model(model.info.model_copy(update={"legend": as_classes(legend)}), model.arrays)
