"""Work off the UI thread, where the latest request of each kind wins."""

import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari.utils.notifications import notification_manager, show_error, show_info
from psygnal import Signal as PlainSignal
from qtpy.QtCore import QObject, Qt, QTimer, Signal

from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError

_QUIET_SECONDS = 0.06


class _Cancelled(Exception):
    pass


@dataclass(eq=False)
class _Job:
    key: Hashable
    work: Callable[[Progress], Any]
    done: Callable[[Any], Iterator[None] | None] | None
    title: str
    promise: Future[Any] | None = None  # is given the error, or cancelled, if `done` leaves it open
    cancelled: bool = False


def plain(text: str) -> str:
    """Qt would render a name such as <b> as markup; a zero-width space stops that."""
    return text.replace("<", "<\u200b")


def tell(text: str) -> None:
    """Say what was done."""
    show_info(plain(text))


def tell_written(*paths: Path) -> None:
    """The names come first, since napari cuts a long notice short."""
    tell(f"Wrote {', '.join(path.name for path in paths)} in {paths[0].parent}.")


def report_error(error: BaseException) -> None:
    """Bad input is a plain notification; anything else is a fault, and keeps its traceback."""
    if isinstance(error, StainsightError | MemoryError):
        show_error(plain(str(error)) or "There is not enough memory.")
    else:
        notification_manager.receive_error(type(error), error, error.__traceback__)


def guarded(action: Callable[[], object]) -> Callable[..., None]:
    """A slot in which bad input becomes a notification."""

    def slot(*_: object) -> None:
        try:
            action()
        except StainsightError as error:
            report_error(error)

    return slot


class Jobs(QObject):
    """Runs `work(progress)` on a thread, then `done(result)` on the UI thread.

    `done` may be a generator, to let the window breathe between slow steps.
    """

    status = PlainSignal(str, float)  # an empty text means that nothing is running
    _posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._pool = ThreadPoolExecutor(4, "stainsight-job")
        self._disk = ThreadPoolExecutor(1, "stainsight-save")
        self._running: dict[Hashable, _Job] = {}
        self._waiting: dict[Hashable, _Job] = {}
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        """Whether anything is running, in view or not."""
        return bool(self._running)

    def start(
        self,
        key: Hashable,
        work: Callable[[Progress], Any],
        done: Callable[[Any], Iterator[None] | None] | None = None,
        title: str = "",
        promise: Future[Any] | None = None,
    ) -> None:
        """Drop any job with this key and run this one. A job with no title shows no progress."""
        job = _Job(key, work, done, title, promise)
        if key in self._running:
            self.cancel(lambda other: other == key)
            self._waiting[key] = job
        else:
            self._launch(job, self._pool)

    def later(self, key: Hashable, action: Callable[[], None]) -> None:
        """Act once things have been quiet for a moment, as they are not during a stroke."""
        self.start(key, lambda _: time.sleep(_QUIET_SECONDS), lambda _: action())

    def keep(
        self, work: Callable[[], Any], done: Callable[[Any], None] | None = None
    ) -> "Future[None]":
        """Write users' work to disk, after all that was asked for before. Nothing cancels it.

        The future says when it has ended, and holds nothing of it in memory.
        """
        self._launch(_Job(("keep", object()), lambda _: work(), done, ""), self._disk)
        return self._disk.submit(lambda: None)

    def wait_for_disk(self) -> None:
        """Block until all that `keep` has been given is written."""
        self._disk.submit(lambda: None).result()

    def is_running(self, key: Hashable) -> bool:
        """Whether a job with this key will still deliver a result."""
        return key in self._waiting or (key in self._running and not self._running[key].cancelled)

    def any_running(self, chosen: Callable[[Any], bool]) -> bool:
        """Whether `is_running` holds for any key that is chosen."""
        return any(self.is_running(key) for key in self._running if chosen(key))

    def post(self, function: Callable[[], None]) -> None:
        """From any thread, have the UI thread call a function."""
        self._posted.emit(function)

    def cancel(self, chosen: Callable[[Any], bool] | None = None) -> None:
        """Drop the jobs whose keys are chosen; by default, all that show progress."""
        for job in [*self._running.values(), *self._waiting.values()]:
            if chosen(job.key) if chosen else job.title:
                job.cancelled = True
                if job.promise is not None:
                    job.promise.cancel()
                self._waiting.pop(job.key, None)

    def _launch(self, job: _Job, threads: ThreadPoolExecutor) -> None:
        def progress(step: str, share: float) -> None:
            if job.cancelled:
                raise _Cancelled
            if job.title:
                self.post(lambda: self._announce(job, f"{job.title}: {step}", share))

        self._running[job.key] = job
        self._announce(job, job.title, 0)
        future = threads.submit(job.work, progress)
        future.add_done_callback(
            lambda ended: self.post(lambda: self._step(job, _deliver(job, ended)))
        )

    def _announce(self, job: _Job, text: str, share: float) -> None:
        if job.title and self._running.get(job.key) is job:
            self.status.emit(text, float(share))

    def _step(self, job: _Job, steps: Iterator[None]) -> None:
        try:
            if not job.cancelled:
                next(steps)
                QTimer.singleShot(0, lambda: self._step(job, steps))
                return
        except StopIteration:
            pass
        except Exception as error:
            report_error(error)
            if job.promise is not None and not job.promise.done():
                job.promise.set_exception(error)
        if job.promise is not None:
            job.promise.cancel()
        del self._running[job.key]
        if successor := self._waiting.pop(job.key, None):
            self._launch(successor, self._pool)
        elif job.title and not any(other.title for other in self._running.values()):
            self.status.emit("", 0.0)

    def _call(self, function: Callable[[], None]) -> None:
        function()


def _deliver(job: _Job, ended: Future[Any]) -> Iterator[None]:
    result = ended.result()
    if job.done is not None:
        yield from job.done(result) or ()
