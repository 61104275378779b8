"""Everything that separation needs to know about an image, and how it is applied to pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.threads import bands, map_threads
from stainsight.stains import solver
from stainsight.stains.density import density_table

_BAND_HEIGHT = 256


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
    def white(self) -> Array:
        """log10 of the background."""
        return np.log10(np.array(self.background, np.float32))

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
        out = np.empty((len(self.names), *rgb.shape[:2]), np.float32)
        if (posterior := self.posterior) is None:
            prior = np.zeros(0), np.zeros(0), 0
        else:
            strength = posterior.alpha / posterior.beta
            prior = strength, posterior.gradient_variance, posterior.iterations
        constants = (self.white, self.inverse, self.gram, *prior)
        map_threads(
            lambda rows: solver.separate_rows(rgb, *constants, *rows, self.halo, out),
            bands(len(rgb), _BAND_HEIGHT),
        )
        return out
