"""The list of classes. While there is only one, it stays folded away."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from stainsight.napari.jobs import guarded
from stainsight.napari.panels.base import Fold, Panel, button, column, row
from stainsight.napari.panels.dialogs import OUTLINE_FILES
from stainsight.napari.views import TISSUE_LEGEND
from stainsight.napari.workbench import Workbench
from stainsight.regions.renumbering import Legend
from stainsight.workflows.outlines import Outlines, load_outlines

_NUMBER_KEYS = 9


class ClassList(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.margins = (0, 0, 0, 0)
        self._listed: Legend = ()
        self.list = QListWidget(toolTip="The class that you paint and hint. Its number picks it.")
        self.list.setFixedHeight(84)
        self.list.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.list.setStyleSheet("QListWidget::item { padding: 0; margin: 0; min-height: 0 }")
        self.list.currentRowChanged.connect(guarded(self._choose))
        self.new = button("Add…", "Add a class.", self._add)
        self.rename = button("Rename…", "Rename this class, in the model too.", self._rename)
        self.recolour = button("Colour…", "Give this class another colour.", self._recolour)
        self.delete = button("Delete", "Delete this class. Undo brings it back.", self._delete)
        self.from_file = button("From a file…", "Add the classes of a truth file.", self._from_file)
        self.built_in = button("Tissue classes", "Add the built-in tissue classes.", self._built_in)
        buttons = column(
            row(self.new, self.rename),
            row(self.recolour, self.delete),
            row(self.built_in, self.from_file),
        )
        self.fold = Fold("Classes", row(self.list, buttons))
        self.add(self.fold)
        self.follow(bench.changed, self._redraw)
        self.follow(bench.tool_changed, self._redraw)

    def _redraw(self) -> None:
        desk = self.bench.desk
        legend = desk.case.legend if desk else self.bench.shared.legend
        self.list.blockSignals(True)
        if legend != self._listed:
            if len(legend) > max(len(self._listed), 1):
                self.fold.expand()
            self._listed = legend
            self.list.clear()
            for number, own in enumerate(legend, 1):
                swatch, key = QPixmap(12, 12), f"{number}  " if number <= _NUMBER_KEYS else ""
                swatch.fill(QColor(own.colour))
                icon = QIcon(swatch)
                icon.addPixmap(swatch, QIcon.Mode.Selected)
                self.list.addItem(QListWidgetItem(icon, key + own.name))
        self.list.setCurrentRow(desk.brush.number - 1 if desk else 0)
        self.list.blockSignals(False)

    def _choose(self) -> None:
        self.bench.current().brush.choose_class(self.list.currentRow() + 1)

    def _add(self) -> None:
        desk = self.bench.current()
        if (name := self.ask.text("Add a class", "Its name:")) is not None:
            desk.brush.choose_class(desk.case.add_class(name))

    def _rename(self) -> None:
        desk = self.bench.current()
        number = desk.brush.number
        if name := self.ask.text("Rename", "Its new name:", desk.case.classes[number - 1]):
            self.bench.shared.change_class(desk.case, number, name=name)

    def _recolour(self) -> None:
        desk = self.bench.current()
        number = desk.brush.number
        if colour := self.ask.colour(desk.case.legend[number - 1].colour):
            self.bench.shared.change_class(desk.case, number, colour=colour)

    def _delete(self) -> None:
        desk = self.bench.current()
        case, number = desk.case, desk.brush.number
        name = case.classes[number - 1]
        parts = ["your marks of it"] * case.is_marked(number)
        parts += ["what the model knows of it"] * bool(case.model and name in case.model.classes)
        question = f"Delete {name!r}, with {' and '.join(parts)}? Undo brings it back."
        if not parts or len(case.classes) == 1 or self.ask.confirm(question):
            case.remove_class(number)
            desk.brush.choose_class(1)

    def _built_in(self) -> None:
        self.bench.current().case.add_classes(TISSUE_LEGEND)

    def _from_file(self) -> None:
        case = self.bench.current().case

        def add(outlines: Outlines) -> None:
            case.add_classes(outlines.legend())

        if path := self.ask.file("Classes from a truth file", OUTLINE_FILES):
            self.bench.jobs.start((case, "classes"), lambda _: load_outlines(path), add, "Reading")
