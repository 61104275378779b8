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

ANGLES = (0, 45, 90, 135)
_CHANNELS = {"intensity": slice(0, 1), "colour": slice(1, 3), "orientation": slice(3, 7)}
CONSPICUITIES = tuple(_CHANNELS)
_CENTRES, _SURROUNDS = (0, 1, 2), (3, 4)
_SUM_LEVEL = 2
_FAINTEST_CONTRAST = 0.02


class SaliencyParams(Params):
    """The share of each conspicuity map in saliency."""

    intensity: float = setting(
        1.0,
        "Intensity contrast",
        "How much a contrast of light and dark counts in saliency.",
        ge=0,
        le=4,
    )
    colour: float = setting(
        1.0, "Colour contrast", "How much a contrast of colour counts in saliency.", ge=0, le=4
    )
    orientation: float = setting(
        1.0,
        "Orientation contrast",
        "How much a contrast in the direction of texture counts in saliency.",
        ge=0,
        le=4,
    )


@dataclass(frozen=True)
class Backdrop:
    """The pyramid's depth, and the colour that is painted over glass."""

    depth: int
    colour: tuple[float, ...]


def fit_backdrop(working: WorkingImage, tissue: Array) -> Backdrop:
    """Give glass the tissue's mean colour, or its edges would outshine everything else."""
    depth = min(max(int(np.log2(min(tissue.shape))), 3), _CENTRES[-1] + _SURROUNDS[-1])
    light = 10 ** -tissue_sample(working.density, tissue)
    return Backdrop(depth, tuple(light.mean(0).tolist()))


def contrast_maps(working: WorkingImage, tissue: Array, backdrop: Backdrop) -> Array:
    """Map centre–surround contrast: intensity, two opponents, four angles; (7, scales, h, w)."""
    light = cv2.split(cv2.exp(working.density * np.float32(-np.log(10))))
    red, green, blue = (
        np.where(tissue, *pair) for pair in zip(light, backdrop.colour, strict=True)
    )
    intensity = (red + green + blue) / 3
    scale = 1 / np.maximum(intensity, 0.1)
    pyramid = _pyramid(intensity, backdrop.depth)
    opponents = (red - green) * scale, (blue - (red + green) / 2) * scale
    channels = [
        pyramid,
        *(_pyramid(opponent, backdrop.depth) for opponent in opponents),
        *([gabor_energy(level, degrees) for level in pyramid] for degrees in ANGLES),
    ]
    return np.array(map_threads(_centre_surround, channels))


def fit_gains(contrasts: Array) -> Array:
    """Weigh each contrast map in its conspicuity map, (7, scales).

    Every normalisation of the model multiplies a map by one number, so they combine into this.
    """
    gains = np.array(
        [[_promotion(contrast) for contrast in channel] for channel in contrasts], np.float32
    )
    for angle in range(len(contrasts))[_CHANNELS["orientation"]]:
        gains[angle] *= _promotion(np.einsum("s,syx->yx", gains[angle], contrasts[angle]))
    for channels in _CHANNELS.values():
        total = np.einsum("cs,csyx->yx", gains[channels], contrasts[channels])
        gains[channels] /= max(float(np.quantile(total, 0.995)), 1e-3)
    return gains


def conspicuity_maps(contrasts: Array, gains: Array, tissue: Array) -> Array:
    """Sum the contrasts of intensity, colour and orientation, to (3, H, W) in [0, 1]."""
    maps = np.empty((len(_CHANNELS), *tissue.shape), np.float32)
    for out, channels in zip(maps, _CHANNELS.values(), strict=True):
        total = np.einsum("cs,csyx->yx", gains[channels], contrasts[channels])
        for level in reversed(range(_SUM_LEVEL)):
            total = cv2.pyrUp(total, dstsize=[-(-side // 2**level) for side in tissue.shape[::-1]])
        np.multiply(np.minimum(total, 1), tissue, out=out)
    return maps


def saliency_map(conspicuity: Array, params: SaliencyParams) -> Array:
    """Take the weighted mean of the conspicuity maps."""
    weights = np.array([getattr(params, name) for name in CONSPICUITIES], np.float32)
    return np.einsum("c,cyx->yx", weights / max(float(weights.sum()), 1e-6), conspicuity).clip(0, 1)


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


def _centre_surround(levels: list[Array]) -> list[Array]:
    """Each centre against each of its surrounds, at the level where they are summed."""
    differences = []
    for centre in _CENTRES:
        for surround in [centre + step for step in _SURROUNDS if centre + step < len(levels)]:
            difference = cv2.absdiff(levels[centre], _expand(levels, surround, centre))
            for _ in range(centre, _SUM_LEVEL):
                difference = cv2.pyrDown(difference)
            differences.append(difference)
    return differences


def _promotion(feature: Array) -> float:
    """The gain of the operator N: it scales to a fixed range, and favours few strong peaks."""
    top = max(float(feature.max()), _FAINTEST_CONTRAST)
    peaks = feature[(feature == cv2.dilate(feature, None)) & (feature > 0.1 * top)]
    others = peaks[peaks < top]
    return (1 - (float(others.mean()) / top if others.size else 0)) ** 2 / top


def gabor_energy(image: Array, degrees: int) -> Array:
    """Measure the strength of texture at one orientation."""
    even, odd = (cv2.filter2D(image, -1, part) for part in _gabor_pair(degrees))
    return magnitude(even, odd)


@cache
def _gabor_pair(degrees: int) -> tuple[Array, Array]:
    even, odd = (
        cv2.getGaborKernel((5, 5), 1.3, np.radians(degrees), 4, 1, phase, cv2.CV_32F)
        for phase in (0, np.pi / 2)
    )
    return (even - even.mean()) / 4, odd / 4
