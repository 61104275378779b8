"""Try a range of one or two parameters."""

import weakref
from typing import Any

import numpy as np
from magicgui import widgets
from matplotlib.axes import Axes
from napari.layers import Labels
from napari.utils.events import Event

from stainsight.analysis.settings import PARAMETERS, format_value, label
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.evaluation.scores import SCORE_TITLES, percent
from stainsight.napari.canvas import draw_as_outlines
from stainsight.napari.desk import Desk
from stainsight.napari.jobs import tell_written
from stainsight.napari.looks import label_colours
from stainsight.napari.panels.base import Note, Panel, button, chooser, labelled, offer, row, switch
from stainsight.napari.panels.plots import ACCENT, SECOND_ACCENT, Plot
from stainsight.napari.source import with_leading_axes
from stainsight.napari.viewport import window_in_view
from stainsight.napari.workbench import Workbench
from stainsight.regions.classes import Legend
from stainsight.workflows.sweeps import Index, Sweep, parse_values, plan_sweep, sweep, usual_values

_VALUES_HELP = "start:stop:count, or values with commas between."


class SweepPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.result: Sweep | None = None
        self._desk: weakref.ref[Desk] | None = None
        self.names = [
            chooser("Vary", "A parameter of any stage.", lambda: self._suggest(0)),
            chooser("And", "A second parameter, if you like.", lambda: self._suggest(1)),
        ]
        self.values = [widgets.LineEdit(label="over", tooltip=_VALUES_HELP) for _ in self.names]
        options = [(_label_with_stage(name), name) for name in PARAMETERS if usual_values(name)]
        offer(self.names[0], options)
        offer(self.names[1], [("–", ""), *options])
        self.in_view = switch("Only the part in view", "Sweep and score just what you see.")
        self.run = button(
            "Sweep", "Add the results as a stack under napari's sliders.", self._sweep, main=True
        )
        self.score = chooser("Score", "What to plot, and to choose the best by.", self._redraw)
        offer(self.score, [(text, name) for name, text in SCORE_TITLES.items()], "dice")
        self.plot = Plot(bench.viewer, "Click a point to preview it.", 220)
        self.plot.mpl_connect("button_press_event", self._clicked)
        self.position = Note(lines=2)
        self.apply_best = button(
            "Apply best",
            "Use the values with the best score.",
            lambda: self._apply(self._sweep_done().best(self.score.value)),
        )
        self.apply_shown = button(
            "Apply shown",
            "Use the values that the sliders are on.",
            lambda: self._apply(self._index()),
        )
        self.export = button("Export CSV…", "Write the table of scores.", self._export)
        self.add(labelled(self.names[0], self.values[0], self.names[1], self.values[1], self.score))
        self.add(
            self.in_view,
            self.run,
            row(self.apply_best, self.apply_shown, self.export),
            self.position,
            self.plot,
        )
        self._suggest(0)
        self._suggest(1)
        self.follow(bench.viewer.dims.events.current_step, self._redraw)

    def _suggest(self, axis: int) -> None:
        name = self.names[axis].value
        self.values[axis].value = usual_values(name) if name else ""
        self.values[axis].enabled = bool(name)

    def _sweep(self) -> None:
        desk, viewer = self.bench.current(), self.bench.viewer
        if desk.case.proposal is None:
            raise StainsightError("Find RoIs first.")
        if self.names[0].value == self.names[1].value:
            raise StainsightError("Choose two different parameters.")
        pairs = zip(self.names, self.values, strict=True)
        vary = {name.value: parse_values(values.value) for name, values in pairs if name.value}
        run, truth = desk.case.plan(), desk.scoreboard.reference
        plan_sweep(run.state.params, vary)
        window = None
        if self.in_view.value:
            window = window_in_view(viewer, desk.source, run.analysis().grid)

        def work(progress: Progress) -> tuple[Sweep, Legend]:
            options = run.options(run.state.area)
            result = sweep(
                run.analysis(),
                vary,
                truth,
                params=run.state.params,
                model=run.state.model,
                window=window,
                progress=progress,
                **options,
            )
            return result, options["classes"]

        self.bench.jobs.start(
            (desk.case, "sweep"), work, lambda made: self._present(desk, *made), "Sweep"
        )

    def _present(self, desk: Desk, result: Sweep, legend: Legend) -> None:
        assert result.masks is not None
        assert result.grid is not None
        if (last := self._swept_desk()) is not None:
            last.outputs.remove("sweep")
        extra, depth = len(result.shape), len(desk.source.plane)
        data = result.masks.reshape(*result.shape, *[1] * depth, *result.grid.shape)
        colours = label_colours(*(roi_class.colour for roi_class in legend))

        def make(**place: object) -> Labels:
            layer = Labels(data, colormap=colours, opacity=1, **with_leading_axes(place, extra))
            layer.editable = False
            return layer

        desk.outputs.remove("sweep")
        draw_as_outlines(self.bench.viewer, desk.outputs.add("sweep", result.grid, make))
        desk.show(None)
        self.result, self._desk = result, weakref.ref(desk)
        scored = result.scores and not np.isnan(result.surface(self.score.value)).all()
        self._preview(result.best(self.score.value) if scored else (0,) * extra)

    def _swept_desk(self) -> Desk | None:
        return self._desk() if self._desk else None

    def _layer(self) -> Any:
        desk = self._swept_desk()
        return desk.outputs.layers.get("sweep") if desk else None

    def _sweep_done(self) -> Sweep:
        if self.result is None:
            raise StainsightError("Run a sweep first.")
        return self.result

    def _axes(self) -> list[int]:
        first = self.bench.viewer.dims.ndim - self._layer().ndim
        return list(range(first, first + len(self._sweep_done().shape)))

    def _index(self) -> Index:
        result = self._sweep_done()
        if self._layer() is None:
            raise StainsightError("The sweep's layer is gone. Run the sweep again.")
        point = np.rint(np.take(self.bench.viewer.dims.point, self._axes()))
        return tuple(point.clip(0, np.array(result.shape) - 1).astype(int).tolist())

    def _preview(self, index: Index) -> None:
        self.bench.viewer.dims.set_point(self._axes(), index)
        self._redraw()

    def _clicked(self, event: Event) -> None:
        if event.inaxes is not None and self._layer() is not None:
            shape = self._sweep_done().shape
            nearest = np.rint([event.xdata, event.ydata][: len(shape)]).clip(0, np.array(shape) - 1)
            self._preview(tuple(nearest.astype(int).tolist()))

    def _redraw(self) -> None:
        result, score = self.result, self.score.value
        if result is None:
            self.position.setText("Compare with ground truth first to get scores as well.")
            return
        shown = self._layer() is not None and self._layer().ndim <= self.bench.viewer.dims.ndim
        index = self._index() if shown else None
        surface = result.surface(score) if result.scores else None
        self.plot.show_drawing(
            None
            if surface is None
            else lambda axes, ink: _draw(axes, ink, result, surface, score, index)
        )
        text = ""
        if index is not None:
            values = [
                f"{name} {format_value(value, 3)}"
                for name, value in result.values_at(index).items()
            ]
            self.bench.viewer.dims.set_axis_label(self._axes(), values)
            text = ", ".join(values)
            text += "" if surface is None else f": {SCORE_TITLES[score]} {percent(surface[index])}%"
        self.position.setText(text)

    def _apply(self, index: Index) -> None:
        self.bench.set_params(self._sweep_done().values_at(index))
        if (desk := self._swept_desk()) is not None:
            desk.outputs.remove("sweep")
        self.bench.current().show("RoIs")
        self._redraw()

    def _export(self) -> None:
        result = self._sweep_done()
        if path := self.ask.new_file("Sweep", ".csv"):
            result.write_csv(path, overwrite=True)
            tell_written(path)


def _label_with_stage(name: str) -> str:
    stage, _, _ = name.rpartition(".")
    return f"{stage.capitalize()}: {label(name)}" if stage else label(name)


def _draw(
    axes: Axes, ink: str, result: Sweep, surface: Array, score: str, index: Index | None
) -> None:
    """Points lie at their indices, so that uneven and named values plot alike."""
    for axis, (name, values) in zip((axes.xaxis, axes.yaxis), result.vary.items(), strict=False):
        ticks = range(0, len(values), -(-len(values) // 6))
        axis.set_ticks(ticks, [format_value(values[i], 3) for i in ticks])
        axis.set_label_text(label(name))
    if surface.ndim == 1:
        axes.plot(100 * surface, ".-", color=ACCENT)
        axes.set_ylabel(f"{SCORE_TITLES[score]} (%)")
        marker = index and (index[0], 100 * surface[index])
    else:
        heat = axes.imshow(100 * surface.T, origin="lower", aspect="auto", cmap="viridis")
        axes.figure.colorbar(heat, fraction=0.06).ax.tick_params(colors=ink, labelsize=7)
        marker = index
    if marker:
        axes.plot(*marker, "o", color=SECOND_ACCENT, markeredgecolor="black")
