"""Step three: correct the RoIs, and keep the work."""

import numpy as np

from stainsight.core.errors import StainsightError
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.napari.panels.base import Panel, button, note, row, show_value, switch
from stainsight.napari.panels.train import train_from_marks
from stainsight.napari.review import Review
from stainsight.napari.workbench import Workbench
from stainsight.workflows.exports import export_rois
from stainsight.workflows.work import WORK_SUFFIX


class CorrectPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.paint = button(
            "Paint RoI", "napari's brush, on the RoI layer.", lambda: self._tool("RoIs", "paint")
        )
        self.erase = button(
            "Erase", "napari's eraser, on the RoI layer.", lambda: self._tool("RoIs", "erase")
        )
        self.tissue = button(
            "Leave out tissue",
            "Erase a fold or an artefact from the tissue mask.",
            lambda: self._tool("tissue", "erase"),
        )
        self.toggle = switch(
            "A click adds or removes a structure", "Shift-click always does.", self._set_toggling
        )
        self.undo = button(
            "Undo",
            "Take back your last stroke or decision (Ctrl+Z).",
            lambda: self._in_hand().undo(),
        )
        self.redo = button("Redo", "Make it again (Ctrl+Shift+Z).", lambda: self._in_hand().redo())
        self.clear_edits = button(
            "Clear edits", "Show the proposal alone. Undo brings them back.", self._clear
        )
        self.previous = button(
            "Previous", "The previous region (Shift+N).", lambda: self._review().step(-1)
        )
        self.next = button("Next", "The next region (N).", lambda: self._review().step(1))
        self.accept = button(
            "Accept",
            "Keep this region, whatever the settings (A).",
            lambda: self._review().judge(1),
        )
        self.reject = button(
            "Reject",
            "Remove this region, whatever the settings (R).",
            lambda: self._review().judge(-1),
        )
        self.why = note()
        self.learn = switch(
            "Learn from my corrections",
            "Each correction then improves the rest of the image.",
            self._set_learning,
        )
        self.hint_in = button(
            "Hint: RoI",
            "Stroke an example of what you want.",
            lambda: self._tool("hints", "paint", 1),
        )
        self.hint_out = button(
            "Hint: not RoI",
            "Stroke an example of what you do not.",
            lambda: self._tool("hints", "paint", 2),
        )
        self.make_model = button(
            "Make a model",
            "Train on all that you marked or accepted, in every open image.",
            lambda: train_from_marks(bench),
        )
        self.save = button(
            "Save work…", "Settings, vectors, hints, edits and RoIs, in one file.", self._save
        )
        self.open = button("Open work…", "Take up saved work on this image.", self._open)
        self.crops = switch("With crops", "Also write an image of each region.", lambda _: None)
        self.export = button(
            "Export RoIs…",
            "Labels, QuPath GeoJSON and a table of regions.",
            self._export,
            main=True,
        )
        self.add(note("Your edits are kept apart from the proposal, and survive every re-run."))
        self.add(
            row(self.paint, self.erase, self.tissue),
            self.toggle,
            row(self.undo, self.redo, self.clear_edits),
        )
        self.add(
            note("\nReview, with the keys N, A and R"),
            row(self.previous, self.next, self.accept, self.reject),
            self.why,
        )
        self.add(note("\nTeach"), self.learn, row(self.hint_in, self.hint_out, self.make_model))
        self.add(note("\nKeep"), row(self.save, self.open), row(self.export, self.crops))
        self.follow(bench.changed, self._redraw)
        self.follow(bench.reviewed, self._redraw)

    def _redraw(self) -> None:
        desk = self.bench.desk
        show_value(self.learn, self.bench.learning)
        show_value(self.toggle, bool(desk and desk.review.toggling))
        self.why.setText(desk.review.explanation if desk else "")
        self.why.setVisible(bool(self.why.text()))

    def _rois(self) -> MarkedLabels:
        if (layer := self.bench.current().rois) is None:
            raise StainsightError("Find RoIs first.")
        return layer

    def _in_hand(self) -> MarkedLabels:
        """The hints or the tissue mask if the user is on one, and the RoIs otherwise."""
        active = self.bench.viewer.layers.selection.active
        return active if isinstance(active, MarkedLabels) else self._rois()

    def _review(self) -> Review:
        self._rois()
        self.bench.current().outputs.select("RoIs")
        return self.bench.current().review

    def _tool(self, role: str, mode: str, label: int = 1) -> None:
        def take_up(layer: MarkedLabels) -> None:
            layer.selected_label, layer.mode = label, mode

        self.bench.current().show(role, then=take_up)

    def _set_toggling(self, toggling: bool) -> None:
        self.bench.current().review.toggling = toggling
        if toggling:
            self._tool("RoIs", "pan_zoom")

    def _set_learning(self, learning: bool) -> None:
        self.bench.learning = learning
        self.bench.changed.emit()
        if self.bench.desk is not None:
            self.bench.desk.run()

    def _clear(self) -> None:
        self._rois().change(lambda edits: edits.replace(np.zeros_like(edits.marks)))

    def _save(self) -> None:
        self._rois()
        if path := self.ask_save("Save work", WORK_SUFFIX):
            self.bench.current().keeper.save(path)

    def _open(self) -> None:
        keeper = self.bench.current().keeper
        if path := self.ask_open("Open work", f"*{WORK_SUFFIX}"):
            keeper.open(path)

    def _export(self) -> None:
        layer, desk = self._rois(), self.bench.current()
        if choice := self.ask_stem("Export RoIs", ".geojson"):
            assert desk.found is not None
            (stem, overwrite), found = choice, desk.found
            labels, crops = layer.labels.copy(), self.crops.value
            self.bench.jobs.start(
                ("export", stem),
                lambda _: export_rois(found, stem, labels, crops=crops, overwrite=overwrite),
                None,
                "Exporting",
            )
