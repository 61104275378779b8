"""From evidence to a score, and from the score to each pixel's class."""

from dataclasses import dataclass

import numpy as np

from stainsight.analysis.maps import Maps
from stainsight.core.arrays import Array, read_only
from stainsight.core.filters import blur, sigmoid
from stainsight.core.grid import resample_labels
from stainsight.regions.labels import RegionParams, region_mask, tidy_classes


@dataclass(frozen=True, eq=False)
class Verdict:
    """What the evidence comes to, at the working resolution."""

    score: Array  # in [0, 1]: that a pixel is of some class
    barred: Array
    winner: Array | None = None  # with several classes, the likeliest
    lead: Array | None = None  # in [0, 1]: how clearly it beats the next


def judge(maps: Maps, smoothing: float, within: Array | None) -> Verdict:
    """Score the evidence. `smoothing` is in µm, and `within` covers the maps at any resolution."""
    barred, sigma = maps.barred, smoothing / maps.grid.mpp
    if within is not None:
        barred = barred | ~resample_labels(within, barred.shape)
    several = len(maps.evidence) > 1
    best = maps.evidence.max(0) if several else maps.evidence[0]
    score = blur(sigmoid(np.asarray(best, np.float32)), sigma)
    score.clip(0, 1, out=score)
    score[barred] = 0
    return Verdict(read_only(score), barred, *_contest(maps.evidence, sigma) if several else ())


def class_map(verdict: Verdict, mpp: float, params: RegionParams, shape: tuple[int, ...]) -> Array:
    """Draw the regions at `shape`, as uint8: 0, or k for class k. `mpp` is that of the verdict."""
    inside = region_mask(verdict.score, verdict.barred, mpp, params, shape).view(np.uint8)
    if verdict.winner is not None:
        inside *= tidy_classes(verdict.winner, mpp, params, shape)
    return inside


def _contest(evidence: Array, sigma: float) -> tuple[Array, Array]:
    """One class at a time, so that memory does not grow with their number."""
    best, second = np.full((2, *evidence.shape[1:]), -np.inf, np.float32)
    winner = np.zeros(best.shape, np.uint8)
    for number, plane in enumerate(evidence, 1):
        smooth = blur(np.asarray(plane, np.float32), sigma)
        np.maximum(winner, (smooth > best) * np.uint8(number), out=winner)
        np.maximum(second, np.minimum(best, smooth), out=second)
        np.maximum(best, smooth, out=best)
    return winner, np.tanh((best - second) / 2)
