"""The commands and their help. Their work is in modules that are imported only to run one."""

import os
import sys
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
        with quick_imports():
            from stainsight.cli import scoring

        return scoring.demo(output)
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
        from stainsight.cli import finding

    return finding.separate(inputs, output, settings, scheduler)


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
        from stainsight.cli import finding

    extras = tuple(name.strip().lower() for text in also for name in text.split(","))
    return finding.find(
        inputs, output, model, settings, crops=crops, extras=extras, scheduler=scheduler
    )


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
    options: dict[str, object] = {"method": method, "seed": seed, "patients": patients}
    options |= {"backbone": backbone} if backbone else {}
    with quick_imports():
        from stainsight.cli import finding

    return finding.train(images, masks, output, base, classes, settings, **options)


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
        from stainsight.cli import finding

    return finding.learn(project, base, undo)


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
        from stainsight.cli import scoring

    return scoring.evaluate(images, masks, output, model, json, classes, settings, scheduler)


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
        from stainsight.cli import scoring

    return scoring.compare(first, second, images, mpp, json, classes)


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
        from stainsight.cli import scoring

    return scoring.sweep(images, masks, vary, output, score, model, classes, settings, scheduler)


@app.command
def parameters() -> None:
    """List every parameter, as a Markdown table."""
    with quick_imports():
        from stainsight.analysis.settings import parameter_table

    print(parameter_table())


def has_display() -> bool:
    """Only on Linux can there be none."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
