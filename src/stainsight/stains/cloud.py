"""An image's optical densities in the plane of its stains, where a bad fit is plain to see."""

import numpy as np

from stainsight.core.arrays import Array
from stainsight.stains.density import optical_density
from stainsight.stains.presets import unit
from stainsight.stains.result import Stains
from stainsight.stains.sampling import sample_spots


def density_cloud(stains: Stains, count: int = 2500) -> tuple[Array, Array, Array]:
    """Sampled pixels (n, 2), their RGB colours, and the vectors (n_stains, 2).

    The first axis lies midway between the first two stains, and the second points to the first.
    """
    first, second = stains.vectors[:2]
    plane = unit([first + second, first - second]).T
    colours = sample_spots(stains.sample, count).colour.T
    return (
        optical_density(colours, stains.background) @ plane,
        np.rint(colours),
        stains.vectors @ plane,
    )
