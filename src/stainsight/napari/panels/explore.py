"""The Explore tab: the stains, the maps behind the RoIs, and sweeps."""

from functools import partial

from stainsight.analysis.settings import PARAMETERS
from stainsight.napari import views
from stainsight.napari.looks import html_key
from stainsight.napari.panels.controls import (
    Fold,
    Note,
    Table,
    chooser,
    heading,
    labelled,
    offer,
    row,
    show,
    tool_button,
)
from stainsight.napari.panels.panel import Panel
from stainsight.napari.panels.settings import Settings
from stainsight.napari.panels.stains import StainFit, StainSettings
from stainsight.napari.panels.sweep import SweepPanel
from stainsight.napari.session import Session


class ExplorePanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.buttons = [
            tool_button(
                "", "Lay this over the tissue, or take it off.", partial(self._toggle, place)
            )
            for place in range(4)
        ]
        self.more = chooser(
            "More", "Every other map.", lambda: session.require().show(self.more.value or "RoIs")
        )
        self.caption, self.key, self.fit = Note(lines=2), Table(), StainFit(session)
        self.key.setText(html_key({entry.name: entry.colour for entry in views.TISSUE_LEGEND}))
        self.stains, self.sweep = StainSettings(session), SweepPanel(session)
        of_maps = [name for name in PARAMETERS if "." in name and not name.startswith("stains.")]
        self.maps = Settings(session, of_maps)
        self.add(row(*self.buttons[:2]), row(*self.buttons[2:]), labelled(self.more), self.caption)
        self.add(
            self.key, Fold("Stain settings", self.fit, self.stains), Fold("Map settings", self.maps)
        )
        self.add(heading("Sweep"), self.sweep)

    def redraw(self) -> None:
        in_use, image = self.session.in_use, self.session.current
        shown, main = image.shown if image else None, self._main_views()
        for control, view in zip(self.buttons, main, strict=True):
            control.text = views.title(view)
            control.native.setChecked(view == shown)
        every = [*views.map_views(in_use.params, in_use.model), "tissue"]
        every += views.stain_views(in_use.params.stains.names)
        others = [view for view in every if view not in main]
        options = [("–", ""), *((views.title(view), view) for view in others)]
        offer(self.more, options, shown if shown in others else "")
        self.caption.setText(views.caption(shown))
        show(self.caption, shown != "sweep")  # which needs the room for its plot
        show(self.key, shown == "tissue classes")
        for part in (self.fit, self.stains, self.maps, self.sweep):
            part.redraw()

    def _main_views(self) -> tuple[str, ...]:
        return *self.session.in_use.params.stains.names[:2], "saliency", "disorder"

    def _toggle(self, place: int) -> None:
        self.session.announce()  # Qt has already toggled the button
        image, view = self.session.require(), self._main_views()[place]
        plain = None if image.case.proposal is None else "RoIs"
        image.show(plain if image.shown == view else view)
