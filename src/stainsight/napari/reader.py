"""Opening slides and annotation files as layers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np
import shapely

from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.image import Slide
from stainsight.io.annotation_files import read_annotations
from stainsight.io.formats import ANNOTATION_SUFFIXES
from stainsight.io.slide_files import load_image
from stainsight.napari import METADATA
from stainsight.napari.source import Source, is_colour, own_metadata
from stainsight.napari.unreadable import striped_where_corrupt

LayerData = tuple[Any, dict[str, Any], str]
_CLASS_COLOURS = ("#00f078", "#ffe100", "#0060ff", "#ff8000", "#00e0ff", "#ffffff")


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """XML, JSON and zip files are claimed only if they hold annotations."""
    if not isinstance(path, str):
        return None
    suffix = Path(path).suffix.lower()
    if suffix not in ANNOTATION_SUFFIXES:
        return image_layers
    if suffix in (".xml", ".json", ".zip"):
        try:
            read_annotations(path)
        except StainsightError:
            return None
    return annotation_layers


def image_layers(path: str | Path) -> list[LayerData]:
    """A field, or a lazy multiscale slide. It stays in pixels, as masks and annotations are."""
    image, mpp = load_image(path)
    metadata: dict[str, Any] = {"mpp": mpp}
    data: Any = image
    if isinstance(image, Slide):
        metadata["slide"] = image
        levels = striped_where_corrupt(image.pyramid)
        data = levels if len(levels) > 1 else np.asarray(levels[0])
    style = {"name": Path(path).stem, "rgb": True, "contrast_limits": (0, 255)}
    return [(data, style | {"metadata": {METADATA: metadata}}, "image")]


def annotation_layers(path: str | Path) -> list[LayerData]:
    """Polygons with their holes and classes, laid over the topmost image."""
    annotations = read_annotations(path)
    style: dict[str, Any] = {"name": Path(path).stem, "ndim": 2}
    grid, viewer = Grid((1, 1)), napari.current_viewer()
    images = (
        [layer for layer in viewer.layers if is_colour(layer) and layer.ndim == 2] if viewer else []
    )
    if images:
        style |= Source(images[-1]).placement(grid)
        if slide := own_metadata(images[-1]).get("slide"):
            style["metadata"] = {METADATA: {"scan_origin": slide.grid.scan_origin}}
            grid = slide.grid.from_scan_origin() if annotations.from_scan_origin else grid
    paths, names = [], []
    for outline in annotations.outlines:
        for polygon in shapely.get_parts(shapely.orient_polygons(outline.geometry)):
            shell, *holes = (np.array(ring.coords) for ring in shapely.get_rings(polygon))
            rings = [shell, *(np.vstack([hole, shell[:1]]) for hole in holes)]
            paths.append(grid.from_image(np.vstack(rings) if holes else shell[:-1])[:, ::-1] - 0.5)
            names.append(outline.name)
    if paths:
        classes = annotations.classes
        colours = [_CLASS_COLOURS[classes.index(name) % len(_CLASS_COLOURS)] for name in names]
        style |= {"features": {"class": names}, "face_color": colours, "edge_color": colours}
    return [(paths, style | {"shape_type": "polygon", "opacity": 0.4}, "shapes")]
