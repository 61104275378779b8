"""Scoring a cohort against its truth: at one setting, or over a sweep."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from stainsight.analysis.found import Found
from stainsight.cohorts.inputs import Input, Listing, pair_inputs, pair_with_truth
from stainsight.cohorts.jobs import Job, Outcome
from stainsight.core.errors import StainsightError, naming
from stainsight.evaluation.comparison import match_result
from stainsight.evaluation.overlay import overlay
from stainsight.evaluation.scores import ClassScores, Scores
from stainsight.evaluation.truth import Truth
from stainsight.io.atomic import refuse_existing, staging, write_bytes, write_text
from stainsight.io.paths import hide_folders
from stainsight.io.tables import is_our_table, read_table, settings_cell, write_table
from stainsight.project.folder import Folder
from stainsight.project.names import named_for, relink
from stainsight.project.project import Project
from stainsight.project.project_case import ProjectCase
from stainsight.regions.choice import ClassChoice
from stainsight.reports.report import Scored, html_report
from stainsight.workflows.sweeps import Sweep, sweep

SCORES, REPORT, CASES = "scores.csv", "report.html", "cases"
_PICTURE = ".overlay.jpg"
_PICTURE_SIDE = 1000  # at which single nests can be judged


@dataclass(frozen=True, kw_only=True)
class ScoringJob(Job):
    classes: ClassChoice = field(default_factory=ClassChoice)

    DISPOSABLE = True

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"classes": dataclasses.asdict(self.classes)}


@dataclass(frozen=True, kw_only=True)
class EvaluateJob(ScoringJob):
    """The cases named in `stored` are scored as `project` has them, corrections included."""

    project: Path | None = None
    stored: frozenset[str] = frozenset()

    RECORD = ".scores.run.json"

    def finish(self, case: Input, output: Path) -> Outcome:
        # A stored result can be corrected at any time, so its scores are never reused.
        return Job.finish(replace(self, overwrite=True) if self.project else self, case, output)

    def run(self, case: Input, stem: Path | None) -> dict[str, Any]:
        found, review = self._result(case)
        with naming(case.truth):
            truth = case.read_truth(found.grid)
            ours = found.class_map, found.classes, found.searched, found.grid
            pair = match_result(*ours, truth, self.classes, found.legend.reported)
        if stem is not None:
            picture = imagecodecs.jpeg8_encode(overlay(found, pair, _PICTURE_SIDE), level=80)
            write_bytes(f"{stem}{_PICTURE}", bytes(picture), overwrite=True)
        scale = {
            "mpp_assumed": found.grid.mpp_assumed,
            "mpp_estimated": bool(found.grid.estimated_mpp),
        }
        result: dict[str, Any] = review | scale
        if len(pair.classes) > 1:
            confusion = pair.class_scores().confusion
            result |= {"classes": pair.classes, "confusion": confusion.tolist()}
        return result | {"counts": dataclasses.astuple(pair.scores())}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"stored_results": self.project is not None}

    def _result(self, case: Input) -> tuple[Found, dict[str, Any]]:
        if self.project is None or case.name not in self.stored:
            return self.analysis(case).find(self.params, self.model), {}
        opened = ProjectCase(Folder(self.project), case)
        review = opened.record.review
        return opened.result(), {"status": review.status, "changed": review.changed_fraction}


@dataclass(frozen=True, kw_only=True)
class SweepJob(ScoringJob):
    vary: dict[str, list[object]] = field(default_factory=dict)

    RECORD = ".sweep.run.json"

    def run(self, case: Input, stem: Path | None) -> dict[str, Any]:
        analysis = self.analysis(case)
        with naming(case.truth):
            truth = Truth(case.read_truth(analysis.grid), self.classes)
            truth.marks(analysis.grid)  # here, so that a fault names its file
        result = sweep(
            analysis,
            self.vary,
            truth,
            params=self.params,
            model=self.model,
            keep_masks=False,
        )
        counts = [dataclasses.astuple(result.scores[i][0]) for i in np.ndindex(result.shape)]
        return {"counts": counts}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"vary": list(self.vary.items())}  # their order matters


def cases_to_evaluate(
    job: EvaluateJob, images: Path, masks: Path, output: Path | None, *, only_corrected: bool
) -> tuple[EvaluateJob, Listing]:
    """Pair the images. If they or the output are a project, the job takes its stored results."""
    folders = [Folder(path) for path in (images, output) if path and path.is_dir()]
    folder = next((folder for folder in folders if folder.records()), None)
    try:
        listing = pair_inputs(images, masks, output)
    except StainsightError:
        if folder is None or folder.path != Folder(images).path:
            raise
        listing = Listing(*pair_with_truth(Project(images).sources(), masks, output))
    if folder is None:
        return job, listing
    cases, records = named_for(folder, listing.inputs), folder.records()
    for case in cases:
        if case.name in records and case.image.exists() and records[case.name].is_from(case.image):
            relink(folder, case, records[case.name])
    stored = {name for name, record in records.items() if record.review.saves or not only_corrected}
    job = replace(job, project=folder.path, stored=frozenset(stored))
    return job, replace(listing, inputs=cases)


def scored_cases(outcomes: Sequence[Outcome]) -> list[Scored]:
    """The scores of an evaluation."""
    scored = []
    for outcome in outcomes:
        result, by_class = outcome.result, None
        if "confusion" in result:
            by_class = ClassScores(tuple(result["classes"]), np.array(result["confusion"]))
        review = result.get("status"), result.get("changed", 0.0)
        scored.append(Scored(outcome.case.name, Scores(*result["counts"]), by_class, *review))
    return scored


def check_evaluation(output: Path, job: Job, names: Sequence[str]) -> None:
    """A report may be written again only with the same settings and at least the same images."""
    repeated = job.overwrite
    if not repeated and is_our_table(output / SCORES):
        rows, known = read_table(output / SCORES), set(names)
        # A name that looks like a formula was written with a quote in front.
        same_images = all({row["image"], row["image"].removeprefix("'")} & known for row in rows)
        same_settings = not rows or rows[0]["settings"] == settings_cell(job.settings())
        repeated = same_images and same_settings
    for name in (SCORES, REPORT):
        refuse_existing(output / name, overwrite=repeated)


def write_evaluation(
    output: Path,
    job: EvaluateJob,
    scored: Sequence[Scored],
    problems: Sequence[str],
    places: Sequence[Path],
) -> None:
    """Write the table of scores, and the report. Neither says where `places` lie."""
    problems = [hide_folders(problem, output, *places) for problem in problems]
    rows = [case.row() for case in scored]
    columns = list(dict.fromkeys(key for row in rows for key in row))

    def picture(name: str) -> bytes:
        return Path(f"{output / CASES / name}{_PICTURE}").read_bytes()

    with staging(output / "evaluation", overwrite=True) as draft:
        write_table(draft.with_name(SCORES), columns, rows, job.settings(), overwrite=True)
        page = html_report(scored, picture, job.settings(), problems)
        write_text(draft.with_name(REPORT), page, overwrite=True)


def merged_sweep(plan: Sweep, outcomes: Sequence[Outcome]) -> Sweep:
    """One sweep that holds every case's scores."""
    scores = {
        index: [Scores(*outcome.result["counts"][position]) for outcome in outcomes]
        for position, index in enumerate(np.ndindex(plan.shape))
    }
    return replace(plan, scores=scores)
