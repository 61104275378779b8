"""Train the built-in tissue network: python scripts/network/train.py DATA WORK

Needs torch and transformers. It resumes from WORK/checkpoint.pt; export.py then writes the ONNX.
"""

import argparse
import math
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from corpus import load_corpus
from crops import Crop, draw_crop
from labels import CLASS_COUNT
from model import SCALES, TissueNetwork
from teacher import add_teacher
from torch.nn import functional

BATCH = 16
BACKBONE_RATE, HEAD_RATE, WARM_UP = 4e-4, 2e-3, 100
LOSS_WEIGHTS = {"classes": 1.0, "imitation": 3.0, "scale": 0.25}
LABEL_NOISE = 0.03  # outlines are inexact, so no pixel may cost without bound
SCALE_BLUR = 0.35  # octaves; several sources' scales were judged by eye


def losses(network: TissueNetwork, batch: Crop) -> dict[str, torch.Tensor]:
    device = batch.rgb.device
    with torch.autocast(device.type, torch.bfloat16):
        features, classes, scales = network(batch.rgb.float())
        imitation = network.imitation(features)
    allowed = batch.labels[..., None] >> torch.arange(CLASS_COUNT, device=device) & 1
    chances = classes.float().softmax(-1).repeat_interleave(2, 1).repeat_interleave(2, 2)
    likelihood = (chances * allowed).sum(-1) * (1 - LABEL_NOISE) + LABEL_NOISE / CLASS_COUNT
    mismatch = functional.mse_loss(imitation.float(), batch.teacher, reduction="none").mean(-1)
    octaves = (batch.mpp[..., None].clamp(min=0.1) / batch.mpp.new_tensor(SCALES)).log2()
    wanted = (-0.5 * (octaves / SCALE_BLUR) ** 2).softmax(-1) * (batch.mpp > 0)[..., None]
    return {
        "classes": -likelihood.log().mean(),
        "imitation": (mismatch * batch.teacher_weight).mean(),
        "scale": -(wanted * scales.float().log_softmax(-1)).sum(-1).mean(),
    }


def train(corpus: dict, checkpoint: Path, steps: int, seed: int, device: str) -> None:
    torch.manual_seed(seed)
    network = TissueNetwork()
    network.load_imagenet()
    network.to(device, memory_format=torch.channels_last)
    backbone = [*network.stem.parameters(), *network.stages.parameters()]
    heads = [
        tensor for tensor in network.parameters() if not any(tensor is other for other in backbone)
    ]
    groups = [{"params": backbone}, {"params": heads}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
    done, recent = 0, []
    if checkpoint.exists():
        saved = torch.load(checkpoint, device)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["step"]
    for step in range(done + 1, steps + 1):
        rng = np.random.default_rng([seed, step])
        crops = [draw_crop(rng, corpus) for _ in range(BATCH)]
        stacked = (np.stack(part) for part in zip(*crops, strict=True))
        parts = losses(network, Crop(*(torch.from_numpy(part).to(device) for part in stacked)))
        optimiser.zero_grad()
        sum(LOSS_WEIGHTS[name] * loss for name, loss in parts.items()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        share = min(step / WARM_UP, 1) * (1 + math.cos(math.pi * step / steps)) / 2
        for group, rate in zip(optimiser.param_groups, (BACKBONE_RATE, HEAD_RATE), strict=True):
            group["lr"] = rate * share
        optimiser.step()
        recent.append([loss.item() for loss in parts.values()])
        if step % 100 == 0 or step == steps:
            means = dict(zip(parts, np.mean(recent, 0).round(3).tolist(), strict=True))
            print(f"step {step}, {time.process_time():.0f} s of CPU: {means}", flush=True)
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save({**state, "step": step}, checkpoint)
            recent.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder; see docs/benchmarks.md")
    parser.add_argument("work", type=Path, help="a folder for the teacher's tokens and checkpoints")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_num_threads(options.threads)
    cv2.setNumThreads(1)
    corpus = load_corpus(options.data, options.seed)
    add_teacher(corpus, options.work / "teacher", device)
    train(corpus, options.work / "checkpoint.pt", options.steps, options.seed, device)


if __name__ == "__main__":
    main()
