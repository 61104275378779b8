"""Structures: pixels grouped by proximity and similarity of stain.

The grouping is Felzenszwalb and Huttenlocher's graph segmentation (2004), on four neighbours.
Edges are weighed by gradient magnitude, since plain differences make strips along borders.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from stainsight.attention.working import WorkingImage
from stainsight.core.arrays import Array
from stainsight.core.filters import blur_within, find_root
from stainsight.core.parameters import Params, setting
from stainsight.core.threads import kernel

_STEPS = 4096
_SMOOTHING_UM = 4.0


class StructureParams(Params):
    """How tissue is divided into structures."""

    size: float = setting(
        20.0,
        "Structure size",
        "The tissue is divided into structures at least this wide.",
        unit="µm",
        ge=4,
        le=200,
    )
    merging: float = setting(
        1.0,
        "Merging",
        "The higher this is, the more readily similar structures merge.",
        unit="×",
        ge=0.1,
        le=20,
    )


def find_structures(
    working: WorkingImage, tissue: Array, strong: Sequence[float], params: StructureParams
) -> Array:
    """Label the tissue's structures from 1, in int32. `strong` scales hematoxylin and eosin."""
    sigma = max(working.pixels(_SMOOTHING_UM), 1)
    # The grouping is chaotic in these scales, so a sample and the whole must agree on them exactly.
    first, second = (2 ** (round(2 * math.log2(level)) / 2) for level in strong)
    squares = np.zeros(tissue.shape, np.float32)
    for stain, scale in ((working.hematoxylin, first), (working.eosin, 2 * second)):
        smooth = blur_within(stain, tissue, sigma)
        for across in (0, 1):
            squares += cv2.Scharr(smooth, -1, across, 1 - across, scale=1 / (32 * scale)) ** 2
    smallest = max(working.pixels(params.size) ** 2, 4)
    return segment(np.sqrt(squares), tissue, 0.001 * params.merging * smallest, smallest)


def pool(values: Array, structures: Array) -> Array:
    """Average `values` in each structure, by id; 0 for id 0."""
    ids = structures.ravel()
    means = np.bincount(ids, values.ravel()) / np.maximum(np.bincount(ids), 1)
    means[0] = 0
    return means.astype(np.float32)


def segment(steepness: Array, mask: Array, scale: float, smallest: float) -> Array:
    """Segment within `mask`. An edge weighs the mean `steepness`, below 1, of its two pixels."""
    # Edge 2i leads right from pixel i, and edge 2i + 1 leads down.
    weights = np.full((*mask.shape, 2), _STEPS, np.uint16)
    for down, here, there in ((0, np.s_[:, :-1], np.s_[:, 1:]), (1, np.s_[:-1], np.s_[1:])):
        steps = np.minimum((steepness[here] + steepness[there]) * (_STEPS / 2), _STEPS - 1)
        weights[..., down][here] = np.where(mask[here] & mask[there], steps, _STEPS)
    edges = weights.argsort(None, kind="stable")[: np.count_nonzero(weights < _STEPS)]
    return _merge(edges, weights.ravel(), mask.copy(), scale, smallest)


@kernel
def _merge(edges: Array, weights: Array, mask: Array, scale: float, smallest: float) -> Array:
    """Merge along the lightest edges first, and then absorb what is still too small."""
    width, count = mask.shape[1], mask.size
    parent, size = np.arange(count, dtype=np.int32), np.ones(count, np.int32)
    limit = np.full(count, scale, np.float32)
    for absorbing in (False, True):
        waiting = 0
        for edge in edges:
            a = find_root(parent, edge >> 1)
            b = find_root(parent, (edge >> 1) + (width if edge & 1 else 1))
            if a == b:
                continue
            weight = weights[edge] / _STEPS
            if min(size[a], size[b]) < smallest if absorbing else weight <= min(limit[a], limit[b]):
                a, b = min(a, b), max(a, b)
                parent[b] = a
                size[a] += size[b]
                limit[a] = weight + scale / size[a]
            else:
                edges[waiting] = edge
                waiting += 1
        edges = edges[:waiting]
    ids, inside, last = np.zeros(count, np.int32), mask.reshape(-1), 0
    for i in range(count):
        if inside[i] and parent[i] == i:
            last += 1
            ids[i] = last
        elif inside[i]:
            ids[i] = ids[parent[i]]  # a parent always comes before its child
    return ids.reshape(mask.shape)
