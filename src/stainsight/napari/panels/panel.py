"""What each part of the workbench is."""

from magicgui import widgets
from qtpy.QtWidgets import QWidget

from stainsight.napari.panels.controls import SPACING, member
from stainsight.napari.panels.dialogs import Dialogs
from stainsight.napari.session import Session


class Panel(widgets.Container):
    """A column of controls. They call the session, and `redraw` makes them show it."""

    def __init__(self, session: Session) -> None:
        super().__init__(labels=False)
        self.session, self.ask = session, Dialogs(self.native, session)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(SPACING)

    def add(self, *parts: widgets.Widget | QWidget) -> None:
        """Append magicgui or Qt widgets."""
        self.extend([member(part) for part in parts])

    def redraw(self) -> None:
        """Show the session as it is now."""

    def reset_choices(self, *_: object) -> None:
        """napari asks for this with every new layer, but `redraw` sees to the choices."""
