"""The top of every widget: which image, its scale, what to show, and the status."""

from magicgui import widgets
from qtpy.QtWidgets import QSizePolicy

from stainsight.core.grid import ASSUMED_MPP, MPP_RANGE, OBJECTIVES
from stainsight.napari import views
from stainsight.napari.jobs import guarded
from stainsight.napari.panels.base import (
    Panel,
    chooser,
    labelled,
    offer,
    row,
    show_value,
    switch,
)
from stainsight.napari.panels.status import Status
from stainsight.napari.workbench import Workbench

_OWN_SCALE, _TYPED_SCALE = 0.0, -1.0


class Header(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._typing = False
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
        self.mpp.changed.connect(guarded(self._take_typed_scale))
        # Typing the number that was assumed changes no value, but it does set the scale.
        self.mpp.native.lineEdit().textEdited.connect(lambda _: setattr(self, "_typing", True))
        self.mpp.native.editingFinished.connect(guarded(self._finish_typing))
        self.objective = chooser(
            "", "Where the scale comes from; or pick the objective.", self._pick_objective
        )
        self.view = chooser(
            "",
            "Lay one result over the tissue. Hold H to see the bare tissue.",
            lambda: bench.current().show(self.view.value or None),
        )
        self.view.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.live = switch(
            "Live", "Update the results as settings change.", lambda on: setattr(bench, "live", on)
        )
        self.status = Status(bench)
        rows = (
            row(self.mpp, self.objective, label="µm/px"),
            row(self.view, self.live, label="Show"),
        )
        self.add(labelled(self.image, *rows), self.status)
        self.follow(bench.changed, self._redraw)

    def _redraw(self) -> None:
        desk = self.bench.desk
        images = [(layer.name, layer) for layer in self.bench.images()]
        offer(self.image, images, desk and desk.source.layer)
        show_value(self.live, self.bench.live)
        self._show_scale()
        self._list_views()

    def _show_scale(self) -> None:
        desk = self.bench.desk
        mpp, origin = desk.own_scale() if desk else (ASSUMED_MPP, "assumed")
        manual = desk.case.mpp if desk and desk.case.state.mpp_is_typed else None
        if not self._typing:
            show_value(self.mpp, manual or mpp)
        options = [(origin, _OWN_SCALE)]
        options += [(f"{name} objective", mpp) for name, mpp in OBJECTIVES.items()]
        options += [("set by hand", _TYPED_SCALE)] if manual else []
        picked = manual and self.objective.choices and self.objective.value == manual
        offer(self.objective, options, manual if picked else _TYPED_SCALE if manual else _OWN_SCALE)

    def _list_views(self) -> None:
        desk, params = self.bench.desk, self.bench.params
        roles = ["RoIs", *views.stain_views(params.stains.names), "tissue"]
        roles += views.map_views(params, self.bench.model)
        roles += [role for role in (desk.wanted if desk else ()) if role not in roles]
        options = [(role[0].upper() + role[1:], role) for role in roles]
        offer(self.view, [("The image", ""), *options], (desk and desk.shown) or "")

    def _take_typed_scale(self) -> None:
        self._typing = False
        self.bench.current().case.mpp = self.mpp.value

    def _finish_typing(self) -> None:
        if self._typing:
            self._take_typed_scale()

    def _pick_objective(self) -> None:
        if self.objective.value != _TYPED_SCALE:
            self.bench.current().case.mpp = self.objective.value or None
