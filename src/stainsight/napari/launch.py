"""`stainsight view` and `stainsight demo`: napari with the dock open."""

from pathlib import Path
from typing import Any

import napari
from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QDockWidget

from stainsight.analysis.settings import RoiParams
from stainsight.core.errors import StainsightError
from stainsight.io.decoders.ome_zarr import is_zarr
from stainsight.napari import sample_layers
from stainsight.napari.jobs import tell
from stainsight.napari.reader import LayerData, add_layers, image_layers
from stainsight.napari.workbench import Workbench
from stainsight.project.project import Project, open_project, project_of, usual_results_folder
from stainsight.recognition.model import load_model

PLUGIN = "napari-stainsight"
_WIDTH = 370  # what the widest of napari's layer controls need, so that the dock keeps still


def open_viewer(
    path: Path | None = None, viewer: Viewer | None = None, **options: Any
) -> tuple[Viewer, Workbench]:
    """Open the viewer and its workbench: on a file, on a folder as a project, or on the sample.

    `options` are those of `stainsight view`, for a folder. Bad input opens no window.
    """
    if path and path.is_dir() and not is_zarr(path):
        project, passed_over = _project(path, **options)
        viewer, workbench = _docked(viewer, [])
        workbench.session.study.open(project, passed_over)
        return viewer, workbench
    if any(options.values()):
        raise StainsightError("These options are for a folder. For one image, use the dock.")
    viewer, workbench = _docked(viewer, image_layers(path) if path else sample_layers.skin())
    if path is None:
        image = workbench.session.require()
        image.case.params = RoiParams(
            prior="attention"
        )  # the sample is benign; the next may not be
        image.find()
    return viewer, workbench


def open_demo(viewer: Viewer | None = None) -> tuple[Viewer, Workbench]:
    """Open them with the first click on the synthetic carcinoma."""
    viewer, workbench = _docked(viewer, sample_layers.carcinoma())
    workbench.session.require().find()
    tell("This field is synthetic, and the network's training included fields like it.")
    return viewer, workbench


def run_viewer(viewer: Viewer) -> None:
    """Bring the viewer to the front, and wait until it is closed."""
    viewer.window.activate()
    napari.run()


def _docked(viewer: Viewer, layers: list[LayerData]) -> tuple[Viewer, Workbench]:
    is_ours, viewer = viewer is None, viewer or napari.Viewer(title="napari stainsight")
    dock, workbench = viewer.window.add_plugin_dock_widget(PLUGIN, "Workbench")
    if is_ours:
        _make_room(dock)
    add_layers(viewer, layers)
    workbench.open_tab("Outline" if layers else "Cases")
    return viewer, workbench


def _make_room(workbench: QDockWidget) -> None:
    """In a window of our own, napari's panels go behind the workbench, so the tissue has room."""
    window = workbench.parentWidget()
    for panel in window.findChildren(QDockWidget):
        if window.dockWidgetArea(panel) == Qt.DockWidgetArea.LeftDockWidgetArea:
            window.tabifyDockWidget(workbench, panel)
    window.resizeDocks([workbench], [_WIDTH], Qt.Orientation.Horizontal)
    window.showMaximized()
    workbench.setWindowTitle("Workbench")
    QApplication.processEvents()  # so that the first image is fitted to the canvas as it will be
    workbench.raise_()


def _project(
    folder: Path,
    output: Path | None = None,
    images: Path | None = None,
    model: Path | None = None,
    mpp: float | None = None,
) -> tuple[Project, list[str]]:
    if Project(folder).exists and (output or model or mpp):
        raise StainsightError(
            f"{folder} holds results already, so open it with no option. Its Cases tab can then "
            "correct the scale, or run the cases again with another model."
        )
    if images is not None:
        return open_project(folder, images), []
    chosen = {"model": load_model(model) if model else None, "mpp": mpp}
    return project_of(folder, output or usual_results_folder(folder), **chosen)
