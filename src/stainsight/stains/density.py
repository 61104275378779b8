"""Between light and optical density, by the Beer–Lambert law."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array

WHITE = (255.0, 255.0, 255.0)
_LOG_LEVELS = np.log10(np.maximum(np.arange(256), 1)).repeat(3).reshape(256, 3)


def optical_density(light: Array, background: ArrayLike = WHITE) -> Array:
    """Compute −log10(I / I₀) of colours on the last axis, as float32."""
    return np.log10(np.asarray(background, np.float32) / np.maximum(light, 1, dtype=np.float32))


def density_table(background: ArrayLike) -> Array:
    """Tabulate the optical density of each grey level in each channel, (256, 3)."""
    return (np.log10(background) - _LOG_LEVELS).astype(np.float32)


def density_image(rgb: Array, background: ArrayLike) -> Array:
    """Look up the `optical_density` of a uint8 image."""
    return cv2.LUT(rgb, density_table(background)[None])


def render(concentrations: Array, vectors: Array) -> Array:
    """Draw the uint8 RGB image that these stains would make on white glass (eq. 37)."""
    exponent = np.tensordot(concentrations, (-np.log(10) * vectors).astype(np.float32), (0, 0))
    light = np.exp(np.minimum(exponent, 0, out=exponent), out=exponent)
    return cv2.convertScaleAbs(light.reshape(-1, 3), alpha=255).reshape(light.shape)
