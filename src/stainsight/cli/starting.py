"""Starting a command quickly."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_FIRST = threading.Lock()


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keep the garbage collector off what is imported here, now and when the program ends.

    Modules are never garbage, yet going through them takes a third of a short command's time.
    """
    if not (_FIRST.acquire(blocking=False) and gc.isenabled()):  # later, there is real garbage
        yield
        return
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would search every package
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
