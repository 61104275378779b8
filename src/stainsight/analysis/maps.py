"""What the stages give, at the working resolution."""

from dataclasses import dataclass, replace

import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import Grid, Window


@dataclass(frozen=True, eq=False)
class Maps:
    """Every intermediate result, on `grid`. Rows and columns are each array's last two axes."""

    grid: Grid
    hematoxylin: Array
    eosin: Array  # the second stain, whichever it is
    tissue: Array
    off_limits: Array  # open glass, ink, and what the user left out; lumens are not
    conspicuity: Array  # (3, H, W): intensity, colour, orientation
    saliency: Array
    disorder: Array  # the paper's, which attention and the features take
    structures: Array
    attention: Array
    evidence: Array  # (classes, H, W): the log-odds of each class against none
    barred: Array  # where no RoI may lie
    distance: Array | None = None  # of each structure to the first target, with `textons`
    # Only when looking for tumour:
    nuclear_disorder: Array | None = None
    disorder_parts: Array | None = None  # uint8 (len(DISORDER_PARTS), H, W); 255 stands for 1
    tissue_classes: Array | None = None  # uint8: 0 off the tissue, or k for TISSUE_CLASSES[k - 1]

    def __post_init__(self) -> None:
        for plane in self.planes().values():
            read_only(plane)

    @property
    def shown_disorder(self) -> Array:
        """The disorder that is shown and measured: that of the nuclei, where there is one."""
        return self.disorder if self.nuclear_disorder is None else self.nuclear_disorder

    def planes(self) -> dict[str, Array]:
        """The arrays by name."""
        return {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}

    def window(self, window: Window) -> "Maps":
        """Some rows and columns of every map, with no copy."""
        if self.grid.window(*window).shape == self.grid.shape:
            return self
        parts = {name: plane[..., *window] for name, plane in self.planes().items()}
        return replace(self, grid=self.grid.window(*window), **parts)
