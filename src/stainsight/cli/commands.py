"""The commands. Each imports what it needs when it runs, so that `--help` stays quick."""

import dataclasses
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from stainsight.cli.options import (
    Classes,
    Images,
    Inputs,
    Json,
    Masks,
    ModelFile,
    Output,
    Scheduler,
    Settings,
    output_option,
)
from stainsight.cli.starting import quick_imports
from stainsight.core.errors import StainsightError
from stainsight.io.versioned import software

app = App(
    name="stainsight",
    help="Find and score diagnostic regions in H&E histology. For research use only.",
    version=software,
    default_parameter=Parameter(negative=(), show_default=False),
)
_SETTINGS, _CLASSES = Settings(), Classes()


@app.command
def view(
    path: Annotated[
        Path | None,
        Parameter(
            help="An image, a slide, or a folder of images or results. By default, a sample."
        ),
    ] = None,
    *,
    output: Annotated[
        Path | None, output_option("Where a folder's results go. By default, in FOLDER-results.")
    ] = None,
    model: ModelFile = None,
    mpp: Annotated[
        float | None, Parameter(help="The scale of a folder's images, in µm per pixel.")
    ] = None,
    images: Annotated[
        Path | None, Parameter(help="Where the images are, if they have been moved.")
    ] = None,
) -> None:
    """Open napari with the dock, to look at an image or to review a folder."""
    if not has_display():
        raise StainsightError("There is no display to open napari on. Try `stainsight find`.")
    with quick_imports():
        from stainsight.napari.launch import open_viewer, run_viewer

    viewer, _ = open_viewer(path, output=output, images=images, model=model, mpp=mpp)
    run_viewer(viewer)


@app.command
def demo(
    *, output: Annotated[Path, output_option("By default, demo-output.")] = Path("demo-output")
) -> int:
    """Show a sample's tumour in napari. With no display, write pictures and print scores."""
    if not has_display():
        _demo_in_files(output)
        return 0
    with quick_imports():
        from stainsight.napari.launch import open_demo, run_viewer

    viewer, _ = open_demo()
    run_viewer(viewer)
    return 0


@app.command
def separate(
    inputs: Inputs,
    /,
    *,
    output: Output,
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Separate the stains of each image, and write each stain as a TIFF."""
    with quick_imports():
        from stainsight.cli.running import follow, make_job
        from stainsight.cohorts.inputs import find_inputs
        from stainsight.cohorts.jobs import SeparateJob
        from stainsight.cohorts.runner import run_cohort

    job = make_job(SeparateJob, settings, scheduler=scheduler)
    listing = find_inputs(inputs, output)
    return follow(listing, run_cohort(job, listing.inputs, output)).close(job, output)


@app.command
def find(
    inputs: Inputs,
    /,
    *,
    output: Output,
    model: ModelFile = None,
    crops: Annotated[bool, Parameter(help="Also write an image of each RoI.")] = False,
    also: Annotated[
        tuple[str, ...],
        Parameter(
            help="Further outputs, with commas between them. `score`, `saliency` and `disorder` "
            "are maps, `asap` and `imagej` are outlines, and `figure` and `stages` are figures."
        ),
    ] = (),
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Find the RoIs of each image, and write their outlines, measurements and summary.csv."""
    with quick_imports():
        from stainsight.cli.running import SayOnce, follow, kept_notes, make_job
        from stainsight.cohorts.inputs import find_inputs
        from stainsight.project.finding import FindJob, continue_project, find_cohort
        from stainsight.project.folder import Folder

    extras = tuple(name.strip().lower() for text in also for name in text.split(","))
    job = make_job(FindJob, settings, model, crops=crops, extras=extras, scheduler=scheduler)
    listing = find_inputs(inputs, output)
    if not (settings.overwrite or model):
        has_params = bool(settings.params or settings.set)
        job = continue_project(job, listing.inputs, Folder(output), has_params=has_params)
    waiting = SayOnce(f"Waiting for another run in {output} to end.")
    tally = follow(listing, find_cohort(job, listing.inputs, Folder(output), waiting))
    return tally.close(job, output, kept_notes(tally, job.mpp))


@app.command
def train(
    images: Images,
    masks: Masks,
    /,
    *,
    output: Annotated[Path, output_option("The model file to write.")],
    method: Annotated[
        Literal["learned", "textons", "deep"],
        Parameter(
            help="The default is `learned`. `textons` is the paper's, and `deep` needs PyTorch."
        ),
    ] = "learned",
    backbone: Annotated[
        str | None, Parameter(help="The network that `deep` uses, by its name or folder.")
    ] = None,
    base: Annotated[Path | None, Parameter(help="A model to add these images to.")] = None,
    patients: Annotated[
        Path | None,
        Parameter(help="A CSV file with the columns image and patient, for holding patients out."),
    ] = None,
    seed: Annotated[int, Parameter(help="Changes which examples are drawn from the images.")] = 0,
    classes: Classes = _CLASSES,
    settings: Settings = _SETTINGS,
) -> int:
    """Learn a model from images and their masks or annotation files."""
    with quick_imports():
        from rich.console import Console

        from stainsight.cli import printing
        from stainsight.cli.running import make_job, say
        from stainsight.cohorts.folders import train_from_listing
        from stainsight.cohorts.inputs import pair_inputs
        from stainsight.cohorts.jobs import Job
        from stainsight.io.atomic import refuse_existing

    job = make_job(Job, settings, base)
    refuse_existing(output, overwrite=job.overwrite)
    listing = pair_inputs(images, masks)
    if listing.skipped:
        say(listing.skipped_message)
    options: dict[str, object] = {"method": method, "seed": seed}
    options |= {"backbone": backbone} if backbone else {}
    with Console(stderr=True).status("Training"):
        model = train_from_listing(
            listing,
            classes.choice(),
            job.mpp,
            patients,
            base=job.model,
            params=job.params,
            **options,
        )
    model.save(output, overwrite=job.overwrite)
    printing.print_model(model, output)
    return 0


@app.command
def learn(
    project: Annotated[Path, Parameter(help="A folder of results, from `find` or the dock.")],
    /,
    *,
    base: Annotated[
        Path | None, Parameter(help="A model to add to, in place of the project's.")
    ] = None,
    undo: Annotated[
        bool, Parameter(help="Go back to the model from before the last time, and to its results.")
    ] = False,
) -> int:
    """Learn from a project's reviewed cases, and run its other cases again."""
    with quick_imports():
        from rich.console import Console
        from rich.text import Text

        from stainsight.cli import printing
        from stainsight.cli.running import Tally, say
        from stainsight.project.project import open_project
        from stainsight.project.work_file import MODELS, model_path
        from stainsight.recognition.model import load_model

    opened, tally = open_project(project), Tally()
    with Console(stderr=True).status("Learning") as status:
        start = load_model(base) if base else None
        act = opened.undo_learn if undo else partial(opened.learn, base=start)
        problems = act(progress=lambda step, _: status.update(Text(step)))
    for problem in problems:
        tally.fail(problem)
    if (model := opened.model) is not None:
        printing.print_model(model, model_path(project / MODELS, model.digest))
    say(f"The cases that are not reviewed now have {'its' if model else 'the built-in'} RoIs.")
    return int(bool(problems))


@app.command
def evaluate(
    images: Images,
    masks: Masks,
    /,
    *,
    output: Annotated[Path | None, output_option("A folder for a table and a report.")] = None,
    model: ModelFile = None,
    json: Json = False,
    classes: Classes = _CLASSES,
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Score RoIs against ground truth. Give a folder of results to score what it holds."""
    with quick_imports():
        from stainsight.cli import printing
        from stainsight.cli.running import follow, make_job
        from stainsight.cohorts.runner import run_cohort
        from stainsight.evaluation.scores import mean_scores
        from stainsight.evaluation.truth import check_truth_files
        from stainsight.reports import scoring
        from stainsight.reports.report import pooled_classes, review_sentence

    job = make_job(
        scoring.EvaluateJob, settings, model, classes=classes.choice(), scheduler=scheduler
    )
    chosen = bool(model or settings.params or settings.set or settings.mpp)
    job, listing = scoring.cases_to_evaluate(job, images, masks, output, only_corrected=chosen)
    check_truth_files((case.truth for case in listing.inputs), job.classes)
    if output:
        scoring.check_evaluation(output, job, [case.name for case in listing.inputs])
    tally = follow(listing, run_cohort(job, listing.inputs, output and output / scoring.CASES))
    if not (scored := scoring.scored_cases(tally.done)):
        return 1
    if output:
        places = [images, masks, *(case.image.parent for case in listing.inputs)]
        scoring.write_evaluation(output, job, scored, tally.problems, places)
    scores = [case.scores for case in scored]
    by_class = pooled_classes(case.by_class for case in scored)
    if json:
        rows = [case.row() for case in scored]
        printing.print_json(mean_scores(scores), rows, by_class, tally.problems, job.settings())
    else:
        printing.print_scores(scores, merged=by_class is not None)
        printing.print_classes(by_class)
    stored = sum(case.status is not None for case in scored)
    source = f"{stored} were scored as {job.project} has them." if stored else ""
    return tally.close(job, output, [source, review_sentence(scored)])


@app.command
def compare(
    first: Annotated[Path, Parameter(help="The outlines to score, as a file or a folder.")],
    second: Annotated[Path, Parameter(help="The outlines to take as the reference.")],
    /,
    *,
    images: Annotated[Path | None, Parameter(help="The images that both were drawn on.")] = None,
    mpp: Annotated[
        float | None, Parameter(help="The scale in µm per pixel, for distances in µm.")
    ] = None,
    json: Json = False,
    classes: Classes = _CLASSES,
) -> int:
    """Compare two sets of outlines, such as those of two raters."""
    with quick_imports():
        from stainsight.cli import printing
        from stainsight.cli.running import Tally, say
        from stainsight.core.grid import check_mpp
        from stainsight.evaluation.scores import mean_scores
        from stainsight.reports.comparing import compare_sets
        from stainsight.reports.report import pooled_classes

    check_mpp(mpp)
    choice, tally = classes.choice(), Tally()
    comparison = compare_sets(first, second, choice, images, mpp)
    for problem in comparison.problems:
        tally.fail(problem)
    if not (agreements := list(comparison.agreements.values())):
        return 1
    rows = [{"image": name, **pair.as_dict()} for name, pair in comparison.agreements.items()]
    scores = [pair.scores for pair in agreements]
    by_class = pooled_classes(pair.classes for pair in agreements)
    others = printing.other_spreads(rows)
    if json:
        settings = {"software": software(), "mpp": mpp, "classes": dataclasses.asdict(choice)}
        printing.print_json(mean_scores(scores) | others, rows, by_class, tally.problems, settings)
    else:
        printing.print_scores(scores, merged=by_class is not None)
        printing.print_others(others, with_sd=len(rows) > 1)
        printing.print_classes(by_class)
    say(f"{len(rows)} compared, with {second} as the reference.")
    if any(pair.size_assumed for pair in agreements):
        say(
            "Outlines do not say how large their image is, so it was taken to end where they do. "
            "Specificity, error and kappa depend on that. Give --images to set it."
        )
    return int(bool(tally.problems))


@app.command
def sweep(
    images: Images,
    masks: Masks,
    /,
    *,
    vary: Annotated[
        list[str],
        Parameter(
            help="The values to try, as NAME=a,b,c or NAME=start:stop:count.", consume_multiple=True
        ),
    ],
    output: Output,
    score: Annotated[
        Literal["dice", "iou", "error", "sensitivity", "specificity"],
        Parameter(help="The score that decides which settings are best. By default, dice."),
    ] = "dice",
    model: ModelFile = None,
    classes: Classes = _CLASSES,
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Try several values of one or two parameters, and write their scores and the best."""
    with quick_imports():
        from stainsight.analysis.settings import format_value, save_params
        from stainsight.cli.running import assignments, follow, make_job
        from stainsight.cohorts.inputs import pair_inputs
        from stainsight.cohorts.runner import run_cohort
        from stainsight.evaluation.scores import percent
        from stainsight.evaluation.truth import check_truth_files
        from stainsight.io.atomic import refuse_existing
        from stainsight.reports import scoring
        from stainsight.workflows.sweeps import parse_values, plan_sweep

    values = {name: parse_values(text) for name, text in assignments(vary)}
    fields = {"classes": classes.choice(), "scheduler": scheduler, "vary": values}
    job = make_job(scoring.SweepJob, settings, model, **fields)
    plan, table, best = plan_sweep(job.params, values), output / "sweep.csv", output / "best.json"
    for path in (table, best):
        refuse_existing(path, overwrite=job.overwrite)
    listing = pair_inputs(images, masks, output)
    check_truth_files((case.truth for case in listing.inputs), job.classes)
    tally = follow(listing, run_cohort(job, listing.inputs, output / scoring.CASES))
    if not tally.done:
        return 1
    result = scoring.merged_sweep(plan, tally.done)
    index = result.best(score)
    result.write_csv(table, overwrite=job.overwrite)
    save_params(best, result.params_at(index), mpp=job.mpp, overwrite=job.overwrite)
    chosen = result.values_at(index)
    at = ", ".join(f"{name}={format_value(value)}" for name, value in chosen.items())
    print(f"Best {score}: {percent(result.surface(score)[index])}% at {at}")
    return tally.close(job, output)


@app.command
def parameters() -> None:
    """List every parameter, as a Markdown table."""
    with quick_imports():
        from stainsight.analysis.settings import parameter_table

    print(parameter_table())


def has_display() -> bool:
    """Only on Linux can there be none."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _demo_in_files(output: Path) -> None:
    with quick_imports():
        import imagecodecs

        from stainsight.analysis.one_call import find_rois
        from stainsight.analysis.settings import RoiParams
        from stainsight.cli import printing
        from stainsight.evaluation.comparison import match_as_one
        from stainsight.evaluation.overlay import overlay
        from stainsight.io.atomic import write_bytes
        from stainsight.samples import bundled as samples

    shown = {
        "carcinoma": (
            "tumour",
            "Tumour, by the built-in network (its training included synthetic fields)",
        ),
        "skin": ("attention", "Cellular regions, by attention alone (the skin has no tumour)"),
    }
    for name, (prior, title) in shown.items():
        sample, picture = getattr(samples, name)(), output / f"{name}-overlay.png"
        found = find_rois(sample.rgb, RoiParams(prior=prior), sample.mpp)
        match = match_as_one(found, sample.truth)
        write_bytes(picture, bytes(imagecodecs.png_encode(overlay(found, match))), overwrite=True)
        print(f"{title}, against the {name} sample's {sample.truth_name}:")
        printing.print_scores([match.scores()])
        print(f"Wrote {picture}: green is a hit, red a false alarm and blue a miss.\n")
