"""How near a separation is to the one that true vectors give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from skimage.metrics import structural_similarity

from stainsight.core.arrays import Array, as_rgb
from stainsight.core.errors import StainsightError
from stainsight.stains.params import StainParams
from stainsight.stains.presets import vector_angles
from stainsight.stains.result import Separated, Stains
from stainsight.stains.separation import fit_stains


@dataclass(frozen=True)
class StainQuality:
    """One entry a stain: the vector's angle in degrees, and PSNR (dB) and SSIM of its image."""

    angle: Array
    psnr: Array
    ssim: Array


def stain_quality(
    stains: Stains, true_vectors: ArrayLike, *, clean: ArrayLike | None = None
) -> StainQuality:
    """Score a separation against the stains' true vectors.

    Each stain's RGB image is compared with the one that least squares gives on the true vectors.

    Parameters
    ----------
    stains : Stains
        The result of `separate`.
    true_vectors : array_like of shape (n_stains, 3)
        Each stain's RGB optical density, in the order of `stains.names`.
    clean : array_like of shape (H, W, 3), optional
        The same image without noise, to make the truth from. By default it is `stains.image`.

    Returns
    -------
    StainQuality
        Its `angle` (degrees), `psnr` (dB) and `ssim` each have shape (n_stains,).

    Raises
    ------
    StainsightError
        If the truth has another size or number of stains, or the image is under 7 × 7 pixels.
    """
    exact = StainParams(method="least_squares", vectors=true_vectors, background=stains.background)
    image = as_rgb(stains.image if clean is None else clean)
    truth = Separated(image, fit_stains(image, exact))
    if truth.concentrations.shape != stains.concentrations.shape:
        raise StainsightError("The truth has another size or number of stains than the result.")
    if min(truth.image.shape[:2]) < 7:
        raise StainsightError("SSIM needs an image of at least 7 × 7 pixels.")
    pairs = [(stains.rgb(s), truth.rgb(s)) for s in range(len(stains.names))]
    errors = np.array([np.mean((ours.astype(float) - true) ** 2) for ours, true in pairs])
    with np.errstate(divide="ignore"):
        psnr = 10 * np.log10(255**2 / errors)
    ssim = [structural_similarity(*pair, channel_axis=-1, data_range=255) for pair in pairs]
    return StainQuality(vector_angles(stains.vectors, truth.fit.vectors), psnr, np.array(ssim))
