"""The numbers that go into a report: each class's area, depth and clearance, a count, a figure."""

import math

from magicgui import widgets
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.evaluation.html_tables import html_table
from stainsight.evaluation.measurements import Measurements
from stainsight.evaluation.scores import percent
from stainsight.evaluation.splitting import DEFAULT_NECK, split_necks
from stainsight.napari import brush
from stainsight.napari.desk import Desk
from stainsight.napari.jobs import tell, tell_written
from stainsight.napari.panels.base import (
    Panel,
    button,
    chooser,
    heading,
    offer,
    row,
    show_value,
    switch,
    tool_button,
)
from stainsight.napari.ruler import LineKind
from stainsight.napari.workbench import Workbench
from stainsight.workflows.exports import export_figure

_NECKS = (0.3, 0.45, DEFAULT_NECK, 0.75, 0.9)


class MeasurePanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._tools: dict[LineKind, widgets.PushButton] = {}
        self._add_lines()
        self._add_splitting()
        self.figure = button(
            "Export figure…",
            "The image with its outlines, a legend, a scale bar and your lines.",
            self._export_figure,
            main=True,
        )
        self.stages = switch("Of the stages", "Stains, maps and outlines side by side instead.")
        self.summary = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.add(heading("Report"), row(self.figure, self.stages), self.summary)
        self.follow(bench.measured, self._show_summary)
        self.follow(bench.changed, self._show_tool)
        self.follow(bench.tool_changed, self._show_tool)

    def _add_lines(self) -> None:
        self.surface = self._tool("surface", "Surface", "Drag along the surface, for the depth.")
        self.margin = self._tool("margin", "Margin", "Drag along the cut edge, for the clearance.")
        self.clear = button("Clear lines", "Remove both lines.", self._clear)
        self.drawn = switch(
            "Draw the measures on the image",
            "Click a region to see its own lengths.",
            lambda shown: self.bench.current().ruler.show(shown),
        )
        self.add(heading("Depth and clearance"), row(self.surface, self.margin, self.clear))
        self.add(self.drawn)

    def _add_splitting(self) -> None:
        self.split = button(
            "Split at necks", "Part nests that touch. Undo joins them again.", self._split
        )
        self.cut = self._tool("cut", "Cut", "Drag across a region to part it.")
        self.neck = chooser("", "How narrow a neck must be, against the smaller nest's width.")
        offer(self.neck, [(f"under {share:.0%}", share) for share in _NECKS], DEFAULT_NECK)
        self.add(heading("Count"), row(self.split, self.neck, self.cut))

    def _tool(self, kind: LineKind, text: str, tooltip: str) -> widgets.PushButton:
        def take() -> None:
            self._show_tool()  # Qt has already toggled the button
            desk = self._measured()
            wanted = None if desk.ruler.kind == kind else kind
            desk.take(brush.SELECT)
            desk.ruler.take(wanted)

        self._tools[kind] = tool_button(text, f"{tooltip} Hold Shift for a straight line.", take)
        return self._tools[kind]

    def _measured(self) -> Desk:
        """The current desk. Stored RoIs get the maps that measuring needs."""
        desk = self.bench.current()
        if desk.case.proposal is None:
            raise StainsightError("Find RoIs first.")
        desk.absorb()
        if desk.case.found is None:
            desk.run(with_maps=True)
        return desk

    def _clear(self) -> None:
        case = self.bench.current().case
        case.surface = case.margin = None

    def _split(self) -> None:
        case, neck = self._measured().case, self.neck.value
        self.bench.current().check_current()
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

        self.bench.jobs.start((case, "split"), work, cut, "Splitting")

    def _export_figure(self) -> None:
        case, stages = self._measured().case, self.stages.value
        self.bench.current().check_current()
        if path := self.ask.new_file("Export figure", ".stages.png" if stages else ".figure.png"):
            result, surface, margin = case.plan().result, case.surface, case.margin
            self.bench.jobs.start(
                ("figure", path),
                lambda _: export_figure(
                    result(), path, stages=stages, surface=surface, margin=margin, overwrite=True
                ),
                lambda _: tell_written(path),
                "Drawing",
            )

    def _show_tool(self) -> None:
        desk = self.bench.desk
        for kind, control in self._tools.items():
            control.native.setChecked(desk is not None and desk.ruler.kind == kind)
        show_value(self.drawn, desk is not None and desk.ruler.is_shown)

    def _show_summary(self) -> None:
        desk = self.bench.desk
        measured = desk.scoreboard.measurements if desk else None
        self.summary.setText("" if measured is None else _summary(measured))


def _summary(measured: Measurements) -> str:
    image = measured.image
    rows: list[list[object]] = [["Class", "Regions", "px²" if image["mpp_assumed"] else "mm²", "%"]]
    for name, totals in measured.classes.items():
        area = totals["area_px"] if image["mpp_assumed"] else f"{totals['area_um2'] / 1e6:.4g}"
        cells = [totals["regions"], area, percent(totals["fraction"])]
        rows.append([name, *(["not taught", "", ""] if math.isnan(totals["regions"]) else cells)])
    figures: list[list[object]] = [
        [name.capitalize(), segment] for name, segment in measured.reported_lengths().items()
    ]
    if "tumour_stroma_ratio" in image:
        figures.append(["Tumour–stroma ratio", image["tumour_stroma_ratio"]])
        figures.append(["Stromal fraction (%)", percent(image["stromal_fraction"])])
    return html_table(rows) + (html_table([["", ""], *figures]) if figures else "")
