"""Running a job over a cohort: in parallel, and past bad files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from stainsight.cohorts.inputs import Input
from stainsight.cohorts.jobs import Job, Outcome
from stainsight.core.errors import StainsightError
from stainsight.core.scheduling import ClusterError, cluster_threads, run_tasks
from stainsight.io.slide_files import is_slide

_BACKLOG = 16  # cases for each thread, so that few threads idle at the end of a batch


def run_cohort(job: Job, cases: Sequence[Input], output: Path | None) -> Iterator[Outcome]:
    """Each field is one task. Slides go one by one, and their tiles are the tasks.

    On a cluster that has no more threads than there are slides, each slide is one task too.
    """
    folder = output and output.absolute()
    slides = {case for case in cases if _is_slide(case)}
    if job.scheduler and len(slides) > 1 and len(slides) >= cluster_threads(job.scheduler):
        slides = set()
    if whole := [case for case in cases if case not in slides]:
        task = partial(_run_case, replace(job, scheduler=None), folder)
        yield from run_tasks(task, whole, job.scheduler, backlog=_BACKLOG)
    for case in cases:
        if case in slides:
            yield _run_case(job, folder, case)


def _run_case(job: Job, output: Path | None, case: Input) -> Outcome:
    job.report(case)
    try:
        if output is None:
            return Outcome(case, job.run(case, None))
        return job.finish(case, output)
    except ClusterError:
        raise
    except Exception as error:  # whatever one file does, the rest of the cohort goes on
        job.report(case)  # which raises again if this was a request to stop
        message = str(error) if isinstance(error, StainsightError | OSError) else repr(error)
        named = message.startswith((str(case.image), str(case.truth)))
        return Outcome(case, error=message if named else f"{case.image}: {message}")


def _is_slide(case: Input) -> bool:
    with suppress(StainsightError):  # it is reported when its turn comes
        return is_slide(case.image)
    return False
