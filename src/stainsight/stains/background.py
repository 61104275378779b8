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

    A pink or blue area could be pale stain, so it must be larger and flatter to count.
    """
    brightness = spots.colour.sum(0) / 3
    bright = brightness >= max(0.9 * float(quantile(brightness, 0.98)), _DIMMEST)
    high = spots.colour.max(0)
    pale = bright & (high <= _STRONGEST_CAST * spots.colour.min(0))
    unstained = pale & (high <= _STAIN_TINT * spots.colour[1])
    for candidates, ring, least_share in ((pale, 1, 0.015), (unstained, 0, 0.003)):
        glass = candidates & (spots.roughness[ring] <= _FLAT)
        found = np.count_nonzero(glass)
        if found < least_share * len(glass):
            continue
        level = quantile(brightness[glass], 0.9)
        if np.count_nonzero(brightness > level + 8) < 0.5 * found:
            glass &= brightness >= 0.96 * level
            return tuple(quantile(spots.colour.compress(glass, 1), 0.5).tolist())
    return WHITE
