"""The result of stain separation."""

from functools import cached_property

import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError
from stainsight.stains.density import density_image, render
from stainsight.stains.fit import StainFit
from stainsight.stains.params import StainParams


class Stains:
    """An image as stains.

    Attributes
    ----------
    fit : StainFit
        The constants fitted to the image; `fit.apply` separates any crop in the same way.
    """

    def __init__(self, image: Array, fit: StainFit, requested: StainParams) -> None:
        self._image, self.fit, self.requested = image, fit, requested
        self._concentrations = read_only(fit.apply(image))

    def __repr__(self) -> str:
        return f"Stains({', '.join(self.names)}; vectors={self.vectors.round(3).tolist()})"

    @property
    def image(self) -> Array:
        """The uint8 RGB that was separated."""
        return self._image

    @property
    def concentrations(self) -> Array:
        """(n_stains, H, W) float32 log10 optical density, unclipped."""
        return self._concentrations

    @property
    def names(self) -> tuple[str, ...]:
        """The stains, hematoxylin first."""
        return self.fit.names

    @property
    def vectors(self) -> Array:
        """(n_stains, 3) unit, non-negative rows."""
        return self.fit.vectors

    @property
    def background(self) -> tuple[float, ...]:
        """The RGB colour taken for glass."""
        return self.fit.background

    @property
    def iterations(self) -> int:
        """How many iterations ran; none for least squares."""
        return self.fit.posterior.iterations if self.fit.posterior else 0

    @property
    def converged(self) -> bool:
        """Whether the stopping rule fired before the limit on iterations."""
        return self.fit.posterior is None or self.fit.posterior.converged

    @property
    def uncertainty(self) -> Array | None:
        """The posterior standard deviation of each stain's concentration, if there is a prior."""
        return np.sqrt(self.fit.posterior.concentration_variance) if self.fit.posterior else None

    @property
    def vector_uncertainty(self) -> Array | None:
        """The posterior standard deviation of each vector, in degrees."""
        posterior = self.fit.posterior
        return np.degrees(np.sqrt(posterior.vector_variance)) if posterior else None

    @property
    def params(self) -> StainParams:
        """The parameters used, with what came from the image filled in."""
        used = self.locked().model_dump()
        if posterior := self.fit.posterior:
            gamma = posterior.gamma if np.isfinite(posterior.gamma).all() else None
            used |= {"alpha": posterior.alpha, "beta": posterior.beta, "gamma": gamma}
            used |= {"smoothing": 1.0, "tolerance": self.requested.stopping_tolerance}
        return StainParams(**used)

    @cached_property
    def residual(self) -> Array:
        """(H, W) length of the optical density that the stains leave unexplained."""
        rest = density_image(self.image, self.background)
        rest -= np.tensordot(self.concentrations, self.vectors.astype(np.float32), (0, 0))
        return read_only(np.sqrt(np.einsum("yxc,yxc->yx", rest, rest)))

    @cached_property
    def strengths(self) -> Array:
        """A high concentration of each stain: its 99th percentile."""
        step = max(1, int(np.sqrt(self.concentrations[0].size / 2**16)))
        sample = self.concentrations[:, ::step, ::step]
        return np.maximum(np.quantile(sample, 0.99, axis=(1, 2)), 0.1)

    def locked(self) -> StainParams:
        """Parameters that give other images these vectors and this background."""
        fixed = {"vectors": self.vectors, "background": self.background, "gamma": None}
        return StainParams(**self.requested.model_dump() | fixed)

    def rgb(self, stain: int) -> Array:
        """One stain alone, as uint8 RGB (eq. 37)."""
        return render(self.concentrations[stain][None], self.vectors[stain][None])

    def normalized(self, target: "Stains") -> Array:
        """This image in the colours and strengths of `target`'s stains, as uint8 RGB."""
        if target.names != self.names:
            raise StainsightError(f"Cannot normalise {self.names} to other stains, {target.names}.")
        gain = target.strengths / self.strengths
        return render(self.concentrations, target.vectors * gain[:, None])
