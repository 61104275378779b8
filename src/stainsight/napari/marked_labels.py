"""A Labels layer that shows a proposal under the user's marks, and keeps the two apart.

napari's own history stores pixel values, so an undo after a re-run would corrupt the new result.
Here the tools write marks, and undo steps through those. napari tells nobody of a stroke over
pixels that already have its label, so three of its private hooks are overridden to see them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Labels
from psygnal import Signal

from stainsight.core.arrays import Array
from stainsight.napari.edits import Edits
from stainsight.regions.labels import label_regions, overridden


class MarkedLabels(Labels):
    """Shows `proposal` overridden by `edits`; with no proposal, the marks alone as 1 and 2."""

    edited = Signal()
    redrawn = Signal()
    _type_string = "labels"
    _block_history: bool  # true in mid-stroke
    data: Array

    def __init__(
        self, edits: Edits, proposal: Array | None, *, regions: bool, depth: int, **style: Any
    ) -> None:
        self.edits, self.proposal, self._regions = edits, proposal, regions
        self._shown = self._render()
        super().__init__(self._shown[(None,) * depth].copy(), **style)

    @property
    def labels(self) -> Array:
        """The labels in view, without the unit axes that place them in a stack."""
        return np.asarray(self.data).reshape(self.edits.marks.shape)

    def propose(self, proposal: Array) -> None:
        """Show another proposal. In mid-stroke it waits for the stroke's end."""
        self.absorb()
        self.proposal = proposal
        if not self._block_history:
            self._redraw()

    def change(self, action: Callable[[Edits], object]) -> None:
        """Act on the marks as one undoable step, and show the result."""
        self.absorb()
        action(self.edits)
        self.edits.commit()
        self._redraw()
        self.edited.emit()

    def absorb(self) -> None:
        """Take what a script or another plugin wrote into the array as an edit, not as noise."""
        if self._block_history or np.size(self.data) != self._shown.size:
            return
        if not np.array_equal(self.labels, self._shown):
            self.edits.mark(self.labels != self._shown, self._sign(self.labels))
            self.edits.commit()
            self._shown = self.labels.copy()
            self.edited.emit()

    def undo(self) -> None:
        self.change(Edits.undo)

    def redo(self) -> None:
        self.change(Edits.redo)

    def _paint_region_with_mask(
        self, slice_key: tuple[slice, ...], mask: Array, new_label: int, *args: Any, **kwargs: Any
    ) -> None:
        self.absorb()
        window = (slice_key[-2], slice_key[-1])
        before = self.labels[window].copy()
        with_stroke, self._block_history = self._block_history, True
        super()._paint_region_with_mask(slice_key, mask, new_label, *args, **kwargs)
        self._block_history = with_stroke
        after = self._shown[window] = self.labels[window]
        touched = before != after if self.preserve_labels else mask.reshape(before.shape)
        self.edits.mark(touched, self._sign(np.array(new_label)), window)
        if not with_stroke:
            self._commit_staged_history()

    def data_setitem(self, indices: tuple[Array, ...], value: Any, refresh: bool = True) -> None:
        self.absorb()
        signs, where = self.edits.marks.copy(), np.zeros(self._shown.shape, bool)
        signs[indices[-2:]], where[indices[-2:]] = self._sign(np.asarray(value)), True
        self.edits.mark(where, signs)
        if not self._block_history:
            self._commit_staged_history()

    def _commit_staged_history(self) -> None:
        super()._commit_staged_history()
        self._undo_history.clear()
        changed = self.edits.commit()
        self._redraw()
        if changed:
            self.edited.emit()

    def _abort_stroke(self) -> None:
        super()._abort_stroke()
        self.edits.abort()
        self._redraw()

    def _sign(self, labels: Array) -> Array:
        if self.proposal is None:
            return (labels == 1).astype(np.int8) - (labels > 1)
        return np.where(labels != 0, np.int8(1), np.int8(-1))

    def _render(self) -> Array:
        marks = self.edits.marks
        if self.proposal is None:
            return (marks != 0).view(np.uint8) + (marks < 0)
        mask = overridden(self.proposal, marks)
        return label_regions(mask) if self._regions else mask.view(np.uint8)

    def _redraw(self) -> None:
        self._shown = self._render()
        if np.size(self.data) == self._shown.size and self.data.dtype == self._shown.dtype:
            self.data[...] = self._shown
            self.refresh(extent=False)
        else:
            self.data = self._shown[(None,) * (self.ndim - 2)].copy()
        self.redrawn.emit()
