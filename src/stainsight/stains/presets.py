"""Published stain vectors, and the little geometry that vectors need."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array

StainSet = Literal["H&E", "H-DAB", "H&E-DAB"]

NAMES: dict[StainSet, tuple[str, ...]] = {
    "H&E": ("hematoxylin", "eosin"),
    "H-DAB": ("hematoxylin", "DAB"),
    "H&E-DAB": ("hematoxylin", "eosin", "DAB"),
}

# QuPath's defaults, which suit today's scanners better than Ruifrok and Johnston's of 2001.
_QUPATH = {
    "hematoxylin": (0.651, 0.701, 0.290),
    "eosin": (0.216, 0.801, 0.558),
    "DAB": (0.269, 0.568, 0.778),
}
_RUIFROK = {
    "hematoxylin": (0.65, 0.70, 0.29),
    "eosin": (0.07, 0.99, 0.11),
    "DAB": (0.27, 0.57, 0.78),
}


def preset_vectors(stains: StainSet = "H&E", *, ruifrok: bool = False) -> Array:
    """Return the published vectors of a set of stains.

    Parameters
    ----------
    stains : {"H&E", "H-DAB", "H&E-DAB"}
        The set of stains.
    ruifrok : bool
        Take Ruifrok and Johnston's vectors (2001) in place of QuPath's. Three stains always do.

    Returns
    -------
    ndarray of shape (n_stains, 3)
        Each stain's RGB optical density, of length 1, with hematoxylin first.
    """
    # QuPath's eosin lies too near the plane of the other two to be told apart from both.
    table = _RUIFROK if ruifrok or stains == "H&E-DAB" else _QUPATH
    return unit([table[name] for name in NAMES[stains]])


def unit(vectors: ArrayLike) -> Array:
    """Scale the last axis to length 1."""
    rows = np.asarray(vectors, float)
    return rows / np.maximum(np.sqrt((rows * rows).sum(-1, keepdims=True)), 1e-12)


def vector_angles(vectors: ArrayLike, truth: ArrayLike) -> Array:
    """Measure how far each stain vector lies from its counterpart.

    Parameters
    ----------
    vectors, truth : array_like of shape (..., 3)
        RGB optical densities. Their lengths do not matter.

    Returns
    -------
    ndarray of shape (...)
        The angles in degrees.
    """
    return np.degrees(np.arccos(np.minimum((unit(vectors) * unit(truth)).sum(-1), 1)))


def are_distinct(vectors: ArrayLike) -> bool:
    """Whether each lies about 1° or more from the others; closer ones only amplify noise."""
    return bool(np.linalg.svd(unit(vectors), compute_uv=False)[-1] >= 0.012)


def normal(first: Array, second: Array) -> Array:
    """Find the colour direction that neither of two stains can make."""
    (a, b, c), (d, e, f) = first.tolist(), second.tolist()  # np.cross takes ten times as long
    across = b * f - c * e, c * d - a * f, a * e - b * d
    return np.array(across) / max(math.hypot(*across), 1e-12)
