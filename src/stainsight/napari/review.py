"""Clicks and keys on the RoI layer: ask why, toggle a structure, accept or reject regions."""

from collections.abc import Callable, Iterator

import numpy as np
from napari import Viewer
from napari.utils.events import Event
from psygnal import Signal

from stainsight.core.arrays import Array
from stainsight.core.grid import resample_labels
from stainsight.evaluation.explanation import explain
from stainsight.napari.jobs import Jobs
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.project.case import Case

_CLICK_PIXELS = 4
_LEAST_FRAMED_PIXELS = 150  # so that a small region keeps some tissue around it


class Review:
    """The region under review is known by one of its pixels, since ids change with every edit."""

    changed = Signal()

    def __init__(self, case: Case, viewer: Callable[[], Viewer], jobs: Jobs) -> None:
        self._case, self._viewer, self._jobs = case, viewer, jobs
        self._layer: MarkedLabels | None = None
        self._anchor: int | None = None
        self.explanation = ""
        self.toggling = False  # whether a plain click adds or removes a structure
        self.by_class = False  # whether stepping keeps to the class of the brush

    @property
    def region(self) -> int:
        """The id under review, or 0."""
        if self._layer is None or self._anchor is None:
            return 0
        labels = self._layer.drawing.labels
        return int(labels.flat[self._anchor]) if self._anchor < labels.size else 0

    def attach(self, layer: MarkedLabels | None) -> None:
        """Give a new RoI layer its clicks and keys."""
        self._layer = layer
        if layer is not None:
            layer.mouse_drag_callbacks.append(self._click)
            layer.redrawn.connect(self._describe)
            layer.bind_key("N", lambda _: self.step(1), overwrite=True)
            layer.bind_key("Shift-N", lambda _: self.step(-1), overwrite=True)
            layer.bind_key("A", lambda _: self.accept(), overwrite=True)
            layer.bind_key("R", lambda _: self.judge(-1), overwrite=True)
            layer.bind_key("C", lambda labels: self.judge(labels.brush), overwrite=True)

    def select(self, region: int, *, jump: bool = True) -> None:
        """Put a region under review, and centre the view on it."""
        if (layer := self._layer) is None:
            return
        pixels = layer.drawing.labels == region
        self._anchor = int(pixels.argmax()) if region and pixels.any() else None
        self._describe()
        if jump and self._anchor is not None:
            self._frame(layer, pixels)

    def step(self, direction: int) -> None:
        """The next or previous region. Ids follow the order of the regions' first pixels."""
        if (layer := self._layer) is None:
            return
        drawing = layer.drawing
        ids = np.arange(1, drawing.regions + 1)
        ids = ids[drawing.meaning(ids) == layer.brush] if self.by_class else ids
        if not len(ids):
            return
        place: float = self.region
        if not place and self._anchor is not None:  # it is gone, and lay between two ids
            place = drawing.labels.ravel()[: self._anchor + 1].max() + 0.5
        index = np.searchsorted(ids, place, "right" if direction > 0 else "left") - (direction < 0)
        self.select(int(ids[index % len(ids)]))

    def accept(self) -> None:
        """Keep the region under review in its class, whatever the settings, and go on."""
        if self._layer is not None:
            self.judge(int(self._layer.drawing.meaning(self.region)))

    def judge(self, mark: int) -> None:
        """Give the region under review a class, or with −1 reject it, and go on."""
        # A large image's layer may be a moment behind its case, and number the regions otherwise.
        if self.region and self._anchor is not None and self._anchor < self._case.labels.size:
            label = int(self._case.labels.flat[self._anchor])
            if label and mark < 0:
                self._case.reject(label)
            elif label:
                self._case.accept(label, mark)
        self.step(1)

    def toggle_structure(self, row: int, column: int) -> None:
        """Give the structure at a pixel the brush's class, or remove it if it has that class."""
        layer, found = self._layer, self._case.found
        if layer is None or found is None:
            return
        structures = resample_labels(found.structures, layer.labels.shape)
        if structure := structures[row, column]:
            has_it = layer.drawing.meaning(layer.labels[row, column]) == layer.brush
            self._mark(structures == structure, -1 if has_it else layer.brush)

    def _mark(self, where: Array, mark: int) -> None:
        self._case.stroke("edits", where, mark, shape=(where.shape[0], where.shape[1]))
        self._case.end_stroke()

    def _click(self, layer: MarkedLabels, event: Event) -> Iterator[None]:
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
        if (layer := self._layer) is None:
            return
        region, found = self.region, self._case.found
        layer.highlight(region)
        labels, classes = layer.drawing.labels, self._case.classes
        number = int(layer.drawing.meaning(region))
        name = f", {classes[number - 1]}" if len(classes) > 1 and 0 < number <= len(classes) else ""

        def describe(_: object) -> str:
            if not region:
                return ""
            if found is None or found.grid.shape != labels.shape:
                return f"Region {region}{name}, as it was saved."
            return f"Region {region}{name}. {explain(found, labels == region)}"

        self._jobs.start((self._case, "explain"), describe, self._tell)

    def _tell(self, text: str) -> None:
        self.explanation = text
        self.changed.emit()

    def _frame(self, layer: MarkedLabels, pixels: Array) -> None:
        viewer = self._viewer()
        rows, columns = (np.flatnonzero(pixels.any(axis))[[0, -1]] for axis in (1, 0))
        lead = [0] * (layer.ndim - 2)
        corners = np.array([layer.data_to_world([*lead, y, x])[-2:] for y in rows for x in columns])
        least = _LEAST_FRAMED_PIXELS * np.abs(layer.scale[-2:])
        extent = np.maximum(1.4 * np.ptp(corners, axis=0), least)
        viewer.scene.camera.center = tuple(corners.mean(0))
        viewer.scene.camera.zoom = float(np.min(np.array(viewer.canvas.size) / extent))
