"""Reference vectors from the image: as a pathologist would pick them, or as other tools do.

Densities here are (3, n). The red share of a unit vector orders colours from eosin (about 0.2)
to hematoxylin (about 0.6).
"""

import math
from typing import NamedTuple

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.threads import kernel
from stainsight.stains.params import StainParams
from stainsight.stains.presets import StainSet, are_distinct, normal, preset_vectors, unit
from stainsight.stains.sampling import quantile

_FEWEST_SPOTS = 24
_OFF_PLANE = math.sin(math.radians(6))
_RED_SHARE_BETWEEN = 0.42
_BLUEST_EOSIN = 0.5
_CLIPPED = 1.0  # optical density; beyond it a camera with a steep curve has run out of green
_PINKER = 0.05  # in red share; nuclei that are this much pinker than the rest are distorted
_HUE_STEPS = 4096  # of red share; colours within a step differ by about a hundredth of a degree


class Shares(NamedTuple):
    """The shares of the stained spots that stand for each stain, as a benchmark varies them."""

    nuclear: float = 0.025  # the darkest in red
    pale: float = 0.3  # left out of eosin, since their hue is noisy
    eosinophilic: float = 0.06  # the pinkest of the rest


def reference_vectors(density: Array, params: StainParams) -> Array:
    """Choose the vectors that separation starts from: given, preset or estimated."""
    if params.vectors is not None:
        return unit(params.vectors)
    if params.method == "ruifrok" or params.reference == "preset" or density.shape[1] < 3:
        return preset_vectors(params.stains, ruifrok=params.method == "ruifrok")
    if params.method in ("variational", "least_squares"):
        return estimate_vectors(density, params.stains)
    preset = preset_vectors(params.stains)
    vectors = _macenko(density.T) if params.method == "macenko" else _vahadane(density.T, preset)
    return vectors if are_distinct(vectors) else preset


def estimate_vectors(density: Array, stains: StainSet, shares: Shares = Shares()) -> Array:  # noqa: B008
    """Estimate unit rows from the density of stained spots. An absent stain keeps its preset."""
    if stains != "H&E":
        return _purest_of_each(density.T, preset_vectors(stains))
    red, green, blue = density
    # Some eosins are orange, so yellowish spots go only if true brown is there too.
    if np.count_nonzero(blue > np.maximum(1.3 * green, 0.3)) > 0.002 * len(blue):
        density = density.compress(
            (blue <= green) | ((blue <= 1.3 * green) & (red <= 0.38 * green)), 1
        )
    if density.shape[1] < _FEWEST_SPOTS:
        return preset_vectors()
    hematoxylin, eosin = _nuclear_and_eosinophilic(density, shares)
    least_gap = 0.12 if _is_pink(hematoxylin) else 0.07
    if hematoxylin[0] - eosin[0] >= least_gap and eosin[0] < _BLUEST_EOSIN:
        return np.array([hematoxylin, eosin])
    vectors, bulk = preset_vectors(), _median_colour(density)
    if _is_pink(bulk):
        vectors[1] = bulk
    else:
        vectors[0] = hematoxylin
    return vectors


def _is_pink(colour: Array) -> bool:
    """Purple absorbs clearly more red than blue, and pink does not."""
    return bool(colour[0] < min(colour[2] + 0.08, _RED_SHARE_BETWEEN))


def _nuclear_and_eosinophilic(density: Array, shares: Shares) -> tuple[Array, Array]:
    """The median colour of the darkest nuclei, and of the pinkest well-stained spots."""
    nuclear = _median_colour(_top(density, density[0], shares.nuclear))
    colours, lengths = _pinkest_first(density)
    if nuclear[0] < colours[0, len(lengths) // 2] - _PINKER:
        measurable = density.compress(density[1] < _CLIPPED, 1)
        if density.shape[1] > measurable.shape[1] >= _FEWEST_SPOTS:
            return _nuclear_and_eosinophilic(measurable, shares)
    not_blood = _in_stain_plane(colours, nuclear)
    dense = colours.compress(not_blood & (lengths >= quantile(lengths, shares.pale)), 1)
    colours = colours.compress(not_blood, 1)
    if not dense.size:
        dense = colours
    eosinophilic = _median_colour(_first(dense, shares.eosinophilic))
    return _purify(nuclear, colours[:, ::-1]), _purify(eosinophilic, colours)


@kernel
def _pinkest_first(density: Array) -> tuple[Array, Array]:
    """The unit colours and their lengths, none of which may be 0, by a counting sort on red."""
    count = density.shape[1]
    length, step = np.empty(count, np.float32), np.empty(count, np.uint16)
    for i in range(count):
        length[i] = np.sqrt(density[0, i] ** 2 + density[1, i] ** 2 + density[2, i] ** 2)
        step[i] = np.int32((1 + density[0, i] / length[i]) * _HUE_STEPS)
    place = np.zeros(2 * _HUE_STEPS + 2, np.uint32)
    for i in range(count):
        place[step[i] + 1] += 1
    for k in range(1, len(place)):
        place[k] += place[k - 1]
    colours, lengths = np.empty((3, count), np.float32), np.empty(count, np.float32)
    for i in range(count):
        rank = place[step[i]]
        place[step[i]] += 1
        lengths[rank] = length[i]
        for channel in range(3):
            colours[channel, rank] = density[channel, i] / length[i]
    return colours, lengths


def _purify(typical: Array, colours: Array) -> Array:
    """Move to the end of the sorted `colours` if they pile up there: those spots are pure stain.

    In most tissue they thin out instead, and the extremes are noise.
    """
    end = _first(colours, 0.03)
    spread = abs(float(end[0, -1] - end[0, end.shape[1] // 6]))
    trust = min((0.03 - spread) / 0.01, 1)
    if trust <= 0:
        return typical
    pure = _median_colour(end)
    trust *= min(max((_degrees(typical, pure) - 1.5) / 1.5, 0), 1)
    return unit(typical + trust * (pure - typical))


def _in_stain_plane(colours: Array, nuclear: Array) -> Array:
    """Blood is redder than any mix of the nuclei's colour with that of the bulk of the tissue."""
    bulk = _median_colour(_first(colours, 0.6))
    if _degrees(bulk, nuclear) < 4:
        return np.ones(colours.shape[1], bool)
    distance = np.abs(normal(nuclear, bulk).astype(np.float32) @ colours)
    return distance <= max(_OFF_PLANE, quantile(distance, 0.5))


def _purest_of_each(density: Array, preset: Array) -> Array:
    """For each stain, the median of the fifth of its (n, 3) spots that hold least of the others."""
    vectors = preset.copy()
    colours = unit(density)
    nearest = np.argmax(colours @ preset.T, axis=1)
    amounts = colours @ np.linalg.pinv(preset)
    for stain in range(len(preset)):
        members = (nearest == stain) & (colours @ preset[stain] > np.cos(np.radians(25)))
        if np.count_nonzero(members) >= max(_FEWEST_SPOTS, 0.01 * len(density)):
            purity = 2 * amounts[members, stain] - amounts[members].sum(1)
            vectors[stain] = _median_colour(_top(density[members].T, purity, 0.2))
    return vectors if np.linalg.cond(vectors) < 30 else preset


def _top(density: Array, rank: Array, share: float) -> Array:
    return density.compress(rank >= quantile(rank, 1 - share), 1)


def _first(colours: Array, share: float) -> Array:
    return colours[:, : 1 + int(share * colours.shape[1])]


def _median_colour(density: Array) -> Array:
    channels = [max(value, 1e-6) for value in quantile(density, 0.5).tolist()]
    return np.array(channels) / math.hypot(*channels)


def _degrees(first: Array, second: Array) -> float:
    return math.degrees(math.acos(min(float(first @ second), 1)))


def _macenko(density: Array) -> Array:
    """The 1st and 99th percentile angles in the principal plane (Macenko et al., ISBI 2009)."""
    plane = np.linalg.eigh(density.T @ density)[1][:, :0:-1].astype(float)
    plane[:, 0] *= np.sign(plane[:, 0].sum())
    along, across = (density @ plane).T
    angles = np.percentile(np.arctan2(across, along), (1, 99))
    return _order_by_red(np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T)


def _vahadane(density: Array, start: Array, *, sparsity: float = 0.1) -> Array:
    """Sparse non-negative matrix factorisation (Vahadane et al., IEEE TMI 2016).

    Minimises ½‖Y − CM‖² + λ‖C‖₁ over unit rows of M, by coordinate descent. The published λ is
    for natural logarithms.
    """
    data = density.astype(float) * np.log(10)
    vectors = start.copy()
    amounts = np.maximum(data @ np.linalg.pinv(vectors), 0)
    for _ in range(300):
        before = vectors.copy()
        for this, other in ((0, 1), (1, 0)):
            overlap = amounts[:, other] * (vectors[this] @ vectors[other])
            amounts[:, this] = np.maximum(data @ vectors[this] - overlap - sparsity, 0)
            pull = amounts[:, this] @ data - amounts[:, this] @ amounts[:, other] * vectors[other]
            if pull.max() > 0:
                vectors[this] = unit(np.maximum(pull, 0))
        if np.abs(vectors - before).max() < 1e-5:
            break
    return _order_by_red(vectors)


def _order_by_red(vectors: Array) -> Array:
    """Of the pair, hematoxylin absorbs more red."""
    vectors = unit(np.maximum(vectors, 1e-6))
    return vectors[np.argsort(-vectors[:, 0])]
