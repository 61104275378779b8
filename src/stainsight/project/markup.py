"""The part of a case that users paint and name: its marks and classes, with undo."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal

import numpy as np
from psygnal import Signal

from stainsight.core.arrays import Array, as_hints, read_only
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Window
from stainsight.project.history import History, Step
from stainsight.project.state import MARK_KINDS, NO_MARKS, CaseState, MarkKind
from stainsight.regions.classes import ONE_CLASS, Legend, RoiClass, Role, as_classes
from stainsight.regions.marks import WHOLE, Marks, Patch, Stroke
from stainsight.regions.rejections import Rejection

Topic = Literal[
    "classes",
    "settings",
    "area",
    "edits",
    "hints",
    "tissue_edits",
    "proposal",
    "status",
    "truth",
    "lines",
    "restored",
    "saved",
]
LegendChange = Callable[[Legend], Legend]
Which = int | str | RoiClass


class Markup:
    """Holds a `CaseState`, and replaces it at each change. Any thread may read `state`."""

    changed = Signal(str)  # a `Topic`

    def __init__(self, state: CaseState) -> None:
        self.state = state
        self._history = History()
        self._strokes: dict[tuple[MarkKind, tuple[int, int]], list[Stroke]] = {}
        self._changing_now = threading.local()
        # A change to a reviewed case makes it await review, and undoing that change mends it.
        self._reviewed = state if state.status == "reviewed" else None

    @property
    def shape(self) -> tuple[int, int]:
        """Of the result and the marks."""
        raise NotImplementedError

    # Classes

    @property
    def legend(self) -> Legend:
        """Each class's name, colour and role. Class k is `legend[k - 1]`."""
        return self.state.legend

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        return self.state.legend.names

    def add_class(self, name: str | None = None, colour: str | None = None) -> int:
        """Add a class, by default with a spare name and colour, and return its number."""
        self.change_legend(lambda legend: legend.add(name, colour))
        return len(self.legend)

    def add_classes(self, classes: Iterable[str | RoiClass]) -> list[int]:
        """Add those of these classes that are new, and return the number of each.

        If there is a tumour among them, it names the class that is still called RoI.
        """
        given = as_classes(classes)
        ids = self._admit(given)
        return [self.legend.number_of_id(ids[class_id]) for class_id in given.ids]

    def change_class(self, which: Which, name: str = "", colour: str = "") -> None:
        """Rename or recolour a class, given by its number or name, in the model too."""
        changes = {key: value for key, value in {"name": name, "colour": colour}.items() if value}
        known = self.legend.get(which)
        self.change_legend(lambda legend: legend.change(known, **changes))

    def set_role(self, which: Which, role: Role | None) -> None:
        """Say that a class is the "tumour", the "stroma", or with None neither."""
        self.change_legend(partial(Legend.change, which=self.legend.get(which), role=role))

    def merge_classes(self, which: Which, into: Which) -> None:
        """Make one class part of another. `undo` parts them again."""
        gone, kept = self.legend.get(which), self.legend.get(into)
        self._history.record(self._retire(gone, lambda legend: legend.merge(gone, kept)))

    def remove_class(self, which: Which) -> None:
        """Delete a class, with its hints and regions, in the model too. `undo` brings it back."""
        gone = self.legend.get(which)
        self._history.record(self._retire(gone, lambda legend: legend.delete(gone)))

    def change_legend(self, change: LegendChange) -> None:
        """Make any change to the classes."""
        self.follow(change(self.legend))

    def follow(self, legend: Legend) -> None:
        """Take on a later form of the legend."""
        self._set(self.state.under(legend))

    def is_marked(self, which: Which) -> bool:
        """Whether any edit or hint is of this class."""
        number, state = self.legend.number(which), self.state
        sheets = (*state.marks["edits"].sheets, *state.marks["hints"].sheets)
        return any((self.legend.to_numbers(sheet) == number).any() for sheet in sheets)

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

    def marks(self, kind: MarkKind) -> Array:
        """`edits`, `hints` or `tissue_edits`, by name."""
        return self.state.marks_on(_checked(kind), self.shape)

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
        new = NO_MARKS
        if marks is not None:
            sheet = self._as_ids(_checked(kind), as_hints(marks, self.shape))
            new = Marks((read_only(np.array(sheet)),))
        self.end_stroke()
        with self._changing():
            self._history.record(*self._replace_marks({_checked(kind): new}, ()))

    def stroke(
        self,
        kind: MarkKind,
        where: Array,
        value: int | Array,
        window: Window = WHOLE,
        shape: tuple[int, int] | None = None,
    ) -> None:
        """Mark the pixels that `where` picks in a window of `shape`, at `end_stroke`."""
        stroke = Stroke(np.array(where), self._as_ids(kind, np.array(value, np.int8)), window)
        self._strokes.setdefault((kind, shape or self.shape), []).append(stroke)

    def end_stroke(self) -> bool:
        """Make the strokes so far one step of undo, and say whether they changed a mark."""
        with self._changing():
            self._history.record(*(steps := self._paint()))
        return bool(steps)

    def undo(self) -> None:
        """Take back the last change to any marks, or the merging or deletion of a class."""
        self.end_stroke()
        with self._changing():
            self._history.undo(self)

    def redo(self) -> None:
        """Repeat what `undo` took back."""
        self.end_stroke()
        with self._changing():
            self._history.redo(self)

    # The workings

    def _set(self, state: CaseState, *also: Topic) -> None:
        with self._changing(*also):
            self.state = state

    @contextmanager
    def _changing(self, *also: Topic) -> Iterator[None]:
        """Announce what a block changes, once all of it is done."""
        if getattr(self._changing_now, "is_open", False):
            yield
            return
        before, self._changing_now.is_open = self.state, True
        try:
            yield
        finally:
            self._changing_now.is_open = False
        if self._reviewed is not None and self.state is not before:
            stands = self.state.has_result_of(self._reviewed)
            self.state = self.state.update(status="reviewed" if stands else "proposed")
        for topic in also or _topics(before, self.state):
            self.changed.emit(topic)

    def _admit(self, other: Legend, *, lone: bool = False) -> dict[int, int]:
        """Match classes that come from elsewhere, and return our id for each of theirs."""
        ids: dict[int, int] = {}

        def admit(legend: Legend) -> Legend:
            widened, matched = legend.admit(other, lone=lone)
            ids.update(matched)
            return widened

        self.change_legend(admit)
        return ids

    def _retire(self, gone: RoiClass, change: LegendChange) -> Step:
        self.end_stroke()
        self.change_legend(change)

        def bring_back(case: Markup) -> Step:
            case.change_legend(lambda now: now if gone.id in now.ids else now.restore(gone))
            return partial(Markup._retire, gone=gone, change=change)

        return bring_back

    def _as_ids(self, kind: MarkKind, marks: Array) -> Array:
        legend = ONE_CLASS if kind == "tissue_edits" else self.legend
        legend.number(max(int(marks.max()), 1))
        return legend.to_ids(marks) if marks.ndim else legend.to_ids(marks.reshape(1, 1))

    def _lay(self, kind: MarkKind, marks: Array) -> None:
        signed = as_hints(marks, self.shape)
        self.end_stroke()
        self.stroke(kind, signed != 0, signed)
        self.end_stroke()

    def _paint(self) -> list[Step]:
        strokes, self._strokes, steps = self._strokes, {}, list[Step]()
        for (kind, shape), drawn in strokes.items():
            old = self.state.marks[kind]
            new, box = old.paint(shape, drawn)
            if box is not None and len(new.sheets) == len(old.sheets):
                self.state = self.state.with_marks(kind, new)
                steps.append(partial(Markup._paste, kind=kind, patch=old.cut_out(box)))
            elif box is not None:
                steps.append(self._swap_marks(kind, new))
        return steps

    def _replace_marks(
        self, marks: dict[MarkKind, Marks], rejections: tuple[Rejection, ...]
    ) -> list[Step]:
        """Rejections go with the edits."""
        old = self.state
        steps = [
            self._swap_marks(kind, new) for kind, new in marks.items() if new or old.marks[kind]
        ]
        if "edits" in marks and rejections != old.rejections:
            steps.append(self._swap_rejections(rejections))
        return steps

    def _paste(self, kind: MarkKind, patch: Patch) -> Step:
        marks = self.state.marks[kind]
        self.state = self.state.with_marks(kind, marks.paste(patch))
        return partial(Markup._paste, kind=kind, patch=marks.cut_out(patch.box))

    def _swap_marks(self, kind: MarkKind, marks: Marks) -> Step:
        old, self.state = self.state.marks[kind], self.state.with_marks(kind, marks)
        return partial(Markup._swap_marks, kind=kind, marks=old)

    def _swap_rejections(self, rejections: tuple[Rejection, ...]) -> Step:
        old, self.state = self.state.rejections, self.state.update(rejections=rejections)
        return partial(Markup._swap_rejections, rejections=old)


def _checked(kind: MarkKind) -> MarkKind:
    if kind not in MARK_KINDS:
        raise StainsightError(f"There are no marks called {kind!r}. Use {', '.join(MARK_KINDS)}.")
    return kind


def _topics(old: CaseState, new: CaseState) -> list[Topic]:
    """What differs between two states. The classes come first, since they number the rest."""
    if old is new:
        return []
    marks = {kind: old.marks[kind] is not new.marks[kind] for kind in MARK_KINDS}
    differs: dict[Topic, bool] = {
        "classes": old.legend != new.legend,
        "settings": old.inputs[:3] != new.inputs[:3]
        or (old.learning, old.mpp_is_typed) != (new.learning, new.mpp_is_typed),
        "area": old.area is not new.area or old.confined != new.confined,
        "edits": marks["edits"] or old.rejections is not new.rejections,
        "hints": marks["hints"],
        "tissue_edits": marks["tissue_edits"],
        "proposal": old.proposed is not new.proposed,
        "status": (old.status, old.note) != (new.status, new.note),
        "truth": old.truth != new.truth,
        "lines": old.surface is not new.surface or old.margin is not new.margin,
    }
    return [topic for topic, changed in differs.items() if changed]
