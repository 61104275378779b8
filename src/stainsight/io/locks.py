"""Locks between threads and programs, which end with their holder even if it is killed."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_RETRY_SECONDS = (0.001, 0.05)  # most locks are held for a moment, and a few for hours


@contextmanager
def locked(path: Path, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold the lock file at `path`, and remove it afterwards.

    `waiting` is called again and again while another holds it, and may raise to give up.
    """
    import filelock  # slow to import

    held: list[os.stat_result] = []
    lock = filelock.FileLock(path, timeout=0, on_acquired=lambda file: held.append(os.fstat(file)))
    pause, longest = _RETRY_SECONDS
    while True:
        try:
            lock.acquire()
        except filelock.Timeout:
            waiting()
            time.sleep(pause)
            pause = min(2 * pause, longest)
            continue
        with suppress(FileNotFoundError):  # the last holder removed the file that we locked
            if os.path.samestat(held[-1], path.stat()):
                break
        lock.release()
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove an open file; there `release` does it
            path.unlink()
        lock.release()
