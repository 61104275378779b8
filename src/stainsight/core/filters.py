"""Filters and other small operations on maps and masks, which the stages share."""

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.threads import kernel


def blur(image: Array, sigma: float) -> Array:
    """Smooth by a Gaussian of `sigma` pixels; a wide one is made of three box filters."""
    if sigma < 0.3:
        return image
    if sigma <= 6:
        side = 2 * int(3 * sigma + 0.5) + 1
        return cv2.GaussianBlur(image, (side, side), sigma, borderType=cv2.BORDER_REFLECT)
    side = 2 * round(sigma - 0.5) + 1
    for _ in range(3):
        image = cv2.blur(image, (side, side), borderType=cv2.BORDER_REFLECT)
    return image


def blur_within(image: Array, mask: Array, sigma: float) -> Array:
    """Smooth over `mask` alone, so that what lies outside it does not leak in."""
    weight = mask.astype(np.float32)
    return blur(image * weight, sigma) / np.maximum(blur(weight, sigma), 1e-3)


def disc(radius: float) -> Array:
    """Make a round footprint for morphology."""
    side = 2 * round(radius) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def magnitude(first: Array, second: Array) -> Array:
    """Compute vectors' lengths. OpenCV rounds by where its output lies, so runs would differ."""
    return np.sqrt(first * first + second * second)


def sigmoid(values: Array) -> Array:
    """Apply the logistic function, with no overflow."""
    result = 0.5 * values
    np.tanh(result, out=result)
    result += 1
    result *= 0.5
    return result


def tissue_sample(values: Array, tissue: Array, count: int = 20_000) -> Array:
    """Take at most about `count` evenly spaced values from the tissue, to fit constants on."""
    inside = np.flatnonzero(tissue) if tissue.any() else np.arange(tissue.size)
    return values[np.divmod(inside[:: 1 + len(inside) // count], tissue.shape[1])]


def small_parts(mask: Array, area: float) -> Array:
    """Keep the connected parts of a mask that have fewer than `area` pixels."""
    if area <= 1 or not mask.any():
        return np.zeros_like(mask)
    _, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return mask & (np.bincount(labels.ravel()) < min(area, mask.size)).take(labels)


@kernel
def find_root(parent: Array, node: int) -> int:
    """Find a node's root in a union–find forest, halving its path on the way."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
