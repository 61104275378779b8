"""Learning from finished images, and the model that comes of it."""

from typing import Any, get_args

from magicgui import widgets

from stainsight.analysis.analysis import settings_for
from stainsight.cohorts.folders import train_from_folders
from stainsight.core.errors import StainsightError
from stainsight.napari.learning import describe_model, finished_images, start_training, teach
from stainsight.napari.panels.controls import (
    Actions,
    Fold,
    Menu,
    Note,
    button,
    chooser,
    labelled,
    offer,
    row,
    show,
    switch,
)
from stainsight.napari.panels.panel import Panel
from stainsight.napari.session import Session
from stainsight.recognition.backbones import DEFAULT_BACKBONE
from stainsight.recognition.lessons import Lesson
from stainsight.recognition.model import Method, Model, load_model
from stainsight.regions.choice import ClassChoice, typed_choice

_REVIEWED, _OPEN, _FOLDER = "from reviewed cases", "from open images", "from a folder of masks"


class LearnPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.learn = button(
            "Learn",
            "Make a model of finished images, and find RoIs with it.",
            self._learn,
            main=True,
        )
        self.source = chooser("", "Where the finished images are.", self.redraw)
        self.model = Menu("Model", "Load, save or take back a model.", self._model_actions)
        self.method = chooser(
            "Method",
            "learned is quick, deep needs PyTorch, and textons is the paper's.",
            self.redraw,
        )
        offer(self.method, [(name, name) for name in get_args(Method)])
        self.counted = widgets.LineEdit(
            label="Labels",
            tooltip="The masks' labels that are RoI, with commas between. To keep them apart, "
            "name each: 1=tumour, 2=stroma.",
        )
        self.counted.native.setPlaceholderText("as in 1=tumour, 2=stroma")
        self.ignored = widgets.LineEdit(label="Ignore", tooltip="A label to leave out.")
        self.backbone = widgets.LineEdit(
            value=DEFAULT_BACKBONE,
            label="Backbone",
            tooltip="For deep: a Hugging Face vision transformer, by name or folder.",
        )
        self.adding = switch("Add to the model in use", "Otherwise a new model is made.")
        self.adding.value = True
        self.fold = Fold(
            "Masks and method",
            labelled(self.counted, self.ignored, self.method, self.backbone),
            self.adding,
        )
        self.report = Note()
        self.learn.min_width = 70
        self.add(row(self.learn, self.source), self.fold, self.model, self.report)

    def redraw(self) -> None:
        study, model = self.session.study, self.session.in_use.model
        sources = [_REVIEWED] * (study.project is not None) + [_OPEN, _FOLDER]
        is_new = sources != list(self.source.choices)
        offer(self.source, [(name, name) for name in sources], sources[0] if is_new else None)
        self.model.text = f"Model: {'none yet' if model is None else describe_model(model)} ▾"
        self.learn.enabled = not study.is_running
        show(self.fold, self.source.value != _REVIEWED)
        self.backbone.enabled = self.method.value == "deep"
        self.adding.enabled = self._could_add_to(model)
        self.report.setText(str(model.report) if model and model.report else "")
        show(self.report, self.report.text() and self.source.value != _REVIEWED)

    def _model_actions(self) -> list[Actions]:
        study, model = self.session.study, self.session.in_use.model
        actions: dict[str, Any] = {"Load a model…": self._load_file}
        if model is not None:
            actions["Save the model…"] = lambda: self.ask.save_model(model)
            actions["Use no model"] = self._drop
        if model is not None and model.lessons:
            actions["Take an image out of the model…"] = lambda: self._forget(model)
        can_undo = study.can_undo_learn and not study.is_running
        return [{"Undo learning": study.undo_learn} if can_undo else {}, actions]

    def _learn(self) -> None:
        {_REVIEWED: self._from_reviews, _OPEN: self._from_layers, _FOLDER: self._from_folders}[
            self.source.value
        ]()

    def _from_reviews(self) -> None:
        if not any(case.status == "reviewed" for case in self.session.study.cases):
            raise StainsightError("No case is reviewed yet. Review some in the Outline tab first.")
        self.session.study.learn()

    def _from_layers(self) -> None:
        masks = finished_images(self.session)
        lines = [
            f"{image.source.name}: {'your marks' if mask is None else mask.name}"
            for image, mask in masks.items()
        ]
        # A layer of shapes or labels may have been drawn for something else.
        is_sure = not any(mask is not None for mask in masks.values()) or self.ask.confirm(
            "\n".join(["Learn from these?", *lines])
        )
        if is_sure and (options := self._options()):
            teach(self.session, masks, self._choice(), **options)

    def _from_folders(self) -> None:
        choice = self._choice()
        images = self.ask.folder("First, the folder of images")
        masks = images and self.ask.folder("Now the folder of their masks or annotation files")
        if images and masks and (options := self._options()):
            options["params"] = self.session.training_params()
            start_training(
                self.session,
                lambda progress: train_from_folders(
                    images, masks, choice, progress=progress, **options
                ),
            )

    def _choice(self) -> ClassChoice:
        return typed_choice(self.counted.value, self.ignored.value.strip() or None)

    def _could_add_to(self, model: Model | None) -> bool:
        return model is not None and model.method == self.method.value != "textons"

    def _options(self) -> dict[str, Any] | None:
        """For `train`; None if the user would rather keep the model in use."""
        model = self.session.in_use.model
        base = model if self.adding.value and self._could_add_to(model) else None
        if not self.ask.may_replace_model(but=base):
            return None
        return {"method": self.method.value, "backbone": self.backbone.value, "base": base}

    def _load_file(self) -> None:
        if path := self.ask.file("Model", "*"):
            model = load_model(path)
            if self.ask.may_replace_model():
                self.session.use_params(settings_for(None, model))
                self.session.use_model(model, saved=True)

    def _drop(self) -> None:
        if self.ask.may_replace_model():
            self.session.use_model(None)

    def _forget(self, model: Model) -> None:
        lessons = [_describe(lesson) for lesson in model.lessons]
        place = self.ask.option("Model", "Take out what this image taught:", lessons)
        if place is not None and self.ask.may_replace_model(but=model):
            start_training(self.session, lambda _: model.without(model.lessons[place]))


def _describe(lesson: Lesson) -> str:
    error = lesson.record.held_out_error
    held_out = "" if error is None else f", {error:.0%} wrong when held out"
    return f"{lesson.name} ({lesson.kind}{held_out})"
