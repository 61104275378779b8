"""Disorder as a pathologist means it: crowded, enlarged, uneven nuclei with no common direction.

Every part is a ratio of nearby values, so the strength of the stain does not matter. Nuclei are
read from red absorbance, which eosin hardly adds to and which needs no stain vectors.
"""

import cv2
import numpy as np

from stainsight.attention.disorder import coherence
from stainsight.attention.working import WorkingImage
from stainsight.core.arrays import Array
from stainsight.core.filters import blur, disc, tissue_sample
from stainsight.core.grid import resample

# Each part's exponent in the disorder map. Crowding tells most; the others temper it.
_EXPONENTS = {
    "entropy": 0.15,
    "crowding": 1.0,
    "nuclear size": 0.1,
    "unevenness": 0.1,
    "loss of direction": 0.1,
}
DISORDER_PARTS = tuple(_EXPONENTS)

_NUCLEUS_UM = 2.0  # the radius of an opening that removes a lone lymphocyte or fibroblast
_CHROMATIN_UM, _SMALL_UM, _LARGE_UM = 1.5, 3.0, 6.0  # the limits of two bands of detail
_FAINTEST = 0.01  # optical density; keeps ratios from making something of bare glass
_PALE = 0.2  # optical density; in a paler image, detail is mostly noise
_CROWDING_RANGE = (0.5, 1.0)  # of the share that survives: from scattered nuclei to a solid sheet


def disorder_parts(working: WorkingImage, entropy: Array, window: float) -> Array:
    """Map each of `DISORDER_PARTS` in [0, 1], pooled over about `window` µm."""
    red = np.maximum(working.density[..., 0], 0)
    sigma = max(working.pixels(window / 2), 1.5)
    coarse = working.grid.scaled(max(int(sigma / 1.9), 1))

    def pooled(values: Array) -> Array:
        return blur(resample(values, coarse.shape), sigma * working.grid.mpp / coarse.mpp)

    sheets = cv2.morphologyEx(red, cv2.MORPH_OPEN, disc(max(working.pixels(_NUCLEUS_UM), 1)))
    low, high = _CROWDING_RANGE
    crowding = (pooled(sheets) / (pooled(red) + _FAINTEST) - low) / (high - low)

    fine, middle, wide = (
        blur(red, max(working.pixels(microns), microns / 4))
        for microns in (_CHROMATIN_UM, _SMALL_UM, _LARGE_UM)
    )
    small, large = pooled((fine - middle) ** 2), pooled((middle - wide) ** 2)
    size = large / (small + large + _FAINTEST**2 / 100)

    # Nuclei that are all alike give the same contrast from one spot to the next.
    contrast = blur(np.abs(fine - wide), max(working.pixels(_SMALL_UM), 1))
    mean = pooled(contrast)
    unevenness = np.sqrt(np.maximum(pooled(contrast**2) - mean**2, 0)) / (mean + _FAINTEST / 10)

    parts = (pooled(entropy), crowding, size, unevenness, 1 - coherence(fine, sigma))
    return np.stack([resample(part.clip(0, 1), red.shape) for part in parts])


def nuclear_disorder(parts: Array) -> Array:
    """Multiply the parts, each raised to its exponent, to a map in [0, 1]."""
    exponents = np.array([*_EXPONENTS.values()], np.float32)
    return np.exp(np.einsum("p,pyx->yx", exponents, np.log(np.maximum(parts, 1e-3))))


def nuclear_contrast(working: WorkingImage, tissue: Array) -> float:
    """Measure how strongly detail of a nucleus's size stands out, where there is any."""
    red = np.ascontiguousarray(working.density[..., 0])
    detail = blur(red, 0.6) - blur(red, max(working.pixels(_SMALL_UM), 1.2))
    strong = np.quantile(tissue_sample(red, tissue), 0.98)
    return float(
        np.quantile(np.abs(tissue_sample(detail, tissue)), 0.99) / (max(strong, 0) + _PALE)
    )
