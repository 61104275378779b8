"""The commands and their help. The work is in `actions`, which is imported only to run one."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from stainsight.cli.options import Classes, ModelFile, OptionalOutput, Output, Scheduler, Settings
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
def view(path: Path | None = None) -> None:
    """Open napari with the dock, on an image or slide, or on the skin sample."""
    if not has_display():
        raise StainsightError("There is no display to open napari on. Try `stainsight find`.")
    from stainsight.napari.launch import run_viewer

    run_viewer(path)


@app.command
def demo(*, output: Output = Path("demo-output")) -> int:
    """Show the skin sample's RoIs: in napari, or with no display as a picture and scores."""
    if not has_display():
        from stainsight.cli import actions

        return actions.demo(output)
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
    from stainsight.cli import actions

    return actions.separate(inputs, output, settings, scheduler)


@app.command
def find(
    inputs: list[Path],
    /,
    *,
    output: Output,
    model: ModelFile = None,
    crops: Annotated[bool, Parameter(help="Also write an image of each RoI.")] = False,
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Write the RoIs of images, slides or folders of them, and a summary."""
    from stainsight.cli import actions

    return actions.find(inputs, output, model, crops, settings, scheduler)


@app.command
def train(
    images: Path,
    masks: Path,
    /,
    *,
    output: Output,
    method: Literal["learned", "textons", "deep"] = "learned",
    backbone: Annotated[str | None, Parameter(help="For deep: a model name or folder.")] = None,
    seed: int = 0,
    classes: Classes = _CLASSES,
    settings: Settings = _SETTINGS,
) -> int:
    """Learn a model from images and their masks or annotation files."""
    options: dict[str, object] = {"method": method, "seed": seed} | (
        {"backbone": backbone} if backbone else {}
    )
    from stainsight.cli import actions

    return actions.train(images, masks, output, classes, settings, options)


@app.command
def evaluate(
    images: Path,
    masks: Path,
    /,
    *,
    output: OptionalOutput = None,
    model: ModelFile = None,
    json: Annotated[bool, Parameter(help="Print the scores as JSON.")] = False,
    classes: Classes = _CLASSES,
    settings: Settings = _SETTINGS,
    scheduler: Scheduler = None,
) -> int:
    """Score RoIs against ground truth. With -o, also write a table and a report."""
    from stainsight.cli import actions

    return actions.evaluate(images, masks, output, model, json, classes, settings, scheduler)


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
    from stainsight.cli import actions

    return actions.sweep(images, masks, vary, output, score, model, classes, settings, scheduler)


@app.command
def parameters() -> None:
    """List every parameter, as a Markdown table."""
    from stainsight.analysis.settings import parameter_table

    print(parameter_table())


def has_display() -> bool:
    """Only on Linux can there be none."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
