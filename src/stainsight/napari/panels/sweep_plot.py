"""A sweep's scores, with the point that napari's sliders are on."""

import numpy as np
from magicgui import widgets
from matplotlib.axes import Axes
from matplotlib.backend_bases import MouseEvent
from napari import Viewer
from napari.layers import Layer

from stainsight.analysis.settings import format_value, label
from stainsight.core.arrays import Array
from stainsight.evaluation.scores import SCORE_TITLES, percent
from stainsight.napari.panels.controls import Note, member, show
from stainsight.napari.panels.plots import ACCENT, SECOND_ACCENT, Plot
from stainsight.workflows.sweeps import Index, Sweep

VALUES_HELP = "Values with commas between, or start:stop:count."


def setting_title(name: str) -> str:
    """Call a parameter by its label, after that of its stage."""
    stage, _, _ = name.rpartition(".")
    return f"{stage.capitalize()}: {label(name)}" if stage else label(name)


class SweepPlot(widgets.Container):
    """A click on the plot moves the sliders."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer, self.score = viewer, "dice"
        self.result: Sweep | None = None
        self._layer: Layer | None = None
        self.position, self.plot = (
            Note(lines=2),
            Plot(viewer, "Click a point to see its RoIs.", 150),
        )
        self.plot.mpl_connect("button_press_event", self._clicked)
        super().__init__(
            widgets=[member(self.position), member(self.plot)], labels=False, gui_only=True
        )
        self.margins = (0, 0, 0, 0)
        event = viewer.dims.events.current_step
        event.connect(self.redraw)
        self.native.destroyed.connect(lambda: event.disconnect(self.redraw))
        self.redraw()

    @property
    def point(self) -> Index | None:
        """The point that is shown, while the sweep's layer is in the viewer."""
        layer, viewer = self._layer, self._viewer
        if (
            self.result is None
            or layer is None
            or layer not in viewer.layers
            or layer.ndim > viewer.dims.ndim
        ):
            return None
        point = np.rint(np.take(viewer.dims.point, self._axes()))
        return tuple(point.clip(0, np.array(self.result.shape) - 1).astype(int).tolist())

    @property
    def best(self) -> Index | None:
        """The point with the best score, if there are scores."""
        result = self.result
        is_scored = result and result.scores and not np.isnan(result.surface(self.score)).all()
        return result.best(self.score) if result and is_scored else None

    def present(self, result: Sweep | None, layer: Layer | None) -> None:
        """Show another sweep at its best point, or with no scores in its middle."""
        if result is self.result and layer is self._layer:
            return
        self.result, self._layer = result, layer
        if result is not None and layer is not None:
            self._viewer.dims.set_point(
                self._axes(), self.best or [size // 2 for size in result.shape]
            )
        self.redraw()

    def redraw(self) -> None:
        """Follow the sliders."""
        result, score, index = self.result, self.score, self.point
        show(self, index)
        if result is None or index is None:
            return
        surface = result.surface(score) if result.scores else None
        self.plot.show_drawing(
            None
            if surface is None
            else lambda axes, ink: _draw(axes, ink, result, surface, score, index)
        )
        values = [
            f"{label(name)} {format_value(value, 3)}"
            for name, value in result.values_at(index).items()
        ]
        ending = ". Move the slider under the image."
        if surface is not None:
            mean = ", as a mean of the classes" if result.scores[index][1:] else ""
            ending = f": {SCORE_TITLES[score]} {percent(surface[index])}%{mean}"
        self.position.setText(", ".join(values) + ending)

    def _axes(self) -> list[int]:
        assert self.result is not None and self._layer is not None
        first = self._viewer.dims.ndim - self._layer.ndim
        return list(range(first, first + len(self.result.shape)))

    def _clicked(self, event: MouseEvent) -> None:
        if event.inaxes is not None and self.result is not None and self.point is not None:
            shape = self.result.shape
            nearest = np.rint([event.xdata, event.ydata][: len(shape)]).clip(0, np.array(shape) - 1)
            self._viewer.dims.set_point(self._axes(), nearest.tolist())


def _draw(
    axes: Axes, ink: str, result: Sweep, surface: Array, score: str, index: Index | None
) -> None:
    """Points lie at their indices, so that uneven and named values plot alike."""
    for axis, (name, values) in zip((axes.xaxis, axes.yaxis), result.vary.items(), strict=False):
        ticks = range(0, len(values), -(-len(values) // 5))
        axis.set_ticks(ticks, [format_value(values[i], 3) for i in ticks])
        axis.set_label_text(label(name))
    if surface.ndim == 1:
        axes.plot(100 * surface, ".-", color=ACCENT)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.set_ylabel(f"{SCORE_TITLES[score]} (%)")
        marker = index and (index[0], 100 * surface[index])
    else:
        heat = axes.imshow(100 * surface.T, origin="lower", aspect="auto", cmap="viridis")
        bar = axes.figure.colorbar(heat, fraction=0.06).ax
        bar.tick_params(colors=ink, labelsize=7)
        bar.ticklabel_format(axis="y", useOffset=False)
        marker = index
    if marker:
        axes.plot(*marker, "o", color=SECOND_ACCENT, markeredgecolor="black")
