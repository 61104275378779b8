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
from stainsight.regions.classes import ONE_CLASS, as_classes, folded_name
from stainsight.regions.renumbering import Legend, joined, renumbered
from stainsight.workflows.case import Case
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
    cases = [desk.case for desk in truths]
    runs, params = [case.plan() for case in cases], bench.shared.training_params()
    legend: Legend = base.legend if base else ()
    numbers = []
    for case in cases:
        # With neither a model nor a mask, the first class is what the built-in prior finds.
        legend, own = _with_marked_classes(legend, case, first=not (base or truth_classes))
        numbers.append(own)
    if truth_classes == (ONE_CLASS[0].name,):  # a mask that names no class is of the first
        legend, truth_numbers = legend or cases[0].legend[:1], [1]
    else:
        legend, truth_numbers = joined(legend, as_classes(truth_classes) if truth_classes else ())
    taught = {folded_name(own.name) for own in (*legend, *ONE_CLASS)}
    left_out = {name for case in cases for name in case.classes if folded_name(name) not in taught}

    def renamed(truth: Truth, grid: Grid) -> Array:
        return renumbered(truth(grid), truth_numbers)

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
                for own, table in zip(marks, numbers, strict=True)
            ],
            classes=legend,
            base=base,
            params=params,
            names=[case.name for case in cases],
            progress=progress,
            **options,
        )

    remark = f" It has no example of {', '.join(sorted(left_out))}." if left_out else ""
    start_training(bench, work, remark)


def start_training(
    bench: Workbench, work: Callable[[Progress], Model | None], remark: str = ""
) -> None:
    """Make a model in the background, and then find RoIs with it."""
    before = bench.shared.model

    def use(model: Model | None) -> None:
        if bench.shared.model is not before and bench.shared.model in bench.shared.unsaved_models():
            raise StainsightError("The model was changed during training. Train again.")
        bench.shared.use_model(model)
        if model is not None:
            tell(f"The model is in use; save it from the Train tab.{remark} {model.report or ''}")
        if bench.desk is not None:
            bench.desk.find()

    bench.jobs.start(("train",), work, use, "Training")


def _with_marked_classes(legend: Legend, case: Case, *, first: bool) -> tuple[Legend, list[int]]:
    """As `joined`, but a class that the case has no mark of is left out, and numbered 0."""
    shown = [k for k in range(1, len(case.legend) + 1) if (first and k == 1) or case.is_marked(k)]
    legend, numbers = joined(legend, tuple(case.legend[k - 1] for k in shown))
    table = dict(zip(shown, numbers, strict=True))
    return legend, [table.get(k, 0) for k in range(1, len(case.legend) + 1)]
