"""A Labels layer that mirrors one kind of a case's marks, and routes napari's tools into them.

napari's own history stores pixel values, so an undo after a new run would corrupt its result. Here
the tools write marks, and undo steps through the case's history. No event reports a stroke over
pixels that have its label already, yet that is a decision too, so the tools themselves are wrapped.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from napari.utils.colormaps.standardize_color import transform_color
from psygnal import Signal
from skimage.draw import polygon2mask

from stainsight.core.arrays import Array
from stainsight.core.grid import Window
from stainsight.napari import looks
from stainsight.napari._compat import OurLabels
from stainsight.napari.drawings import Drawing, blank, plan_drawing
from stainsight.napari.jobs import Jobs
from stainsight.project.case import Case
from stainsight.project.state import MarkKind
from stainsight.regions.marks import WHOLE

# Numbering the regions of more pixels than this would hold up the window.
_DRAWN_AT_ONCE = 2**22


class MarkedLabels(OurLabels):
    """Shows the corrected RoIs, the hints or the tissue mask. `depth` unit axes come first."""

    redrawn = Signal()
    data: Array
    selected_label: int

    def __init__(self, case: Case, kind: MarkKind, jobs: Jobs, depth: int, **style: object) -> None:
        self.case: Case | None = case
        self.kind, self._jobs, self._lead = kind, jobs, (None,) * depth
        self.drawing = blank(case, kind)
        self.is_in_stroke = False
        self.is_redrawing = False  # so that its label is not taken for the user's choice
        self.is_suspect = False  # whether a script may have written in the data
        self._painted: list[Window] = []  # where the data may differ from the drawing, as marks
        self._dabs: list[tuple[Window, Array, int]] = []  # of the stroke in hand, with their labels
        self._highlighted, self._legend = 0, case.legend
        self._colours = self._colour_table()
        super().__init__(
            np.zeros(self.drawing.labels.shape, self.drawing.labels.dtype)[self._lead],
            colormap=looks.label_colours(*self._colours),
            **style,
        )
        self.events.paint.connect(self._end_stroke)  # the only sign that a lasso has ended

    @property
    def labels(self) -> Array:
        """The labels in view, without the unit axes that place them in a stack."""
        return np.asarray(self.data).reshape(self.drawing.labels.shape)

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

    def sketch(self, window: Window, where: Array, mark: int) -> None:
        """Show what a mark would do, in place of the last sketch and until the next drawing."""
        for sketched in self._painted:
            self.labels[sketched] = self.drawing.labels[sketched]
        self.labels[window][where], self._painted = self.drawing.label_for(mark), [window]
        self.refresh(extent=False, thumbnail=False)

    def absorb(self) -> bool:
        """Take what a script or another plugin wrote into the array as an edit, not as noise."""
        drawn, case = self.drawing.labels, self.case
        if case is None or self.is_in_stroke or self._dabs or np.size(self.data) != drawn.size:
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

    def let_go(self) -> None:
        """Stop mirroring the case, and no longer keep it in memory."""
        self.absorb()
        self.case, self._dabs, self.editable = None, [], False
        self.redrawn.disconnect()

    def take_over(self, case: Case) -> None:
        """Mirror another case, after `let_go`. Nothing that is in the array now is its edit."""
        self.case, self._highlighted, self._painted = case, 0, [WHOLE]
        self.editable = True
        if np.prod(case.shape) > _DRAWN_AT_ONCE:  # the last case's RoIs must not show meanwhile
            self.drawing = blank(case, self.kind)
            self.data = self.drawing.labels.copy()

    # napari's own methods

    def refresh(self, *args: object, extent: bool = True, **kwargs: object) -> None:
        if extent and not args:  # napari passes an event, or no extent, unless it drops a stroke
            self.is_suspect = True
            self._dabs = self._dabs if self.is_in_stroke else []
        super().refresh(*args, extent=extent, **kwargs)

    def undo(self) -> None:
        if self.case is not None:
            self.absorb()
            self.case.undo()

    def redo(self) -> None:
        if self.case is not None:
            self.absorb()
            self.case.redo()

    @contextmanager
    def block_history(self) -> Iterator[None]:
        was_in_stroke, self.is_in_stroke = self.is_in_stroke, True
        try:
            with super().block_history():
                yield
        finally:
            self.is_in_stroke = was_in_stroke
        self._end_stroke()

    def paint(self, coord: Sequence[float], new_label: int, refresh: bool = True) -> None:
        window, disc = _brush(np.rint(coord[-2:]), self.brush_size, self.labels.shape)
        with self._dabbing(window, disc, new_label, is_last=refresh):
            super().paint(coord, new_label, refresh)

    def fill(self, coord: Sequence[float], new_label: int, refresh: bool = True) -> None:
        with self._dabbing(WHOLE, np.False_, new_label, is_last=refresh):
            super().fill(coord, new_label, refresh)

    def paint_polygon(self, points: Sequence[Sequence[float]], new_label: int) -> None:
        inside = polygon2mask(self.labels.shape, np.array(points, int)[:, -2:])
        with self._dabbing(WHOLE, inside, new_label, is_last=True):
            super().paint_polygon(points, new_label)

    def data_setitem(
        self, indices: tuple[Array, ...], value: Array | int, refresh: bool = True
    ) -> None:
        if self.case is None:
            super().data_setitem(indices, value, refresh)
            return
        marks, where = (np.zeros(self.drawing.labels.shape, dtype) for dtype in (np.int8, bool))
        marks[indices[-2:]], where[indices[-2:]] = self.drawing.meaning(value), True
        self._mark(where, marks)
        self._end_stroke()

    # The workings

    @contextmanager
    def _dabbing(
        self, window: Window, covered: Array | np.bool_, label: int, *, is_last: bool
    ) -> Iterator[None]:
        """Note what one of napari's tools covers or changes. It redraws with a stroke's last."""
        before, was_in_stroke, self.is_in_stroke = (
            self.labels[window].copy(),
            self.is_in_stroke,
            True,
        )
        try:
            yield
        finally:
            self.is_in_stroke = was_in_stroke
        after = self.labels[window]
        self._painted.append(window)
        self._dabs.append((window, (before != after) | (covered & (after == label)), label))
        if is_last:
            self._end_stroke()

    def _end_stroke(self) -> None:
        if self.is_in_stroke:
            return
        dabs, self._dabs = self._dabs, []
        for window, touched, label in dabs:
            self._mark(touched, self.drawing.meaning(label), window)
        if self.case is not None and not self.case.end_stroke():  # else the case has it redrawn
            self.mirror()

    def _mark(self, where: Array, marks: Array, window: Window = WHOLE) -> None:
        if self.case is not None and where.any():
            rows, columns = self.drawing.labels.shape
            self.case.stroke(self.kind, where, marks, window, (rows, columns))

    def _show(self, drawn: tuple[Drawing, Array]) -> None:
        if self.case is None or self.is_in_stroke or self._dabs or self.absorb():
            return  # a newer drawing follows
        brush, (self.drawing, data), self.is_redrawing = self.brush, drawn, True
        self.data = data[self._lead]
        self._legend, self._painted, self.is_suspect = self.case.legend, [], False
        if self.selected_label and (brush != self.brush or len(self.drawing.meanings) > 2):
            self.brush = brush if brush in self.drawing.meanings else 1
        self._recolour()
        self.is_redrawing = False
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
        if self.case is not None and not np.array_equal(
            table := self._colour_table(), self._colours
        ):
            self._colours, self.colormap = table, looks.label_colours(*table)


def _brush(centre: Array, size: int, shape: tuple[int, ...]) -> tuple[Window, Array]:
    """The window that napari's round brush reaches, and the pixels in it that it covers."""
    reach = size // 2
    low, high = ((centre + step).clip(0, shape).astype(int) for step in (-reach, reach + 1))
    window = slice(low[0], high[0]), slice(low[1], high[1])
    rows, columns = np.ogrid[window]
    return window, np.hypot(rows - centre[0], columns - centre[1]) <= reach + 0.5
