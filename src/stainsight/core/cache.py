"""The caches of one image: of its stages, and of its tiles."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from stainsight.core.arrays import Array, read_only

Value = TypeVar("Value")

# Told what is about to be done and the share already done. It may raise, to cancel.
Progress: TypeAlias = Callable[[str, float], None]


class StageCache:
    """Each stage's latest result and the inputs that made it, so its size is bounded."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[tuple[object, ...], Any]] = {}

    def holds(self, stage: str, inputs: tuple[object, ...]) -> bool:
        """Arrays among `inputs` match by identity, and the rest by value."""
        return stage in self._entries and all(map(_same, self._entries[stage][0], inputs))

    def get(self, stage: str, inputs: tuple[object, ...], compute: Callable[[], Value]) -> Value:
        """The stage's result, computed only if its inputs have changed."""
        if not self.holds(stage, inputs):
            self._entries.pop(stage, None)  # free the old result before making the new one
            result = compute()
            for part in result if isinstance(result, tuple) else (result,):
                if isinstance(part, np.ndarray):
                    read_only(part)
            self._entries[stage] = (inputs, result)
        return self._entries[stage][1]

    def drop(self, stage: str) -> None:
        """Free a large result that was only a step on the way."""
        self._entries.pop(stage, None)

    def snapshot(self, name: str, array: Array) -> Array:
        """A private copy of a caller's array, which stays the same object until it changes."""
        entry = self._entries.get(name)
        if entry is None or not np.array_equal(entry[1], array):
            entry = self._entries[name] = ((), read_only(array.copy()))
        return entry[1]


class BoundedCache(Generic[Value]):
    """Holds at most `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._room = limit
        self._entries: dict[Hashable, tuple[Value, int]] = {}

    def get(self, key: Hashable) -> Value | None:
        """The value, if it is held."""
        return self._entries[key][0] if key in self._entries else None

    def drop(self, key: Hashable) -> None:
        """Forget a value, if it is held."""
        self._room += self._entries.pop(key, (None, 0))[1]

    def put(self, key: Hashable, value: Value, size: int, *, urgent: bool) -> None:
        """Keep a value if there is room. Only an urgent one makes room, by dropping the oldest.

        If every value did, a pass over more than fits would drop each just before its next use.
        """
        self.drop(key)
        while urgent and size > self._room and self._entries:
            self.drop(next(iter(self._entries)))
        if size <= self._room:
            self._entries[key] = (value, size)
            self._room -= size


def _same(old: object, new: object) -> bool:
    arrays = isinstance(old, np.ndarray) or isinstance(new, np.ndarray)
    return old is new or (not arrays and bool(old == new))
