"""The region under review: why it was chosen, and the decision to keep it or not."""

import numpy as np
from napari import Viewer
from psygnal import Signal

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.evaluation.explanation import explain
from stainsight.napari.jobs import Jobs
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.napari.viewport import frame
from stainsight.project.case import Case

_LEAST_FRAMED_PIXELS = 150  # so that a small region keeps some tissue around it


class RegionReview:
    """The region is known by one of its pixels, since ids change with every edit."""

    changed = Signal()

    def __init__(self, case: Case, viewer: Viewer, jobs: Jobs) -> None:
        self._case, self._viewer, self._jobs = case, viewer, jobs
        self._layer: MarkedLabels | None = None
        self._anchor: int | None = None
        self._is_stepping = False  # whether it was reached by a step, so that a decision steps on
        self.explanation = ""
        self.by_class = False  # whether stepping keeps to the class of the brush

    @property
    def region(self) -> int:
        """The id under review, or 0."""
        if self._layer is None or self._anchor is None:
            return 0
        labels = self._layer.drawing.labels
        return int(labels.flat[self._anchor]) if self._anchor < labels.size else 0

    def attach(self, layer: MarkedLabels | None) -> None:
        """Follow a new RoI layer, or none."""
        self._layer = layer
        if layer is not None:
            layer.redrawn.connect(self._describe)

    def select(self, region: int, *, jump: bool = False) -> None:
        """Put a region under review, or with 0 none. `jump` centres the view on it."""
        if (layer := self._layer) is None:
            return
        pixels = layer.drawing.labels == region
        self._anchor = int(pixels.argmax()) if region and pixels.any() else None
        self._is_stepping = False
        self._describe()
        if jump and self._anchor is not None:
            self._frame(layer, pixels)

    def step(self, direction: int) -> None:
        """Go to the next or previous region. Ids follow the order of the regions' first pixels."""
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
        self.select(int(ids[index % len(ids)]), jump=True)
        self._is_stepping = True

    def accept(self) -> None:
        """Keep the region in its class, whatever the settings."""
        self.judge(int(self._layer.drawing.meaning(self.region)) if self._layer else 0)

    def judge(self, mark: int) -> None:
        """Give the region a class, or with −1 reject it."""
        if not self.region or self._anchor is None:
            raise StainsightError("Click a region first, or step to one with N.")
        # A large image's layer may be a moment behind its case, and number the regions otherwise.
        labels = self._case.labels
        if label := int(labels.flat[self._anchor]) if self._anchor < labels.size else 0:
            if mark < 0:
                self._case.reject(label)
            else:
                self._case.accept(label, mark)
        if self._is_stepping:
            self.step(1)
        else:
            self.select(0)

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
        rows, columns = (np.flatnonzero(pixels.any(axis))[[0, -1]] for axis in (1, 0))
        lead = [0] * (layer.ndim - 2)
        corners = np.array([layer.data_to_world([*lead, y, x])[-2:] for y in rows for x in columns])
        frame(self._viewer, corners, 0.2, _LEAST_FRAMED_PIXELS * np.abs(layer.scale[-2:]))
