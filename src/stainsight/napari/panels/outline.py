"""The Outline tab: find the RoIs, correct them, and pass the case."""

from magicgui import widgets
from napari.layers import Shapes

from stainsight.analysis.settings import PARAMETERS, RoiParams, load_params
from stainsight.core.grid import check_mpp
from stainsight.napari import hand
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.keys import FLAG_KEY, REVIEWED_KEY
from stainsight.napari.panels.classes import ClassList
from stainsight.napari.panels.controls import (
    Fold,
    Note,
    button,
    chooser,
    column,
    labelled,
    literal,
    offer,
    row,
    show,
    show_value,
    switch,
)
from stainsight.napari.panels.panel import Panel
from stainsight.napari.panels.settings import Settings
from stainsight.napari.panels.taking_over import TakeOver
from stainsight.napari.panels.tools import ToolButtons
from stainsight.napari.review import RegionReview
from stainsight.napari.session import Session
from stainsight.napari.source import own_metadata

_LONGEST_NAME = 11  # on a button
_AS_BEFORE = "the same area as before"
_HOW_TO = {
    hand.SELECT: "Drag to pan. Click a region to see why it was chosen; R then rejects it.",
    hand.WAND: "Click a nest to add it, or a region to remove it. Drag right to take more.",
    hand.PAINT: "Paint what is missing. [ and ] size the brush. Hold Space to pan.",
    hand.ERASE: "Erase what is wrong. [ and ] size the brush. Hold Space to pan.",
    hand.HINT: "Stroke an example of this class. All tissue that is like it follows.",
    hand.HINT_NO_CLASS: "Stroke an example of what you do not want. All tissue like it follows.",
    hand.LEAVE_OUT: "Erase a fold or an artefact from the tissue, which is grey.",
}


class OutlinePanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._tools = tools = ToolButtons(session.hand)
        self.find = button(
            "Find RoIs",
            "Outline the image. Your corrections stay.",
            lambda: session.require().find(),
            main=True,
        )
        self.classes = ClassList(session)
        self.wand = tools.add(
            hand.WAND, "Wand", "Add or remove a whole nest or gland with a click."
        )
        self.paint = tools.add(hand.PAINT, "Paint", "Add pixels. Edits survive every new run.")
        self.erase = tools.add(hand.ERASE, "Erase", "Remove pixels from the RoIs.")
        self.hint_in = tools.add(hand.HINT, "", "Teach what this class looks like.")
        self.hint_out = tools.add(hand.HINT_NO_CLASS, "", "Teach what belongs to no class.")
        for control in (self.hint_in, self.hint_out):
            control.min_width = 110  # so that a class's name does not move its neighbour
        self.tip = Note(lines=4)
        self.add(self.find, self.classes, row(self.wand, self.paint, self.erase))
        self.add(row(self.hint_in, self.hint_out), self.tip, self._settings(), self._more_tools())
        self.footer = self._review_row()

    def redraw(self) -> None:
        image, study = self.session.current, self.session.study
        for part in (self._tools, self.classes, self.settings):
            part.redraw()
        legend = self.session.in_use.legend
        name = literal(legend.get(self.session.hand.number).name[:_LONGEST_NAME])
        self.hint_in.text = f"Hint: {name}"
        self.hint_out.text = "Hint: none of them" if legend[1:] else f"Hint: not {name}"
        show(self._class_review, len(legend) > 1)
        show_value(self.by_class, bool(image and image.review.by_class))
        show_value(self.size, self.session.hand.size)
        self.tip.setText(self._tip(image))
        self._list_areas(image)
        show(self.footer, study.project)
        show(self.note, study.project)
        show_value(self.note, study.case.note if study.case else "")
        self.place.setText(study.describe_place())
        for control in (self.note, self.reviewed, self.flag):
            control.enabled = study.case is not None

    def _settings(self) -> Fold:
        session, names = self.session, [name for name in PARAMETERS if "." not in name]
        self.settings = Settings(session, dict.fromkeys(["prior", *names]))
        self.area = chooser(
            "Search",
            "Where to look. The part in view leaves the other RoIs as they are, and a Shapes "
            "layer keeps the RoIs to what you drew.",
            self._choose_area,
        )
        self.load = button("Load settings…", "Read a settings file.", self._load_settings)
        self.reset = button(
            "Defaults", "Put every setting back.", lambda: session.use_params(RoiParams())
        )
        return Fold("Settings", self.settings, labelled(self.area), row(self.load, self.reset))

    def _more_tools(self) -> Fold:
        session = self.session
        self.undo = button(
            "Undo",
            "Take back your last mark. Key: Ctrl+Z.",
            lambda: session.require().corrected().undo(),
        )
        self.redo = button(
            "Redo",
            "Make it again. Key: Ctrl+Shift+Z.",
            lambda: session.require().corrected().redo(),
        )
        self.clear_edits = button(
            "Clear edits",
            "Show the program's own outlines. Undo brings the edits back.",
            lambda: session.require().corrected().set_marks("edits", None),
        )
        self.next = button(
            "Next region", "Key: N, or Shift+N to go back.", lambda: self._review().step(1)
        )
        self.accept = button(
            "Accept",
            "Keep this region under any settings. Key: A.",
            lambda: self._review().accept(),
        )
        self.reject = button(
            "Reject",
            "Remove this region under any settings. Key: R.",
            lambda: self._review().judge(-1),
        )
        self.reclass = button(
            "Give it this class",
            "Give this region the class that is chosen in the list. Key: C.",
            lambda: self._review().judge(session.hand.number),
        )
        self.by_class = switch(
            "Only this class",
            "Step through the regions of the chosen class alone.",
            lambda on: setattr(session.require().review, "by_class", on),
        )
        self._class_review = row(self.by_class, self.reclass)
        self.tissue = self._tools.add(
            hand.LEAVE_OUT, "Leave out tissue", "For a fold or an artefact."
        )
        self.size = widgets.SpinBox(
            min=1, max=2000, step=4, label="Brush", tooltip="Keys: [ and ]."
        )
        self.size.changed.connect(session.hand.resize)
        self.take_over = TakeOver(session, self.classes)
        self.note = widgets.LineEdit(tooltip="It goes into summary.csv when the case is saved.")
        self.note.native.setPlaceholderText("A note on this case")
        self.note.native.textEdited.connect(self._take_note)
        return Fold(
            "More tools",
            labelled(self.size),
            row(self.undo, self.redo, self.clear_edits),
            row(self.next, self.accept, self.reject),
            self._class_review,
            row(self.tissue, self.take_over),
            self.note,
        )

    def _review_row(self) -> widgets.Container:
        study = self.session.study
        self.place = Note(lines=1)
        self.reviewed = button(
            f"Reviewed, next ({REVIEWED_KEY})",
            "Save this case as it is shown, and open the next. Page Up and Page Down step.",
            lambda: study.finish("reviewed"),
            main=True,
        )
        self.flag = button(
            f"Flag, next ({FLAG_KEY})",
            "Save this case for another look, and open the next.",
            lambda: study.finish("flagged"),
        )
        return column(self.place, row(self.reviewed, self.flag))

    def _tip(self, image: CaseLayers | None) -> str:
        if image is None or image.case.proposal is None:
            return "" if image is None else "Check the scale above, then press Find RoIs."
        tool = self.session.hand.tool
        if tool == hand.SELECT and image.review.explanation:
            return image.review.explanation
        return _HOW_TO.get(tool, "") if tool else ""

    def _review(self) -> RegionReview:
        image = self.session.require()
        image.corrected()
        self.session.hand.take(hand.SELECT)
        return image.review

    def _take_note(self, text: str) -> None:
        if self.session.study.case is not None:
            self.session.study.case.note = text

    def _list_areas(self, image: CaseLayers | None) -> None:
        options: list[tuple[str, object]] = [("the whole image", ""), ("the part in view", "view")]
        options += [
            (layer.name, layer)
            for layer in self.session.viewer.layers
            if isinstance(layer, Shapes) and "role" not in own_metadata(layer)
        ]
        chosen = image.search if image and image.search in [value for _, value in options] else ""
        if chosen == "" and image is not None and image.case.area is not None:
            options.append((_AS_BEFORE, chosen := _AS_BEFORE))
        offer(self.area, options, chosen)

    def _choose_area(self) -> None:
        image, area = self.session.require(), self.area.value
        image.search = None if area in ("", _AS_BEFORE) else area
        if area == "":
            image.case.search(None)

    def _load_settings(self) -> None:
        if path := self.ask.file("Settings", "*.json"):
            params, mpp = load_params(path)
            check_mpp(mpp)
            if mpp is not None:
                self.session.require().case.mpp = mpp
            self.session.use_params(params)
