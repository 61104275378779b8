"""Making a model from what is open in the viewer, and putting it to use."""

from collections.abc import Callable, Mapping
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
from stainsight.regions.classes import as_classes
from stainsight.regions.renumbering import Legend, joined, renumbered
from stainsight.workflows.training import train

Truth = Callable[[Grid], Array]


def marked_desks(bench: Workbench) -> list[Desk]:
    """The open images that the user has corrected or hinted."""
    marked = [
        desk
        for desk in bench.desks.values()
        if any(own.any() for own in (*desk.case.sheets("edits"), *desk.case.sheets("hints")))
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
    runs, names = [desk.case.plan() for desk in truths], [desk.case.name for desk in truths]
    legend: Legend = base.legend if base else ()
    numbers = []
    for own in (*(run.legend for run in runs), as_classes(truth_classes) if truth_classes else ()):
        legend, own_numbers = joined(legend, own)
        numbers.append(own_numbers)
    params = bench.shared.training_params()

    def renamed(truth: Truth, grid: Grid) -> Array:
        return renumbered(truth(grid), numbers[-1])

    def work(progress: Progress) -> Model:
        analyses = [run.analysis() for run in runs]
        marks = [
            run.taught(own.grid.shape, with_edits=True)
            for run, own in zip(runs, analyses, strict=True)
        ]
        return train(
            [analysis.image for analysis in analyses],
            [truth and partial(renamed, truth) for truth in truths.values()],
            mpp=[run.mpp for run in runs],
            hints=[
                None if own is None else renumbered(own, table)
                for own, table in zip(marks, numbers, strict=False)
            ],
            classes=legend,
            base=base,
            params=params,
            names=names,
            progress=progress,
            **options,
        )

    start_training(bench, work)


def start_training(bench: Workbench, work: Callable[[Progress], Model | None]) -> None:
    """Make a model in the background, and then find RoIs with it."""
    before = bench.shared.model

    def use(model: Model | None) -> None:
        if bench.shared.model is not before and bench.shared.model in bench.shared.unsaved_models():
            raise StainsightError("The model was changed during training. Train again.")
        bench.shared.use_model(model)
        if model is not None:
            tell(f"The model is now in use. Save it from the Train tab. {model.report or ''}")
        if bench.desk is not None:
            bench.desk.find()

    bench.jobs.start(("train",), work, use, "Training")
