"""Everything that separation needs to know about an image, and how it is applied to pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.threads import bands, map_threads
from stainsight.stains import solver
from stainsight.stains.density import density_table

_TILE_HEIGHT, _TILE_WIDTH = 128, 1024
_TOO_SMALL_TO_SHARE = 2**17


@dataclass(frozen=True)
class Posterior:
    """What Algorithm 1 settled on. Arrays have one entry a stain."""

    alpha: Array
    beta: float
    gamma: Array  # infinite where the vector was held fixed
    gradient_variance: Array  # the trace of eq. 36
    concentration_variance: Array  # tr(Σc) / N
    vector_variance: Array  # tr(Σm)
    iterations: int
    converged: bool


@dataclass(frozen=True)
class StainFit:
    """Vectors and constants for one image or slide. Without a `posterior` it is least squares."""

    names: tuple[str, ...]
    vectors: Array
    background: tuple[float, ...]
    posterior: Posterior | None = None

    @property
    def halo(self) -> int:
        """The margin in pixels beyond which a tile's edge changes nothing that can be seen."""
        return 0 if self.posterior is None else 2 + min(self.posterior.iterations, 22)

    @cached_property
    def table(self) -> Array:
        """The optical density of each grey level against this background."""
        return density_table(self.background)

    @cached_property
    def gram(self) -> Array:
        """⟨MᵀM⟩."""
        variance = self.posterior.vector_variance if self.posterior else np.zeros(len(self.names))
        return solver.gram_matrix(self.vectors.copy(), variance)

    @cached_property
    def inverse(self) -> Array:
        """M⁺, (n_stains, 3): this times optical density is least-squares concentration."""
        return solver.pseudo_inverse(self.gram, self.vectors.copy())

    def apply(self, rgb: Array) -> Array:
        """The (n_stains, H, W) concentrations of any part of the image that this was fitted on."""
        rgb = read_only(np.ascontiguousarray(rgb).view())
        height, width = rgb.shape[:2]
        if height * width <= _TOO_SMALL_TO_SHARE:
            return self._solve(rgb, 0, width)
        out = np.empty((len(self.names), height, width), np.float32)

        def solve_tile(tile: tuple[int, int, int, int]) -> None:
            top, bottom, left, right = tile
            y, x = max(top - self.halo, 0), max(left - self.halo, 0)
            c = self._solve(rgb[y : bottom + self.halo], x, min(right + self.halo, width))
            out[:, top:bottom, left:right] = c[:, top - y : bottom - y, left - x : right - x]

        rows, columns = bands(height, _TILE_HEIGHT), bands(width, _TILE_WIDTH)
        map_threads(solve_tile, [(*row, *column) for row in rows for column in columns])
        return out

    def _solve(self, rows: Array, left: int, right: int) -> Array:
        plain = np.empty((len(self.names), len(rows), right - left), np.float32)
        solver.unmix(rows, left, self.table, self.inverse, plain)
        if (posterior := self.posterior) is None:
            return plain
        c, strength = plain.copy(), posterior.alpha / posterior.beta
        for _ in range(posterior.iterations):
            solver.sweep(c, plain, self.gram, strength, posterior.gradient_variance)
        return c
