"""The list of classes. While there is only one, it stays folded away."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from stainsight.core.errors import StainsightError
from stainsight.napari.jobs import guarded
from stainsight.napari.panels.base import Fold, Panel, button, column, row
from stainsight.napari.panels.dialogs import OUTLINE_FILES
from stainsight.napari.study import study
from stainsight.napari.views import TISSUE_LEGEND
from stainsight.napari.workbench import Workbench
from stainsight.project.markup import LegendChange
from stainsight.project.outlines import load_outlines
from stainsight.project.project_case import ProjectCase
from stainsight.regions.classes import DEFAULT_NAME, Legend, RoiClass, Role, folded_name

_NUMBER_KEYS = 9
_ROLES: dict[Role | None, str] = {"tumour": "Tumour", "stroma": "Stroma", None: "Neither"}


class ClassList(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.margins = (0, 0, 0, 0)
        self._listed: tuple[RoiClass, ...] = ()
        self.list = QListWidget(toolTip="The class that you paint and hint. Its number picks it.")
        self.list.setFixedHeight(108)
        self.list.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.list.setStyleSheet("QListWidget::item { padding: 0; margin: 0; min-height: 0 }")
        self.list.currentRowChanged.connect(guarded(self._choose))
        self.new = button("Add…", "Add a class.", self._add)
        self.rename = button("Rename…", "Rename this class, everywhere.", self._rename)
        self.recolour = button("Colour…", "Give this class another colour.", self._recolour)
        self.role = button("Role…", "Whether it is the tumour or the stroma.", self._set_role)
        self.merge = button("Merge…", "Make this class part of another.", self._merge)
        self.delete = button("Delete", "Delete this class, everywhere.", self._delete)
        self.restore = button("Bring back…", "Take back a merge or a deletion.", self._restore)
        self.from_file = button("From a file…", "Add the classes of a truth file.", self._from_file)
        self.built_in = button(
            "Tissue classes", "Add the built-in tissue classes.", lambda: self.admit(TISSUE_LEGEND)
        )
        buttons = column(
            row(self.new, self.rename, self.recolour),
            row(self.role, self.merge, self.delete),
            row(self.built_in, self.from_file),
            self.restore,
        )
        self.fold = Fold("Classes", row(self.list, buttons))
        self.add(self.fold)
        self.follow(bench.changed, self._redraw)
        self.follow(bench.tool_changed, self._redraw)

    def admit(self, classes: Legend, then: Callable[[], object] = lambda: None) -> None:
        """Add those of a file's classes that are new. It asks if one of them may be today's RoI."""
        present = self.bench.current().case.legend
        widened, ids = present.admit(classes)
        new = [roi_class for roi_class in classes if ids[roi_class.id] not in present.ids]
        same = None
        if (
            new
            and DEFAULT_NAME in widened.names
            and present.get(DEFAULT_NAME).id not in ids.values()
        ):
            question = f"Is one of these the class that is now called {DEFAULT_NAME}?"
            options = ["None of them", *(roi_class.name for roi_class in new)]
            if (place := self.ask.option("Classes", question, options)) is None:
                return
            same = new[place - 1] if place else None

        def change(legend: Legend) -> Legend:
            if same is not None:
                legend = legend.change(DEFAULT_NAME, name=same.name, colour=same.colour)
            return legend.admit(classes)[0]

        self._change(change, then)

    def _redraw(self) -> None:
        desk = self.bench.desk
        legend = desk.case.legend if desk else self.bench.shared.legend
        self.list.blockSignals(True)
        if legend.classes != self._listed:
            if len(legend) > max(len(self._listed), 1):
                self.fold.expand()
            self._listed = legend.classes
            self.list.clear()
            for number, roi_class in enumerate(legend, 1):
                self.list.addItem(_item(number, roi_class))
        self.list.setCurrentRow(desk.brush.number - 1 if desk else 0)
        self.list.blockSignals(False)
        self.merge.enabled, self.restore.enabled = len(legend) > 1, bool(legend.retired)

    def _chosen(self) -> RoiClass:
        desk = self.bench.current()
        return desk.case.legend.get(desk.brush.number)

    def _choose(self) -> None:
        self.bench.current().brush.choose_class(self.list.currentRow() + 1)

    def _take(self, name: str) -> None:
        if (desk := self.bench.desk) is not None and desk.case.legend.named(name):
            desk.brush.choose_class(desk.case.legend.number(name))

    def _change(self, change: LegendChange, then: Callable[[], object] = lambda: None) -> None:
        if isinstance(case := self.bench.current().case, ProjectCase):
            study(self.bench).change_classes(change, then)
        else:
            case.change_legend(change)
            then()

    def _add(self) -> None:
        self.bench.current()
        if (name := self.ask.text("Add a class", "Its name:")) is not None:
            self._change(lambda legend: legend.add(name), lambda: self._take(name))

    def _rename(self) -> None:
        chosen = self._chosen()
        if name := self.ask.text("Rename", "Its new name:", chosen.name):
            self._change(lambda legend: legend.change(chosen, name=name))

    def _recolour(self) -> None:
        chosen = self._chosen()
        if colour := self.ask.colour(chosen.colour):
            self._change(lambda legend: legend.change(chosen, colour=colour))

    def _set_role(self) -> None:
        chosen = self._chosen()
        question = f"For depth and the tumour–stroma ratio, {chosen.name!r} counts as:"
        if (place := self.ask.option("Role", question, list(_ROLES.values()))) is not None:
            self._change(lambda legend: legend.change(chosen, role=list(_ROLES)[place]))

    def _merge(self) -> None:
        case, gone = self.bench.current().case, self._chosen()
        others = [roi_class for roi_class in case.legend if roi_class is not gone]
        names = [roi_class.name for roi_class in others]
        if (place := self.ask.option("Merge", f"Make {gone.name!r} part of:", names)) is None:
            return
        kept = others[place]
        if isinstance(case, ProjectCase):
            self._change(lambda legend: legend.merge(gone, kept), lambda: self._take(kept.name))
        else:  # so that Undo takes it back too
            case.merge_classes(gone, kept)
            self._take(kept.name)

    def _delete(self) -> None:
        case, gone = self.bench.current().case, self._chosen()
        rest = case.legend.delete(gone)
        where = "every case of the project" if isinstance(case, ProjectCase) else "every open image"
        question = f"Delete {gone.name!r} from {where}, and from the model? You can bring it back."
        if not self.ask.confirm(question):
            return
        if isinstance(case, ProjectCase):
            self._change(lambda legend: legend.delete(gone), lambda: self._take(rest.names[0]))
        else:
            case.remove_class(gone)
            self._take(rest.names[0])

    def _restore(self) -> None:
        if not (retired := self.bench.current().case.legend.retired):
            raise StainsightError("No class has been merged or deleted.")
        names = [roi_class.name for roi_class in retired]
        if (place := self.ask.option("Bring back", "The class to bring back:", names)) is not None:
            self._change(lambda legend: legend.restore(retired[place]))

    def _from_file(self) -> None:
        case = self.bench.current().case
        if path := self.ask.file("Classes from a truth file", OUTLINE_FILES):
            self.bench.jobs.start(
                (case, "classes"), lambda _: load_outlines(path).legend(), self.admit, "Reading"
            )


def _item(number: int, roi_class: RoiClass) -> QListWidgetItem:
    swatch, key = QPixmap(12, 12), f"{number}  " if number <= _NUMBER_KEYS else ""
    swatch.fill(QColor(roi_class.colour))
    icon = QIcon(swatch)
    icon.addPixmap(swatch, QIcon.Mode.Selected)
    is_plain = roi_class.role in (None, folded_name(roi_class.name))
    return QListWidgetItem(
        icon, key + roi_class.name + ("" if is_plain else f" ({roi_class.role})")
    )
