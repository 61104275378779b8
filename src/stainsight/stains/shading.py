"""Uneven light, told apart from tissue by its colour.

Stain darkens and colours at once, and a shadow only darkens. So the brightness of the palest spots
in each patch of the image is regressed on their colour and on a smooth surface together. What the
colour cannot explain, and the surface can, is the light. Values are log10 of intensity.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.grid import resample_labels
from stainsight.core.threads import kernel
from stainsight.stains.sampling import Spots, quantile

SIDE = 32  # of a map of the light
DEEPEST_SHADOW = 0.1  # a share of the full light; a darker place holds little but noise

_PATCHES = 12  # along each side of the image
_FEWEST_PATCHES = 36
_LEAST_SHADING = 0.03  # 7%. Tissue in even light mimics this much in about one field of fifty.
# In standard errors. At low power, tissue can mimic a deep shadow, but only a ragged one. So the
# certainty that is asked for grows with the depth: by one for each `_DEPTH_PER_ERROR`, to a limit.
_LEAST_CERTAINTY, _MOST_CERTAINTY, _DEPTH_PER_ERROR = 4.0, 9.0, 0.016
_LEAST_SCATTER = 0.002
_SCATTER_OF_GLASS = 0.005
_PATCHES_ALIKE = 4.0  # neighbours hold the same tissue, so about this many count as one
_TOO_BRIGHT = np.log10(1.04 * 255)
_ROUGHEST_GLASS = 0.12  # of its green, in a noisy and sharpened photograph
_GLASS_STEP = 0.022  # from one patch of glass to the next
_DIMMEST_SHEET = 0.1  # below the brightest glass; anything flat and darker is pen
_TINT_REACH = 0.6  # a camera's tint changes over about a third of the field, which spans 2
_TINT_NOISE = 0.02  # a patch's variance, as a share of the tint's
_MOST_UNFORESEEN = 0.45  # of the spread in a sheet; pale tissue changes more abruptly than light
_PURE_WHITE = np.log10(254.5)  # unscanned, or too bright to measure


@dataclass(frozen=True)
class _Patches:
    """One row for each patch, in reading order."""

    count: Array  # of its spots
    place: Array  # (n, 2) of its palest spots, from -1 to 1
    colour: Array  # (n, 3) their mean
    roughness: Array  # their mean, as a share of their green


def estimate_shading(spots: Spots, shape: tuple[int, ...]) -> Array | None:
    """Map the share of the full light, (SIDE, SIDE, 3); None if the light is even."""
    patches = _summarise_patches(spots, shape)
    if np.count_nonzero(patches.count) < _FEWEST_PATCHES:
        return None
    light = _empty_field(patches)
    if light is None:
        grey = _grey_shading(patches)
        light = _glass_shading(patches, grey)
        if grey is not None:
            light = (_MAP_SURFACES @ grey)[:, None] + (np.zeros(3) if light is None else light)
    if light is None or np.ptp(light.T.copy(), axis=1).max() < _LEAST_SHADING:
        return None
    # Behind a field stop the surface is a guess, so the full light is sought where there are spots.
    seen = resample_labels((patches.count > 0).reshape(_PATCHES, _PATCHES), (SIDE, SIDE))
    light -= light.T.compress(seen.ravel(), 1).max(1)
    return (10 ** light.astype(np.float32)).clip(DEEPEST_SHADOW, 1).reshape(SIDE, SIDE, 3)


def _summarise_patches(spots: Spots, shape: tuple[int, ...]) -> _Patches:
    count, palest = np.zeros(_PATCHES**2), np.zeros((_PATCHES**2, 6))
    _average_palest(
        spots.position, spots.colour, spots.roughness[1], shape[0], shape[1], count, palest
    )
    colour = np.maximum(palest[:, 2:5], 1)
    return _Patches(count, palest[:, :2], np.log10(colour), palest[:, 5] / colour[:, 1])


def _surfaces(place: Array) -> Array:
    """The shapes that light is made of: two tilts, a bowl, and finer ones."""
    y, x = place.T
    bowl = x * x + y * y
    xx, xy, yy = x * x, x * y, y * y
    finer = [xx * x, xx * y, x * yy, y * yy, xx * xx, xx * xy, xy * xy, xy * yy, yy * yy]
    return np.array([y, x, bowl, xx - yy, xy, bowl * bowl * bowl, *finer]).T


_MAP_AXIS = (2 * np.arange(SIDE) + 1) / SIDE - 1
_MAP_SURFACES = _surfaces(_MAP_AXIS[np.indices((SIDE, SIDE)).reshape(2, -1).T])
# How much of each of `_surfaces` a microscope is likely to show, as a standard deviation.
_LIKELY = np.array([0.1, 0.1, 0.2, 0.02, 0.02, 0.005, *[0.01] * 4, 0.02, 0.01, 0.03, 0.01, 0.02])
# Red falls by a part of what green loses, and each stain's part is its own.
_LIKELY_OF_COLOUR = np.array([100, 1, 1])


def _empty_field(patches: _Patches) -> Array | None:
    """The light on the map, if the field is so smooth that it can hold nothing else."""
    if patches.roughness.max() > 3 * _ROUGHEST_GLASS:  # noise counts for more in deep shadow
        return None
    seen = patches.count > 0
    surfaces, colour = _surfaces(patches.place[seen]), patches.colour[seen]
    design = np.column_stack([surfaces, np.ones(len(colour))])
    weights = cv2.solve(design, colour, flags=cv2.DECOMP_NORMAL | cv2.DECOMP_CHOLESKY)[1]
    if (design @ weights - colour).std(0).max() > _SCATTER_OF_GLASS:
        return None
    return _MAP_SURFACES @ weights[:-1]


def _grey_shading(patches: _Patches) -> Array | None:
    """The weights of `_surfaces`. The tilts and the bowl alone decide whether there are any."""
    seen = (patches.count > 0) & (patches.colour.min(1) < _PURE_WHITE)
    if np.count_nonzero(seen) < _FEWEST_PATCHES:
        return None
    place, colour = patches.place.compress(seen, 0), patches.colour.compress(seen, 0)
    y, x = place.T
    broad = np.array([y, x, y * y + x * x])
    weights, errors = _regress(colour, broad, rounds=2)
    if weights[2] > 0:  # no lens is darkest in the middle
        weights[2] = 0
    depth = np.ptp(weights @ broad)
    certainty = min(max(depth / _DEPTH_PER_ERROR, _LEAST_CERTAINTY), _MOST_CERTAINTY)
    if depth < _LEAST_SHADING or (np.abs(weights) < certainty * errors).all():
        return None
    surfaces = _surfaces(place)
    weights, _ = _regress(colour, surfaces.T, rounds=5)
    light = surfaces @ weights
    # Nothing in a shadow can be brighter than its light.
    corrected = colour.max(1) - light + light.max()
    return None if quantile(corrected, 0.9) > _TOO_BRIGHT else weights


def _regress(colour: Array, surfaces: Array, rounds: int) -> tuple[Array, Array]:
    """The weight in red of each row of `surfaces`, and its standard error.

    The patches that fit badly count for less in each round (Cauchy weights).
    """
    (red, green, blue), count = colour.T.copy(), len(surfaces)
    design = np.concatenate([surfaces, [np.ones(len(red)), red - green, blue - green]])
    prior = np.diag(np.concatenate([_LIKELY[:count], _LIKELY_OF_COLOUR]) ** -2)
    misfit, scatter = np.zeros(len(red)), 5 * _LEAST_SCATTER
    for _ in range(rounds):
        trusted = design / (_PATCHES_ALIKE * (scatter**2 + misfit * misfit / 4))
        covariance = cv2.invert(trusted @ design.T + prior, flags=cv2.DECOMP_CHOLESKY)[1]
        weights = covariance @ (trusted @ red)
        misfit = np.abs(red - weights @ design)
        scatter = 1.5 * float(quantile(misfit, 0.5)) + _LEAST_SCATTER
    return weights[:count], np.sqrt(covariance.diagonal()[:count])


def _glass_shading(patches: _Patches, grey: Array | None) -> Array | None:
    """What is still uneven in a sheet of glass, in each channel: a camera's tint varies too."""
    flat = _find_flat(patches)
    if np.count_nonzero(flat) < _PATCHES // 2:
        return None
    colour = patches.colour
    if grey is not None:
        colour = colour - (_surfaces(patches.place) @ grey)[:, None]
    glass = _sheets_of_glass(colour, flat)
    if not glass.any() or np.ptp(colour[glass], axis=0).max() < _LEAST_SHADING:
        return None
    # A Gaussian process follows the glass, and fades to its mean under the tissue.
    (y, x), values = patches.place[glass].T, colour[glass] - colour[glass].mean(0)
    covariance = _likeness(y, y) * _likeness(x, x) + _TINT_NOISE * np.eye(len(y), dtype=np.float32)
    if grey is None and not _changes_smoothly(values, covariance):
        return None
    weights = np.linalg.solve(covariance, values).T[:, None]
    # Likeness factors into the two axes, so the whole map is one small matrix product.
    tint = (_likeness(_MAP_AXIS, y) * weights) @ _likeness(x, _MAP_AXIS)
    return tint.reshape(3, -1).T.copy()


def _changes_smoothly(values: Array, covariance: Array) -> bool:
    """Whether the other patches foretell each one, in the channel that varies most."""
    channel, precision = values[:, np.ptp(values, axis=0).argmax()], np.linalg.inv(covariance)
    misses = precision @ channel / precision.diagonal()  # when each is left out in turn
    return bool(misses @ misses <= _MOST_UNFORESEEN**2 * (channel @ channel))


def _find_flat(patches: _Patches) -> Array:
    """Glass is far smoother than the tissue beside it, unless all of the field is alike."""
    seen = patches.count > 0
    ordered = np.sort(patches.roughness[seen])
    smooth, rough = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
    limit = _ROUGHEST_GLASS if rough <= 2 * smooth else min(rough / 3, _ROUGHEST_GLASS)
    return seen & (patches.roughness <= limit)


def _likeness(first: Array, second: Array) -> Array:
    """How alike the light is at each two places along one axis."""
    apart = first.astype(np.float32)[:, None] - second.astype(np.float32)
    return np.exp(apart * apart * (-0.5 / _TINT_REACH**2))


def _sheets_of_glass(colour: Array, flat: Array) -> Array:
    """The brightest flat patch, those that are no pinker, and all that join them with no step."""
    red, green, blue = colour.T
    brightest = int(np.where(flat, green, -np.inf).argmax())
    if green[brightest] < green.max() - _LEAST_SHADING:
        return np.zeros_like(flat)
    pinkness = (red + blue) / 2 - green
    seeds = flat & (pinkness <= pinkness[brightest]) & (green >= green[brightest] - _DIMMEST_SHEET)
    if colour[brightest].min() >= _PURE_WHITE:  # perhaps unscanned, beside glass that is darker
        seeds = flat & (colour.min(1) >= _PURE_WHITE)
    picture = np.where(flat[:, None], colour, -1).astype(np.float32).reshape(_PATCHES, _PATCHES, 3)
    joined, step = np.zeros((_PATCHES + 2, _PATCHES + 2), np.uint8), (_GLASS_STEP,) * 3
    for row, column in np.argwhere(seeds.reshape(_PATCHES, _PATCHES)).tolist():
        if not joined[row + 1, column + 1]:
            cv2.floodFill(
                picture, joined, (column, row), 0, step, step, 4 | cv2.FLOODFILL_MASK_ONLY
            )
    return joined[1:-1, 1:-1].ravel() > 0


@kernel
def _average_palest(
    position: Array,
    colour: Array,
    rough: Array,
    height: int,
    width: int,
    count: Array,
    palest: Array,
) -> None:
    """Fill the last two arrays. The palest spots are the brighter half of the brighter half."""
    patch, brightness = np.empty(len(position), np.int64), np.empty(len(position))
    down, across = _PATCHES / height, _PATCHES / width
    for i in range(len(position)):
        patch[i] = int(position[i, 0] * down) * _PATCHES + int(position[i, 1] * across)
        brightness[i] = 2 * colour[0, i] + colour[1, i] + colour[2, i]
    least, total = np.zeros(len(count)), np.zeros(len(count))
    for _ in range(2):
        for i in range(len(position)):
            taken = brightness[i] >= least[patch[i]]
            total[patch[i]] += taken * brightness[i]
            count[patch[i]] += taken
        for p in range(len(count)):
            least[p], total[p], count[p] = total[p] / max(count[p], 1) - 1e-3, 0, 0
    chosen, found = np.empty(len(position), np.int64), 0
    for i in range(len(position)):  # listed first, since a branch here is guessed wrong too often
        chosen[found] = i
        found += brightness[i] >= least[patch[i]]
    for i in chosen[:found]:
        p = patch[i]
        count[p] += 1
        palest[p, 0] += (2 * position[i, 0] + 1) / height - 1
        palest[p, 1] += (2 * position[i, 1] + 1) / width - 1
        for channel in range(3):
            palest[p, 2 + channel] += colour[channel, i]
        palest[p, 5] += rough[i]
    for p in range(len(count)):
        for k in range(6):
            palest[p, k] /= max(count[p], 1)
