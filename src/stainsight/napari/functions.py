"""The plain widgets in napari's menus: typed magicgui functions over the library.

Each takes layers, and gives ordinary layers. `run` does the work off the UI thread.
"""

from concurrent.futures import Future
from pathlib import Path
from typing import Annotated, Literal

from napari.layers import Image, Layer

from stainsight.analysis.analysis import Analysis, settings_for
from stainsight.analysis.settings import RoiParams
from stainsight.core.cache import Progress
from stainsight.evaluation.measurements import measure
from stainsight.napari import views
from stainsight.napari.panels.forms import control_for, control_for_scale
from stainsight.napari.panels.sweep_plot import VALUES_HELP, setting_title
from stainsight.napari.plain_widget import plain_widget
from stainsight.napari.runner import Made, Runner
from stainsight.napari.scorecard import compare_sides
from stainsight.recognition.model import load_model
from stainsight.regions.choice import typed_choice
from stainsight.regions.classes import ONE_CLASS
from stainsight.stains.params import StainParams
from stainsight.stains.presets import StainSet
from stainsight.workflows.sweeps import parse_ranges, sweep, sweepable, usual_values

_USUAL = RoiParams()
_SETTINGS = [(setting_title(name), name) for name in sweepable(_USUAL, None)]

Tissue = Annotated[Image, {"tooltip": "A colour image or slide."}]
Scale = Annotated[float, control_for_scale(min=0, tooltip="At auto, the image's own is used.")]
Prior = Annotated[Literal["tumour", "attention"], control_for("prior")]
Counted = Annotated[
    str,
    {
        "label": "Count",
        "tooltip": "If the truth has several labels: those that are RoI, as in 1,2; or the class "
        "of each, as in 1=tumour, 2=stroma.",
    },
]
Ignored = Annotated[str, {"label": "Ignore", "tooltip": "A label of the truth to leave out."}]


@plain_widget("Separate stains")
def separate_stains(
    run: Runner,
    image: Tissue,
    stains: Annotated[StainSet, control_for("stains.stains")] = _USUAL.stains.stains,
    smoothing: Annotated[float, control_for("stains.smoothing")] = _USUAL.stains.smoothing,
) -> Future[list[Layer]]:
    """Add a layer for each stain, in optical density."""
    params = StainParams(stains=stains, smoothing=smoothing)

    def work(analysis: Analysis, _: Progress) -> Made:
        return Made(views.pictures(params.names, views.Result(analysis.separate(params))))

    return run.on_image(image, work)


@plain_widget("Map saliency and disorder")
def saliency_and_disorder(
    run: Runner,
    image: Tissue,
    mpp: Scale = 0,
    window: Annotated[float, control_for("disorder.window")] = _USUAL.disorder.window,
) -> Future[list[Layer]]:
    """Add the two maps of attention, each from 0 to 1."""
    params = _USUAL.updated({"disorder.window": window})

    def work(analysis: Analysis, progress: Progress) -> Made:
        found = analysis.find(params, progress=progress)
        return Made(views.pictures(("saliency", "disorder"), views.Result(found.stains, found)))

    return run.on_image(image, work, mpp)


@plain_widget("Find RoIs")
def find_rois(
    run: Runner,
    image: Tissue,
    mpp: Scale = 0,
    look_for: Prior = _USUAL.prior,
    threshold: Annotated[float, control_for("threshold")] = _USUAL.threshold,
    min_area: Annotated[float, control_for("min_area")] = _USUAL.min_area,
    model: Annotated[
        Path | None, {"tooltip": "A model's file, or none for what is built in."}
    ] = None,
) -> Future[list[Layer]]:
    """Add a Labels layer of the regions, with their measures in its `features`."""
    changes = {"prior": look_for, "threshold": threshold, "min_area": min_area}

    def work(analysis: Analysis, progress: Progress) -> Made:
        learned = load_model(model) if model else None
        params = settings_for(None, learned).updated(changes)
        found = analysis.find(params, learned, progress=progress)
        return Made({"RoIs": views.rois_picture(found)}, regions=(found, measure(found)))

    return run.on_image(image, work, mpp)


@plain_widget("Compare")
def compare_with_truth(
    run: Runner,
    rois: Annotated[Layer, {"label": "RoIs", "tooltip": "The labels or shapes to score."}],
    truth: Annotated[Layer, {"tooltip": "A mask or shapes."}],
    counted: Counted = "",
    ignored: Ignored = "",
) -> Future[list[Layer]]:
    """Add a layer of the hits, false alarms and misses, and show the scores."""
    source, grid, ours = run.read_result(rois)
    theirs = run.read_truth(truth, source, typed_choice(counted, ignored.strip() or None), rois)

    def work(_: Progress) -> Made:
        card = compare_sides(ours, theirs, grid)
        return Made({"comparison": views.comparison_picture(card.outcomes, grid)}, card=card)

    return run.on_source(source, work)


@plain_widget("Sweep", follows_controls=False)
def sweep_parameters(
    run: Runner,
    image: Tissue,
    mpp: Scale = 0,
    look_for: Prior = _USUAL.prior,
    vary: Annotated[
        str, {"choices": _SETTINGS, "tooltip": "A setting of any stage."}
    ] = "threshold",
    over: Annotated[str, {"label": "over", "tooltip": VALUES_HELP}] = usual_values("threshold"),
    second: Annotated[
        str, {"label": "And", "choices": [("–", ""), *_SETTINGS], "tooltip": "A second setting."}
    ] = "",
    second_over: Annotated[str, {"label": "over", "tooltip": VALUES_HELP}] = "",
    truth: Annotated[Layer | None, {"tooltip": "A mask or shapes to score against."}] = None,
    counted: Counted = "",
    ignored: Ignored = "",
) -> Future[list[Layer]]:
    """Add the RoIs at each value under napari's sliders, and with a truth, plot their scores."""
    ranges = parse_ranges([(vary, over), (second, second_over)])
    choice = typed_choice(counted, ignored.strip() or None)
    theirs = None if truth is None else run.read_truth(truth, run.source(image), choice)

    def work(analysis: Analysis, progress: Progress) -> Made:
        result = sweep(
            analysis, ranges, theirs, params=RoiParams(prior=look_for), progress=progress
        )
        return Made({"sweep": views.sweep_picture(result, ONE_CLASS)}, sweep=result)

    return run.on_image(image, work, mpp)
