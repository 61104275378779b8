"""The blind estimators that users know from other tools, for comparison."""

import numpy as np

from stainsight.core.arrays import Array
from stainsight.stains.presets import unit


def macenko_vectors(density: Array) -> Array:
    """The 1st and 99th percentile angles in the principal plane (Macenko et al., ISBI 2009)."""
    plane = np.linalg.eigh(density.T @ density)[1][:, :0:-1].astype(float)
    plane[:, 0] *= np.sign(plane[:, 0].sum())
    along, across = (density @ plane).T
    angles = np.percentile(np.arctan2(across, along), (1, 99))
    return _ordered(np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T)


def vahadane_vectors(density: Array, start: Array, *, sparsity: float = 0.1) -> Array:
    """Sparse non-negative matrix factorisation (Vahadane et al., IEEE TMI 2016).

    Minimises ½‖Y − CM‖² + λ‖C‖₁ over unit rows of M, by coordinate descent. The published λ is
    for natural logarithms.
    """
    data = density.astype(float) * np.log(10)
    vectors = start.copy()
    amounts = np.maximum(data @ np.linalg.pinv(vectors), 0)
    for _ in range(300):
        before = vectors.copy()
        for own, other in ((0, 1), (1, 0)):
            overlap = amounts[:, other] * (vectors[own] @ vectors[other])
            amounts[:, own] = np.maximum(data @ vectors[own] - overlap - sparsity, 0)
            pull = amounts[:, own] @ data - amounts[:, own] @ amounts[:, other] * vectors[other]
            if pull.max() > 0:
                vectors[own] = unit(np.maximum(pull, 0))
        if np.abs(vectors - before).max() < 1e-5:
            break
    return _ordered(vectors)


def _ordered(vectors: Array) -> Array:
    """Of the pair, hematoxylin absorbs more red."""
    vectors = unit(np.maximum(vectors, 1e-6))
    return vectors[np.argsort(-vectors[:, 0])]
