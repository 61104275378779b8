"""From a score to regions, and the user's edits on top of them."""

import cv2
import numpy as np

from stainsight.core.arrays import Array, as_hints
from stainsight.core.filters import small_parts
from stainsight.core.grid import resample
from stainsight.core.parameters import Params, setting


class RegionParams(Params):
    """How the score becomes regions."""

    threshold: float = setting(
        0.5, "Threshold", "A pixel that scores above this is RoI.", main=True, ge=0, le=1
    )
    min_area: float = setting(
        200.0, "Smallest region", "Smaller ones are dropped.", unit="µm²", main=True, ge=0, le=1e6
    )
    fill_holes: float = setting(
        200.0, "Fill holes", "Smaller holes are filled.", unit="µm²", ge=0, le=1e6
    )
    smoothing: float = setting(
        2.0, "Outline smoothing", "Blurs the score first.", unit="µm", main=True, ge=0, le=50
    )


def region_mask(
    score: Array, barred: Array, mpp: float, params: RegionParams, shape: tuple[int, ...]
) -> Array:
    """The boolean RoI at `shape`, from a score with `mpp` µm pixels. `barred` is never filled."""
    raw = score > params.threshold
    mask = (raw | small_parts(~raw, params.fill_holes / mpp**2)) & ~barred
    mask &= ~small_parts(mask, params.min_area / mpp**2)
    if mask.shape == shape:
        return mask
    # Enlarging the signed margin, not the mask, keeps outlines smooth.
    margin = cv2.convertScaleAbs(score, alpha=500, beta=-500 * params.threshold).clip(12, 127)
    signed = np.where(mask, 128 + margin, 127 - margin)
    return resample(signed, shape) > 127


def label_regions(mask: Array) -> Array:
    """0, then one id a connected region; uint16 unless there are too many."""
    binary = np.ascontiguousarray(mask, bool).view(np.uint8)
    count, labels = cv2.connectedComponents(binary, connectivity=4)
    return labels.astype(np.uint16 if count <= 2**16 else np.uint32)


def apply_edits(labels: Array, edits: Array) -> Array:
    """Labels for a proposal overridden by edits: +1 RoI, −1 not RoI, 0 unmarked."""
    return label_regions(overridden(np.asarray(labels) != 0, as_hints(edits, labels.shape)))


def overridden(mask: Array, edits: Array) -> Array:
    """A boolean mask in which every marked pixel has its mark's class."""
    return (mask | (edits > 0)) & (edits >= 0)
