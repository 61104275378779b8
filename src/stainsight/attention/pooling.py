"""Attention: hematoxylin density, weighted by saliency and disorder and pooled in structures."""

import cv2
import numpy as np

from stainsight.attention.structures import pool
from stainsight.attention.working import WorkingImage
from stainsight.core.arrays import Array
from stainsight.core.filters import blur_within, disc, tissue_sample
from stainsight.core.parameters import Params, setting

_SMOOTHING_UM = 5.0
_OTSU_LEVELS = 4095
_LEAST_HEMATOXYLIN = 0.02


class AttentionParams(Params):
    """How the cues combine. Each weight is an exponent, so 0 leaves its cue out."""

    saliency: float = setting(
        0.15, "Saliency weight", "How much saliency counts in attention.", ge=0, le=2
    )
    disorder: float = setting(
        0.3, "Disorder weight", "How much disorder counts in attention.", ge=0, le=2
    )
    hematoxylin: float = setting(
        0.5,
        "Hematoxylin weight",
        "How much the density of hematoxylin counts in attention.",
        ge=0,
        le=2,
    )
    pooling: float = setting(
        0.3,
        "Pooling",
        "How far each pixel's attention is drawn to the mean of its structure.",
        ge=0,
        le=1,
    )


def attention_map(
    working: WorkingImage,
    tissue: Array,
    strong: float,
    saliency: Array,
    disorder: Array,
    structures: Array,
    params: AttentionParams,
) -> Array:
    """Join the cues into attention, in [0, 1]. `strong` is a high basophilia."""
    # An opening drops lone nuclei, such as lymphocytes in stroma, and keeps sheets of cells.
    sheets = cv2.morphologyEx(working.basophilia, cv2.MORPH_OPEN, disc(max(working.pixels(2), 1)))
    attention = np.minimum(sheets / (1.2 * strong), 1) ** params.hematoxylin
    attention *= (0.02 + 0.98 * saliency) ** params.saliency * disorder**params.disorder
    attention += params.pooling * (pool(attention, structures)[structures] - attention)
    return (blur_within(attention, tissue, _sigma(working)) * tissue).clip(0, 1)


def split_attention(attention: Array, tissue: Array) -> tuple[float, float]:
    """Find Otsu's threshold within the tissue, and the spread of attention there."""
    values = tissue_sample(attention, tissue)
    levels = np.rint(values * _OTSU_LEVELS).astype(np.uint16)
    # OpenCV's, because importing scikit-image's takes longer than a whole field does.
    level, _ = cv2.threshold(levels[None], 0, 1, cv2.THRESH_OTSU)
    return (level + 0.5) / _OTSU_LEVELS, max(float(values.std()), 0.01)


def attention_evidence(
    working: WorkingImage, tissue: Array, attention: Array, split: tuple[float, float]
) -> Array:
    """Turn attention into log-odds of RoI. Tissue without hematoxylin is never RoI."""
    threshold, spread = split
    hematoxylin = blur_within(working.hematoxylin, tissue, _sigma(working))
    cellular = 4 * (hematoxylin / _LEAST_HEMATOXYLIN - 1)
    return np.minimum(2 * (attention - threshold) / spread, cellular).clip(-6, 6)


def _sigma(working: WorkingImage) -> float:
    return max(working.pixels(_SMOOTHING_UM), 1.5)
