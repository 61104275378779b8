"""The Project tab: run a folder, review its cases one by one, and learn from them."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from magicgui import widgets
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtWidgets import QWidget

from stainsight.core.errors import StainsightError
from stainsight.io.decoders.ome_zarr import is_zarr
from stainsight.napari.canvas import drop_area, focus_canvas
from stainsight.napari.jobs import guarded
from stainsight.napari.panels.base import (
    Fold,
    Note,
    Panel,
    button,
    chooser,
    offer,
    row,
    show_value,
)
from stainsight.napari.panels.project_list import CaseList
from stainsight.napari.study import FLAG_KEY, ORDERS, REVIEWED_KEY, study
from stainsight.napari.workbench import Workbench
from stainsight.project.listing import CaseStatus
from stainsight.project.project import Project, project_of, usual_results_folder
from stainsight.regions.choice import typed_choice

_STATUSES: tuple[CaseStatus, ...] = ("reviewed", "flagged", "proposed", "new", "failed")


class ProjectPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.study = studied = study(bench)
        self.choose = button(
            "Open folder…", "A folder of images to run, or of results to review.", self._choose
        )
        self.order = chooser("", "The order of the list.", lambda: studied.sort(self.order.value))
        offer(self.order, [(name, name) for name in ORDERS], studied.order)
        self.line = Note(lines=2)
        self.list = CaseList(studied, bench.jobs)
        self.note = widgets.LineEdit(tooltip="It goes into summary.csv when the case is saved.")
        self.note.native.setPlaceholderText("A note on this case")
        self.note.native.textEdited.connect(self._take_note)
        self.note.native.returnPressed.connect(lambda: focus_canvas(bench.viewer))
        self.reviewed = button(
            f"Reviewed, next ({REVIEWED_KEY})",
            "Save this case as it is shown, and open the next. Page Up and Page Down step.",
            lambda: studied.finish("reviewed"),
            main=True,
        )
        self.flag = button(
            f"Flag, next ({FLAG_KEY})",
            "Save this case for another look, and open the next.",
            lambda: studied.finish("flagged"),
        )
        self.learn = button(
            "Learn from reviewed cases",
            "Add them to the model, and renew the cases that are not reviewed.",
            studied.learn,
        )
        self.run = button(
            "Run new and failed", "Find the RoIs of the cases with none.", studied.run
        )
        self.again = button(
            "Run the rest like this",
            "Run every case that is not reviewed with this one's settings, model and typed scale.",
            self._run_again,
        )
        self.truth = button("Truth folder…", "Masks or annotations, paired by name.", self._truth)
        self.locate = button("Locate images…", "Say where the missing images are.", self._locate)
        self.undo_learn = button(
            "Undo learning", "Go back to the earlier model, and to its results.", studied.undo_learn
        )
        self.scale = button(
            "This scale for all",
            "Give every case this one's scale. Reviewed outlines stay, and are measured again.",
            self._share_scale,
        )
        self.more = Fold(
            "More",
            row(self.run, self.again),
            row(self.undo_learn, self.scale),
            row(self.truth, self.locate),
        )
        self.add(row(self.choose, self.order), self.line, self.list, self.note)
        self.add(row(self.reviewed, self.flag), self.learn, self.more)
        self.native.layout().setStretch(2, 1)
        self.follow(studied.changed, self._redraw)

    def open_folder(self, folder: Path) -> None:
        """A project as it is; or a folder of images, with their results in a folder beside it."""
        results: Path | None = usual_results_folder(folder)
        if not (os.access(folder.parent, os.W_OK) or Project(folder).exists):
            results = self.ask.folder(f"Where shall the results of {folder.name} go?")
        if (output := results) is None:
            return
        shared = self.bench.shared
        # A project that has begun goes on with its own settings.
        settings = (
            {} if Project(output).exists else {"params": shared.params, "model": shared.model}
        )
        self.bench.jobs.start(
            ("open project",),
            lambda _: project_of(folder, output, **settings),
            lambda outcome: self.study.open(*outcome),
            "Opening",
        )

    def take_drops(self, dock: QWidget, come_forward: Callable[[], object]) -> None:
        """Open a folder that is dropped on the dock, or on the canvas while this tab is in view."""

        def take(folder: Path) -> None:
            come_forward()
            self.open_folder(folder)

        self._drops = [_FolderDrops(self.native, dock, take, lambda: True)]
        if (canvas := drop_area(self.bench.viewer)) is not None:
            self._drops.append(_FolderDrops(self.native, canvas, take, self.native.isVisible))

    def _redraw(self) -> None:
        studied, case = self.study, self.study.case
        counts = Counter(listed.status for listed in studied.cases)
        if studied.project is None:
            text = "Open or drop a folder of images to run, or a folder of results to review."
        else:
            tally = ", ".join(
                f"{counts[status]} {status}" for status in _STATUSES if counts[status]
            )
            text = studied.problem or f"{studied.project.folder.name}: {tally}."
        self.line.setText(text)
        self.list.redraw()
        show_value(self.note, case.note if case else "")
        for control in (self.note, self.reviewed, self.flag):
            control.enabled = case is not None
        self.learn.enabled = counts["reviewed"] > 0 and not studied.is_running
        self.run.enabled = counts["new"] + counts["failed"] > 0 and not studied.is_running
        self.again.enabled = case is not None and not studied.is_running
        self.scale.enabled = self.again.enabled
        self.undo_learn.enabled = studied.can_undo_learn and not studied.is_running
        self.truth.enabled = self.locate.enabled = studied.project is not None
        if studied.problem or (self.run.enabled and counts["new"]):
            self.more.expand()

    def _take_note(self, text: str) -> None:
        if self.study.case is not None:
            self.study.case.note = text

    def _choose(self) -> None:
        if folder := self.ask.folder("A folder of images, or of results"):
            self.open_folder(folder)

    def _run_again(self) -> None:
        if self.ask.confirm("Replace the RoIs of every case that is not reviewed? Marks stay."):
            self.study.run(again=True)

    def _share_scale(self) -> None:
        question = "Give this scale to every case, but for those that had their own typed in?"
        if self.ask.confirm(question):
            self.study.share_scale()

    def _locate(self) -> None:
        if folder := self.ask.folder("The folder that holds the images"):
            self.study.locate(folder)

    def _truth(self) -> None:
        def ask_classes(cause: str) -> None:
            if "class" not in cause and "colour" not in cause:
                raise StainsightError(cause)
            if typed := self.ask.text("Truth", f"{cause}\nWith commas between:"):
                ignored = self.ask.text("Truth", "A class to leave out of the scores, if any:")
                self.study.set_truth(masks, typed_choice(typed, ignored or None), ask_classes)

        if (folder := self.ask.folder("The folder of masks or annotation files")) is not None:
            masks = folder
            self.study.set_truth(masks, typed_choice(""), ask_classes)


class _FolderDrops(QObject):
    """Hands on a folder that is dropped on a widget, for as long as `wanted` says so."""

    def __init__(
        self,
        owner: QObject,
        widget: QWidget,
        take: Callable[[Path], None],
        wanted: Callable[[], bool],
    ) -> None:
        super().__init__(owner)
        self._take, self._wanted = take, wanted
        widget.setAcceptDrops(True)
        widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() not in (QEvent.Type.DragEnter, QEvent.Type.Drop):
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if len(paths) != 1 or not paths[0].is_dir() or is_zarr(paths[0]) or not self._wanted():
            return False
        event.acceptProposedAction()
        if event.type() == QEvent.Type.Drop:  # a dialog must not hold the other program's drag
            QTimer.singleShot(0, guarded(lambda: self._take(paths[0])))
        return True
