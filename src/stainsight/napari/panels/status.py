"""One line under the header: what drives the result, or what needs the user's attention."""

from magicgui import widgets
from qtpy.QtCore import Qt

from stainsight.napari.brush import HINT
from stainsight.napari.desk import Desk
from stainsight.napari.panels.base import Note, Panel, button, row
from stainsight.napari.study import study
from stainsight.napari.views import TISSUE_LEGEND
from stainsight.napari.workbench import Workbench
from stainsight.project.case import Case
from stainsight.project.project_case import ProjectCase
from stainsight.recognition.model import Model

_PRIORS = {
    "tumour": "the built-in tumour network",
    "attention": "attention (the dark, cellular regions)",
}
_TISSUE_KEY = " ".join(
    f'<font color="{tissue.colour}">■</font>&nbsp;{tissue.name.replace(" ", "&nbsp;")}'
    for tissue in TISSUE_LEGEND
)


class Status(Panel):
    """It keeps one height whatever it shows, so that nothing moves under the mouse."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.margins = (0, 0, 0, 0)
        self.line, self.key = Note(lines=2), Note(_TISSUE_KEY, lines=2)
        self.key.setTextFormat(Qt.TextFormat.RichText)
        self.restore = button("Restore", "Bring the unsaved edits back.", self._restore)
        self.discard = button("Discard", "Delete the unsaved edits.", self._discard)
        self.use_scale = button("Use its scale", "Set µm/px to the model's.", self._use_scale)
        self.use_attention = button(
            "Use attention",
            "Mark the dark, cellular regions instead.",
            lambda: bench.set_params({"prior": "attention"}),
        )
        self.add_hints = button(
            "Add hints", "Stroke an example of what you want.", lambda: bench.current().take(HINT)
        )
        self.use_shared = button(
            "Use the other model", "Give this image the model that the others have.", self._share
        )
        self.back = button(
            "Back to reviewed", "Bring back this case as it was reviewed.", self._restore_review
        )
        self._offers = [
            part for part in vars(self).values() if isinstance(part, widgets.PushButton)
        ]
        self.progress = widgets.ProgressBar(min=0, max=100, tooltip="What is running.")
        self.cancel = button("Cancel", "Stop what is running. Nothing is lost.", bench.jobs.cancel)
        self.cancel.max_width = 70
        policy = self.cancel.native.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.cancel.native.setSizePolicy(policy)
        self.progress.native.setMinimumWidth(20)
        self.add(row(self.line, self.key), row(*self._offers, self.progress, self.cancel))
        self.follow(bench.changed, self._redraw)
        self.follow(bench.jobs.status, self._show_progress, "", 0.0)

    def _redraw(self) -> None:
        text, offers = self._most_pressing(self.bench.desk)
        self.line.setText(text)
        keyed = not offers and bool(self.bench.desk and self.bench.desk.shown == "tissue classes")
        for note, shown in ((self.line, not keyed), (self.key, keyed)):
            note.parentWidget().setVisible(shown)
        for control in self._offers:
            control.native.setVisible(any(control is offered for offered in offers))

    def _most_pressing(self, desk: Desk | None) -> tuple[str, list[widgets.PushButton]]:
        if desk is None:
            return "Open an image, or try File > Open Sample.", []
        case, shared = desk.case, self.bench.shared.model
        if desk.offered:
            return "Unsaved edits to this image were kept.", [self.restore, self.discard]
        if isinstance(case, ProjectCase) and case.status != "reviewed" and case.has_earlier_review:
            return "This case has changed since its review, so it awaits another.", [self.back]
        if case.mpp is None and case.model is not None and case.model.mpp:
            text = f"The model learned at {case.model.mpp:.3g} µm/px. This image's scale is "
            return f"{text}not known, so it is taken to be the same.", [self.use_scale]
        if _finds_no_tumour(case) and not desk.is_outdated:
            return "Nothing here looks like tumour.", [self.use_attention, self.add_hints]
        running = desk.is_running
        stale = desk.is_outdated and case.proposal is not None and not running
        text = "The RoIs are from before your last change." if stale else describe_basis(case)
        differs = shared is not None and (case.model is None or case.model.digest != shared.digest)
        if differs and not isinstance(case, ProjectCase):  # a project has a model of its own
            return f"{text} Other images have another model.", [self.use_shared]
        return text, []

    def _show_progress(self, text: str, share: float) -> None:
        for part in (self.progress, self.cancel):
            part.native.setVisible(bool(text))
        if not text:  # a run may have been cancelled
            self._redraw()
        self.progress.native.setFormat(text[:40].replace("%", "%\u200b"))
        self.progress.native.setValue(round(share * self.progress.native.maximum()))

    def _restore(self) -> None:
        desk = self.bench.current()
        if desk.offered:
            desk.open_work(desk.offered, recovering=True)

    def _discard(self) -> None:
        if self.ask.confirm("Delete the unsaved edits for good?"):
            self.bench.current().discard_unsaved_work()

    def _restore_review(self) -> None:
        desk = self.bench.current()
        if isinstance(desk.case, ProjectCase):
            desk.absorb()
            desk.case.restore_review()
            study(self.bench).save()

    def _use_scale(self) -> None:
        case = self.bench.current().case
        case.mpp = case.model.mpp if case.model else None

    def _share(self) -> None:
        shared = self.bench.shared
        if self.ask.may_replace_model(but=shared.model):
            shared.use_model(shared.model)


def describe_basis(case: Case) -> str:
    """What the RoIs in view really come from."""
    found = case.found
    model, params = (found.model, found.params) if found else (case.model, case.params)
    sources = [] if model and model.has_prior else [_PRIORS[params.prior]]
    sources += [_describe_model(model)] if model else []
    if case.proposal is None:
        return f"RoIs will come from {' and '.join(sources)}."
    if found is None:
        sources = ["what was saved"]
    elif found.hints is not None:
        sources.append("what your marks teach")
    sources += ["your edits"] if case.state.marks["edits"] else []
    listed = " and ".join([", ".join(sources[:-1]), sources[-1]] if sources[1:] else sources)
    part = "" if case.searched is None else " Only part of the image was searched."
    return f"RoIs come from {listed}.{part}"


def _describe_model(model: Model) -> str:
    count = len(model.info.trained_on)
    return f"a {model.method} model of {count} image{'' if count == 1 else 's'}"


def _finds_no_tumour(case: Case) -> bool:
    found = case.found
    if found is None or found.model or found.hints is not None or case.state.marks["edits"]:
        return False
    return found.params.prior != "attention" and not found.class_map.any()
