"""Features of stain, texture and attention, one vector for each cell of 8×8 pixels.

Every channel is standardised within the image, and texture enters as logarithms and ratios, so
that a change of lab or patient moves the features little.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.filters import blur, disc, magnitude, tissue_sample
from stainsight.core.grid import resample, resample_labels
from stainsight.core.threads import bands, kernel, map_threads
from stainsight.stains.result import Stains

CELL = 8
FINEST_MPP = 0.5
FEATURE_COUNT = 208
_SCALES = (0.45, 1.5, 4.0)  # in cells
_WIDE = 10.0
_RED, _GREEN, _HEMATOXYLIN, _EOSIN, _RED_SHARE, _BLUE_SHARE = range(6)
# For each channel, the standard scores at which its soft thresholds lie.
_SHADES = {
    _RED: (-1, 0, 1, 2),
    _GREEN: (-2, -1, 0, 1),
    _HEMATOXYLIN: (-1, 0, 1, 2),
    _EOSIN: (-1, 0, 1, 2),
}
_TEXTURES = ((_RED, 0), (_RED, 1), (_RED, 2), (_GREEN, 1), (_EOSIN, 1))  # and pyramid level
_FOOTPRINTS = (disc(1), disc(2), np.ones((9, 9), np.uint8))
_UNBOUNDED = 1e9
_NEIGHBOURHOOD = 6.5  # in half-size pixels


def channels(stains: Stains, cells: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """Red density at `CELL` pixels a cell, and all six channels at half that size.

    The shares of red and blue in the density are a hue that needs no stain vectors.
    """
    shape = (cells[0] * CELL, cells[1] * CELL)
    table = np.maximum(stains.fit.table, 0)
    roots = np.sqrt(table + np.float32(0.02))
    rgb = resample(stains.image, shape, sharp=True)

    def density(channel: int) -> tuple[Array, Array]:
        plane = cv2.LUT(cv2.extractChannel(rgb, channel), roots[:, channel].copy())
        return plane, cv2.pyrDown(plane)

    def stain(index: int) -> Array:
        return cv2.pyrDown(resample(stains.concentrations[index], shape, sharp=True))

    def shares() -> list[Array]:
        planes = cv2.split(cv2.pyrDown(rgb))
        red, green, blue = (cv2.LUT(plane, table[:, c].copy()) for c, plane in enumerate(planes))
        total = red + green + blue + 0.15
        return [red / total, blue / total]

    jobs: list[Callable[[], Any]] = [
        shares,
        *(partial(job, i) for job in (density, stain) for i in (0, 1)),
    ]
    hues, (fine, red), (_, green), hematoxylin, eosin = map_threads(lambda job: job(), jobs)
    return fine, [red, green, hematoxylin, eosin, *hues]


def channel_statistics(halves: Sequence[Array], tissue: Array) -> Array:
    """The mean and spread of each channel within the tissue, (6, 2)."""
    inside = resample_labels(tissue, halves[0][::2, ::2].shape)
    samples = [tissue_sample(half[::2, ::2], inside) for half in halves]
    return np.array([(sample.mean(), sample.std() + 0.005) for sample in samples])


def cell_features(
    fine: Array, halves: Sequence[Array], statistics: Array, attention: Sequence[Array]
) -> Array:
    """(FEATURE_COUNT, rows, columns) float32. `attention` is saliency, disorder and tissue.

    `halves` are standardised in place.
    """
    cells = (fine.shape[0] // CELL, fine.shape[1] // CELL)

    def standardise(channel: int) -> None:
        (mean, spread), half = statistics[channel].tolist(), halves[channel]
        half -= mean
        half /= spread

    map_threads(standardise, range(len(halves)))

    def smoothed(maps: Iterable[Array]) -> list[Array]:
        pooled = [resample(np.asarray(image, np.float32), cells) for image in maps]
        return [blur(image, sigma) for image in pooled for sigma in _SCALES]

    def texture(channel: int, level: int) -> list[Array]:
        if level == 0:
            return _texture_features(_stencil_means(fine, CELL, 1 / statistics[channel, 1]))
        image = halves[channel] if level == 1 else cv2.pyrDown(halves[channel])
        return _texture_features(_stencil_means(image, CELL >> level, 1.0))

    def clipped(image: Array, ranges: list[tuple[float, float]]) -> list[Array]:
        means = np.empty((len(ranges), *cells), np.float32)
        _clipped_means(image, np.array(ranges, np.float32), means)
        return smoothed(means)

    def shades(channel: int) -> list[Array]:
        return clipped(halves[channel], [(level - 0.5, level + 0.5) for level in _SHADES[channel]])

    def sizes(operation: int) -> list[Array]:
        return smoothed(cv2.morphologyEx(halves[_RED], operation, own) for own in _FOOTPRINTS)

    def tails(z: Array) -> list[Array]:
        return clipped(z, [(0, _UNBOUNDED), (1, _UNBOUNDED), (-_UNBOUNDED, -1)])

    def local_contrast() -> list[Array]:
        z = halves[_RED] - blur(halves[_RED], _NEIGHBOURHOOD)
        z /= np.sqrt(blur(z * z, _NEIGHBOURHOOD) + 0.05)
        return [*tails(z), *smoothed([z * z * z])]

    def means() -> list[Array]:
        wide = [blur(resample(half, cells), _WIDE) for half in halves[:_RED_SHARE]]
        return [*smoothed([*halves, *attention]), *wide]

    jobs: list[Callable[[], list[Array]]] = [
        local_contrast,
        *(partial(texture, *spec) for spec in _TEXTURES),
        *(partial(shades, channel) for channel in _SHADES),
        *(partial(sizes, operation) for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE)),
        partial(tails, halves[_RED_SHARE]),
        means,
    ]
    planes = [plane for group in map_threads(lambda job: job(), jobs) for plane in group]
    stacked = np.empty((len(planes), *cells), np.float32)
    parts = [slice(*band) for band in bands(len(planes), 64)]
    map_threads(lambda part: np.stack(planes[part], out=stacked[part]), parts)
    return stacked


def _texture_features(means: Array) -> list[Array]:
    """At each scale: two energies, the shares of three shapes, and coherence."""
    features = []
    for sigma in _SCALES:
        blob, hole, ridge, valley, slope, cosine, sine = (blur(plane, sigma) for plane in means)
        energy = ridge + valley + 0.02
        features += [np.log(energy), np.log(slope + 0.02), blob / energy, hole / energy]
        features += [ridge / energy, magnitude(cosine, sine) / (slope + 0.01)]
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
            _cell_means(row[plane], side, gain, means[plane, cell])


@kernel
def _clipped_means(image: Array, ranges: Array, means: Array) -> None:
    """Each cell's mean of the image, clipped to each range in turn."""
    side, sums = image.shape[0] // means.shape[1], np.empty(image.shape[1], np.float32)
    for cell in range(means.shape[1]):
        for plane in range(len(ranges)):
            low, high = ranges[plane, 0], ranges[plane, 1]
            sums[:] = 0
            for y in range(cell * side, (cell + 1) * side):
                row = image[y]
                for x in range(len(sums)):
                    sums[x] += min(max(row[x], low), high)
            _cell_means(sums, side, 1.0, means[plane, cell])


@kernel
def _cell_means(column_sums: Array, side: int, gain: float, out: Array) -> None:
    scale = np.float32(gain / (side * side))
    out[:] = 0
    for x in range(side):
        for column in range(len(out)):
            out[column] += column_sums[column * side + x] * scale
