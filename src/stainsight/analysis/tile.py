"""Pixels in memory, with the results of the stages that have run on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from stainsight.core.arrays import Array
from stainsight.core.cache import Progress, StageCache
from stainsight.core.grid import Grid
from stainsight.stains.result import Separated

Value = TypeVar("Value")

# The slow stages, in order. Each is announced, which is also the caller's chance to cancel.
_ANNOUNCED = (
    *("stains", "tissue", "saliency", "structures", "disorder", "attention"),
    *("network", "nuclei", "features", "recognition"),
)


@dataclass(frozen=True, eq=False)
class Tile:
    """A whole field, one part of a large image, or a sample of its tissue."""

    stains: Separated
    pixels: Grid  # of `stains`
    working: Grid  # the same area, at the resolution of the maps
    tissue_edits: Array | None = None  # over the same area, at any resolution
    progress: Progress | None = None
    cache: StageCache = field(default_factory=StageCache)

    def stage(self, name: str, inputs: tuple[Any, ...], compute: Callable[[], Value]) -> Value:
        """A stage's result, computed only if its inputs have changed."""

        def announced() -> Value:
            if self.progress is not None and name in _ANNOUNCED:
                self.progress(name, _ANNOUNCED.index(name) / len(_ANNOUNCED))
            return compute()

        return self.cache.get(name, inputs, announced)
