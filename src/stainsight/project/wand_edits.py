"""What a wand's pick does to a case's regions."""

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.grid import Window

_NEARLY_ALL = 0.8  # of a region


def covers_region(region: Array, window: Window, picked: Array) -> bool:
    """Whether a pick takes so much of a boolean region that the whole of it is meant."""
    return np.count_nonzero(region[window] & picked) >= _NEARLY_ALL * np.count_nonzero(region)
