"""The list of classes, and the changes that can be made to them."""

from collections.abc import Callable

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from stainsight.napari.keys import CLASS_KEYS
from stainsight.napari.panels.controls import LIST_STYLE, Actions, Menu, row
from stainsight.napari.panels.dialogs import OUTLINE_FILES
from stainsight.napari.panels.panel import Panel
from stainsight.napari.session import Session
from stainsight.napari.views import TISSUE_LEGEND
from stainsight.project.markup import LegendChange
from stainsight.project.outlines import load_outlines
from stainsight.project.project_case import ProjectCase
from stainsight.regions.classes import DEFAULT_NAME, Legend, RoiClass, Role, folded_name

_ROW_HEIGHT, _MOST_ROWS = 22, 5
_ROLES: dict[Role | None, str] = {"tumour": "Tumour", "stroma": "Stroma", None: "Neither"}


class ClassList(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._listed: tuple[RoiClass, ...] = ()
        self.list = QListWidget(toolTip="The class that the tools give. Its number is its key.")
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setStyleSheet(LIST_STYLE)
        self.list.currentRowChanged.connect(lambda place: session.hand.choose_class(place + 1))
        self.menu = Menu("Classes", "Add a class, or change the one that is chosen.", self._actions)
        self.menu.max_width = 84
        self.add(both := row(self.list, self.menu))
        both.native.layout().setAlignment(self.menu.native, Qt.AlignmentFlag.AlignTop)

    def redraw(self) -> None:
        legend = self.session.in_use.legend
        self.list.blockSignals(True)
        if legend.classes != self._listed:
            self._listed = legend.classes
            self.list.clear()
            for number, roi_class in enumerate(legend, 1):
                self.list.addItem(_item(number, roi_class))
            self.list.setFixedHeight(min(len(legend), _MOST_ROWS) * _ROW_HEIGHT + 4)
        self.list.setCurrentRow(self.session.hand.number - 1)
        self.list.blockSignals(False)

    def admit(self, classes: Legend, then: Callable[[], object] = lambda: None) -> None:
        """Add those of a file's classes that are new. It asks if one of them may be today's RoI."""
        present = self.session.require().case.legend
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

    def _actions(self) -> list[Actions]:
        legend = self.session.in_use.legend
        adding = {
            "Add a class…": self._add,
            "Add the built-in tissue classes": lambda: self.admit(TISSUE_LEGEND),
            "Add the classes of a file…": self._from_file,
        }
        changing = {"Rename…": self._rename, "Colour…": self._recolour, "Role…": self._set_role}
        removing = {"Merge…": self._merge, "Delete…": self._delete} if legend[1:] else {}
        return [
            adding,
            changing,
            removing | ({"Bring back…": self._restore} if legend.retired else {}),
        ]

    def _chosen(self) -> RoiClass:
        return self.session.require().case.legend.get(self.session.hand.number)

    def _take(self, name: str) -> None:
        if (legend := self.session.in_use.legend).named(name):
            self.session.hand.choose_class(legend.number(name))

    def _change(self, change: LegendChange, then: Callable[[], object] = lambda: None) -> None:
        if isinstance(case := self.session.require().case, ProjectCase):
            self.session.study.change_classes(change, then)
        else:
            case.change_legend(change)
            then()

    def _add(self) -> None:
        self.session.require()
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
        case, gone = self.session.require().case, self._chosen()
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
        case, gone = self.session.require().case, self._chosen()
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
        retired = self.session.require().case.legend.retired
        names = [roi_class.name for roi_class in retired]
        if (place := self.ask.option("Bring back", "The class to bring back:", names)) is not None:
            self._change(lambda legend: legend.restore(retired[place]))

    def _from_file(self) -> None:
        case = self.session.require().case
        if path := self.ask.file("Classes from a truth file", OUTLINE_FILES):
            self.session.jobs.start(
                (case, "classes"), lambda _: load_outlines(path).legend(), self.admit, "Reading"
            )


def _item(number: int, roi_class: RoiClass) -> QListWidgetItem:
    swatch, key = QPixmap(12, 12), f"{number}  " if number in CLASS_KEYS else ""
    swatch.fill(QColor(roi_class.colour))
    icon = QIcon(swatch)
    icon.addPixmap(swatch, QIcon.Mode.Selected)
    is_plain = roi_class.role in (None, folded_name(roi_class.name))
    item = QListWidgetItem(
        icon, key + roi_class.name + ("" if is_plain else f" ({roi_class.role})")
    )
    item.setSizeHint(QSize(0, _ROW_HEIGHT))
    return item
