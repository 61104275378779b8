"""What has to reach into the private parts of napari 0.10's viewer, which may have no window."""

from contextlib import suppress
from typing import Any

import pint
from napari import Viewer
from napari.layers import Labels, Layer
from qtpy.QtWidgets import QWidget

_PLAIN = "gl_FragColor = $color_transform($get_data(texcoord));"
# A pixel is on an outline if another label lies two screen pixels away, so outlines keep their
# width at any zoom. napari's own contours have no fill, and are redrawn slowly on the CPU.
_OUTLINED = """
    vec4 here = $get_data(texcoord);
    vec2 across = 2.0 * dFdx(texcoord), down = 2.0 * dFdy(texcoord);
    bool inner = here.r == $get_data(clamp(texcoord + across, 0.0, 1.0)).r
        && here.r == $get_data(clamp(texcoord - across, 0.0, 1.0)).r
        && here.r == $get_data(clamp(texcoord + down, 0.0, 1.0)).r
        && here.r == $get_data(clamp(texcoord - down, 0.0, 1.0)).r;
    gl_FragColor = $color_transform(here) * vec4(1.0, 1.0, 1.0, inner ? 0.16 : 1.0);
"""


def draw_as_outlines(viewer: Viewer, layer: Labels) -> None:
    """Draw a Labels layer that is in the viewer as outlines with a faint fill."""

    def rewrite() -> None:
        with suppress(AttributeError, KeyError, RuntimeError):
            shader = _canvas(viewer).layer_to_visual[layer].node.view_program.frag
            if _PLAIN in shader.code:
                shader.code = shader.code.replace(_PLAIN, _OUTLINED)

    rewrite()
    # napari makes a new visual when the labels need another number of bits.
    layer.events.set_data.connect(rewrite, position="last")


def insert_unselected(viewer: Viewer, index: int, layer: Layer) -> None:
    """Add a layer, and leave the user on the one that they have in hand."""
    layers = viewer.layers
    usual, layers._activate_on_insert = layers._activate_on_insert, False
    try:
        layers.insert(index, layer)
    finally:
        layers._activate_on_insert = usual


def take_gl_context(viewer: Viewer) -> None:
    """napari frees a layer's textures in whichever OpenGL context Qt used last.

    On Mesa that crashes the next draw, as when a layer is deleted with the brush in hand.
    """
    with suppress(AttributeError, RuntimeError):
        _canvas(viewer).native.makeCurrent()


def focus_canvas(viewer: Viewer) -> None:
    """Send the keys to the canvas, whatever box was typed in last."""
    with suppress(AttributeError, RuntimeError):
        _canvas(viewer).native.setFocus()


def drop_area(viewer: Viewer) -> QWidget | None:
    """The widget that takes the files that are dropped on the canvas; None with no window."""
    with suppress(AttributeError, RuntimeError):
        return viewer.window._qt_viewer
    return None


class ScaleBar:
    """Makes napari's scale bar read µm on an image that lies in the viewer in pixels.

    Giving the layer a scale would do that too, but masks and annotations opened later would then
    no longer lie on it.
    """

    def __init__(self, viewer: Viewer) -> None:
        self._overlay = viewer.canvas.overlays.scale_bar
        self._length: float | None = None
        self._offered = False

    def calibrate(self, viewer: Viewer, length: float | None) -> None:
        """`length` is the µm in one unit of the world; None leaves the bar as napari has it."""
        same, self._length = length == self._length, length
        if length is not None and not self._offered:
            self._offered = self._overlay.visible = True
        with suppress(AttributeError, KeyError, RuntimeError):
            for visual in _canvas(viewer)._viewer_overlay_to_visual[self._overlay]:
                if not (same and "_on_unit_change" in vars(visual)):  # pint is slow
                    visual._on_unit_change = lambda visual=visual: self._renew(visual)
                    self._renew(visual)

    def _renew(self, visual: Any) -> None:
        if self._length is None:
            type(visual)._on_unit_change(visual)
        else:
            visual._unit = pint.get_application_registry().Quantity(self._length, "micrometer")
            visual._on_size_or_zoom_change()


def _canvas(viewer: Viewer) -> Any:
    return viewer.window._qt_viewer.canvas
