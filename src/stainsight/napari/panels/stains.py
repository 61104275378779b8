"""Separate the stains, and see whether the vectors fit."""

from pathlib import Path

import numpy as np
from napari.layers import Points, Shapes
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHBoxLayout, QWidget

from stainsight.analysis.settings import PARAMETERS
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.image import ArrayImage
from stainsight.evaluation.figures import plot_density
from stainsight.io.qupath_stains import read_stains, write_stains
from stainsight.napari.jobs import tell_written
from stainsight.napari.layer_truth import shapes_as_annotations
from stainsight.napari.panels.base import (
    Fold,
    Note,
    Panel,
    button,
    chooser,
    labelled,
    offer,
    row,
    show_value,
    switch,
)
from stainsight.napari.panels.forms import ParameterForm
from stainsight.napari.panels.plots import Plot
from stainsight.napari.source import is_colour
from stainsight.napari.workbench import Workbench
from stainsight.stains.density import render
from stainsight.stains.params import StainParams
from stainsight.stains.result import Stains
from stainsight.workflows.exports import export_stains
from stainsight.workflows.picking import pick_vectors

_PRIOR = ("alpha", "beta", "gamma")
_COLOURS = ("stains", "vectors", "background")
_BLANK_FIELD = "stains.blank_field"


class StainsPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._drawn: Stains | None = None
        names = [name for name in PARAMETERS if name.startswith("stains.") and name != _BLANK_FIELD]
        self.form = ParameterForm(self, names)
        self.blank_field = button(
            "Blank field…", str(PARAMETERS[_BLANK_FIELD].description), self._choose_blank_field
        )
        self.no_blank_field = button(
            "No blank field",
            "Estimate the light from the image itself.",
            lambda: bench.set_params({_BLANK_FIELD: None}),
        )
        self.show_light = button(
            "Show the light",
            "Lay the estimated light over the image.",
            lambda: bench.current().show("light"),
        )
        self.run = button(
            "Separate stains",
            "Add a layer for each stain.",
            lambda: bench.current().separate(),
            main=True,
        )
        self.swatches = [Note() for _ in range(3)]
        strip = QWidget()
        QHBoxLayout(strip).setContentsMargins(0, 0, 0, 0)
        for swatch in self.swatches:
            swatch.setAlignment(Qt.AlignmentFlag.AlignCenter)
            swatch.setToolTip("The stain's colour, and its vector of red, green and blue density.")
            strip.layout().addWidget(swatch)
        self.plot = Plot(
            bench.viewer,
            "The image's optical densities. In a good fit the lines hug the cloud's edges.",
        )
        self.summary = Note()
        self.lock = switch(
            "Lock these stains for all images",
            "Concentrations then compare across a cohort.",
            self._lock,
        )
        self.picks = [
            chooser(label, "A Points or Shapes layer that you put on this stain.")
            for label in ("First stain", "Second stain", "Third stain")
        ]
        self.use_picks = button(
            "Use picks", "Take the vectors from the picked pixels.", self._use_picks
        )
        self.reset = button("Automatic", "Forget picked, loaded and typed values.", self._reset)
        self.load = button("Load QuPath…", "Read QuPath's stain JSON.", self._load)
        self.save = button(
            "Save for QuPath…", "Write the vectors as QuPath's stain JSON.", self._save
        )
        self.target = chooser("Like", "The image whose stains to imitate.")
        self.normalise = button(
            "Normalise", "Add this image in the other's stains.", self._normalise
        )
        self.paper = button("Paper's α, β, γ", "The values published by Vega et al.", self._paper)
        self.export = button(
            "Export stains…", "Write each stain's concentrations as TIFF.", self._export
        )
        self.add(self.form.main, self.run, self.lock)
        self.add(
            Fold(
                "Choose the vectors",
                labelled(*self.picks),
                row(self.use_picks, self.reset),
                row(self.load, self.save),
            ),
            Fold("Normalise and export", labelled(self.target), row(self.normalise, self.export)),
            Fold("Light", row(self.show_light, self.blank_field, self.no_blank_field)),
            Fold("More settings", self.form.rest, self.paper),
        )
        self.add(strip, self.plot, self.summary)
        self.follow(bench.changed, self._redraw)
        self.follow(bench.presented, self._show_fit)

    def _stains(self) -> Stains:
        if (stains := self.bench.current().stains) is None:
            raise StainsightError("Separate the stains first.")
        return stains

    def _redraw(self) -> None:
        bench = self.bench
        show_value(self.lock, bench.shared.stains_are_locked)
        self.no_blank_field.enabled = bench.params.stains.blank_field is not None
        marks = [
            (layer.name, layer)
            for layer in bench.viewer.layers
            if isinstance(layer, Points | Shapes)
        ]
        names = bench.params.stains.names
        for index, pick in enumerate(self.picks):
            offer(pick, [("as it is", ""), *marks])
            pick.enabled = index < len(names)
        offer(self.target, [(layer.name, layer) for layer in bench.images() if is_colour(layer)])

    def _show_fit(self) -> None:
        desk = self.bench.desk
        stains = desk.stains if desk else None
        for index, swatch in enumerate(self.swatches):
            swatch.setVisible(stains is not None and index < len(stains.names))
        if stains is self._drawn:
            return
        self._drawn = stains
        self.summary.setText("" if stains is None else _describe(stains))
        self.plot.show_drawing((lambda axes, ink: plot_density(stains, axes)) if stains else None)
        if stains is not None:
            for swatch, name, vector in zip(
                self.swatches, stains.names, stains.vectors, strict=False
            ):
                swatch.setText(f"{name}\n" + " ".join(f"{value:.2f}" for value in vector))
                swatch.setStyleSheet(f"background: {_colour(vector)}; color: white; padding: 3px")

    def _lock(self, locked: bool) -> None:
        try:
            if locked:
                self.bench.set_params(_changes(self._stains().locked(), _COLOURS))
            else:
                self.bench.shared.unlock_stains()
        finally:
            self._redraw()

    def _use_picks(self) -> None:
        desk, viewer = self.bench.current(), self.bench.viewer
        run = desk.case.plan()
        params = run.state.params.stains
        areas = {
            name: shapes_as_annotations(pick.value, desk.source, viewer)
            for name, pick in zip(params.names, self.picks, strict=False)
            if pick.value != ""
        }
        if not areas:
            raise StainsightError("Put points or shapes on a stain, then choose their layer here.")

        def use(picked: StainParams) -> None:
            desk.case.params = desk.case.params.updated(_changes(picked, _COLOURS))
            desk.separate()

        self.bench.jobs.start(
            (desk.case, "pick"),
            lambda _: pick_vectors(run.analysis().separate(params), areas),
            use,
            "Picking",
        )

    def _reset(self) -> None:
        self.bench.set_params(_changes(StainParams(), ("vectors", "background", *_PRIOR)))

    def _paper(self) -> None:
        self.bench.set_params(_changes(StainParams.paper(), ("method", "smoothing", *_PRIOR)))

    def _load(self) -> None:
        if path := self.ask.file("QuPath stains", "*.json *.txt"):
            self.bench.set_params(_changes(read_stains(path), _COLOURS))

    def _save(self) -> None:
        stains = self._stains()
        if path := self.ask.new_file("QuPath stains", ".json"):
            write_stains(path, stains, overwrite=True)
            tell_written(path)

    def _export(self) -> None:
        stains, mpp = self._stains(), self.bench.current().case.mpp
        ending = ".tif" if isinstance(stains.source, ArrayImage) else ".ome.tif"

        def files(stem: Path) -> list[Path]:
            return [
                Path(f"{stem}.{suffix}")
                for suffix in (*(n + ending for n in stains.names), "stains.json")
            ]

        if stem := self.ask.new_files("Export stains", ".stains.json", files):
            self.bench.jobs.start(
                ("export", stem),
                lambda _: export_stains(stains, stem, mpp=mpp, overwrite=True),
                lambda _: tell_written(*files(stem)),
                "Exporting",
            )

    def _choose_blank_field(self) -> None:
        if path := self.ask.file("A photograph of empty glass", "*"):
            self.bench.set_params({_BLANK_FIELD: path})

    def _normalise(self) -> None:
        desk = self.bench.current()
        if not self.target.choices or self.target.value is desk.source.layer:
            raise StainsightError("Open another image, and choose it as the one to imitate.")
        other = self.bench.desk_for(self.target.value).case.plan()

        def use(target: Stains) -> None:
            desk.target = target
            desk.show("normalised")

        self.bench.jobs.start(
            (desk.case, "target"),
            lambda _: other.analysis().separate(other.state.params.stains),
            use,
            "Normalising",
        )


def _changes(params: StainParams, names: tuple[str, ...]) -> dict[str, object]:
    return {f"stains.{name}": getattr(params, name) for name in names}


def _colour(vector: Array) -> str:
    return "#" + render(np.full((1, 1), 0.8, np.float32), vector[None]).tobytes().hex()


def _describe(stains: Stains) -> str:
    light = "" if stains.light.shading is None else "Uneven light was corrected. "
    light += "" if stains.light.frame is None else "A black frame was left out. "
    glass = f"{light}Glass " + ", ".join(f"{level:.0f}" for level in stains.background)
    if (posterior := stains.fit.posterior) is None:
        return f"{glass}. Least squares."
    alpha = ", ".join(f"{value:.1f}" for value in posterior.alpha)
    ending = "converged" if stains.converged else "stopped, not converged,"
    return (
        f"{glass}. α {alpha}, β {posterior.beta:,.0f}; {ending} at iteration {stains.iterations}, "
        f"±{np.sqrt(posterior.concentration_variance.max()):.3f} OD."
    )
