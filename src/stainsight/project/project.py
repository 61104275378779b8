"""`Project`: a results folder, opened to review its cases and to learn from them."""

import os
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from stainsight.analysis.analysis import settings_for
from stainsight.analysis.settings import RoiParams
from stainsight.cohorts.inputs import Input, find_inputs, pair_with_truth
from stainsight.cohorts.jobs import Job
from stainsight.cohorts.records import Record
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import check_mpp, resample_labels
from stainsight.core.image import as_image
from stainsight.evaluation.comparison import match_result
from stainsight.evaluation.overlay import tissue_picture
from stainsight.evaluation.scores import Scores
from stainsight.evaluation.truth import check_truth_files
from stainsight.io.paths import absolute_path, relative_path
from stainsight.io.result_labels import LABELS_ENDING, Regions, read_labels
from stainsight.project.batch import CaseProgress, change_cases
from stainsight.project.changing import change_legend
from stainsight.project.finding import (
    FindJob,
    admit_model,
    find_cohort,
    note_unfinished,
    propose_afresh,
)
from stainsight.project.folder import Folder, check_present
from stainsight.project.learning import give_model, learn_reviews
from stainsight.project.listing import CaseSummary, in_review_order, list_cases, review_rank
from stainsight.project.markup import LegendChange
from stainsight.project.names import named_for, relink
from stainsight.project.plan import TruthFolder, digest_of
from stainsight.project.project_case import ProjectCase
from stainsight.project.reading import OUTLINE_FILES, StoredCase
from stainsight.project.state import TruthFile
from stainsight.project.work_file import WORK_SUFFIX, load_work
from stainsight.project.writing import Update
from stainsight.recognition.model import Model
from stainsight.regions.choice import ClassChoice
from stainsight.regions.classes import Legend, Role, translate
from stainsight.workflows.exports import OUTLINES


class Project:
    """The cases in a results folder. `open_project` returns one.

    It holds no result in memory, and sees what other viewers and commands write to the folder.

    Attributes
    ----------
    folder : Path
    """

    def __init__(self, folder: str | Path) -> None:
        self._folder = Folder(folder)
        self.folder = self._folder.path
        self._truths: tuple[object, dict[str, TruthFile]] = (None, {})
        self._opened = weakref.WeakSet[ProjectCase]()

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    @property
    def exists(self) -> bool:
        """Whether the folder holds any case, finished or not."""
        return self._folder.exists()

    @property
    def names(self) -> list[str]:
        """The names of the cases, in alphabetical order."""
        return [case.name for case in self.cases()]

    def cases(self) -> list[CaseSummary]:
        """Every case, in alphabetical order."""
        return list_cases(self._folder)

    def least_sure_first(self) -> list[CaseSummary]:
        """Every case: those that are begun, then the others that await review, least sure first."""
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
        if not self.source(name).image.exists():
            self._find_renamed()
        check_present(source := self.source(name))
        if self._folder.record(name) is None:
            with naming(source.image):
                self._job().finish(source, self.folder)
            self._folder.write_summary()
        case = ProjectCase(self._folder, source)
        case.truth = self.truths().get(name, case.truth)
        self._opened.add(case)
        return case

    def source(self, name: str) -> Input:
        """A case's image. If release 0.1.0 ran it, only its file name is known."""
        if (record := self._folder.record(name)) is not None:
            return self._folder.source(name, record)
        if name in (unfinished := self._folder.unfinished()):
            return unfinished[name]
        names = self.names
        listed = ", ".join(names[:10]) + (" and more" if len(names) > 10 else "")
        raise StainsightError(f"{self.folder}: There is no case {name!r}, only {listed}.")

    def sources(self) -> list[Input]:
        """Every case's image."""
        return self._folder.sources()

    def missing(self) -> dict[str, Path]:
        """The images that are not where they were, by case. `locate` finds them again."""
        return {case.name: case.image for case in self.sources() if not case.image.exists()}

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
        missing, records = self.missing(), self._folder.records()
        inputs = find_inputs([Path(images)], self.folder).inputs
        found = [case for case in named_for(self._folder, inputs) if case.name in missing]
        self._relink(found, records)
        if waiting := [case for case in found if case.name not in records]:
            note_unfinished(self._folder, waiting, self._job())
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

        Raises
        ------
        StainsightError
            If some of the images have been run at another scale than `mpp`.
        """
        paths = [images] if isinstance(images, str | Path) else images
        listing = find_inputs([Path(path) for path in paths], self.folder)
        job, known = self._job(params, model, mpp), self._folder.records()
        cases = named_for(self._folder, listing.inputs)
        self._check_scale(mpp, [known[case.name] for case in cases if case.name in known])
        if new := [case for case in cases if case.name not in known]:
            job = replace(job, model=admit_model(self._folder, job.model, renews=False))
            note_unfinished(self._folder, new, job)
            self._truths = None, {}
        self._relink(cases, known)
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
            Whether to run every case that is not reviewed. Each keeps its marks, and a scale
            that was typed for it.
        progress : callable, optional
            Called with a text and the share done, on several threads. It may raise, to cancel.

        Returns
        -------
        list of str
            The cause of each failure.

        Raises
        ------
        StainsightError
            If no case is to be run, and they have been run at another scale than `mpp`.
        """
        job, problems = self._job(params, model, mpp), self.take_in()
        wanted = ("new", "failed", *(("proposed", "flagged") if again else ()))
        if not (cases := in_review_order(self._folder, wanted)):
            self._check_scale(mpp, self._folder.records().values())
        counter = CaseProgress(len(cases), progress)
        job = replace(job, again=again, watcher=counter.report)
        failures = counter.failures(find_cohort(job, cases, self._folder, counter.wait))
        return list(dict.fromkeys(problems + failures))

    def take_in(self) -> list[str]:
        """Take in what has changed outside: images that were renamed, and corrected outlines.

        Opening a case, running, learning and changing the classes each do this first.

        Returns
        -------
        list of str
            The cause for each file of outlines that cannot be used. Such a file is left alone.
        """
        self._find_renamed()
        records = self._folder.records()
        return self._take_in(
            name
            for name, record in records.items()
            if record.spoiled_outputs(self._folder.file(name), OUTLINE_FILES)[1]
        )

    def set_scale(self, mpp: float, *, progress: Progress | None = None) -> list[str]:
        """Correct the scale of every case, but for those that have had one typed for them.

        A reviewed case keeps its outlines and is measured again. The others are run again.

        Parameters
        ----------
        mpp : float
            µm a pixel.
        progress : callable, optional
            As for `run`.

        Returns
        -------
        list of str
            The cause of each failure.
        """
        check_mpp(mpp)

        def rescale(stored: StoredCase, job: Job) -> Update | None:
            if (state := stored.state) is None or state.mpp_is_typed or state.mpp == mpp:
                return None
            if state.status == "reviewed":
                return Update(state.at_scale(mpp), mpp)
            return Update(propose_afresh(state.update(mpp=mpp), stored, job), mpp)

        with self._folder.running(CaseProgress(0, progress).wait):
            self._find_renamed()
            failures = change_cases(self._folder, self._folder.records(), rescale, progress)
            with self._folder.changing_plan() as (plan, _, _):
                plan.settings = plan.settings and plan.settings | {"mpp": mpp}
                for name, waiting in plan.unfinished.items():
                    plan.unfinished[name] = waiting.model_copy(update={"mpp": mpp})
        return failures

    def restore_review(self, name: str) -> None:
        """Put a case back as it was last reviewed, before it was changed.

        Raises
        ------
        StainsightError
            If no reviewed version of it has been replaced.
        """
        case = self.open(name)
        case.restore_review()
        case.save()

    # Classes

    @property
    def legend(self) -> Legend:
        """Each class's name, colour and role. Every case has these."""
        return self._folder.legend()

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        return self.legend.names

    def add_class(self, name: str, colour: str | None = None) -> int:
        """Add a class, and return its number. It is measured once it is painted or taught."""
        return self._change_open(lambda legend: legend.add(name, colour)).number(name)

    def rename_class(self, name: str, new_name: str) -> None:
        """Rename a class in every case, model and output: in all of them, or in none."""
        self._change_open(lambda legend: legend.change(name, name=new_name))

    def recolour_class(self, name: str, colour: str) -> None:
        """Give a class a colour, as `#rrggbb`, everywhere."""
        self._change_open(lambda legend: legend.change(name, colour=colour))

    def set_role(self, name: str, role: Role | None) -> None:
        """Say that a class is the "tumour", the "stroma", or with None neither."""
        self._change_open(lambda legend: legend.change(name, role=role))

    def merge_classes(self, name: str, into: str) -> None:
        """Make one class part of another, everywhere. Reviews stand."""
        self._change_open(lambda legend: legend.merge(name, into))

    def delete_class(self, name: str) -> None:
        """Delete a class everywhere. Its regions get no class, and the others stay as they are."""
        self._change_open(lambda legend: legend.delete(name))

    def restore_class(self, name: str) -> None:
        """Take back the merging or deletion of a class."""
        self._change_open(lambda legend: legend.restore(name))

    def change_legend(self, change: LegendChange) -> Legend:
        """Make any change to the classes, on any thread. Open cases must `follow` the result."""
        change(self.legend)  # so that a slip is refused at once
        self.take_in()
        return change_legend(self._folder, change)

    # Learning

    @property
    def model(self) -> Model | None:
        """The model that the cases still to be reviewed are run with, if there is one."""
        return self._folder.model(self._folder.settings().get("model"), self.legend)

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
        with self._folder.running(CaseProgress(0, progress).wait):
            problems = self.take_in()
            model = learn_reviews(self._folder, base, progress)
            behind = self._waiting(lambda digest: digest != (model and model.digest))
            failures = change_cases(self._folder, behind, partial(give_model, model), progress)
        return list(dict.fromkeys(problems + failures))

    @property
    def can_undo_learn(self) -> bool:
        """Whether `undo_learn` has a model to go back to."""
        return bool(self._folder.plan().earlier)

    def undo_learn(self, *, progress: Progress | None = None) -> list[str]:
        """Go back to the model from before the last `learn`, and to its results.

        Reviews and marks stay. The last three times can be taken back.

        Parameters
        ----------
        progress : callable, optional
            As for `run`.

        Returns
        -------
        list of str
            The cause of each failure to renew a case.

        Raises
        ------
        StainsightError
            If there is nothing to take back.
        """
        folder = self._folder
        with folder.running(CaseProgress(0, progress).wait):
            if not self.can_undo_learn:
                raise StainsightError("There is no learning to take back.")
            problems, step = self.take_in(), folder.plan().earlier[-1]
            usual, learned = folder.required_model(step.model), folder.settings()["model"]
            apart = {name: folder.required_model(model) for name, model in step.cases.items()}

            def go_back(stored: StoredCase, job: Job) -> Update | None:
                return give_model(apart.get(stored.source.name, usual), stored, job)

            renewed = self._waiting(lambda digest: digest == digest_of(learned))
            failures = change_cases(self._folder, renewed, go_back, progress)
            with folder.changing_plan() as (plan, _, _):
                assert plan.settings is not None
                plan.settings["model"], plan.taught = step.model, step.taught
                plan.earlier.pop()
            folder.prune_models()
        return list(dict.fromkeys(problems + failures))

    # Truth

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
        with self._folder.changing_plan() as (plan, _, _):
            path = relative_path(Path(masks), self.folder)
            plan.truth = TruthFolder(path=path, choice=asdict(choice))
        return problems

    def truths(self) -> dict[str, TruthFile]:
        """The ground truth of the cases that have one."""
        truth = self._folder.plan().truth
        if truth != self._truths[0]:
            found = {}
            if truth is not None:
                with suppress(StainsightError, TypeError):  # the masks may have been moved away
                    masks, choice = self.folder / truth.path, ClassChoice(**truth.choice)
                    cases, _ = pair_with_truth(self.sources(), masks, self.folder)
                    found = {
                        case.name: TruthFile(case.truth, choice) for case in cases if case.truth
                    }
            self._truths = truth, found
        return self._truths[1]

    def score(self, name: str) -> Scores | None:
        """Score a case's stored result against its truth; None if it lacks either.

        Where classes are told apart, the scores are the tumour's, or else the first class's.
        """
        if (truth := self.truths().get(name)) is None or (regions := self._regions(name)) is None:
            return None
        drawn = replace(self.source(name), truth=truth.path).read_truth(regions.grid)
        work = self._folder.file(name, WORK_SUFFIX)
        searched = load_work(work, models=self._folder.models).searched if work.exists() else None
        legend, ids = self.legend.admit(regions.legend)  # its file lacks what was not looked for
        numbers = {k: legend.number_of_id(ids[i]) for k, i in enumerate(regions.legend.ids, 1)}
        ours = translate(regions.class_map(), numbers), legend.names, searched, regions.grid
        pair = match_result(*ours, drawn, truth.choice, legend.reported)
        if len(pair.classes) < 2:
            return pair.scores()
        tumours = [legend.get(number).name for number in legend.reported]
        return pair.class_scores()[next(n for n in (*tumours, *pair.classes) if n in pair.classes)]

    def thumbnail(self, name: str, side: int = 128) -> Array:
        """Draw a case's image as uint8 RGB, `side` pixels long, with its stored RoIs filled in."""
        check_present(source := self.source(name))
        picture = tissue_picture(as_image(source.load()[0]), side)
        if (regions := self._regions(name)) is not None:
            classes = resample_labels(regions.class_map(), picture.shape)
            for number, roi_class in enumerate(regions.legend, 1):
                area, colour = classes == number, np.array(ImageColor.getrgb(roi_class.colour))
                picture[area] = (picture[area] + colour) // 2
        return picture

    def is_current(self, case: ProjectCase) -> bool:
        """Whether a case is still stored as it was when it was opened, or last saved."""
        record, stem = self._folder.record(case.name), self._folder.file(case.name)
        return record == case.record and not case.record.spoiled_outputs(stem, OUTLINE_FILES)[1]

    def write_summary(self) -> None:
        """Write `summary.csv` from the cases as they are stored."""
        self._folder.write_summary()

    # The workings

    def _job(
        self, params: RoiParams | None = None, model: Model | None = None, mpp: float | None = None
    ) -> FindJob:
        """With no `mpp`, each case keeps the scale that it was given."""
        check_mpp(mpp)
        folder, settings = self._folder, self._folder.settings()
        if params is None and model is None and settings:
            params = RoiParams(**settings["params"])
            model = folder.required_model(settings.get("model"))
        scales = {name: waiting.mpp for name, waiting in folder.plan().unfinished.items()}
        scales |= {name: record.settings.get("mpp") for name, record in folder.records().items()}
        return FindJob(
            params=settings_for(params, model),
            model=model,
            mpp=mpp or settings.get("mpp"),
            scales={} if mpp else scales,
            crops=settings.get("crops", False),
            extras=tuple(settings.get("extras", ())),
        )

    def _check_scale(self, mpp: float | None, records: Iterable[Record]) -> None:
        others = {record.settings.get("mpp") for record in records} - {mpp}
        if mpp is not None and others and mpp != self._folder.settings().get("mpp"):
            raise StainsightError(
                f"{self.folder}: Its cases have been run at another scale than {mpp:g} µm/px. To "
                "correct that, type the scale in the dock and give it to all cases, or call "
                "`set_scale`."
            )

    def _change_open(self, change: LegendChange) -> Legend:
        legend = self.change_legend(change)
        for case in list(self._opened):
            case.follow(legend)
        return legend

    def _take_in(self, names: Iterable[str]) -> list[str]:
        return change_cases(self._folder, names, lambda stored, job: None, None)

    def _catch_up(self) -> None:
        """What `open_project` can afford: a look at the outline files that are newer than ours."""
        folder, records, newer = self._folder, self._folder.records(), []
        for name, record in records.items():
            with suppress(OSError):
                written = os.stat(f"{folder.path}/{name}{OUTLINES}").st_mtime_ns  # noqa: PTH116 quicker
                if written > folder.written_at(name):
                    newer += [name] * bool(record.spoiled_outputs(folder.file(name), [OUTLINES])[1])
        with suppress(StainsightError):  # opening the case says what is wrong
            self._take_in(newer)
        if not newer:
            folder.mend_summary(records)

    def _find_renamed(self) -> None:
        for home in {path.parent for path in self.missing().values()}:
            with suppress(StainsightError):  # it holds no image, or is gone too
                self.locate(home)

    def _relink(self, cases: Iterable[Input], records: dict[str, Record]) -> None:
        moved = [
            relink(self._folder, case, records[case.name]) != records[case.name]
            for case in cases
            if case.name in records and records[case.name].is_from(case.image)
        ]
        if any(moved):
            self._folder.write_summary()

    def _regions(self, name: str) -> Regions | None:
        path = self._folder.file(name, LABELS_ENDING)
        return read_labels(path) if path.exists() else None

    def _waiting(self, has_model: Callable[[str | None], bool]) -> list[str]:
        """The finished cases that are not reviewed, and whose model's digest passes a test."""
        return [
            name
            for name, record in self._folder.records().items()
            if record.review.status != "reviewed"
            and has_model(digest_of(record.settings.get("model")))
        ]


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
    project._catch_up()
    return project


def project_of(folder: Path, output: Path, **settings: Any) -> tuple[Project, list[str]]:
    """A folder of results as it is, or one of images added to `output`."""
    if Project(folder).exists:
        return open_project(folder), []
    passed_over = Project(output).add(folder, **settings)
    return open_project(output), passed_over


def usual_results_folder(images: Path) -> Path:
    """Beside a folder of images, so that the two can move together."""
    images = absolute_path(images)
    return images.parent / f"{images.name}-results"
