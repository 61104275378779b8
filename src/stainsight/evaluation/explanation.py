"""Why a region was chosen, in plain words."""

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.filters import tissue_sample
from stainsight.evaluation.measurements import mean_maps
from stainsight.regions.runs import Runs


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
    row = {name: own[0] for name, own in mean_maps(found, Runs.of(region.view(np.uint8))).items()}
    maps, threshold = found.maps, found.params.threshold
    ratios = []
    for name in ("hematoxylin", "saliency", "disorder"):
        usual = float(tissue_sample(getattr(maps, name), maps.tissue).mean(dtype=float))
        ratios.append(f"{name} {row[name] / max(usual, 1e-3):.1f}×")
    added = 1 - np.count_nonzero(region & found.mask) / np.count_nonzero(region)
    return (
        f"{found.basis.capitalize()} scored it {row['score']:.2f}, against a threshold of "
        f"{threshold:.2f}. Relative to the tissue: {', '.join(ratios)}."
        + (f" You added {added:.0%} of it." if added >= 0.005 else "")
    )
