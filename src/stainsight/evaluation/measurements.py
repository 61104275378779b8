"""Measurements of each region, of each class and of the whole image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.threads import map_threads
from stainsight.evaluation import distances
from stainsight.evaluation.distances import Line
from stainsight.evaluation.html_tables import html_table
from stainsight.regions.classes import Legend
from stainsight.regions.contours import Contours
from stainsight.regions.pixel_runs import Runs

AREA_COLUMNS = (
    *("regions", "tissue_area_px", "roi_area_px", "tissue_area_um2", "roi_area_um2"),
    *("roi_fraction", "mpp", "mpp_assumed"),
)
PLACE_COLUMNS = ("x", "y", "left", "top", "right", "bottom")
CLASS_FIGURES = ("regions", "area_px", "area_um2", "fraction")
RATIO_COLUMNS = ("tumour_stroma_ratio", "stromal_fraction")
LENGTH_COLUMNS = ("depth_px", "depth_um", "depth_is_minimum", "clearance_px", "clearance_um")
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
    is_minimum : bool
        Whether it ends at the edge of what was seen, so that the true length may be greater.
    """

    start: tuple[float, float]
    end: tuple[float, float]
    label: int
    length: float
    unit: str
    is_minimum: bool = False

    def __str__(self) -> str:
        return f"{'at least ' * self.is_minimum}{self.length:,.0f} {self.unit}"


@dataclass(frozen=True, eq=False)
class Measurements:
    """What `measure` gives. Figures in µm and µm² are NaN unless the scale is known.

    Attributes
    ----------
    regions : dict of str to (n,) array
        The columns of `.regions.csv`. Positions and `_px` columns are in full-resolution pixels.
    image : dict
        The image's row of `summary.csv`.
    classes : dict of str to dict
        For each class by name: its `regions`, `area_px`, `area_um2` and `fraction` of the tissue.
        All are NaN for a class that was neither looked for nor painted.
    segments : dict of str to (n, 2, 2) float
        For each length but the perimeter, the two ends (x, y) of the segment that was measured.
    depth, clearance : Segment or None
        The tumour's greatest depth below the surface, and its least clearance from the margin.
    """

    regions: dict[str, Array]
    image: dict[str, Any]
    classes: dict[str, dict[str, float]]
    segments: dict[str, Array]
    depth: Segment | None = None
    clearance: Segment | None = None

    def rows(self) -> list[dict[str, Any]]:
        """One dictionary a region."""
        columns = [column.tolist() for column in self.regions.values()]
        return [dict(zip(self.regions, row, strict=True)) for row in zip(*columns, strict=True)]

    def lengths_of(self, label: int) -> dict[str, Segment]:
        """The lengths that one region has, by name, each with the place where it was measured."""
        mpp = np.nan if self.image["mpp_assumed"] else self.image["mpp"]
        return {
            name: _segment(self.regions, name, ends, index, mpp)
            for index in np.flatnonzero(self.regions["label"] == label).tolist()
            for name, ends in self.segments.items()
            if not np.isnan(ends[index]).any()
        }

    def reported_lengths(self) -> dict[str, Segment]:
        """Those of the depth and the clearance that there are, by name."""
        both = {"depth": self.depth, "clearance": self.clearance}
        return {name: segment for name, segment in both.items() if segment is not None}

    def _repr_html_(self) -> str:
        columns = [column[:_ROWS_SHOWN].tolist() for column in self.regions.values()]
        more = self.image["regions"] - _ROWS_SHOWN
        return (
            html_table([list(self.image), list(self.image.values())])
            + html_table([list(self.regions), *zip(*columns, strict=True)])
            + (f"<p>and {more} more regions</p>" if more > 0 else "")
        )


def measure(
    found: Found,
    labels: Array | None = None,
    *,
    surface: Line | None = None,
    margin: Line | None = None,
) -> Measurements:
    """Measure each region, each class and the whole image.

    Parameters
    ----------
    found : Found
        For a corrected result, pass `found.corrected(edits)`.
    labels : (H, W) int, optional
        Regions to measure in place of those found. Each takes the class that most of it has.
    surface : (n, 2) float, optional
        A line along the surface, as x and y in full-resolution pixels. Depth is measured below it.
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
    tumours = runs.ids[np.isin(numbers, found.legend.reported or numbers)]
    segments, bounds = _segments(shapes, found, tumours, surface, margin)
    lengths = {name: distances.lengths(ends) for name, ends in segments.items()}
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
        if name in bounds:
            regions[f"{name}_is_minimum"] = bounds[name]

    image = _image_areas(found, labels, areas, micron)
    legend = found.legend
    measured = legend.only({*found.sought, *(legend.ids[k - 1] for k in set(numbers.tolist()))})
    figures = class_figures(regions, image, legend, measured)
    classes = {
        name: {key: figures[f"{key}[{name}]"] for key in CLASS_FIGURES} for name in legend.names
    }
    image |= {key: figures[key] for key in figures if len(legend) > 1 or key in LENGTH_COLUMNS}
    chosen = {
        name: _segment(regions, name, segments[name], index, micron)
        for name, index in _reported_regions(regions, measured).items()
        if index is not None
    }
    return Measurements(regions, image, classes, segments, **chosen)


def class_figures(
    regions: Mapping[str, Array], image: Mapping[str, Any], legend: Legend, measured: Legend
) -> dict[str, Any]:
    """Those of an image's figures that depend on its classes, from its table of regions.

    `measured` is the part of the legend that was looked for or painted. The rest is NaN.
    """
    micron = np.nan if image["mpp_assumed"] else image["mpp"]
    figures: dict[str, Any] = {}
    for name in legend.names:
        areas = regions["area_px"][regions["class"] == name]
        area = float(areas.sum())
        values = (len(areas), area, area * micron**2, _over(area, image["tissue_area_px"]))
        for key, value in zip(CLASS_FIGURES, values, strict=True):
            figures[f"{key}[{name}]"] = value if name in measured.names else np.nan
    if legend.with_role("tumour") and legend.with_role("stroma"):
        tumour, stroma = (
            sum(
                [
                    figures[f"area_px[{roi_class.name}]"]
                    for roi_class in measured
                    if roi_class.role == role
                ]
                or [np.nan]
            )
            for role in ("tumour", "stroma")
        )
        ratios = _over(tumour, stroma), _over(stroma, tumour + stroma)
        figures |= zip(RATIO_COLUMNS, ratios, strict=True)
    for name, index in _reported_regions(regions, measured).items():
        for column in (key for key in LENGTH_COLUMNS if key.startswith(name) and key in regions):
            figures[column] = np.nan if index is None else regions[column][index].item()
    return figures


def _reported_regions(regions: Mapping[str, Array], measured: Legend) -> dict[str, int | None]:
    """The rows of the tumour's deepest region, and of the one that is nearest to the margin."""
    tumour = np.isin(regions["class"], [measured.names[k - 1] for k in measured.reported])
    return {
        name: _least(np.where(tumour, sign * regions[f"{name}_px"], np.nan))
        for name, sign in (("depth", -1), ("clearance", 1))
        if f"{name}_px" in regions
    }


def _segment(regions: Mapping[str, Array], name: str, ends: Array, row: int, mpp: float) -> Segment:
    """One region's length, from the (n, 2, 2) ends of all. `mpp` is NaN if it is unknown."""
    (x0, y0), (x1, y1) = ends[row].tolist()
    scale, unit = (1.0, "px") if np.isnan(mpp) else (mpp, "µm")
    length, bounds = float(np.hypot(x1 - x0, y1 - y0)) * scale, regions.get(f"{name}_is_minimum")
    is_minimum = bounds is not None and bool(bounds[row])
    return Segment((x0, y0), (x1, y1), int(regions["label"][row]), length, unit, is_minimum)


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


def _checked_labels(found: Found, labels: Array | None) -> Array:
    if labels is None:
        return found.labels
    labels, shape = np.asarray(labels), found.grid.shape
    if labels.shape != shape or labels.dtype.kind not in "ui" or labels.min() < 0:
        raise StainsightError(f"The labels must be whole numbers from 0, of shape {shape}.")
    return labels


def _segments(
    shapes: distances.Shapes,
    found: Found,
    tumours: Array,
    surface: Line | None,
    margin: Line | None,
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each length's ends, and for those that can be lower bounds, which ones are."""
    tissue, bounds = found.maps.tissue, {}
    segments = {
        "diameter": shapes.contours.diameters(),
        "edge_distance": distances.to_tissue_edge(shapes, tissue),
    }
    if surface is not None:
        line = distances.as_line(surface, "surface")
        segments["depth"], bounds["depth"] = distances.depths(
            shapes, line, tissue, found.searched, tumours
        )
    if margin is not None:
        segments["clearance"] = distances.clearances(shapes, distances.as_line(margin, "margin"))
    return segments, bounds


def _image_areas(found: Found, labels: Array, areas: Array, micron: float) -> dict[str, Any]:
    grid = found.grid
    searched = found.tissue if found.searched is None else found.tissue & found.searched
    # A lumen inside a region counts as tissue, so that the fraction never passes 1.
    tissue = int(np.count_nonzero(searched | (labels > 0))) * grid.pixel_area
    roi = float(areas.sum())
    values = [len(areas), tissue, roi, tissue * micron**2, roi * micron**2, _over(roi, tissue)]
    values += [grid.mpp / grid.pixel_area**0.5, grid.mpp_assumed]
    image: dict[str, Any] = dict(zip(AREA_COLUMNS, values, strict=True))
    image["mpp_estimated"] = grid.mpp_assumed and grid.estimated_mpp is not None
    return image


def _least(values: Array) -> int | None:
    return None if np.isnan(values).all() else int(np.nanargmin(values))


def _over(part: float, whole: float) -> float:
    return part / whole if whole else np.nan
