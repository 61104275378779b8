"""Small, repeatable samples of an image, from which every global constant is fitted."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.threads import kernel

NEAR, FAR = 5, 14
_FEWEST_SPOTS, _MOST_SPOTS = 2048, 8192
_STEPS = (0.5698402909980532, 0.7548776662466927)  # Roberts's R2 sequence
_INCOHERENT = 60  # grey levels between neighbours, on average
_COHERENCE_SPOTS = 256  # enough to know that average within a few levels
_WELL_LIT, _FEW = 225, 0.005  # with so few spots this bright, a pixel of 255 is a fault
_PATCH_HEIGHT, _PATCH_WIDTH = 10, 20


@dataclass(frozen=True)
class Spots:
    """Points spread evenly over an image, with what lies around each."""

    position: Array  # (n, 2) row and column
    colour: Array  # (3, n) mean of 3×3 pixels
    roughness: Array  # (2, n) range of green among the near neighbours, and among all

    def only(self, chosen: Array) -> "Spots":
        """The spots where a boolean array is true."""
        colour, roughness = self.colour.compress(chosen, 1), self.roughness.compress(chosen, 1)
        return Spots(self.position.compress(chosen, 0), colour, roughness)


def sample_spots(rgb: Array, count: int | None = None) -> Spots:
    """Sample on a low-discrepancy sequence, which cannot beat against a pattern in the image."""
    count = count or min(max(rgb.shape[0] * rgb.shape[1] // 32, _FEWEST_SPOTS), _MOST_SPOTS)
    rgb = read_only(np.ascontiguousarray(rgb).view())
    position = _spread_evenly(count, rgb.shape[0], rgb.shape[1])
    # Where neighbours are unrelated, as in a very coarse image, their mean would mix stains.
    radius = int(_mean_step(rgb, position[:_COHERENCE_SPOTS]) <= _INCOHERENT)
    colour, greens = np.empty((3, count), np.float32), np.empty((9, count), np.uint8)
    _read_spots(rgb, radius, position, colour, greens)
    roughness = _ranges(greens)
    if np.count_nonzero(colour > _WELL_LIT) < _FEW * count and rgb.max() == 255:
        _leave_out_hot_pixels(rgb, position, colour)
    return Spots(position, colour, roughness)


def sample_patches(rgb: Array, centres: Array) -> Array:
    """Cut a strip of patches around some of `centres`; a tiny image is its own sample."""
    height, width = rgb.shape[:2]
    if height * width <= 96 * 96:
        return rgb
    count = min(max(height * width // 16384, 16), 96)
    tall, wide = min(_PATCH_HEIGHT, height), min(_PATCH_WIDTH, width)
    return read_only(_join_patches(rgb, centres[:count], tall, wide))


def quantile(values: Array, share: float) -> Array:
    """Find the nearest-rank quantile along the last axis, many times quicker than numpy."""
    rank = int(share * (values.shape[-1] - 1) + 0.5)
    ordered = values.copy()
    ordered.partition(rank)
    return ordered[..., rank]


@kernel
def _join_patches(rgb: Array, centres: Array, tall: int, wide: int) -> Array:
    strip = np.empty((tall, wide * len(centres), 3), np.uint8)
    for i in range(len(centres)):
        top = min(max(centres[i, 0] - tall // 2, 0), rgb.shape[0] - tall)
        left = min(max(centres[i, 1] - wide // 2, 0), rgb.shape[1] - wide)
        for y in range(tall):
            for x in range(wide):
                for channel in range(3):
                    strip[y, i * wide + x, channel] = rgb[top + y, left + x, channel]
    return strip


@lru_cache(maxsize=4)
def _spread_evenly(count: int, height: int, width: int) -> Array:
    shares = 0.5 + np.outer(np.arange(count), _STEPS)
    return read_only(((shares - np.floor(shares)) * (height, width)).astype(np.int64))


@kernel
def _mean_step(rgb: Array, position: Array) -> float:
    """The mean of each spot's largest step in red to a neighbour."""
    (height, width), values, steps = rgb.shape[:2], rgb.reshape(-1), 0
    for i in range(len(position)):
        y, x = position[i, 0], position[i, 1]
        red, step = _pixel(values, 3 * (y * width + x))[0], 0
        for row in _around(y, 1, height, 3 * width):
            for column in _around(x, 1, width, 3):
                step = max(step, abs(_pixel(values, row + column)[0] - red))
        steps += step
    return steps / len(position)


@kernel
def _read_spots(rgb: Array, radius: int, position: Array, colour: Array, greens: Array) -> None:
    """Fill in each spot's colour, and the green at its centre, near corners and far corners."""
    (height, width), values = rgb.shape[:2], rgb.reshape(-1)
    for i in range(len(position)):
        y, x = position[i, 0], position[i, 1]
        red = green = blue = 0
        for row in _around(y, radius, height, 3 * width):
            for column in _around(x, radius, width, 3):
                r, g, b = _pixel(values, row + column)
                red, green, blue = red + r, green + g, blue + b
        colour[0, i], colour[1, i], colour[2, i] = red / 9, green / 9, blue / 9
        greens[0, i] = green // 9
        for ring, reach in enumerate((NEAR, FAR)):
            up, _, down = _around(y, reach, height, 3 * width)
            left, _, right = _around(x, reach, width, 3)
            for k, offset in enumerate((up + left, up + right, down + left, down + right)):
                greens[1 + 4 * ring + k, i] = _pixel(values, offset)[1]


@kernel
def _ranges(greens: Array) -> Array:
    """`Spots.roughness`. In a loop of its own it vectorises, and has no branch to guess."""
    roughness = np.empty((2, greens.shape[1]), np.float32)
    for i in range(greens.shape[1]):
        low = high = greens[0, i]
        for ring in range(2):
            for k in range(1 + 4 * ring, 5 + 4 * ring):
                low, high = min(low, greens[k, i]), max(high, greens[k, i])
            roughness[ring, i] = high - low
    return roughness


@kernel
def _around(index: int, reach: int, length: int, stride: int) -> tuple[int, int, int]:
    """The offsets of a row or column and of one on each side, kept inside the image."""
    return max(index - reach, 0) * stride, index * stride, min(index + reach, length - 1) * stride


@kernel
def _pixel(values: Array, offset: int) -> tuple[int, int, int]:
    # An unsigned index spares numba its test for counting from the end.
    red, green, blue = np.uint64(offset), np.uint64(offset + 1), np.uint64(offset + 2)
    return int(np.int64(values[red])), int(np.int64(values[green])), int(np.int64(values[blue]))


@kernel
def _leave_out_hot_pixels(rgb: Array, position: Array, colour: Array) -> None:
    """In a dim image, a spot with a hot pixel would pass for the brightest glass."""
    for i in range(len(position)):
        y, x = position[i, 0], position[i, 1]
        for channel in range(3):
            count = total = 0
            for row in range(max(y - 1, 0), min(y + 2, rgb.shape[0])):
                for column in range(max(x - 1, 0), min(x + 2, rgb.shape[1])):
                    if rgb[row, column, channel] < 255:
                        count, total = count + 1, total + rgb[row, column, channel]
            if 0 < count < 9:
                colour[channel, i] = total / count
