"""Correct the RoIs, teach by example, and keep the work."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from magicgui import widgets

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.napari import brush
from stainsight.napari.desk import Desk
from stainsight.napari.jobs import tell_written
from stainsight.napari.panels.base import (
    Note,
    Panel,
    button,
    heading,
    row,
    show_value,
    switch,
    tool_button,
)
from stainsight.napari.panels.classes import ClassList
from stainsight.napari.panels.dialogs import OUTLINE_FILES
from stainsight.napari.review import Review
from stainsight.napari.study import study
from stainsight.napari.teaching import marked_desks, teach
from stainsight.napari.workbench import Workbench
from stainsight.project.exporting import export_rois
from stainsight.project.outlines import Outlines, load_outlines
from stainsight.project.project_case import ProjectCase
from stainsight.project.work_file import WORK_SUFFIX
from stainsight.regions.choice import named_classes
from stainsight.regions.classes import translate
from stainsight.workflows.exports import EXTRA_ENDINGS, ROW, roi_files

_LONGEST_NAME = 14  # on a button


class CorrectPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._tools: dict[brush.Tool, widgets.PushButton] = {}
        self.classes = ClassList(bench)
        self._add_editing()
        self._add_review()
        self._add_teaching()
        self._add_keeping()
        self.follow(bench.changed, self._redraw)
        self.follow(bench.reviewed, self._redraw)
        self.follow(bench.tool_changed, self._show_tool)

    def _add_editing(self) -> None:
        self.select = self._tool(brush.SELECT, "Select", "Pan, zoom, and click a region.")
        self.paint = self._tool(brush.PAINT, "Paint", "Add pixels. Edits survive every re-run.")
        self.erase = self._tool(brush.ERASE, "Erase", "Remove pixels from the RoIs.")
        self.tissue = self._tool(
            brush.LEAVE_OUT, "Leave out tissue", "Erase a fold or an artefact from the tissue mask."
        )
        self.toggle = switch(
            "A click adds or removes a structure", "Shift-click always does.", self._set_toggling
        )
        self.undo = button("Undo", "Take back your last action (Ctrl+Z).", self._undo)
        self.redo = button("Redo", "Make it again (Ctrl+Shift+Z).", self._redo)
        self.clear_edits = button(
            "Clear edits",
            "Show the proposal alone. Undo brings the edits back.",
            lambda: self._corrected().case.set_marks("edits", None),
        )
        self.add(self.classes, row(self.select, self.paint, self.erase, self.tissue))
        self.add(self.toggle, row(self.undo, self.redo, self.clear_edits))

    def _add_review(self) -> None:
        self.previous = button(
            "Previous", "The previous region (Shift+N).", lambda: self._review().step(-1)
        )
        self.next = button("Next", "The next region (N).", lambda: self._review().step(1))
        self.accept = button(
            "Accept",
            "Keep this region, whatever the settings (A).",
            lambda: self._review().accept(),
        )
        self.reject = button(
            "Reject",
            "Remove this region, whatever the settings (R).",
            lambda: self._review().judge(-1),
        )
        self.reclass = button(
            "Give it this class",
            "Give this region the class that is chosen in the list (C).",
            lambda: self._review().judge(self.bench.current().brush.number),
        )
        self.by_class = switch(
            "Only this class",
            "Step through the regions of the chosen class alone.",
            lambda on: setattr(self.bench.current().review, "by_class", on),
        )
        self.class_review = row(self.by_class, self.reclass)
        self.add(heading("Review"), row(self.previous, self.next, self.accept, self.reject))
        self.add(self.class_review)

    def _add_teaching(self) -> None:
        self.hint_in = self._tool(brush.HINT, "Hint: RoI", "Stroke an example of what you want.")
        self.hint_out = self._tool(
            brush.HINT_NO_CLASS, "Hint: not RoI", "Stroke an example of what you do not want."
        )
        self.make_model = button(
            "Make a model",
            "Add what you marked or accepted, in every open image, to the model in use.",
            self._make_model,
        )
        self.learn = switch(
            "Learn from my corrections",
            "Each correction then improves the rest of the image.",
            self.bench.shared.use_edits_as_hints,
        )
        for control in (self.hint_in, self.hint_out, self.make_model):
            control.min_width = 110  # so that a class's name does not move its neighbours
        self.add(heading("Teach"), row(self.hint_in, self.hint_out, self.make_model), self.learn)

    def _add_keeping(self) -> None:
        self.save = button(
            "Save work…", "Settings, model, marks and RoIs, in one file.", self._save
        )
        self.open = button("Open work…", "Take up saved work on this image.", self._open)
        self.load = button(
            "Load outlines…", "Make a mask or annotation file the result, to edit.", self._load
        )
        self.crops = switch("With crops", "Also write an image of each region.")
        self.export = button(
            "Export RoIs…",
            "Labels, QuPath GeoJSON and a table of regions.",
            self._export,
            main=True,
        )
        self.why = Note()
        self.add(heading("Keep"), row(self.save, self.open, self.load))
        self.add(row(self.export, self.crops), self.why)

    def _tool(self, tool: brush.Tool, text: str, tooltip: str) -> widgets.PushButton:
        def take() -> None:
            self._show_tool()  # Qt has already toggled the button
            self.bench.current().take(tool)

        self._tools[tool] = tool_button(text, tooltip, take)
        return self._tools[tool]

    def _redraw(self) -> None:
        desk = self.bench.desk
        show_value(self.learn, desk.case.learning if desk else self.bench.shared.learning)
        show_value(self.toggle, bool(desk and desk.review.toggling))
        show_value(self.by_class, bool(desk and desk.review.by_class))
        self.why.setText(desk.review.explanation if desk else "")
        self._show_tool()

    def _show_tool(self) -> None:
        desk = self.bench.desk
        in_hand = desk.brush.tool if desk and desk.ruler.kind is None else None
        for tool, control in self._tools.items():
            control.native.setChecked(tool == in_hand)
        classes = desk.case.classes if desk else ("RoI",)
        name = classes[desk.brush.number - 1 if desk else 0][:_LONGEST_NAME].replace("&", "&&")
        self.hint_in.text = f"Hint: {name}"
        self.hint_out.text = "Hint: none" if classes[1:] else f"Hint: not {name}"
        self.class_review.native.setVisible(len(classes) > 1)

    def _corrected(self) -> Desk:
        desk = self.bench.current()
        if desk.case.proposal is None:
            raise StainsightError("Find RoIs first.")
        desk.absorb()
        return desk

    def _undo(self) -> None:
        self._corrected().case.undo()

    def _redo(self) -> None:
        self._corrected().case.redo()

    def _review(self) -> Review:
        desk = self._corrected()
        if desk.rois is None:
            desk.show("RoIs")
        desk.outputs.select("RoIs")
        return desk.review

    def _set_toggling(self, toggling: bool) -> None:
        self.bench.current().review.toggling = toggling
        if toggling:
            self.bench.current().take(brush.SELECT)

    def _make_model(self) -> None:
        desks, base = marked_desks(self.bench), self.bench.model
        if base is not None and base.method == "textons":  # it keeps no lessons to add to
            base = None
        if self.ask.may_replace_model(but=base):
            teach(self.bench, dict.fromkeys(desks), base=base)

    def _save(self) -> None:
        case = self._corrected().case
        if path := self.ask.new_file("Save work", WORK_SUFFIX):
            model = case.model

            def done(show: Callable[[], None]) -> None:
                show()
                self.bench.shared.note_saved(model)
                tell_written(path)

            self.bench.jobs.keep(case.plan_save(path, overwrite=True), done)

    def _open(self) -> None:
        desk = self.bench.current()
        question = "Replace your unsaved work on this image? Undo brings back your marks."
        path = self.ask.file("Open work", f"*{WORK_SUFFIX}")
        if not path or (desk.case.unsaved and not self.ask.confirm(question)):
            return
        if self.ask.may_replace_model(but=self.bench.shared.model):  # that one stays in use
            desk.open_work(path)

    def _load(self) -> None:
        desk = self.bench.current()
        case = desk.case
        if path := self.ask.file("Outlines to edit", OUTLINE_FILES):
            self.bench.jobs.start(
                (case, "outlines"),
                lambda _: load_outlines(path, case.grid, case.file),
                partial(self._choose_classes, desk),
                "Reading",
            )

    def _choose_classes(self, desk: Desk, outlines: Outlines) -> None:
        case, names = desk.case, None
        if len(outlines.keys) > 1:
            listed = ", ".join(outlines.keys)
            question = "Keep the classes that you want. To rename one, write old=new."
            if not (text := self.ask.text("Classes", question, listed)):
                return
            names = None if text == listed else named_classes(text)

        grid, legend = case.grid, outlines.legend(names)

        def read(_: object) -> tuple[Array, Array | None, Array | None]:
            return outlines.marks(grid, names), outlines.searched(grid), outlines.ignored(grid)

        def take(marks: Array, searched: Array | None, ignored: Array | None) -> None:
            numbers = dict(enumerate(case.add_classes(legend), 1))
            case.set_marks("edits", translate(marks, numbers))
            if ignored is not None:
                case.set_marks("tissue_edits", np.where(ignored, -1, case.tissue_edits))
            if searched is not None:
                case.search(searched, only=True)
            desk.show("RoIs")

        def start() -> None:
            key = (case, "marks of outlines")
            self.bench.jobs.start(key, read, lambda parts: take(*parts), "Reading")

        self.classes.admit(legend, then=start)

    def _export(self) -> None:
        self.bench.current().check_current()
        case, crops = self.bench.current().case, self.crops.value
        stem = self.ask.new_files("Export RoIs", ".geojson", _exported_files)
        if stem is None:
            return
        written = roi_files(stem) + [Path(f"{stem}.crops")] * crops
        if isinstance(case, ProjectCase) and case.is_stored_at(stem):
            written.remove(Path(f"{stem}{ROW}"))  # the project has a summary
            study(self.bench).save(crops=crops or None, then=lambda: tell_written(*written))
            return
        result, surface, margin = case.plan().result, case.surface, case.margin
        self.bench.jobs.start(
            ("export", stem),
            lambda _: export_rois(
                result(), stem, crops=crops, surface=surface, margin=margin, overwrite=True
            ),
            lambda _: tell_written(*written),
            "Exporting",
        )


def _exported_files(stem: Path) -> list[Path]:
    """Those that an export writes, or removes as stale."""
    return [*roi_files(stem, EXTRA_ENDINGS), Path(f"{stem}.crops")]
