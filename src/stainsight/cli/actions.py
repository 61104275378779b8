"""What each command does."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import imagecodecs
from rich.console import Console
from rich.progress import track

from stainsight.analysis.analysis import settings_for
from stainsight.analysis.one_call import find_rois
from stainsight.analysis.settings import load_params, parse_value, save_params
from stainsight.cli.options import Classes, Settings
from stainsight.cohorts import summaries
from stainsight.cohorts.folders import train_from_folders
from stainsight.cohorts.inputs import Listing, find_inputs, pair_inputs
from stainsight.cohorts.jobs import EvaluateJob, FindJob, Job, SeparateJob, SweepJob
from stainsight.cohorts.runner import Outcome, run_cohort, without_nan
from stainsight.core.errors import StainsightError
from stainsight.core.grid import ASSUMED_MPP, check_mpp
from stainsight.evaluation.overlay import overlay
from stainsight.evaluation.scores import SCORE_TITLES, Scores, compare, mean_scores, percent
from stainsight.evaluation.truth_files import check_truth_files
from stainsight.io.atomic import refuse_existing, write_bytes
from stainsight.recognition.model import load_model
from stainsight.regions.choice import ClassChoice
from stainsight.regions.truth import truth_marks
from stainsight.samples import bundled as samples
from stainsight.workflows.sweeps import parse_values, plan_sweep

AnyJob = TypeVar("AnyJob", bound=Job)


def demo(output: Path) -> int:
    sample = samples.skin()
    found = find_rois(sample.rgb, mpp=sample.mpp)
    picture = output / "skin-overlay.png"
    marks = truth_marks(sample.truth, found.grid)
    write_bytes(picture, bytes(imagecodecs.png_encode(overlay(found, marks))), overwrite=True)
    print(f"Skin sample, untrained, against its {sample.truth_name}:")
    _print_scores([compare(found, sample.truth)])
    print(f"Wrote {picture}: green is a hit, red a false alarm and blue a miss.")
    return 0


def separate(inputs: list[Path], output: Path, settings: Settings, scheduler: str | None) -> int:
    job = _job(SeparateJob, settings)
    done, problems = _run(job, find_inputs(inputs, output), output, scheduler)
    return _closing(done, problems, output)


def find(
    inputs: list[Path],
    output: Path,
    model: Path | None,
    crops: bool,
    settings: Settings,
    scheduler: str | None,
) -> int:
    job = _job(FindJob, settings, model, crops=crops)
    summaries.check_summary(output, overwrite=job.overwrite)
    done, problems = _run(job, find_inputs(inputs, output), output, scheduler)
    summaries.write_summary(output)
    return _closing(done, problems, output)


def train(
    images: Path,
    masks: Path,
    output: Path,
    classes: Classes,
    settings: Settings,
    options: dict[str, Any],
) -> int:
    job = _job(Job, settings, None, classes)
    refuse_existing(output, overwrite=job.overwrite)
    with Console(stderr=True).status("Training"):
        model = train_from_folders(
            images, masks, job.classes, mpp=job.mpp, params=job.params, **options
        )
    model.save(output, overwrite=job.overwrite)
    print(f"Wrote {output}: {model.method}, from {len(model.info.trained_on)} images.")
    return 0


def evaluate(
    images: Path,
    masks: Path,
    output: Path | None,
    model: Path | None,
    as_json: bool,
    classes: Classes,
    settings: Settings,
    scheduler: str | None,
) -> int:
    job = _job(EvaluateJob, settings, model, classes)
    listing = pair_inputs(images, masks, output)
    check_truth_files((case.truth for case in listing.inputs), job.classes)
    if output:
        summaries.check_evaluation(output, job, [case.name for case in listing.inputs])
    done, problems = _run(job, listing, output and output / "cases", scheduler)
    if not done:
        return 1
    scores = summaries.case_scores(done)
    if output:
        summaries.write_evaluation(output, job, done, problems)
    if as_json:
        means = mean_scores(scores.values())
        document = {
            "mean": without_nan({name: mean for name, (mean, _) in means.items()}),
            "sd": without_nan({name: sd for name, (_, sd) in means.items()}),
            "images": [{"image": n, **without_nan(s.as_dict())} for n, s in scores.items()],
            "problems": problems,
            "settings": job.settings(),
        }
        print(json.dumps(document, indent=1))
    else:
        _print_scores(list(scores.values()))
    return _closing(done, problems, output)


def sweep(
    images: Path,
    masks: Path,
    vary: list[str],
    output: Path,
    score: str,
    model: Path | None,
    classes: Classes,
    settings: Settings,
    scheduler: str | None,
) -> int:
    values = {name: parse_values(text) for name, text in _assignments(vary)}
    job = _job(SweepJob, settings, model, classes, vary=values)
    plan, table, best = plan_sweep(job.params, values), output / "sweep.csv", output / "best.json"
    for path in (table, best):
        refuse_existing(path, overwrite=job.overwrite)
    listing = pair_inputs(images, masks, output)
    check_truth_files((case.truth for case in listing.inputs), job.classes)
    done, problems = _run(job, listing, None, scheduler)
    if not done:
        return 1
    result = summaries.merged_sweep(plan, done)
    index = result.best(score)
    result.write_csv(table, overwrite=job.overwrite)
    save_params(best, result.params_at(index), mpp=job.mpp, overwrite=job.overwrite)
    print(f"Best {score}: {percent(result.surface(score)[index])} at {result.values_at(index)}")
    return _closing(done, problems, output)


def _job(
    kind: type[AnyJob],
    settings: Settings,
    model_file: Path | None = None,
    classes: Classes | None = None,
    **own: Any,
) -> AnyJob:
    model = load_model(model_file) if model_file else None
    params, saved_mpp = load_params(settings.params) if settings.params else (None, None)
    changes = {name: parse_value(text) for name, text in _assignments(settings.set)}
    mpp = saved_mpp if settings.mpp is None else settings.mpp
    check_mpp(mpp)
    classes = classes or Classes()
    names = [name.strip() for text in classes.classes for name in text.split(",")]
    choice = ClassChoice(names or None, classes.ignore, classes.within)
    params = settings_for(params, model).updated(changes)
    return kind(params, model, mpp, choice, settings.overwrite, **own)


def _assignments(texts: Iterable[str]) -> Iterable[tuple[str, str]]:
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise StainsightError(f"{text!r} should be NAME=VALUE, as in threshold=0.6.")
        yield name.strip(), value


def _run(
    job: Job,
    listing: Listing,
    output: Path | None,
    scheduler: str | None,
) -> tuple[list[Outcome], list[str]]:
    """Name each bad file as it turns up, and show progress: a bar, or in a log each tenth."""
    cases, done, problems = listing.inputs, [], list(listing.problems)
    if listing.skipped:
        _say(listing.skipped_message)
    for problem in problems:
        _say(f"stainsight: {problem}")
    console, outcomes = Console(stderr=True), run_cohort(job, cases, output, scheduler)
    bar = track(outcomes, "", len(cases), console=console, transient=True)
    for count, outcome in enumerate(bar if console.is_terminal else outcomes, 1):
        if outcome.error:
            problems.append(outcome.error)
            _say(f"stainsight: {outcome.error}")
        else:
            done.append(outcome)
        if not console.is_terminal and count < len(cases) and not count % -(-len(cases) // 10):
            _say(f"{count} of {len(cases)}")
    return done, problems


def _closing(done: Sequence[Outcome], problems: Sequence[str], output: Path | None) -> int:
    if done:
        resumed = sum(outcome.resumed for outcome in done)
        _say(
            f"{len(done)} done"
            + (f", {resumed} of them earlier" if resumed else "")
            + (f"; {len(problems)} failed" if problems else "")
            + (f". Results are in {output}." if output else ".")
        )
    if assumed := sum(outcome.result.get("mpp_assumed", False) for outcome in done):
        _say(f"{assumed} had no scale, so {ASSUMED_MPP} µm/px was taken. Give --mpp to set it.")
    return int(bool(problems))


def _print_scores(scores: list[Scores]) -> None:
    for name, (mean, sd) in mean_scores(scores).items():
        spread = f" ± {percent(sd)}" if len(scores) > 1 else ""
        print(f"{SCORE_TITLES[name]:<12}{percent(mean):>6}{spread} %")


def _say(line: str) -> None:
    print(line, file=sys.stderr)
