"""A project in the viewer: one case in view, the next loaded ahead, and the last being saved."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from psygnal import Signal
from qtpy.QtCore import QTimer

from stainsight.cohorts.records import ReviewStatus
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.napari.jobs import Jobs, tell
from stainsight.napari.open_images import OpenImages
from stainsight.napari.views import MAP_VIEWS
from stainsight.project.listing import CaseSummary, review_rank
from stainsight.project.markup import LegendChange
from stainsight.project.project import Project
from stainsight.project.project_case import ProjectCase
from stainsight.project.state import Status, TruthFile
from stainsight.regions.choice import ClassChoice


def listed_share(case: CaseSummary) -> float | None:
    """The tumour's share of the tissue if there is one, since tumour and stroma make up all."""
    return case.roi_fraction if case.tumour_fraction is None else case.tumour_fraction


ORDERS: dict[str, Callable[[CaseSummary], Any]] = {
    "Least sure first": review_rank,
    "By name": lambda case: case.name,
    "Most RoI first": lambda case: -(listed_share(case) or 0),
    "Most changed first": lambda case: -case.changed_fraction,
    "Flagged first": lambda case: (case.status not in ("flagged", "failed"), review_rank(case)),
}
_POLL_MS = 1500
_GLANCE_MS = 200  # in less, nobody has seen a case
_CARRIED_VIEWS = ("comparison", *MAP_VIEWS)  # the next case opens with these, if the last had them


class Study:
    """`cases` keep their order while they are reviewed, so that a step back finds the last one."""

    changed = Signal()

    def __init__(self, images: OpenImages, jobs: Jobs) -> None:
        self._images, self._jobs = images, jobs
        self.project: Project | None = None
        self.cases: list[CaseSummary] = []
        self.truths: dict[str, TruthFile] = {}
        self.order = next(iter(ORDERS))
        self.selected: str | None = None  # the case in view, or on its way there
        self.problem = ""  # why it is not
        self.case: ProjectCase | None = None  # the one in view
        self.can_undo_learn = False
        self._shown: str | None = None
        self._ahead: dict[str, Future[ProjectCase]] = {}
        self._saving: dict[str, tuple[Future[Any], Status, str]] = {}
        self._opener = ThreadPoolExecutor(1, "stainsight-open")
        self._stepping = threading.Lock()  # a save waits for it, so as not to slow the window
        self._glance = QTimer(singleShot=True, interval=_GLANCE_MS)
        self._poll = QTimer(interval=_POLL_MS)
        self._poll.timeout.connect(self.refresh)
        images.changed.connect(self._notice_removal)

    @property
    def is_running(self) -> bool:
        """Whether cases are being run, or learned from."""
        return bool(self._jobs.is_running((self, "run")))

    def describe_place(self) -> str:
        """Say how far the review has come, and what the case in view is."""
        statuses = {case.name: case.status for case in self.cases}
        if self.case is not None:
            statuses[self.case.name] = self.case.status
        this = "" if self.case is None else f" This one is {self.case.status}."
        return f"{list(statuses.values()).count('reviewed')} of {len(statuses)} reviewed.{this}"

    def open(self, project: Project, passed_over: Sequence[str] = ()) -> None:
        """List a project's cases, show the first that awaits review, and run any new ones."""
        self._put_away()
        self.project = project

        def begin(state: tuple[list[CaseSummary], dict[str, TruthFile], bool]) -> None:
            if project is not self.project:
                return
            cases, self.truths, self.can_undo_learn = state
            if any(case.status == "new" for case in cases):
                self.run()
                tell(" ".join([f"The results go to {project.folder}.", *passed_over]))
            self._list(cases, sort=True)
            self._poll.start()
            if self.selected is None and self.cases and not self.is_running:
                self.go(self.cases[0].name)

        # After the save of the case that was in view, which may be one of these.
        self._jobs.keep(lambda: (project.cases(), project.truths(), project.can_undo_learn), begin)

    def close(self) -> None:
        """Save the case in view, and wait until everything is on disk."""
        self._put_away()
        self._jobs.wait_for_disk()

    def _put_away(self) -> None:
        self._poll.stop()
        self._jobs.cancel(lambda key: key[0] is self)
        self._leave()
        self._images.remove_spare_layers()
        self.project, self.cases, self.selected, self.problem = None, [], None, ""
        self._ahead, self._saving = {}, {}

    def refresh(self) -> None:
        """Look at the folder again. Another viewer, or a command, may be at work in it."""
        project, saving, jobs = self.project, list(self._saving.values()), self._jobs

        def look(_: object) -> Callable[[], None]:
            assert project is not None
            saved = [save for save in saving if save[0].done()]
            try:
                state = project.cases(), project.truths(), project.can_undo_learn
                return partial(self._listed, saved, *state)
            except StainsightError as error:
                return partial(self._complain, error)

        if project is not None and not jobs.is_running((self, "list")):
            jobs.start((self, "list"), look, lambda show: show())

    def sort(self, order: str) -> None:
        """Choose one of `ORDERS`."""
        self.order = order
        self._list(self.cases, sort=True)

    def go(self, name: str) -> None:
        """Put a case in view, in the place of the last. What was done to that is saved."""
        if self.case is not None and self.case.name == name:
            return
        self._leave(to_another=True)
        self.selected, self.problem = name, ""
        opening = self._ahead.pop(name, None) or self._opener.submit(self._open, name)
        if opening.done():
            self._show(name, opening)
        else:
            self._images.hide_spare_rois()
            self._jobs.start(
                (self, "open"), lambda _: wait([opening]), lambda _: self._show(name, opening)
            )
        self.changed.emit()

    def step(self, by: int) -> None:
        """Go down or up the list."""
        names = [case.name for case in self.cases]
        if self.selected in names and 0 <= (index := names.index(self.selected) + by) < len(names):
            self.go(names[index])

    def finish(self, status: ReviewStatus) -> None:
        """Save the case in view with a status, and go to the next that awaits review."""
        image = self._images.current
        if self.case is None or image is None or image.case is not self.case:
            raise StainsightError("No case of a project is in view. Click one in its list.")
        image.settled()
        if (following := self._next_to_review()) is not None:
            with self._stepping:
                self._leave(status, to_another=True)
                self.go(following)
            return
        self.save(status)
        if not any(case.status == "new" for case in self.cases):
            flagged = sum(case.status == "flagged" for case in self.cases)
            left = f", but for {flagged} flagged" if flagged else ""
            table = self._project().folder / "summary.csv"
            tell(f"That was the last case{left}. The table is {table}.")

    def finish_if_seen(self, status: ReviewStatus) -> None:
        """A key that was pressed twice, or waited in the queue, must not pass an unseen case."""
        if not self._glance.isActive() and (self.case or self.problem):
            self.finish(status)

    def save(
        self,
        status: Status | None = None,
        *,
        crops: bool | None = None,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """Start to save the case in view, which stays there."""
        assert self.case is not None
        self._images.require().absorb()
        self._submit(self.case, status, crops, then)

    def run(self, *, again: bool = False) -> None:
        """Run the new and failed cases; or `again`, all but the reviewed, as the one in view is."""
        project, settings = self._project(), dict[str, Any]()
        if again and (case := self.case) is not None:
            typed = case.mpp if case.state.mpp_is_typed else None
            settings = {"params": case.params, "model": case.model, "mpp": typed}
        self._start(
            "Running",
            lambda progress: project.run(**settings, again=again, progress=progress),
            renews=again,
        )

    def learn(self) -> None:
        """Add the reviewed cases to the model, and renew the others."""
        project = self._project()
        self._start("Learning", lambda progress: project.learn(progress=progress), renews=True)

    def undo_learn(self) -> None:
        """Go back to the model from before the last learning, and to its results."""
        project = self._project()
        self._start(
            "Going back", lambda progress: project.undo_learn(progress=progress), renews=True
        )

    def share_scale(self) -> None:
        """Give every case the scale of the one in view."""
        project = self._project()
        if self.case is None or (mpp := self.case.mpp) is None:
            raise StainsightError("Type the scale above first.")
        self.case.keep_review_at_scale()
        self._start(
            "Measuring", lambda progress: project.set_scale(mpp, progress=progress), renews=True
        )

    def change_classes(self, change: LegendChange, then: Callable[[], object]) -> None:
        """Change the classes of the whole project, while the window goes on."""
        project = self._project()
        change(project.legend)  # so that a slip is refused at once

        def done(_: object) -> None:
            if project is self.project:
                self._ahead = {}
                self._follow_classes()
                self.refresh()
                then()

        changing = self._jobs.keep(lambda: project.change_legend(change), done)
        self._jobs.start(("classes", changing), lambda _: wait([changing]), None, "Classes")

    def locate(self, images: Path) -> None:
        """Look for the missing images in a folder."""
        project = self._project()

        def done(missing: list[str]) -> None:
            self._ahead = {}
            if self.case is None and self.selected is not None:
                self.go(self.selected)
            if missing:
                raise StainsightError(f"{images} has no image for: {', '.join(missing[:10])}.")

        self._jobs.start((self, "locate"), lambda _: project.locate(images), done, "Looking")

    def set_truth(self, masks: Path, choice: ClassChoice, unclear: Callable[[str], None]) -> None:
        """Give each case its mask from a folder. `unclear` is told if that cannot be done."""
        project = self._project()

        def work(_: object) -> list[str] | str:
            try:
                return project.set_truth(masks, choice)
            except StainsightError as error:
                return str(error)

        def done(problems: list[str] | str) -> None:
            if isinstance(problems, str):
                unclear(problems)
                return
            self._ahead, self.truths = {}, project.truths()
            if self.case is not None:
                self.case.truth = self.truths.get(self.case.name)
            self.changed.emit()
            _report(problems)

        self._jobs.start((self, "truth"), work, done, "Pairing")

    def _project(self) -> Project:
        if self.project is None:
            raise StainsightError("No project is open. Open a folder of images, or of results.")
        return self.project

    def _start(self, title: str, run: Callable[[Progress], list[str]], *, renews: bool) -> None:
        if renews and self.case is not None and self.case.unsaved:
            self.save()

        def work(progress: Progress) -> list[str]:
            self._jobs.wait_for_disk()
            return run(progress)

        def done(problems: list[str]) -> None:
            if renews and not (self.case and self.case.unsaved):
                self._leave()
                self.selected, self._ahead = None, {}
            self.can_undo_learn = self._project().can_undo_learn
            self._list(self._project().cases(), sort=True)
            if self.selected is None and self.cases:
                self.go(self.cases[0].name)
            _report(problems)

        self._jobs.start((self, "run"), work, done, title)
        self.changed.emit()

    def _listed(
        self,
        saved: list[Any],
        cases: list[CaseSummary],
        truths: dict[str, TruthFile],
        can_undo_learn: bool,
    ) -> None:
        self._saving = {name: save for name, save in self._saving.items() if save not in saved}
        self.truths, self.can_undo_learn = truths, can_undo_learn
        self._follow_classes()
        self._list(cases)

    def _follow_classes(self) -> None:
        """Another viewer, or a script, may have changed them too."""
        if self.case is not None and (legend := self._project().legend).continues(self.case.legend):
            self.case.follow(legend)

    def _complain(self, error: StainsightError) -> None:
        self.problem = str(error)
        self.changed.emit()

    def _list(self, cases: list[CaseSummary], *, sort: bool = False) -> None:
        """A case that is being saved shows as it will be. New results find their place."""
        cases = [
            replace(case, status=save[1], note=save[2])
            if (save := self._saving.get(case.name))
            else case
            for case in cases
        ]
        places = {case.name: index for index, case in enumerate(self.cases) if case.status != "new"}
        if sort or any(case.name not in places for case in cases if case.status != "new"):
            self.cases = sorted(cases, key=ORDERS[self.order])
            if ORDERS[self.order] is review_rank:  # so that the next down is the least sure
                self.cases.sort(key=lambda case: case.name != self.selected)
        else:
            self.cases = sorted(cases, key=lambda case: places.get(case.name, len(cases)))
        if self.selected is None and (first := self._next_to_review()) is not None:
            self.go(first)
        self.changed.emit()

    def _next_to_review(self) -> str | None:
        """The next down the list, and then from its top."""
        names = [case.name for case in self.cases]
        start = names.index(self.selected) + 1 if self.selected in names else 0
        others = self.cases[start:] + self.cases[: max(start - 1, 0)]
        return next((case.name for case in others if case.status == "proposed"), None)

    def _open(self, name: str) -> ProjectCase:
        if saving := self._saving.get(name):
            wait([saving[0]])
        case = self._project().open(name)
        _ = case.labels  # which the layer will want at once
        return case

    def _show(self, name: str, opening: Future[ProjectCase]) -> None:
        if name != self.selected or self.case is not None:
            return
        try:
            case = opening.result()
        except StainsightError as error:
            self._images.remove_spare_layers()
            self._complain(error)
            return
        if not self._project().is_current(case):  # it was renewed after it was loaded
            self.go(name)
            return
        self._images.open_case(case, self._shown)
        self.case = case
        self._follow_classes()
        self.changed.emit()
        self._load_ahead()
        self._glance.start()

    def _load_ahead(self) -> None:
        names = [case.name for case in self.cases if case.status not in ("new", "failed")]
        below = names[names.index(self.selected) + 1 :][:1] if self.selected in names else []
        wanted = dict.fromkeys(name for name in (self._next_to_review(), *below) if name)
        self._ahead = {
            name: self._ahead.get(name) or self._opener.submit(self._open, name) for name in wanted
        }

    def _notice_removal(self) -> None:
        """The user may delete the image's layer, or close the window."""
        if self.case and not any(image.case is self.case for image in self._images.opened.values()):
            self._leave()
            self.changed.emit()

    def _leave(self, status: ReviewStatus | None = None, *, to_another: bool = False) -> None:
        if (case := self.case) is None:
            return
        self.case, image = None, self._images.current
        if image and image.case is case:
            self._shown = image.shown if image.shown in _CARRIED_VIEWS else None
            image.absorb()
        if status or case.unsaved:
            self._submit(case, status)
        self._images.close_case(case, spare_layers=to_another)  # which autosaves, if that fails

    def _submit(
        self,
        case: ProjectCase,
        status: Status | None,
        crops: bool | None = None,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        name, jobs = case.name, self._jobs
        save = case.plan_save(status=status, crops=crops)
        kept = " Your edits were kept, and are offered when you open it." * case.unsaved

        def work() -> Callable[[], None]:
            with self._stepping:
                pass
            try:
                return save()
            except StainsightError as error:
                raise StainsightError(f"{error}{kept}") from error
            finally:
                jobs.post(self.refresh)

        def done(show: Callable[[], None]) -> None:
            show()
            then()

        self._saving[name] = jobs.keep(work, done), status or case.status, case.note
        self._ahead.pop(name, None)
        self._list(self.cases)


def _report(problems: list[str]) -> None:
    if problems:
        more = f" And {len(problems) - 3} more." if problems[3:] else ""
        raise StainsightError(" ".join(problems[:3]) + more)
