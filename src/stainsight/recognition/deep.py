"""Features from a Hugging Face vision transformer. Only this module imports torch, and late."""

import inspect
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import resample
from stainsight.core.threads import bands
from stainsight.recognition.blocks import BLOCK

DEFAULT_BACKBONE = "facebook/dinov2-small"
_DEPTH = 0.75
_WINDOW, _MARGIN = 40, 4  # in patches; attention costs the square of a window's area
_LOCK = threading.Lock()


@dataclass(frozen=True)
class _Backbone:
    network: Any
    layer: int
    patch: int
    mean: Array
    spread: Array


def deep_features(rgb: Array, blocks: tuple[int, ...], name: str) -> Array:
    """(hidden size, rows, columns) patch tokens of the image at `BLOCK` pixels a block."""
    with _LOCK:  # torch already uses every core
        backbone = _load(name)
        rows, columns = (max(1, round(side * BLOCK / backbone.patch)) for side in blocks)
        image = resample(rgb, (rows * backbone.patch, columns * backbone.patch))
        tokens = _tokens(image, backbone)
    return np.stack([cv2.resize(plane, (blocks[1], blocks[0])) for plane in tokens])


def _tokens(image: Array, backbone: _Backbone) -> Array:
    """Run overlapping windows, and keep the middle of each."""
    size = backbone.patch
    rows, columns = image.shape[0] // size, image.shape[1] // size
    tokens = np.empty((backbone.network.config.hidden_size, rows, columns), np.float32)
    for top, bottom in bands(rows, _WINDOW):
        for left, right in bands(columns, _WINDOW):
            y, x = max(top - _MARGIN, 0), max(left - _MARGIN, 0)
            window = image[
                y * size : (bottom + _MARGIN) * size, x * size : (right + _MARGIN) * size
            ]
            found = _forward(window, backbone)
            tokens[:, top:bottom, left:right] = found[:, top - y : bottom - y, left - x : right - x]
    return tokens


def _forward(window: Array, backbone: _Backbone) -> Array:
    import torch

    network = backbone.network
    rows, columns = window.shape[0] // backbone.patch, window.shape[1] // backbone.patch
    pixels = ((window / 255 - backbone.mean) / backbone.spread).astype(np.float32)
    batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(network.device)
    options = {"output_hidden_states": True}
    if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
        options["interpolate_pos_encoding"] = True
    with torch.inference_mode():
        # Class and register tokens come first.
        hidden = network(batch, **options).hidden_states[backbone.layer][0, -rows * columns :]
        hidden = torch.nn.functional.layer_norm(hidden, hidden.shape[-1:])
    return hidden.T.reshape(-1, rows, columns).cpu().numpy()


@lru_cache(maxsize=1)
def _load(name: str) -> _Backbone:
    try:
        import torch
        from transformers import AutoModel, ImageProcessingMixin
    except ImportError:
        raise StainsightError(
            'The deep method needs PyTorch. In the project\'s folder, run: pip install ".[deep]"'
        ) from None
    try:
        # Safetensors and no remote code, so that naming a backbone cannot run anything.
        network = AutoModel.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
        )
        colours, _ = ImageProcessingMixin.get_image_processor_dict(name)
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise StainsightError(f"Cannot load the backbone {name!r}: {reason}") from error
    config = network.config
    if not all(hasattr(config, key) for key in ("patch_size", "num_hidden_layers", "hidden_size")):
        raise StainsightError(f"{name!r} is no plain vision transformer. Try {DEFAULT_BACKBONE}.")
    layer = max(1, round(_DEPTH * config.num_hidden_layers))
    if hasattr(getattr(network, "encoder", None), "layer"):
        network.encoder.layer = network.encoder.layer[:layer]
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    mean, spread = (np.array(colours.get(key, 0.5)) for key in ("image_mean", "image_std"))
    return _Backbone(network.eval().to(device), layer, config.patch_size, mean, spread)
