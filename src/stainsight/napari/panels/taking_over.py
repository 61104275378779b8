"""Making other outlines, from a layer or a file, the current image's own."""

from functools import partial

import numpy as np
from napari.layers import Layer

from stainsight.core.arrays import Array
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.layer_truth import layer_outlines
from stainsight.napari.panels.classes import ClassList
from stainsight.napari.panels.controls import Actions, Menu
from stainsight.napari.panels.dialogs import OUTLINE_FILES
from stainsight.napari.session import Session
from stainsight.project.outlines import Outlines, load_outlines
from stainsight.regions.choice import named_classes
from stainsight.regions.classes import translate


class TakeOver(Menu):
    """They take the place of the edits, so no run changes them and Undo takes them back."""

    def __init__(self, session: Session, classes: ClassList) -> None:
        tooltip = "Make a layer or a file the outlines of this image, to edit and measure."
        super().__init__("Take outlines from", tooltip, self._sources)
        self._session, self._classes, self._ask = session, classes, classes.ask

    def _sources(self) -> list[Actions]:
        session, image = self._session, self._session.current
        layers = session.images.owners.choices(session.viewer.layers, image.source) if image else []
        return [
            {name: partial(self._from_layer, layer) for name, layer in layers},
            {"A file…": self._from_file},
        ]

    def _from_layer(self, layer: Layer) -> None:
        image = self._session.require()
        self._take(
            image, layer_outlines(layer, image.source, self._session.viewer, image.case.grid)
        )
        layer.visible = False

    def _from_file(self) -> None:
        image = self._session.require()
        case = image.case
        if path := self._ask.file("Outlines to edit", OUTLINE_FILES):
            self._session.jobs.start(
                (case, "outlines"),
                lambda _: load_outlines(path, case.grid, case.file),
                partial(self._take, image),
                "Reading",
            )

    def _take(self, image: CaseLayers, outlines: Outlines) -> None:
        case, names = image.case, None
        if len(outlines.keys) > 1:
            listed = ", ".join(outlines.keys)
            question = "Keep the classes that you want. To rename one, write old=new."
            if not (text := self._ask.text("Classes", question, listed)):
                return
            names = None if text == listed else named_classes(text)
        grid, legend = case.grid, outlines.legend(names)

        def read(_: object) -> tuple[Array, Array | None, Array | None]:
            return outlines.marks(grid, names), outlines.searched(grid), outlines.ignored(grid)

        def lay(marks: Array, searched: Array | None, ignored: Array | None) -> None:
            # Outlines that name no class are of the one in hand.
            numbers = case.add_classes(legend) if outlines.keys else [self._session.hand.number]
            case.set_marks("edits", translate(marks, dict(enumerate(numbers, 1))))
            if ignored is not None:
                case.set_marks("tissue_edits", np.where(ignored, -1, case.tissue_edits))
            if searched is not None:
                case.search(searched, only=True)
            image.show("RoIs")

        def start() -> None:
            key = (case, "marks of outlines")
            self._session.jobs.start(key, read, lambda parts: lay(*parts), "Reading")

        if outlines.keys:
            self._classes.admit(legend, then=start)
        else:
            start()
