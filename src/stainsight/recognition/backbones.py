"""Features from a Hugging Face vision transformer, which is loaded whole or not at all.

Only safetensors are read and no remote code is run, so naming a backbone cannot run anything.
The libraries are given only a folder, so they make no requests. Torch is imported late.
"""

import inspect
import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import resample
from stainsight.core.threads import bands
from stainsight.recognition.blocks import BLOCK

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_BACKBONE = "facebook/dinov2-small"
_CONFIG, _WEIGHTS, _SHARDS = "config.json", "model.safetensors", "model.safetensors.index.json"
_DEPTH = 0.75
# Parts that come after the layer that we read, or that serve only in training.
_UNUSED = ("pooler", "decoder", "classifier", "head", "mask_token", "fc_norm", "layernorm", "norm")

_WINDOW, _MARGIN = 40, 4  # in patches; attention costs the square of a window's area
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Backbone:
    """`tokens` takes a (1, 3, H, W) tensor to (hidden size, H / patch, W / patch)."""

    tokens: Callable[["Tensor"], "Tensor"]
    patch: int
    mean: Array
    spread: Array


@lru_cache(maxsize=1)
def load_backbone(name: str) -> Backbone:
    """Load a repository's or a folder's network, in the form of transformers or of timm."""
    try:
        import torch
        from transformers import PretrainedConfig
    except ImportError:
        raise _not_installed("PyTorch") from None
    try:
        device = str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        folder = Path(name) if Path(name).is_dir() else _download_missing(name)
        stated, _ = PretrainedConfig.get_config_dict(folder)
        load = _from_timm if "pretrained_cfg" in stated else _from_transformers
        return load(folder, stated, device)
    except Exception as error:  # every architecture has errors of its own
        reason = str(error).strip().partition("\n")[0]
        raise StainsightError(f"Cannot load the backbone {name!r}: {reason}") from error


def _download_missing(name: str) -> Path:
    """Complete a repository's folder in Hugging Face's cache. A whole one costs no request.

    Given the name, transformers would ask for updates at each load, and would ask a service to
    convert weights that are not safetensors.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    cached = try_to_load_from_cache(name, _CONFIG)
    folder = Path(cached if isinstance(cached, str) else hf_hub_download(name, _CONFIG)).parent

    def need_one_of(*files: str) -> None:
        if any((folder / file).is_file() for file in files):
            return
        for file in files:
            try:
                hf_hub_download(name, file, revision=folder.name)  # the config's commit
                return
            except LocalEntryNotFoundError:  # no connection
                raise
            except EntryNotFoundError:
                continue
        raise StainsightError(f"It has no {files[0]}. Try {DEFAULT_BACKBONE}.")

    need_one_of(_WEIGHTS, _SHARDS)
    if not (folder / _WEIGHTS).is_file():
        for shard in json.loads((folder / _SHARDS).read_bytes())["weight_map"].values():
            need_one_of(shard)
    if "pretrained_cfg" not in json.loads((folder / _CONFIG).read_bytes()):
        need_one_of("preprocessor_config.json", "processor_config.json")
    return folder


def _from_transformers(folder: Path, stated: dict[str, Any], device: str) -> Backbone:
    import torch
    import transformers

    kind, changes = transformers.AutoModel, {}
    if stated.get("model_type") == "dinov2" and stated.get("num_register_tokens"):
        kind = transformers.Dinov2WithRegistersModel  # Hibou, which is older than this class
    if "mask_ratio" in stated:
        changes["mask_ratio"] = 0.0  # a masked autoencoder would drop most patches
    network, loading = kind.from_pretrained(
        folder,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
        **changes,
    )
    config = network.config
    plain = all(hasattr(config, key) for key in ("patch_size", "num_hidden_layers", "hidden_size"))
    if not plain or hasattr(config, "depths"):
        raise _not_plain()
    _check_whole([*loading["missing_keys"], *loading["unexpected_keys"]])
    layer, patch = max(1, round(_DEPTH * config.num_hidden_layers)), config.patch_size
    if hasattr(getattr(network, "encoder", None), "layer"):
        network.encoder.layer = network.encoder.layer[:layer]
    network.eval().to(device)
    takes = inspect.signature(network.forward).parameters

    def hidden(batch: "Tensor", index: int) -> "Tensor":
        rows, columns = batch.shape[2] // patch, batch.shape[3] // patch
        options: dict[str, Any] = {"output_hidden_states": True}
        if "interpolate_pos_encoding" in takes:
            options["interpolate_pos_encoding"] = True
        if "noise" in takes:  # by which a masked autoencoder sorts its patches
            options["noise"] = torch.arange(rows * columns, device=device)[None]
        states = network(batch.to(device), **options).hidden_states[index]
        # Class and register tokens come first.
        return states[0, -rows * columns :].T.reshape(-1, rows, columns)

    _check_order(lambda batch: hidden(batch, 0), patch)
    colours, _ = transformers.ImageProcessingMixin.get_image_processor_dict(folder)
    mean, spread = (np.array(colours.get(key, 0.5)) for key in ("image_mean", "image_std"))
    return Backbone(lambda batch: hidden(batch, layer), patch, mean, spread)


def _from_timm(folder: Path, stated: dict[str, Any], device: str) -> Backbone:
    try:
        import timm
    except ImportError:
        raise _not_installed("timm for it") from None
    from safetensors.torch import load_file

    if not stated["architecture"].startswith(("vit_", "deit_", "deit3_")):
        raise _not_plain()
    stored = load_file(folder / _WEIGHTS)
    weights = {key.removeprefix("timm_model."): value for key, value in stored.items()}
    known = inspect.signature(timm.models.VisionTransformer).parameters
    given = {**stated, **(stated.get("model_args") or {})}
    options = {key: value for key, value in given.items() if key in known and key != "dtype"}
    options |= _shown_by_weights(weights) | {"num_classes": 0, "dynamic_img_size": True}
    network = timm.models.model_entrypoint(stated["architecture"])(pretrained=False, **options)
    loading = network.load_state_dict(weights, strict=False)
    _check_whole([*loading.missing_keys, *loading.unexpected_keys])
    network.eval().to(device)
    block = max(1, round(_DEPTH * len(network.blocks))) - 1

    def tokens(batch: "Tensor") -> "Tensor":
        return network.forward_intermediates(
            batch.to(device), indices=[block], stop_early=True, intermediates_only=True
        )[0][0]

    mean, spread = (np.array(stated["pretrained_cfg"].get(key, 0.5)) for key in ("mean", "std"))
    return Backbone(tokens, network.patch_embed.patch_size[0], mean, spread)


def _shown_by_weights(weights: dict[str, "Tensor"]) -> dict[str, Any]:
    """What the authors of UNI and Virchow leave out of the config, for users to pass in code."""
    import torch
    from timm.layers import SwiGLUPacked

    options: dict[str, Any] = {}
    if "blocks.0.ls1.gamma" in weights:
        options["init_values"] = 1.0
    if "reg_token" in weights:
        options["reg_tokens"] = weights["reg_token"].shape[1]
    first, second = (weights[f"blocks.0.mlp.fc{n}.weight"] for n in (1, 2))
    if first.shape[0] == 2 * second.shape[1]:
        options |= {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
    return options


def _check_whole(unmatched: Iterable[str]) -> None:
    """Loaders drop weights that they have no place for, and make up those that are missing."""
    for key in sorted(unmatched):
        parts = key.split(".")
        in_a_block = any(part.isdecimal() for part in parts) and not parts[0].startswith(_UNUSED)
        if in_a_block or not any(part.startswith(_UNUSED) for part in parts):
            raise StainsightError(
                f"Its weights do not fit the architecture that it names ({key}), so it needs code "
                f"of its own, which is never run. Try {DEFAULT_BACKBONE}."
            )


def _check_order(embedded: Callable[["Tensor"], "Tensor"], patch: int) -> None:
    """A change to one patch must show in the token that we take for it."""
    import torch

    blank = torch.zeros(1, 3, 3 * patch, 4 * patch)
    marked = blank.clone()
    marked[..., patch : 2 * patch, 2 * patch : 3 * patch] = 1
    try:
        with torch.inference_mode():
            change = (embedded(marked) - embedded(blank)).abs().sum(0)
    except (ValueError, RuntimeError) as error:
        raise StainsightError(f"It does not take images of any size ({error}).") from error
    if not change[1, 2] or change[1, 2] < change.max():
        raise _not_plain()


def _not_plain() -> StainsightError:
    return StainsightError(
        "It is no plain vision transformer, which keeps one token for each patch at every layer. "
        f"Try {DEFAULT_BACKBONE}."
    )


def _not_installed(what: str) -> StainsightError:
    return StainsightError(
        f'The deep method needs {what}. In the project\'s folder, run: pip install ".[deep]"'
    )


def deep_features(rgb: Array, blocks: tuple[int, ...], name: str) -> Array:
    """Compute (hidden size, rows, columns) patch tokens, at `BLOCK` pixels a block."""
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
