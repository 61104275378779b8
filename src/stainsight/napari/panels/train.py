"""Training a model from layers or folders, and the lessons that it holds."""

from typing import Any, get_args

from magicgui import widgets
from napari.layers import Layer

from stainsight.cohorts.folders import train_from_folders
from stainsight.core.errors import StainsightError
from stainsight.napari.desk import Desk
from stainsight.napari.layer_truth import layer_content, layer_truth
from stainsight.napari.panels.base import (
    Fold,
    Note,
    Panel,
    button,
    chooser,
    labelled,
    offer,
    row,
    switch,
)
from stainsight.napari.teaching import start_training, teach
from stainsight.napari.workbench import Workbench
from stainsight.recognition.backbones import DEFAULT_BACKBONE
from stainsight.recognition.lessons import Lesson
from stainsight.recognition.model import Method, Model
from stainsight.regions.choice import ClassChoice, typed_choice


class TrainPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._pairs: dict[Desk, Layer] = {}
        self._likeliest: tuple[object, ...] = ()
        self._add_options()
        self._add_sources()
        self.lesson = chooser("", "The images that the model has learned from.")
        self.forget = button("Remove", "Take this lesson out of the model.", self._forget)
        self.forget.max_width = 70
        self.save = button("Save model…", "Write the model in use to one file.", self._save)
        self.report = Note()
        self.add(labelled(row(self.lesson, self.forget, label="Lessons")), self.save, self.report)
        self.follow(bench.changed, self._redraw)

    def _add_options(self) -> None:
        self.method = chooser(
            "Method",
            "learned is quick, deep needs PyTorch, and textons is the paper's.",
            self._redraw,
        )
        offer(self.method, [(name, name) for name in get_args(Method)])
        self.counted = widgets.LineEdit(
            label="Classes",
            tooltip="The labels or classes that are RoI, with commas between. To keep them "
            "apart, name each: 1=tumour, 2=stroma.",
        )
        self.counted.native.setPlaceholderText("as in 1=tumour, 2=stroma")
        self.backbone = widgets.LineEdit(
            value=DEFAULT_BACKBONE,
            label="Backbone",
            tooltip="A Hugging Face vision transformer, by name or folder.",
        )
        self.ignored = widgets.LineEdit(label="Ignore", tooltip="A label or class to leave out.")
        self.adding = switch("Add to the model in use", "Otherwise a new model is made.")
        self.adding.value = True
        self.add(labelled(self.method, self.counted), self.adding)
        self.add(Fold("More settings", labelled(self.backbone, self.ignored)))

    def _add_sources(self) -> None:
        self.mask = chooser("", "The layer that outlines the current image's RoIs.")
        self.pair = button("Add", "Pair the current image with this mask.", self._pair)
        self.unpair = button("Clear", "Empty the list.", self._unpair)
        self.pair.max_width = self.unpair.max_width = 55
        self.listing = Note(lines=2)
        self.from_layers = button(
            "Train from layers",
            "Learn from the listed pairs and your marks on them.",
            self._from_layers,
            main=True,
        )
        self.images = _folder("Images", "A folder of images or slides.")
        self.masks = _folder("Masks", "A folder of masks or annotation files, named as the images.")
        self.from_folders = button(
            "Train from folders",
            "Learn from every pair in the folders.",
            self._from_folders,
            main=True,
        )
        self.add(labelled(row(self.mask, self.pair, self.unpair, label="Mask")), self.listing)
        self.add(self.from_layers, labelled(self.images, self.masks), self.from_folders)

    def _redraw(self) -> None:
        bench, model = self.bench, self.bench.model
        source = bench.desk.source if bench.desk else None
        options = bench.owners.options(bench.viewer.layers, source)
        # Another image, or a new mask for this one, starts again from the likeliest.
        likeliest, before, self._likeliest = options[0][1], self._likeliest, (source, options[0][1])
        offer(self.mask, options, None if before == self._likeliest else likeliest)
        self._pairs = {
            desk: mask
            for desk, mask in self._pairs.items()
            if desk in bench.desks.values() and mask in bench.viewer.layers
        }
        pairs = [f"{desk.source.name} with {mask.name}" for desk, mask in self._pairs.items()]
        self.listing.setText(
            "; ".join(pairs) or "The current image with this mask. Add pairs to use several."
        )
        self.backbone.enabled = self.method.value == "deep"
        self.adding.enabled = self._could_add_to(model)
        self.save.enabled = model is not None
        lessons = model.lessons if model else ()
        options = [(_describe(number, lesson), lesson) for number, lesson in enumerate(lessons, 1)]
        offer(self.lesson, options)
        self.forget.enabled = bool(lessons)
        self.report.setText(str(model.report) if model and model.report else "")

    def _could_add_to(self, model: Model | None) -> bool:
        return model is not None and model.method == self.method.value != "textons"

    def _current_pair(self) -> dict[Desk, Layer]:
        desk = self.bench.current()
        if self.mask.value == "":
            raise StainsightError("This image has no mask. Open one, or draw shapes or labels.")
        return {desk: self.mask.value}

    def _pair(self) -> None:
        self._pairs |= self._current_pair()
        self._redraw()

    def _unpair(self) -> None:
        self._pairs = {}
        self._redraw()

    def _choice(self) -> ClassChoice:
        return typed_choice(self.counted.value, self.ignored.value.strip() or None)

    def _options(self) -> dict[str, Any] | None:
        """For `train`; None if the user would rather keep the model in use."""
        model = self.bench.model
        base = model if self.adding.value and self._could_add_to(model) else None
        if not self.ask.may_replace_model(but=base):
            return None
        return {"method": self.method.value, "backbone": self.backbone.value, "base": base}

    def _from_layers(self) -> None:
        pairs = self._pairs or self._current_pair()
        viewer, choice = self.bench.viewer, self._choice()
        choice.check(layer_content(mask, desk.source, viewer) for desk, mask in pairs.items())
        truths = {
            desk: layer_truth(mask, choice, desk.source, viewer) for desk, mask in pairs.items()
        }
        if options := self._options():
            teach(self.bench, truths, truth_classes=choice.classes, **options)

    def _from_folders(self) -> None:
        if not self.images.line_edit.value or not self.masks.line_edit.value:
            raise StainsightError("Choose a folder of images and a folder of masks.")
        arguments = (self.images.value, self.masks.value, self._choice())
        if options := self._options():
            options["params"] = self.bench.shared.training_params()
            start_training(
                self.bench,
                lambda progress: train_from_folders(*arguments, progress=progress, **options),
            )

    def _forget(self) -> None:
        model, lesson = self.bench.model, self.lesson.value
        question = f"Take what {lesson.name} taught out of the model?"
        if model and self.ask.confirm(question) and self.ask.may_replace_model(but=model):
            start_training(self.bench, lambda _: model.without(lesson))

    def _save(self) -> None:
        if self.bench.model is not None:
            self.ask.save_model(self.bench.model)


def _folder(label: str, tooltip: str) -> widgets.FileEdit:
    folder = widgets.FileEdit(mode="d", label=label, tooltip=tooltip)
    folder.choose_btn.text, folder.choose_btn.tooltip = "…", "Choose the folder."
    folder.line_edit.tooltip = tooltip
    return folder


def _describe(number: int, lesson: Lesson) -> str:
    error = lesson.record.held_out_error
    held_out = "" if error is None else f", {error:.0%} wrong when held out"
    return f"{number}. {lesson.name} ({lesson.kind}{held_out})"
