"""Making a model from what is open in the viewer, and putting it to use."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.napari.desk import Desk
from stainsight.napari.jobs import tell
from stainsight.napari.workbench import Workbench
from stainsight.recognition.model import Model
from stainsight.regions.classes import ONE_CLASS, Legend, as_classes, translate
from stainsight.workflows.training import train

Truth = Callable[[Grid], Array]


def marked_desks(bench: Workbench) -> list[Desk]:
    """The open images that the user has corrected or hinted."""
    marked = [
        desk
        for desk in bench.desks.values()
        if desk.case.state.marks["edits"] or desk.case.state.marks["hints"]
    ]
    if not marked:
        raise StainsightError("Nothing is marked yet. Hint, correct or accept some regions first.")
    return marked


def teach(
    bench: Workbench,
    truths: Mapping[Desk, Truth | None],
    base: Model | None,
    truth_classes: tuple[str, ...] = (),
    **options: Any,
) -> None:
    """Learn from each image's marks, over its truth if it has one. `options` go to `train`."""
    cases = [desk.case for desk in truths]
    runs, params = [case.plan() for case in cases], bench.shared.training_params()
    legend, ids = _shared_legend(bench.current().case.legend, [case.legend for case in cases])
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
        return renumber(truth(grid), truth_ids)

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
    start_training(bench, work, remark)


def start_training(
    bench: Workbench, work: Callable[[Progress], Model | None], remark: str = ""
) -> None:
    """Make a model in the background, and then find RoIs with it."""
    before = bench.shared.model and bench.shared.model.digest

    def use(model: Model | None) -> None:
        now, unsaved = bench.shared.model, {other.digest for other in bench.shared.unsaved_models()}
        if now is not None and now.digest != before and now.digest in unsaved:
            raise StainsightError("The model was changed during training. Train again.")
        bench.shared.use_model(model)
        if model is not None:
            tell(f"The model is in use; save it from the Train tab.{remark} {model.report or ''}")
        if bench.desk is not None:
            bench.desk.find()

    bench.jobs.start(("train",), work, use, "Training")


def _shared_legend(legend: Legend, others: Iterable[Legend]) -> tuple[Legend, list[dict[int, int]]]:
    """One legend with the classes of all, and its id for each id of each of the others."""
    tables = []
    for other in others:
        legend, ids = legend.admit(other, lone=True)
        tables.append(ids)
    return legend, tables
