"""`stainsight view`: napari with the dock open."""

from pathlib import Path
from typing import Any

import napari

from stainsight.napari import sample_layers
from stainsight.napari.reader import image_layers
from stainsight.napari.workbench import workbench

PLUGIN = "napari-stainsight"


def open_viewer(path: Path | None = None, viewer: Any = None) -> tuple[Any, Any]:
    """The viewer and its dock, on a file, or on the skin sample with its RoIs on their way."""
    layers = image_layers(path) if path else sample_layers.skin()  # bad input opens no window
    viewer = viewer or napari.Viewer(title="napari stainsight")
    for data, style, kind in layers:
        getattr(viewer, f"add_{kind}")(data, **style)
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, "Workbench")
    if path is None:
        dock.open_tab("RoIs")
        bench = workbench(viewer)
        bench.set_params({"prior": "attention"})  # the sample is benign
        bench.current().find()
    return viewer, dock


def run_viewer(path: Path | None) -> None:
    """Open the viewer and wait until it is closed."""
    viewer, _ = open_viewer(path)
    viewer.window.activate()
    napari.run()
