"""Drawing a model's coarse outlines onto the borders that the tissue's colours show."""

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.filters import blur, tissue_sample
from stainsight.core.threads import map_threads

_SURROUND = 6.5  # in working pixels
_PENALTY = 0.1
_STRENGTH = 1.2


def shades(density: Array) -> list[Array]:
    """Each channel at two scales, and their squares."""
    roots = np.sqrt(np.maximum(np.moveaxis(density, -1, 0), 0, order="C") + np.float32(0.02))
    planes = [blur(root, sigma) for root in roots for sigma in (0.5, 1.5)]
    return planes + [plane * plane for plane in planes]


def fit_borders(planes: list[Array], evidence: Array, tissue: Array) -> Array:
    """The mix of `shades` whose local changes best go with those of the evidence."""
    changes = map_threads(
        lambda plane: tissue_sample(_detail(plane), tissue), [*planes, np.tanh(evidence)]
    )
    x, target = np.array(changes[:-1], float), changes[-1]
    spread = x.std(1) + 1e-4
    x /= spread[:, None]
    covariance = x @ x.T / len(target) + _PENALTY * np.eye(len(x))
    return np.linalg.solve(covariance, x @ target / len(target)) / spread


def sharpened(evidence: Array, planes: list[Array], mix: Array) -> Array:
    """The evidence, with that mix's fine detail added."""
    mixed = sum(weight * plane for weight, plane in zip(mix.tolist(), planes, strict=True))
    return evidence + _STRENGTH * _detail(np.asarray(mixed))


def _detail(plane: Array) -> Array:
    return plane - blur(plane, _SURROUND)
