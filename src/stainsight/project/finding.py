"""Finding the RoIs of a cohort, in a folder where people may have corrected some already."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stainsight.analysis.settings import RoiParams
from stainsight.cohorts.inputs import Input
from stainsight.cohorts.jobs import Job, Outcome
from stainsight.cohorts.records import Record, Source
from stainsight.cohorts.runner import run_cohort
from stainsight.core.errors import StainsightError
from stainsight.io.paths import hide_folders, relative_path
from stainsight.io.slide_files import file_mpp
from stainsight.project.changing import admit_classes, update_case
from stainsight.project.folder import Folder
from stainsight.project.names import named_for, relink
from stainsight.project.plan import Unfinished
from stainsight.project.reading import OUTLINE_FILES, StoredCase, open_image
from stainsight.project.run import Run
from stainsight.project.state import CaseState
from stainsight.project.summary import check_summary
from stainsight.project.work_file import WORK_SUFFIX, model_path
from stainsight.project.writing import Update
from stainsight.recognition.model import Model
from stainsight.regions.classes import ONE_CLASS
from stainsight.workflows.exports import describe_model, extra_endings


@dataclass(frozen=True, kw_only=True)
class FindJob(Job):
    """No run overwrites a reviewed case, and any other case keeps its marks and a typed scale."""

    crops: bool = False
    extras: tuple[str, ...] = ()
    again: bool = False  # as `overwrite`, but it replaces no file that someone else has changed
    scales: Mapping[str, float | None] = field(default_factory=dict)  # by case, in place of `mpp`

    def __post_init__(self) -> None:
        extra_endings(self.extras)

    @property
    def renews(self) -> bool:
        """Whether finished cases are run again."""
        return self.overwrite or self.again

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"crops": self.crops, "extras": sorted(set(self.extras))}

    def finish(self, case: Input, output: Path) -> Outcome:
        folder = Folder(output)
        before, stem = folder.record(case.name), folder.file(case.name)
        if before is not None and not before.is_from(case.image):
            self._check_replaceable(folder, case, before)
        elif before is not None and not self.renews:
            self._check_settings(folder, case, before)
            has_outputs = self._outputs(before) == self._outputs(before, wanted=False)
            unlisted = folder.file(case.name, WORK_SUFFIX).exists() > (
                WORK_SUFFIX in before.outputs
            )
            if has_outputs and not unlisted and not any(before.spoiled_outputs(stem)):
                return Outcome.of(case, relink(folder, case, before), resumed=True)
        image = open_image(case, None, self.scheduler)
        _, record = update_case(folder, case, image, self._update, overwrite=self.overwrite)
        assert record is not None
        return Outcome.of(case, relink(folder, case, record))

    def _update(self, stored: StoredCase) -> Update | None:
        state, record, case = stored.state, stored.record, stored.source
        if state is None or (self.renews and state.status != "reviewed"):
            given = self.scales.get(case.name, self.mpp)
            state = state or CaseState(self.params, legend=stored.legend)
            state = state.update(params=self.params, model=self.model).under(stored.legend)
            if not state.mpp_is_typed:
                state = state.update(mpp=given or file_mpp(case.image, case.scan))
            state = propose_afresh(state, stored, self)
            return Update(state, given, self.crops, self.extras, renewed=False)
        edited = stored.altered - stored.missing - {WORK_SUFFIX}
        if record and edited and not self.renews:
            raise StainsightError(
                f"{case.name}{min(edited)} has been changed since it was written. Move it away, "
                "or use --overwrite."
            )
        crops, extras = self._outputs(record)
        is_whole = record and not (stored.missing or stored.altered)
        if is_whole and (crops, extras) == self._outputs(record, wanted=False):
            return None
        return Update(Run(state, stored.image).settle(), stored.given_mpp, crops, extras)

    def _outputs(self, record: Record | None, *, wanted: bool = True) -> tuple[bool, set[str]]:
        """The optional outputs that a case has, with or without those that are `wanted` now."""
        had = record.settings if record else {}
        crops, extras = (self.crops, self.extras) if wanted else (False, ())
        return crops or had.get("crops", False), {*extras, *had.get("extras", ())}

    def _check_replaceable(self, folder: Folder, case: Input, before: Record) -> None:
        """Only a case that nobody has worked on can pass to another image."""
        stem = folder.file(case.name)
        if before.review.saves or {*before.spoiled_outputs(stem)[1]} & {*OUTLINE_FILES}:
            raise StainsightError(
                f"It has changed since its corrections were saved. Put the image back, or move "
                f"the files that start with {stem} away."
            )
        if not self.renews:
            self.check_image(case, stem, before)

    def _check_settings(self, folder: Folder, case: Input, before: Record) -> None:
        """A case that a person or learning has changed may have its own, but not another scale."""
        is_settled = before.review.saves or before.renewed
        if is_settled and (self.mpp is None or before.review.saves):
            return
        model = describe_model(folder.model(before.settings.get("model"), folder.legend()))
        before = before.model_copy(
            update={"settings": before.settings | ({"model": model} if model else {})}
        )
        others = [
            name for name in before.differences(self.settings()) if is_settled and name != "mpp"
        ]
        others += ["mpp"] * (case.name in self.scales)
        self.check_settings(folder.file(case.name), before, apart=("crops", "extras", *others))


def propose_afresh(state: CaseState, stored: StoredCase, job: Job) -> CaseState:
    """Run a state as the program's own proposal, from which a user's changes are then counted."""
    proposal = Run(state, stored.image).propose(job.progress(stored.source))
    return state.with_proposal(proposal).update(first=None, image="")


def continue_project(
    job: FindJob, inputs: Sequence[Input], folder: Folder, *, has_params: bool
) -> FindJob:
    """Give further images what a project has learned, and its scale if they record none."""
    plan, finished = folder.plan(), folder.records()
    if plan.settings is None:
        return job
    if plan.taught:
        params = job.params if has_params else RoiParams(**plan.settings["params"])
        job = replace(job, params=params, model=folder.required_model(plan.settings["model"]))
    if job.mpp is not None or (mpp := plan.settings.get("mpp")) is None:
        return job
    scales = {name: record.settings.get("mpp") for name, record in finished.items()}
    for case in named_for(folder, inputs):
        with suppress(StainsightError):  # running it will say what is wrong
            if case.name not in finished and file_mpp(case.image, case.scan) is None:
                scales[case.name] = mpp
    return replace(job, scales=scales)


def find_cohort(
    job: FindJob, inputs: Sequence[Input], folder: Folder, waiting: Callable[[], None]
) -> Iterator[Outcome]:
    """Run `job` once no other run has the folder, and leave the summary true however it ends."""
    with folder.running(waiting):
        check_summary(folder.path, overwrite=job.overwrite)
        cases, finished = named_for(folder, inputs), folder.records()
        new, errors = [case for case in cases if case.name not in finished], dict[Input, str]()
        if new or job.renews:
            job = replace(job, model=admit_model(folder, job.model, renews=job.renews))
            note_unfinished(folder, new, job)
        try:
            for outcome in run_cohort(job, cases, folder.path):
                if outcome.error and outcome.case.name not in finished:
                    errors[outcome.case] = outcome.error
                yield outcome
        finally:
            _close_run(folder, job, errors)
            folder.write_summary()
            folder.prune_models()


def admit_model(folder: Folder, model: Model | None, *, renews: bool) -> Model | None:
    """Match a model's classes to the project's, and keep it there.

    Only if it `renews` the cases may its only class name the one that is still called RoI.
    """
    if model is None:
        return None
    is_new = not folder.records()
    if is_new and model.legend and folder.legend() == ONE_CLASS:
        with folder.changing_plan() as (plan, _, _):
            plan.legend = model.legend
    else:
        model = model.under(*admit_classes(folder, model.legend, lone=renews or is_new))
    with folder.writing():
        model.save(model_path(folder.models, model.digest), overwrite=True)
    return model


def note_unfinished(folder: Folder, cases: Sequence[Input], job: FindJob) -> None:
    """Remember images that have no result yet, so that the project lists them, and can go on."""
    with folder.changing_plan() as (plan, _, _):
        if cases and not plan.taught:
            usual = (plan.settings or {}).get("mpp") if job.scales else None
            plan.use(job.settings() | {"mpp": job.mpp or usual})
        for case in cases:
            source = Source(path=relative_path(case.image, folder.path), scan=case.scan)
            plan.unfinished[case.name] = Unfinished(
                source=source, mpp=job.scales.get(case.name, job.mpp)
            )


def _close_run(folder: Folder, job: FindJob, errors: Mapping[Input, str]) -> None:
    """Note the failures all at once, since the plan lists every case."""
    # On a full disk, the cases' own errors say more.
    with suppress(*[StainsightError] * bool(errors)), folder.changing_plan() as (plan, _, _):
        finished, images = folder.records(), folder.unfinished()
        for case, error in errors.items():
            cause = hide_folders(error.removeprefix(f"{case.image}: "), case.image, folder.path)
            plan.unfinished[case.name] = plan.unfinished[case.name].model_copy(
                update={"error": cause}
            )
        for name, waiting in list(plan.unfinished.items()):
            if name in finished or (waiting.error and not images[name].image.exists()):
                del plan.unfinished[name]
        if job.renews:
            plan.use(job.settings())
