"""A seeded synthetic carcinoma field whose stains and tumour are known exactly."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array

_VECTORS = ((0.60, 0.74, 0.30), (0.16, 0.92, 0.36))
_SUBPIXEL_BITS = 3


@dataclass(frozen=True)
class SyntheticField:
    """An image with its truth. Optical density is `concentrations` times `vectors`."""

    rgb: Array
    vectors: Array
    concentrations: Array
    tumour: Array
    background: tuple[int, int, int]
    mpp: float = 0.5


def synthetic_field(
    shape: tuple[int, int] = (768, 1024),
    *,
    seed: int = 0,
    vectors: ArrayLike = _VECTORS,
    noise: float = 2.0,
    background: tuple[int, int, int] = (246, 244, 247),
) -> SyntheticField:
    """Draw tumour nests in fibrous stroma, with inflammation and glass, at 0.5 µm/px.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns.
    seed : int
        The same seed gives the same field.
    vectors : (2, 3) array-like
        The optical density of hematoxylin and of eosin, in red, green and blue.
    noise : float
        The standard deviation of the camera's noise, in grey levels.
    background : (int, int, int)
        The RGB colour of glass.

    Returns
    -------
    SyntheticField
        `rgb` is (H, W, 3) uint8, `tumour` is (H, W) bool, and `concentrations` is (2, H, W).
    """
    rng = np.random.default_rng(seed)
    tissue = _tissue(rng, shape)
    landscape = _smooth_noise(rng, shape, 42)
    tumour = (landscape > np.quantile(landscape, 0.73)) & tissue
    stroma = tissue & ~tumour
    inflamed = stroma & (_smooth_noise(rng, shape, 45) > 1.0)
    flow = _smooth_noise(rng, shape, 150) * 40

    fibres = 0.5 + 0.5 * np.tanh(_fibres(rng, flow) + 0.6)
    hematoxylin = np.where(tumour, 0.2 + 0.04 * _smooth_noise(rng, shape, 4), 0.012 * stroma)
    eosin = np.where(tumour, 0.2, stroma * (0.06 + 0.42 * fibres))
    for where, spacing, radii, density, angles in (
        (stroma, 52, (8.0, 2.2), 0.6, flow),
        (inflamed, 17, (4.2, 4.0), 0.95, None),
        (tumour, 15, (8.5, 5.5), 0.62, None),
    ):
        nuclei = _nuclei(rng, where, spacing, radii, angles)
        chromatin = density * nuclei * (1 + 0.16 * _smooth_noise(rng, shape, 1.2))
        hematoxylin = np.where(nuclei > 0, chromatin, hematoxylin)
        eosin = np.where(nuclei > 0, 0.02, eosin)

    planes = [cv2.GaussianBlur(p.astype(np.float32), (0, 0), 0.8) for p in (hematoxylin, eosin)]
    concentrations = np.stack(planes)
    unit = np.asarray(vectors, float) / np.linalg.norm(vectors, axis=1, keepdims=True)
    light = np.asarray(background) * 10 ** -np.einsum("syx,sc->yxc", concentrations, unit)
    rgb = np.rint(light + rng.normal(0, noise, light.shape)).clip(0, 255).astype(np.uint8)
    return SyntheticField(rgb, unit, concentrations, tumour, background)


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma: float) -> Array:
    """Smooth noise of unit variance."""
    step = max(1, int(sigma / 3))
    coarse = rng.standard_normal((shape[0] // step + 2, shape[1] // step + 2), np.float32)
    coarse = cv2.GaussianBlur(coarse, (0, 0), sigma / step)
    noise = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return (noise - noise.mean()) / (noise.std() + 1e-9)


def _tissue(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    """Everything but one ragged corner of glass."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return rows / shape[0] + columns / shape[1] + 0.05 * _smooth_noise(rng, shape, 25) > 0.5


def _fibres(rng: np.random.Generator, flow: Array) -> Array:
    """Streaks along the rows, bent by `flow`."""
    streaks = cv2.GaussianBlur(rng.standard_normal(flow.shape, np.float32), (0, 0), 16, sigmaY=1.6)
    rows, columns = np.indices(flow.shape, np.float32)
    bent = cv2.remap(streaks, columns, rows + flow, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return bent / (bent.std() + 1e-9)


def _nuclei(
    rng: np.random.Generator,
    where: Array,
    spacing: float,
    radii: tuple[float, float],
    flow: Array | None,
) -> Array:
    """Ellipses of varied size and darkness on a jittered lattice; they follow `flow` if given."""
    canvas = np.zeros(where.shape, np.float32)
    lattice = np.mgrid[0 : where.shape[0] : spacing, 0 : where.shape[1] : spacing].reshape(2, -1).T
    centres = (lattice + rng.uniform(0, 0.8 * spacing, lattice.shape)).astype(int)
    centres = np.minimum(centres, np.array(where.shape) - 1)
    for row, column in centres[where[tuple(centres.T)]].tolist():
        if flow is None:
            angle = rng.uniform(0, 180)
        else:
            angle = np.degrees(np.arctan(flow[row, max(column - 1, 0)] - flow[row, column]))
        axes = (np.multiply(radii, rng.uniform(0.75, 1.2)) * 2**_SUBPIXEL_BITS).astype(int)
        centre = (column << _SUBPIXEL_BITS, row << _SUBPIXEL_BITS)
        shade = rng.uniform(0.75, 1.2)
        cv2.ellipse(canvas, centre, axes.tolist(), angle, 0, 360, shade, -1, shift=_SUBPIXEL_BITS)
    return canvas
