"""Step two: find the RoIs, and list them."""

from typing import Any

import numpy as np
from napari.layers import Shapes

from stainsight.analysis.analysis import settings_for
from stainsight.analysis.settings import PARAMETERS, RoiParams, load_params, save_params
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, check_mpp
from stainsight.napari.layer_truth import shapes_as_annotations
from stainsight.napari.panels.base import Panel, button, chooser, folded, labelled, note, offer, row
from stainsight.napari.panels.forms import ParameterForm
from stainsight.napari.panels.region_table import RegionTable
from stainsight.napari.viewport import window_in_view
from stainsight.napari.workbench import Workbench
from stainsight.recognition.model import load_model

_WHOLE, _IN_VIEW = "the whole image", "the part in view"
_AREA_PIXELS = 4096


class RoisPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.form = ParameterForm(
            self, [name for name in PARAMETERS if not name.startswith("stains.")]
        )
        self.run = button(
            "Find RoIs", "Add or update the RoI layer. Your edits stay.", self._find, main=True
        )
        self.area = chooser("Search", "Where to look; a Shapes layer limits it to what you drew.")
        self.method = note()
        self.load_model = button(
            "Load model…", "Find what a trained model knows.", self._load_model
        )
        self.drop_model = button(
            "No model", "Go back to attention alone.", lambda: self._use_model(None)
        )
        self.totals, self.why = note(), note()
        self.table = RegionTable(lambda region: bench.current().review.select(region))
        self.load = button("Load settings…", "Read a settings file.", self._load_settings)
        self.save = button(
            "Export settings…", "For `stainsight find --params`.", self._save_settings
        )
        self.reset = button("Defaults", "Put every setting back.", self._reset)
        self.add(self.form.main, self.run, self.totals, self.table, self.why, self.method)
        self.add(
            folded(
                "Model and search area", row(self.load_model, self.drop_model), labelled(self.area)
            ),
            folded("More settings", self.form.rest, row(self.load, self.save, self.reset)),
        )
        self.follow(bench.changed, self._redraw)
        self.follow(bench.measured, self._show_regions)
        self.follow(bench.reviewed, self._show_reason)

    def _redraw(self) -> None:
        shapes = [(own.name, own) for own in self.bench.viewer.layers if isinstance(own, Shapes)]
        offer(self.area, [(_WHOLE, _WHOLE), (_IN_VIEW, _IN_VIEW), *shapes])
        model = self.bench.model
        self.drop_model.enabled = model is not None
        if model is None:
            self.method.setText("No model: the RoIs are the cellular regions that draw attention.")
        else:
            scale = f"at {model.mpp:.3g} µm/px" if model.mpp else "of unknown scale"
            self.method.setText(
                f"Model: {model.method}, from {len(model.info.trained_on)} images {scale}."
            )

    def _show_regions(self) -> None:
        desk = self.bench.desk
        measured = desk.scoreboard.measurements if desk else None
        self.table.show_regions(measured, desk.review.region if desk else 0)
        if measured is None:
            self.totals.setText("")
            return
        image = measured.image
        unit, scale, key = ("px²", 1, "px") if image["mpp_assumed"] else ("mm²", 1e-6, "um2")
        tissue, roi = (_number(image[f"{name}_area_{key}"] * scale) for name in ("tissue", "roi"))
        share = f" ({image['roi_fraction']:.1%})" if image["tissue_area_px"] else ""
        self.totals.setText(
            f"Tissue {tissue} {unit}. RoI {roi} {unit}{share} in {image['regions']} regions."
        )

    def _show_reason(self) -> None:
        desk = self.bench.desk
        self.why.setText(
            (desk and desk.review.explanation) or "Click a region to see why it was chosen."
        )
        self.table.mark_region(desk.review.region if desk else 0)

    def _find(self) -> None:
        desk = self.bench.current()
        desk.within = self._within(Grid(desk.shape).at_most(_AREA_PIXELS))
        desk.find()

    def _within(self, grid: Grid) -> Array | None:
        source, viewer, area = self.bench.current().source, self.bench.viewer, self.area.value
        if area == _WHOLE:
            return None
        if area == _IN_VIEW:
            within = np.zeros(grid.shape, bool)
            within[window_in_view(viewer, source, grid)] = True
            return within
        drawn = shapes_as_annotations(area, source, viewer)
        if not drawn.outlines:
            raise StainsightError(f"{area.name} has no shape with an area. Draw one first.")
        return drawn.select(drawn.classes).marks(grid) > 0

    def _load_model(self) -> None:
        if path := self.ask_open("Model", "*"):
            self._use_model(load_model(path))

    def _use_model(self, model: Any) -> None:
        bench = self.bench
        if model is not None:
            bench.adopt(settings_for(None, model), model, learning=bench.learning)
        bench.model = model
        bench.preview()

    def _load_settings(self) -> None:
        if path := self.ask_open("Settings", "*.json"):
            params, mpp = load_params(path)
            check_mpp(mpp)
            if mpp is not None:
                self.bench.current().manual_mpp = mpp
            self._adopt(params)

    def _reset(self) -> None:
        self._adopt(RoiParams())

    def _adopt(self, params: RoiParams) -> None:
        self.bench.adopt(params, self.bench.model, learning=self.bench.learning)
        self.bench.preview()

    def _save_settings(self) -> None:
        desk = self.bench.current()
        if path := self.ask_save("Settings", ".json"):
            # The command reads a file's own scale for itself, but knows nothing of layers.
            from_file = desk.manual_mpp is None and desk.mpp_origin == "from the file"
            save_params(path, desk.params, mpp=None if from_file else desk.mpp, overwrite=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
