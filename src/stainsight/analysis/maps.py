"""What goes into the stages and what comes out, at the working resolution."""

from dataclasses import dataclass

import numpy as np

from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array, read_only
from stainsight.core.cache import Progress
from stainsight.core.grid import Grid, resample
from stainsight.recognition.model import Model


@dataclass(frozen=True, eq=False)
class Request:
    """One run's inputs. The arrays cover the whole image, at any resolution."""

    params: RoiParams
    model: Model | None = None
    hints: Array | None = None
    tissue_edits: Array | None = None
    within: Array | None = None
    progress: Progress | None = None

    def report(self, step: str, share: float) -> None:
        """Tell the caller of progress, which also lets it cancel."""
        if self.progress is not None:
            self.progress(step, share)


@dataclass(frozen=True, eq=False)
class Maps:
    """Every intermediate result, on `grid`."""

    grid: Grid
    hematoxylin: Array
    eosin: Array
    tissue: Array
    conspicuity: Array  # (3, H, W): intensity, colour, orientation
    saliency: Array
    disorder: Array
    structures: Array
    attention: Array
    evidence: Array  # log-odds of RoI
    barred: Array  # where no RoI may lie
    distance: Array | None = None  # of each structure to the first target, with `textons`
    first_target: int = 0

    def __post_init__(self) -> None:
        for plane in self.planes().values():
            read_only(plane)

    def planes(self) -> dict[str, Array]:
        """The arrays by name."""
        return {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}


def mark_shares(marks: Array, shape: tuple[int, ...]) -> Array:
    """The share of each coarser pixel that signed marks call RoI, and not RoI: (2, *shape)."""
    sides = [
        resample(side.view(np.uint8) * np.uint8(255), shape) for side in (marks > 0, marks < 0)
    ]
    return np.stack(sides) / np.float32(255)
