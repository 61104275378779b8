"""The table of regions. It reads the measurements' arrays, so its cost does not grow with them."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QSizePolicy, QTableView

from stainsight.core.arrays import Array
from stainsight.evaluation.html_tables import readable
from stainsight.evaluation.measurements import Measurements

# For each column that is shown: its heading, and what it means. The unit is added where {} is.
_COLUMNS = {
    "label": ("#", "The region's id, which changes with edits."),
    "class": ("Class", "The region's class."),
    "area": ("{}²", "Area."),
    "diameter": ("Diam.", "Greatest diameter, in {}."),
    "depth": ("Depth", "Greatest depth below the surface line, in {}."),
    "clearance": ("Clear.", "Least distance to the margin line, in {}."),
    "edge_distance": ("Edge", "Least distance to the tissue's edge, in {}."),
    "perimeter": ("Perim.", "Perimeter, with that of any holes, in {}."),
    "score": ("Score", "Mean score, 0 to 1."),
    "hematoxylin": ("H", "Mean hematoxylin, in optical density."),
    "eosin": ("E", "Mean eosin, in optical density."),
    "DAB": ("DAB", "Mean DAB, in optical density."),
    "saliency": ("Sal.", "Mean saliency, 0 to 1."),
    "disorder": ("Dis.", "Mean disorder, 0 to 1."),
}
_WIDTHS = {"label": 32, "class": 72, "area": 68}
_USUAL_WIDTH = 56


class _Rows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.columns: dict[str, Array] = {"label": np.empty(0, int)}
        self.unit = "µm"
        self._order = ("label", Qt.SortOrder.AscendingOrder)

    def fill(self, columns: dict[str, Array]) -> None:
        name, direction = self._order
        order = np.argsort(columns.get(name, columns["label"]), kind="stable")
        order = order if direction == Qt.SortOrder.AscendingOrder else order[::-1]
        self.beginResetModel()
        self.columns = {name: values[order] for name, values in columns.items()}
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder) -> None:
        self._order = (list(self.columns)[column], order)
        self.fill(self.columns)

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.columns["label"])

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        return readable(list(self.columns.values())[index.column()][index.row()])

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> object:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        title, tooltip = (text.format(self.unit) for text in _COLUMNS[list(self.columns)[section]])
        return {Qt.ItemDataRole.DisplayRole: title, Qt.ItemDataRole.ToolTipRole: tooltip}.get(role)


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
        self.setMinimumHeight(110)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._measured: Measurements | None = None
        self.clicked.connect(lambda index: chosen(int(self.rows.columns["label"][index.row()])))

    def show_regions(self, measured: Measurements | None, current: int) -> None:
        """Fill the table, keeping its order, and select the row of the `current` region."""
        self.setVisible(measured is not None)
        if measured is not None and measured is not self._measured:
            self.rows.unit = "px" if measured.image["mpp_assumed"] else "µm"
            self.rows.fill(_shown_columns(measured))
            for index, name in enumerate(self.rows.columns):
                self.setColumnWidth(index, _WIDTHS.get(name, _USUAL_WIDTH))
        self._measured = measured
        self.clearSelection()
        for row in np.flatnonzero(self.rows.columns["label"] == current).tolist():
            self.selectRow(row)


def _shown_columns(measured: Measurements) -> dict[str, Array]:
    """In µm if the image has a scale, and in pixels if not. One class needs no column."""
    units = ("_px",) if measured.image["mpp_assumed"] else ("_um", "_um2")
    keys = {name + unit: name for name in _COLUMNS for unit in ("", *units)}
    if len(measured.classes) == 1:
        del keys["class"]
    return {name: measured.regions[key] for key, name in keys.items() if key in measured.regions}
