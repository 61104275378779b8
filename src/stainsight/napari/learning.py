"""Making a model from what is open in the viewer, and putting it to use."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Layer

from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.evaluation.truth import Truth
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.jobs import tell
from stainsight.napari.layer_truth import read_side
from stainsight.napari.session import Session
from stainsight.recognition.model import Model
from stainsight.regions.choice import ClassChoice
from stainsight.regions.classes import ONE_CLASS, Legend, as_classes, translate
from stainsight.workflows.training import train


def describe_model(model: Model) -> str:
    """Say how many images it has learned from."""
    count = len(model.info.trained_on)
    return f"{count} image{'' if count == 1 else 's'}"


def finished_images(session: Session) -> dict[CaseLayers, Layer | Path | None]:
    """Find the open images that can teach: each with its mask, or None if it has only marks."""
    images, finished = session.images, {}
    for image in dict.fromkeys([*map(images.of_layer, images.layers()), *images.opened.values()]):
        likely = images.owners.truth_for(session.viewer.layers, image.source)
        masks = [image.scoreboard.truth, *(layer for layer in likely if layer is not image.search)]
        mask = next((mask for mask in masks if mask is not None), None)
        if mask is not None or image.case.state.marks["edits"] or image.case.state.marks["hints"]:
            finished[image] = mask
    if not finished:
        raise StainsightError("No open image has a mask, a hint or a correction to learn from.")
    return finished


def teach(
    session: Session,
    masks: Mapping[CaseLayers, Layer | Path | None],
    choice: ClassChoice,
    base: Model | None,
    **options: Any,
) -> None:
    """Learn from each image's marks, over its mask if it has one. `options` go to `train`."""
    truths = {
        image: None if mask is None else read_side(mask, image.case, image.source, session.viewer)
        for image, mask in masks.items()
    }
    choice.check(truth.outlines for truth in truths.values() if truth)
    truth_classes = choice.classes if any(truths.values()) else ()
    cases = [image.case for image in truths]
    runs, params = [case.plan() for case in cases], session.training_params()
    legend, ids = _shared_legend(session.require().case.legend, [case.legend for case in cases])
    taught = {
        table[roi_class.id]
        for case, table in zip(cases, ids, strict=True)
        for roi_class in case.legend
        if case.is_marked(roi_class)
    }
    truth_ids = [legend.built_in] if truth_classes or not base else []
    if truth_classes not in ((), ONE_CLASS.names):
        named = as_classes(truth_classes)
        legend, table = legend.admit(named, lone=True)
        truth_ids = [table[class_id] for class_id in named.ids]
    if base is not None:
        legend, table = legend.admit(base.legend, lone=True)
        taught |= {table[class_id] for class_id in base.legend.ids}
    classes = legend.only({*taught, *truth_ids})

    def renumber(marks: Array, class_ids: Iterable[int]) -> Array:
        return translate(marks, dict(enumerate(map(classes.number_of_id, class_ids), 1)))

    def read(truth: Truth, grid: Grid) -> Array:
        marks = replace(truth, choice=choice).marks(grid).clip(max=len(choice.classes))
        return renumber(marks, truth_ids)

    def work(progress: Progress) -> Model:
        marks = [run.teaching(with_edits=True) for run in runs]
        return train(
            [run.image.pixels for run in runs],
            [truth and partial(read, truth) for truth in truths.values()],
            mpp=[run.state.mpp for run in runs],
            hints=[
                None
                if drawn is None
                else renumber(drawn, map(table.__getitem__, run.state.legend.ids))
                for drawn, run, table in zip(marks, runs, ids, strict=True)
            ],
            classes=classes,
            base=base,
            params=params,
            names=[case.name for case in cases],
            progress=progress,
            **options,
        )

    left_out = ", ".join(name for name in legend.names if name not in classes.names)
    remark = f" It has no example of {left_out}." if left_out else ""
    start_training(session, work, remark)


def start_training(
    session: Session, work: Callable[[Progress], Model | None], remark: str = ""
) -> None:
    """Make a model in the background, and then find RoIs with it."""
    before = session.model and session.model.digest

    def use(model: Model | None) -> None:
        now, unsaved = session.model, {other.digest for other in session.unsaved_models()}
        if now is not None and now.digest != before and now.digest in unsaved:
            raise StainsightError("The model was changed during training. Train again.")
        session.use_model(model)
        if model is not None:
            tell(f"The model is in use; save it under Model.{remark} {model.report or ''}")
        if session.current is not None:
            session.current.find()

    session.jobs.start(("train",), work, use, "Training")


def _shared_legend(legend: Legend, others: Iterable[Legend]) -> tuple[Legend, list[dict[int, int]]]:
    """One legend with the classes of all, and its id for each id of each of the others."""
    tables = []
    for other in others:
        legend, ids = legend.admit(other, lone=True)
        tables.append(ids)
    return legend, tables
