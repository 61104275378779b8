"""Compiled kernels and the thread pool that runs them.

Kernels are serial and release the GIL: numba's own `parallel=True` aborts the process when
napari runs one of its kernels at the same moment under the workqueue threading layer.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_this_thread = threading.local()


def kernel(function: Function) -> Function:
    """Compile on first use, and cache the machine code on disk."""
    return numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy", forceinline=True)(
        function
    )


def thread_count() -> int:
    """Count the usable cores, unless `STAINSIGHT_THREADS` gives a number."""
    return max(1, int(os.environ.get("STAINSIGHT_THREADS", numba.config.NUMBA_NUM_THREADS)))


def map_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to each item. Items never depend on the thread count, so nor do results.

    The caller takes items too, so a short job never waits for a thread to wake or to be free.
    """
    if len(items) <= 1 or getattr(_this_thread, "is_mapping", False) or thread_count() == 1:
        return [function(item) for item in items]
    waiting, results, errors = deque(enumerate(items)), {}, {}

    def take_items() -> None:
        try:
            while True:
                index, item = waiting.popleft()
                try:
                    results[index] = on_one_thread(function, item)
                except BaseException as error:
                    errors[index] = error
                    return
        except IndexError:  # none is left
            return
        finally:
            waiting.clear()  # after an error or an interrupt, the others stop too

    pool = _pool(thread_count() - 1, os.getpid())
    helpers = [pool.submit(take_items) for _ in range(min(thread_count(), len(items)) - 1)]
    take_items()
    for helper in helpers:
        if not helper.cancel():
            helper.result()  # so that nothing is still running when an error is raised
    if errors:
        raise errors[min(errors)]
    return [results.pop(index) for index in range(len(items))]


def on_one_thread(function: Callable[[Item], Result], item: Item) -> Result:
    """Run one of several tasks that already fill the cores, without sharing out its parts."""
    before, _this_thread.is_mapping = getattr(_this_thread, "is_mapping", False), True
    try:
        return function(item)
    finally:
        _this_thread.is_mapping = before


def bands(length: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into near-equal (start, stop) pieces of at most `size`."""
    count = -(-length // size)
    return [(length * i // count, length * (i + 1) // count) for i in range(count)]


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, "stainsight-kernel")
