"""The top of every widget: which image, its scale, what to show, and progress."""

from magicgui import widgets
from qtpy.QtWidgets import QSizePolicy

from stainsight.core.grid import ASSUMED_MPP, MPP_RANGE, OBJECTIVES
from stainsight.napari import views
from stainsight.napari.panels.base import (
    Panel,
    button,
    chooser,
    guarded,
    labelled,
    note,
    offer,
    row,
    show_value,
    switch,
)
from stainsight.napari.workbench import Workbench

_OWN_SCALE, _TYPED_SCALE = 0.0, -1.0


class Header(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.image = chooser(
            "Image", "The H&E image to work on.", lambda: bench.bring_forward(self.image.value)
        )
        self.mpp = widgets.FloatSpinBox(
            min=MPP_RANGE[0],
            max=MPP_RANGE[1],
            step=0.001,
            value=ASSUMED_MPP,
            tooltip="The µm a pixel in use. Every length and area depends on it.",
        )
        self.mpp.native.setKeyboardTracking(False)
        self.mpp.changed.connect(guarded(lambda: self._set_scale(self.mpp.value)))
        self.objective = chooser(
            "", "Where the scale comes from; or pick the objective.", self._pick_objective
        )
        self.view = chooser(
            "",
            "Lay one result over the tissue.",
            lambda: bench.current().show(self.view.value or None),
        )
        self.live = switch("Live", "Update the results as settings change.", self._set_live)
        self.progress = widgets.ProgressBar(min=0, max=100, tooltip="What is running.")
        self.cancel = button("Cancel", "Stop what is running. Nothing is lost.", bench.jobs.cancel)
        self.cancel.max_width = 70
        self.status = row(self.progress, self.cancel)
        policy = self.status.native.sizePolicy()
        policy.setRetainSizeWhenHidden(True)  # so that sliders do not jump under the mouse
        self.status.native.setSizePolicy(policy)
        self.restore = button("Restore", "Bring the unsaved edits back.", self._restore)
        self.discard = button(
            "Discard", "Delete the unsaved edits.", lambda: bench.current().keeper.discard()
        )
        self.recovery = [
            note("Unsaved edits to this image were kept."),
            row(self.restore, self.discard).native,
        ]
        self.view.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        rows = (
            row(self.mpp, self.objective, label="µm/px"),
            row(self.view, self.live, label="Show"),
        )
        self.add(labelled(self.image, *rows), *self.recovery, self.status)
        self.follow(bench.changed, self._redraw)
        self.follow(bench.presented, self._list_views)
        self.follow(bench.jobs.status, self._show_status, "", 0.0)

    def _redraw(self) -> None:
        desk = self.bench.desk
        offer(
            self.image,
            [(layer.name, layer) for layer in self.bench.images()],
            desk and desk.source.layer,
        )
        show_value(self.live, self.bench.live)
        show_value(self.mpp, (desk and desk.mpp) or ASSUMED_MPP)
        manual = desk.manual_mpp if desk else None
        options = [(desk.mpp_origin if desk else "assumed", _OWN_SCALE)]
        options += [(f"{name} objective", mpp) for name, mpp in OBJECTIVES.items()]
        if manual and manual not in OBJECTIVES.values():
            manual = _TYPED_SCALE
            options.append(("set by hand", manual))
        offer(self.objective, options, manual or _OWN_SCALE)
        for part in self.recovery:
            part.setVisible(bool(desk and desk.keeper.offered))
        self._list_views()

    def _list_views(self) -> None:
        desk, model = self.bench.desk, self.bench.model
        roles = [
            "RoIs",
            *views.stain_views(self.bench.params.stains.names),
            "tissue",
            *views.MAP_VIEWS,
        ]
        if model is None or model.method != "textons":
            roles = [role for role in roles if role not in views.SEARCH_VIEWS]
        roles += [
            role for role in ("hints", "normalised", "comparison") if desk and role in desk.wanted
        ]
        options = [(role[0].upper() + role[1:], role) for role in roles]
        offer(self.view, [("The image", ""), *options], (desk and desk.shown) or "")

    def _show_status(self, text: str, share: float) -> None:
        self.status.native.setVisible(bool(text))
        self.progress.native.setFormat(text[:40].replace("%", "%\u200b"))
        self.progress.native.setValue(round(share * self.progress.native.maximum()))

    def _set_scale(self, mpp: float | None) -> None:
        self.bench.current().manual_mpp = mpp
        self.bench.preview()

    def _pick_objective(self) -> None:
        if self.objective.value != _TYPED_SCALE:
            self._set_scale(self.objective.value or None)

    def _set_live(self, live: bool) -> None:
        self.bench.live = live
        self.bench.preview()

    def _restore(self) -> None:
        keeper = self.bench.current().keeper
        if keeper.offered:
            keeper.open(keeper.offered, recovering=True)
