"""The built-in tissue network, run by onnxruntime. See docs/model-card.md and scripts/network."""

import os
import threading
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array
from stainsight.core.grid import Grid, resample
from stainsight.core.threads import bands, map_threads
from stainsight.stains.background import white_balance
from stainsight.stains.density import WHITE

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

TISSUE_CLASSES = (
    *("tumour", "benign glands", "squamous epithelium", "stroma"),
    *("lymphocytes", "debris or mucus", "fat", "glass"),
)
NETWORK_FEATURE_COUNT = 128
NETWORK_MPP = 1.2
CELLS_LOST_MPP = 5.0  # no enlargement shows the cells of a coarser image

_BLOCK = 16  # the sides of its input are multiples of this, and each block gives 2×2 outputs
_MOST_ENLARGEMENT = 1.5
# In blocks. Pieces bound the memory of a run, and their margin covers the network's reach.
_LARGEST_PIECE, _SMALLEST_PIECE, _MARGIN = 36, 16, 4
_LOCK = threading.Lock()

_SCALES = 0.3 * 2 ** (np.arange(11) / 2)  # the µm/px that the scale head chooses among
_TRUEST_MPP = (1.4, 2.6)  # outside this, its answers lean towards the middle
_SCALE_CROP, _SCALE_CROPS, _SCALE_ROUNDS = 96, 4, 3
_FIRST_SHRINK = 4  # suits the commonest scale, 0.5 µm/px
_LEAST_TISSUE = 0.05  # of the crops
_LEAST_TEXTURE = 4  # grey levels; bare glass varies by no more than its noise
_FAT = TISSUE_CLASSES.index("fat")


@dataclass(frozen=True, eq=False)
class Reading:
    """What the network makes of some pixels, on a coarse grid that more than covers them."""

    grid: Grid
    features: Array  # (NETWORK_FEATURE_COUNT, h, w)
    classes: Array  # (len(TISSUE_CLASSES), h, w) probabilities


def run_network(rgb: Array, pixels: Grid, background: ArrayLike = WHITE) -> Reading:
    """Read uint8 (H, W, 3) pixels that lie on a grid, and whose glass has the colour `background`.

    Each output depends only on the tissue near it.
    """
    zoom = min(pixels.mpp / NETWORK_MPP, _MOST_ENLARGEMENT if pixels.mpp < CELLS_LOST_MPP else 1)
    rgb, padded, (rows, columns) = _pad_to_blocks(rgb, pixels, _BLOCK / zoom)
    image = white_balance(_resize(rgb, (rows * _BLOCK, columns * _BLOCK)), background)
    features = np.empty((NETWORK_FEATURE_COUNT, 2 * rows, 2 * columns), np.float32)
    classes = np.empty((len(TISSUE_CLASSES), 2 * rows, 2 * columns), np.float32)

    def read_piece(piece: tuple[int, int, int, int]) -> None:
        top, bottom, left, right = piece
        y, x = max(top - _MARGIN, 0), max(left - _MARGIN, 0)
        part = image[
            y * _BLOCK : (bottom + _MARGIN) * _BLOCK, x * _BLOCK : (right + _MARGIN) * _BLOCK
        ]
        outputs = _run(["features", "classes"], part[None])
        for whole, output in zip((features, classes), outputs, strict=True):
            whole[:, 2 * top : 2 * bottom, 2 * left : 2 * right] = output[
                0, :, 2 * (top - y) : 2 * (bottom - y), 2 * (left - x) : 2 * (right - x)
            ]

    # A field is cut in two across its longer side, so that a second core has work.
    side = int(np.clip((max(rows, columns) + 1) // 2, _SMALLEST_PIECE, _LARGEST_PIECE))
    tall, wide = (side, _LARGEST_PIECE) if rows > columns else (_LARGEST_PIECE, side)
    map_threads(read_piece, [(*ys, *xs) for ys in bands(rows, tall) for xs in bands(columns, wide)])
    return Reading(padded.resized(classes.shape[1:]), features, classes)


def estimate_mpp(rgb: Array, background: ArrayLike = WHITE) -> float | None:
    """Estimate the µm/px of uint8 RGB by the size of its cells; None if there are none.

    The image is shrunk until the network sees it at the scale that it judges best.
    """
    most = min(rgb.shape[:2]) / _SCALE_CROP
    if most < 0.5:
        return None
    shrink = float(np.clip(most / 2, 1, _FIRST_SHRINK))
    for _ in range(_SCALE_ROUNDS):
        seen = _apparent_mpp(white_balance(_darkest_crops(rgb, shrink), background))
        if seen is None:
            return None
        mpp = seen / shrink
        better = float(np.clip(np.mean(_TRUEST_MPP) / mpp, 1, max(most, 1)))
        if _TRUEST_MPP[0] <= seen <= _TRUEST_MPP[1] or better == shrink:
            break
        shrink = better
    return float(f"{mpp:.2g}")


def _pad_to_blocks(rgb: Array, pixels: Grid, block: float) -> tuple[Array, Grid, list[int]]:
    """The pixels mirrored out to whole blocks, their grid, and the number of blocks each way.

    Blocks count from the corner of the whole image. The network's answer shifts a little with
    where they fall, so tiles would otherwise disagree.
    """
    start = np.divide(pixels.origin, pixels.downsample)
    stop = start + pixels.shape
    first, last = np.floor((start + 0.5) / block), np.ceil((stop - 0.5) / block)
    last = np.maximum(last, first + 1)
    (top, left), (bottom, right) = (
        np.rint(gap).clip(0).astype(int).tolist()
        for gap in (start - first * block, last * block - stop)
    )
    padded = cv2.copyMakeBorder(rgb, top, bottom, left, right, cv2.BORDER_REFLECT)
    y, x = (pixels.origin - np.multiply((top, left), pixels.downsample)).tolist()
    grid = replace(pixels, shape=padded.shape[:2], origin=(y, x))
    return padded, grid, (last - first).astype(int).tolist()


def _darkest_crops(rgb: Array, shrink: float) -> Array:
    """(n, side, side, 3): squares from the darker half of the image, `shrink` times smaller."""
    side = min(_SCALE_CROP, min(rgb.shape[:2]) // _BLOCK * _BLOCK)
    span = min(round(side * shrink), *rgb.shape[:2])
    tops, lefts = (
        np.linspace(0, length - span, min(round(length / span), 8), dtype=int)
        for length in rgb.shape[:2]
    )
    squares = [rgb[y : y + span, x : x + span] for y in tops for x in lefts]
    squares.sort(key=lambda square: square[::8, ::8, 1].mean())
    step = max(len(squares) // (2 * _SCALE_CROPS), 1)
    return np.stack([_resize(square, (side, side)) for square in squares[::step][:_SCALE_CROPS]])


def _apparent_mpp(crops: Array) -> float | None:
    """The geometric mean over the cellular tissue."""
    if crops.std(axis=(1, 2)).max() < _LEAST_TEXTURE:
        return None
    outputs = map_threads(lambda crop: _run(["classes", "scales"], crop[None]), list(crops))
    classes, scales = (np.concatenate(output) for output in zip(*outputs, strict=True))
    cellular = classes[:, :_FAT].sum(1)
    if cellular.mean() < _LEAST_TISSUE:
        return None
    logarithms = np.einsum("nsyx,s->nyx", scales, np.log(_SCALES))
    return float(np.exp(np.average(logarithms, weights=cellular)))


def _resize(rgb: Array, shape: tuple[int, int]) -> Array:
    """Halving first is several times quicker than averaging by a ragged factor."""
    while rgb.shape[0] >= 2 * shape[0] and rgb.shape[1] >= 2 * shape[1]:
        rgb = cv2.resize(
            rgb, (rgb.shape[1] // 2, rgb.shape[0] // 2), interpolation=cv2.INTER_LINEAR
        )
    return resample(rgb, shape, sharp=True)


def _run(outputs: list[str], batch: Array) -> list[Array]:
    with _LOCK:
        session = _session(os.getpid())
    return session.run(outputs, {"rgb": np.ascontiguousarray(batch)})


@cache
def _session(process: int) -> "InferenceSession":
    """One session a process. It has no threads of its own: each caller's runs its piece."""
    import onnxruntime  # slow to import

    onnxruntime.disable_telemetry_events()  # on Windows, which reads no environment variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every size of image
    options.enable_cpu_mem_arena = False  # it would hold on to its peak, hundreds of megabytes
    options.log_severity_level = 3
    weights = resources.files("stainsight.recognition") / "builtin" / "tissue.onnx"
    return onnxruntime.InferenceSession(weights.read_bytes(), options, ["CPUExecutionProvider"])
