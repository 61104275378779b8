"""Algorithm 1 of Vega et al., "Variational Bayes color deconvolution with a total variation
prior" (2019), run on a sample of the image. It settles the vectors, α, β, γ, the covariance
terms and the number of iterations; `StainFit.apply` then needs only local sweeps.
"""

import math

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.threads import kernel
from stainsight.stains import solver
from stainsight.stains.density import density_image
from stainsight.stains.fit import Posterior, StainFit
from stainsight.stains.params import StainParams
from stainsight.stains.presets import are_distinct, normal
from stainsight.stains.sampling import quantile

# The data fix only the plane of the vectors, so the reference must outweigh them.
_REFERENCE_WEIGHT = 20.0
# Rounding to 8 bits leaves this much noise in optical density.
_LEAST_NOISE = 6e-4
_FAINT = 0.1
_USUAL_NOISE = 0.007
_FLATTEST = 10.0  # α / β; more would flatten the image no further, and overflow float32


def infer(patches: Array, start: StainFit, params: StainParams, weight: float) -> StainFit:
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
