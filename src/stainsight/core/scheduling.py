"""Running tasks on Dask: local threads, or a cluster that is already up."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from stainsight.core.errors import StainsightError
from stainsight.core.threads import on_one_thread, thread_count

if TYPE_CHECKING:
    from distributed import Client, Future

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 20  # long enough for a worker to start, or for its nanny to restart it
_POLL_SECONDS = 1


class ClusterError(StainsightError):
    """The cluster is at fault, and not the image, so there is no use in trying the next."""


def run_tasks(
    task: Callable[[Item], Result], items: Sequence[Item], scheduler: str | None, *, backlog: int
) -> Iterator[Result]:
    """Yield `task(item)` in order, holding at most `backlog` results a thread at any time."""
    if scheduler is not None:
        yield from _on_cluster(task, items, scheduler, backlog)
    elif len(items) <= 1:
        yield from map(task, items)
    else:
        import dask.threaded  # slow to import

        name, threads = _new_key(), thread_count()
        for start in range(0, len(items), backlog * threads):
            batch = items[start : start + backlog * threads]
            # Bound arguments stay whole; Dask would search loose ones for tasks. It starts with the
            # highest key.
            graph = {
                f"{name}-{len(batch) - index:06}": (partial(on_one_thread, task, item),)
                for index, item in enumerate(batch)
            }
            yield from dask.threaded.get(graph, list(graph), num_workers=threads)


def cluster_threads(scheduler: str) -> int:
    """Count the tasks that a cluster can run at once."""
    with _connect(scheduler) as client:
        return _count_threads(client, scheduler)


def _on_cluster(
    task: Callable[[Item], Result], items: Sequence[Item], scheduler: str, backlog: int
) -> Iterator[Result]:
    with _connect(scheduler) as client:
        # The task may hold a model, so it is sent once. Scattered data would die with a worker.
        shared = client.submit(partial(_itself, task), key=_new_key())
        threads = max(sum(client.nthreads().values()), 1)
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(client.submit(partial(_apply, item), shared, key=_new_key()))
            if len(running) >= backlog * threads:
                yield _await_result(client, scheduler, running.popleft())
                threads = _count_threads(client, scheduler)
        while running:
            yield _await_result(client, scheduler, running.popleft())


@contextmanager
def _connect(scheduler: str) -> Iterator["Client"]:
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm.core import CommClosedError

    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {scheduler}. Check the address, or leave it out "
            f"to work on this computer. ({error})"
        ) from error
    try:
        yield client
    except KilledWorker as error:
        raise ClusterError(
            f"The workers at {scheduler} keep dying. Give them more memory, and run this again."
        ) from error
    except Exception as error:
        lost = CancelledError | CommClosedError | ClosedClientError
        if client.status == "running" and not isinstance(error, lost):
            raise
        raise ClusterError(
            f"The Dask scheduler at {scheduler} has stopped. Start it, and run this again."
        ) from error
    finally:
        with suppress(OSError):
            client.close()


def _await_result(client: "Client", scheduler: str, future: "Future[Result]") -> Result:
    while not future.done():
        try:
            future.exception(timeout=_POLL_SECONDS)
        except TimeoutError:
            _count_threads(client, scheduler)
    return future.result()


def _count_threads(client: "Client", scheduler: str) -> int:
    """The threads of all workers, once there is a worker."""
    deadline = time.monotonic() + _WORKER_SECONDS
    while not (threads := sum(client.nthreads().values())):
        if time.monotonic() > deadline:
            raise ClusterError(
                f"The Dask scheduler at {scheduler} has had no worker for "
                f"{_WORKER_SECONDS} seconds. Start one with `dask worker`, and run this again."
            )
        time.sleep(_POLL_SECONDS / 10)
    return threads


def _new_key() -> str:
    return f"stainsight-{uuid.uuid4().hex}"


def _itself(task: Callable[[Item], Result]) -> Callable[[Item], Result]:
    return task


def _apply(item: Item, task: Callable[[Item], Result]) -> Result:
    return task(item)
