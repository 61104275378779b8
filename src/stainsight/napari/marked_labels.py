"""A Labels layer that mirrors one kind of a case's marks, and routes napari's tools into them.

napari's own history stores pixel values, so an undo after a re-run would corrupt the new result.
Here the tools write marks, and undo steps through the case's log. napari tells nobody of a stroke
over pixels that already have its label, so three of its private hooks are overridden to see them.
"""

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps.standardize_color import transform_color
from psygnal import Signal

from stainsight.core.arrays import Array
from stainsight.core.grid import Window
from stainsight.napari import looks
from stainsight.napari.drawings import Drawing, blank, plan_drawing
from stainsight.napari.jobs import Jobs
from stainsight.project.case import Case
from stainsight.project.state import MarkKind
from stainsight.regions.marks import WHOLE

# Numbering the regions of more pixels than this would hold up the window.
_DRAWN_AT_ONCE = 2**22


class MarkedLabels(Labels):
    """Shows the corrected RoIs, the hints or the tissue mask. `depth` unit axes come first."""

    redrawn = Signal()
    _type_string = "labels"
    _block_history: bool  # true in mid-stroke
    data: Array
    selected_label: int

    def __init__(self, case: Case, kind: MarkKind, jobs: Jobs, depth: int, **style: object) -> None:
        self.case: Case | None = case
        self.kind, self._jobs, self._lead = kind, jobs, (None,) * depth
        self.drawing = blank(case, kind)
        self._painted: list[Window] = []  # where the data may differ from the drawing, as marks
        self.is_suspect = False  # whether a script may have written in the data
        self._highlighted, self._legend = 0, case.legend
        self._colours = self._colour_table()
        super().__init__(
            np.zeros(self.drawing.labels.shape, self.drawing.labels.dtype)[self._lead],
            colormap=looks.label_colours(*self._colours),
            **style,
        )
        self.brush_size = 24

    @property
    def labels(self) -> Array:
        """The labels in view, without the unit axes that place them in a stack."""
        return np.asarray(self.data).reshape(self.drawing.labels.shape)

    @property
    def is_in_stroke(self) -> bool:
        """Whether the mouse is held down, and painting."""
        return self._block_history

    @property
    def brush(self) -> int:
        """The mark that the brush makes."""
        return int(self.drawing.meaning(self.selected_label))

    @brush.setter
    def brush(self, mark: int) -> None:
        self.selected_label = self.drawing.label_for(mark)

    def is_touched_by(self, topic: str) -> bool:
        """Whether a change that the case announced alters what this layer shows."""
        if topic != "proposal" or self.case is None:
            return topic in (self.kind, "classes", "restored")
        fits = self.case.shape == self.labels.shape
        return self.kind != "hints" or not fits or self._legend != self.case.legend

    def mirror(self) -> None:
        """Show the case as it is now. In mid-stroke, that waits for the stroke's end."""
        if self.case is None or (draw := plan_drawing(self.case, self.kind)) is None:
            return

        def work(_: object) -> tuple[Drawing, Array]:
            drawing = draw()
            return drawing, drawing.labels.copy()

        if np.prod(self.case.shape) <= _DRAWN_AT_ONCE:
            self._show(work(None))
        else:
            self._jobs.start((self.case, "draw", self.kind), work, self._show)

    def highlight(self, region: int) -> None:
        """Give one region the colour of the selection; 0 gives it to none."""
        self._highlighted = region
        self._recolour()

    def absorb(self) -> bool:
        """Take what a script or another plugin wrote into the array as an edit, not as noise."""
        drawn, case = self.drawing.labels, self.case
        if case is None or self._block_history or np.size(self.data) != drawn.size:
            return False
        # A large array is compared only if the script has told napari, as it must to be seen.
        suspect, self.is_suspect = self.is_suspect or drawn.size <= _DRAWN_AT_ONCE, False
        if not suspect:
            return False
        written = self.labels != drawn
        for window in self._painted:
            written[window] = False
        if not written.any():
            return False
        self._painted = [WHOLE]
        self._mark(written, self.drawing.meaning(self.labels))
        return case.end_stroke()

    def refresh(self, *args: object, extent: bool = True, **kwargs: object) -> None:
        self.is_suspect |= extent and not args  # napari's own calls pass an event, or no extent
        super().refresh(*args, extent=extent, **kwargs)

    def let_go(self) -> None:
        """Become a plain layer, which no longer keeps its case in memory."""
        self.absorb()
        self.case = None
        self.redrawn.disconnect()
        ours = [
            callback
            for callback in self.mouse_drag_callbacks
            if "stainsight" in str(getattr(callback, "__module__", ""))
        ]
        for callback in ours:
            self.mouse_drag_callbacks.remove(callback)

    def take_over(self, case: Case) -> None:
        """Mirror another case, after `let_go`. Nothing that is in the array now is its edit."""
        self.case, self._highlighted, self._painted = case, 0, [WHOLE]
        self._undo_history.clear()
        if np.prod(case.shape) > _DRAWN_AT_ONCE:  # the last case's RoIs must not show meanwhile
            self.drawing = blank(case, self.kind)
            self.data = self.drawing.labels.copy()

    def undo(self) -> None:
        if self.case is None:
            super().undo()
        else:
            self.absorb()
            self.case.undo()

    def redo(self) -> None:
        if self.case is None:
            super().redo()
        else:
            self.absorb()
            self.case.redo()

    def _paint_region_with_mask(
        self,
        slice_key: tuple[slice, ...],
        mask: Array,
        new_label: int,
        *args: object,
        **kwargs: object,
    ) -> None:
        window = (slice_key[-2], slice_key[-1])
        before = self.labels[window].copy()
        with_stroke, self._block_history = self._block_history, True
        super()._paint_region_with_mask(slice_key, mask, new_label, *args, **kwargs)
        self._block_history = with_stroke
        after = self.labels[window]
        self._painted.append(window)
        touched = before != after if self.preserve_labels else mask.reshape(before.shape)
        self._mark(touched, self.drawing.meaning(new_label), window)
        if not with_stroke:
            self._commit_staged_history()

    def data_setitem(
        self, indices: tuple[Array, ...], value: Array | int, refresh: bool = True
    ) -> None:
        if self.case is None:
            super().data_setitem(indices, value, refresh)
            return
        marks, where = (np.zeros(self.drawing.labels.shape, dtype) for dtype in (np.int8, bool))
        marks[indices[-2:]], where[indices[-2:]] = self.drawing.meaning(value), True
        self._mark(where, marks)
        if not self._block_history:
            self._commit_staged_history()

    def _commit_staged_history(self) -> None:
        super()._commit_staged_history()
        if self.case is not None:
            self._undo_history.clear()
            with_stroke, self._block_history = self._block_history, False
            if not self.case.end_stroke():  # else the case's announcement has it redrawn
                self.mirror()
            self._block_history = with_stroke

    def _abort_stroke(self) -> None:
        super()._abort_stroke()
        if self.case is not None:
            self.case.abort_stroke()
            self.mirror()

    def _mark(self, where: Array, marks: Array, window: Window = WHOLE) -> None:
        if self.case is not None:
            rows, columns = self.drawing.labels.shape
            self.case.stroke(self.kind, where, marks, window, (rows, columns))

    def _show(self, drawn: tuple[Drawing, Array]) -> None:
        if self.case is None or self._block_history or self.absorb():
            return  # a newer drawing follows
        brush, (self.drawing, data) = self.brush, drawn
        self.data = data[self._lead]
        self._legend, self._painted, self.is_suspect = self.case.legend, [], False
        if self.selected_label and (brush != self.brush or len(self.drawing.meanings) > 2):
            self.brush = brush if brush in self.drawing.meanings else 1
        self._recolour()
        self.redrawn.emit()

    def _colour_table(self) -> Array:
        """RGBA for the labels from 1, which napari repeats for higher ones."""
        assert self.case is not None
        classes = [roi_class.colour for roi_class in self.case.legend]
        if self.kind == "tissue_edits":
            classes = [looks.TISSUE_COLOUR]
        palette = transform_color([*classes, looks.NO_CLASS_COLOUR])
        count = len(self.drawing.meanings) - 1
        if self._highlighted:
            count = max(count, self.drawing.regions + 1)
        marks = self.drawing.meaning(np.arange(1, count + 1))
        table = palette[np.where(marks > 0, marks.clip(max=len(classes)) - 1, -1)]
        if 0 < self._highlighted <= count:
            table[self._highlighted - 1] = transform_color(looks.SELECTED_COLOUR)
        return table

    def _recolour(self) -> None:
        if self.case is None or np.array_equal(colours := self._colour_table(), self._colours):
            return
        self._colours = colours
        if self.data.dtype.itemsize > 2:
            self.colormap = looks.label_colours(*colours)
        else:
            with self._block_refresh():  # the labels are their own texture, and stay as they are
                self.colormap = looks.label_colours(*colours)
