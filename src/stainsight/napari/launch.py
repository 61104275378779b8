"""`stainsight view` and `stainsight demo`: napari with the dock open."""

from pathlib import Path
from typing import Any

import napari
from napari import Viewer

from stainsight.analysis.settings import RoiParams
from stainsight.core.errors import StainsightError
from stainsight.io.decoders.ome_zarr import is_zarr
from stainsight.napari import sample_layers
from stainsight.napari.jobs import tell
from stainsight.napari.reader import LayerData, image_layers
from stainsight.napari.widgets import Dock
from stainsight.napari.workbench import workbench
from stainsight.project.project import Project, open_project, project_of, usual_results_folder
from stainsight.recognition.model import load_model

PLUGIN = "napari-stainsight"


def open_viewer(
    path: Path | None = None, viewer: Viewer | None = None, **options: Any
) -> tuple[Viewer, Dock]:
    """The viewer and its dock: on a file, on a folder as a project, or on the skin sample.

    `options` are those of `stainsight view`, for a folder. Bad input opens no window.
    """
    if path and path.is_dir() and not is_zarr(path):
        project, passed_over = _project(path, **options)
        viewer, dock = _docked(viewer, [])
        dock.open_tab("Project").study.open(project, passed_over)
        return viewer, dock
    if any(options.values()):
        raise StainsightError("These options are for a folder. For one image, use the dock.")
    viewer, dock = _docked(viewer, image_layers(path) if path else sample_layers.skin())
    if path is None:
        dock.open_tab("RoIs")
        desk = workbench(viewer).current()
        desk.case.params = RoiParams(prior="attention")  # the sample is benign; the next may not be
        desk.find()
    return viewer, dock


def open_demo(viewer: Viewer | None = None) -> tuple[Viewer, Dock]:
    """The viewer and its dock, with the first click on the synthetic carcinoma."""
    viewer, dock = _docked(viewer, sample_layers.carcinoma())
    dock.open_tab("RoIs")
    workbench(viewer).current().find()
    tell("This field is synthetic, and the network's training included fields like it.")
    return viewer, dock


def run_viewer(viewer: Viewer) -> None:
    """Bring the viewer to the front, and wait until it is closed."""
    viewer.window.activate()
    napari.run()


def _docked(viewer: Viewer, layers: list[LayerData]) -> tuple[Viewer, Dock]:
    viewer = viewer or napari.Viewer(title="napari stainsight")
    for data, style, kind in layers:
        getattr(viewer, f"add_{kind}")(data, **style)
    return viewer, viewer.window.add_plugin_dock_widget(PLUGIN, "Workbench")[1]


def _project(
    folder: Path,
    output: Path | None = None,
    images: Path | None = None,
    model: Path | None = None,
    mpp: float | None = None,
) -> tuple[Project, list[str]]:
    if Project(folder).exists and (output or model or mpp):
        raise StainsightError(
            f"{folder} holds results already, so open it with no option. Its Project tab can then "
            "correct the scale, or run the cases again with another model."
        )
    if images is not None:
        return open_project(folder, images), []
    chosen = {"model": load_model(model) if model else None, "mpp": mpp}
    return project_of(folder, output or usual_results_folder(folder), **chosen)
