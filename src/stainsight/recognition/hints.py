"""Learning from strokes: kernel ridge regression on what the current evidence gets wrong.

Because it fits only the error of a prior, it needs just one class, and tissue that resembles no
stroke keeps the answer that attention or a model gave it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.grid import resample
from stainsight.core.threads import bands
from stainsight.recognition.learner import cell_sample, spaced

# The prior's weight, where a stroke's is 1, and how fast similarity falls with distance. Strokes
# of one class say nothing of where it ends, so they reach least far.
_ONE_CLASS, _PRIOR_HOLDS, _PRIOR_FAILS = (0.9, 2.4), (0.9, 2.0), (0.55, 1.5)
_TYPICAL_SQUARED_DISTANCE = 1.7
_CELLS_A_CLASS = 300
_NOISE = 0.05
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Strokes:
    """Marked cells: their features, class (−1 to 1), prior, and how fully each is marked."""

    features: Array
    target: Array
    prior: Array
    share: Array


@dataclass(frozen=True)
class StrokeFit:
    """The kernel's centres and coefficients, and the weight left to the prior."""

    centres: Array
    coefficients: Array
    trust: float


def belief(evidence: Array, barred: Array) -> Array:
    """The prior on the scale of strokes, −1 to 1."""
    return np.where(barred, np.float32(-1), np.tanh(1.5 * evidence))


def feature_moments(features: Array, tissue: Array) -> tuple[Array, Array]:
    """The mean and scale that put two cells of the tissue a standard distance apart."""
    sample = cell_sample(features, tissue)
    spread = sample.std(0) + 1e-3
    apart = (((sample - np.roll(sample, len(sample) // 3, 0)) / spread) ** 2).sum(1)
    scale = max(float(np.median(apart)), 1) / _TYPICAL_SQUARED_DISTANCE
    return sample.mean(0), spread * scale**0.5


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
    believed = resample(prior, marks.shape[1:]).ravel()[cells]
    return Strokes(embedded[:, cells].T, target, believed, share[cells])


def fit_strokes(parts: Sequence[Strokes]) -> StrokeFit:
    """Fit the strokes of an image, or of all the tiles of a slide."""
    inside = np.concatenate([part.target for part in parts]) > 0
    kept = np.concatenate(
        [spaced(np.flatnonzero(own), _CELLS_A_CLASS) for own in (inside, ~inside)]
    )
    marked, target, prior, share = (
        np.concatenate([getattr(part, name) for part in parts])[kept]
        for name in ("features", "target", "prior", "share")
    )
    trust, falloff = _regime(target > 0, prior)
    centres = falloff * np.column_stack([2 * marked[:, :-2], marked[:, -1], marked[:, -2]])
    gram = np.exp(centres @ marked.T) + np.diag(_NOISE / np.maximum(share, _LEAST_SHARE))
    return StrokeFit(
        centres, np.linalg.solve(gram, target - trust * prior).astype(np.float32), trust
    )


def evidence(embedded: Array, cells: tuple[int, int], prior: Array, fit: StrokeFit) -> Array:
    """The log-odds of RoI after the strokes, at the prior's resolution."""
    change = np.empty(embedded.shape[1], np.float32)
    for start, stop in bands(len(change), 4096):
        similarity = fit.centres @ embedded[:, start:stop]
        change[start:stop] = fit.coefficients @ np.exp(similarity, out=similarity)
    return 3 * (fit.trust * prior + resample(change.reshape(cells), prior.shape))


def _regime(inside: Array, prior: Array) -> tuple[float, float]:
    """The prior is doubted only as far as strokes of both classes contradict it."""
    if inside.all() or not inside.any():
        return _ONE_CLASS
    doubt = min(2 * float(np.sqrt((prior[inside] < 0).mean() * (prior[~inside] > 0).mean())), 1)
    trust, falloff = (a + doubt * (b - a) for a, b in zip(_PRIOR_HOLDS, _PRIOR_FAILS, strict=True))
    return trust, falloff
