"""One line under the header: what drives the result, or what needs the user's attention."""

from magicgui import widgets

from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.hand import HINT
from stainsight.napari.learning import describe_model
from stainsight.napari.panels.controls import Note, button, row, show
from stainsight.napari.panels.panel import Panel
from stainsight.napari.panels.progress import ProgressRow
from stainsight.napari.session import Session
from stainsight.project.case import Case
from stainsight.project.project_case import ProjectCase

_PRIORS = {
    "tumour": "the built-in tumour network",
    "attention": "attention (the dark, cellular regions)",
}
_ROW_HEIGHT = 26


class Status(Panel):
    """It keeps one height whatever it shows, so that nothing moves under the mouse."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.line = Note(lines=2)
        self.restore = button("Restore", "Bring the unsaved edits back.", self._restore)
        self.discard = button("Discard", "Delete the unsaved edits.", self._discard)
        self.use_scale = button("Use its scale", "Set µm/px to the model's.", self._use_scale)
        self.use_attention = button(
            "Mark cellular tissue",
            "Look for the dark, cellular regions instead.",
            lambda: session.change_params({"prior": "attention"}),
        )
        self.add_hints = button(
            "Add a hint", "Stroke an example of what you want.", lambda: session.hand.take(HINT)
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
        self.progress = ProgressRow(session.jobs)
        last_row = row(*self._offers, self.progress)
        last_row.native.setFixedHeight(_ROW_HEIGHT)
        self.add(self.line, last_row)

    def redraw(self) -> None:
        text, offers = self._most_pressing(self.session.current)
        self.line.setText(text)
        is_busy = not self.progress.native.isHidden()
        for control in self._offers:
            show(control, any(control is offered for offered in offers[: 1 if is_busy else None]))

    def _most_pressing(self, image: CaseLayers | None) -> tuple[str, list[widgets.PushButton]]:
        if image is None:
            is_opening = self.session.study.project is not None
            return ("" if is_opening else "Nothing is open. Begin in the Cases tab."), []
        case, shared = image.case, self.session.model
        if image.offered:
            return "Unsaved edits to this image were kept.", [self.restore, self.discard]
        if isinstance(case, ProjectCase) and case.status != "reviewed" and case.has_earlier_review:
            return "This case has changed since its review, so it awaits another.", [self.back]
        if case.mpp is None and case.model is not None and case.model.mpp:
            return f"No scale is known, so the model's {case.model.mpp:.3g} µm/px is assumed.", [
                self.use_scale
            ]
        if _finds_no_tumour(case) and not image.is_outdated:
            return "Nothing here looks like tumour.", [self.add_hints, self.use_attention]
        is_stale = image.is_outdated and case.proposal is not None and not image.is_running
        stale = "The RoIs are from before your last change. Press Find RoIs."
        text = stale if is_stale else _describe_basis(case)
        differs = shared is not None and (case.model is None or case.model.digest != shared.digest)
        if differs and not isinstance(case, ProjectCase):  # a project has a model of its own
            return f"{text} Other images have another model.", [self.use_shared]
        return text, []

    def _restore(self) -> None:
        if (image := self.session.require()).offered:
            image.open_work(image.offered, recovering=True)

    def _discard(self) -> None:
        if self.ask.confirm("Delete the unsaved edits for good?"):
            self.session.require().discard_unsaved_work()

    def _restore_review(self) -> None:
        if isinstance(case := self.session.require().corrected(), ProjectCase):
            case.restore_review()
            self.session.study.save()

    def _use_scale(self) -> None:
        case = self.session.require().case
        case.mpp = case.model.mpp if case.model else None

    def _share(self) -> None:
        if self.ask.may_replace_model(but=self.session.model):
            self.session.use_model(self.session.model)


def _describe_basis(case: Case) -> str:
    """Say what the RoIs in view come from."""
    model, state = case.model, case.state
    sources = [] if model and model.has_prior else [_PRIORS[case.params.prior]]
    sources += [f"a model of {describe_model(model)}"] if model else []
    if case.proposal is None:
        return f"RoIs will come from {' and '.join(sources)}."
    sources += [f"your {kind}" for kind in ("hints", "edits") if state.marks[kind]]
    listed = " and ".join([", ".join(sources[:-1]), sources[-1]] if sources[1:] else sources)
    part = "" if case.searched is None else " Only part was searched."
    return f"RoIs come from {listed}.{part}"


def _finds_no_tumour(case: Case) -> bool:
    state = case.state
    if state.proposed is None or case.model or state.marks["hints"] or state.marks["edits"]:
        return False
    return case.params.prior == "tumour" and not state.proposal.any()
