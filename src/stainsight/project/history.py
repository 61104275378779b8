"""The log that undo and redo step through."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

_REMEMBERED_ACTIONS = 200

# Takes a change to a case back, and returns the step that makes it again. It is handed the case,
# since to hold it would make a circle that keeps a closed case's pixels in memory.
Step = Callable[[Any], "Step"]


class History:
    """An action is the steps that one undo takes back."""

    def __init__(self) -> None:
        self._done: deque[Sequence[Step]] = deque(maxlen=_REMEMBERED_ACTIONS)
        self._undone: deque[Sequence[Step]] = deque()

    def __bool__(self) -> bool:
        return bool(self._done or self._undone)

    def record(self, *steps: Step) -> None:
        """Add an action."""
        if steps:
            self._done.append(steps)
            self._undone.clear()

    def undo(self, case: object) -> None:
        """Take back the last action, if there is one."""
        _move(case, self._done, self._undone)

    def redo(self, case: object) -> None:
        """Repeat the last action that was taken back."""
        _move(case, self._undone, self._done)


def _move(case: object, source: deque[Sequence[Step]], target: deque[Sequence[Step]]) -> None:
    if source:
        target.append([step(case) for step in reversed(source[-1])])
        source.pop()
