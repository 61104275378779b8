"""The widgets in napari's menus: each panel alone, and the dock that holds them all."""

from napari import Viewer

from stainsight.napari.panels.base import Panel, Tabs
from stainsight.napari.panels.compare import ComparePanel
from stainsight.napari.panels.correct import CorrectPanel
from stainsight.napari.panels.header import Header
from stainsight.napari.panels.measure import MeasurePanel
from stainsight.napari.panels.project import ProjectPanel
from stainsight.napari.panels.rois import RoisPanel
from stainsight.napari.panels.stains import StainsPanel
from stainsight.napari.panels.sweep import SweepPanel
from stainsight.napari.panels.train import TrainPanel
from stainsight.napari.workbench import workbench

_PANELS: dict[str, type[Panel]] = {
    "Project": ProjectPanel,
    "Stains": StainsPanel,
    "RoIs": RoisPanel,
    "Correct": CorrectPanel,
    "Measure": MeasurePanel,
    "Compare": ComparePanel,
    "Sweep": SweepPanel,
    "Train": TrainPanel,
}


class Dock(Panel):
    """The choice of image, above one tab for each step."""

    TITLES = tuple(_PANELS)

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(workbench(napari_viewer))
        self.header = Header(self.bench)
        self.panels = {title: _PANELS[title](self.bench) for title in self.TITLES}
        self.tabs = Tabs(self.panels)
        self.add(self.header, self.tabs)
        self.native.setMinimumWidth(390)
        if "Project" in self.panels:
            self.panels["Project"].take_drops(self.native, lambda: self.open_tab("Project"))
            if self.bench.desk and not self.panels["Project"].study.project:
                self.open_tab("Stains")

    def open_tab(self, title: str) -> Panel:
        """Bring a step to the front, and return its panel."""
        self.tabs.pages.setCurrentIndex(self.TITLES.index(title))
        return self.panels[title]


class ReviewFolder(Dock):
    TITLES = ("Project", "RoIs", "Correct")


class SeparateStains(Dock):
    TITLES = ("Stains",)


class FindRois(Dock):
    TITLES = ("RoIs", "Correct", "Measure")


class CompareWithTruth(Dock):
    TITLES = ("Compare",)


class SweepParameters(Dock):
    TITLES = ("Sweep",)


class TrainModel(Dock):
    TITLES = ("Train",)
