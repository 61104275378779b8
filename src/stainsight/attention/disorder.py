"""The paper's disorder: how varied hematoxylin is, and how little direction its texture has."""

import cv2
import numpy as np

from stainsight.attention.working import WorkingImage
from stainsight.core.arrays import Array
from stainsight.core.filters import blur, magnitude
from stainsight.core.parameters import Params, setting

_BINS = 8


class DisorderParams(Params):
    """How disorder is measured."""

    window: float = setting(
        20.0,
        "Disorder window",
        "The width of the neighbourhood in which disorder is measured.",
        unit="µm",
        ge=4,
        le=120,
    )
    incoherence: float = setting(
        0.35,
        "Incoherence",
        "How much a lack of direction counts in the disorder that attention uses. The variety of "
        "hematoxylin counts for the rest.",
        ge=0,
        le=1,
    )


def disorder_map(
    working: WorkingImage, tissue: Array, strong: float, params: DisorderParams
) -> Array:
    """Map disorder in [0, 1]. `strong` is a high basophilia, which sets the histogram's range."""
    entropy = hematoxylin_entropy(working, strong, params)
    incoherence = 1 - coherence(working.density[..., 1], 0.8 * _side(working, params))
    share = np.float32(params.incoherence)
    return (entropy ** (1 - share) * incoherence**share).clip(0, 1) * tissue


def hematoxylin_entropy(working: WorkingImage, strong: float, params: DisorderParams) -> Array:
    """Map entropy in [0, 1], where 1 has every level from none to `strong` in equal shares."""
    levels = np.minimum(np.sqrt(working.basophilia / strong) * _BINS, _BINS - 1).astype(np.uint8)
    return local_entropy(levels, _side(working, params)) / np.float32(np.log2(_BINS))


def local_entropy(levels: Array, side: int) -> Array:
    """Measure the entropy in bits of a few uint8 levels in a square window."""
    share = np.arange(256) / 255
    bits = (-share * np.log2(np.maximum(share, 1e-9))).astype(np.float32)
    total = np.zeros(levels.shape, np.float32)
    for level in range(int(levels.max()) + 1):
        present = (levels == level).view(np.uint8) * np.uint8(255)
        total += cv2.LUT(cv2.blur(present, (side, side), borderType=cv2.BORDER_REFLECT), bits)
    return total


def coherence(image: Array, sigma: float) -> Array:
    """Measure how far gradients share a direction, from 0 to 1, by the structure tensor."""
    across, down = cv2.Scharr(image, -1, 1, 0), cv2.Scharr(image, -1, 0, 1)
    xx, yy = across * across, down * down
    directed = magnitude(blur(xx - yy, sigma), blur(2 * across * down, sigma))
    return np.minimum(directed / (blur(xx + yy, sigma) + 1e-3), 1)


def _side(working: WorkingImage, params: DisorderParams) -> int:
    return max(2 * int(working.pixels(params.window) / 2) + 1, 5)
