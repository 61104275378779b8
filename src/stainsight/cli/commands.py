"""The commands and their help. Their work is in modules that are imported only to run one."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from stainsight.cli.options import (
    Classes,
    Json,
    ModelFile,
    OptionalOutput,
    Output,
    Scheduler,
    Settings,
)
from stainsight.cli.starting import quick_imports
from stainsight.core.errors import StainsightError
from stainsight.io.versioned import software

app = App(
    name="stainsight",
    help="Find and score diagnostic regions in H&E histology. For research use only.",
    version=software,
    default_parameter=Parameter(negative=()),
)
_SETTINGS, _CLASSES = Settings(), Classes()


@app.command
def view(
    path: Path | None = None,
    *,
    output: OptionalOutput = None,
    model: ModelFile = None,
    mpp: Annotated[float | None, Parameter(help="µm a pixel, in place of the files'.")] = None,
    images: Annotated[Path | None, Parameter(help="Where a project's images are now.")] = None,
) -> None:
    """Open napari with the dock: on an image, a slide, a folder of them, or a folder of results."""
    if not has_display():
        raise StainsightError("There is no display to open napari on. Try `stainsight find`.")
    with quick_imports():
        from stainsight.napari.launch import run_viewer

    run_viewer(path, output=output, images=images, model=model, mpp=mpp)


@app.command
def demo(*, output: Output = Path("demo-output")) -> int:
    """Show the skin sample's RoIs: in napari, or with no display as a picture and scores."""
    if not has_display():
        with quick_imports():
            from stainsight.cli import scoring

        return scoring.demo(output)
    view()
    return 0


@app.command
def separate(
    inputs: list[Path],
    /,
    *,
    output: Output,
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Write the stains of images, slides or folders of them."""
    with quick_imports():
        from stainsight.cli import finding

    return finding.separate(inputs, output, settings, scheduler)


@app.command
def find(
    inputs: list[Path],
    /,
    *,
    output: Output,
    model: ModelFile = None,
    crops: Annotated[bool, Parameter(help="Also write an image of each RoI.")] = False,
    also: Annotated[
        tuple[str, ...],
        Parameter(
            help="Further outputs, with commas between: the maps score, saliency and "
            "disorder, outlines for asap and imagej, a figure, and a figure of the stages."
        ),
    ] = (),
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Write the RoIs of images, slides or folders of them, and a summary."""
    with quick_imports():
        from stainsight.cli import finding

    extras = tuple(name.strip().lower() for text in also for name in text.split(","))
    return finding.find(
        inputs, output, model, settings, crops=crops, extras=extras, scheduler=scheduler
    )


@app.command
def train(
    images: Path,
    masks: Path,
    /,
    *,
    output: Output,
    method: Literal["learned", "textons", "deep"] = "learned",
    backbone: Annotated[str | None, Parameter(help="For deep: a model name or folder.")] = None,
    base: Annotated[Path | None, Parameter(help="A model to add these images to.")] = None,
    patients: Annotated[
        Path | None, Parameter(help="A CSV file with the columns image and patient.")
    ] = None,
    seed: int = 0,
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
    project: Path,
    /,
    *,
    base: Annotated[Path | None, Parameter(help="A model to add to, in place of its own.")] = None,
) -> int:
    """Learn from a project's reviewed cases, and renew its other cases."""
    with quick_imports():
        from stainsight.cli import finding

    return finding.learn(project, base)


@app.command
def evaluate(
    images: Path,
    masks: Path,
    /,
    *,
    output: OptionalOutput = None,
    model: ModelFile = None,
    json: Json = False,
    classes: Classes = _CLASSES,
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Score the RoIs of images, or of a project, against truth. -o adds a table and a report."""
    with quick_imports():
        from stainsight.cli import scoring

    return scoring.evaluate(images, masks, output, model, json, classes, settings, scheduler)


@app.command
def compare(
    first: Path,
    second: Path,
    /,
    *,
    images: Annotated[Path | None, Parameter(help="The images that both were drawn on.")] = None,
    mpp: Annotated[float | None, Parameter(help="µm a pixel, for distances in µm.")] = None,
    json: Json = False,
    classes: Classes = _CLASSES,
) -> int:
    """Compare two sets of outlines, as files or folders. The second is the reference."""
    with quick_imports():
        from stainsight.cli import scoring

    return scoring.compare(first, second, images, mpp, json, classes)


@app.command
def sweep(
    images: Path,
    masks: Path,
    /,
    *,
    vary: Annotated[
        list[str], Parameter(help="NAME=a,b,c or NAME=start:stop:count.", consume_multiple=True)
    ],
    output: Output,
    score: Literal["dice", "iou", "error", "sensitivity", "specificity"] = "dice",
    model: ModelFile = None,
    classes: Classes = _CLASSES,
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Score a grid of one or two parameters, and write the table and the best settings."""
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
