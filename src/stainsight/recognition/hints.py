"""Learning from strokes: kernel ridge regression on what the current evidence gets wrong.

Because it fits only the error of a prior, it needs just one class, and tissue that resembles no
stroke keeps the answer that attention or a model gave it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stainsight.arrays import Array
from stainsight.parallel import bands
from stainsight.recognition.learner import spaced

# How far a stroke-free prior stands from undecided, where a stroke stands at 1.
ATTENTION_TRUST, MODEL_TRUST = 0.3, 0.7
_CELLS_A_CLASS = 300
_NOISE = 0.05
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Strokes:
    """Marked cells: their features, the prior's error there, and how fully each is marked."""

    features: Array
    error: Array
    share: Array
    inside: Array


def feature_moments(features: Array) -> tuple[Array, Array]:
    """The mean and scale that bring feature vectors to about unit length."""
    flat = features.reshape(len(features), -1)
    sample = flat.take(spaced(np.arange(flat.shape[1]), 4000), 1)
    return sample.mean(1), (sample.std(1) + 1e-3) * len(flat) ** 0.5


def embed(features: Array, moments: tuple[Array, Array]) -> Array:
    """(F + 2, cells) columns z, −‖z‖², 1, so that one product gives squared distances."""
    count = len(features)
    columns = np.ones((count + 2, features[0].size), np.float32)
    z = np.subtract(features.reshape(count, -1), moments[0][:, None], out=columns[:count])
    z /= moments[1][:, None]
    z.clip(-4 / count**0.5, 4 / count**0.5, out=z)
    columns[count] = -np.einsum("fn,fn->n", z, z)
    return columns


def strokes(embedded: Array, prior: Array, marks: Array) -> Strokes:
    """Gather marked cells. `marks` is (2, rows, columns): the shares of RoI and of not."""
    inside, outside = marks.reshape(2, -1)
    share = inside + outside
    chosen = []
    for own in (inside > outside, outside > inside):
        enough = share >= _LEAST_SHARE * share[own].max(initial=0)
        chosen.append(spaced(np.flatnonzero(own & enough), _CELLS_A_CLASS))
    cells = np.concatenate(chosen)
    target = (inside - outside)[cells] / share[cells]
    return Strokes(embedded[:, cells].T, target - prior.ravel()[cells], share[cells], target > 0)


def fit_strokes(parts: Sequence[Strokes]) -> tuple[Array, Array]:
    """The kernel's centres and their coefficients."""
    inside = np.concatenate([part.inside for part in parts])
    kept = np.concatenate(
        [spaced(np.flatnonzero(own), _CELLS_A_CLASS) for own in (inside, ~inside)]
    )
    marked, error, share = (
        np.concatenate([getattr(part, name) for part in parts])[kept]
        for name in ("features", "error", "share")
    )
    centres = np.column_stack([2 * marked[:, :-2], marked[:, -1], marked[:, -2]])
    gram = np.exp(centres @ marked.T) + np.diag(_NOISE / np.maximum(share, _LEAST_SHARE))
    return centres, np.linalg.solve(gram, error).astype(np.float32)


def correction(embedded: Array, fit: tuple[Array, Array]) -> Array:
    """What the strokes add to the prior in each cell."""
    centres, coefficients = fit

    def band(span: tuple[int, int]) -> Array:
        similarity = centres @ embedded[:, slice(*span)]
        return coefficients @ np.exp(similarity, out=similarity)

    return np.concatenate([band(span) for span in bands(embedded.shape[1], 4096)])
