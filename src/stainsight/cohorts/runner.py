"""Running a job over cases: in parallel, past bad files, and on from where a killed run stopped."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from stainsight.cohorts.inputs import Input
from stainsight.cohorts.jobs import Job
from stainsight.core.errors import StainsightError
from stainsight.core.scheduling import run_tasks
from stainsight.io.atomic import read_bytes, staging, write_text
from stainsight.io.slide_files import file_stamp, is_slide
from stainsight.io.versioned import parse_json, stamped, unstamped

_KIND, _VERSION = "run", 1


@dataclass(frozen=True)
class Outcome:
    """What became of one case."""

    case: Input
    result: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    resumed: bool = False


def run_cohort(
    job: Job, cases: Sequence[Input], output: Path | None, scheduler: str | None = None
) -> Iterator[Outcome]:
    """Fields are one task each. Slides go one by one, and their tiles are the tasks."""
    folder = output and output.absolute()
    slides = {case for case in cases if _is_slide(case.image)}
    fields = [case for case in cases if case not in slides]
    if fields:
        yield from run_tasks(partial(_run_case, job, folder, None), fields, scheduler, backlog=8)
    for case in cases:
        if case in slides:
            yield _run_case(job, folder, scheduler, case)


def read_receipt(path: Path) -> dict[str, Any] | None:
    """What a finished case recorded, or None if there is no whole record."""
    with suppress(StainsightError):
        receipt = unstamped(parse_json(read_bytes(path, 2**24)), _KIND, _VERSION)
        if {"image", "inputs", "settings", "sizes", "result"} <= set(receipt):
            return receipt
    return None


def without_nan(values: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN, so an undefined number is null."""
    return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in values.items()}


def _run_case(job: Job, output: Path | None, scheduler: str | None, case: Input) -> Outcome:
    try:
        if output is None:
            return Outcome(case, job.run(case, None, scheduler))
        return _run_once(job, output / case.name, scheduler, case)
    except Exception as error:  # whatever one file does, the rest of the cohort goes on
        message = str(error) if isinstance(error, StainsightError | OSError) else repr(error)
        named = message.startswith((str(case.image), str(case.truth)))
        return Outcome(case, error=message if named else f"{case.image}: {message}")


def _run_once(job: Job, stem: Path, scheduler: str | None, case: Input) -> Outcome:
    path = Path(f"{stem}{job.RECEIPT}")
    files = [file for file in (case.image, case.truth) if file]
    inputs = [file_stamp(file) for file in files]
    settings = job.settings()
    if not job.overwrite and (receipt := read_receipt(path)):
        if receipt["settings"] != settings:
            raise StainsightError(
                f"{path} exists, from other settings. Choose another folder, or use --overwrite."
            )
        if receipt["inputs"] == inputs and receipt["sizes"] == _sizes(job.outputs(stem)):
            return Outcome(case, receipt["result"], resumed=True)
    result = without_nan(job.run(case, stem, scheduler))
    receipt = {"image": case.name, "inputs": inputs, "settings": settings, "result": result}
    receipt["sizes"] = _sizes(job.outputs(stem))
    text = json.dumps(stamped(_KIND, _VERSION, receipt), indent=1)
    with staging(stem, overwrite=True) as draft:  # which a rerun clears, if this one is killed
        write_text(f"{draft}{job.RECEIPT}", text, overwrite=True)
    return Outcome(case, result)


def _sizes(paths: list[Path]) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in paths if path.exists()}


def _is_slide(path: Path) -> bool:
    with suppress(StainsightError):  # it is reported when its turn comes
        return is_slide(path)
    return False
