"""Measurements of each region, of each class and of the whole image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.threads import map_threads
from stainsight.evaluation import distances
from stainsight.evaluation.markup import html_table
from stainsight.regions.classes import folded_name
from stainsight.regions.contours import Contours
from stainsight.regions.runs import Runs

AREA_COLUMNS = (
    *("regions", "tissue_area_px", "roi_area_px", "tissue_area_um2", "roi_area_um2"),
    *("roi_fraction", "mpp", "mpp_assumed"),
)
PLACE_COLUMNS = ("x", "y", "left", "top", "right", "bottom")
_TUMOUR = ("tumour", "tumor", "carcinoma", "cancer")
_STROMA = ("stroma",)
_ROWS_SHOWN = 10


@dataclass(frozen=True)
class Segment:
    """A measured length, and where it lies.

    Attributes
    ----------
    start, end : (float, float)
        x and y in full-resolution pixels. `start` is on the region.
    label : int
        The region's id.
    length : float
    unit : str
        "µm", or "px" if the scale is unknown.
    """

    start: tuple[float, float]
    end: tuple[float, float]
    label: int
    length: float
    unit: str

    def __str__(self) -> str:
        return f"{self.length:,.0f} {self.unit}"


@dataclass(frozen=True, eq=False)
class Measurements:
    """What `measure` gives. Figures in µm and µm² are NaN unless the scale is known.

    Attributes
    ----------
    regions : dict of str to (n,) array
        The columns of `.regions.csv`. Positions and `_px` columns are in full-resolution pixels.
    image : dict
        The image's row of `summary.csv`.
    segments : dict of str to (n, 2, 2) float
        For each length but the perimeter, the two ends (x, y) of the segment that was measured.
    depth, clearance : Segment or None
        The greatest depth below the surface, and the least clearance from the margin. With several
        classes they are the tumour's, or else the first class's.
    """

    regions: dict[str, Array]
    image: dict[str, Any]
    segments: dict[str, Array]
    depth: Segment | None = None
    clearance: Segment | None = None

    def rows(self) -> list[dict[str, Any]]:
        """One dictionary a region."""
        columns = [column.tolist() for column in self.regions.values()]
        return [dict(zip(self.regions, row, strict=True)) for row in zip(*columns, strict=True)]

    def _repr_html_(self) -> str:
        columns = [column[:_ROWS_SHOWN].tolist() for column in self.regions.values()]
        more = self.image["regions"] - _ROWS_SHOWN
        return (
            html_table([list(self.image), list(self.image.values())])
            + html_table([list(self.regions), *zip(*columns, strict=True)])
            + (f"<p>and {more} more regions</p>" if more > 0 else "")
        )


def measure(
    found: Found, labels: Array | None = None, *, surface: Any = None, margin: Any = None
) -> Measurements:
    """Measure each region, each class and the whole image.

    Parameters
    ----------
    found : Found
        For a corrected result, pass `found.corrected(edits)`.
    labels : (H, W) int, optional
        Regions to measure in place of those found. Each takes the class that most of it has.
    surface : (n, 2) float, optional
        A line along the surface, as x and y in full-resolution pixels. Depth is measured from it,
        on the side where the tissue and the regions lie.
    margin : (n, 2) float, optional
        A line along the cut margin. Clearance is measured to it.

    Returns
    -------
    Measurements

    Raises
    ------
    StainsightError
        If the labels are not on the result's grid, or a line has fewer than two points.
    """
    grid, labels = found.grid, _checked_labels(found, labels)
    shapes = distances.Shapes(labels, grid, Runs.of(labels), Contours.of(labels, grid))
    runs, micron = shapes.runs, grid.image_mpp or np.nan
    numbers = runs.commonest(found.class_map, len(found.classes))
    areas = runs.areas() * grid.pixel_area
    places = np.hstack([grid.to_image(xy) for xy in (runs.centres(), *runs.boxes())])
    segments = _segments(shapes, found.maps.tissue, surface, margin)
    lengths = {name: distances.lengths(own) for name, own in segments.items()}
    regions = {
        "label": runs.ids,
        "area_px": areas,
        "area_um2": areas * micron**2,
        **dict(zip(PLACE_COLUMNS, places.T, strict=True)),
        **_mean_maps(found, runs),
        "class": np.array(found.classes, object)[numbers - 1],
    }
    for name, pixels in ({"perimeter": shapes.contours.perimeters()} | lengths).items():
        regions |= {f"{name}_px": pixels, f"{name}_um": pixels * micron}

    image = _image_areas(found, labels, areas, numbers, micron)
    reported, chosen = numbers == (_class_called(found, _TUMOUR) or 1), {}
    for name, sign in (("depth", -1), ("clearance", 1)):
        if name in lengths:
            index = _least(np.where(reported, sign * lengths[name], np.nan))
            length = np.nan if index is None else float(lengths[name][index])
            image |= {f"{name}_px": length, f"{name}_um": length * micron}
            if index is not None:
                chosen[name] = segment(segments[name][index], int(runs.ids[index]), micron)
    return Measurements(regions, image, segments, **chosen)


def segment(ends: Array, label: int, mpp: float) -> Segment:
    """From (2, 2) ends. `mpp` is NaN if the scale is unknown."""
    (x0, y0), (x1, y1) = ends.tolist()
    scale, unit = (1.0, "px") if np.isnan(mpp) else (mpp, "µm")
    return Segment((x0, y0), (x1, y1), label, float(np.hypot(x1 - x0, y1 - y0)) * scale, unit)


def _mean_maps(found: Found, runs: Runs) -> dict[str, Array]:
    """Each region's mean of two stains, by their own names, and of saliency, disorder and score."""
    maps = found.maps
    planes = dict(zip(found.stains.names, found.stain_planes, strict=False))
    planes |= {
        "saliency": maps.saliency,
        "disorder": maps.shown_disorder,
        "score": found.working_score,
    }
    return dict(zip(planes, map_threads(runs.means, list(planes.values())), strict=True))


def _checked_labels(found: Found, labels: Any) -> Array:
    if labels is None:
        return found.labels
    labels, shape = np.asarray(labels), found.grid.shape
    if labels.shape != shape or labels.dtype.kind not in "ui" or labels.min() < 0:
        raise StainsightError(f"The labels must be whole numbers from 0, of shape {shape}.")
    return labels


def _segments(
    shapes: distances.Shapes, tissue: Array, surface: Any, margin: Any
) -> dict[str, Array]:
    segments = {
        "diameter": shapes.contours.diameters(),
        "edge_distance": distances.to_tissue_edge(shapes, tissue),
    }
    if surface is not None:
        segments["depth"] = distances.depths(shapes, distances.as_line(surface, "surface"), tissue)
    if margin is not None:
        segments["clearance"] = distances.clearances(shapes, distances.as_line(margin, "margin"))
    return segments


def _image_areas(
    found: Found, labels: Array, areas: Array, numbers: Array, micron: float
) -> dict[str, Any]:
    """`AREA_COLUMNS`, and with several classes each one's count, area and share."""
    grid = found.grid
    searched = found.tissue if found.searched is None else found.tissue & found.searched
    # A lumen inside a region counts as tissue, so that the fraction never passes 1.
    tissue = int(np.count_nonzero(searched | (labels > 0))) * grid.pixel_area
    roi = float(areas.sum())
    values = [len(areas), tissue, roi, tissue * micron**2, roi * micron**2, _over(roi, tissue)]
    values += [grid.mpp / grid.pixel_area**0.5, grid.mpp_assumed]
    image: dict[str, Any] = dict(zip(AREA_COLUMNS, values, strict=True))
    image["mpp_estimated"] = grid.mpp_assumed and grid.estimated_mpp is not None
    by_class = np.bincount(numbers, areas, len(found.classes) + 1).tolist()
    for number, name in enumerate(found.classes if len(found.classes) > 1 else (), 1):
        image |= {
            f"regions[{name}]": int(np.count_nonzero(numbers == number)),
            f"area_px[{name}]": float(by_class[number]),
            f"area_um2[{name}]": by_class[number] * micron**2,
            f"fraction[{name}]": _over(by_class[number], tissue),
        }
    if (tumour := _class_called(found, _TUMOUR)) and (stroma := _class_called(found, _STROMA)):
        image["tumour_stroma_ratio"] = _over(by_class[tumour], by_class[stroma])
        image["stromal_fraction"] = _over(by_class[stroma], by_class[tumour] + by_class[stroma])
    return image


def _class_called(found: Found, names: tuple[str, ...]) -> int:
    """The number of the first class with one of the names, or 0."""
    return next((k for k, own in enumerate(found.classes, 1) if folded_name(own) in names), 0)


def _least(values: Array) -> int | None:
    return None if np.isnan(values).all() else int(np.nanargmin(values))


def _over(part: float, whole: float) -> float:
    return part / whole if whole else np.nan
