"""The classifier behind `learned` and `deep`: logistic regression that adapts to each image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.filters import sigmoid

_CELLS_A_CLASS = 500
_CENTRING = 0.4
_ADAPTATION = 0.7
_ADAPTATION_PENALTY = 0.3


@dataclass(frozen=True)
class Examples:
    """Some labelled cells of one training image."""

    features: Array  # (n, F), less part of the image's mean
    targets: Array  # (n,) the share of each cell that is RoI


def cell_sample(features: Array, where: Array, count: int = 2000) -> Array:
    """(n, F) features of evenly spaced cells within a mask, or anywhere if it is empty."""
    cells = np.flatnonzero(where) if where.any() else np.arange(where.size)
    return features.reshape(len(features), -1).take(spaced(cells, count), 1).T


def spaced(items: Array, count: int) -> Array:
    """At most `count` of `items`, evenly spaced."""
    return items if len(items) <= count else items[np.arange(count) * len(items) // count]


def examples(
    features: Array, tissue: Array, marks: Array, rng: np.random.Generator, centring: bool
) -> Examples:
    """Draw cells of both classes. `marks` is (2, rows, columns): the shares of RoI and of not."""
    inside, outside = marks.reshape(2, -1)
    marked = inside + outside
    chosen = []
    for own in (inside > outside, inside <= outside):
        cells = np.flatnonzero(own & (marked > 0.25 * marked[own].max(initial=0)))
        chosen.append(rng.permutation(cells)[:_CELLS_A_CLASS])
    cells = np.concatenate(chosen)
    centre = centring * _CENTRING * cell_sample(features, tissue).mean(0)
    picked = features.reshape(len(features), -1).take(cells, 1).T - centre
    return Examples(picked, inside[cells] / marked[cells])


def fit_classifier(fields: Sequence[Examples], penalty: float) -> dict[str, Array]:
    """Ridge logistic regression by Newton's method, with fields and classes weighed alike."""
    x = np.concatenate([field.features for field in fields])
    y = np.concatenate([field.targets for field in fields])
    weight = np.concatenate([_class_weights(field.targets > 0.5) for field in fields])
    weight /= 2 * np.where(y > 0.5, weight[y > 0.5].sum(), weight[y <= 0.5].sum())
    mean, spread = x.mean(0), x.std(0) + np.float32(1e-3)
    x = np.column_stack([(x - mean) / spread, np.ones(len(x), np.float32)])
    ridge = np.diag([*[penalty] * len(mean), 1e-6])
    theta = np.zeros(x.shape[1])
    for _ in range(6):
        p = sigmoid(x @ theta.astype(np.float32))
        scaled = x * np.sqrt(weight * p * (1 - p)).astype(np.float32)[:, None]
        gradient = (weight * (p - y)).astype(np.float32) @ x + ridge @ theta
        theta -= np.linalg.solve(scaled.T @ scaled + ridge, gradient)
    weights = theta[:-1] / spread
    return {"weights": weights, "bias": np.array([theta[-1] - weights @ mean]), "spread": spread}


def adapt(arrays: dict[str, Array], sample: Array) -> tuple[Array, float]:
    """One image's weights and bias, from a sample of its tissue.

    The model's confident cells teach a second linear fit what RoI looks like in this image, and
    the two are blended. That is the paper's similarity step, made soft.
    """
    weights, spread, mean = arrays["weights"], arrays["spread"], sample.mean(0)
    bias = float(arrays["bias"][0] - _CENTRING * weights @ mean)
    target = 2 * np.tanh(2 * (sample @ weights + bias))
    z = ((sample - mean) / spread).astype(np.float32)
    covariance = z.T @ z / len(z) + _ADAPTATION_PENALTY * np.eye(len(mean))
    own = np.linalg.solve(covariance, (target - target.mean()) @ z / len(z)) / spread
    own_bias = float(target.mean() - own @ mean)
    return weights + _ADAPTATION * (own - weights), bias + _ADAPTATION * (own_bias - bias)


def log_odds(features: Array, weights: Array, bias: float) -> Array:
    """The evidence for RoI in each cell."""
    return np.einsum("f,fyx->yx", weights.astype(np.float32), features) + np.float32(bias)


def _class_weights(inside: Array) -> Array:
    """Each class of a field counts once, unless it has only a few cells."""
    counts = np.where(inside, inside.sum(), (~inside).sum())
    return 1 / np.maximum(counts, 0.05 * len(inside))
