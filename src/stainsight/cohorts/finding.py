"""Finding the RoIs of a cohort, in a folder where people may have corrected some already."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stainsight.cohorts.inputs import Input
from stainsight.cohorts.jobs import Job, Outcome
from stainsight.cohorts.names import named_for
from stainsight.cohorts.project_case import ProjectCase, RivalSaveError, open_stored
from stainsight.cohorts.records import Record, Source, input_stamps, relative_path
from stainsight.cohorts.results import OPTIONAL_OUTPUTS, ResultsFolder, Unfinished, write_result
from stainsight.cohorts.runner import run_cohort
from stainsight.core.errors import StainsightError
from stainsight.workflows.exports import extra_endings
from stainsight.workflows.work import WORK_SUFFIX


@dataclass(frozen=True, kw_only=True)
class FindJob(Job):
    """No run overwrites a reviewed case, and any other case keeps its marks."""

    crops: bool = False
    extras: tuple[str, ...] = ()

    OPTIONAL = OPTIONAL_OUTPUTS

    def __post_init__(self) -> None:
        extra_endings(self.extras)

    def run(self, case: Input, stem: Path | None) -> dict[str, Any]:
        assert stem is not None
        found = self.analysis(case).find(self.params, self.model, progress=self.progress(case))
        return write_result(found, stem, self.settings())

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"crops": self.crops, "extras": sorted(set(self.extras))}

    def finish(self, case: Input, output: Path) -> Outcome:
        folder, stem = ResultsFolder(output), output / case.name
        before = folder.record(case.name)
        worked_on = Path(f"{stem}{WORK_SUFFIX}").exists() or bool(before and before.review.saves)
        if not worked_on and (before is None or self.overwrite):
            return self.write(case, stem, before) or self.finish(case, output)
        before = before or self._blank_record(case)
        if worked_on and not before.is_from(case.image):
            raise StainsightError(
                f"It has changed since its corrections were saved. Put the image back, or move "
                f"the files that start with {stem} away."
            )
        self.check_image(case, stem, before)
        if not worked_on and not before.renewed:
            self.check_settings(stem, before, apart=("crops", "extras"))
        try:
            return self._go_on(folder, case, before)
        except RivalSaveError:  # it was saved in a viewer just now
            return self.finish(case, output)

    def _go_on(self, folder: ResultsFolder, case: Input, before: Record) -> Outcome:
        """Repair a finished case, give it further outputs, or run it again under its marks."""
        again = self.overwrite and before.review.status != "reviewed"
        had = {"crops": before.settings.get("crops"), "extras": before.settings.get("extras", [])}
        wanted = {
            "crops": self.crops or (had["crops"] and not again),
            "extras": sorted({*self.extras, *(() if again else had["extras"])}),
        }
        stem = folder.stem(case.name)
        unlisted = Path(f"{stem}{WORK_SUFFIX}").exists() and WORK_SUFFIX not in before.outputs
        if not (again or wanted != had or unlisted or any(before.spoiled_outputs(stem))):
            return Outcome.of(case, folder.relink(case, before), resumed=True)
        opened = ProjectCase(folder, case, before)
        opened.adopt_corrections()
        if again := again and opened.status != "reviewed":
            opened.params, opened.model, opened.mpp = self.params, self.model, self.mpp
            opened.propose_again(self.progress(case))
        if wanted != had or not opened.is_exported:
            renewed = before.renewed and not again
            opened.write_outputs(wanted, overwrite=self.overwrite, renewed=renewed)
        return Outcome.of(case, opened.record)

    def _blank_record(self, case: Input) -> Record:
        """For saved work whose record is lost."""
        inputs, settings = input_stamps(case), self.settings()
        return Record(image=case.name, inputs=inputs, settings=settings, result={}, outputs={})


@dataclass(frozen=True, kw_only=True)
class RenewJob(Job):
    """Gives the cases that are not reviewed a new model. Each keeps its settings and marks."""

    def finish(self, case: Input, output: Path) -> Outcome:
        opened = open_stored(ResultsFolder(output), case)
        if opened.status == "reviewed":
            return Outcome.of(case, opened.record, resumed=True)
        opened.model = self.model
        opened.propose_again(self.progress(case))
        try:
            opened.write_outputs({}, overwrite=False, renewed=True)
        except RivalSaveError:
            return self.finish(case, output)
        return Outcome.of(case, opened.record)


def find_cohort(
    job: FindJob, inputs: Sequence[Input], folder: ResultsFolder, waiting: Callable[[], None]
) -> Iterator[Outcome]:
    """Run `job` once no other run has the folder, and leave the summary true however it ends."""
    with folder.running(waiting):
        folder.check_summary(overwrite=job.overwrite)
        cases, finished = named_for(folder, inputs), folder.records()
        folder.keep_model(job.model)
        if len(new := [case for case in cases if case.name not in finished]) > 1:
            note_unfinished(folder, new, job)
        try:
            for outcome in run_cohort(job, cases, folder.path):
                if outcome.error and outcome.case.name not in finished:
                    with suppress(StainsightError):  # on a full disk, the first error says more
                        note_unfinished(folder, [outcome.case], job, outcome.error)
                yield outcome
        finally:
            with folder.changing_plan() as plan:
                finished, images = folder.records(), folder.unfinished()
                for name, own in list(plan.unfinished.items()):
                    if name in finished or (own.error and not images[name].image.exists()):
                        del plan.unfinished[name]
                if job.overwrite:
                    plan.use(job.settings())
            folder.write_summary()


def note_unfinished(
    folder: ResultsFolder, cases: Sequence[Input], job: FindJob, error: str | None = None
) -> None:
    """Remember images that have no result yet, so that the project lists them, and can go on."""
    with folder.changing_plan() as plan:
        plan.settings = plan.settings if plan.taught else job.settings()
        for case in cases:
            source = Source(path=relative_path(case.image, folder.path), scan=case.scan)
            cause = error and error.removeprefix(f"{case.image}: ")
            plan.unfinished[case.name] = Unfinished(source=source, error=cause)
