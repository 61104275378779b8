"""Drawing a model's coarse outlines onto the borders that the tissue's colours show."""

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.filters import blur, tissue_sample
from stainsight.core.threads import map_threads
from stainsight.recognition.evidence import leans

_SURROUND = 6.5  # in working pixels
_PENALTY = 0.1
_STRENGTH = 1.2


def shades(density: Array) -> list[Array]:
    """Blur each channel at two scales, and add their squares."""
    roots = np.sqrt(np.maximum(np.moveaxis(density, -1, 0), 0, order="C") + np.float32(0.02))
    planes = [blur(root, sigma) for root in roots for sigma in (0.5, 1.5)]
    return planes + [plane * plane for plane in planes]


def fit_borders(planes: list[Array], evidence: Array, tissue: Array) -> Array:
    """Find, for each class, the mix of `shades` whose local changes go best with its evidence's."""
    changes = map_threads(
        lambda plane: tissue_sample(_detail(plane), tissue),
        [*planes, *leans(evidence, len(evidence), steepness=1)],
    )
    x, targets = np.split(np.array(changes, float), [len(planes)])
    spread = x.std(1) + 1e-4
    x /= spread[:, None]
    covariance = x @ x.T / x.shape[1] + _PENALTY * np.eye(len(x))
    return np.linalg.solve(covariance, x @ targets.T / x.shape[1]).T / spread


def fine_detail(planes: list[Array], mixes: Array) -> Array:
    """Compute what each class's mix adds to its evidence, (K, H, W)."""
    mixed = (
        sum(weight * plane for weight, plane in zip(mix, planes, strict=True))
        for mix in mixes.tolist()
    )
    return np.stack([_STRENGTH * _detail(np.asarray(plane)) for plane in mixed])


def _detail(plane: Array) -> Array:
    return plane - blur(plane, _SURROUND)
