"""The Cases tab: open a folder or a file, see the list, and learn."""

import os
from collections import Counter
from pathlib import Path

from stainsight.core.errors import StainsightError
from stainsight.io.decoders.ome_zarr import is_zarr
from stainsight.io.formats import has_suffix
from stainsight.napari import sample_layers
from stainsight.napari.panels.case_list import CaseList
from stainsight.napari.panels.controls import Actions, Menu, Note, button, chooser, offer, row, show
from stainsight.napari.panels.learn import LearnPanel
from stainsight.napari.panels.panel import Panel
from stainsight.napari.reader import add_layers, file_layers
from stainsight.napari.session import Session
from stainsight.napari.study import ORDERS
from stainsight.project.listing import CaseStatus
from stainsight.project.project import Project, project_of, usual_results_folder
from stainsight.project.work_file import WORK_SUFFIX
from stainsight.regions.choice import typed_choice

_STATUSES: tuple[CaseStatus, ...] = ("reviewed", "flagged", "proposed", "new", "failed")
_HOW_TO_BEGIN = """\
Open a folder of H&E images or slides, or drop one here. Each is outlined in the background.

Then check and correct them in the Outline tab, and find the numbers under Results.

For one image, open the file and press Find RoIs in the Outline tab."""


class CasesPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.study = study = session.study
        self.folder = button(
            "Open folder…", "A folder of images to run, or of results to review.", self._ask_folder
        )
        self.file = button(
            "Open file…", "An image, a slide, a mask, outlines or saved work.", self._ask_file
        )
        self.sample = button(
            "Try a sample",
            "A synthetic carcinoma, with its true outlines.",
            lambda: add_layers(session.viewer, sample_layers.carcinoma()),
        )
        self.line = Note()
        self.order = chooser("", "The order of the list.", lambda: study.sort(self.order.value))
        offer(self.order, [(name, name) for name in ORDERS], study.order)
        self.project = Menu("Project", "Act on every case.", self._project_actions)
        self.list = CaseList(study, session.jobs)
        self.learning = LearnPanel(session)
        self._list_row = row(self.order, self.project)
        self.add(row(self.folder, self.file), self.line, self.sample, self._list_row, self.list)
        self.add(self.learning)
        self.native.layout().setStretchFactor(self.list.parentWidget(), 100)

    def open(self, path: Path) -> None:
        """Open a folder as a project, saved work on the current image, or a file as layers."""
        session = self.session
        if path.is_dir() and not is_zarr(path):
            self._open_folder(path)
        elif has_suffix(path, (WORK_SUFFIX,)):
            image, question = session.require(), "Replace your unsaved work on this image?"
            if image.case.unsaved and not self.ask.confirm(
                f"{question} Undo brings back your marks."
            ):
                return
            if self.ask.may_replace_model(but=session.model):  # that one stays in use
                image.open_work(path)
        else:
            add_layers(session.viewer, file_layers(path))

    def redraw(self) -> None:
        study, image = self.study, self.session.current
        counts = Counter(listed.status for listed in study.cases)
        tally = ", ".join(f"{counts[status]} {status}" for status in _STATUSES if counts[status])
        if study.project is not None:
            self.line.setText(study.problem or f"{study.project.folder.name}: {tally}.")
        else:
            self.line.setText(_HOW_TO_BEGIN)
        show(self.sample, image is None and study.project is None)
        show(self._list_row, study.project)
        show(self.list, study.project)
        self.list.redraw()
        self.learning.redraw()

    def _project_actions(self) -> list[Actions]:
        runs = {"Run new and failed cases": self.study.run}
        like_this = {
            "Run the rest like this one…": self._run_again,
            "Give all this one's scale…": self._share_scale,
        }
        files = {"Choose a truth folder…": self._truth, "Locate missing images…": self._locate}
        return (
            [files]
            if self.study.is_running
            else [runs, like_this if self.study.case else {}, files]
        )

    def _ask_folder(self) -> None:
        if folder := self.ask.folder("A folder of images, or of results"):
            self.open(folder)

    def _ask_file(self) -> None:
        if path := self.ask.file("An image, a slide, a mask, outlines or saved work", "*"):
            self.open(path)

    def _open_folder(self, folder: Path) -> None:
        """A project as it is; or a folder of images, with their results in a folder beside it."""
        results: Path | None = usual_results_folder(folder)
        if not (os.access(folder.parent, os.W_OK) or Project(folder).exists):
            results = self.ask.folder(f"Where shall the results of {folder.name} go?")
        if (output := results) is None:
            return
        # A project that has begun goes on with its own settings.
        start = {"params": self.session.params, "model": self.session.model}
        settings = {} if Project(output).exists else start
        self.session.jobs.start(
            ("open project",),
            lambda _: project_of(folder, output, **settings),
            lambda outcome: self.study.open(*outcome),
            "Opening",
        )

    def _run_again(self) -> None:
        question = "Run every case that is not reviewed with this one's settings, model and scale?"
        if self.ask.confirm(f"{question} Your marks stay."):
            self.study.run(again=True)

    def _share_scale(self) -> None:
        if self.ask.confirm("Give this scale to every case, but for those that had one typed in?"):
            self.study.share_scale()

    def _locate(self) -> None:
        if folder := self.ask.folder("The folder that holds the images"):
            self.study.locate(folder)

    def _truth(self) -> None:
        def ask_classes(cause: str) -> None:
            if "class" not in cause and "colour" not in cause:
                raise StainsightError(cause)
            how = "Type those that count, as in 1,2; or name each, as in 1=tumour, 2=stroma:"
            if typed := self.ask.text("Truth", f"{cause}\n{how}"):
                ignored = self.ask.text("Truth", "A class to leave out of the scores, if any:")
                self.study.set_truth(masks, typed_choice(typed, ignored or None), ask_classes)

        if (folder := self.ask.folder("The folder of masks or annotation files")) is not None:
            masks = folder
            self.study.set_truth(masks, typed_choice(""), ask_classes)
