"""Teaching a project's model its reviewed cases, one image at a time, and taking that back."""

from collections.abc import Mapping

import numpy as np

from stainsight.analysis.settings import RoiParams
from stainsight.cohorts.jobs import Job
from stainsight.cohorts.records import Record
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import resample_labels
from stainsight.project.finding import admit_model, propose_afresh
from stainsight.project.folder import Folder
from stainsight.project.plan import BeforeLearning, Taught, digest_of
from stainsight.project.reading import StoredCase, open_image, read_case
from stainsight.project.state import CaseState
from stainsight.project.work_file import keep_model
from stainsight.project.writing import Update
from stainsight.recognition.model import Model
from stainsight.regions.classes import Legend
from stainsight.workflows.exports import describe_model
from stainsight.workflows.trainer import Trainer, blank_model

_REMEMBERED_STEPS = 3  # each holds a model of up to 10 MB


def learn_reviews(folder: Folder, base: Model | None, progress: Progress | None) -> Model | None:
    """Bring the folder's model up to date with its reviews, and make it the one to go on with."""
    records, settings, taught = folder.records(), folder.settings(), dict(folder.plan().taught)
    reviewed = {
        name: record for name, record in records.items() if record.review.status == "reviewed"
    }
    if not reviewed and (base or not taught):
        raise StainsightError("No case is reviewed yet. Correct one, and save it as reviewed.")
    if base is not None:
        model, taught = admit_model(folder, base, renews=True), {}
    else:
        model = folder.required_model(settings.get("model"))
    legend, params = folder.legend(), RoiParams(**settings["params"])
    scales = (None if r.result["mpp_assumed"] else r.result["mpp"] for r in reviewed.values())
    model = model or blank_model(legend, params, scales)
    trainer = Trainer(model, legend, _classes_in(reviewed, legend), params)
    for name in sorted(taught.keys() - reviewed.keys()):  # its review was taken back
        trainer.forget(name, taught.pop(name).image)
    untaught = [
        n for n, r in reviewed.items() if n not in taught or taught[n].saves != r.review.saves
    ]
    for index, name in enumerate(untaught):
        if progress is not None:
            progress(name, index / len(untaught))
        with naming(name):
            taught[name] = _teach(folder, name, reviewed[name], trainer, legend)
    learned = trainer.finish()
    _note_learning(folder, learned, taught)
    return learned


def give_model(model: Model | None, stored: StoredCase, job: Job) -> Update | None:
    """Run a case that is not reviewed with a model. It keeps its settings and marks."""
    if stored.state is None or stored.state.status == "reviewed":
        return None
    state = stored.state.update(model=model).under(stored.legend)
    return Update(propose_afresh(state, stored, job), stored.given_mpp, renewed=True)


def _classes_in(records: Mapping[str, Record], legend: Legend) -> list[int]:
    """The ids of the classes that some of these cases have a region of."""
    results = [record.result for record in records.values()]
    return [
        roi_class.id
        for roi_class in legend
        if any(r.get(f"regions[{roi_class.name}]") for r in results)
    ]


def _teach(folder: Folder, name: str, record: Record, trainer: Trainer, legend: Legend) -> Taught:
    source = folder.source(name, record)
    stored = read_case(folder, source, open_image(source, record))
    if stored.state is None or stored.state.proposed is None:
        raise StainsightError("Its outlines are gone. Open it, and review it again.")
    state = stored.state.under(legend)
    analysis = stored.image.analysis(state.mpp)
    marks = resample_labels(_outlines(state), analysis.grid.shape)
    trainer.add(analysis, marks, name, is_outlined=True, judged=state.measured.ids)
    return Taught(saves=state.saves, image=analysis.image.fingerprint)


def _outlines(state: CaseState) -> Array:
    """A reviewer has seen all of a case, but for what was not searched or was left out."""
    class_ids = state.legend.to_ids(state.class_map).view(np.int8)
    marks = np.where(class_ids > 0, class_ids, np.int8(-1)) * (state.tissue_edits >= 0)
    if state.proposed is not None and state.searched is not None:
        painted = (state.edits != 0) & (not state.proposed.is_confined)
        marks *= resample_labels(state.searched, marks.shape) | painted
    return marks


def _note_learning(folder: Folder, model: Model | None, taught: dict[str, Taught]) -> None:
    with folder.changing_plan() as (plan, _, _):
        assert plan.settings is not None and plan.legend is not None
        model, before = model and model.under(plan.legend), plan.settings.get("model")
        keep_model(model, folder.models)
        if digest_of(described := describe_model(model)) != digest_of(before):
            apart = {
                name: record.settings.get("model")
                for name, record in folder.records().items()
                if record.review.status != "reviewed"
                and digest_of(record.settings.get("model")) != digest_of(before)
            }
            step = BeforeLearning(model=before, taught=plan.taught, cases=apart)
            plan.earlier = [*plan.earlier, step][-_REMEMBERED_STEPS:]
        plan.settings["model"], plan.taught = described, taught
