"""Training a model: from corrected images, from layers, or from folders."""

from collections.abc import Callable
from typing import Any, get_args

from magicgui import widgets
from napari.utils.notifications import show_info

from stainsight.cohorts.folders import train_from_folders
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.core.grid import resample_labels
from stainsight.napari.desk import Desk
from stainsight.napari.layer_truth import Truth, layer_truth, mask_layers
from stainsight.napari.panels.base import Panel, button, chooser, folded, labelled, note, offer, row
from stainsight.napari.workbench import Workbench
from stainsight.recognition.backbones import DEFAULT_BACKBONE
from stainsight.recognition.model import Method, Model
from stainsight.regions.choice import IGNORED, ClassChoice
from stainsight.regions.truth import marks_as_mask
from stainsight.workflows.training import train


class TrainPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._pairs: dict[Desk, Any] = {}
        self.method = chooser(
            "Method",
            "learned is quick, deep needs PyTorch, and textons is the paper's.",
            self._redraw,
        )
        offer(self.method, [(name, name) for name in get_args(Method)])
        self.backbone = widgets.LineEdit(
            value=DEFAULT_BACKBONE,
            label="Backbone",
            tooltip="A Hugging Face vision transformer, by name or folder.",
        )
        self.counted = widgets.LineEdit(
            label="RoI classes",
            tooltip="Labels or classes, with commas between. Left empty, all count.",
        )
        self.ignored = widgets.LineEdit(label="Ignore", tooltip="A label or class to leave out.")
        self.mask = chooser("", "The layer that outlines the current image's RoIs.")
        self.pair = button("Add", "Pair the current image with this mask.", self._pair)
        self.unpair = button("Clear", "Empty the list.", self._unpair)
        self.pair.max_width = self.unpair.max_width = 55
        self.listing = note()
        self.from_layers = button(
            "Train from layers",
            "Learn from the listed pairs and your marks on them.",
            self._from_layers,
            main=True,
        )
        self.images = widgets.FileEdit(
            mode="d", label="Images", tooltip="A folder of images or slides."
        )
        self.masks = widgets.FileEdit(
            mode="d",
            label="Masks",
            tooltip="A folder of masks or annotation files, named as the images.",
        )
        for folder in (self.images, self.masks):
            folder.choose_btn.text, folder.choose_btn.tooltip, folder.line_edit.tooltip = (
                "…",
                "Choose the folder.",
                folder.tooltip,
            )
        self.from_folders = button(
            "Train from folders",
            "Learn from every pair in the folders.",
            self._from_folders,
            main=True,
        )
        self.save = button("Save model…", "Write the model in use to one small file.", self._save)
        self.add(
            labelled(self.method),
            folded("More settings", labelled(self.backbone, self.counted, self.ignored)),
        )
        self.add(
            labelled(row(self.mask, self.pair, self.unpair, label="Mask")),
            self.listing,
            self.from_layers,
            note(),
        )
        self.add(labelled(self.images, self.masks), self.from_folders, note(), self.save)
        self.follow(bench.changed, self._redraw)

    def _redraw(self) -> None:
        bench = self.bench
        layers = mask_layers(bench.viewer, bench.desk and bench.desk.source.layer)
        offer(self.mask, [(layer.name, layer) for layer in layers])
        open_desks = list(bench.desks.values())
        self._pairs = {
            desk: mask
            for desk, mask in self._pairs.items()
            if desk in open_desks and mask in bench.viewer.layers
        }
        lines = [f"{desk.source.name} with {mask.name}" for desk, mask in self._pairs.items()]
        self.listing.setText(
            "\n".join(lines) or "The current image with this mask. Add pairs to use several."
        )
        self.backbone.enabled = self.method.value == "deep"
        self.save.enabled = bench.model is not None

    def _current_pair(self) -> dict[Desk, Any]:
        if not self.mask.choices:
            raise StainsightError("There is no mask. Open one, or draw shapes or labels first.")
        return {self.bench.current(): self.mask.value}

    def _pair(self) -> None:
        self._pairs |= self._current_pair()
        self._redraw()

    def _unpair(self) -> None:
        self._pairs = {}
        self._redraw()

    def _choice(self) -> ClassChoice:
        names = [name.strip() for name in self.counted.value.split(",") if name.strip()]
        return ClassChoice(names or None, self.ignored.value.strip() or None)

    def _options(self) -> dict[str, Any]:
        return {"method": self.method.value, "backbone": self.backbone.value}

    def _from_layers(self) -> None:
        pairs, viewer = self._pairs or self._current_pair(), self.bench.viewer
        truths = {
            desk: layer_truth(mask, self._choice(), desk.source, viewer)
            for desk, mask in pairs.items()
        }
        _train_on_desks(self.bench, dict(truths), self._options())

    def _from_folders(self) -> None:
        if not self.images.line_edit.value or not self.masks.line_edit.value:
            raise StainsightError("Choose a folder of images and a folder of masks.")
        arguments = (self.images.value, self.masks.value, self._choice())
        options: dict[str, Any] = self._options() | {
            "params": self.bench.params.updated(self.bench.locked)
        }
        _start(
            self.bench,
            lambda progress: train_from_folders(*arguments, progress=progress, **options),
        )

    def _save(self) -> None:
        if self.bench.model is not None and (path := self.ask_save("Save model", ".model")):
            self.bench.model.save(path, overwrite=True)


def train_from_marks(bench: Workbench) -> None:
    """Make a model of what the user marked or accepted, in every open image."""
    marked = [
        desk
        for desk in bench.desks.values()
        if any(desk.marks[role].marks.any() for role in ("RoIs", "hints") if desk.marks)
    ]
    if not marked:
        raise StainsightError(
            "Nothing is marked yet. Correct, accept or reject some regions first."
        )
    _train_on_desks(bench, dict.fromkeys(marked), {})


def _train_on_desks(
    bench: Workbench, truths: dict[Desk, Truth | None], options: dict[str, Any]
) -> None:
    desks, params = list(truths), bench.params.updated(bench.locked)
    scales, names = [desk.mpp for desk in desks], [desk.source.name for desk in desks]
    own_marks = [desk.user_marks(with_edits=True) for desk in desks]

    def work(progress: Progress) -> Model:
        analyses = [desk.analysis(mpp) for desk, mpp in zip(desks, scales, strict=True)]
        masks = [
            truth and marks_as_mask(truth(a.grid))
            for truth, a in zip(truths.values(), analyses, strict=True)
        ]
        hints = [
            m if m is None else resample_labels(m, a.grid.shape)
            for m, a in zip(own_marks, analyses, strict=True)
        ]
        images = [analysis.image for analysis in analyses]
        return train(
            images,
            masks,
            IGNORED,
            mpp=scales,
            hints=hints,
            params=params,
            names=names,
            progress=progress,
            **options,
        )

    _start(bench, work)


def _start(bench: Workbench, work: Callable[[Progress], Model]) -> None:
    def use(model: Model) -> None:
        bench.model = model
        bench.changed.emit()
        show_info(f"The {model.method} model is now in use. Save it from the Train tab.")
        if bench.desk is not None:
            bench.desk.find()

    bench.jobs.start("train", work, use, "Training")
