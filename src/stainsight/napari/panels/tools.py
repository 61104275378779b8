"""Buttons that put a tool in the user's hand."""

from magicgui import widgets

from stainsight.napari.hand import Hand, Tool
from stainsight.napari.keys import TOOL_KEYS
from stainsight.napari.panels.controls import tool_button


class ToolButtons:
    """Each stays pressed while its tool is in hand, and a second press puts that down."""

    def __init__(self, hand: Hand) -> None:
        self._hand = hand
        self._buttons: dict[Tool, widgets.PushButton] = {}

    def add(self, tool: Tool, text: str, tooltip: str) -> widgets.PushButton:
        """Make a tool's button."""

        def toggle() -> None:
            self.redraw()  # Qt has already toggled the button
            self._hand.toggle(tool)

        key = f" Key: {TOOL_KEYS[tool].replace('-', '+')}." if tool in TOOL_KEYS else ""
        self._buttons[tool] = tool_button(text, tooltip + key, toggle)
        return self._buttons[tool]

    def redraw(self) -> None:
        """Press the button of the tool in hand."""
        in_hand = self._hand.tool
        for tool, control in self._buttons.items():
            control.native.setChecked(tool == in_hand)
