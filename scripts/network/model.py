"""The first three stages of ConvNeXt-Atto, merged into features for every 8×8 pixels."""

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from labels import CLASS_COUNT
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

NAME, REVISION = "timm/convnext_atto.d2_in1k", "435c0a8d02d5b872e90c8cde36887465982cb399"
MEAN, SPREAD = np.float32([124, 116, 104]), np.float32([58, 57, 57])  # ImageNet's, in grey levels
# Width, blocks and kernel. The kernels are the middles of ImageNet's 7×7, to keep the reach short.
STAGES = ((40, 2, 5), (80, 2, 5), (160, 6, 3))
FEATURES, CELL = 128, 8
SCALES = 0.3 * 2 ** (np.arange(11) / 2)  # the µm/px that the scale head chooses among


def convolve(layer: nn.Module, x: torch.Tensor) -> torch.Tensor:
    """Everything here has its channels last."""
    return layer(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Block(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width)
        self.norm = nn.LayerNorm(width, 1e-6)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change = self.fc2(functional.gelu(self.fc1(self.norm(convolve(self.conv_dw, x)))))
        return x + self.gamma.to(x.dtype) * change


class Stage(nn.Module):
    def __init__(self, before: int | None, width: int, blocks: int, kernel: int) -> None:
        super().__init__()
        self.downsample = before and nn.ModuleList(
            [nn.LayerNorm(before, 1e-6), nn.Conv2d(before, width, 2, 2)]
        )
        self.blocks = nn.Sequential(*(Block(width, kernel) for _ in range(blocks)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.downsample:
            x = convolve(self.downsample[1], self.downsample[0](x))
        return self.blocks(x)


class TissueNetwork(nn.Module):
    """From (N, H, W, 3) grey levels, with sides that are multiples of 16."""

    def __init__(self) -> None:
        super().__init__()
        widths = [stage[0] for stage in STAGES]
        self.register_buffer("mean", torch.tensor(MEAN))
        self.register_buffer("spread", torch.tensor(SPREAD))
        self.stem = nn.ModuleList([nn.Conv2d(3, widths[0], 4, 4), nn.LayerNorm(widths[0], 1e-6)])
        self.stages = nn.ModuleList(
            Stage(before, *stage) for before, stage in zip([None, *widths], STAGES, strict=False)
        )
        self.fine, self.coarse = (
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, FEATURES)) for width in widths[1:]
        )
        self.merge = nn.Sequential(Block(FEATURES, 3), nn.LayerNorm(FEATURES))
        nn.init.constant_(self.merge[0].gamma, 0.5)
        self.imitation = nn.Linear(FEATURES, FEATURES)
        self.classes = nn.Linear(FEATURES, CLASS_COUNT)
        self.scales = nn.Sequential(nn.Linear(FEATURES, 64), nn.GELU(), nn.Linear(64, len(SCALES)))

    def forward(self, rgb: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Features, and the logits of the classes and of the scales."""
        x = self.stem[1](convolve(self.stem[0], (rgb - self.mean) / self.spread))
        fine = self.stages[1](self.stages[0](x))
        coarse = self.coarse(self.stages[2](fine))
        coarse = convolve(nn.Upsample(scale_factor=2, mode="bilinear"), coarse)
        features = self.merge(self.fine(fine) + coarse)
        return features, self.classes(features), self.scales(features)

    def load_imagenet(self) -> None:
        state = self.state_dict()
        stored = load_file(hf_hub_download(NAME, "model.safetensors", revision=REVISION))
        for stored_name, value in stored.items():
            name = stored_name.replace("mlp.", "")
            if name in state and name.endswith("conv_dw.weight"):
                rim = (value.shape[-1] - state[name].shape[-1]) // 2
                state[name] = value[..., rim:-rim, rim:-rim]
            elif name in state:
                state[name] = value.reshape(state[name].shape)
        self.load_state_dict(state)
