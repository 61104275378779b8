"""An object that announces its own changes, and that other threads may read meanwhile."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import numpy as np
from psygnal import Signal

Value = TypeVar("Value")


class Announcer:
    """`changed` emits the topic of each change, once that is complete."""

    changed = Signal(str)

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._revision = 0  # counts the changes that only the user could make again

    @contextmanager
    def _changing(self, *topics: str, by_user: bool = False) -> Iterator[None]:
        with self._lock:
            yield
            self._revision += by_user
        for topic in topics:
            self.changed.emit(topic)


class Announced(Generic[Value]):
    """An attribute. Setting it checks the value, and announces `topic` if the value is new."""

    def __init__(self, topic: str, check: Callable[[Any], Value], *, by_user: bool = False) -> None:
        self._topic, self._check, self._by_user = topic, check, by_user

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"_{name}"

    def __get__(self, owner: Announcer | None, kind: type) -> Value:
        return self if owner is None else getattr(owner, self._name)  # type: ignore[return-value]

    def __set__(self, owner: Announcer, value: Value) -> None:
        value, old = self._check(value), getattr(owner, self._name)
        arrays = isinstance(value, np.ndarray) or isinstance(old, np.ndarray)
        if arrays or value != old:
            with owner._changing(self._topic, by_user=self._by_user):
                setattr(owner, self._name, value)
