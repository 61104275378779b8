"""Making one change to many finished cases, with progress."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from stainsight.analysis.settings import RoiParams
from stainsight.cohorts.inputs import Input
from stainsight.cohorts.jobs import Job, Outcome
from stainsight.cohorts.runner import run_cohort
from stainsight.core.cache import Progress
from stainsight.project.changing import update_case
from stainsight.project.folder import Folder
from stainsight.project.listing import in_review_order
from stainsight.project.reading import StoredCase, open_image
from stainsight.project.writing import Update

Change = Callable[[StoredCase, Job], Update | None]


def change_cases(
    folder: Folder, names: Iterable[str], change: Change, progress: Progress | None
) -> list[str]:
    """Change some cases on this computer, and return the cause of each failure."""
    if not (wanted := set(names)):
        return []
    cases = [case for case in in_review_order(folder) if case.name in wanted]
    counter = CaseProgress(len(cases), progress)
    job = _ChangeJob(params=RoiParams(), change=change, watcher=counter.report)
    try:
        return counter.failures(run_cohort(job, cases, folder.path))
    finally:
        folder.write_summary()
        folder.prune_models()


class CaseProgress:
    """Turns the names that a run reports, from several threads, into progress through a cohort."""

    def __init__(self, total: int, progress: Progress | None) -> None:
        self._total, self._progress, self._begun = total, progress, set[str]()

    def report(self, name: str) -> None:
        self._begun.add(name)
        if self._progress is not None:
            count = len(self._begun)
            self._progress(f"case {count} of {self._total}", (count - 1) / self._total)

    def wait(self) -> None:
        if self._progress is not None:
            self._progress("waiting for another run to end", 0)

    def failures(self, outcomes: Iterable[Outcome]) -> list[str]:
        return [outcome.error for outcome in outcomes if outcome.error]


@dataclass(frozen=True, kw_only=True)
class _ChangeJob(Job):
    change: Change

    def finish(self, case: Input, output: Path) -> Outcome:
        folder = Folder(output)
        image = open_image(case, folder.record(case.name))
        _, record = update_case(folder, case, image, lambda stored: self.change(stored, self))
        return Outcome.of(case, record) if record else Outcome(case)
