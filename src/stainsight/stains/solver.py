"""The concentration update of Vega et al. (2019), eqs. 20–22, as Gauss–Seidel sweeps.

All stains of a pixel are solved together, which converges far sooner than one stain at a time.
A row takes the new values of the row above and the old ones beside it, so its loops vectorise.
Differences are forward, and zero at the last row and column.
"""

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.threads import kernel

# A polynomial for log10(1 + x), within 2e-7 for the fractions that grey levels have.
_FRACTIONS = np.arange(128) / 128
_LOG10_OF_ONE_PLUS = tuple(np.polyfit(_FRACTIONS, np.log10(1 + _FRACTIONS), 7).astype(np.float32))


@kernel
def gram_matrix(vectors: Array, variance: Array) -> Array:
    """Compute ⟨MᵀM⟩, by eq. 29."""
    gram = np.empty((len(vectors), len(vectors)), np.float32)
    for s in range(len(vectors)):
        for k in range(len(vectors)):
            a, b = vectors[s], vectors[k]
            gram[s, k] = a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + (s == k) * variance[s]
    return gram


def pseudo_inverse(gram: Array, vectors: Array) -> Array:
    """Compute M⁺, one row a stain."""
    inverse = vectors.astype(np.float32)
    _solve(gram, np.zeros(inverse.shape, np.float32), inverse)
    return inverse


@kernel
def sweep(c: Array, plain: Array, gram: Array, strength: Array, floor: Array) -> None:
    """Move `c` one step towards the solution of eq. 22, divided through by β.

    `plain` is the least-squares answer, `gram` is ⟨MᵀM⟩, `strength` is α/β and `floor` is the
    covariance term of eq. 36. The unknown is `c − plain`, which keeps float32 accurate.
    """
    stains, height, width = c.shape
    weights = np.zeros((2, stains, width + 1), np.float32)
    padded, system = np.empty(width + 2, np.float32), np.empty((2, stains, width), np.float32)
    for y in range(height):
        _sweep_row(c, c, plain, y, height, gram, strength, floor, weights, padded, system)


@kernel
def separate_rows(
    rgb: Array,
    white: Array,
    inverse: Array,
    gram: Array,
    strength: Array,
    floor: Array,
    sweeps: int,
    top: int,
    bottom: int,
    halo: int,
    out: Array,
) -> None:
    """Fill rows `top` to `bottom` of `out` by least squares, and `sweep` them so many times.

    Each sweep follows one row behind the last, so only a few rows are held, and they stay in the
    processor's cache.
    """
    stains, _, width = out.shape
    first = max(top - halo, 0)
    height, held = min(bottom + halo, len(rgb)) - first, sweeps + 2
    plain, c = (
        np.empty((stains, held, width), np.float32),
        np.empty((stains, held, width), np.float32),
    )
    weights = np.zeros((sweeps, 2, stains, width + 1), np.float32)
    padded, system = np.empty(width + 2, np.float32), np.empty((2, stains, width), np.float32)
    for newest in range(bottom - first + sweeps):
        if newest < height:
            _unmix_row(rgb[first + newest], white, inverse, plain, newest % held)
        for k in range(max(newest - height, 0), min(newest, sweeps)):
            y, old = newest - 1 - k, c if k else plain
            _sweep_row(old, c, plain, y, height, gram, strength, floor, weights[k], padded, system)
        done = newest - sweeps
        if first + done >= top:
            _copy_row(c if sweeps else plain, done % held, out, first + done)


@kernel
def gradient_moments(c: Array, floor: float) -> tuple[float, float]:
    """Compute the means of √u and of 1/√u (eq. 34) for one stain."""
    height, width = c.shape
    padded = np.empty(width + 2, np.float32)
    weights = np.empty(width + 1, np.float32)
    one = np.float32(1)
    root = inverse = 0.0
    for y in range(height):
        _pad(c[y], padded)
        _weights(padded, c[min(y + 1, height - 1)], one, np.float32(floor), weights)
        for x in range(width):
            root += one / weights[x + 1]
            inverse += weights[x + 1]
    return root / c.size, inverse / c.size


@kernel
def _unmix_row(rgb: Array, white: Array, inverse: Array, out: Array, y: int) -> None:
    """Least squares, C = M⁺Y. `white` is log10 of the background.

    It takes two stains at a time, so that the usual two need one pass and store no density.
    """
    pixels, white_red, white_green, white_blue = rgb.reshape(-1), white[0], white[1], white[2]
    for s in range(len(out) - 1):
        first, r, g, b = out[s, y], inverse[s, 0], inverse[s, 1], inverse[s, 2]
        second, r2, g2, b2 = out[s + 1, y], inverse[s + 1, 0], inverse[s + 1, 1], inverse[s + 1, 2]
        for x in range(len(first)):
            red = white_red - _log10(pixels[3 * x])
            green = white_green - _log10(pixels[3 * x + 1])
            blue = white_blue - _log10(pixels[3 * x + 2])
            first[x], second[x] = r * red + g * green + b * blue, r2 * red + g2 * green + b2 * blue


@kernel
def _log10(level: np.uint8) -> np.float32:
    """Of a grey level, at least 1. A table, or the library's log, cannot be vectorised."""
    bits = np.float32(max(level, np.uint8(1))).view(np.int32)
    exponent = np.float32(np.int32(bits >> 23) - np.int32(127))
    fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
    result = np.float32(0)
    for coefficient in _LOG10_OF_ONE_PLUS:
        result = result * fraction + coefficient
    return result + exponent * np.float32(np.log10(2))


@kernel
def _sweep_row(
    old: Array,
    c: Array,
    plain: Array,
    y: int,
    height: int,
    gram: Array,
    strength: Array,
    floor: Array,
    weights: Array,
    padded: Array,
    system: Array,
) -> None:
    """Row `y` of a sweep from `old` into `c`. Arrays with fewer rows than `height` wrap around."""
    stains, held, width = c.shape
    here, up, down = y % held, (y - 1) % held, min(y + 1, height - 1) % held
    diagonal, pull = system[0], system[1]
    for s in range(stains):
        above, below = c[s, up] if y else old[s, here], old[s, down]
        current, upper = weights[y % 2, s], weights[1 - y % 2, s]
        _pad(old[s, here], padded)
        _weights(padded, below, np.float32(strength[s]), np.float32(floor[s]), current)
        _neighbours(padded, above, below, plain[s, here], current, upper, diagonal[s], pull[s])
    _solve(gram, diagonal, pull)
    for s in range(stains):
        row, start, step = c[s, here], plain[s, here], pull[s]
        for x in range(width):
            row[x] = start[x] + step[x]


@kernel
def _copy_row(source: Array, source_y: int, target: Array, target_y: int) -> None:
    for s in range(len(source)):
        old, new = source[s, source_y], target[s, target_y]
        for x in range(len(old)):
            new[x] = old[x]


@kernel
def _pad(row: Array, padded: Array) -> None:
    for x in range(len(row)):
        padded[x + 1] = row[x]
    padded[0], padded[-1] = row[0], row[-1]


@kernel
def _weights(padded: Array, below: Array, scale: np.float32, floor: np.float32, out: Array) -> None:
    """`scale` / √u, with u from eqs. 32 and 36. `out[0]` stands for the pixel left of the row."""
    for x in range(len(below)):
        across, down = padded[x + 2] - padded[x + 1], below[x] - padded[x + 1]
        out[x + 1] = scale / np.sqrt(across * across + down * down + floor)


@kernel
def _neighbours(
    padded: Array,
    above: Array,
    below: Array,
    plain: Array,
    current: Array,
    upper: Array,
    diagonal: Array,
    pull: Array,
) -> None:
    """The prior's share of eq. 21: its diagonal, and the pull of the four neighbours."""
    for x in range(len(plain)):
        here, left, up = current[x + 1], current[x], upper[x + 1]
        total = here + here + left + up
        around = here * (padded[x + 2] + below[x]) + left * padded[x] + up * above[x]
        diagonal[x], pull[x] = total, around - total * plain[x]


@kernel
def _solve(gram: Array, diagonal: Array, pull: Array) -> None:
    """Solve (gram + diagonal)·x = pull in each column, into `pull`."""
    if len(gram) == 2:
        _solve_two(gram, diagonal, pull)
    else:
        _solve_three(gram, diagonal, pull)


@kernel
def _solve_two(gram: Array, diagonal: Array, pull: Array) -> None:
    g00, g01, g11 = gram[0, 0], gram[0, 1], gram[1, 1]
    d0, d1, p0, p1 = diagonal[0], diagonal[1], pull[0], pull[1]
    for x in range(len(p0)):
        a, b, p, q = g00 + d0[x], g11 + d1[x], p0[x], p1[x]
        scale = np.float32(1) / (a * b - g01 * g01)
        p0[x], p1[x] = (b * p - g01 * q) * scale, (a * q - g01 * p) * scale


@kernel
def _solve_three(gram: Array, diagonal: Array, pull: Array) -> None:
    g00, g11, g22, f, e, d = gram[0, 0], gram[1, 1], gram[2, 2], gram[0, 1], gram[0, 2], gram[1, 2]
    d0, d1, d2, p0, p1, p2 = diagonal[0], diagonal[1], diagonal[2], pull[0], pull[1], pull[2]
    for x in range(len(p0)):
        a, b, c, p, q, r = g00 + d0[x], g11 + d1[x], g22 + d2[x], p0[x], p1[x], p2[x]
        aa, ab, ac, bc = b * c - d * d, d * e - f * c, f * d - b * e, e * f - a * d
        scale = np.float32(1) / (a * aa + f * ab + e * ac)
        p0[x] = (aa * p + ab * q + ac * r) * scale
        p1[x] = (ab * p + (a * c - e * e) * q + bc * r) * scale
        p2[x] = (ac * p + bc * q + (a * b - f * f) * r) * scale
