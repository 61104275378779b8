"""Labelled blocks: the bounded sample that a model keeps of what it was taught."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from stainsight.core.arrays import Array

# This share of an image's mean is taken off its features. It is part colour shift, which should
# go, and part the mix of tissues in view, which should not.
CENTRING = 0.4
_GOLDEN = 0.6180339887498949


@dataclass(frozen=True, eq=False)
class Examples:
    """Blocks of one image, in an order that keeps any first few of them a balanced sample."""

    features: Array  # (n, F) float16, less `CENTRING` of the image's mean
    labels: Array  # (n,) int8: 0 for no class, and k for class k
    weights: Array  # (n,) float16 in (0, 1]: how far each is to be trusted
    leans: Array  # (n, K) float16: for strokes, the prior there; all 0 if they overrule it
    altered: Array  # (n,) bool: from a recoloured crop, and not from the image as it is

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array | slice) -> "Examples":
        return Examples(*(array[rows].copy() for array in self.arrays().values()))

    def regroup(self, labels: Sequence[int]) -> "Examples":
        """With the blocks of each label k given `labels[k - 1]`, which several may share."""
        columns = labels[: self.leans.shape[1]]
        leans = np.full((len(self), max(*columns, 1) if columns else 0), -1, np.float16)
        for old, new in enumerate(columns):
            if new:
                np.maximum(leans[:, new - 1], self.leans[:, old], out=leans[:, new - 1])
        return replace(self, labels=np.array([0, *labels], np.int8)[self.labels], leans=leans)

    def arrays(self) -> dict[str, Array]:
        """The arrays by name."""
        return {column.name: getattr(self, column.name) for column in fields(self)}


def joined(parts: Sequence[Examples]) -> Examples:
    """All the parts' rows, in order."""
    columns = zip(*(part.arrays().values() for part in parts), strict=True)
    return Examples(*(np.concatenate(column) for column in columns))


def balanced(examples: Examples, most: int, most_a_label: int | None = None) -> Examples:
    """At most `most` rows, with the labels taking turns, so that a rare one is cut last."""
    turn = np.empty(len(examples), np.intp)
    for label in np.unique(examples.labels):
        rows = np.flatnonzero(examples.labels == label)
        # Steps of the golden ratio spread any first few evenly over the image.
        turn[rows[np.argsort(np.arange(len(rows)) * _GOLDEN % 1)]] = np.arange(len(rows))
    order = np.argsort(turn, kind="stable")
    return examples[order[turn[order] < (most_a_label or most)][:most]]


def within_budget(parts: Sequence[Examples], budget: int) -> list[Examples]:
    """Cut the largest parts to one size, so that all of them hold at most `budget` rows."""
    for index, size in enumerate(sorted(map(len, parts))):
        fair = max(budget // (len(parts) - index), 1)
        if size > fair:
            return [part[:fair] if len(part) > fair else part for part in parts]
        budget -= size
    return list(parts)


def marked_blocks(shares: Array, least: float) -> tuple[Array, Array, Array]:
    """The flat index, label and marked share of blocks, from `mark_shares`.

    A block counts if it is at least `least` as fully marked as the best block of its label.
    """
    flat = shares.reshape(len(shares), -1)
    blocks = np.flatnonzero(flat.any(0))
    marked = flat[:, blocks]
    labels, share = marked.argmax(0).astype(np.int8), marked.sum(0)
    best = np.zeros(len(shares), np.float32)
    np.maximum.at(best, labels, share)
    enough = share >= least * best[labels]
    return blocks[enough], labels[enough], share[enough]


def block_sample(features: Array, where: Array, count: int = 2000) -> Array:
    """(n, F) features of evenly spaced blocks within a mask, or anywhere if it is empty."""
    blocks = np.flatnonzero(where) if where.any() else np.arange(where.size)
    return features.reshape(len(features), -1).take(spaced(blocks, count), 1).T


def spaced(items: Array, count: int) -> Array:
    """At most `count` of `items`, evenly spaced."""
    return items if len(items) <= count else items[np.arange(count) * len(items) // count]
