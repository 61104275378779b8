"""DINOv2's view of each canvas. Imitating it needs no labels, and makes the features general."""

import hashlib
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import scipy.linalg
import torch
from crops import restained
from labels import Canvas
from model import FEATURES, MEAN, SPREAD
from transformers import Dinov2Model

NAME, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
LAYER, PATCH = 9, 14
PATCH_UM = 16.0
WINDOW = 24  # patches; attention costs the square of a window's area
PAIRS_A_SOURCE, TOKENS_A_SOURCE = 20, 4000


def add_teacher(corpus: dict[str, list[Canvas]], cache: Path, device: str) -> None:
    """Give each canvas the part of its tokens that turning and restaining leave alone."""
    network = Dinov2Model.from_pretrained(NAME, revision=REVISION)
    network.encoder.layer = network.encoder.layer[:LAYER]
    network.layernorm = torch.nn.LayerNorm(network.config.hidden_size)
    network.to(device, torch.bfloat16).eval()
    cache.mkdir(parents=True, exist_ok=True)

    def cached_tokens(canvas: Canvas) -> np.ndarray:
        path = cache / f"{hashlib.sha256(canvas.rgb.tobytes()).hexdigest()[:16]}.npy"
        if not path.exists():
            np.save(path, tokens(network, canvas))
        return np.load(path).astype(np.float32)

    rng, pairs = np.random.default_rng(0), []
    for canvases in corpus.values():
        views = []
        for index in rng.permutation(len(canvases))[:PAIRS_A_SOURCE]:
            canvas, turns = canvases[index], rng.choice([1, 3])
            other = restained(rng, canvas.rgb, canvas.rgb[::8, ::8]).astype(np.uint8)
            turned = cached_tokens(replace(canvas, rgb=np.rot90(other, turns).copy()))
            pair = np.stack([cached_tokens(canvas), np.rot90(turned, -turns)], 2)
            views.append(pair.reshape(-1, *pair.shape[2:]))
        pairs.append(rng.choice(np.concatenate(views), TOKENS_A_SOURCE))
    mean, projection = steady_components(*np.concatenate(pairs).swapaxes(0, 1))
    for canvases in corpus.values():
        for canvas in canvases:
            canvas.teacher = (cached_tokens(canvas) - mean) @ projection


def steady_components(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the projection on which two views of the same tokens agree best.

    The leading principal components would mostly tell of position, direction and colour.
    """
    change = np.cov((first - second).T)
    change += 0.1 * change.diagonal().mean() * np.eye(len(change))
    ratios, axes = scipy.linalg.eigh(np.cov((first + second).T), change)
    projection = axes[:, -FEATURES:] / ratios[-FEATURES:] ** 0.25
    projection /= np.sqrt((first @ projection).var(0).mean())
    return first.mean(0), projection.astype(np.float32)


@torch.inference_mode()
def tokens(network: Dinov2Model, canvas: Canvas) -> np.ndarray:
    """(rows, columns, 384), from windows of about equal size."""
    patch = min(max(PATCH_UM / canvas.mpp, 11), 32)
    rows, columns = (round(side / patch) for side in canvas.rgb.shape[:2])
    method = cv2.INTER_AREA if patch > PATCH else cv2.INTER_CUBIC
    rgb = cv2.resize(canvas.rgb, (columns * PATCH, rows * PATCH), interpolation=method)
    pixels = torch.tensor((rgb - MEAN) / SPREAD).permute(2, 0, 1).to(network.device, network.dtype)
    result = np.empty((rows, columns, network.config.hidden_size), np.float16)
    for ys in np.array_split(np.arange(rows), -(-rows // WINDOW)):
        for xs in np.array_split(np.arange(columns), -(-columns // WINDOW)):
            top, left = ys[0] * PATCH, xs[0] * PATCH
            window = pixels[None, :, top : top + len(ys) * PATCH, left : left + len(xs) * PATCH]
            found = network(window).last_hidden_state[0, 1:].float().cpu().numpy()
            result[np.ix_(ys, xs)] = found.reshape(len(ys), len(xs), -1)
    return result
