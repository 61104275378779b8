"""The result of stain separation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.image import LazyImage, Slide
from stainsight.core.notebook import ShownAsFigure
from stainsight.stains.density import density_image, optical_density, render
from stainsight.stains.light import Light
from stainsight.stains.params import StainParams
from stainsight.stains.presets import unit
from stainsight.stains.sampling import sample_spots
from stainsight.stains.separation import StainFit

_STRENGTH_PIXELS = 2**16


@dataclass(frozen=True, eq=False)
class Separated:
    """Some pixels in memory, and what a fit makes of them."""

    image: Array
    fit: StainFit

    @property
    def concentrations(self) -> Array:
        """(n_stains, H, W) float32, solved on first use."""
        # Before Python 3.12 a cached property would let only one tile be solved at a time.
        if "solved" not in vars(self):
            vars(self)["solved"] = read_only(self.fit.apply(self.image))
        return vars(self)["solved"]

    @property
    def residual(self) -> Array:
        """(H, W) length of the optical density that the stains leave unexplained."""
        rest = density_image(self.image, self.fit.background)
        rest -= np.tensordot(self.concentrations, self.fit.vectors.astype(np.float32), (0, 0))
        return read_only(np.sqrt(np.einsum("yxc,yxc->yx", rest, rest)))

    def rgb(self, stain: int) -> Array:
        """One stain alone, as uint8 RGB (eq. 37)."""
        return render(self.concentrations[stain][None], self.fit.vectors[stain][None])


class Stains(ShownAsFigure):
    """An image as stains, as `separate` returns it.

    Each map is made on first use, at full resolution. It is a numpy array if the image was one,
    and a Dask array for a slide.

    Attributes
    ----------
    source : Slide
        The image as it was given.
    light : Light
        The light that it was taken in; `light.picture(grid)` shows it.
    fit : StainFit
        The fitted constants; `fit.apply` separates any crop of `image` in the same way.
    sample : (h, w, 3) uint8
        Corrected pixels that stand for the whole image.
    """

    def __init__(
        self, source: Slide, light: Light, fit: StainFit, requested: StainParams, sample: Array
    ) -> None:
        self.source, self.light, self.fit = source, light, fit
        self.requested, self.sample = requested, sample

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker on a cluster gets the fit, and none of the maps."""
        return Stains, (self.source, self.light, self.fit, self.requested, self.sample)

    def __repr__(self) -> str:
        return f"Stains({', '.join(self.names)}; vectors={self.vectors.round(3).tolist()})"

    def read(self, grid: Grid) -> Array:
        """The uint8 RGB of any part of the image, as every stage sees it."""
        if grid.shape == self.sample.shape[:2] == self.source.grid.shape and grid.pixel_area == 1:
            return self.sample  # a small image is its own sample, and is corrected already
        return self.light.correct(self.source.read(grid), grid)

    def part(self, grid: Grid) -> Separated:
        """Any part of the image at any resolution, with its stains. The last few are kept."""
        return self._recent_part(Grid(grid.shape, grid.downsample, grid.origin))

    def pyramid(self, view: Callable[[Separated], Array]) -> list[LazyImage]:
        """For each level of the image, a lazy image of what `view` makes of any part of it."""
        return [self._lazy(level.shape, view) for level in self.source.pyramid]

    def stain_pyramid(self, stain: int) -> list[LazyImage]:
        """One stain's concentrations at each level."""
        return self.pyramid(lambda part: part.concentrations[stain])

    @cached_property
    def image(self) -> Any:
        """(H, W, 3) uint8: the RGB that is separated, with uneven light and frames corrected."""
        return self._whole(lambda part: part.image)

    @cached_property
    def concentrations(self) -> Any:
        """(n_stains, H, W) float32 log10 optical density, unclipped."""
        every = partial(self._read_view, self.source.grid, _stains_last)
        shape = (*self.source.grid.shape, len(self.names))
        return self.source.whole(LazyImage(shape, np.dtype(np.float32), every)).transpose(2, 0, 1)

    @property
    def names(self) -> tuple[str, ...]:
        """The stains, hematoxylin first."""
        return self.fit.names

    @property
    def vectors(self) -> Array:
        """(n_stains, 3) unit, non-negative rows."""
        return self.fit.vectors

    @property
    def background(self) -> tuple[float, ...]:
        """The RGB colour taken for glass, where the light is brightest."""
        return self.fit.background

    @property
    def iterations(self) -> int:
        """How many iterations ran; none for least squares."""
        return self.fit.posterior.iterations if self.fit.posterior else 0

    @property
    def converged(self) -> bool:
        """Whether the stopping rule fired before the limit on iterations."""
        return self.fit.posterior is None or self.fit.posterior.converged

    @property
    def uncertainty(self) -> Array | None:
        """The posterior standard deviation of each stain's concentration, if there is a prior."""
        return np.sqrt(self.fit.posterior.concentration_variance) if self.fit.posterior else None

    @property
    def vector_uncertainty(self) -> Array | None:
        """The posterior standard deviation of each vector, in degrees."""
        posterior = self.fit.posterior
        return np.degrees(np.sqrt(posterior.vector_variance)) if posterior else None

    @property
    def params(self) -> StainParams:
        """The parameters used, with what came from the image filled in."""
        used = self.locked().model_dump()
        if posterior := self.fit.posterior:
            gamma = posterior.gamma if np.isfinite(posterior.gamma).all() else None
            used |= {"alpha": posterior.alpha, "beta": posterior.beta, "gamma": gamma}
            used |= {"smoothing": 1.0, "tolerance": self.requested.stopping_tolerance}
        return StainParams(**used)

    @cached_property
    def residual(self) -> Any:
        """(H, W) float32 length of the optical density that the stains leave unexplained."""
        return self._whole(lambda part: part.residual)

    @cached_property
    def strengths(self) -> Array:
        """(n_stains,) a high concentration of each stain: its 99th percentile."""
        step = max(1, int(np.sqrt(self.sample[..., 0].size / _STRENGTH_PIXELS)))
        amounts = self.fit.apply(self.sample[::step, ::step])
        return np.maximum(np.quantile(amounts, 0.99, axis=(1, 2)), 0.1)

    def locked(self) -> StainParams:
        """Parameters that give other images these vectors and this background."""
        fixed = {"vectors": self.vectors, "background": self.background, "gamma": None}
        return StainParams(**self.requested.model_dump() | fixed)

    def rgb(self, stain: int) -> Any:
        """(H, W, 3) uint8: the stain of this index alone (eq. 37)."""
        return self._whole(lambda part: part.rgb(stain))

    def normalized(self, target: "Stains") -> Any:
        """(H, W, 3) uint8: this image in the colours and strengths of `target`'s stains."""
        return self._whole(self.normalizer(target))

    def normalizer(self, target: "Stains") -> Callable[[Separated], Array]:
        """`normalized`, as a view for `pyramid`."""
        if target.names != self.names:
            raise StainsightError(f"Cannot normalise {self.names} to other stains, {target.names}.")
        vectors = target.vectors * (target.strengths / self.strengths)[:, None]
        return lambda part: render(part.concentrations, vectors)

    @cached_property
    def _recent_part(self) -> Callable[[Grid], Separated]:
        """A viewer asks for the same view and thumbnail once for each stain."""
        # A copy reads, because a cache that held this object would keep it from being freed.
        reader = Stains(*self.__reduce__()[1])
        return lru_cache(maxsize=3)(lambda grid: Separated(reader.read(grid), reader.fit))

    def _whole(self, view: Callable[[Separated], Array]) -> Any:
        return self.source.whole(self._lazy(self.source.shape, view))

    def _lazy(self, shape: tuple[int, ...], view: Callable[[Separated], Array]) -> LazyImage:
        probe = view(Separated(self.sample[:1, :1], self.fit))
        level = self.source.grid.resized(shape)
        read = partial(self._read_view, level, view)
        return LazyImage((*level.shape, *probe.shape[2:]), probe.dtype, read)

    def _read_view(self, level: Grid, view: Callable[[Separated], Array], *box: int) -> Array:
        (top, bottom, left, right), halo = box, self.fit.halo
        y, x = max(top - halo, 0), max(left - halo, 0)
        part = self.part(level.window(slice(y, bottom + halo), slice(x, right + halo)))
        return view(part)[top - y : bottom - y, left - x : right - x]


def _stains_last(part: Separated) -> Array:
    return part.concentrations.transpose(1, 2, 0)


def density_cloud(stains: Stains, count: int = 2500) -> tuple[Array, Array, Array]:
    """Project onto the stains' plane: sampled pixels (n, 2), their RGB, and the vectors.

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
