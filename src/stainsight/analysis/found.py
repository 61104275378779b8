"""The result of finding RoIs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stainsight.analysis.maps import Maps
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import Grid, resample, resample_labels
from stainsight.recognition.model import Model
from stainsight.regions.labels import label_regions
from stainsight.stains.result import Stains


@dataclass(frozen=True, eq=False)
class Found:
    """RoIs and the maps behind them. Each array is read-only, on `grid`, and made on first use.

    Attributes
    ----------
    mask : bool
        The RoI.
    grid : Grid
        Maps the arrays to the image's full-resolution pixels, and says which µm/px was used.
    maps : Maps
        The same maps at the working resolution.
    """

    grid: Grid
    params: RoiParams = field(repr=False)
    mask: Array = field(repr=False)
    stains: Stains = field(repr=False)
    maps: Maps = field(repr=False)
    working_score: Array = field(repr=False)
    hints: Array | None = field(repr=False)
    model: Model | None = field(repr=False)

    @property
    def basis(self) -> str:
        """What the score comes from, in words."""
        prior = f"the {self.model.method} model" if self.model else "attention"
        return prior if self.hints is None else f"{prior} and your marks"

    @cached_property
    def labels(self) -> Array:
        """0, then one id a region."""
        return read_only(label_regions(self.mask))

    @cached_property
    def score(self) -> Array:
        """In [0, 1]: how much each pixel looks like RoI."""
        score = self._enlarged(self.working_score)
        if self.hints is None:
            return score
        return read_only(np.where(self.hints == 0, score, self.hints > 0))

    @cached_property
    def uncertainty(self) -> Array:
        """In [0, 1], and highest where the score is least sure: the place for the next hint."""
        return read_only(1 - np.abs(2 * self.score - 1))

    @cached_property
    def saliency(self) -> Array:
        """In [0, 1]."""
        return self._enlarged(self.maps.saliency)

    @cached_property
    def conspicuity(self) -> Array:
        """(3, H, W) in [0, 1]: intensity, colour and orientation."""
        return read_only(np.stack([self._enlarged(plane) for plane in self.maps.conspicuity]))

    @cached_property
    def disorder(self) -> Array:
        """In [0, 1]."""
        return self._enlarged(self.maps.disorder)

    @cached_property
    def attention(self) -> Array:
        """In [0, 1]."""
        return self._enlarged(self.maps.attention)

    @cached_property
    def tissue(self) -> Array:
        """Boolean."""
        return read_only(resample_labels(self.maps.tissue, self.grid.shape))

    @cached_property
    def structures(self) -> Array:
        """0 off the tissue, then one id a structure."""
        return read_only(resample_labels(self.maps.structures, self.grid.shape))

    @property
    def first_target(self) -> int:
        """With a `textons` model, the id of the first structure recognised; else 0."""
        return self.maps.first_target

    @cached_property
    def distance(self) -> Array | None:
        """With a `textons` model, each structure's distance to the first target."""
        distance = self.maps.distance
        return None if distance is None else read_only(resample_labels(distance, self.grid.shape))

    def _enlarged(self, working: Array) -> Array:
        # Interpolation can round up past its largest input.
        bounded = np.minimum(working, 1 - 1e-6, dtype=np.float32)
        return read_only(resample(bounded, self.grid.shape))
