"""The lines that the user has drawn on one image, and the lengths that are measured from them."""

from functools import partial

import numpy as np
from napari import Viewer
from napari.layers import Shapes

from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.evaluation.colours import MEASURE_CASING, MEASURE_COLOUR
from stainsight.evaluation.measurements import Measurements
from stainsight.napari.result_layers import ResultLayers
from stainsight.project.case import Case

_ROLE = "measures"
_WIDTH, _HALF_A_LETTER = 1.5, 4  # in screen pixels
_TITLES = {"edge_distance": "to edge"}


class Ruler:
    """Points are (x, y) from the image's corner. There is a layer only while there is a line."""

    def __init__(self, case: Case, results: ResultLayers, viewer: Viewer) -> None:
        self._case, self._results, self._viewer = case, results, viewer
        self.shows_regions = False  # whether the region under review has its lengths drawn
        self._lines: list[tuple[Array, str]] = []

    @property
    def screen_pixel(self) -> float:
        """In the image's pixels."""
        scale = abs(self._results.source.layer.scale[-1])
        return float(1 / (self._viewer.scene.camera.zoom * scale))

    def draw(self, measured: Measurements | None, region: int) -> None:
        """Draw the case's lines with their lengths, or those of the region under review."""
        lines = [(line, "") for line in (self._case.surface, self._case.margin) if line is not None]
        if measured is not None and (lines or self.shows_regions):
            segments = measured.lengths_of(region) if region else measured.reported_lengths()
            lines += [
                (np.array([segment.start, segment.end]), f"{_TITLES.get(name, name)} {segment}")
                for name, segment in segments.items()
            ]
        self._lines = lines
        self.sketch(None)

    def sketch(self, stroke: Array | None) -> None:
        """Draw them again, with the stroke that is in hand."""
        lines = self._lines if stroke is None else [*self._lines, (stroke, "")]
        results, source = self._results, self._results.source
        if not lines:
            results.remove(_ROLE)
            return
        ndim = 2 + len(source.plane)
        if (layer := results.layers.get(_ROLE)) is None:
            layer = results.add(_ROLE, Grid(source.shape), partial(Shapes, ndim=ndim, opacity=1))
        width = _WIDTH * self.screen_pixel
        paths = [_path(points, width, ndim) for points, _ in lines]
        words = [(self._place(points, text), text) for points, text in lines if text]
        layer.data = []
        layer.add_paths(
            [*paths, *paths, *(_path(place[None], width, ndim) for place, _ in words)],
            edge_color=[MEASURE_CASING] * len(paths)
            + [MEASURE_COLOUR] * len(paths)
            + ["transparent"] * len(words),
            edge_width=[2.6 * width] * len(paths) + [width] * (len(paths) + len(words)),
        )
        strings = [""] * 2 * len(paths) + [text for _, text in words]
        layer.text = {"string": strings, "color": MEASURE_COLOUR, "size": 9}
        layer.editable = False

    def _place(self, points: Array, text: str) -> Array:
        """The middle of a line, or as near to it as keeps its text on the image."""
        size = np.array(self._results.source.shape[::-1])
        room = np.minimum(np.array([len(text), 3]) * _HALF_A_LETTER * self.screen_pixel, size / 2)
        return points.mean(0).clip(room, size - room)


def _path(points: Array, width: float, ndim: int) -> Array:
    """A line as napari's indices. One of no length becomes a dash, so that it can be seen."""
    distinct = points[np.diff(points, axis=0, prepend=np.nan).any(1)]
    if len(distinct) < 2:
        distinct = distinct + np.array([(-2 * width, 0), (2 * width, 0)])
    return np.pad(distinct[:, ::-1] - 0.5, ((0, 0), (ndim - 2, 0)))
