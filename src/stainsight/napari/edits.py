"""The user's marks, kept apart from any proposal, with undo."""

import zlib
from collections import deque
from dataclasses import dataclass

import numpy as np

from stainsight.core.arrays import Array

Window = tuple[slice, slice]
_HISTORY = 200


@dataclass(frozen=True)
class _Patch:
    window: Window
    packed: bytes


class Edits:
    """Signed marks (+1, −1, 0 unmarked). An action is all that is marked up to a `commit`."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.marks = np.zeros(shape, np.int8)
        self._open: list[_Patch] = []
        self._done: deque[list[_Patch]] = deque(maxlen=_HISTORY)
        self._undone: list[list[_Patch]] = []

    def mark(
        self, where: Array, sign: int | Array, window: Window = (slice(None), slice(None))
    ) -> None:
        """Give `sign` to the pixels of `window` that the boolean `where` picks."""
        part = self.marks[window]
        if (where & (part != sign)).any():
            self._open.append(self._patch(window))
            np.copyto(part, sign, where=where, casting="unsafe")

    def replace(self, marks: Array) -> None:
        """Set every mark, as one action."""
        self.mark(self.marks != marks, marks)
        self.commit()

    def commit(self) -> bool:
        """End the action; false if it changed nothing."""
        if not self._open:
            return False
        self._done.append(self._open)
        self._open, self._undone = [], []
        return True

    def abort(self) -> None:
        """Take back the unfinished action."""
        self._revert(self._open)
        self._open = []

    def undo(self) -> None:
        """Take back the last action, if there is one."""
        self.commit()
        if self._done:
            self._undone.append(self._revert(self._done.pop()))

    def redo(self) -> None:
        """Repeat the last action that was taken back."""
        self.commit()
        if self._undone:
            self._done.append(self._revert(self._undone.pop()))

    def _patch(self, window: Window) -> _Patch:
        return _Patch(window, zlib.compress(self.marks[window].tobytes(), 1))

    def _revert(self, action: list[_Patch]) -> list[_Patch]:
        """Put patches back, newest first, and return the action that reverts this."""
        inverse = []
        for patch in reversed(action):
            inverse.append(self._patch(patch.window))
            part = self.marks[patch.window]
            part[:] = np.frombuffer(zlib.decompress(patch.packed), np.int8).reshape(part.shape)
        return inverse
