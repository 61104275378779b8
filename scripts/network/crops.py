"""Training crops: any angle and scale, other stains and light, and two tissues side by side."""

from typing import NamedTuple

import cv2
import numpy as np
from corpus import SHARES
from labels import Canvas
from model import CELL

SIDE = 128
CELLS = SIDE // CELL
USUAL_MPP, ANY_MPP = (0.85, 2.4), (0.35, 8.0)
STAINS = np.array([(0.62, 0.73, 0.29), (0.14, 0.93, 0.34), (-0.25, -0.2, 0.95)], np.float32)
TO_STAINS = np.linalg.inv(STAINS)
DENSITY = -np.log10(np.arange(256).clip(2) / 255).astype(np.float32)


class Crop(NamedTuple):
    rgb: np.ndarray
    labels: np.ndarray  # at 2×2 points of each cell
    teacher: np.ndarray
    teacher_weight: np.ndarray
    mpp: np.ndarray  # of each cell; 0 where it is unknown


def log_uniform(rng: np.random.Generator, low: float, high: float, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def draw_crop(rng: np.random.Generator, corpus: dict[str, list[Canvas]]) -> Crop:
    mpp = log_uniform(rng, *(USUAL_MPP if rng.random() < 0.72 else ANY_MPP))
    stain_seed = rng.integers(2**32)
    crop = cut(rng, corpus, mpp, stain_seed)
    if rng.random() < 0.45:
        other = cut(rng, corpus, mpp, stain_seed + (rng.random() < 0.3))
        crop = joined(rng, crop, other)
    return crop._replace(rgb=photographed(rng, crop.rgb, mpp))


def cut(rng: np.random.Generator, corpus: dict, mpp: float, stain_seed: int) -> Crop:
    canvases = corpus[rng.choice(list(SHARES), p=list(SHARES.values()))]
    canvas = canvases[rng.integers(len(canvases))]
    zoom, angle = mpp / canvas.mpp, rng.uniform(0, 2 * np.pi)
    size = np.array(canvas.rgb.shape[1::-1])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turn *= zoom * log_uniform(rng, 0.9, 1.1, 2) * (rng.choice([-1, 1]), 1)
    margin = np.minimum(0.45 * SIDE * zoom, size / 2)
    corner = rng.uniform(margin, size - margin) - turn @ (SIDE / 2, SIDE / 2)

    def warp(image: np.ndarray, side: int, method: int) -> np.ndarray:
        shrink = np.array(image.shape[1::-1]) / size
        linear = shrink[:, None] * turn * SIDE / side
        matrix = np.c_[linear, shrink * corner + linear.sum(1) / 2 - 0.5]
        flags = method | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (side, side), None, flags, cv2.BORDER_REFLECT)

    oversampling = int(np.clip(zoom + 0.7, 1, 4))
    # OpenCV's cubic warp mirrors the image only once, which is too little for a wide crop.
    method = cv2.INTER_CUBIC if oversampling == 1 else cv2.INTER_LINEAR
    oversampled = warp(canvas.rgb, SIDE * oversampling, method)
    rgb = cv2.resize(oversampled, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return Crop(
        restained(np.random.default_rng(stain_seed), rgb, canvas.rgb[::8, ::8]),
        warp(canvas.labels, 2 * CELLS, cv2.INTER_NEAREST),
        warp(canvas.teacher, CELLS, cv2.INTER_LINEAR),
        np.full((CELLS, CELLS), 1 if 0.6 < mpp < 3 else 0.3, np.float32),
        np.full((CELLS, CELLS), mpp * canvas.scale_known * (zoom > 0.3), np.float32),
    )


def restained(rng: np.random.Generator, rgb: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Another laboratory's stains. Dark sources tend to get paler, so darkness betrays none."""
    if rng.random() < 0.15:
        return rgb.astype(np.float32)
    mixing = np.diag([log_uniform(rng, 0.6, 1.4), log_uniform(rng, 0.5, 1.7), rng.uniform(0, 1.2)])
    mixing[0, 1], mixing[1, 0] = rng.uniform(-0.1, 0.5), rng.uniform(-0.08, 0.2)
    matrix = TO_STAINS @ mixing @ (STAINS + rng.normal(0, 0.06, (3, 3)))
    strength = max(np.quantile(DENSITY[whole] @ matrix[:, 1], 0.85), 0.25)
    gain = log_uniform(rng, 0.55, 1.35) * (0.55 / strength) ** rng.uniform(0.3, 1)
    curve = strength * (DENSITY / strength) ** log_uniform(rng, 0.75, 1.35)
    density = cv2.transform(cv2.LUT(rgb, curve.astype(np.float32)), gain * matrix.T)
    return 255 * cv2.exp(-np.log(np.float32(10)) * np.maximum(density, 0))


def joined(rng: np.random.Generator, first: Crop, second: Crop) -> Crop:
    """The two, on either side of a random border."""
    knots = rng.standard_normal((rng.integers(2, 5),) * 2, np.float32)
    landscape = cv2.resize(knots - knots.mean(), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    share = cv2.blur((landscape > 0).astype(np.float32), (3, 3))[..., None]
    parts = [first.rgb + share * (second.rgb - first.rgb)]
    for one, other in zip(first[1:], second[1:], strict=True):
        taken = cv2.resize(landscape, one.shape[:2]) > 0
        parts.append(np.where(taken if one.ndim == 2 else taken[..., None], other, one))
    return Crop(*parts)


def photographed(rng: np.random.Generator, rgb: np.ndarray, mpp: float) -> np.ndarray:
    """Another camera: fewer pixels, focus or sharpening, haze, exposure, noise and compression."""
    if rng.random() < 0.35:
        side = round(SIDE / rng.uniform(1.2, max(3.2 / max(mpp, 1), 1.3)))
        rgb = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA)
        rgb = cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    if rng.random() < 0.5:
        softening, sigma = rng.uniform(-1, 1), rng.uniform(0.6, 1.6)
        rgb = rgb + softening * (cv2.GaussianBlur(rgb, (0, 0), sigma) - rgb)
    if rng.random() < 0.2:
        haze = rng.uniform(0, 0.5)
        rgb = (rgb + haze * (235 - rgb)) * rng.uniform(0.55, 1)
    elif rng.random() < 0.25:  # overexposed, as figures are, so that red is the first to clip
        rgb = 255 * (rgb.clip(0) / 255) ** rng.uniform(0.65, 1.1) * rng.uniform(1, 1.2)
    rgb = rgb * (rng.uniform(0.92, 1.08) + rng.normal(0, 0.025, 3)).astype(np.float32)
    rgb += rng.uniform(0, 3) * rng.standard_normal((SIDE, SIDE, 1), np.float32)
    rgb = rgb.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.25:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 95))]
        rgb = cv2.imdecode(cv2.imencode(".jpg", rgb, quality)[1], cv2.IMREAD_COLOR)
    return rgb
