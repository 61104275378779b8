"""Teaching a model the reviewed cases of a results folder, with one image in memory at a time."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, reduce

import numpy as np

from stainsight.analysis.settings import RoiParams
from stainsight.cohorts.folders import Loaded
from stainsight.cohorts.project_case import ProjectCase, open_stored
from stainsight.cohorts.records import Record, params_in
from stainsight.cohorts.results import ResultsFolder
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, resample_labels
from stainsight.recognition.model import Model
from stainsight.regions.renumbering import Legend, joined, renumbered
from stainsight.workflows.exports import describe_run, read_rois
from stainsight.workflows.training import train


def taught_model(folder: ResultsFolder, base: Model | None, progress: Progress | None) -> Model:
    """Bring the folder's model up to date with its reviews, and make it the one to go on with."""
    reviewed = {n: own for n, own in folder.records().items() if own.review.status == "reviewed"}
    if not reviewed:
        raise StainsightError("No case is reviewed yet. Correct one, and save it as reviewed.")
    model, settings = base or folder.required_model(), folder.settings()
    taught = {} if base else folder.plan().taught
    for name in taught.keys() - reviewed.keys():  # its review was taken back
        with suppress(StainsightError):
            model = model and model.without(name)
    untaught = {n: own for n, own in reviewed.items() if taught.get(n) != own.review.saves}
    if untaught or model is None:
        model = _learn(
            folder, untaught if model else reviewed, model, params_in(settings), progress
        )
    folder.keep_model(model)
    with folder.changing_plan() as plan:
        plan.use(settings | {"model": describe_run(RoiParams(), None, model)["model"]})
        plan.taught = {name: own.review.saves for name, own in reviewed.items()}
    return model


def _learn(
    folder: ResultsFolder,
    records: Mapping[str, Record],
    base: Model | None,
    params: RoiParams,
    progress: Progress | None,
) -> Model:
    """A reviewer has seen all of a case, so its whole result is taken for its outlines."""
    names = list(records)
    legends = [read_rois(folder.stem(name))[1] for name in names]
    legend = reduce(lambda own, other: joined(own, other)[0], legends, base.legend if base else ())

    @lru_cache(maxsize=1)
    def opened(name: str) -> ProjectCase:
        return open_stored(folder, folder.source(name, records[name]))

    results = [record.result for record in records.values()]
    return train(
        Loaded(names, lambda name: opened(name).image),
        Loaded(names, lambda name: lambda grid: _outlines(opened(name), legend, grid)),
        classes=legend,
        mpp=[None if result["mpp_assumed"] else result["mpp"] for result in results],
        base=base,
        params=params,
        names=names,
        progress=progress,
    )


def _outlines(case: ProjectCase, legend: Legend, grid: Grid) -> Array:
    """As marks. What was not searched, or was left out of the tissue, teaches nothing."""
    classes = renumbered(case.class_map, joined(legend, case.legend)[1]).astype(np.int8)
    marks = np.where(classes > 0, classes, np.int8(-1)) * (case.tissue_edits >= 0)
    if case.searched is not None:
        marks *= resample_labels(case.searched, marks.shape) | (case.edits != 0)
    return resample_labels(marks, grid.shape)
