"""Features from a Hugging Face vision transformer. Torch is imported late."""

import threading

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.grid import resample
from stainsight.core.threads import bands
from stainsight.recognition.backbones import Backbone, load_backbone
from stainsight.recognition.blocks import BLOCK

_WINDOW, _MARGIN = 40, 4  # in patches; attention costs the square of a window's area
_LOCK = threading.Lock()


def deep_features(rgb: Array, blocks: tuple[int, ...], name: str) -> Array:
    """(hidden size, rows, columns) patch tokens of the image at `BLOCK` pixels a block."""
    with _LOCK:  # torch already uses every core
        backbone = load_backbone(name)
        rows, columns = (max(1, round(side * BLOCK / backbone.patch)) for side in blocks)
        image = resample(rgb, (rows * backbone.patch, columns * backbone.patch))
        tokens = _tokens(image, backbone)
    return np.stack([cv2.resize(plane, (blocks[1], blocks[0])) for plane in tokens])


def _tokens(image: Array, backbone: Backbone) -> Array:
    """Run overlapping windows, and keep the middle of each."""
    size = backbone.patch
    rows, columns = image.shape[0] // size, image.shape[1] // size
    strips = []
    for top, bottom in bands(rows, _WINDOW):
        strip = []
        for left, right in bands(columns, _WINDOW):
            y, x = max(top - _MARGIN, 0), max(left - _MARGIN, 0)
            window = image[
                y * size : (bottom + _MARGIN) * size, x * size : (right + _MARGIN) * size
            ]
            found = _forward(window, backbone)
            strip.append(found[:, top - y : bottom - y, left - x : right - x])
        strips.append(strip)
    return np.block(strips)


def _forward(window: Array, backbone: Backbone) -> Array:
    import torch

    pixels = ((window / 255 - backbone.mean) / backbone.spread).astype(np.float32)
    with torch.inference_mode():
        hidden = backbone.tokens(torch.from_numpy(pixels).permute(2, 0, 1)[None]).permute(1, 2, 0)
        hidden = torch.nn.functional.layer_norm(hidden, hidden.shape[-1:])
    return hidden.permute(2, 0, 1).cpu().numpy()
