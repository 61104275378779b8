"""From a score to regions, and the user's edits on top of them."""

from collections.abc import Sequence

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
        0.5, "Threshold", "A pixel that scores above this is RoI.", ge=0, le=1
    )
    min_area: float = setting(
        200.0,
        "Smallest region",
        "Regions smaller than this are removed.",
        unit="µm²",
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
    """Number the 4-connected regions of each class from 1, in the order of their first pixels.

    Any numbers serve as classes. The ids are uint16 unless there are too many.
    """
    runs, ids = _region_runs(class_map)
    labels = np.zeros(class_map.shape, np.uint16 if ids.max(initial=0) < 2**16 else np.uint32)
    _paint_runs(runs, ids, labels)
    return labels


def remove_specks(
    class_map: Array, least: float, painted: Sequence[Array], cut: Array | None = None
) -> None:
    """Give each region of under `least` pixels the class that surrounds it most, in place.

    A region stays if one of `painted` is positive somewhere on it. With `cut`, it also stays
    unless it touches a pixel where that is not 0.
    """
    runs, ids = _region_runs(class_map)
    lengths = runs[:, _STOP] - runs[:, _START]
    small = np.bincount(ids, lengths)[ids] < least
    if not small.any():
        return
    runs, lengths = runs[small], lengths[small]
    speck = np.unique(ids[small], return_inverse=True)[1].repeat(lengths)
    rows = runs[:, _ROW].repeat(lengths)
    columns = (runs[:, _START] - lengths.cumsum() + lengths).repeat(lengths) + np.arange(len(rows))
    beside = (
        (rows + np.array([[-1], [1], [0], [0]])).clip(0, class_map.shape[0] - 1),
        (columns + np.array([[0], [0], [-1], [1]])).clip(0, class_map.shape[1] - 1),
    )
    doomed = np.ones(speck.max() + 1, bool)
    if cut is not None:
        doomed = np.bincount(speck, cut[beside].any(0)) > 0
    for marks in painted:
        doomed[speck[marks[rows, columns] > 0]] = False
    going = doomed[speck]
    # Other specks have no vote, since to join one would make a speck again.
    class_map[rows[going], columns[going]] = _GOING
    around = class_map[beside][:, going]
    voters = np.broadcast_to(speck[going], around.shape)[around != _GOING]
    values, votes = np.unique(np.append(around[around != _GOING], 0), return_inverse=True)
    tally = np.zeros((len(doomed), len(values)), np.int32)
    np.add.at(tally, (voters, votes[:-1]), 1)
    class_map[rows[going], columns[going]] = values[tally.argmax(1)][speck[going]]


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
_GOING = 255  # no class has this number


def _region_runs(class_map: Array) -> tuple[Array, Array]:
    """The runs of pixels along rows, and the region of each."""
    classes = read_only(np.ascontiguousarray(class_map).view())
    classes = classes.view(np.uint8) if classes.dtype == bool else classes
    runs = _class_runs(classes)
    return runs, _join_runs(runs, classes)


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
            number, stop = row[start], start + 1
            while stop < width and row[stop] == number:
                stop += 1
            if number:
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
