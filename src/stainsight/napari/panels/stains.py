"""How well the stains' colours fit the image, and the ways to set them."""

from functools import partial

import numpy as np
from napari.layers import Layer, Points, Shapes

from stainsight.analysis.settings import PARAMETERS
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.evaluation.figures import plot_density
from stainsight.io.qupath_stains import read_stains
from stainsight.napari.layer_truth import shapes_as_annotations
from stainsight.napari.looks import html_key
from stainsight.napari.panels.controls import (
    Actions,
    Fold,
    Menu,
    Note,
    Table,
    button,
    row,
    show,
    show_value,
    switch,
)
from stainsight.napari.panels.panel import Panel
from stainsight.napari.panels.plots import Plot
from stainsight.napari.panels.settings import Settings
from stainsight.napari.session import AUTOMATIC_VECTORS, Session
from stainsight.napari.source import own_metadata
from stainsight.stains.density import render
from stainsight.stains.params import StainParams
from stainsight.stains.result import Stains
from stainsight.workflows.picking import pick_vectors

_MAIN = ("stains.stains", "stains.reference", "stains.smoothing")
_PRIOR = ("alpha", "beta", "gamma")
_COLOURS = ("stains", "vectors", "background")
_BLANK_FIELD = "stains.blank_field"


class StainFit(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._drawn: Stains | None = None
        self.vectors = Table("Each stain's colour, as its red, green and blue density.")
        self.plot = Plot(
            session.viewer, "The image's colours. In a good fit the lines hug the cloud's edges."
        )
        self.add(self.vectors, self.plot)

    def redraw(self) -> None:
        stains = self.session.current.stains if self.session.current else None
        show(self, stains)
        if stains is not None and stains is not self._drawn:
            lines = [
                html_key(
                    {f"{name} {' '.join(f'{value:.2f}' for value in vector)}": _colour(vector)}
                )
                for name, vector in zip(stains.names, stains.vectors, strict=False)
            ]
            self.vectors.setText("<br>".join(lines))
        if stains is not self._drawn:
            self.plot.show_drawing((lambda axes, _: plot_density(stains, axes)) if stains else None)
        self._drawn = stains


class StainSettings(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        names = [name for name in PARAMETERS if name.startswith("stains.") and name != _BLANK_FIELD]
        self.main = Settings(session, _MAIN)
        self.rest = Settings(session, [name for name in names if name not in _MAIN])
        self.lock = switch(
            "The same colours for every image", "Amounts then compare across a study.", self._lock
        )
        self.colours = Menu("Colours", "Where the stains' colours come from.", self._colour_actions)
        self.light = Menu("Light", "Where the lamp's light comes from.", self._light_actions)
        self.normalise = Menu("Normalise", "Show this image in another's stains.", self._targets)
        self.paper = button("The paper's α, β and γ", "As Vega et al. published them.", self._paper)
        self.summary = Note()
        self.add(self.main, self.lock, row(self.colours, self.light, self.normalise))
        self.add(Fold("The solver", self.rest, self.paper, self.summary))

    def redraw(self) -> None:
        self.main.redraw()
        self.rest.redraw()
        show_value(self.lock, self.session.stains_are_locked)
        stains = self.session.current.stains if self.session.current else None
        self.summary.setText("" if stains is None else _describe(stains))

    def _colour_actions(self) -> list[Actions]:
        drawn = [
            layer
            for layer in self.session.viewer.layers
            if isinstance(layer, Points | Shapes) and "role" not in own_metadata(layer)
        ]
        picks = {
            f"Take {name} from {layer.name}": partial(self._pick, name, layer)
            for name in self.session.in_use.params.stains.names
            for layer in drawn
        }
        automatic = _changes(StainParams(), ("vectors", "background", *_PRIOR))
        others: Actions = {
            "Load QuPath's…": self._load_file,
            "Automatic": partial(self.session.change_params, automatic),
        }
        return [picks or {"Pick them on the image…": _explain_picking}, others]

    def _light_actions(self) -> list[Actions]:
        return [
            {
                "From a photograph of empty glass…": self._choose_blank_field,
                "From the image itself": partial(self.session.change_params, {_BLANK_FIELD: None}),
                "Show it": lambda: self.session.require().show("light"),
            }
        ]

    def _targets(self) -> list[Actions]:
        image = self.session.current
        others = [
            layer
            for layer in self.session.images.layers()
            if image and layer is not image.source.layer
        ]
        actions = {f"Like {layer.name}": partial(self._normalise, layer) for layer in others}
        return [actions or {"Open another image first": lambda: None}]

    def _lock(self, locked: bool) -> None:
        session = self.session
        session.announce()
        if not locked:
            session.change_params(AUTOMATIC_VECTORS)
            return
        case = session.require().case
        run = case.plan()
        session.jobs.start(
            (case, "lock"),
            lambda _: run.stains().locked(),
            lambda params: session.change_params(_changes(params, _COLOURS)),
            "Stains",
        )

    def _pick(self, name: str, layer: Layer) -> None:
        image = self.session.require()
        run, area = (
            image.case.plan(),
            shapes_as_annotations(layer, image.source, self.session.viewer),
        )

        def use(picked: StainParams) -> None:
            image.case.params = image.case.params.updated(_changes(picked, _COLOURS))
            image.show(name)

        self.session.jobs.start(
            (image.case, "pick"), lambda _: pick_vectors(run.stains(), {name: area}), use, "Picking"
        )

    def _paper(self) -> None:
        self.session.change_params(_changes(StainParams.paper(), ("method", "smoothing", *_PRIOR)))

    def _load_file(self) -> None:
        if path := self.ask.file("QuPath stains", "*.json *.txt"):
            self.session.change_params(_changes(read_stains(path), _COLOURS))

    def _choose_blank_field(self) -> None:
        if path := self.ask.file("A photograph of empty glass", "*"):
            self.session.change_params({_BLANK_FIELD: path})

    def _normalise(self, like: Layer) -> None:
        image, other = self.session.require(), self.session.images.of_layer(like).case.plan()

        def use(target: Stains) -> None:
            image.target = target
            image.results.remove("normalised")
            image.show("normalised")

        self.session.jobs.start(
            (image.case, "target"), lambda _: other.stains(), use, "Normalising"
        )


def _explain_picking() -> None:
    raise StainsightError("Mark a few well-stained places in a new Points layer, then come back.")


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
