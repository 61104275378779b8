"""A slide's stains: one fit, applied to whatever part is asked for."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.image import LazyImage, Slide
from stainsight.stains.result import Stains


class SlideStains(Stains):
    """As `Stains`, but each map is a Dask array at full resolution."""

    def __init__(self, slide: Slide, sample: Stains) -> None:
        self.slide, self.sample = slide, sample
        self.fit, self.requested = sample.fit, sample.requested

    @property
    def image(self) -> Any:
        return self.slide.levels[0]

    @property
    def concentrations(self) -> Any:
        every = self.pyramid(lambda part: np.moveaxis(part.concentrations, 0, -1))
        return every[0].to_dask().transpose(2, 0, 1)

    @cached_property
    def residual(self) -> Any:
        return self.pyramid(lambda part: part.residual)[0].to_dask()

    @cached_property
    def strengths(self) -> Array:
        return self.sample.strengths

    def rgb(self, stain: int) -> Any:
        return self.pyramid(lambda part: part.rgb(stain))[0].to_dask()

    def normalized(self, target: Stains) -> Any:
        return self.pyramid(lambda part: part.normalized(target))[0].to_dask()

    def stain_pyramid(self, stain: int) -> list[LazyImage]:
        """One stain's concentrations at each level."""
        return self.pyramid(lambda part: part.concentrations[stain])

    def pyramid(self, view: Callable[[Stains], Array]) -> list[LazyImage]:
        """For each level, a lazy image of what `view` makes of the stains of a part of it."""
        probe = view(self._stains(self.sample.image[:1, :1]))

        def lazy(level: int) -> LazyImage:
            def read(top: int, bottom: int, left: int, right: int) -> Array:
                part, y, x = self._part(level, top, bottom, left, right)
                return view(part)[top - y : bottom - y, left - x : right - x]

            shape = (*self.slide.pyramid[level].shape[:2], *probe.shape[2:])
            return LazyImage(shape, probe.dtype, read)

        return [lazy(level) for level in range(len(self.slide.pyramid))]

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("slide", "sample", "fit", "requested")}

    @cached_property
    def _part(self) -> Callable[..., tuple[Stains, int, int]]:
        """A viewer asks for the same view and thumbnail once a stain, so the last few are kept."""

        @lru_cache(maxsize=3)
        def part(
            level: int, top: int, bottom: int, left: int, right: int
        ) -> tuple[Stains, int, int]:
            halo = self.fit.halo
            y, x = max(top - halo, 0), max(left - halo, 0)
            rgb = self.slide.pyramid[level][y : bottom + halo, x : right + halo]
            return self._stains(rgb), y, x

        return part

    def _stains(self, rgb: Array) -> Stains:
        part = Stains(rgb, self.fit, self.requested)
        part.strengths = self.strengths
        return part
