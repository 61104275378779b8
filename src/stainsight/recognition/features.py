"""Features of stain, texture and attention, one vector for each cell of 8×8 pixels.

Every channel is standardised within the image, and texture enters as logarithms and ratios, so
that a change of lab or patient moves the features little.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from stainsight.arrays import Array
from stainsight.filters import blur, disc, tissue_sample
from stainsight.grid import resample, resample_labels
from stainsight.parallel import kernel, map_threads
from stainsight.stains.result import Stains

CELL = 8
FINEST_MPP = 0.5
FEATURE_COUNT = 151
_SCALES = (0.45, 1.5, 4.0)
_WIDE = 10.0
_LEVELS = (-1.0, 0.0, 1.0, 2.0)
_RED, _GREEN, _HEMATOXYLIN, _EOSIN = range(4)
_TEXTURES = ((_RED, 0), (_RED, 1), (_RED, 2), (_EOSIN, 1))  # channel and pyramid level
_FOOTPRINTS = (disc(1), disc(2), np.ones((9, 9), np.uint8))


def channels(stains: Stains, cells: tuple[int, ...]) -> list[Array]:
    """Red and green density, hematoxylin and eosin, at `CELL` pixels a cell."""
    shape = (cells[0] * CELL, cells[1] * CELL)
    roots = np.sqrt(np.maximum(stains.fit.table, 0) + np.float32(0.02))

    def channel(index: int) -> Array:
        if index >= _HEMATOXYLIN:
            return resample(stains.concentrations[index - _HEMATOXYLIN], shape, sharp=True)
        light = resample(cv2.extractChannel(stains.image, index), shape, sharp=True)
        return cv2.LUT(light, roots[:, index].copy())

    return map_threads(channel, range(4))


def channel_statistics(planes: Sequence[Array], tissue: Array) -> Array:
    """The mean and spread of each channel within the tissue, (4, 2)."""
    inside = resample_labels(tissue, planes[0][::4, ::4].shape)
    samples = [tissue_sample(plane[::4, ::4], inside) for plane in planes]
    return np.array([(sample.mean(), sample.std() + 0.01) for sample in samples])


def cell_features(planes: Sequence[Array], statistics: Array, attention: Sequence[Array]) -> Array:
    """(FEATURE_COUNT, rows, columns) float32. `attention` is saliency, disorder and tissue."""
    cells = (planes[0].shape[0] // CELL, planes[0].shape[1] // CELL)
    halves = map_threads(cv2.pyrDown, planes)
    for half, (mean, spread) in zip(halves, statistics.tolist(), strict=True):
        half -= mean
        half /= spread

    def texture(channel: int, level: int) -> list[Array]:
        image = (
            (planes[channel], halves[channel])[level] if level < 2 else cv2.pyrDown(halves[channel])
        )
        gain = 1 / statistics[channel, 1] if level == 0 else 1.0
        return _texture_features(_stencil_means(image, CELL >> level, gain))

    def smoothed(maps: Sequence[Array]) -> list[Array]:
        pooled = [resample(image, cells) for image in maps]
        return [blur(image, sigma) for image in pooled for sigma in _SCALES]

    def shades(channel: int) -> list[Array]:
        return smoothed([(halves[channel] - (level - 0.5)).clip(0, 1) for level in _LEVELS])

    def sizes(operation: int) -> list[Array]:
        return smoothed([cv2.morphologyEx(halves[_RED], operation, f) for f in _FOOTPRINTS])

    jobs = [
        *((texture, *spec) for spec in _TEXTURES),
        *((shades, channel) for channel in (_RED, _HEMATOXYLIN, _EOSIN)),
        *((sizes, operation) for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE)),
        (smoothed, [*halves, *(np.asarray(image, np.float32) for image in attention)]),
    ]
    groups = map_threads(lambda job: job[0](*job[1:]), jobs)
    wide = [blur(resample(half, cells), _WIDE) for half in halves]
    return np.stack([*(plane for group in groups for plane in group), *wide])


def _texture_features(means: Array) -> list[Array]:
    """At each scale: two energies, the shares of three shapes, and coherence."""
    features = []
    for sigma in _SCALES:
        blob, hole, ridge, valley, slope, cosine, sine = (blur(plane, sigma) for plane in means)
        energy = ridge + valley + 0.02
        features += [np.log(energy), np.log(slope + 0.02), blob / energy, hole / energy]
        features += [ridge / energy, cv2.magnitude(cosine, sine) / (slope + 0.01)]
    return features


def _stencil_means(image: Array, side: int, gain: float) -> Array:
    means = np.empty((7, image.shape[0] // side, image.shape[1] // side), np.float32)
    _stencil(cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REFLECT_101), side, gain, means)
    return means


@kernel
def _stencil(padded: Array, side: int, gain: float, means: Array) -> None:
    """Each cell's mean of the Hessian's rectified eigenvalues and of the gradient's moments."""
    width = padded.shape[1] - 2
    row = np.empty((7, width), np.float32)
    blob, hole, ridge, valley, slope, cosine, sine = (
        row[0],
        row[1],
        row[2],
        row[3],
        row[4],
        row[5],
        row[6],
    )
    zero, two, quarter, eighth = np.float32(0), np.float32(2), np.float32(0.25), np.float32(0.125)
    for cell in range(means.shape[1]):
        row[:] = 0
        for y in range(cell * side, (cell + 1) * side):
            up, mid, down = padded[y], padded[y + 1], padded[y + 2]
            for x in range(width):
                left, centre = (
                    up[x] + two * mid[x] + down[x],
                    up[x + 1] + two * mid[x + 1] + down[x + 1],
                )
                right = up[x + 2] + two * mid[x + 2] + down[x + 2]
                top, bottom = (
                    up[x] + two * up[x + 1] + up[x + 2],
                    down[x] + two * down[x + 1] + down[x + 2],
                )
                xx = (left + right - two * centre) * eighth
                yy = (top + bottom - two * (mid[x] + two * mid[x + 1] + mid[x + 2])) * eighth
                xy = (up[x] - up[x + 2] - down[x] + down[x + 2]) * quarter
                mean, gap = xx + yy, np.sqrt((xx - yy) * (xx - yy) + xy * xy)
                blob[x] += max(-mean - gap, zero)
                hole[x] += max(mean - gap, zero)
                ridge[x] += max(gap - mean, zero)
                valley[x] += max(gap + mean, zero)
            for x in range(width):
                falling, rising = down[x + 2] - up[x], up[x + 2] - down[x]
                dx = (falling + rising + two * (mid[x + 2] - mid[x])) * eighth
                dy = (falling - rising + two * (down[x + 1] - up[x + 1])) * eighth
                length = np.sqrt(dx * dx + dy * dy) + np.float32(1e-6)
                slope[x] += length
                cosine[x] += (dx * dx - dy * dy) / length
                sine[x] += two * dx * dy / length
        for plane in range(7):
            for column in range(means.shape[2]):
                total = zero
                for x in range(side):
                    total += row[plane, column * side + x]
                means[plane, cell, column] = total * gain / (side * side)
