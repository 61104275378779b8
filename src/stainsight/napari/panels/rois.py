"""Find the RoIs, and list them."""

from napari.layers import Shapes

from stainsight.analysis.analysis import settings_for
from stainsight.analysis.settings import PARAMETERS, RoiParams, load_params, save_params
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, check_mpp
from stainsight.napari.desk import Desk
from stainsight.napari.jobs import tell_written
from stainsight.napari.layer_truth import shapes_as_annotations
from stainsight.napari.panels.base import Fold, Note, Panel, button, chooser, labelled, offer, row
from stainsight.napari.panels.forms import ParameterForm
from stainsight.napari.panels.region_table import RegionTable
from stainsight.napari.source import own_metadata
from stainsight.napari.viewport import AREA_PIXELS
from stainsight.napari.workbench import Workbench
from stainsight.recognition.model import load_model

_WHOLE, _IN_VIEW, _AS_BEFORE = "the whole image", "the part in view", "the same area as before"


class RoisPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.form = ParameterForm(
            self, [name for name in PARAMETERS if not name.startswith("stains.")]
        )
        self.run = button(
            "Find RoIs", "Add or update the RoI layer. Your edits stay.", self._find, main=True
        )
        self.area = chooser(
            "Search",
            "Where to look. The part in view leaves the other RoIs as they are, and a Shapes "
            "layer keeps the RoIs to what you drew.",
            self._choose_area,
        )
        self.load_model = button(
            "Load model…", "Find what a trained model knows.", self._load_model
        )
        self.drop_model = button("No model", "Go back to what is built in.", self._drop_model)
        self.totals, self.why = Note(lines=2), Note()
        self.measure = button(
            "Measure",
            "Analyse the image under the saved RoIs, which stay as they are.",
            lambda: bench.current().run(with_maps=True),
        )
        self.table = RegionTable(lambda region: bench.current().review.select(region))
        self.load = button("Load settings…", "Read a settings file.", self._load_settings)
        self.save = button(
            "Export settings…", "For `stainsight find --params`.", self._save_settings
        )
        self.reset = button(
            "Defaults", "Put every setting back.", lambda: bench.shared.use_params(RoiParams())
        )
        self.add(
            self.form.main,
            self.run,
            Fold(
                "Model and search area", row(self.load_model, self.drop_model), labelled(self.area)
            ),
            Fold("More settings", self.form.rest, row(self.load, self.save, self.reset)),
        )
        self.add(self.totals, self.measure, self.table, self.why)
        self.follow(bench.changed, self._redraw)
        self.follow(bench.measured, self._show_regions)
        self.follow(bench.reviewed, self._show_reason)

    def _redraw(self) -> None:
        desk = self.bench.desk
        shapes = [
            (layer.name, layer)
            for layer in self.bench.viewer.layers
            if isinstance(layer, Shapes) and "role" not in own_metadata(layer)
        ]
        options = [(_WHOLE, _WHOLE), (_IN_VIEW, _IN_VIEW), *shapes]
        chosen = _WHOLE
        if desk is not None and desk.follows_view:
            chosen = _IN_VIEW
        elif desk is not None and any(desk.area_layer is layer for _, layer in shapes):
            chosen = desk.area_layer
        elif desk is not None and desk.case.area is not None:
            chosen = _AS_BEFORE
            options.append((chosen, chosen))
        offer(self.area, options, chosen)
        self.drop_model.enabled = self.bench.model is not None

    def _show_regions(self) -> None:
        desk = self.bench.desk
        measured = desk.scoreboard.measurements if desk else None
        stored = desk is not None and desk.case.proposal is not None and desk.case.found is None
        self.measure.native.setVisible(stored)
        self.table.show_regions(measured, desk.review.region if desk else 0)
        if measured is None:
            self.totals.setText("These RoIs were saved, and have no table yet." if stored else "")
            return
        image = measured.image
        unit, scale, key = ("px²", 1, "px") if image["mpp_assumed"] else ("mm²", 1e-6, "um2")
        tissue, roi = (_number(image[f"{name}_area_{key}"] * scale) for name in ("tissue", "roi"))
        share = f" ({image['roi_fraction']:.1%})" if image["tissue_area_px"] else ""
        regions = f"{image['regions']} region{'' if image['regions'] == 1 else 's'}"
        self.totals.setText(f"Tissue {tissue} {unit}. RoI {roi} {unit}{share} in {regions}.")

    def _show_reason(self) -> None:
        desk = self.bench.desk
        self.why.setText(
            (desk and desk.review.explanation) or "Click a region to see why it was chosen."
        )
        self.table.mark_region(desk.review.region if desk else 0)

    def _choose_area(self) -> None:
        desk, area = self.bench.current(), self.area.value
        desk.follows_view = area == _IN_VIEW
        desk.area_layer = area if isinstance(area, Shapes) else None
        if area == _WHOLE:
            desk.case.search(None)

    def _find(self) -> None:
        desk = self.bench.current()
        if desk.area_layer is not None and desk.area_layer in self.bench.viewer.layers:
            self._search_shapes(desk)
        desk.find()

    def _search_shapes(self, desk: Desk) -> None:
        layer = desk.area_layer
        drawn = shapes_as_annotations(layer, desk.source, self.bench.viewer)
        if not drawn.outlines:
            raise StainsightError(f"{layer.name} has no shape with an area. Draw one first.")
        grid = Grid(desk.shape).at_most(AREA_PIXELS)
        desk.case.search(drawn.select(drawn.classes).marks(grid) > 0, only=True)

    def _load_model(self) -> None:
        if path := self.ask.file("Model", "*"):
            model = load_model(path)
            if self.ask.may_replace_model():
                self.bench.shared.use_params(settings_for(None, model))
                self.bench.shared.use_model(model, saved=True)

    def _drop_model(self) -> None:
        if self.ask.may_replace_model():
            self.bench.shared.use_model(None)

    def _load_settings(self) -> None:
        if path := self.ask.file("Settings", "*.json"):
            params, mpp = load_params(path)
            check_mpp(mpp)
            if mpp is not None:
                self.bench.current().case.mpp = mpp
            self.bench.shared.use_params(params)

    def _save_settings(self) -> None:
        desk = self.bench.current()
        case = desk.case
        if path := self.ask.new_file("Settings", ".json"):
            # The command reads a file's own scale for itself, but knows nothing of layers.
            from_file = not case.state.mpp_is_typed and desk.mpp_origin == "from the file"
            save_params(path, case.params, mpp=None if from_file else case.mpp, overwrite=True)
            tell_written(path)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
