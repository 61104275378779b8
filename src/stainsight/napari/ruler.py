"""Lines that the user draws on one image, and the measures that are drawn back."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
import shapely
from napari import Viewer
from napari.layers import Shapes
from napari.utils.events import Event
from psygnal import Signal

from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.evaluation.colours import MEASURE_CASING, MEASURE_COLOUR
from stainsight.evaluation.measurements import Measurements
from stainsight.evaluation.splitting import stroke_cut
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.napari.outputs import Outputs
from stainsight.napari.source import Source
from stainsight.project.case import Case

LineKind = Literal["surface", "margin", "cut"]
ROLE = "measures"
# In screen pixels: the width of a line, how much of a hand's tremor goes, and the shortest stroke.
_WIDTH, _TREMOR, _SHORTEST = 1.5, 1.0, 5.0
_TITLES = {"edge_distance": "to edge"}


class Ruler:
    """While `kind` is set, a drag on the RoI layer draws that line instead of panning."""

    changed = Signal()

    def __init__(
        self, case: Case, source: Source, outputs: Outputs, viewer: Callable[[], Viewer]
    ) -> None:
        self._case, self._source, self._outputs, self._viewer = case, source, outputs, viewer
        self.kind: LineKind | None = None
        self._lines: list[tuple[Array, str]] = []

    @property
    def is_shown(self) -> bool:
        """Whether the measures have a layer."""
        return ROLE in self._outputs.layers

    def attach(self, layer: MarkedLabels) -> None:
        """Give a new RoI layer the drag. Taking any other tool puts the ruler down."""
        layer.mouse_drag_callbacks.append(self._drag)
        layer.events.mode.connect(self._put_down)
        if self._case.surface is not None or self._case.margin is not None:
            self.show(True)

    def take(self, kind: LineKind | None) -> None:
        """Draw this with the next drag, or with None go back to panning."""
        self.kind = kind
        if (layer := self._outputs.layers.get("RoIs")) is not None and layer.mode == "pan_zoom":
            layer.mouse_pan = kind is None
        if kind is not None:
            self.show(True)
        self.changed.emit()

    def show(self, shown: bool) -> None:
        """Add or remove the layer of measures."""
        if shown and not self.is_shown:
            ndim = 2 + len(self._source.plane)
            layer = self._outputs.add(
                ROLE, Grid(self._source.shape), lambda **at: Shapes(ndim=ndim, opacity=1, **at)
            )
            layer.editable = False
            self._paint(self._lines)
        elif not shown:
            self._outputs.remove(ROLE)
        self.changed.emit()

    def draw(self, measured: Measurements | None, region: int) -> None:
        """Draw the case's lines with their measures, or those of the region under review."""
        drawn = (self._case.surface, self._case.margin)
        self._lines = [(line, "") for line in drawn if line is not None]
        if measured is not None:
            segments = measured.lengths_of(region) if region else measured.reported_lengths()
            self._lines += [
                (np.array([segment.start, segment.end]), f"{_TITLES.get(name, name)} {segment}")
                for name, segment in segments.items()
            ]
        self._paint(self._lines)

    def _put_down(self) -> None:
        if self.kind is not None:
            self.take(None)

    def _drag(self, layer: MarkedLabels, event: Event) -> Iterator[None]:
        if (kind := self.kind) is None or event.button != 1:
            return
        points = [self._point(event)]
        yield
        while event.type == "mouse_move":
            points = [*(points[:1] if "Shift" in event.modifiers else points), self._point(event)]
            self._paint([*self._lines, (np.array(points), "")])
            yield
        stroke = shapely.LineString([*points, self._point(event)])
        self._paint(self._lines)
        if stroke.length >= _SHORTEST * self._screen_pixel():
            self._finish(kind, np.array(stroke.simplify(_TREMOR * self._screen_pixel()).coords))

    def _finish(self, kind: LineKind, line: Array) -> None:
        case = self._case
        if kind == "cut":
            case.edit(stroke_cut(case.class_map, case.grid, line))
        else:
            setattr(case, kind, line)
            self.take(None)

    def _point(self, event: Event) -> Array:
        """(x, y) from the image's corner. napari counts from the first pixel's centre."""
        return self._source.indices(event.position, Grid(self._source.shape))[0, ::-1] + 0.5

    def _screen_pixel(self) -> float:
        """In the image's pixels."""
        return float(1 / (self._viewer().scene.camera.zoom * abs(self._source.layer.scale[-1])))

    def _paint(self, lines: list[tuple[Array, str]]) -> None:
        if (layer := self._outputs.layers.get(ROLE)) is None:
            return
        width = _WIDTH * self._screen_pixel()
        paths = [_path(points, width, layer.ndim) for points, _ in lines]
        layer.data = []
        if not paths:
            return
        layer.add_paths(
            paths * 2,
            edge_color=[MEASURE_CASING] * len(paths) + [MEASURE_COLOUR] * len(paths),
            edge_width=[2.6 * width] * len(paths) + [width] * len(paths),
        )
        words = [""] * len(paths) + [text for _, text in lines]
        layer.text = {"string": words, "color": MEASURE_COLOUR, "size": 9}
        layer.editable = False


def _path(points: Array, width: float, ndim: int) -> Array:
    """A line as napari's indices. One of no length becomes a dash, so that it can be seen."""
    distinct = points[np.diff(points, axis=0, prepend=np.nan).any(1)]
    if len(distinct) < 2:
        distinct = distinct + np.array([(-2 * width, 0), (2 * width, 0)])
    return np.pad(distinct[:, ::-1] - 0.5, ((0, 0), (ndim - 2, 0)))
