"""The cache of one image's stages."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stainsight.core.arrays import read_only

Value = TypeVar("Value")

# Told what is about to be done and the share already done. It may raise, to cancel.
Progress: TypeAlias = Callable[[str, float], None]


class StageCache:
    """Each stage's latest result and the inputs that made it, so its size is bounded."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[tuple[Any, ...], Any]] = {}

    def holds(self, stage: str, inputs: tuple[Any, ...]) -> bool:
        """Arrays among `inputs` match by identity, and the rest by value."""
        return stage in self._entries and all(map(_same, self._entries[stage][0], inputs))

    def get(self, stage: str, inputs: tuple[Any, ...], compute: Callable[[], Value]) -> Value:
        """The stage's result, computed only if its inputs have changed."""
        if not self.holds(stage, inputs):
            self._entries.pop(stage, None)  # free the old result before making the new one
            result = compute()
            for part in result if isinstance(result, tuple) else (result,):
                if isinstance(part, np.ndarray):
                    read_only(part)
            self._entries[stage] = (inputs, result)
        return self._entries[stage][1]

    def snapshot(self, name: str, array: Any) -> Any:
        """A private copy of a caller's array, which stays the same object until it changes."""
        entry = self._entries.get(name)
        if entry is None or not np.array_equal(entry[1], array):
            entry = self._entries[name] = ((), read_only(array.copy()))
        return entry[1]


def _same(old: Any, new: Any) -> bool:
    arrays = isinstance(old, np.ndarray) or isinstance(new, np.ndarray)
    return old is new or (not arrays and bool(old == new))
