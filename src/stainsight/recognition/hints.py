"""Learning from strokes: kernel ridge regression on what the current evidence gets wrong.

Because it fits only the error of a prior, it needs just one class, and tissue that resembles no
stroke keeps the answer that it had. Hints on the image in hand and the strokes that a model
remembers go through the same fit, so a model made from hints gives what they showed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.threads import bands
from stainsight.recognition import evidence
from stainsight.recognition.examples import (
    CENTRING,
    Examples,
    balanced,
    joined,
    marked_blocks,
    within_budget,
)

MOST_STROKE_BLOCKS = 1200
_BLOCKS_AN_IMAGE, _BLOCKS_A_LABEL = 600, 300
# The prior's weight, where a stroke's is 1, and how fast similarity falls with distance. Strokes
# of one class say nothing of where it ends, so they reach least far.
_ONE_CLASS, _PRIOR_HOLDS, _PRIOR_FAILS = (0.9, 2.4), (0.9, 2.0), (0.55, 1.5)
_NO_PRIOR = (0.0, 0.7)
_TYPICAL_SQUARED_DISTANCE = 1.7
_FARTHEST = 4.0  # in standard deviations, so that no one feature rules a distance
_AXES, _LEVELS, _LEVEL = 80, 127, 0.02  # the last is the distance that one level stands for
_BAND = 2048  # blocks at a time
_NOISE = 0.05
_NOISE_ELSEWHERE = 0.5  # most of what corrects one image is peculiar to it
_LEAST_AGREEMENT = 0.55  # Dice between the prior and what strokes make of it
_LEAST_MARKED = 0.1
_STEEPNESS = 1.5


@dataclass(frozen=True, eq=False)
class Metric:
    """Puts two blocks of one image's tissue a standard distance apart, in a few dozen bytes each.

    The features are much alike, so their principal axes keep nearly all of a distance. That makes
    a slide's worth small enough to keep, and quick to compare with strokes.
    """

    mean: Array  # (F,)
    spread: Array  # (F,)
    axes: Array  # (n, F), orthonormal
    gain: float  # from standard scores along the axes to levels

    def embed(self, features: Array) -> Array:
        """(n, ...) int8 from (F, ...)."""
        flat = features.reshape(len(features), -1)
        result = np.empty((len(self.axes), flat.shape[1]), np.int8)
        for start, stop in bands(flat.shape[1], _BAND):
            z = flat[:, start:stop] - self.mean[:, None]
            z /= self.spread[:, None]
            levels = self.gain * (self.axes @ z.clip(-_FARTHEST, _FARTHEST, out=z))
            result[:, start:stop] = np.rint(levels.clip(-_LEVELS, _LEVELS))
        return result.reshape(-1, *features.shape[1:])

    def restore(self, embedded: Array) -> Array:
        """(blocks, F) features from (blocks, n), as far as the axes hold them."""
        return embedded @ self.axes / self.gain * self.spread + self.mean


@dataclass(frozen=True, eq=False)
class Correction:
    """What strokes change: the kernel's centres and coefficients, and the prior's weight."""

    centres: Array  # (n, F) embedded features
    coefficients: Array  # (K, n)
    falloff: float  # for each squared level
    trust: float
    exhaustive: bool  # several classes and no background were marked, so all tissue has a class

    def change(self, embedded: Array) -> Array:
        """(K, rows, columns) on the scale of strokes, from (F, rows, columns)."""
        flat = embedded.reshape(len(embedded), -1)
        change = np.empty((len(self.coefficients), flat.shape[1]), np.float32)
        for start, stop in bands(flat.shape[1], _BAND):
            alike = _similarity(self.centres, flat[:, start:stop], self.falloff)
            change[:, start:stop] = self.coefficients @ alike
        return change.reshape(-1, *embedded.shape[1:])

    def evidence(self, leans: Array, change: Array) -> Array:
        """The log-odds of each class after the strokes."""
        corrected = evidence.SURE * (self.trust * leans + change)
        return evidence.forced_choice(corrected) if self.exhaustive else corrected


def fit_metric(sample: Array) -> Metric:
    """From (n, F) features of an image's tissue."""
    mean, spread = sample.mean(0), sample.std(0) + 1e-3
    z = (sample - mean) / spread
    axes = np.linalg.eigh(z.T @ z)[1][:, -_AXES:].T.copy()
    apart = ((z - np.roll(z, len(z) // 3, 0)) ** 2).sum(1)
    scale = max(float(np.median(apart)), 1) / _TYPICAL_SQUARED_DISTANCE
    return Metric(mean, spread, axes, 1 / (scale**0.5 * _LEVEL))


def prior_leans(prior: Array, class_count: int) -> Array:
    """Evidence on the scale of strokes, for `class_count` classes."""
    return evidence.leans(prior, class_count, _STEEPNESS)


def stroke_examples(embedded: Array, metric: Metric, leans: Array, shares: Array) -> Examples:
    """The marked blocks of one tile. All three arrays are (planes, rows, columns)."""
    blocks, labels, share = marked_blocks(shares, _LEAST_MARKED)
    # Rows are chosen by their index before their features are gathered.
    believed = leans.reshape(len(leans), -1)[:, blocks].T.astype(np.float16)
    unaltered = np.zeros(len(blocks), bool)
    chosen = one_image([Examples(blocks, labels, share.astype(np.float16), believed, unaltered)])
    levels = embedded.reshape(len(embedded), -1).take(chosen.features, 1).T
    features = metric.restore(levels) - CENTRING * metric.mean
    return replace(chosen, features=features.astype(np.float16, order="C"))


def one_image(tiles: Sequence[Examples]) -> Examples:
    """The strokes of an image, from those of its tiles."""
    return balanced(joined(tiles), _BLOCKS_AN_IMAGE, _BLOCKS_A_LABEL)


def checked_against_prior(
    strokes: Examples, metric: Metric, embedded: Array, leans: Array
) -> Examples:
    """One class's strokes, with the prior struck from them if they ask for something else.

    Strokes alone cannot show that, since corrections too lie where the prior is wrong. Their
    outcome on some of the image's blocks can: corrections leave most of the prior standing.
    """
    if len(np.unique(strokes.labels)) < 2:
        return strokes
    trial = fit_correction(strokes, [], metric, 1, trained_prior=False)
    before, after = leans > 0, trial.evidence(leans, trial.change(embedded)) > 0
    if 2 * (before & after).sum() >= _LEAST_AGREEMENT * (before.sum() + after.sum()):
        return strokes
    return replace(strokes, leans=np.zeros_like(strokes.leans))


def fit_correction(
    current: Examples | None,
    others: Sequence[Examples],
    metric: Metric,
    class_count: int,
    *,
    trained_prior: bool,
) -> Correction:
    """Fit an image's own strokes, and those remembered from other images, in its metric."""
    images = within_budget([*others, *([] if current is None else [current])], MOST_STROKE_BLOCKS)
    marked = joined([_widened(strokes, class_count) for strokes in images])
    labels, leans = marked.labels, marked.leans.astype(np.float32)
    elsewhere = np.arange(len(labels)) < sum(map(len, images[: len(others)]))
    overruled = any(not strokes.leans.any() for strokes in images)
    replaces_prior = not trained_prior and (overruled or _outgrown(labels, leans))
    trust, falloff = _NO_PRIOR if replaces_prior else _regime(labels[~elsewhere], leans[~elsewhere])
    falloff *= _LEVEL**2
    centres = metric.embed((marked.features + CENTRING * metric.mean).T).T.astype(np.float32)
    noise = np.where(elsewhere & (not replaces_prior), _NOISE_ELSEWHERE, _NOISE)
    noise /= np.maximum(marked.weights.astype(np.float32), _LEAST_MARKED)
    gram = _similarity(centres, centres.T, falloff) + np.diag(noise)
    target = (labels[:, None] == np.arange(1, class_count + 1)) * 1.0 - (labels[:, None] == 0)
    coefficients = np.linalg.solve(gram, (target - trust * leans).astype(np.float32))
    exhaustive = bool(replaces_prior and class_count > 1 and labels.all())
    return Correction(centres, coefficients.T.copy(), falloff, trust, exhaustive)


def _similarity(centres: Array, embedded: Array, falloff: float) -> Array:
    """(n, blocks) exp(−falloff × squared distance) between (n, F) and (F, blocks)."""
    blocks = embedded.astype(np.float32)
    exponent = (2 * falloff * centres) @ blocks
    exponent -= falloff * np.einsum("fb,fb->b", blocks, blocks)
    exponent -= falloff * np.einsum("nf,nf->n", centres, centres)[:, None]
    return np.exp(exponent, out=exponent)


def _widened(examples: Examples, class_count: int) -> Examples:
    """A class that was added after these strokes was believed to be nowhere."""
    leans = examples.leans
    nowhere = np.minimum((leans.max(1, keepdims=True) - 1) / 2, 0)
    added = np.repeat(nowhere, class_count - leans.shape[1], 1)
    return replace(examples, leans=np.hstack([leans, added]))


def _outgrown(labels: Array, leans: Array) -> bool:
    """Whether strokes of each of several classes leave the one-class built-in prior nothing to add.

    It still helps if background is marked too, and class 1 is the class that it favours.
    """
    classes = range(1, leans.shape[1] + 1)
    if len(classes) == 1 or not np.isin(classes, labels).all():
        return False
    favoured = np.argmax([leans[labels == number, 0].mean() for number in classes])
    return bool(labels.all() or favoured != 0)


def _regime(labels: Array, leans: Array) -> tuple[float, float]:
    """The prior is doubted only as far as strokes of different classes all contradict it."""
    wrong = evidence.decided(leans.T) != labels
    contradicted = [wrong[labels == label].mean() for label in np.unique(labels)]
    if len(contradicted) < 2:
        return _ONE_CLASS
    doubt = min(2 * float(np.prod(contradicted)) ** (1 / len(contradicted)), 1)
    trust, falloff = (a + doubt * (b - a) for a, b in zip(_PRIOR_HOLDS, _PRIOR_FAILS, strict=True))
    return trust, falloff
