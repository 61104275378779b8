"""Recognition as in the visual attention paper: kNN on textons, then similarity to a target.

Structures are visited in order of attention until the 32×32 textons in one vote for RoI. That
first target then stands for the tumour of this image, and every structure like it is RoI.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stainsight.attention.saliency import ANGLES, gabor_energy
from stainsight.attention.structures import pool
from stainsight.attention.working import WorkingImage
from stainsight.core.arrays import Array
from stainsight.core.filters import tissue_sample
from stainsight.core.grid import resample, resample_labels
from stainsight.recognition.blocks import BLOCK
from stainsight.recognition.examples import Examples, joined, spaced

TEXTON = 32
DESCRIPTOR_LENGTH = 10
_TEXTONS_A_CLASS = 2000
_NEIGHBOURS = 15
_TEXTONS_A_VOTE = 24
_MAJORITIES = (0.85, 0.7, 0.55)
FAR = 10.0


@dataclass(frozen=True)
class Scene:
    """One image as the search sees it."""

    textons: Array  # (DESCRIPTOR_LENGTH, rows, columns): the texton centred on each block
    structures: Array  # the structure under each block
    traits: Array  # (ids, 5): each structure's mean intensity, orientation, colour and entropy
    order: Array  # ids, by falling attention


def cues(working: WorkingImage, disorder: Array) -> Array:
    """Map intensity, orientation energy, two colour opponents and entropy, (5, H, W)."""
    red, green, blue = cv2.split(cv2.exp(working.density * np.float32(-np.log(10))))
    intensity = (red + green + blue) / 3
    orientation = sum(gabor_energy(intensity, degrees) for degrees in ANGLES)
    scale = np.maximum(intensity, 0.1)
    opponents = (red - green) / scale, (blue - (red + green) / 2) / scale
    return np.stack([intensity, orientation, *opponents, disorder])


def cue_statistics(maps: Array, tissue: Array) -> Array:
    """Measure the mean and spread of each cue within the tissue, (2, 5)."""
    sample = tissue_sample(np.moveaxis(maps, 0, -1), tissue)
    return np.stack([sample.mean(0), sample.std(0) + 1e-3])


def scene(
    maps: Array, statistics: Array, structures: Array, attention: Array, blocks: tuple[int, ...]
) -> Scene:
    """Describe every texton by the mean and spread of each standardised cue."""
    standard = (maps - statistics[0, :, None, None]) / statistics[1, :, None, None]
    window = (TEXTON // BLOCK,) * 2
    means, squares = (
        np.stack([cv2.blur(resample(cue**power, blocks), window) for cue in standard])
        for power in (1, 2)
    )
    textons = np.concatenate([means, np.sqrt(np.maximum(squares - means**2, 0))])
    traits = np.column_stack([pool(cue, structures) for cue in standard])
    order = 1 + np.argsort(-pool(attention, structures)[1:], kind="stable")
    return Scene(textons, resample_labels(structures, blocks), traits, order)


def first_target(view: Scene, arrays: dict[str, Array]) -> int:
    """Find the id of the first structure that the database recognises, or 0 if none is."""
    relevance, is_roi = _relevance(arrays), arrays["is_roi"]
    database = arrays["textons"] * relevance
    norms = (database**2).sum(1)
    neighbours = min(_NEIGHBOURS, int(is_roi.sum()), int((~is_roi).sum()))
    ids, textons = view.structures.ravel(), view.textons.reshape(DESCRIPTOR_LENGTH, -1)
    by_id = np.argsort(ids, kind="stable")
    starts = np.searchsorted(ids[by_id], np.arange(len(view.traits) + 1))
    votes = np.zeros(len(view.traits))
    for structure in view.order:
        voters = spaced(by_id[starts[structure] : starts[structure + 1]], _TEXTONS_A_VOTE)
        if len(voters):
            distances = norms - 2 * (textons[:, voters].T * relevance) @ database.T
            nearest = np.argpartition(distances, neighbours - 1, axis=1)[:, :neighbours]
            votes[structure] = is_roi[nearest].mean()
            if votes[structure] >= _MAJORITIES[0]:
                break
    # If no structure is a clear target, settle for a less clear one.
    for majority in _MAJORITIES:
        if len(targets := view.order[votes[view.order] >= majority]):
            return int(targets[0])
    return 0


def distances(view: Scene, target: Array | None, arrays: dict[str, Array]) -> Array:
    """Measure each structure's distance to the target's traits; all are far from no target."""
    result = np.full(len(view.traits), FAR, np.float32)
    if target is not None:
        offsets = (view.traits[1:] - target) * _relevance(arrays)[: len(target)]
        result[1:] = np.minimum(np.linalg.norm(offsets, axis=1), FAR)
    return result


def fit_textons(
    images: Sequence[Examples], scenes: Sequence[tuple[Scene, Array]]
) -> dict[str, Array]:
    """Build the database, and find the distance that best parts RoI from the rest.

    Scenes come with `mark_shares`.
    """
    every = joined(images)
    textons, is_roi = every.features.astype(np.float32), every.labels > 0
    count = min(_TEXTONS_A_CLASS, int(is_roi.sum()), int((~is_roi).sum()))
    kept = np.concatenate([spaced(np.flatnonzero(side), count) for side in (is_roi, ~is_roi)])
    arrays = {"textons": textons[kept], "is_roi": is_roi[kept]}
    edges = np.linspace(0, FAR, 201)
    taken = np.zeros((2, len(edges) - 1))
    for view, marks in scenes:
        target = first_target(view, arrays)
        distance = distances(view, view.traits[target] if target else None, arrays)[view.structures]
        for side, share in enumerate(marks[::-1]):
            taken[side] += np.histogram(distance, edges, weights=share)[0] / max(share.sum(), 1)
    recall = taken.cumsum(1) / taken.sum(1, keepdims=True)
    return arrays | {"threshold": edges[1:-1][[np.argmax((recall[0] - recall[1])[:-1])]]}


def is_database(arrays: dict[str, Array]) -> bool:
    """Whether arrays from a file are what `fit_textons` gives."""
    is_roi = arrays.get("is_roi", np.empty(0))
    expected = {
        "textons": (is_roi.size, DESCRIPTOR_LENGTH),
        "is_roi": (is_roi.size,),
        "threshold": (1,),
    }
    return (
        {name: array.shape for name, array in arrays.items()} == expected
        and is_roi.dtype == bool
        and 0 < int(is_roi.sum()) < is_roi.size
        and all(np.abs(array).max() < 1e6 for array in arrays.values())
    )


def _relevance(arrays: dict[str, Array]) -> Array:
    """Each feature's scale in a distance: larger the better it parts the database's classes."""
    textons, is_roi = arrays["textons"], arrays["is_roi"]
    spread = textons.std(0) + 1e-3
    parting = np.abs(textons[is_roi].mean(0) - textons[~is_roi].mean(0)) / spread + 0.3
    return parting / parting.max() / spread * spread[: DESCRIPTOR_LENGTH // 2].mean()
