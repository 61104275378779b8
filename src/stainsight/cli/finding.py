"""The commands that write results: `separate`, `find`, `train` and `learn`."""

from functools import partial
from pathlib import Path
from typing import Any

from stainsight.cli.options import Classes, Settings
from stainsight.cli.running import SayOnce, Tally, follow, make_job, say
from stainsight.cohorts.inputs import find_inputs, pair_inputs
from stainsight.cohorts.jobs import Job, SeparateJob
from stainsight.cohorts.runner import run_cohort
from stainsight.io.atomic import refuse_existing
from stainsight.project.finding import FindJob, find_cohort
from stainsight.project.folder import Folder
from stainsight.project.work_file import MODELS, model_path
from stainsight.recognition.model import Model, load_model


def separate(inputs: list[Path], output: Path, settings: Settings, scheduler: str | None) -> int:
    job = make_job(SeparateJob, settings, scheduler=scheduler)
    listing = find_inputs(inputs, output)
    return follow(listing, run_cohort(job, listing.inputs, output)).close(job, output)


def find(
    inputs: list[Path], output: Path, model: Path | None, settings: Settings, **options: Any
) -> int:
    job, listing = make_job(FindJob, settings, model, **options), find_inputs(inputs, output)
    waiting = SayOnce(f"Waiting for another run in {output} to end.")
    tally = follow(listing, find_cohort(job, listing.inputs, Folder(output), waiting))
    return tally.close(job, output, _kept_notes(tally, job.mpp))


def train(
    images: Path,
    masks: Path,
    output: Path,
    base: Path | None,
    classes: Classes,
    settings: Settings,
    **options: Any,
) -> int:
    from rich.console import Console  # slow to import

    from stainsight.cohorts.folders import train_from_listing

    job = make_job(Job, settings, base)
    refuse_existing(output, overwrite=job.overwrite)
    listing = pair_inputs(images, masks)
    if listing.skipped:
        say(listing.skipped_message)
    with Console(stderr=True).status("Training"):
        model = train_from_listing(
            listing, classes.choice(), job.mpp, base=job.model, params=job.params, **options
        )
    model.save(output, overwrite=job.overwrite)
    _describe(model, output)
    return 0


def learn(folder: Path, base: Path | None, undo: bool) -> int:
    from rich.console import Console  # slow to import
    from rich.text import Text

    from stainsight.project.project import open_project

    project, tally = open_project(folder), Tally()
    with Console(stderr=True).status("Learning") as status:
        start = load_model(base) if base else None
        act = project.undo_learn if undo else partial(project.learn, base=start)
        problems = act(progress=lambda step, _: status.update(Text(step)))
    for problem in problems:
        tally.fail(problem)
    if (model := project.model) is not None:
        _describe(model, model_path(folder / MODELS, model.digest))
    say(f"The cases that are not reviewed now have {'its' if model else 'the built-in'} RoIs.")
    return int(bool(problems))


def _describe(model: Model, path: Path) -> None:
    classes = f", of {', '.join(model.classes)}" if len(model.classes) > 1 else ""
    print(f"Wrote {path}: {model.method}, from {len(model.info.trained_on)} images{classes}.")
    if model.report is not None:
        print(model.report)


def _kept_notes(tally: Tally, mpp: float | None) -> list[str]:
    """Results that are not simply this command's."""
    records = [outcome.record for outcome in tally.done if outcome.record]
    waiting = [record for record in records if record.review.status != "reviewed"]
    counts = {
        "were reviewed, and stay as they were saved": len(records) - len(waiting),
        "keep their corrections": sum(bool(record.review.changed_px) for record in waiting),
        "keep the settings that learning or an earlier release gave them": sum(
            record.renewed for record in waiting
        ),
        "keep the scale that they were saved with, and not --mpp. To correct it, type it in the "
        "dock and press This scale for all": sum(
            mpp not in (None, record.settings.get("mpp")) for record in records
        ),
    }
    return [f"{count} {words}." for words, count in counts.items() if count]
