"""Every use of napari's private parts. Each has a test in `tests/viewer/test_compat.py`.

If a later napari lacks one, the plugin goes on with napari's own behaviour.
"""

import math
from contextlib import suppress
from typing import Any

import pint
from napari import Viewer
from napari.layers import Labels

_CHANGED_OR_NO_WINDOW = (AttributeError, KeyError, RuntimeError)
_PLAIN = "gl_FragColor = $color_transform($get_data(texcoord));"
# A pixel is on an outline if another label, or the edge of the image, lies two screen pixels away.
_OUTLINED = """
    vec4 here = $get_data(texcoord);
    vec2 across = 2.0 * dFdx(texcoord), down = 2.0 * dFdy(texcoord);
    gl_FragColor = $color_transform(here);
    if (gl_FragColor.a > 0.0) {{
        bool inner = all(greaterThan(min(texcoord, 1.0 - texcoord), abs(across) + abs(down)))
            && here.r == $get_data(clamp(texcoord + across, 0.0, 1.0)).r
            && here.r == $get_data(clamp(texcoord - across, 0.0, 1.0)).r
            && here.r == $get_data(clamp(texcoord + down, 0.0, 1.0)).r
            && here.r == $get_data(clamp(texcoord - down, 0.0, 1.0)).r;
        gl_FragColor.a *= inner ? {fill:.2f} : 1.0;
    }}
"""


class OurLabels(Labels):
    """napari saves and duplicates a layer by its class's name, which a subclass must not change."""

    _type_string = "labels"


def without_proxy(viewer: Viewer) -> Viewer:
    """napari hands each plugin widget another proxy of the same viewer."""
    return getattr(viewer, "__wrapped__", viewer)


def draw_as_outlines(viewer: Viewer, layer: Labels, fill: float) -> None:
    """Draw a Labels layer that is in the viewer as outlines, with a fill of this opacity.

    `Labels.contour` has no fill, is traced on the UI thread at every refresh, and is too thin to
    see on a large image that fits the window.
    """

    def rewrite() -> None:
        with suppress(*_CHANGED_OR_NO_WINDOW):
            shader = _canvas(viewer).layer_to_visual[layer].node.view_program.frag
            if _PLAIN in shader.code:
                shader.code = shader.code.replace(_PLAIN, _OUTLINED.format(fill=fill))
            if "dFdx" in shader.code:
                return
        if not layer.contour:
            layer.contour = 2

    rewrite()
    # napari makes a new visual when the labels need another number of bits.
    layer.events.set_data.connect(rewrite, position="last")


def take_gl_context(viewer: Viewer) -> None:
    """napari frees a layer's textures in whichever OpenGL context Qt used last.

    On Mesa that crashes the next draw, as when a layer is deleted with the brush in hand.
    """
    with suppress(*_CHANGED_OR_NO_WINDOW):
        _canvas(viewer).native.makeCurrent()


class ScaleBar:
    """Makes napari's scale bar read µm on an image that lies in the viewer in pixels.

    Giving the image a scale would do that too, but other people's layers would no longer lie on it.
    """

    def __init__(self, viewer: Viewer) -> None:
        self._viewer, self._overlay = viewer, viewer.canvas.overlays.scale_bar
        self._length: float | None = None
        self._offered = False

    def calibrate(self, length: float | None) -> None:
        """`length` is the µm in one unit of the world; None leaves the bar as napari has it."""
        same, self._length = length == self._length, length
        if length is not None and not self._offered:
            self._offered = self._overlay.visible = True
        with suppress(*_CHANGED_OR_NO_WINDOW):
            for visual in _canvas(self._viewer)._viewer_overlay_to_visual[self._overlay]:
                if not (same and "_on_unit_change" in vars(visual)):  # pint is slow
                    visual._on_unit_change = lambda visual=visual: self._renew(visual)
                    self._renew(visual)

    def _renew(self, visual: Any) -> None:
        if self._length is None:
            type(visual)._on_unit_change(visual)
        else:
            visual._unit = pint.get_application_registry().Quantity(self._length, "micrometer")
            visual._scale = math.inf  # or napari 0.9 sees no change of zoom, and does nothing
            visual._on_size_or_zoom_change()


def _canvas(viewer: Viewer) -> Any:
    return viewer.window._qt_viewer.canvas
