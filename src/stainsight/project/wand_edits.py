"""What a wand's pick does to a case's regions."""

from typing import NamedTuple

import cv2
import numpy as np

from stainsight.analysis.wand import Wand
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Window
from stainsight.project.state import CaseState

_NEARLY_ALL = 0.8  # of a region
_RIND = 0.3  # of the pick's radius: the thickest rim that is a misfit, and no lobe of its own


class WandEdit(NamedTuple):
    """A mark for the pixels that `where` picks in a window, unless a whole region is rejected."""

    window: Window
    where: Array
    mark: int
    rejected: int = 0  # its label


def plan_edit(state: CaseState, wand: Wand, number: int, growth: float) -> WandEdit:
    """Add the pick to a class, or if the point has that class, take it from the region there."""
    if wand.shape != state.shape:
        raise StainsightError("The result has changed its size since this click. Click again.")
    window, picked = wand.pick(growth)
    if state.class_map[wand.point] != number or not picked.any():
        return WandEdit(window, picked, number)
    label = int(state.labels[wand.point])
    region = np.asarray(state.labels == label)
    window, taken = _with_rind(region, window, picked & region[window])
    is_whole = np.count_nonzero(taken) >= _NEARLY_ALL * np.count_nonzero(region)
    return WandEdit(window, taken, -1, label if is_whole else 0)


def _with_rind(region: Array, window: Window, taken: Array) -> tuple[Window, Array]:
    """The pick and the region seldom share an outline, so take the slivers between them too."""
    reach = round(_RIND * (np.count_nonzero(taken) / np.pi) ** 0.5) + 1
    rows, columns = (slice(max(s.start - 2 * reach, 0), s.stop + 2 * reach) for s in window)
    near = region[rows, columns]
    gone = np.zeros_like(near)
    top, left = window[0].start - rows.start, window[1].start - columns.start
    gone[top : top + len(taken), left : left + taken.shape[1]] = taken
    # What is left stays where it is nearer to the rest of the region than to the pick's edge.
    beyond = near & (_distance(gone) > reach)
    return (rows, columns), gone | (near & (_distance(beyond) > reach + 1))


def _distance(area: Array) -> Array:
    return cv2.distanceTransform((~area).view(np.uint8), cv2.DIST_L2, 5)
