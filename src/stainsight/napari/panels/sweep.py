"""Trying a range of one or two settings on the current image."""

from functools import partial

from magicgui import widgets

from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.evaluation.scores import SCORE_TITLES
from stainsight.napari.panels.controls import (
    Fold,
    button,
    chooser,
    labelled,
    offer,
    row,
    show,
    switch,
)
from stainsight.napari.panels.panel import Panel
from stainsight.napari.panels.sweep_plot import VALUES_HELP, SweepPlot, setting_title
from stainsight.napari.session import Session
from stainsight.napari.viewport import window_in_view
from stainsight.workflows.sweeps import (
    Index,
    Sweep,
    parse_ranges,
    plan_sweep,
    sweep,
    sweepable,
    usual_values,
)


class SweepPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._suggested: list[str | None] = [None, None]
        self.names = [
            chooser("Vary", "A setting of any stage.", self._suggest),
            chooser("And", "A second setting, if you like.", self._suggest),
        ]
        self.values = [widgets.LineEdit(label="over", tooltip=VALUES_HELP) for _ in self.names]
        self.run = button("Sweep", "Find the RoIs at each value, under a slider.", self._sweep)
        self.in_view = switch("Only the part in view", "Sweep and score just what you see.")
        self.score = chooser(
            "Score", "What to plot, and to choose the best by.", self._choose_score
        )
        offer(self.score, [(text, name) for name, text in SCORE_TITLES.items()], "dice")
        self.view = SweepPlot(session.viewer)
        self.use_best = button(
            "Use the best",
            "Take the values with the best score.",
            lambda: self._use(self.view.best),
        )
        self.use_shown = button(
            "Use this one",
            "Take the values that the sliders are on.",
            lambda: self._use(self.view.point),
        )
        self.add(
            labelled(self.names[0], self.values[0]), row(self.run, self.use_best, self.use_shown)
        )
        second = labelled(self.names[1], self.values[1], self.score)
        self.add(self.view, Fold("A second setting, and scores", second, self.in_view))

    def redraw(self) -> None:
        in_use, image = self.session.in_use, self.session.current
        options = [(setting_title(name), name) for name in sweepable(in_use.params, in_use.model)]
        offer(self.names[0], options)
        offer(self.names[1], [("–", ""), *options])
        self._suggest()
        self.view.present(
            image.sweep if image else None, image and image.results.layers.get("sweep")
        )
        show(self.use_shown, self.view.point)
        show(self.use_best, self.view.point and self.view.best)

    def _suggest(self) -> None:
        for axis, (name, values) in enumerate(zip(self.names, self.values, strict=True)):
            if name.value != self._suggested[axis]:
                self._suggested[axis], values.enabled = name.value, bool(name.value)
                values.value = usual_values(name.value) if name.value else ""

    def _choose_score(self) -> None:
        self.view.score = self.score.value
        self.view.redraw()

    def _sweep(self) -> None:
        image = self.session.require()
        vary = parse_ranges(
            (name.value, values.value) for name, values in zip(self.names, self.values, strict=True)
        )
        run, truth = image.case.plan(), image.scoreboard.reference
        state = run.state
        plan_sweep(state.params, vary)
        window = (
            window_in_view(self.session.viewer, image.source, image.case.grid)
            if self.in_view.value
            else None
        )

        def work(progress: Progress) -> Sweep:
            return sweep(
                run.analysis(),
                vary,
                truth,
                params=state.params,
                model=state.model,
                window=window,
                progress=progress,
                **run.options(state.area),
            )

        done = partial(image.show_sweep, legend=state.legend)
        self.session.jobs.start((image.case, "sweep"), work, done, "Sweep")

    def _use(self, index: Index | None) -> None:
        image = self.session.require()
        if index is None or image.sweep is None:
            raise StainsightError("Run a sweep first.")
        self.session.change_params(image.sweep.values_at(index))
        image.show("RoIs")
