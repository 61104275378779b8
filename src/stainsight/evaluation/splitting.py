"""Parting nests that touch. A cut is marks of −1, so it is undone and saved like any edit."""

import cv2
import numpy as np
import shapely

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, resample_labels
from stainsight.evaluation.distances import Line, as_line
from stainsight.regions.pixel_runs import Runs

DEFAULT_NECK = 0.6
# In µm. A bulge narrower than three or four nuclei is no nest.
_NARROWEST_NEST = 30.0
# Necks are sought in pixels of about this many µm, and in a picture of at most this side.
_NECK_MPP, _LONGEST_SIDE = 1.5, 1024
# A cut leaves crumbs of this many pixels where it meets a ragged outline.
_CRUMB = 8


def split_necks(found: Found, neck: float = DEFAULT_NECK) -> Array:
    """Find the cuts that part touching nests at their narrow necks.

    Parameters
    ----------
    found : Found
    neck : float
        A neck is cut if it is narrower than this share of the smaller of the nests that it joins.

    Returns
    -------
    (H, W) int8
        Marks for `found.corrected` or `Case.edit`: −1 along each cut, which is a pixel wide.

    Raises
    ------
    StainsightError
        If `neck` is not between 0 and 1.
    """
    if not 0 < neck < 1:
        raise StainsightError(f"`neck` must lie between 0 and 1, not {neck}.")
    labels, marks = found.labels, np.zeros(found.grid.shape, np.int8)
    runs = Runs.of(labels)
    boxes = np.hstack(runs.boxes()).astype(int)
    large = runs.areas() * found.grid.mpp**2 > _NARROWEST_NEST**2
    for label, (left, top, right, bottom) in zip(runs.ids[large], boxes[large], strict=True):
        window = slice(top, bottom), slice(left, right)
        region = labels[window] == label
        nests = _nests(region, found.tissue[window], found.grid.mpp, neck)
        marks[window][_with_crumbs(region, _between(nests * region))] = -1
    return marks


def split_along(found: Found, line: Line) -> Array:
    """Cut the regions that a stroke crosses.

    Parameters
    ----------
    found : Found
    line : (n, 2) float
        The stroke, as x and y in full-resolution pixels.

    Returns
    -------
    (H, W) int8
        Marks for `found.corrected` or `Case.edit`: −1 where the stroke lies on a region.

    Raises
    ------
    StainsightError
        If the line has fewer than two points.
    """
    return stroke_cut(found.class_map, found.grid, line)


def stroke_cut(class_map: Array, grid: Grid, line: Line) -> Array:
    """Do as `split_along` does, for regions that have no maps."""
    stroke = shapely.LineString(grid.from_image(as_line(line, "stroke")))
    drawn = np.zeros(grid.shape, np.uint8)
    for part in shapely.get_parts(
        shapely.clip_by_rect(stroke, -1, -1, *np.add(grid.shape, 1)[::-1])
    ):
        # Regions join by sides only, so a line that steps diagonally still parts them.
        cv2.polylines(drawn, [np.floor(shapely.get_coordinates(part)).astype(np.int32)], False, 1)
    left, top, width, height = cv2.boundingRect(drawn)
    reach = 2 * _CRUMB  # so that the window's own edge makes no crumb beside the cut
    window = (
        slice(max(top - reach, 0), top + height + reach),
        slice(max(left - reach, 0), left + width + reach),
    )
    marks, regions = np.zeros(grid.shape, np.int8), class_map[window] > 0
    marks[window][_with_crumbs(regions, regions & (drawn[window] > 0))] = -1
    return marks


def _nests(region: Array, tissue: Array, mpp: float, neck: float) -> Array:
    """An id for each nest of a region, on all of its pixels."""
    from scipy import ndimage  # slow to import
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    factor = max(_NECK_MPP / mpp, max(region.shape) / _LONGEST_SIDE, 1)
    shape = tuple(max(round(side / factor), 1) for side in region.shape)
    solid = _with_lumens(resample_labels(region, shape), resample_labels(tissue, shape))
    framed = np.pad(solid, 1).view(np.uint8)
    radius = cv2.distanceTransform(framed, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    # Each peak is lowered to the width of a neck. One that no such neck cuts off is drowned.
    lowered = reconstruction(neck * radius, radius)
    wide = lowered / neck * 2 * mpp * factor >= _NARROWEST_NEST
    cores, count = ndimage.label(local_maxima(lowered) & wide, np.ones((3, 3)))
    if count < 2:
        return np.ones(region.shape, np.uint8)
    nests = watershed(-radius, cores, mask=solid, connectivity=2)
    # The full-size region overhangs the small one, so every pixel takes its nearest nest.
    nearest = ndimage.distance_transform_edt(
        nests == 0, return_distances=False, return_indices=True
    )
    return resample_labels(nests[tuple(nearest)], region.shape)


def _with_lumens(region: Array, tissue: Array) -> Array:
    """A gland's wall is no neck, so holes that are mostly glass are filled."""
    from scipy import ndimage

    holes, count = ndimage.label(ndimage.binary_fill_holes(region) & ~region)
    stained = np.bincount(holes.ravel(), tissue.ravel(), count + 1)
    is_lumen = stained < np.bincount(holes.ravel(), minlength=count + 1) / 2
    return region | (is_lumen[holes] & (holes > 0))


def _between(nests: Array) -> Array:
    """The pixels that have another nest to their right or below them."""
    cut = np.zeros(nests.shape, bool)
    cut[:-1] = (nests[:-1] != nests[1:]) & (nests[1:] > 0)
    cut[:, :-1] |= (nests[:, :-1] != nests[:, 1:]) & (nests[:, 1:] > 0)
    return cut & (nests > 0)


def _with_crumbs(region: Array, cut: Array) -> Array:
    """The cut, and the few pixels that it would leave as regions of their own."""
    if not cut.any():
        return cut
    _, parts, stats, _ = cv2.connectedComponentsWithStats(
        (region & ~cut).view(np.uint8), connectivity=4
    )
    beside = np.unique(parts[cv2.dilate(cut.view(np.uint8), None) > 0])
    crumbs = beside[(beside > 0) & (stats[beside, cv2.CC_STAT_AREA] <= _CRUMB)]
    return cut | np.isin(parts, crumbs)
