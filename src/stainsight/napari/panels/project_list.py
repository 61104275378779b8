"""The list of a project's cases. Thumbnails and scores are made only for the rows in view."""

from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt, QTimer
from qtpy.QtGui import QImage, QPaintEvent, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.evaluation.scores import percent
from stainsight.napari.jobs import Jobs, plain
from stainsight.napari.study import Study, listed_share
from stainsight.project.listing import CaseSummary
from stainsight.project.project import Project

_COLUMNS = ("Case", "Status", "RoI %", "Dice", "Note")
_CASE, _STATUS, _SHARE, _DICE, _NOTE = range(len(_COLUMNS))
_WIDTHS = {_STATUS: 84, _SHARE: 70, _DICE: 42, _NOTE: 48}
_SIGNS = {"reviewed": "✓ ", "flagged": "⚑ ", "failed": "✗ "}
_THUMBNAIL = 34
_KEPT_ROWS = 500
_ROLE = Qt.ItemDataRole


@dataclass(frozen=True)
class _Extras:
    """What a row shows beyond the case's record."""

    key: object
    picture: QPixmap | None
    dice: str


class CaseList(QTableView):
    """It never takes the keys, which belong to the canvas."""

    def __init__(self, study: Study, jobs: Jobs) -> None:
        super().__init__()
        self._study, self._jobs, self._rows = study, jobs, _Rows()
        self._selected: str | None = None
        self.setModel(self._rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setIconSize(QSize(_THUMBNAIL, _THUMBNAIL))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setMinimumHeight(5 * _THUMBNAIL)
        self.setStyleSheet("QHeaderView::section { padding: 2px }")
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(_THUMBNAIL + 2)
        header = self.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        header.setHighlightSections(False)
        for column, width in _WIDTHS.items():
            header.setSectionResizeMode(column, QHeaderView.ResizeMode.Fixed)
            header.resizeSection(column, width)
        self._soon = QTimer(self, singleShot=True, interval=60)
        self._soon.timeout.connect(self._fetch)
        self.clicked.connect(lambda index: study.go(self._rows.cases[index.row()].name))

    def redraw(self) -> None:
        """Show the study as it is now."""
        study, rows = self._study, self._rows
        rows.show(study.cases, (study.project, id(study.truths)))
        self.setColumnHidden(_DICE, not study.truths)
        self.setColumnHidden(_NOTE, not any(case.note for case in study.cases))
        names = [case.name for case in study.cases]
        if study.selected in names:
            place = rows.index(names.index(study.selected), _CASE)
            self.setAutoScroll(False)
            self.selectRow(place.row())
            if study.selected != self._selected:
                self.scrollTo(place)
        self._selected = study.selected

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        self._soon.start()

    def _fetch(self) -> None:
        first, last = max(self.rowAt(0), 0), self.rowAt(self.viewport().height())
        visible = self._rows.cases[first : last + 1 if last >= 0 else None]
        wanted = {case.name: self._rows.key(case) for case in visible if self._rows.lacks(case)}
        if (project := self._study.project) is None or not wanted:
            return

        def work(progress: Progress) -> None:
            for name, key in wanted.items():
                progress(name, 0)
                self._jobs.post(partial(self._rows.keep, name, key, *_extras(project, name)))

        if not self._jobs.is_running((self._study, "thumbnails")):
            self._jobs.start((self._study, "thumbnails"), work, lambda _: self._look_again())

    def _look_again(self) -> None:
        with suppress(RuntimeError):  # the dock was closed meanwhile
            self.viewport().update()


class _Rows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.cases: list[CaseSummary] = []
        self._context: object = None
        self._extras: OrderedDict[str, _Extras] = OrderedDict()

    def show(self, cases: list[CaseSummary], context: object) -> None:
        """Another `context` has other pictures and scores."""
        if (cases, context) == (self.cases, self._context):
            return
        if len(cases) == len(self.cases):
            self.cases, self._context = cases, context
            self._announce()
        else:
            self.beginResetModel()
            self.cases, self._context = cases, context
            self.endResetModel()

    def key(self, case: CaseSummary) -> object:
        return self._context, case.version

    def lacks(self, case: CaseSummary) -> bool:
        return case.name not in self._extras or self._extras[case.name].key != self.key(case)

    def keep(self, name: str, key: object, rgb: Array | None, dice: str) -> None:
        self._extras[name] = _Extras(key, None if rgb is None else _pixmap(rgb), dice)
        self._extras.move_to_end(name)
        if len(self._extras) > _KEPT_ROWS:
            self._extras.popitem(last=False)
        self._announce()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.cases)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(_COLUMNS)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _ROLE.DisplayRole
    ) -> object:
        if orientation != Qt.Orientation.Horizontal or role != _ROLE.DisplayRole:
            return None
        is_tumour = section == _SHARE and any(c.tumour_fraction is not None for c in self.cases)
        return "Tumour %" if is_tumour else _COLUMNS[section]

    def data(self, index: QModelIndex, role: int = _ROLE.DisplayRole) -> object:
        case, column = self.cases[index.row()], index.column()
        extras = self._extras.get(case.name)
        if role == _ROLE.DisplayRole:
            share = "" if (fraction := listed_share(case)) is None else percent(fraction)
            status = _SIGNS.get(case.status, "") + case.status
            return (case.name, status, share, extras.dice if extras else "", case.note)[column]
        if role == _ROLE.DecorationRole and column == _CASE:
            return extras.picture if extras else None
        if role == _ROLE.TextAlignmentRole and column in (_SHARE, _DICE):
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        return _tooltip(case) if role == _ROLE.ToolTipRole else None

    def _announce(self) -> None:
        if not self.cases:
            return
        self.headerDataChanged.emit(Qt.Orientation.Horizontal, _SHARE, _SHARE)
        self.dataChanged.emit(self.index(0, 0), self.index(len(self.cases) - 1, _NOTE))


def _extras(project: Project, name: str) -> tuple[Array | None, str]:
    """Opening the case says what is wrong with its image or its truth, if anything is."""
    picture, dice = None, ""
    with suppress(StainsightError):
        picture = project.thumbnail(name, _THUMBNAIL)
    with suppress(StainsightError):
        dice = "" if (scores := project.score(name)) is None else percent(scores.dice)
    return picture, dice


def _pixmap(rgb: Array) -> QPixmap:
    """In the middle of a square, so that the names beside it line up."""
    square = np.zeros((_THUMBNAIL, _THUMBNAIL, 4), np.uint8)
    top, left = ((_THUMBNAIL - side) // 2 for side in rgb.shape[:2])
    window = square[top : top + rgb.shape[0], left : left + rgb.shape[1]]
    window[..., :3], window[..., 3] = rgb, 255
    image = QImage(square.data, _THUMBNAIL, _THUMBNAIL, QImage.Format.Format_RGBA8888)
    return QPixmap.fromImage(image.copy())


def _tooltip(case: CaseSummary) -> str:
    lines = [case.name, case.note]
    lines += [] if case.doubt is None else [f"Doubt: {case.doubt:.0%}"]
    lines += [f"Changed: {case.changed_fraction:.1%} of the tissue"] * bool(case.changed_fraction)
    return plain("\n".join(line for line in lines if line))
