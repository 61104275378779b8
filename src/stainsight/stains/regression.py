"""A small robust regression, compiled because numpy spends far longer on calls than on sums."""

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.threads import kernel


@kernel
def robust_regression(
    design: Array, values: Array, likely: Array, least_scatter: float, alike: float, rounds: int
) -> tuple[Array, Array]:
    """The weight of each row of `design` in `values`, and its standard error.

    Each weight's prior is normal, with the standard deviation `likely`. The values that fit badly
    count for less in each round (Cauchy weights), and so many `alike` values count as one.
    """
    terms, count = design.shape
    weights, errors, moments = np.empty(terms), np.empty(terms), np.empty(terms)
    matrix, trust, misfit = np.empty((terms, terms)), np.empty(count), np.zeros(count)
    scatter = 5 * least_scatter
    for _ in range(rounds):
        for i in range(count):
            trust[i] = 1 / ((1 + (misfit[i] / (2 * scatter)) ** 2) * alike * scatter**2)
        for j in range(terms):
            moments[j] = _weighted_dot(design[j], values, trust)
            for k in range(j + 1):
                matrix[j, k] = matrix[k, j] = _weighted_dot(design[j], design[k], trust)
            matrix[j, j] += 1 / likely[j] ** 2
        _invert(matrix)
        for i in range(count):
            misfit[i] = values[i]
        for j in range(terms):
            weights[j], errors[j] = dot(matrix[j], moments), np.sqrt(matrix[j, j])
            for i in range(count):
                misfit[i] -= weights[j] * design[j, i]
        scatter = 1.5 * _median_size(misfit) + least_scatter
    return weights, errors


@kernel
def dot(first: Array, second: Array) -> float:
    """For kernels, in which `np.dot` would load SciPy."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _weighted_dot(first: Array, second: Array, weight: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i] * weight[i]
    return total


@kernel
def _invert(matrix: Array) -> None:
    """In place, by Gauss–Jordan elimination. It is positive definite, so it needs no pivoting."""
    for j in range(len(matrix)):
        scale, matrix[j, j] = 1 / matrix[j, j], 1
        for k in range(len(matrix)):
            matrix[j, k] *= scale
        for row in range(len(matrix)):
            if row != j:
                factor, matrix[row, j] = matrix[row, j], 0
                for k in range(len(matrix)):
                    matrix[row, k] -= factor * matrix[j, k]


@kernel
def _median_size(values: Array) -> float:
    """The upper median of the absolute values. For so few, counting is quicker than sorting."""
    median = 0.0
    for i in range(len(values)):
        size, smaller = abs(values[i]), 0
        if size > median:
            for k in range(len(values)):
                smaller += abs(values[k]) < size
            if smaller <= len(values) // 2:
                median = size
    return median
