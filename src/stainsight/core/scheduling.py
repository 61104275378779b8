"""Running tasks on Dask: local threads, or a cluster that is already up."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from stainsight.core.errors import StainsightError
from stainsight.core.threads import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10


def run_tasks(
    task: Callable[[Item], Result], items: Sequence[Item], scheduler: str | None, *, backlog: int
) -> Iterator[Result]:
    """Yield `task(item)` in order, holding at most `backlog` results a thread at any time."""
    if len(items) == 1 and scheduler is None:
        yield task(items[0])
        return
    import dask.threaded  # slow to import

    with ExitStack() as stack:
        threads = thread_count()
        get: Callable[..., Any] = partial(dask.threaded.get, num_workers=threads)
        if scheduler is not None:
            from distributed import Client

            try:
                client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise StainsightError(
                    f"No Dask scheduler answers at {scheduler}: {error}"
                ) from error
            stack.enter_context(client)
            threads = max(sum(client.nthreads().values()), 1)
            get = client.get
        for start in range(0, len(items), backlog * threads):
            batch = items[start : start + backlog * threads]
            # Bound arguments stay whole; Dask would search loose ones for tasks.
            graph = {f"stainsight-{uuid.uuid4().hex}": (partial(task, item),) for item in batch}
            yield from get(graph, list(graph))
