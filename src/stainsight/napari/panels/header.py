"""Above the tabs: which image, its scale, what to show, and the status."""

from magicgui import widgets

from stainsight.core.grid import ASSUMED_MPP, OBJECTIVES
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.jobs import guarded
from stainsight.napari.panels.controls import chooser, labelled, offer, row, show, show_value
from stainsight.napari.panels.forms import control_for_scale
from stainsight.napari.panels.panel import Panel
from stainsight.napari.panels.status import Status
from stainsight.napari.session import Session
from stainsight.napari.views import title

_UNTYPED, _TYPED = 0.0, -1.0


class Header(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._typing = False
        self.image = chooser(
            "Image", "The image to work on.", lambda: session.images.bring_forward(self.image.value)
        )
        tooltip = "The µm a pixel in use. Every length and area depends on it."
        self.mpp = widgets.create_widget(ASSUMED_MPP, options=control_for_scale(tooltip=tooltip))
        self.mpp.max_width = 100
        self.mpp.changed.connect(guarded(self._take_typed_scale))
        # Typing the number that was assumed changes no value, but it does set the scale.
        self.mpp.native.lineEdit().textEdited.connect(lambda _: setattr(self, "_typing", True))
        self.mpp.native.editingFinished.connect(guarded(self._finish_typing))
        self.objective = chooser(
            "", "Where the scale comes from; or pick the objective.", self._pick_objective
        )
        self.view = chooser(
            "Show",
            "Lay one result over the tissue. Hold H to see the bare tissue.",
            lambda: session.require().show(self.view.value or None),
        )
        self.status = Status(session)
        self._form = labelled(self.image, row(self.mpp, self.objective, label="µm/px"), self.view)
        self.add(self._form, self.status)

    def redraw(self) -> None:
        image = self.session.current
        show(self._form, image or self.session.study.project)
        layers = [(layer.name, layer) for layer in self.session.images.layers()]
        offer(self.image, layers, image and image.source.layer)
        if image is not None:
            self._show_scale(image)
            self._list_views(image)
        self.status.redraw()

    def _show_scale(self, image: CaseLayers) -> None:
        mpp, origin = image.untyped_scale()
        typed = image.case.mpp if image.case.state.mpp_is_typed else None
        if not self._typing:
            show_value(self.mpp, typed or mpp)
        options = [(origin, _UNTYPED)]
        options += [(f"{name} objective", mpp) for name, mpp in OBJECTIVES.items()]
        options += [("set by hand", _TYPED)] if typed else []
        picked = typed and self.objective.choices and self.objective.value == typed
        offer(self.objective, options, typed if picked else _TYPED if typed else _UNTYPED)

    def _list_views(self, image: CaseLayers) -> None:
        roles = ["RoIs", *image.case.params.stains.names, "saliency", "disorder", "least sure"]
        roles += ["comparison"] if image.scoreboard.comparison else []
        roles += [image.shown] if image.shown and image.shown not in roles else []
        options = [("The image alone", ""), *((title(role), role) for role in roles)]
        offer(self.view, options, image.shown or "")

    def _take_typed_scale(self) -> None:
        self._typing = False
        self.session.require().case.mpp = self.mpp.value

    def _finish_typing(self) -> None:
        if self._typing:
            self._take_typed_scale()

    def _pick_objective(self) -> None:
        if self.objective.value != _TYPED:
            self.session.require().case.mpp = self.objective.value or None
