"""The list of a project's cases. Thumbnails and scores are made only for the rows in view."""

import math
import re
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from qtpy.QtCore import QAbstractListModel, QModelIndex, QPoint, QSize, Qt, QTimer
from qtpy.QtGui import QImage, QPaintEvent, QPixmap
from qtpy.QtWidgets import QListView

from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.napari.jobs import Jobs, plain
from stainsight.napari.panels.controls import LIST_STYLE
from stainsight.napari.study import Study, listed_share
from stainsight.project.listing import CaseSummary
from stainsight.project.project import Project

_LONGEST_NAME = 30
_SIGNS = {"reviewed": "✓ ", "flagged": "⚑ ", "failed": "✗ "}
_THUMBNAIL = 36
_KEPT_ROWS = 500
_ROLE = Qt.ItemDataRole


@dataclass(frozen=True)
class _Extras:
    """What a row shows beyond the case's record."""

    key: object
    picture: QPixmap | None
    dice: float | None


class CaseList(QListView):
    """It never takes the keys, which belong to the canvas."""

    def __init__(self, study: Study, jobs: Jobs) -> None:
        super().__init__()
        self._study, self._jobs, self._rows = study, jobs, _Rows()
        self._selected: str | None = None
        self.setModel(self._rows)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setIconSize(QSize(_THUMBNAIL, _THUMBNAIL))
        self.setUniformItemSizes(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAutoScroll(False)
        self.setMinimumHeight(4 * _THUMBNAIL)
        self.setStyleSheet(LIST_STYLE)
        self._soon = QTimer(self, singleShot=True, interval=60)
        self._soon.timeout.connect(self._fetch)
        self.clicked.connect(lambda index: study.go(self._rows.cases[index.row()].name))

    def redraw(self) -> None:
        """Show the study as it is now."""
        study, rows = self._study, self._rows
        rows.show(study.cases, (study.project, id(study.truths)))
        names = [case.name for case in study.cases]
        if study.selected in names:
            self.setCurrentIndex(place := rows.index(names.index(study.selected)))
            if study.selected != self._selected:
                self.scrollTo(place)
        self._selected = study.selected

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        self._soon.start()

    def _fetch(self) -> None:
        first, last = (self.indexAt(QPoint(4, y)).row() for y in (4, self.viewport().height() - 1))
        visible = self._rows.cases[max(first, 0) : last + 1 if last >= 0 else None]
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


class _Rows(QAbstractListModel):
    def __init__(self) -> None:
        super().__init__()
        self.cases: list[CaseSummary] = []
        self._context: object = None
        self._shared = 0  # how many letters are left out at the start of each name
        self._extras: OrderedDict[str, _Extras] = OrderedDict()

    def show(self, cases: list[CaseSummary], context: object) -> None:
        """Another `context` has other pictures and scores."""
        if (cases, context) == (self.cases, self._context):
            return
        self._shared = _shared_start([case.name for case in cases])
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

    def keep(self, name: str, key: object, rgb: Array | None, dice: float | None) -> None:
        self._extras[name] = _Extras(key, None if rgb is None else _pixmap(rgb), dice)
        self._extras.move_to_end(name)
        if len(self._extras) > _KEPT_ROWS:
            self._extras.popitem(last=False)
        self._announce()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.cases)

    def data(self, index: QModelIndex, role: int = _ROLE.DisplayRole) -> object:
        case = self.cases[index.row()]
        extras = self._extras.get(case.name)
        dice = extras.dice if extras else None
        if role == _ROLE.DisplayRole:
            name = f"…{case.name[self._shared :]}" if self._shared else case.name
            return f"{name}\n{_describe(case, dice, is_short=True)}"
        if role == _ROLE.DecorationRole:
            return extras.picture if extras and extras.picture else _pixmap(np.empty((0, 0, 3)))
        return _tooltip(case, dice) if role == _ROLE.ToolTipRole else None

    def _announce(self) -> None:
        if self.cases:
            self.dataChanged.emit(self.index(0), self.index(len(self.cases) - 1))


def _shared_start(names: list[str]) -> int:
    """Long names lose the words that they all begin with, so that what tells them apart is seen."""
    if len(names) < 2 or max(map(len, names)) <= _LONGEST_NAME:
        return 0
    first, last = min(names), max(names)
    starts = [word.start() for word in re.finditer(r"[^\W_]+", first)]
    shared = max((start for start in starts if last.startswith(first[:start])), default=0)
    return shared if shared > _LONGEST_NAME // 3 else 0


def _describe(case: CaseSummary, dice: float | None, *, is_short: bool = False) -> str:
    """A short line has room for a Dice score."""
    words = ["✎ begun" if case.begun else _SIGNS.get(case.status, "") + case.status]
    if (share := listed_share(case)) is not None:
        of_what = " RoI" if case.tumour_fraction is None else " tumour"
        words.append(f"{share:.0%}{'' if is_short and dice is not None else of_what}")
    words += [] if dice is None or math.isnan(dice) else [f"Dice {100 * dice:.0f}"]
    return " · ".join([*words, *case.note.splitlines()[:1]])


def _extras(project: Project, name: str) -> tuple[Array | None, float | None]:
    """Opening the case says what is wrong with its image or its truth, if anything is."""
    picture = dice = None
    with suppress(StainsightError):
        picture = project.thumbnail(name, _THUMBNAIL)
    with suppress(StainsightError):
        dice = None if (scores := project.score(name)) is None else scores.dice
    return picture, dice


def _pixmap(rgb: Array) -> QPixmap:
    """In the middle of a square, so that the names beside it line up."""
    square = np.zeros((_THUMBNAIL, _THUMBNAIL, 4), np.uint8)
    top, left = ((_THUMBNAIL - side) // 2 for side in rgb.shape[:2])
    window = square[top : top + rgb.shape[0], left : left + rgb.shape[1]]
    window[..., :3], window[..., 3] = rgb, 255
    image = QImage(square.data, _THUMBNAIL, _THUMBNAIL, QImage.Format.Format_RGBA8888)
    return QPixmap.fromImage(image.copy())


def _tooltip(case: CaseSummary, dice: float | None) -> str:
    lines = [case.name, _describe(case, dice)]
    lines += [] if case.doubt is None else [f"Doubt: {case.doubt:.0%}"]
    lines += [f"Changed: {case.changed_fraction:.1%} of the tissue"] * bool(case.changed_fraction)
    return plain("\n".join(line for line in lines if line))
