"""The colour of glass, taken only from real glass."""

import numpy as np

from stainsight.stains.density import WHITE
from stainsight.stains.sampling import Spots, quantile

_DIMMEST = 110
_FLAT = 22
_STRONGEST_CAST = 1.22  # the brightest channel over the dimmest
_STAIN_TINT = 1.05  # red or blue over green


def estimate_background(spots: Spots) -> tuple[float, ...]:
    """Glass is flat, the brightest thing in view and nearly neutral; without any, assume white.

    A pink or blue area could be pale stain, so it must be larger and flatter to count. No stain
    is green, so a green one need not be flat.
    """
    brightness = spots.colour.sum(0) / 3
    bright = brightness >= max(0.9 * float(quantile(brightness, 0.98)), _DIMMEST)
    high = spots.colour.max(0)
    pale = bright & (high <= _STRONGEST_CAST * spots.colour.min(0))
    unstained = pale & (high <= _STAIN_TINT * spots.colour[1])
    near, far = spots.roughness <= _FLAT
    greenish = pale & (spots.colour[1] > 1.02 * spots.colour[0]) & (high <= 1.02 * spots.colour[1])
    for glass, least_share in ((pale & far, 0.015), (unstained & near, 0.003), (greenish, 0.003)):
        found = np.count_nonzero(glass)
        if found < least_share * len(glass):
            continue
        level = quantile(brightness[glass], 0.9)
        if np.count_nonzero(brightness > level + 8) < 0.5 * found:
            glass &= brightness >= 0.96 * level
            return tuple(quantile(spots.colour.compress(glass, 1), 0.5).tolist())
    return WHITE
