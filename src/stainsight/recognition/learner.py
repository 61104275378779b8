"""The classifier behind `learned` and `deep`: logistic regression that adapts to each image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stainsight.core.arrays import Array
from stainsight.recognition.evidence import RULED_OUT, forced_choice, leans
from stainsight.recognition.examples import CENTRING, Examples, marked_blocks

_BLOCKS_A_LABEL = 500
_LEAST_MARKED = 0.25
_SLIVER = 0.05  # a class with less than this share of an image's examples counts for less
_ADAPTATION = 0.7
_ADAPTATION_PENALTY = 0.3


@dataclass(frozen=True, eq=False)
class Classifier:
    """Linear evidence for each class."""

    weights: Array  # (K, F)
    bias: Array  # (K,)
    spread: Array  # (F,) of the training features
    exhaustive: bool  # no background was taught, so all tissue has a class

    def logits(self, features: Array) -> Array:
        """(K, ...) from (F, ...)."""
        weighted = np.einsum("kf,f...->k...", self.weights.astype(np.float32), features)
        return weighted + self.bias.astype(np.float32).reshape(-1, *[1] * (features.ndim - 1))

    def as_evidence(self, logits: Array) -> Array:
        """The log-odds of each class against none."""
        return forced_choice(logits) if self.exhaustive else logits

    def evidence_of(self, examples: Examples) -> Array:
        """(K, n) for stored blocks."""
        return self.as_evidence(self.logits(examples.features.T.astype(np.float32)))


def outlined_examples(
    features: Array, centre: Array, shares: Array, rng: np.random.Generator, *, altered: bool
) -> Examples:
    """Draw blocks of each label. `centre` is taken off the (F, rows, columns) features."""
    blocks, labels, _ = marked_blocks(shares, _LEAST_MARKED)
    drawn = [rng.permutation(np.flatnonzero(labels == label)) for label in range(len(shares))]
    chosen = np.concatenate([indices[:_BLOCKS_A_LABEL] for indices in drawn])
    blocks, labels = blocks[chosen], labels[chosen]
    picked = features.reshape(len(features), -1).take(blocks, 1).T - centre
    weights = np.minimum(np.bincount(labels)[labels] / (_SLIVER * max(len(labels), 1)), 1)
    return Examples(
        picked.astype(np.float16, order="C"),
        labels,
        weights.astype(np.float16),
        np.empty((len(labels), 0), np.float16),
        np.full(len(labels), altered),
    )


def fit_classifier(images: Sequence[Examples], class_count: int, penalties: Array) -> Classifier:
    """Ridge logistic regression, in which each image counts alike, and so does each class."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    x = np.concatenate([image.features for image in images], dtype=np.float32)
    y = np.concatenate([image.labels for image in images])
    weight = np.concatenate(
        [image.weights / np.bincount(image.labels)[image.labels] for image in images]
    )
    taught = np.unique(y)
    weight /= len(taught) * np.bincount(y, weight)[y]
    mean, spread = x.mean(0), x.std(0) + np.float32(1e-3)
    x -= mean
    # The solver has one penalty, so each feature is scaled to give it its own.
    scale = spread * np.sqrt(penalties / penalties[0], dtype=np.float32)
    x /= scale
    # With more than two labels each has weights of its own, and a border's penalty is halved.
    strength = float(penalties[0]) * (1 if len(taught) == 2 else 2)
    fitted = LogisticRegression(max_iter=1000, tol=1e-3).fit(x, y, weight / strength)
    rows = np.column_stack([fitted.coef_ / scale, fitted.intercept_]).astype(float)
    rows[:, -1] -= rows[:, :-1] @ mean
    if len(taught) == 2:
        rows = np.vstack([-rows / 2, rows / 2])
    exhaustive = bool(taught[0] != 0)
    every = np.zeros((1 + class_count, rows.shape[1]))
    every[:, -1] = RULED_OUT
    every[taught] = rows - (rows.mean(0) if exhaustive else rows[0])
    return Classifier(every[1:, :-1].copy(), every[1:, -1].copy(), spread, exhaustive)


def adapted(classifier: Classifier, sample: Array) -> Classifier:
    """The classifier for one image's own features, from an (n, F) sample of its tissue.

    The model's confident blocks teach a second linear fit what each class looks like in this
    image, and the two are blended. That is the paper's similarity step, made soft.
    """
    weights, spread, mean = classifier.weights, classifier.spread, sample.mean(0)
    bias = classifier.bias - CENTRING * weights @ mean
    evidence = classifier.as_evidence(weights @ sample.T + bias[:, None])
    target = 2 * leans(evidence, len(weights), steepness=2)
    z = ((sample - mean) / spread).astype(np.float32)
    covariance = z.T @ z / len(z) + _ADAPTATION_PENALTY * np.eye(len(mean))
    pull = (target - target.mean(1, keepdims=True)) @ z / len(z)
    local_weights = np.linalg.solve(covariance, pull.T).T / spread
    local_bias = target.mean(1) - local_weights @ mean
    return Classifier(
        weights + _ADAPTATION * (local_weights - weights),
        bias + _ADAPTATION * (local_bias - bias),
        spread,
        classifier.exhaustive,
    )
