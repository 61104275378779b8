"""Saliency after Itti, Koch and Niebur, "A model of saliency-based visual attention" (1998).

The working resolution stands for level 2 of their pyramid, the finest that they use.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from stainsight.attention.working import WorkingImage
from stainsight.core.arrays import Array
from stainsight.core.filters import magnitude, tissue_sample
from stainsight.core.parameters import Params, setting
from stainsight.core.threads import map_threads

CONSPICUITIES = ("intensity", "colour", "orientation")
_CENTRES, _SURROUNDS = (0, 1, 2), (3, 4)
_SUM_LEVEL = 2
_FAINTEST_CONTRAST = 0.02


class SaliencyParams(Params):
    """The share of each conspicuity map in saliency."""

    intensity: float = setting(
        1.0, "Intensity contrast", "Weight of intensity contrast.", ge=0, le=4
    )
    colour: float = setting(1.0, "Colour contrast", "Weight of colour opponency.", ge=0, le=4)
    orientation: float = setting(1.0, "Orientation contrast", "Weight of Gabor energy.", ge=0, le=4)


@dataclass(frozen=True)
class ConspicuityFit:
    """The global constants: the pyramid's depth, the colour put over glass, and every gain."""

    depth: int
    fill: tuple[float, ...]
    gains: dict[str, float]


def conspicuity_maps(
    working: WorkingImage, tissue: Array, fit: ConspicuityFit | None = None
) -> tuple[Array, ConspicuityFit]:
    """The three conspicuity maps in [0, 1], (3, H, W), and the constants that made them."""
    light = cv2.exp(working.density * np.float32(-np.log(10)))
    if fit is None:
        depth = min(max(int(np.log2(min(tissue.shape))), 3), _CENTRES[-1] + _SURROUNDS[-1])
        fit = ConspicuityFit(depth, tuple(tissue_sample(light, tissue).mean(0).tolist()), {})
    # Glass takes the tissue's mean colour, or its edges would outshine everything else.
    red, green, blue = (
        np.where(tissue, *pair) for pair in zip(cv2.split(light), fit.fill, strict=True)
    )
    intensity = (red + green + blue) / 3
    scale = 1 / np.maximum(intensity, 0.1)
    pyramid = _pyramid(intensity, fit.depth)
    shape = pyramid[_SUM_LEVEL].shape
    gains = fit.gains

    def contrast(name: str, levels: list[Array]) -> Array:
        """One channel's centre–surround maps, normalised and summed across scales."""
        total = np.zeros(shape, np.float32)
        for centre in _CENTRES:
            for surround in [centre + d for d in _SURROUNDS if centre + d <= fit.depth]:
                difference = cv2.absdiff(levels[centre], _expand(levels, surround, centre))
                for _ in range(centre, _SUM_LEVEL):
                    difference = cv2.pyrDown(difference)
                total += _normalised(difference, f"{name} {centre}-{surround}", gains)
        return total

    def channel(name: str) -> Array:
        if name == "intensity":
            return contrast(name, pyramid)
        if name in ("red-green", "blue-yellow"):
            opponent = red - green if name == "red-green" else blue - (red + green) / 2
            return contrast(name, _pyramid(opponent * scale, fit.depth))
        energy = [gabor_energy(level, int(name)) for level in pyramid]
        return _normalised(contrast(name, energy), name, gains)

    sums = map_threads(channel, ["0", "45", "90", "135", "intensity", "red-green", "blue-yellow"])
    maps = []
    for name, total in zip(CONSPICUITIES, (sums[4], sum(sums[5:]), sum(sums[:4])), strict=True):
        total = np.asarray(total)
        if name not in gains:
            gains[name] = 1 / max(float(np.quantile(total, 0.995)), 1e-3)
        for level in reversed(pyramid[:_SUM_LEVEL]):
            total = cv2.pyrUp(total, dstsize=level.shape[::-1])
        maps.append(np.minimum(total * np.float32(gains[name]), 1) * tissue)
    return np.stack(maps), fit


def saliency_map(conspicuity: Array, params: SaliencyParams) -> Array:
    """The weighted mean of the conspicuity maps."""
    weights = np.array([getattr(params, name) for name in CONSPICUITIES], np.float32)
    return np.einsum("c,cyx->yx", weights / max(weights.sum(), 1e-6), conspicuity).clip(0, 1)


def _pyramid(image: Array, depth: int) -> list[Array]:
    levels = [image]
    for _ in range(depth):
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


def _expand(levels: list[Array], start: int, target: int) -> Array:
    image = levels[start]
    for level in reversed(levels[target:start]):
        image = cv2.pyrUp(image, dstsize=level.shape[::-1])
    return image


def _normalised(feature: Array, name: str, gains: dict[str, float]) -> Array:
    """The operator N: scale to a fixed range, and promote a map with few strong peaks."""
    if name not in gains:
        top = max(float(feature.max()), _FAINTEST_CONTRAST)
        peaks = feature[(feature == cv2.dilate(feature, None)) & (feature > 0.1 * top)]
        others = peaks[peaks < top]
        gains[name] = (1 - (float(others.mean()) / top if others.size else 0)) ** 2 / top
    return feature * np.float32(gains[name])


def gabor_energy(image: Array, degrees: int) -> Array:
    """The strength of texture at one orientation."""
    even, odd = (cv2.filter2D(image, -1, part) for part in _gabor_pair(degrees))
    return magnitude(even, odd)


@cache
def _gabor_pair(degrees: int) -> tuple[Array, Array]:
    even, odd = (
        cv2.getGaborKernel((5, 5), 1.3, np.radians(degrees), 4, 1, phase, cv2.CV_32F)
        for phase in (0, np.pi / 2)
    )
    return (even - even.mean()) / 4, odd / 4
