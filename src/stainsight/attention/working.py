"""An image at the working resolution, which is what every attention stage takes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.filters import tissue_sample
from stainsight.core.grid import Grid, resample
from stainsight.core.threads import map_threads
from stainsight.stains.density import density_image
from stainsight.stains.result import Separated
from stainsight.stains.sampling import quantile


@dataclass(frozen=True, eq=False)
class WorkingImage:
    """Float32 maps on `grid`."""

    grid: Grid
    density: Array  # (H, W, 3) optical density
    hematoxylin: Array
    eosin: Array  # the second stain, whichever it is
    vectors: Array

    @cached_property
    def basophilia(self) -> Array:
        """Hematoxylin density, steadied by red absorbance.

        Hematoxylin absorbs most of the red, and this does not amplify noise when the two vectors
        are close, as the separated stain does.
        """
        red = np.maximum(self.density[..., 0], 0) / np.float32(max(self.vectors[0, 0], 0.2))
        return 0.7 * red + 0.3 * self.hematoxylin

    def strengths(self, tissue: Array) -> tuple[float, ...]:
        """High values of basophilia, hematoxylin and eosin, which stages take as their scale."""
        maps = (self.basophilia, self.hematoxylin, self.eosin)
        return tuple(max(float(quantile(tissue_sample(m, tissue), 0.98)), 0.1) for m in maps)

    def pixels(self, microns: float) -> float:
        """A length in this image's pixels."""
        return microns / self.grid.mpp


def working_image(stains: Separated, grid: Grid) -> WorkingImage:
    """Average an image and its stains down to `grid`."""
    maps = [stains.image, *stains.concentrations[:2]]
    rgb, hematoxylin, eosin = map_threads(lambda image: resample(image, grid.shape), maps)
    density = density_image(rgb, stains.fit.background)
    return WorkingImage(
        grid, density, np.maximum(hematoxylin, 0), np.maximum(eosin, 0), stains.fit.vectors
    )
