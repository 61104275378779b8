"""The user's marks, kept apart from any proposal, and the log that undoes them."""

import zlib
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import Window, resample_labels

WHOLE: Window = (slice(None), slice(None))
# On a sheet that lies over others, 0 lets their marks through, and this rubs them out.
RUBBED_OUT = -2
_REMEMBERED_ACTIONS = 200


@dataclass(frozen=True)
class Step:
    """A change to `subject`. `revert` takes it back, and returns the step that makes it again."""

    subject: str
    revert: Callable[[], "Step"]


class History:
    """An action is all the steps up to a `commit`. Each call returns the subjects it touched."""

    def __init__(self) -> None:
        self._open: list[Step] = []
        self._done: deque[list[Step]] = deque(maxlen=_REMEMBERED_ACTIONS)
        self._undone: list[list[Step]] = []

    @property
    def is_empty(self) -> bool:
        return not (self._open or self._done or self._undone)

    def clear(self) -> None:
        """Forget every action."""
        self._open, self._undone = [], []
        self._done.clear()

    def record(self, step: Step) -> None:
        """Add a step to the unfinished action."""
        self._open.append(step)

    def commit(self) -> list[str]:
        """End the action."""
        action, self._open = self._open, []
        if action:
            self._done.append(action)
            self._undone = []
        return _subjects(action)

    def abort(self) -> list[str]:
        """Take back the unfinished action."""
        action, self._open = self._open, []
        return _subjects(_reverted(action))

    def undo(self) -> list[str]:
        """Take back the last action, if there is one."""
        self.commit()
        if not self._done:
            return []
        self._undone.append(_reverted(self._done[-1]))
        return _subjects(self._done.pop())

    def redo(self) -> list[str]:
        """Repeat the last action that was taken back."""
        if unfinished := self.commit():
            return unfinished
        if not self._undone:
            return []
        self._done.append(_reverted(self._undone[-1]))
        return _subjects(self._undone.pop())


class _Sheet:
    """Marks drawn at one resolution. An array that was handed out is copied before it changes."""

    def __init__(self, values: Array) -> None:
        self.values = values

    def writable(self) -> Array:
        if not self.values.flags.writeable:
            self.values = self.values.copy()
        return self.values


class Marks:
    """One kind of mark over a whole image: 0 unmarked, −1 none of the classes, k for class k.

    A slide's pixels change size with its scale. What is drawn then goes on a new sheet, over the
    older ones, so that no mark is ever resampled in place.
    """

    def __init__(self, kind: str, history: History) -> None:
        self._kind, self._history = kind, history
        self._sheets: list[_Sheet] = []
        self._flat: Array | None = None

    def __bool__(self) -> bool:
        return bool(self._sheets)

    @property
    def sheets(self) -> tuple[Array, ...]:
        """Read-only, from the lowest up."""
        return tuple(read_only(sheet.values) for sheet in self._sheets)

    def on(self, shape: tuple[int, int]) -> Array:
        """Read-only int8. It is the same object until the marks or the shape change."""
        if self._flat is None or self._flat.shape != shape:
            self._flat = flattened(self.sheets, shape)
        return self._flat

    def mark(
        self, shape: tuple[int, int], where: Array, value: int | Array, window: Window = WHOLE
    ) -> None:
        """Give `value` to the pixels that the boolean `where` picks in a window of `shape`."""
        if not self._sheets or self._sheets[-1].values.shape != shape:
            if not (where & (self.on(shape)[window] != value)).any():
                return
            blank = _Sheet(np.zeros(shape, np.int8))
            self._history.record(self._swap([*self._sheets, blank]))
        sheet = self._sheets[-1]
        if len(self._sheets) > 1:
            value = np.where(np.equal(value, 0), np.int8(RUBBED_OUT), value)
        self._write(sheet, where, value, window)

    def replace(self, sheets: Sequence[Array]) -> None:
        """Take these sheets in place of all the present ones."""
        pile: list[Array] = []
        for shape, alike in groupby(sheets, np.shape):
            pile.append((_piled if pile else flattened)(list(alike), shape))
        if pile or any(values.any() for values in self.sheets):
            self._history.record(self._swap([_Sheet(read_only(values)) for values in pile]))

    def drop_class(self, number: int) -> None:
        """Unmark a class, and number the later ones down to close the gap."""
        for index, sheet in enumerate(self._sheets):
            self._write(sheet, sheet.values == number, RUBBED_OUT if index else 0, WHOLE)
        self._history.record(self._shift(number + 1, -1))

    def _write(self, sheet: _Sheet, where: Array, value: int | Array, window: Window) -> None:
        changing = where & (sheet.values[window] != value)
        rows, columns = (np.flatnonzero(changing.any(axis)) for axis in (1, 0))
        if not len(rows):
            return
        top, left = (window[axis].indices(sheet.values.shape[axis])[0] for axis in (0, 1))
        box = np.s_[top + rows[0] : top + rows[-1] + 1, left + columns[0] : left + columns[-1] + 1]
        self._history.record(self._patch(sheet, box))
        np.copyto(sheet.writable()[window], value, where=changing, casting="unsafe")
        self._flat = None

    def _patch(self, sheet: _Sheet, box: Window) -> Step:
        """The step that puts a box back as it is now."""
        packed = zlib.compress(sheet.values[box].tobytes(), 1)

        def revert() -> Step:
            inverse, part = self._patch(sheet, box), sheet.writable()[box]
            part[:] = np.frombuffer(zlib.decompress(packed), np.int8).reshape(part.shape)
            self._flat = None
            return inverse

        return Step(self._kind, revert)

    def _swap(self, sheets: list[_Sheet]) -> Step:
        before, self._sheets, self._flat = self._sheets, sheets, None
        return Step(self._kind, partial(self._swap, before))

    def _shift(self, first: int, change: int) -> Step:
        for sheet in self._sheets:
            sheet.writable()[sheet.values >= first] += change
        self._flat = None
        return Step(self._kind, partial(self._shift, first + change, -change))


def flattened(sheets: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """The marks that show on a pile of sheets, as read-only int8."""
    if not sheets:
        return read_only(np.zeros(shape, np.int8))
    pile = _piled(sheets, shape)
    return read_only(pile * (pile != RUBBED_OUT) if pile.min() == RUBBED_OUT else pile)


def _piled(sheets: Sequence[Array], shape: tuple[int, ...]) -> Array:
    pile = resample_labels(sheets[0], shape).view()
    for values in sheets[1:]:
        upper = resample_labels(values, shape)
        pile = np.where(upper != 0, upper, pile)
    return pile


def _reverted(action: list[Step]) -> list[Step]:
    return [step.revert() for step in reversed(action)]


def _subjects(action: list[Step]) -> list[str]:
    return list(dict.fromkeys(step.subject for step in action))
