"""More fields to learn from: the same tissue as another lab would give it."""

from collections.abc import Iterator

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.filters import blur
from stainsight.core.grid import resample_labels
from stainsight.stains.density import WHITE, density_image

_SIDE_SHARE = 0.55
_SMALLEST, _LARGEST = 150, 1024
_TRIES = 12


def variations(rgb: Array, marks: Array, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Yield two recoloured crops with their signed marks: one poor in RoI, and one rich in it.

    Features are relative to their image, so a model must have seen lopsided fields too.
    """
    marks = resample_labels(marks, rgb.shape)
    tall, wide = (
        min(max(int(_SIDE_SHARE * side), _SMALLEST), _LARGEST, side) for side in marks.shape
    )
    corners = rng.integers(0, np.subtract(marks.shape, (tall, wide)), (_TRIES, 2), endpoint=True)
    boxes = [np.s_[y : y + tall, x : x + wide] for y, x in corners.tolist()]
    boxes = sorted(
        (box for box in boxes if marks[box].any()), key=lambda box: np.count_nonzero(marks[box] > 0)
    )
    for box in boxes[:1] + boxes[-1:]:
        yield _recolour(rgb[box], rng), marks[box]


def _recolour(rgb: Array, rng: np.random.Generator) -> Array:
    """Another strength, hue, white and focus."""
    mixing = np.eye(3) * rng.uniform(0.7, 1.3) + rng.normal(0, 0.06, (3, 3))
    affine = -np.log(10) * np.column_stack([mixing, rng.normal(0, 0.015, 3)])
    light = cv2.exp(cv2.transform(density_image(rgb, WHITE), affine))
    return cv2.convertScaleAbs(blur(light, rng.uniform(0.1, 0.9)), alpha=255)
