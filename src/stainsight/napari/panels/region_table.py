"""The table of regions. It reads the measurements' arrays, so its cost does not grow with them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QHeaderView, QTableView

from stainsight.core.arrays import Array
from stainsight.evaluation.measurements import Measurements

_COLUMNS = {
    "label": ("#", "The region's id, which changes with edits."),
    "area": ("Area", "In µm² if the image has a scale, and in pixels if not."),
    "hematoxylin": ("H", "Mean hematoxylin, in optical density."),
    "eosin": ("E", "Mean eosin, in optical density."),
    "saliency": ("Sal.", "Mean saliency, 0 to 1."),
    "disorder": ("Dis.", "Mean disorder, 0 to 1."),
    "score": ("Score", "Mean score, 0 to 1."),
}


class _Rows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.values: Array = np.empty((0, len(_COLUMNS)))
        self.area_unit = "µm²"
        self._order = (0, Qt.SortOrder.AscendingOrder)

    def fill(self, values: Array) -> None:
        column, order = self._order
        sign = 1 if order == Qt.SortOrder.AscendingOrder else -1
        self.beginResetModel()
        self.values = values[np.argsort(sign * values[:, column], kind="stable")]
        self.endResetModel()

    def sort(self, column: int, order: Any) -> None:
        self._order = (column, order)
        self.fill(self.values)

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.values)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(_COLUMNS)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.values[index.row(), index.column()]
        return f"{value:,.0f}" if index.column() < 2 else f"{value:.2f}"

    def headerData(
        self, section: int, orientation: Any, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        title, tooltip = list(_COLUMNS.values())[section]
        shown = self.area_unit if title == "Area" else title
        return {Qt.ItemDataRole.DisplayRole: shown, Qt.ItemDataRole.ToolTipRole: tooltip}.get(role)


class RegionTable(QTableView):
    """Calls `chosen` with the id of a clicked row."""

    def __init__(self, chosen: Callable[[int], None]) -> None:
        super().__init__(sortingEnabled=True)
        self.rows = _Rows()
        self.setModel(self.rows)
        self.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setToolTip("Click a row to go to its region, or a heading to sort.")
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(22)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setSectionResizeMode(1, QHeaderView.ResizeMode.Fixed)
        self.setColumnWidth(1, 80)
        self.setFixedHeight(190)
        self.clicked.connect(lambda index: chosen(int(self.rows.values[index.row(), 0])))

    def show_regions(self, measured: Measurements | None, current: int) -> None:
        """Fill the table, keeping its order."""
        self.setVisible(measured is not None)
        if measured is not None:
            assumed = measured.image["mpp_assumed"]
            columns = measured.regions | {
                "eosin": measured.regions["DAB" if "DAB" in measured.regions else "eosin"],
                "area": measured.regions["area_px" if assumed else "area_um2"],
            }
            self.rows.area_unit = "px²" if assumed else "µm²"
            self.rows.fill(np.column_stack([columns[name] for name in _COLUMNS]))
            self.mark_region(current)

    def mark_region(self, region: int) -> None:
        """Select a region's row."""
        self.clearSelection()
        for row in np.flatnonzero(self.rows.values[:, 0] == region).tolist():
            self.selectRow(row)
