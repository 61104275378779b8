"""What a user has painted: 0 unmarked, −1 none of the classes, and otherwise a class's id."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import Window, resample_labels
from stainsight.regions.classes import translate

WHOLE: Window = (slice(None), slice(None))
# On a sheet that lies over others, 0 lets their marks through, and this rubs them out.
RUBBED_OUT = -2


@dataclass(frozen=True, eq=False)
class Stroke:
    """`value` goes to the pixels that the boolean `where` picks in a window."""

    where: Array
    value: Array
    window: Window


@dataclass(frozen=True)
class Patch:
    """What a box of the top sheet held, small enough for a long log of undo."""

    box: Window
    packed: bytes


@dataclass(frozen=True, eq=False)
class Marks:
    """One kind of mark over a whole image, as read-only int8 sheets from the lowest up.

    A slide's pixels change size with its scale. What is drawn then goes on a new sheet, over the
    older ones, so that no mark is ever resampled in place.
    """

    sheets: tuple[Array, ...] = ()
    _flat: dict[tuple[int, ...], Array] = field(default_factory=dict, init=False, repr=False)

    def __bool__(self) -> bool:
        return self._holds_any

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Marks):
            return self is other
        if not (self and other):
            return bool(self) == bool(other)
        alike = len(self.sheets) == len(other.sheets)
        return alike and all(map(np.array_equal, self.sheets, other.sheets))

    def on(self, shape: tuple[int, ...]) -> Array:
        """The marks that show, as read-only int8."""
        if shape not in self._flat:
            self._flat[shape] = _flatten(self.sheets, shape)
        return self._flat[shape]

    def paint(
        self, shape: tuple[int, int], strokes: Sequence[Stroke]
    ) -> tuple["Marks", Window | None]:
        """The marks after some strokes, and the box that they changed, if any."""
        fits = bool(self.sheets) and self.sheets[-1].shape == shape
        below = self.sheets[:-1] if fits else self.sheets
        sheet, spans = self.sheets[-1].copy() if fits else np.zeros(shape, np.int8), []
        for stroke in strokes:
            value, window = stroke.value, stroke.window
            value = np.where(value == 0, np.int8(RUBBED_OUT), value) if below else value
            changing = stroke.where & (sheet[window] != value)
            rows, columns = (np.flatnonzero(changing.any(axis)) for axis in (1, 0))
            if len(rows):
                top, left = (window[axis].indices(shape[axis])[0] for axis in (0, 1))
                spans.append((top + rows[[0, -1]], left + columns[[0, -1]]))
                np.copyto(sheet[window], value, where=changing)
        painted = Marks((*below, read_only(sheet)))
        if not spans or (below and np.array_equal(painted.on(shape), self.on(shape))):
            return self, None
        low, high = np.min(spans, (0, 2)), np.max(spans, (0, 2)) + 1
        return painted, (slice(low[0], high[0]), slice(low[1], high[1]))

    def cut_out(self, box: Window) -> Patch:
        """The patch that puts a box back as it is now."""
        return Patch(box, zlib.compress(self.sheets[-1][box].tobytes(), 1))

    def paste(self, patch: Patch) -> "Marks":
        """The marks with a patch put back."""
        sheet = self.sheets[-1].copy()
        part = sheet[patch.box]
        part[:] = np.frombuffer(zlib.decompress(patch.packed), np.int8).reshape(part.shape)
        return Marks((*self.sheets[:-1], read_only(sheet)))

    def over(self, older: "Marks") -> "Marks":
        """These marks, with others showing wherever these have none."""
        pile: list[Array] = []
        for shape, alike in groupby((*older.sheets, *self.sheets), np.shape):
            pile.append(read_only((_pile if pile else _flatten)(list(alike), shape)))
        return Marks(tuple(pile))

    def translate(self, ids: Mapping[int, int]) -> "Marks":
        """The same marks under other ids."""
        return Marks(tuple(translate(sheet, ids) for sheet in self.sheets))

    @cached_property
    def _holds_any(self) -> bool:
        return any(np.count_nonzero(sheet) for sheet in self.sheets)


def _flatten(sheets: Sequence[Array], shape: tuple[int, ...]) -> Array:
    if not sheets:
        return read_only(np.zeros(shape, np.int8))
    pile = _pile(sheets, shape)
    return read_only(pile * (pile != RUBBED_OUT) if pile.min() == RUBBED_OUT else pile)


def _pile(sheets: Sequence[Array], shape: tuple[int, ...]) -> Array:
    pile = resample_labels(sheets[0], shape).view()
    for sheet in sheets[1:]:
        upper = resample_labels(sheet, shape)
        pile = np.where(upper != 0, upper, pile)
    return pile
