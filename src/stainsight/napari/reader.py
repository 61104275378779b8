"""Opening slides, masks and annotation files as layers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from napari import Viewer

from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.image import Slide
from stainsight.io.annotation_files import read_annotations
from stainsight.io.formats import ANNOTATION_SUFFIXES, has_suffix
from stainsight.io.masks import read_mask
from stainsight.io.orientation import fit_truth
from stainsight.io.slide_files import load_image, opened_scan, scan_numbers
from stainsight.napari import METADATA
from stainsight.napari.underlying import image_underneath, scan_origin
from stainsight.napari.unreadable import striped_where_corrupt
from stainsight.regions.classes import default_colour

LayerData = tuple[Any, dict[str, Any], str]
_OF_MANY_PROGRAMS = (".xml", ".json", ".json.gz", ".zip")


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """XML, JSON and zip files are claimed only if they hold annotations."""
    if not isinstance(path, str):
        return None
    if has_suffix(path, _OF_MANY_PROGRAMS):
        try:
            read_annotations(path)
        except StainsightError:
            return None
    return file_layers


def file_layers(path: str | Path) -> list[LayerData]:
    """Read an image, a slide, a mask or outlines."""
    return (annotation_layers if has_suffix(path, ANNOTATION_SUFFIXES) else image_layers)(path)


def add_layers(viewer: Viewer, layers: list[LayerData]) -> None:
    """Add what was read."""
    for data, style, kind in layers:
        getattr(viewer, f"add_{kind}")(data, **style)


def image_layers(path: str | Path) -> list[LayerData]:
    """A layer for each scan of a file."""
    return [scan_layer(path, scan) for scan in scan_numbers(path)]


def scan_layer(path: str | Path, scan: int | None) -> LayerData:
    """A field, a lazy multiscale slide or a mask. It stays in pixels, as annotations are."""
    name = Path(path).stem + (f".scan-{scan}" if scan else "")
    with opened_scan(path, scan) as header:
        if not header.colour and Path(path).is_file():
            return _grey_layer(path, name, Grid(header.shape))
    image, mpp = load_image(path, scan)
    metadata: dict[str, object] = {"mpp": mpp, "scan": scan, "path": str(path)}
    data: Any = image
    if isinstance(image, Slide):
        metadata["slide"] = image
        levels = striped_where_corrupt(image.pyramid)
        data = levels if len(levels) > 1 else np.asarray(levels[0])
    style = {"name": name, "rgb": True, "contrast_limits": (0, 255)}
    return data, style | {"metadata": {METADATA: metadata}}, "image"


def annotation_layers(path: str | Path) -> list[LayerData]:
    """Polygons with their holes, classes and colours, laid over the topmost image."""
    annotations = read_annotations(path)
    style: dict[str, object] = {"name": Path(path).stem, "ndim": 2}
    if image := image_underneath():
        annotations = fit_truth(annotations, image.path)
        style |= image.placement(Grid((1, 1)))
        top, left = scan_origin(image)
        style["metadata"] = {METADATA: {"scan_origin": (top, left)}}
        annotations = (
            annotations.shifted(left, top) if annotations.from_scan_origin else annotations
        )
    paths, names = [], []
    for outline in annotations.outlines:
        for polygon in shapely.get_parts(shapely.orient_polygons(outline.geometry)):
            shell, *holes = (np.array(ring.coords) for ring in shapely.get_rings(polygon))
            rings = [shell, *(np.vstack([hole, shell[:1]]) for hole in holes)]
            paths.append((np.vstack(rings) if holes else shell[:-1])[:, ::-1] - 0.5)
            names.append(outline.name)
    if paths:
        legend = annotations.colours
        if len(set(legend.values())) < len(annotations.classes):  # they would not be told apart
            legend = {name: default_colour(k) for k, name in enumerate(annotations.classes, 1)}
        colours = [legend[name] for name in names]
        style |= {"features": {"class": names}, "face_color": colours, "edge_color": colours}
    return [(paths, style | {"shape_type": "polygon", "opacity": 0.4}, "shapes")]


def _grey_layer(path: str | Path, name: str, whole: Grid) -> LayerData:
    """Whole numbers are labels. A slide-sized mask comes reduced, and is stretched to its size."""
    values = read_mask(path)
    grid = whole.resized(values.shape)
    style = {"name": name, "scale": grid.downsample, "translate": grid.affine[:2, 2]}
    style["metadata"] = {METADATA: {"path": str(path)}}
    return values, style, "image" if values.dtype.kind == "f" else "labels"
