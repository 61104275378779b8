"""Compiled kernels and the thread pool that runs them.

Kernels are serial and release the GIL: numba's own `parallel=True` aborts the process when
napari runs one of its kernels at the same moment under the workqueue threading layer.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.extending import intrinsic

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_POOL_NAME = "stainsight-kernel"


def kernel(function: Function) -> Function:
    """Compile on first use, and cache the machine code on disk."""
    return numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy", forceinline=True)(
        function
    )


@intrinsic
def _prefetch(_: Any, values: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(values)(context, builder, arguments[0])
        address, flag = builder.gep(array.data, [arguments[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        to_read, every_cache, is_data = flag(0), flag(3), flag(1)
        builder.call(hint, [address, to_read, every_cache, is_data])

    return numba.void(values, numba.intp), generate


# In a kernel, `prefetch(values, index)` says that `values[index]` will soon be read. It is only
# a hint to the processor, so an index outside the array does no harm.
prefetch: Callable[[Any, int], None] = _prefetch


def thread_count() -> int:
    """All usable cores, unless `STAINSIGHT_THREADS` says otherwise."""
    return max(1, int(os.environ.get("STAINSIGHT_THREADS", numba.config.NUMBA_NUM_THREADS)))


def map_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to each item. Items never depend on the thread count, so nor do results."""
    threads = thread_count()
    nested = threading.current_thread().name.startswith(_POOL_NAME)
    if threads == 1 or len(items) <= 1 or nested:
        return [function(item) for item in items]
    futures = [_pool(threads, os.getpid()).submit(function, item) for item in items]
    wait(futures)  # so that nothing is still running when one's error is raised
    return [future.result() for future in futures]


def bands(length: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into near-equal (start, stop) pieces of at most `size`."""
    count = -(-length // size)
    return [(length * i // count, length * (i + 1) // count) for i in range(count)]


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, _POOL_NAME)
