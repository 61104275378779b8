"""Clicks and keys on the RoI layer: ask why, toggle a structure, accept or reject regions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from stainsight.core.arrays import Array
from stainsight.evaluation.explanation import explain
from stainsight.napari import views
from stainsight.napari.marked_labels import MarkedLabels

if TYPE_CHECKING:
    from stainsight.napari.desk import Desk

_CLICK_PIXELS = 4


class Review:
    """The region under review is known by one of its pixels, since ids change with every edit."""

    def __init__(self, desk: "Desk") -> None:
        self._desk = desk
        self._anchor: int | None = None
        self._highlighted = 0
        self.explanation = ""
        self.toggling = False  # whether a plain click adds or removes a structure

    @property
    def region(self) -> int:
        """The id under review, or 0."""
        layer = self._desk.rois
        if layer is None or self._anchor is None or self._anchor >= layer.labels.size:
            return 0
        return int(layer.labels.flat[self._anchor])

    def attach(self, layer: MarkedLabels) -> None:
        """Give a new RoI layer its clicks and keys."""
        self._highlighted = 0
        layer.mouse_drag_callbacks.append(self._click)
        layer.redrawn.connect(self._describe)
        layer.bind_key("N", lambda _: self.step(1))
        layer.bind_key("Shift-N", lambda _: self.step(-1))
        layer.bind_key("A", lambda _: self.judge(1))
        layer.bind_key("R", lambda _: self.judge(-1))

    def select(self, region: int, *, jump: bool = True) -> None:
        """Put a region under review, and centre the view on it."""
        if (layer := self._desk.rois) is None:
            return
        pixels = layer.labels == region
        self._anchor = int(pixels.argmax()) if region and pixels.any() else None
        self._describe()
        if jump and self._anchor is not None:
            self._frame(layer, pixels)

    def step(self, direction: int) -> None:
        """The next or previous region. Ids follow the order of the regions' first pixels."""
        if (layer := self._desk.rois) is None or not (count := int(layer.labels.max())):
            return
        passed = 0 if self._anchor is None else int(layer.labels.ravel()[: self._anchor + 1].max())
        if direction > 0:
            self.select((self.region or passed) % count + 1)
        else:
            self.select((self.region - 1 if self.region else passed) or count)

    def judge(self, sign: int) -> None:
        """Accept (+1) or reject (−1) the pixels of the region under review, and go on."""
        if (layer := self._desk.rois) is not None and (region := self.region):
            layer.change(lambda edits: edits.mark(layer.labels == region, sign))
        self.step(1)

    def toggle_structure(self, row: int, column: int) -> None:
        """Add the structure at a pixel to the RoIs, or remove it if that pixel is RoI."""
        layer, found = self._desk.rois, self._desk.found
        if layer is None or found is None:
            return
        if structure := (structures := found.structures)[row, column]:
            sign = -1 if layer.labels[row, column] else 1
            layer.change(lambda edits: edits.mark(structures == structure, sign))

    def _click(self, layer: MarkedLabels, event: Any) -> Iterator[None]:
        start, toggle = np.array(event.pos), self.toggling or "Shift" in event.modifiers
        if layer.mode != "pan_zoom" or event.button != 1:
            return
        *plane, row, column = np.rint(layer.world_to_data(event.position)).astype(int).tolist()
        yield
        while event.type == "mouse_move":
            if np.abs(event.pos - start).max() > _CLICK_PIXELS:
                return
            yield
        height, width = layer.labels.shape
        if any(plane) or not (0 <= row < height and 0 <= column < width):
            return
        if toggle:
            self.toggle_structure(row, column)
        else:
            self.select(int(layer.labels[row, column]), jump=False)

    def _describe(self) -> None:
        desk, region = self._desk, self.region
        layer, found = desk.rois, desk.found
        if layer is None or found is None or not (region or self._highlighted):
            return
        if region != self._highlighted:
            self._highlighted = region
            # The cycle is long enough that no other region comes round to the highlight.
            colours = [views.ROI_COLOUR] * (int(layer.labels.max()) + 100 if region else 1)
            colours[region - 1] = views.REVIEW_COLOUR if region else views.ROI_COLOUR
            layer.colormap = views.label_colours(*colours)
        pixels = layer.labels == region

        def told(text: str) -> None:
            self.explanation = text
            desk.bench.reviewed.emit()

        desk.bench.jobs.start(
            (desk, "explain"),
            lambda _: f"Region {region}. {explain(found, pixels)}" if region else "",
            told,
        )

    def _frame(self, layer: MarkedLabels, pixels: Array) -> None:
        viewer = self._desk.bench.viewer
        rows, columns = (np.flatnonzero(pixels.any(axis))[[0, -1]] for axis in (1, 0))
        lead = [0] * (layer.ndim - 2)
        corners = np.array([layer.data_to_world([*lead, y, x])[-2:] for y in rows for x in columns])
        # A small region keeps some tissue around it.
        least = 150 * np.abs(layer.scale[-2:])
        extent = np.maximum(1.4 * np.ptp(corners, axis=0), least)
        viewer.scene.camera.center = tuple(corners.mean(0))
        viewer.scene.camera.zoom = float(np.min(np.array(viewer.canvas.size) / extent))
