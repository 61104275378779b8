"""What the commands share: turning options into a job, and saying how a run goes."""

import math
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from numba.core import event

from stainsight.analysis.analysis import settings_for
from stainsight.analysis.settings import load_params, parse_value
from stainsight.cli.options import Settings
from stainsight.cohorts.inputs import Listing
from stainsight.cohorts.jobs import Job, Outcome
from stainsight.core.errors import StainsightError
from stainsight.core.grid import ASSUMED_MPP, check_mpp
from stainsight.recognition.model import load_model

AnyJob = TypeVar("AnyJob", bound=Job)


def make_job(
    kind: type[AnyJob], settings: Settings, model_file: Path | None = None, **fields: Any
) -> AnyJob:
    """A job of this kind, from the options that all commands have and its further `fields`."""
    model = load_model(model_file) if model_file else None
    params, saved_mpp = load_params(settings.params) if settings.params else (None, None)
    changes = {name: parse_value(text) for name, text in assignments(settings.set)}
    mpp = saved_mpp if settings.mpp is None else settings.mpp
    check_mpp(mpp)
    params = settings_for(params, model).updated(changes)
    return kind(params=params, model=model, mpp=mpp, overwrite=settings.overwrite, **fields)


def assignments(texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The names and values of options written as NAME=VALUE."""
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise StainsightError(f"{text!r} should be NAME=VALUE, as in threshold=0.6.")
        yield name.strip(), value


@dataclass
class Tally:
    """The cases of a run that are done, and a message for each that is not."""

    done: list[Outcome] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def fail(self, problem: str) -> None:
        self.problems.append(problem)
        say(f"stainsight: {problem}")

    def close(self, job: Job, output: Path | None, notes: Sequence[str] = ()) -> int:
        """Sum the run up, and return the command's status."""
        if self.done:
            resumed = sum(outcome.resumed for outcome in self.done)
            say(
                f"{len(self.done)} done"
                + (f", {resumed} of them earlier" if resumed else "")
                + (f"; {len(self.problems)} failed" if self.problems else "")
                + (f". Results are in {output}." if output else ".")
            )
        for note in (*notes, *_scale_notes(job, [outcome.result for outcome in self.done])):
            if note:
                say(note)
        return int(bool(self.problems))


def follow(listing: Listing, outcomes: Iterable[Outcome]) -> Tally:
    """Name each bad file as it turns up, and show progress: a bar, or in a log each tenth."""
    tally, total = Tally(), len(listing.inputs)
    if listing.skipped:
        say(listing.skipped_message)
    for problem in listing.problems:
        tally.fail(problem)
    if on_terminal := sys.stderr.isatty():
        from rich.console import Console  # slow to import
        from rich.progress import track

        outcomes = track(outcomes, "", total, console=Console(stderr=True), transient=True)
    for count, outcome in enumerate(outcomes, 1):
        if outcome.error:
            tally.fail(outcome.error)
        else:
            tally.done.append(outcome)
        if not on_terminal and count < total and count % math.ceil(total / 10) == 0:
            say(f"{count} of {total}")
    return tally


def kept_notes(tally: Tally, mpp: float | None) -> list[str]:
    """Results that are not simply this `find`'s."""
    records = [outcome.record for outcome in tally.done if outcome.record]
    waiting = [record for record in records if record.review.status != "reviewed"]
    counts = {
        "were reviewed, and stay as they were saved": len(records) - len(waiting),
        "keep their corrections": sum(bool(record.review.changed_px) for record in waiting),
        "keep the settings that learning or an earlier release gave them": sum(
            record.renewed for record in waiting
        ),
        "keep the scale that they were saved with, and not --mpp. To correct it, type it in the "
        "dock and give it to all cases": sum(
            mpp not in (None, record.settings.get("mpp")) for record in records
        ),
    }
    return [f"{count} {words}." for words, count in counts.items() if count]


def say(line: str) -> None:
    """Tell the user something, apart from the results on standard output."""
    print(line, file=sys.stderr)


class SayOnce:
    """Says its line the first time that it is called."""

    def __init__(self, line: str) -> None:
        self._line, self._first = line, threading.Lock()

    def __call__(self) -> None:
        if self._first.acquire(blocking=False):
            say(self._line)


class _CompileNotice(event.Listener):
    _notice = SayOnce("Compiling for this computer. That takes some seconds, the first time only.")

    def on_start(self, happening: event.Event) -> None:
        self._notice()

    def on_end(self, happening: event.Event) -> None:
        pass


def _scale_notes(job: Job, results: Sequence[dict[str, Any]]) -> list[str]:
    estimated = sum(result.get("mpp_estimated", False) for result in results)
    assumed = sum(result.get("mpp_assumed", False) for result in results) - estimated
    counts = {
        "one was estimated": estimated,
        f"{ASSUMED_MPP} µm/px was taken": assumed,
    }
    if job.model and job.model.mpp:
        counts = {f"the model's own, {job.model.mpp:.3g} µm/px, was taken": estimated + assumed}
    return [
        f"{count} had no scale, so {how}. Give --mpp to set it, and to get areas in µm²."
        for how, count in counts.items()
        if count
    ]


event.register("numba:compile", _CompileNotice())
