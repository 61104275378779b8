"""The concentration update of Vega et al. (2019), eqs. 20–22, as Gauss–Seidel sweeps.

All stains of a pixel are solved together, which converges far sooner than one stain at a time.
A row takes the new values of the row above and the old ones beside it, so its loops vectorise.
Differences are forward, and zero at the last row and column.
"""

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.threads import kernel


@kernel
def gram_matrix(vectors: Array, variance: Array) -> Array:
    """⟨MᵀM⟩, by eq. 29."""
    gram = np.empty((len(vectors), len(vectors)), np.float32)
    for s in range(len(vectors)):
        for k in range(len(vectors)):
            a, b = vectors[s], vectors[k]
            gram[s, k] = a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + (s == k) * variance[s]
    return gram


def pseudo_inverse(gram: Array, vectors: Array) -> Array:
    """M⁺, one row a stain."""
    inverse = vectors.astype(np.float32)
    _solve(gram, np.zeros(inverse.shape, np.float32), inverse)
    return inverse


@kernel
def unmix(rgb: Array, left: int, table: Array, inverse: Array, out: Array) -> None:
    """Least squares, C = M⁺Y, for the columns of `rgb` from `left` that `out` has room for."""
    stains, height, width = out.shape
    density = np.empty((3, width), np.float32)
    red, green, blue = density[0], density[1], density[2]
    for y in range(height):
        pixels = rgb[y, left : left + width].reshape(-1)
        for x in range(width):
            red[x] = table[pixels[3 * x], 0]
            green[x] = table[pixels[3 * x + 1], 1]
            blue[x] = table[pixels[3 * x + 2], 2]
        for s in range(stains):
            row, r, g, b = out[s, y], inverse[s, 0], inverse[s, 1], inverse[s, 2]
            for x in range(width):
                row[x] = r * red[x] + g * green[x] + b * blue[x]


@kernel
def sweep(c: Array, plain: Array, gram: Array, strength: Array, floor: Array) -> None:
    """Move `c` one step towards the solution of eq. 22, divided through by β.

    `plain` is the least-squares answer, `gram` is ⟨MᵀM⟩, `strength` is α/β and `floor` is the
    covariance term of eq. 36. The unknown is `c − plain`, which keeps float32 accurate.
    """
    stains, height, width = c.shape
    weights = np.zeros((2, stains, width + 1), np.float32)
    padded = np.empty(width + 2, np.float32)
    diagonal = np.empty((stains, width), np.float32)
    pull = np.empty((stains, width), np.float32)
    for y in range(height):
        for s in range(stains):
            row, above, below = c[s, y], c[s, max(y - 1, 0)], c[s, min(y + 1, height - 1)]
            own, upper = weights[y % 2, s], weights[1 - y % 2, s]
            _pad(row, padded)
            _weights(padded, below, np.float32(strength[s]), np.float32(floor[s]), own)
            _neighbours(padded, above, below, plain[s, y], own, upper, diagonal[s], pull[s])
        _solve(gram, diagonal, pull)
        for s in range(stains):
            row, start, step = c[s, y], plain[s, y], pull[s]
            for x in range(width):
                row[x] = start[x] + step[x]


@kernel
def gradient_moments(c: Array, floor: float) -> tuple[float, float]:
    """The means of √u and of 1/√u (eq. 34) for one stain."""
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
    own: Array,
    upper: Array,
    diagonal: Array,
    pull: Array,
) -> None:
    """The prior's share of eq. 21: its diagonal, and the pull of the four neighbours."""
    for x in range(len(plain)):
        here, left, up = own[x + 1], own[x], upper[x + 1]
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
