"""The Results tab: the measures, the comparison with truth, and every export."""

import math

from stainsight.core.arrays import Array
from stainsight.evaluation.html_tables import html_table
from stainsight.evaluation.measurements import Measurements
from stainsight.evaluation.scores import percent
from stainsight.evaluation.splitting import DEFAULT_NECK, split_necks
from stainsight.napari import hand
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.jobs import tell
from stainsight.napari.panels.compare import ComparePanel
from stainsight.napari.panels.controls import (
    Fold,
    Note,
    Table,
    button,
    chooser,
    offer,
    row,
    show,
    show_value,
    switch,
)
from stainsight.napari.panels.exports import Exports
from stainsight.napari.panels.panel import Panel
from stainsight.napari.panels.region_table import RegionTable
from stainsight.napari.panels.tools import ToolButtons
from stainsight.napari.session import Session
from stainsight.regions.classes import Legend

_NECKS = (0.3, 0.45, DEFAULT_NECK, 0.75, 0.9)
_STRAIGHT = "Hold Shift for a straight line."


class ResultsPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.remark, self.summary = Note(), Table()
        self.table = RegionTable(lambda region: session.require().review.select(region, jump=True))
        self.compare = ComparePanel(session)
        self.footer = self.exports = Exports(session)
        self.add(self.summary, self.remark, self.compare, self._lengths(), self.table)
        self.native.layout().setStretchFactor(self.table.parentWidget(), 100)

    def redraw(self) -> None:
        image = self.session.current
        if image is not None:
            image.analyse()
        measured = image.scoreboard.measurements if image else None
        self.summary.setText("" if measured is None else _summary(measured))
        self.remark.setText(_remark(image))
        show(self.remark, self.remark.text())
        self.table.show_regions(measured, image.review.region if image else 0)
        show_value(self.drawn, image is not None and image.ruler.shows_regions)
        for part in (self._tools, self.compare, self.exports):
            part.redraw()

    def _lengths(self) -> Fold:
        self._tools = tools = ToolButtons(self.session.hand)
        self.surface = tools.add(hand.SURFACE, "Surface", f"Drag along it, for depth. {_STRAIGHT}")
        self.margin = tools.add(hand.MARGIN, "Margin", f"Drag along it, for clearance. {_STRAIGHT}")
        self.clear_lines = button("Clear lines", "Remove both lines.", self._clear)
        self.drawn = switch(
            "Draw the lengths on the image", "Click a region to see its own.", self._draw_lengths
        )
        self.split = button(
            "Split at necks", "Part nests that touch. Undo joins them again.", self._split
        )
        self.neck = chooser("", "How narrow a neck must be, against the smaller nest's width.")
        offer(self.neck, [(f"under {share:.0%}", share) for share in _NECKS], DEFAULT_NECK)
        self.cut = tools.add(hand.CUT, "Cut", f"Drag across a region to part it. {_STRAIGHT}")
        return Fold(
            "Depth, clearance and touching nests",
            row(self.surface, self.margin, self.clear_lines),
            self.drawn,
            row(self.split, self.neck, self.cut),
        )

    def _clear(self) -> None:
        case = self.session.require().case
        case.surface = case.margin = None

    def _draw_lengths(self, drawn: bool) -> None:
        image = self.session.require()
        image.ruler.shows_regions = drawn
        image.ruler.draw(image.scoreboard.measurements, image.review.region)

    def _split(self) -> None:
        case, neck = self.session.require().settled(), self.neck.value
        result = case.plan().result

        def work(_: object) -> tuple[Array, int]:
            found = result()
            marks = split_necks(found, neck)
            return marks, int(found.corrected(marks).labels.max()) - int(found.labels.max())

        def cut(outcome: tuple[Array, int]) -> None:
            marks, more = outcome
            case.stroke("edits", marks < 0, -1, shape=(marks.shape[0], marks.shape[1]))
            case.end_stroke()
            tell(f"Splitting added {more} to the count." if more else "No neck is that narrow.")

        self.session.jobs.start((case, "split"), work, cut, "Splitting")


def _remark(image: CaseLayers | None) -> str:
    """Say why a number is missing."""
    if image is None or image.case.proposal is None:
        return "Areas, counts and lengths come here, once Find RoIs has outlined an image."
    if (measured := image.scoreboard.measurements) is None:
        return (
            "Measuring…" if image.is_running or image.case.found else "Press Find RoIs to measure."
        )
    remarks = ["Type the scale above to have µm."] if measured.image["mpp_assumed"] else []
    if _lacks_a_tumour(image.case.legend):
        remarks.append("For depth and the ratio, say under Classes which class is the tumour.")
    return " ".join(remarks)


def _lacks_a_tumour(legend: Legend) -> bool:
    return bool(legend.with_role("stroma")) and not legend.with_role("tumour")


def _summary(measured: Measurements) -> str:
    image, in_pixels = measured.image, measured.image["mpp_assumed"]

    def area(pixels: float, square_microns: float) -> str:
        return f"{pixels:,.0f}" if in_pixels else f"{square_microns / 1e6:.4f}"

    rows: list[list[object]] = [["", "Regions", "px²" if in_pixels else "mm²", "%"]]
    for name, totals in measured.classes.items():
        cells = [
            totals["regions"],
            area(totals["area_px"], totals["area_um2"]),
            percent(totals["fraction"]),
        ]
        rows.append([name, *(["not taught", "", ""] if math.isnan(totals["regions"]) else cells)])
    rows.append(["All tissue", "", area(image["tissue_area_px"], image["tissue_area_um2"]), ""])
    figures: list[list[object]] = [
        [name.capitalize(), segment] for name, segment in measured.reported_lengths().items()
    ]
    if "tumour_stroma_ratio" in image:
        figures.append(["Tumour–stroma ratio", image["tumour_stroma_ratio"]])
        figures.append(["Stromal fraction (%)", percent(image["stromal_fraction"])])
    return html_table(rows) + (html_table(figures, headings=False) if figures else "")
