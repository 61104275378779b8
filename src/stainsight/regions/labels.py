"""From a score to regions, and the user's edits on top of them."""

import cv2
import numpy as np

from stainsight.core.arrays import Array, as_hints, read_only
from stainsight.core.filters import find_root, small_parts
from stainsight.core.grid import resample, resample_labels
from stainsight.core.parameters import Params, setting
from stainsight.core.threads import kernel


class RegionParams(Params):
    """How the score becomes regions."""

    threshold: float = setting(
        0.5, "Threshold", "A pixel that scores above this is RoI.", main=True, ge=0, le=1
    )
    min_area: float = setting(
        200.0,
        "Smallest region",
        "Regions smaller than this are removed.",
        unit="µm²",
        main=True,
        ge=0,
        le=1e6,
    )
    fill_holes: float = setting(
        200.0, "Fill holes", "Holes smaller than this are filled in.", unit="µm²", ge=0, le=1e6
    )
    smoothing: float = setting(
        2.0,
        "Outline smoothing",
        "The score is blurred by this much before it is cut, which rounds the outlines.",
        unit="µm",
        main=True,
        ge=0,
        le=50,
    )


def region_mask(
    score: Array, barred: Array, mpp: float, params: RegionParams, shape: tuple[int, ...]
) -> Array:
    """The boolean RoI at `shape`, from a score with `mpp` µm pixels. `barred` is never filled."""
    raw = score > params.threshold
    mask = (raw | small_parts(~raw, params.fill_holes / mpp**2)) & ~barred
    mask &= ~small_parts(mask, params.min_area / mpp**2)
    if mask.shape == shape:
        return mask
    # Enlarging the signed margin, not the mask, keeps outlines smooth.
    margin = cv2.convertScaleAbs(score, alpha=500, beta=-500 * params.threshold).clip(12, 127)
    signed = np.where(mask, 128 + margin, 127 - margin)
    return resample(signed, shape) > 127


def tidy_classes(winner: Array, mpp: float, params: RegionParams, shape: tuple[int, ...]) -> Array:
    """Each pixel's uint8 class at `shape`. An island below `min_area` joins its neighbour."""
    labels = label_regions(winner)
    small = (np.bincount(labels.ravel()) < params.min_area / mpp**2).take(labels)
    if small.any() and not small.all():
        _, nearest = cv2.distanceTransformWithLabels(
            small.view(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        winner = winner[~small].take(nearest - 1)
    if winner.shape[1] >= shape[1]:
        return resample_labels(winner, shape)
    # Along a border the median is the majority, so this rounds off the steps of enlarging.
    enlarged = cv2.resize(winner, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.medianBlur(enlarged, 5)


def label_regions(class_map: Array) -> Array:
    """0, then one id a 4-connected region of one class, in the order of their first pixels.

    Any numbers serve as classes. The ids are uint16 unless there are too many.
    """
    classes = read_only(np.ascontiguousarray(class_map).view())
    classes = classes.view(np.uint8) if classes.dtype == bool else classes
    runs = _class_runs(classes)
    ids = _join_runs(runs, classes)
    labels = np.zeros(classes.shape, np.uint16 if ids.max(initial=0) < 2**16 else np.uint32)
    _paint_runs(runs, ids, labels)
    return labels


def apply_edits(labels: Array, edits: Array) -> Array:
    """Override a proposal with edits, without learning from them.

    Parameters
    ----------
    labels : (H, W) array
        The proposal, in which any non-zero value is RoI. For several classes use
        `Found.corrected`.
    edits : (H, W) array of int
        1 for RoI, −1 for not RoI and 0 for unmarked.

    Returns
    -------
    (H, W) array of uint16 or uint32
        0, then one id a connected region.

    Raises
    ------
    StainsightError
        If the edits have another shape or other values.
    """
    proposal = (np.asarray(labels) != 0).view(np.uint8)
    return label_regions(overridden(proposal, as_hints(edits, proposal.shape)))


def overridden(class_map: Array, marks: Array) -> Array:
    """A boolean mask or uint8 class map in which every marked pixel has its mark's class."""
    if class_map.dtype == bool:
        return (class_map | (marks > 0)) & (marks >= 0)
    result = class_map * (marks == 0)
    result += (marks * (marks > 0)).view(np.uint8)
    return result


_ROW, _START, _STOP = range(3)


@kernel
def _class_runs(classes: Array) -> Array:
    """(n, 3): the row, start and stop of each run of one class along a row."""
    height, width = classes.shape
    most = 0
    for y in range(height):
        row = classes[y]
        most += 1
        for x in range(1, width):
            most += row[x] != row[x - 1]
    runs, count = np.empty((most, 3), np.int32), 0
    for y in range(height):
        row, start = classes[y], 0
        while start < width:
            own, stop = row[start], start + 1
            while stop < width and row[stop] == own:
                stop += 1
            if own:
                run = runs[count]
                run[_ROW], run[_START], run[_STOP] = y, start, stop
                count += 1
            start = stop
    return runs[:count]


@kernel
def _join_runs(runs: Array, classes: Array) -> Array:
    """Each run's region, from 1. Runs of one class that touch in neighbouring rows share it."""
    parent, above = np.arange(len(runs)).astype(np.int32), 0
    for i in range(len(runs)):
        row = runs[i, _ROW] - 1
        while runs[above, _ROW] < row or (
            runs[above, _ROW] == row and runs[above, _STOP] <= runs[i, _START]
        ):
            above += 1
        j = above
        while runs[j, _ROW] == row and runs[j, _START] < runs[i, _STOP]:
            if classes[row, runs[j, _START]] == classes[row + 1, runs[i, _START]]:
                first, second = find_root(parent, i), find_root(parent, j)
                parent[max(first, second)] = min(first, second)
            j += 1
    ids, last = np.empty(len(runs), np.int32), 0
    for i in range(len(runs)):
        last += parent[i] == i
        ids[i] = last if parent[i] == i else ids[parent[i]]  # a parent comes before its child
    return ids


@kernel
def _paint_runs(runs: Array, ids: Array, labels: Array) -> None:
    for i in range(len(runs)):
        labels[runs[i, _ROW], runs[i, _START] : runs[i, _STOP]] = ids[i]
