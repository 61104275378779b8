"""Why a region was chosen, in plain words."""

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.filters import tissue_sample
from stainsight.recognition.network import CELLS_LOST_MPP, TISSUE_CLASSES
from stainsight.recognition.tumour import NEUTRAL
from stainsight.regions.pixel_runs import Runs

# A smaller ratio to the rest of the tissue is not worth a mention.
_NOTICEABLE = 1.15


def explain(found: Found, region: Array) -> str:
    """Say what spoke for a region.

    Parameters
    ----------
    found : Found
    region : (H, W) bool
        Its pixels, such as `found.labels == 3`.

    Returns
    -------
    str
        A few sentences.

    Raises
    ------
    StainsightError
        If the region is empty, or not on the result's grid.
    """
    region = np.asarray(region, bool)
    if region.shape != found.grid.shape or not region.any():
        raise StainsightError(f"The region must be some pixels of a {found.grid.shape} array.")
    runs = Runs.of(region.view(np.uint8))
    score = runs.means(found.working_score)[0]
    built_in = found.model is None and len(found.classes) == 1
    sentences = [
        f"{found.basis.capitalize()} scored it {score:.2f}, against a threshold of "
        f"{found.params.threshold:.2f}.",
        *(_votes(found, runs) if built_in else ()),
        _contrasts(found, runs),
    ]
    added = 1 - np.count_nonzero(region & found.mask) / np.count_nonzero(region)
    if added >= 0.005:
        sentences.append(f"You added {added:.0%} of it.")
    return " ".join(sentences)


def _contrasts(found: Found, runs: Runs) -> str:
    """How a region differs from the tissue around it."""
    maps, phrases = found.maps, []
    for plane, more, less in (
        (maps.hematoxylin, "has more hematoxylin", "has less hematoxylin"),
        (maps.saliency, "is more salient", "is less salient"),
        (maps.shown_disorder, "is more disordered", "is more orderly"),
    ):
        usual = float(tissue_sample(plane, maps.tissue).mean(dtype=float))
        ratio = runs.means(plane)[0] / max(usual, 1e-3)
        if not 1 / _NOTICEABLE < ratio < _NOTICEABLE:
            phrases.append(f"{more if ratio > 1 else less} ({ratio:.1f}×)")
    if not phrases:
        return "In stain, saliency and disorder it is like the tissue as a whole."
    listed = " and ".join(filter(None, (", ".join(phrases[:-1]), phrases[-1])))
    return f"Compared with the tissue as a whole, it {listed}."


def _votes(found: Found, runs: Runs) -> list[str]:
    """What spoke for tumour and what against, if that was looked for."""
    maps, weights = found.maps, found.params.tumour
    if found.tissue_classes is None:
        return []
    if found.grid.mpp / found.grid.pixel_area**0.5 >= CELLS_LOST_MPP:
        return ["Cells cannot be seen at this scale, so it went by attention."]
    seen = TISSUE_CLASSES[runs.commonest(found.tissue_classes, len(TISSUE_CLASSES))[0] - 1]
    disordered = runs.means(maps.shown_disorder)[0] > NEUTRAL
    attended = runs.means(maps.attention)[0] > NEUTRAL
    nuclei = "crowded and disordered" if disordered else "sparse or orderly"
    votes = (
        (weights.network, seen == "tumour", f"the network sees mostly {seen}"),
        (weights.disorder, disordered, f"its nuclei are {nuclei}"),
        (weights.attention, attended, f"it draws {'much' if attended else 'little'} attention"),
    )
    sentences = []
    for heading, side in (("For tumour", True), ("Against", False)):
        if reasons := [reason for weight, vote, reason in votes if weight and vote == side]:
            sentences.append(f"{heading}: {'; '.join(reasons)}.")
    return sentences
