"""Evidence has one row a class: the log-odds of that class against no class at all."""

import numpy as np

from stainsight.core.arrays import Array

SURE = 3.0  # the evidence under a stroke
RULED_OUT = -6.0


def leans(evidence: Array, class_count: int, steepness: float) -> Array:
    """Evidence on the scale of strokes, for `class_count` classes, which may be more than it has.

    A class's lean is 1 where it clearly wins, 0 where another does, and −1 where none does.
    """
    evidence = np.asarray(evidence, np.float32)
    if class_count == 1:
        return np.tanh(steepness * evidence)
    best, second = np.zeros_like(evidence[0]), np.full_like(evidence[0], -np.inf)
    for plane in evidence:
        second, best = np.maximum(second, np.minimum(best, plane)), np.maximum(best, plane)
    result = np.full((class_count, *evidence.shape[1:]), -1, np.float32)
    for out, plane in zip(result, evidence, strict=False):
        np.tanh(steepness * (plane - np.where(plane == best, second, best)), out=out)
    result += np.tanh(steepness * evidence.max(0))
    result /= 2
    return result


def forced_choice(evidence: Array) -> Array:
    """For classes that were taught with no background: the best one is taken as sure."""
    return evidence - evidence.max(0) + np.float32(SURE)


def decided(evidence: Array) -> Array:
    """The label that wins: 0 for no class, and k for class k."""
    return np.where(evidence.max(0) > 0, evidence.argmax(0) + 1, 0)
