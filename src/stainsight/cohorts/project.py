"""`Project`: a results folder, opened to review its cases and to learn from them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ImageColor

from stainsight.analysis.analysis import settings_for
from stainsight.analysis.settings import RoiParams
from stainsight.cohorts.finding import FindJob, RenewJob, find_cohort, note_unfinished
from stainsight.cohorts.inputs import Input, find_inputs, pair_with_truth
from stainsight.cohorts.jobs import Outcome
from stainsight.cohorts.learning import taught_model
from stainsight.cohorts.names import named_for
from stainsight.cohorts.project_case import ProjectCase, open_stored
from stainsight.cohorts.records import (
    Record,
    params_in,
    relative_path,
)
from stainsight.cohorts.results import ResultsFolder, Truth, check_present
from stainsight.cohorts.runner import run_cohort
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import check_mpp, resample_labels
from stainsight.core.image import as_image
from stainsight.evaluation.comparison import match_result
from stainsight.evaluation.measurements import tumour_numbers
from stainsight.evaluation.overlay import tissue_picture
from stainsight.evaluation.scores import Scores
from stainsight.evaluation.truth import check_truth_files
from stainsight.io.result_labels import LABELS_ENDING, read_labels
from stainsight.recognition.model import Model
from stainsight.regions.choice import ClassChoice
from stainsight.workflows import exports
from stainsight.workflows.work import TruthFile

CaseStatus = Literal["new", "proposed", "reviewed", "flagged", "failed"]
_REVIEW_ORDER: tuple[CaseStatus, ...] = ("proposed", "new", "flagged", "failed", "reviewed")


@dataclass(frozen=True)
class CaseSummary:
    """One line of a project's list of cases.

    Attributes
    ----------
    name : str
    status : {"new", "proposed", "reviewed", "flagged", "failed"}
    note : str
        The reviewer's, or the cause of a failure.
    roi_fraction : float or None
        The RoI's share of the tissue.
    doubt : float or None
        From 0 to 1: how unsure the proposal was, as a mean over the tissue.
    changed_fraction : float
        The share of the tissue where the result differs from the proposal.
    version : object
        Differs whenever the result does.
    """

    name: str
    status: CaseStatus
    note: str = ""
    roi_fraction: float | None = None
    doubt: float | None = None
    changed_fraction: float = 0.0
    version: object = None


class Project:
    """The cases in a results folder. `open_project` returns one.

    It holds no result in memory, and sees what other viewers and commands write to the folder.

    Attributes
    ----------
    folder : Path
    """

    def __init__(self, folder: str | Path) -> None:
        self._results = ResultsFolder(folder)
        self.folder = self._results.path
        self._truths: tuple[object, dict[str, TruthFile]] = (None, {})

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    @property
    def exists(self) -> bool:
        """Whether the folder holds any case, finished or not."""
        return self._results.exists()

    @property
    def names(self) -> list[str]:
        """The names of the cases, in alphabetical order."""
        return [case.name for case in self.cases()]

    def cases(self) -> list[CaseSummary]:
        """Every case, in alphabetical order."""
        records = self._results.records()
        waiting = [
            CaseSummary(name, "failed" if own.error else "new", own.error or "")
            for name, own in self._results.plan().unfinished.items()
            if name not in records
        ]
        finished = [_summary(name, record) for name, record in records.items()]
        return sorted([*finished, *waiting], key=lambda case: case.name)

    def least_sure_first(self) -> list[CaseSummary]:
        """Every case: those that await review first, and among them the least sure."""
        return sorted(self.cases(), key=review_rank)

    def open(self, name: str) -> ProjectCase:
        """Open a case with its stored result. Only one that has none yet is run.

        Parameters
        ----------
        name : str
            As in the `image` column of `summary.csv`.

        Returns
        -------
        Case
            Its `save` renews its outputs and its row of `summary.csv`.

        Raises
        ------
        StainsightError
            If there is no such case, or its image is missing, changed or unreadable.
        """
        source = self.source(name)
        if self._results.record(name) is None:
            check_present(source)
            with naming(source.image):
                self._job().finish(source, self.folder)
            self._results.write_summary()
        case = open_stored(self._results, source)
        case.truth = self.truths().get(name, case.truth)
        return case

    def source(self, name: str) -> Input:
        """A case's image. If release 0.1.0 ran it, only its file name is known."""
        if (record := self._results.record(name)) is not None:
            return self._results.source(name, record)
        if name in (unfinished := self._results.unfinished()):
            return unfinished[name]
        names = self.names
        listed = ", ".join(names[:10]) + (" and more" if len(names) > 10 else "")
        raise StainsightError(f"{self.folder}: There is no case {name!r}, only {listed}.")

    def sources(self) -> list[Input]:
        """Every case's image."""
        records = self._results.records()
        sources = [self._results.source(name, record) for name, record in records.items()]
        unfinished = self._results.unfinished()
        return sources + [own for name, own in unfinished.items() if name not in records]

    def missing(self) -> dict[str, Path]:
        """The images that are not where they were, by case. `locate` finds them again."""
        return {own.name: own.image for own in self.sources() if not own.image.exists()}

    def locate(self, images: str | Path) -> list[str]:
        """Look for the missing images in a folder, and remember where they are.

        Parameters
        ----------
        images : str or Path
            It is searched with its subfolders, for files of the same name and content.

        Returns
        -------
        list of str
            The cases whose images are still missing.
        """
        missing, records = self.missing(), self._results.records()
        inputs = find_inputs([Path(images)], self.folder).inputs
        found = [own for own in named_for(self._results, inputs) if own.name in missing]
        for own in found:
            if own.name in records and records[own.name].is_from(own.image):
                self._results.relink(own, records[own.name])
        if waiting := [own for own in found if own.name not in records]:
            note_unfinished(self._results, waiting, self._job())
        return list(self.missing())

    def add(
        self,
        images: str | Path | Iterable[str | Path],
        *,
        params: RoiParams | None = None,
        model: Model | None = None,
        mpp: float | None = None,
    ) -> list[str]:
        """Make a new case of each image that has none. `run` gives them their results.

        Parameters
        ----------
        images : path, or several
            Images, slides or folders of them.
        params, model, mpp : optional
            As for `find_rois`. Given neither `params` nor `model`, it goes on with its own.

        Returns
        -------
        list of str
            A message about whatever was passed over.
        """
        paths = [images] if isinstance(images, str | Path) else images
        listing = find_inputs([Path(path) for path in paths], self.folder)
        job, known = self._job(params, model, mpp), self._results.records()
        cases = named_for(self._results, listing.inputs)
        self._results.keep_model(job.model)
        if new := [case for case in cases if case.name not in known]:
            note_unfinished(self._results, new, job)
            self._truths = None, {}
        for case in cases:
            if case.name in known and known[case.name].is_from(case.image):
                self._results.relink(case, known[case.name])
        return listing.problems + ([listing.skipped_message] if listing.skipped else [])

    def run(
        self,
        *,
        params: RoiParams | None = None,
        model: Model | None = None,
        mpp: float | None = None,
        again: bool = False,
        progress: Progress | None = None,
    ) -> list[str]:
        """Find the RoIs of the new and failed cases. It waits for any other run to end.

        Parameters
        ----------
        params, model, mpp : optional
            As for `find_rois`. Given neither `params` nor `model`, it goes on with its own.
        again : bool
            Whether to run every case that is not reviewed. Each keeps its marks.
        progress : callable, optional
            Called with a text and the share done, on several threads. It may raise, to cancel.

        Returns
        -------
        list of str
            The cause of each failure.
        """
        wanted = ("new", "failed", *(("proposed", "flagged") if again else ()))
        cases = self._sources_of(wanted)
        counter = _Counter(len(cases), progress)
        job = replace(self._job(params, model, mpp), overwrite=again, watcher=counter.report)
        if again:  # which must not clear another program's summary out of the way
            self._results.check_summary(overwrite=False)
        return counter.failures(find_cohort(job, cases, self._results, counter.wait))

    @property
    def model(self) -> Model | None:
        """The model that the cases still to be reviewed are run with, if there is one."""
        return self._results.model(self._results.settings())

    def learn(self, *, base: Model | None = None, progress: Progress | None = None) -> list[str]:
        """Add the reviewed cases to `model`, and renew the other cases with it.

        Parameters
        ----------
        base : Model, optional
            A model to add to, in place of the project's.
        progress : callable, optional
            As for `run`.

        Returns
        -------
        list of str
            The cause of each failure to renew a case.

        Raises
        ------
        StainsightError
            If no case is reviewed, or the reviewed ones hold no RoI or nothing else.
        """
        with self._results.running(_Counter(0, progress).wait):
            model = taught_model(self._results, base, progress)
            records = self._results.records()
            cases = [
                own
                for own in self._sources_of(("proposed", "flagged"))
                if (records[own.name].settings.get("model") or {}).get("sha256") != model.digest
            ]
            counter = _Counter(len(cases), progress)
            job = RenewJob(params=RoiParams(), model=model, watcher=counter.report)
            try:
                return counter.failures(run_cohort(job, cases, self.folder))
            finally:
                self._results.write_summary()

    def set_truth(self, masks: str | Path, classes: ClassChoice | None = None) -> list[str]:
        """Pair the cases with the masks or annotation files of a folder, by name.

        Parameters
        ----------
        masks : str or Path
        classes : ClassChoice, optional
            Which of their classes count.

        Returns
        -------
        list of str
            A message for each case or mask that is left over.

        Raises
        ------
        StainsightError
            If no case has a mask, or it is unclear which classes are RoI.
        """
        choice = classes or ClassChoice()
        cases, problems = pair_with_truth(self.sources(), Path(masks), self.folder)
        if not cases:
            raise StainsightError(f"{masks}: No mask in it has the name of a case.")
        check_truth_files((case.truth for case in cases), choice)
        with self._results.changing_plan() as plan:
            plan.settings = plan.settings or self._results.settings()
            plan.truth = Truth(path=relative_path(Path(masks), self.folder), choice=asdict(choice))
        return problems

    def truths(self) -> dict[str, TruthFile]:
        """The ground truth of the cases that have one."""
        truth = self._results.plan().truth
        if truth != self._truths[0]:
            found = {}
            if truth is not None:
                with suppress(StainsightError, TypeError):  # the masks may have been moved away
                    masks, choice = self.folder / truth.path, ClassChoice(**truth.choice)
                    cases, _ = pair_with_truth(self.sources(), masks, self.folder)
                    found = {own.name: TruthFile(own.truth, choice) for own in cases if own.truth}
            self._truths = truth, found
        return self._truths[1]

    def score(self, name: str) -> Scores | None:
        """A case's stored result against its truth; None if it lacks either."""
        truth, labels = self.truths().get(name), Path(f"{self.folder / name}{LABELS_ENDING}")
        if truth is None or not labels.exists() or (result := read_labels(labels)) is None:
            return None
        drawn = replace(self.source(name), truth=truth.path).read_truth(result.grid)
        names = [entry.name for entry in result.legend]
        ours = result.class_map(), names, None, result.grid
        return match_result(*ours, drawn, truth.choice, tumour_numbers(names)).scores()

    def thumbnail(self, name: str, side: int = 128) -> Array:
        """A case's image as uint8 RGB, `side` pixels long, with its stored RoIs filled in."""
        source = self.source(name)
        check_present(source)
        picture = tissue_picture(as_image(source.load()[0]), side)
        if Path(f"{self.folder / name}{LABELS_ENDING}").exists():
            class_map, legend = exports.read_rois(self.folder / name)
            classes = resample_labels(class_map, picture.shape)
            for number, own in enumerate(legend, 1):
                area = classes == number
                picture[area] = (picture[area] + np.array(ImageColor.getrgb(own.colour))) // 2
        return picture

    def is_current(self, case: ProjectCase) -> bool:
        """Whether a case is still stored as it was when it was opened, or last saved."""
        return self._results.record(case.name) == case.record

    def write_summary(self) -> None:
        """Write `summary.csv` from the cases as they are stored."""
        self._results.write_summary()

    def _job(
        self, params: RoiParams | None = None, model: Model | None = None, mpp: float | None = None
    ) -> FindJob:
        check_mpp(mpp)
        settings = self._results.settings()
        if params is None and model is None and settings:
            params, model = params_in(settings), self._results.required_model()
        return FindJob(
            params=settings_for(params, model),
            model=model,
            mpp=mpp or settings.get("mpp"),
            crops=settings.get("crops", False),
            extras=tuple(settings.get("extras", ())),
        )

    def _sources_of(self, statuses: Sequence[str]) -> list[Input]:
        """In the order of review, so that the next case to look at is ready first."""
        sources = {own.name: own for own in self.sources()}
        return [sources[own.name] for own in self.least_sure_first() if own.status in statuses]


class _Counter:
    """Turns the names that a run reports, from several threads, into progress through a cohort."""

    def __init__(self, total: int, progress: Progress | None) -> None:
        self._total, self._progress, self._begun = total, progress, set[str]()

    def report(self, name: str) -> None:
        self._begun.add(name)
        if self._progress is not None:
            count = len(self._begun)
            self._progress(f"case {count} of {self._total}", (count - 1) / self._total)

    def wait(self) -> None:
        if self._progress is not None:
            self._progress("waiting for another run to end", 0)

    def failures(self, outcomes: Iterable[Outcome]) -> list[str]:
        return [outcome.error for outcome in outcomes if outcome.error]


def open_project(folder: str | Path, images: str | Path | None = None) -> Project:
    """Open the folder that `stainsight find` wrote, to review its cases.

    Parameters
    ----------
    folder : str or Path
    images : str or Path, optional
        A folder of images. If the project has lost its own, they are looked for there. If not,
        these become new cases for `Project.run` to analyse, and `folder` need not exist yet.

    Returns
    -------
    Project

    Raises
    ------
    StainsightError
        If the folder holds no results, and no images are given.
    """
    project = Project(folder)
    if images is not None and project.missing():
        project.locate(images)
    elif images is not None:
        project.add(images)
    elif not project.exists:
        raise StainsightError(
            f"{folder}: It holds no results. Run `stainsight find IMAGES -o {folder}` first."
        )
    project._results.mend_summary()
    return project


def project_of(folder: Path, output: Path, **settings: Any) -> tuple[Project, list[str]]:
    """A folder of results as it is, or one of images added to `output`."""
    if Project(folder).exists:
        return open_project(folder), []
    passed_over = Project(output).add(folder, **settings)
    return open_project(output), passed_over


def usual_results_folder(images: Path) -> Path:
    """Beside a folder of images, so that the two can move together."""
    images = Path(os.path.normpath(images.absolute()))
    return images.parent / f"{images.name}-results"


def review_rank(case: CaseSummary) -> tuple[int, float]:
    """Where a case comes in the order of review."""
    return _REVIEW_ORDER.index(case.status), -(case.doubt or 0)


def _summary(name: str, record: Record) -> CaseSummary:
    review, result = record.review, record.result
    return CaseSummary(
        name,
        review.status,
        review.note,
        result["roi_fraction"],
        result.get("doubt"),
        review.changed_fraction,
        record.outputs.get(LABELS_ENDING),
    )
