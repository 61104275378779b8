"""Fitting stains to an image, and applying the fit to any part of it.

Algorithm 1 of Vega et al., "Variational Bayes color deconvolution with a total variation prior"
(2019), runs on a sample of the image. It settles the vectors, α, β, γ, the covariance terms and the
number of iterations; `StainFit.apply` then needs only local sweeps.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError
from stainsight.core.threads import bands, kernel, map_threads
from stainsight.stains import solver
from stainsight.stains.background import estimate_background
from stainsight.stains.density import density_image, density_table
from stainsight.stains.foreign import stained_spots
from stainsight.stains.light import Light
from stainsight.stains.params import StainParams
from stainsight.stains.presets import are_distinct, normal
from stainsight.stains.reference import reference_vectors
from stainsight.stains.sampling import quantile, sample_patches, sample_spots

_BAND_HEIGHT = 256


# The data fix only the plane of the vectors, so the reference must outweigh them.
_REFERENCE_WEIGHT = 20.0
# Rounding to 8 bits leaves this much noise in optical density.
_LEAST_NOISE = 6e-4
_FAINT = 0.1
_USUAL_NOISE = 0.007
_FLATTEST = 10.0  # α / β; more would flatten the image no further, and overflow float32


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


def fit_stains(rgb: Array, params: StainParams, light: Light | None = None) -> StainFit:
    """Take every global constant from a sample of the tissue, which `light` has corrected."""
    pixels = rgb.shape[0] * rgb.shape[1]
    if light is not None and light.spots is not None:
        spots, background = light.spots, light.glass
    else:
        spots = sample_spots(rgb)
        background = params.background or estimate_background(spots)
    density, positions = stained_spots(rgb, spots, background)
    if 0 < len(positions) < len(spots.position) // 8:  # little tissue, so look more closely
        spots = sample_spots(rgb, 6 * len(spots.position))
        density, positions = stained_spots(rgb, spots, background)
    fit = StainFit(params.names, reference_vectors(density, params), background)
    if params.method == "variational" and params.smoothing > 0:
        centres = positions if len(positions) else spots.position
        patches = sample_patches(rgb, centres)
        sampled = patches.shape[0] * patches.shape[1]
        weight = max(pixels * len(centres) / len(spots.position) / sampled, 1)
        fit = _infer(patches, fit, params, weight)
    read_only(fit.vectors)
    return fit


def _infer(patches: Array, start: StainFit, params: StainParams, weight: float) -> StainFit:
    """Iterate from the reference vectors of `start`. A sampled pixel stands for `weight`."""
    count, reference = len(start.names), start.vectors
    density = density_image(patches, start.background)
    vectors, vector_variance = reference.copy(), np.zeros(count)
    gram = solver.gram_matrix(vectors, vector_variance)
    plain = _along(density, solver.pseudo_inverse(gram, vectors))
    c = plain.copy()
    beta = params.beta or _noise_precision(density, reference)
    gamma = _reference_confidence(params, weight * beta, c)
    # Σ starts at zero, which would leave u zero on flat areas: start from Σ with no prior.
    floor, variance = np.full(count, 4 / beta), np.full(count, 1 / beta)
    alpha, z = np.empty(count), np.empty(count)
    iterations, converged = 0, False
    while iterations < params.max_iterations and not converged:
        iterations += 1
        for s in range(count):
            mean_root_u, z[s] = solver.gradient_moments(c[s], floor[s])
            given = params.alpha and params.alpha[s % len(params.alpha)]
            weight_s = params.smoothing * (given or _prior_weight(mean_root_u, beta))
            alpha[s] = min(weight_s, _FLATTEST * beta)
        if math.isfinite(gamma[0]):
            _update_vectors(
                density, c, variance, reference, weight * beta, gamma, vectors, vector_variance
            )
            if params.gamma and not are_distinct(vectors):
                raise StainsightError("γ is so small that the vectors ran together. Raise it.")
            gram = solver.gram_matrix(vectors, vector_variance)
            plain = _along(density, solver.pseudo_inverse(gram, vectors))
        for s in range(count):
            variance[s], floor[s] = _traces(beta * (1 + vector_variance[s]), alpha[s] * z[s])
        before = c.copy()
        solver.sweep(c, plain, gram, alpha / beta, floor)
        converged = _relative_change(c, before) < params.stopping_tolerance
    posterior = Posterior(
        alpha, beta, gamma, floor, variance, vector_variance, iterations, converged
    )
    return StainFit(start.names, vectors, start.background, posterior)


@kernel
def _along(density: Array, directions: Array) -> Array:
    """The (k, H, W) products of (H, W, 3) densities with (k, 3) directions."""
    y, out = density.reshape(-1), np.empty((len(directions), *density.shape[:2]), np.float32)
    for k in range(len(directions)):
        plane, r, g, b = out[k].reshape(-1), directions[k, 0], directions[k, 1], directions[k, 2]
        for i in range(len(plane)):
            plane[i] = r * y[3 * i] + g * y[3 * i + 1] + b * y[3 * i + 2]
    return out


def _noise_precision(density: Array, vectors: Array) -> float:
    """β, from the finest detail in the colour that the first two stains cannot make.

    The plain residual would count blood and misfit as noise, and three stains leave none.
    """
    (off,) = _along(density, normal(vectors[0], vectors[1]).astype(np.float32)[None])
    down = off[1:] - off[:-1]
    detail = np.abs(down[:, 1:] - down[:, :-1]).ravel()
    noise = float(quantile(detail, 0.5)) / (2 * 0.6745) if detail.size else 0.0
    return max(noise, _LEAST_NOISE) ** -2


def _prior_weight(mean_root_u: float, beta: float) -> float:
    """α = N / (2 Σ√u), raised in noisy images, where it smooths too little."""
    return 0.5 / mean_root_u * min(max(beta**-0.5 / _USUAL_NOISE, 1), 2)


def _reference_confidence(params: StainParams, beta: float, c: Array) -> Array:
    """γ, relative to βΣc²."""
    if params.gamma is not None:
        return np.resize(params.gamma, len(c))
    if params.vectors is not None or params.reference == "preset":
        return np.full(len(c), np.inf)
    squares = float(np.vdot(c, c)) + c.size * _FAINT**2
    return np.full(len(c), _REFERENCE_WEIGHT * beta * squares / len(c))


@kernel
def _update_vectors(
    density: Array,
    c: Array,
    variance: Array,
    reference: Array,
    beta: float,
    gamma: Array,
    vectors: Array,
    vector_variance: Array,
) -> None:
    """⟨m⟩ and tr(Σm) by eqs. 26–28, scaled to unit length, into the last two arguments."""
    y, flat, old = density.reshape(-1), c.reshape(len(c), -1), vectors.copy()
    for s in range(len(c)):
        amounts = flat[s]
        red = green = blue = 0.0
        for i in range(len(amounts)):
            red += amounts[i] * y[3 * i]
            green += amounts[i] * y[3 * i + 1]
            blue += amounts[i] * y[3 * i + 2]
        precision = beta * (_dot(amounts, amounts) + len(amounts) * variance[s]) + gamma[s]
        mean = vectors[s]
        for channel, explained in enumerate((red, green, blue)):
            mean[channel] = beta * explained + gamma[s] * reference[s, channel]
        for other in range(len(c)):
            overlap = beta * _dot(amounts, flat[other]) if other != s else 0.0
            for channel in range(3):
                mean[channel] -= overlap * old[other, channel]
        for channel in range(3):
            mean[channel] = max(mean[channel] / precision, 1e-9)
        length = math.sqrt(mean[0] ** 2 + mean[1] ** 2 + mean[2] ** 2)
        for channel in range(3):
            mean[channel] /= length
        vector_variance[s] = min(3 / (precision * length**2), 1)


def _traces(data: float, prior: float) -> tuple[float, float]:
    """tr(B⁻¹)/N and tr(B⁻¹L)/N for B = data·I + prior·L (eqs. 28, 35 and 36).

    Over the Laplacian's spectrum the first is an elliptic integral, which an
    arithmetic-geometric mean gives with no transform of the image.
    """
    if prior < 1e-6 * data:
        return 1 / data, 4 / data
    high, low = float(data + 4 * prior), math.sqrt(data * (data + 8 * prior))
    # Importing scipy.special.agm takes 0.1 s, as long as separating twenty fields does.
    while high - low > 1e-14 * high:
        high, low = (high + low) / 2, math.sqrt(high * low)
    return 1 / high, (1 - data / high) / prior


@kernel
def _relative_change(c: Array, before: Array) -> float:
    """The paper's stopping measure. An absent stain is held against a faint one, not zero."""
    worst = 0.0
    for s in range(len(c)):
        new, old = c[s].reshape(-1), before[s].reshape(-1)
        change = 0.0
        for i in range(len(new)):
            change += (new[i] - old[i]) ** 2
        worst = max(worst, change / max(_dot(new, new), len(new) * _FAINT**2))
    return worst


@kernel
def _dot(first: Array, second: Array) -> float:
    """In a kernel, `np.dot` would load SciPy."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
