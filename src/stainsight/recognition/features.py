"""Features of stain, texture and attention, one vector for each block of 8×8 pixels.

Every channel is standardised within the image, and texture enters as logarithms and ratios, so
that a change of lab or patient moves the features little. Stored models rely on their order.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.filters import blur, disc, magnitude, tissue_sample
from stainsight.core.grid import resample, resample_labels
from stainsight.core.threads import map_threads
from stainsight.recognition.blocks import BLOCK, curvature_means
from stainsight.stains.result import Separated

Planes: TypeAlias = dict[str, Array]

FINEST_MPP = 0.5
FEATURE_COUNT = 208
_FINE_RED = "fine red"
_CHANNELS = ("red", "green", "hematoxylin", "eosin", "red share", "blue share")
_SCALES = (0.45, 1.5, 4.0)  # in blocks
_WIDE = 10.0
# For each channel, the standard scores at which its soft thresholds lie.
_SHADES = {
    "red": (-1, 0, 1, 2),
    "green": (-2, -1, 0, 1),
    "hematoxylin": (-1, 0, 1, 2),
    "eosin": (-1, 0, 1, 2),
}
_TAILS = {"above 0": (0, 1e9), "above 1": (1, 1e9), "below −1": (-1e9, -1)}
_FOOTPRINTS = {"3": disc(1), "5": disc(2), "9": np.ones((9, 9), np.uint8)}
_NEIGHBOURHOOD = 6.5  # in half-size pixels


def colour_channels(stains: Separated, blocks: tuple[int, ...]) -> Planes:
    """Make six channels at half of `BLOCK` pixels a block, and red density at full size too."""
    shape = (blocks[0] * BLOCK, blocks[1] * BLOCK)
    rgb, table = resample(stains.image, shape, sharp=True), np.maximum(stains.fit.table, 0)
    hematoxylin, eosin = stains.concentrations[:2]
    return _side_by_side(
        partial(_hues, rgb, table),
        partial(_red_density, rgb, table),
        lambda: {"green": cv2.pyrDown(_root_density(rgb, table, 1))},
        lambda: {"hematoxylin": cv2.pyrDown(resample(hematoxylin, shape, sharp=True))},
        lambda: {"eosin": cv2.pyrDown(resample(eosin, shape, sharp=True))},
    )


def channel_statistics(channels: Planes, tissue: Array) -> dict[str, tuple[float, float]]:
    """Measure the mean and spread of each channel within the tissue."""
    inside = resample_labels(tissue, channels["red"][::2, ::2].shape)
    samples = {name: tissue_sample(channels[name][::2, ::2], inside) for name in _CHANNELS}
    return {
        name: (float(sample.mean()), float(sample.std()) + 0.005)
        for name, sample in samples.items()
    }


def block_features(
    channels: Planes, statistics: Mapping[str, tuple[float, float]], attention: Planes
) -> Planes:
    """Compute `FEATURE_COUNT` named planes. `attention` is saliency, disorder and tissue."""
    fine = channels[_FINE_RED]
    blocks = (fine.shape[0] // BLOCK, fine.shape[1] // BLOCK)
    scores = map_threads(lambda name: _standardise(channels[name], *statistics[name]), _CHANNELS)
    z = dict(zip(_CHANNELS, scores, strict=True))
    return _side_by_side(
        partial(_local_contrast, z["red"], blocks),
        partial(_texture, "fine red", fine, blocks, gain=1 / statistics["red"][1]),
        partial(_texture, "red", z["red"], blocks),
        lambda: _texture("coarse red", cv2.pyrDown(z["red"]), blocks),
        partial(_texture, "green", z["green"], blocks),
        partial(_texture, "eosin", z["eosin"], blocks),
        *(partial(_shades, name, z[name], blocks) for name in _SHADES),
        partial(_granularity, "opened", cv2.MORPH_OPEN, z["red"], blocks),
        partial(_granularity, "closed", cv2.MORPH_CLOSE, z["red"], blocks),
        partial(_clipped_means, "red share", z["red share"], _TAILS, blocks),
        partial(_at_each_scale, z | attention, blocks),
        lambda: {f"{name}, wide": blur(resample(z[name], blocks), _WIDE) for name in _SHADES},
    )


def _side_by_side(*jobs: Callable[[], Planes]) -> Planes:
    groups = map_threads(lambda job: job(), jobs)
    return {name: plane for group in groups for name, plane in group.items()}


def _root_density(rgb: Array, table: Array, channel: int) -> Array:
    return cv2.LUT(cv2.extractChannel(rgb, channel), np.sqrt(table[:, channel] + np.float32(0.02)))


def _red_density(rgb: Array, table: Array) -> Planes:
    fine = _root_density(rgb, table, 0)
    return {_FINE_RED: fine, "red": cv2.pyrDown(fine)}


def _hues(rgb: Array, table: Array) -> Planes:
    """The shares of red and blue in the density: a hue that needs no stain vectors."""
    planes = cv2.split(cv2.pyrDown(rgb))
    red, green, blue = (cv2.LUT(plane, table[:, c].copy()) for c, plane in enumerate(planes))
    total = red + green + blue + 0.15
    return {"red share": red / total, "blue share": blue / total}


def _standardise(channel: Array, mean: float, spread: float) -> Array:
    result = channel - mean
    result /= spread
    return result


def _at_each_scale(maps: Planes, blocks: tuple[int, int]) -> Planes:
    """Each map's mean in a block, and over wider and wider surroundings."""
    pooled = {name: resample(np.asarray(plane, np.float32), blocks) for name, plane in maps.items()}
    return {
        f"{name}, σ {sigma}": blur(plane, sigma)
        for name, plane in pooled.items()
        for sigma in _SCALES
    }


def _clipped_means(
    name: str, z: Array, ranges: Mapping[str, tuple[float, float]], blocks: tuple[int, int]
) -> Planes:
    clipped = np.empty_like(z)
    means = {f"{name} {part}": resample(z.clip(*ranges[part], clipped), blocks) for part in ranges}
    return _at_each_scale(means, blocks)


def _shades(name: str, z: Array, blocks: tuple[int, int]) -> Planes:
    """How much of a channel lies above each of a few soft thresholds."""
    ranges = {f"around {level}": (level - 0.5, level + 0.5) for level in _SHADES[name]}
    return _clipped_means(name, z, ranges, blocks)


def _granularity(name: str, operation: int, red: Array, blocks: tuple[int, int]) -> Planes:
    """What is left once dark or pale specks of each size are removed."""
    left = {
        f"red {name} by {size}": resample(cv2.morphologyEx(red, operation, footprint), blocks)
        for size, footprint in _FOOTPRINTS.items()
    }
    return _at_each_scale(left, blocks)


def _local_contrast(red: Array, blocks: tuple[int, int]) -> Planes:
    """The tails and skew of red density against its neighbourhood, whatever the staining."""
    z = red - blur(red, _NEIGHBOURHOOD)
    z /= np.sqrt(blur(z * z, _NEIGHBOURHOOD) + 0.05)
    return _clipped_means("contrast", z, _TAILS, blocks) | _at_each_scale(
        {"skew": z * z * z}, blocks
    )


def _texture(name: str, image: Array, blocks: tuple[int, int], gain: float = 1.0) -> Planes:
    """At each scale: two energies, the shares of three shapes, and coherence."""
    means = curvature_means(image, len(image) // blocks[0], gain)
    planes: Planes = {}
    for sigma in _SCALES:
        blob, hole, ridge, valley, slope, cosine, sine = (blur(plane, sigma) for plane in means)
        energy = ridge + valley + 0.02
        measures = {
            "curvature": np.log(energy),
            "slope": np.log(slope + 0.02),
            "blobs": blob / energy,
            "holes": hole / energy,
            "ridges": ridge / energy,
            "coherence": magnitude(cosine, sine) / (slope + 0.01),
        }
        planes |= {f"{name} {measure}, σ {sigma}": plane for measure, plane in measures.items()}
    return planes
