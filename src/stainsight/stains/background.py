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
    red, green, _ = spots.colour
    high = spots.colour.max(0)
    pale = bright & (high <= _STRONGEST_CAST * spots.colour.min(0))
    unstained = pale & (high <= _STAIN_TINT * green)
    near, far = spots.roughness <= _FLAT
    greenish = pale & (green > 1.02 * red) & (high <= 1.02 * green)
    for glass, least_share in ((pale & far, 0.015), (unstained & near, 0.003), (greenish, 0.003)):
        found = np.count_nonzero(glass)
        if found < least_share * len(glass):
            continue
        level = quantile(green[glass], 0.9)  # both stains absorb green most
        if np.count_nonzero(green > level + 8) < 0.25 * found:
            glass &= green >= 0.96 * level
            return tuple(quantile(spots.colour.compress(glass, 1), 0.5).tolist())
    return WHITE
