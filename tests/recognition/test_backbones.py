"""Tiny networks with random weights, laid out as the published ones are."""

import json
import shutil
import socket

import numpy as np
import pytest

import stainsight as ss
from stainsight.recognition.backbones import deep_features, load_backbone

torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
pytestmark = pytest.mark.filterwarnings("ignore")
SMALL = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "patch_size": 8}


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.randn(1, 3, 32, 32)


def saved(network, folder, **changes):
    network.eval().save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "preprocessor_config.json").write_text("{}")
    return str(folder)


def assert_tokens(name, batch, expected):
    tokens = load_backbone(name).tokens(batch)
    torch.testing.assert_close(tokens.flatten(1).T, expected[0, -16:], atol=1e-4, rtol=0)
    assert deep_features(np.zeros((40, 400, 3), np.uint8), (5, 50), name).shape == (16, 5, 50)


def test_registers_are_kept_under_an_older_name(tmp_path, batch):
    config = transformers.Dinov2WithRegistersConfig(**SMALL, image_size=32)
    network = transformers.Dinov2WithRegistersModel(config)
    torch.nn.init.normal_(network.embeddings.register_tokens)
    name = saved(network, tmp_path / "a", model_type="dinov2")
    assert_tokens(name, batch, network(batch, output_hidden_states=True).hidden_states[3])
    with pytest.raises(ss.StainsightError, match=r"do not fit.*register_tokens"):
        load_backbone(saved(network, tmp_path / "b", model_type="dinov2", num_register_tokens=0))


def test_a_masked_autoencoder_gives_every_patch_in_order(tmp_path, batch):
    config = transformers.ViTMAEConfig(
        **SMALL, image_size=32, mask_ratio=0.0, decoder_num_hidden_layers=1
    )
    network = transformers.ViTMAEForPreTraining(config)
    name = saved(network, tmp_path, mask_ratio=0.75)
    shuffled = network.vit(batch, output_hidden_states=True)
    assert_tokens(name, batch, shuffled.hidden_states[3][:, 1 + shuffled.ids_restore[0]])


def test_a_hierarchical_transformer_is_refused(tmp_path):
    config = transformers.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 1])
    with pytest.raises(ss.StainsightError, match="no plain vision transformer"):
        load_backbone(saved(transformers.SwinModel(config), tmp_path))


def test_timm_s_networks_with_what_their_config_leaves_out(tmp_path, batch):
    timm = pytest.importorskip("timm")
    from safetensors.torch import save_file

    stated = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "depth": 4, "num_heads": 2}
    in_code = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU, "reg_tokens": 4}
    network = timm.create_model("vit_tiny_patch16_224", init_values=0.5, **stated, **in_code).eval()
    config = {"architecture": "vit_tiny_patch16_224", "model_args": stated, "pretrained_cfg": {}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ss.StainsightError, match=r"model\.safetensors"):
        load_backbone(str(tmp_path))
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    assert_tokens(str(tmp_path), batch, network.get_intermediate_layers(batch, [2])[0])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that stands for the repository `lab/tiny`, and the files that were asked of it."""
    import huggingface_hub

    repository, asked, commit = tmp_path / "repository", [], "0" * 40
    cache = tmp_path / "cache" / "models--lab--tiny"

    def download(name, file, revision=None):
        asked.append(file)
        if not (repository / file).exists():
            raise huggingface_hub.errors.EntryNotFoundError(file)
        for folder in ("refs", f"snapshots/{commit}"):
            (cache / folder).mkdir(parents=True, exist_ok=True)
        (cache / "refs" / "main").write_text(commit)
        return str(shutil.copy(repository / file, cache / "snapshots" / commit))

    def refuse(*address, **_):
        asked.append(address)
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache.parent))
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    load_backbone.cache_clear()
    return repository, asked


@pytest.mark.parametrize("shard_size", ["1GB", "20KB"])
def test_a_backbone_is_downloaded_once_and_then_needs_no_request(hub, shard_size):
    repository, asked = hub
    network = transformers.Dinov2Model(transformers.Dinov2Config(**SMALL, image_size=32))
    network.save_pretrained(repository, max_shard_size=shard_size)
    with pytest.raises(ss.StainsightError, match=r"no preprocessor_config\.json"):
        load_backbone("lab/tiny")
    (repository / "preprocessor_config.json").write_text("{}")
    for expected in (["preprocessor_config.json"], []):
        asked.clear()
        load_backbone.cache_clear()
        load_backbone("lab/tiny")
        assert asked == expected


def test_nobody_is_asked_to_convert_other_weights(hub):
    repository, asked = hub
    transformers.Dinov2Config(**SMALL).save_pretrained(repository)
    (repository / "pytorch_model.bin").touch()
    with pytest.raises(ss.StainsightError, match=r"no model\.safetensors"):
        load_backbone("lab/tiny")
    assert asked == ["config.json", "model.safetensors", "model.safetensors.index.json"]
