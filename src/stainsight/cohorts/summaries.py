"""The files that sum a cohort up."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from stainsight.cohorts.jobs import EvaluateJob, FindJob, Job
from stainsight.cohorts.report import html_report
from stainsight.cohorts.runner import Outcome, read_receipt
from stainsight.evaluation.measurements import AREA_COLUMNS
from stainsight.evaluation.scores import SCORE_NAMES, Scores
from stainsight.io.atomic import refuse_existing, staging, write_text
from stainsight.io.tables import read_settings, write_table
from stainsight.workflows.sweeps import Sweep

SUMMARY, SCORES, REPORT = "summary.csv", "scores.csv", "report.html"


def check_summary(output: Path, *, overwrite: bool) -> None:
    """Our own summary only ever gains rows, so only another file of its name is in the way."""
    refuse_existing(output / SUMMARY, overwrite=overwrite or bool(read_settings(output / SUMMARY)))


def write_summary(output: Path) -> None:
    """One row for each image that was finished in this folder, by this run or an earlier one."""
    paths = sorted(output.rglob(f"*{FindJob.RECEIPT}"))
    receipts = (read_receipt(path) for path in paths if path.parent.suffix != ".partial")
    rows = [
        {"image": receipt["image"], **receipt["result"], "settings": receipt["settings"]}
        for receipt in receipts
        if receipt and "roi_fraction" in receipt["result"]
    ]
    if rows:
        write_table(output / SUMMARY, ["image", *AREA_COLUMNS], rows, None, overwrite=True)


def check_evaluation(output: Path, job: Job, names: Sequence[str]) -> None:
    """A report may be written again only with the same settings and at least the same images."""
    if job.overwrite:
        return
    repeated = read_settings(output / SCORES) == job.settings()
    if repeated:
        with (output / SCORES).open(newline="", encoding="utf-8") as file:
            repeated = all(
                {row["image"], row["image"][1:]} & set(names) for row in csv.DictReader(file)
            )
    for name in (SCORES, REPORT):
        refuse_existing(output / name, overwrite=repeated)


def write_evaluation(
    output: Path, job: EvaluateJob, outcomes: Sequence[Outcome], problems: Sequence[str]
) -> None:
    """The table of scores, and the report."""
    scores = case_scores(outcomes)
    rows = [{"image": name, **score.as_dict()} for name, score in scores.items()]
    pictures = {name: job.outputs(output / "cases" / name)[0].read_bytes() for name in scores}
    page = html_report(scores, pictures, job.settings(), problems)
    with staging(output / "evaluation", overwrite=True) as draft:
        write_table(
            draft.with_name(SCORES), ["image", *SCORE_NAMES], rows, job.settings(), overwrite=True
        )
        write_text(draft.with_name(REPORT), page, overwrite=True)


def case_scores(outcomes: Sequence[Outcome]) -> dict[str, Scores]:
    """The scores of an evaluation, by case."""
    return {outcome.case.name: Scores(*outcome.result["counts"]) for outcome in outcomes}


def merged_sweep(plan: Sweep, outcomes: Sequence[Outcome]) -> Sweep:
    """One sweep that holds every case's scores."""
    scores = {
        index: [Scores(*outcome.result["counts"][position]) for outcome in outcomes]
        for position, index in enumerate(np.ndindex(plan.shape))
    }
    return replace(plan, scores=scores)
