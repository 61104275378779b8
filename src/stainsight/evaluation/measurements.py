"""Measurements of each region and of the whole image, and why a region was chosen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.filters import tissue_sample
from stainsight.core.threads import kernel, map_threads

REGION_COLUMNS = (
    *("label", "area_px", "area_um2", "x", "y", "left", "top", "right", "bottom"),
    *("hematoxylin", "eosin", "saliency", "disorder", "score"),
)
AREA_COLUMNS = (
    *("regions", "tissue_area_px", "roi_area_px", "tissue_area_um2", "roi_area_um2"),
    *("roi_fraction", "mpp", "mpp_assumed"),
)


@dataclass(frozen=True)
class Measurements:
    """Lengths are full-resolution pixels, and areas in µm² are NaN if the scale was assumed."""

    regions: dict[str, Array]  # by `REGION_COLUMNS`
    image: dict[str, Any]  # by `AREA_COLUMNS`

    def rows(self) -> list[dict[str, Any]]:
        """One dictionary a region."""
        columns = [column.tolist() for column in self.regions.values()]
        return [dict(zip(self.regions, row, strict=True)) for row in zip(*columns, strict=True)]


def measure(found: Found, labels: Array | None = None) -> Measurements:
    """Measure the RoIs that were found, or corrected `labels` on the same grid."""
    labels, grid, maps = (
        found.labels if labels is None else np.asarray(labels),
        found.grid,
        found.maps,
    )
    if labels.shape != grid.shape or labels.dtype.kind not in "ui" or labels.min() < 0:
        raise StainsightError(f"The labels must be whole numbers from 0, of shape {grid.shape}.")
    runs = np.array(_runs(labels)[1:], np.int64).reshape(-1, 4)
    ids, region = np.unique(runs[:, 0], return_inverse=True)
    _, y, start, stop = runs.T

    def total(values: Array) -> Array:
        return np.bincount(region, values, len(ids))

    def extreme(pick: np.ufunc, values: Array, initial: float) -> Array:
        result = np.full(len(ids), initial)
        pick.at(result, region, values.astype(float))
        return result

    count = total(stop - start)
    centre = np.column_stack([total((stop**2 - start**2) / 2), total((stop - start) * (y + 0.5))])
    low = np.column_stack([extreme(np.minimum, side, np.inf) for side in (start, y)])
    high = np.column_stack([extreme(np.maximum, side, 0.0) for side in (stop, y + 1)])
    places = np.hstack([grid.to_image(xy) for xy in (centre / count[:, None], low, high)])

    means = map_threads(
        lambda plane: total(_run_sums(runs, np.asarray(plane, np.float32), *grid.shape)) / count,
        [*found.stain_planes, maps.saliency, maps.disorder, found.working_score],
    )
    um2 = np.nan if grid.mpp_assumed else grid.mpp**2
    columns = [ids, count * grid.pixel_area, count * um2, *places.T, *means]
    # A lumen inside a region counts as tissue, so that the fraction never passes 1.
    tissue, roi = int(np.count_nonzero(found.tissue | (labels > 0))), float(count.sum())
    areas = [tissue * grid.pixel_area, roi * grid.pixel_area, tissue * um2, roi * um2]
    scale = [grid.mpp / grid.pixel_area**0.5, grid.mpp_assumed]
    summary = [len(ids), *areas, roi / tissue if tissue else np.nan, *scale]
    return Measurements(
        dict(zip(REGION_COLUMNS, columns, strict=True)),
        dict(zip(AREA_COLUMNS, summary, strict=True)),
    )


def explain(found: Found, region: Array) -> str:
    """Why the pixels of a boolean `region` are RoI, in a sentence or two."""
    row = measure(found, region.astype(np.uint8)).rows()[0]
    maps, threshold = found.maps, found.params.threshold
    ratios = []
    for name in ("hematoxylin", "saliency", "disorder"):
        usual = float(tissue_sample(getattr(maps, name), maps.tissue).mean(dtype=float))
        ratios.append(f"{name} {row[name] / max(usual, 1e-3):.1f}×")
    added = 1 - np.count_nonzero(region & found.mask) / np.count_nonzero(region)
    return (
        f"{found.basis.capitalize()} scored it {row['score']:.2f}, against a threshold of "
        f"{threshold:.2f}. Relative to the tissue: {', '.join(ratios)}."
        + (f" You added {added:.0%} of it." if added >= 0.005 else "")
    )


@kernel
def _runs(labels: Array) -> list[tuple[int, int, int, int]]:
    """After a first dummy, the (id, row, start, stop) of each run of one id along a row."""
    runs = [(0, 0, 0, 0)]
    for y in range(labels.shape[0]):
        row, start = labels[y], 0
        for x in range(1, len(row) + 1):
            if x == len(row) or row[x] != row[x - 1]:
                if row[x - 1]:
                    runs.append((row[x - 1] * 1, y, start, x))
                start = x
    return runs


@kernel
def _run_sums(runs: Array, plane: Array, height: int, width: int) -> Array:
    """The sum along each run of a map that may be coarser than the labels."""
    sums = np.zeros(len(runs))
    scale = plane.shape[1] / width
    for i in range(len(runs)):
        row = plane[(2 * runs[i, 1] + 1) * plane.shape[0] // (2 * height)]
        start, stop = runs[i, 2] * scale, runs[i, 3] * scale
        first, last = int(start), min(int(stop), len(row) - 1)
        total = row[last] * (stop - last) - row[first] * (start - first)
        for x in range(first, last):
            total += row[x]
        sums[i] = total / scale
    return sums
