"""The result of finding RoIs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from stainsight.analysis.maps import Maps
from stainsight.analysis.scoring import Verdict
from stainsight.analysis.settings import RoiParams
from stainsight.attention.nuclei import DISORDER_PARTS
from stainsight.core.arrays import Array, as_hints, read_only
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, resample, resample_labels
from stainsight.core.image import Slide
from stainsight.core.notebook import ShownAsFigure
from stainsight.recognition.model import Model
from stainsight.recognition.textons import FAR
from stainsight.regions.classes import Legend, RoiClass, as_classes
from stainsight.regions.labels import label_regions, overridden, remove_specks
from stainsight.regions.placement import on_grid
from stainsight.stains.result import Stains


@dataclass(frozen=True, eq=False)
class Found(ShownAsFigure):
    """RoIs and the maps behind them. Each array is read-only, on `grid`, and made on first use.

    Attributes
    ----------
    grid : Grid
        Maps the arrays to the image's full-resolution pixels, and says which µm/px was used.
    class_map : (H, W) uint8
        0, or k for `classes[k - 1]`.
    legend : sequence of RoiClass
        Each class's name, colour and role.
    sought : set of int
        The ids of the classes that were looked for. The others are measured only if painted.
    stains : Stains
        The separation that it rests on.
    maps : Maps
        The maps at the working resolution.
    stain_planes : two arrays
        The first two stains, at the finest resolution that is in memory.
    searched : (H, W) bool or None
        The search area, if it was not the whole image.
    """

    grid: Grid
    params: RoiParams = field(repr=False)
    class_map: Array = field(repr=False)
    legend: Legend = field(repr=False)
    sought: frozenset[int] = field(repr=False)
    stains: Stains = field(repr=False)
    maps: Maps = field(repr=False)
    verdict: Verdict = field(repr=False)
    stain_planes: tuple[Array, ...] = field(repr=False)
    hints: Array | None = field(repr=False)
    searched: Array | None = field(repr=False)
    model: Model | None = field(repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "class_map", on_grid(self.class_map, self.grid))

    @property
    def least_pixels(self) -> float:
        """Smallest region, in pixels of `grid`."""
        return self.params.min_area / self.grid.mpp**2

    def corrected(self, edits: Array) -> "Found":
        """Override the result with edits, which are coded as hints are.

        What they leave of a region goes too, if it is under Smallest region and was not painted.
        """
        edits = as_hints(edits, self.grid.shape)
        class_map = overridden(self.class_map, edits)
        painted = [edits] if self.hints is None else [edits, self.hints]
        remove_specks(class_map, self.least_pixels, painted, cut=edits)
        return self.with_class_map(class_map)

    def with_class_map(
        self, class_map: Array, legend: Sequence[str | RoiClass] | None = None
    ) -> "Found":
        """Put other regions, such as stored or corrected ones, over the same maps."""
        classes = np.asarray(class_map)
        if classes.shape != self.grid.shape or classes.dtype not in (bool, np.uint8):
            raise StainsightError(f"A class map must be uint8, of shape {self.grid.shape}.")
        found = replace(self, class_map=read_only(classes.view(np.uint8)))
        if legend is not None:
            named = as_classes(legend)
            found = replace(found, legend=named, sought=frozenset(named.ids))
        found.legend.number(max(int(classes.max()), 1))
        return found

    @property
    def image(self) -> Slide:
        """The image. An array is a slide with one level."""
        return self.stains.source

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes: one, "RoI", unless more were taught."""
        return self.legend.names

    @property
    def basis(self) -> str:
        """What the score comes from, in words."""
        untrained = (
            "the built-in knowledge of tumour" if self.params.prior == "tumour" else "attention"
        )
        prior = f"the {self.model.method} model" if self.model else untrained
        return prior if self.hints is None else f"{prior} and your marks"

    @cached_property
    def mask(self) -> Array:
        """Boolean: the regions of every class."""
        one_class = len(self.legend) == 1
        mask = self.class_map.view(bool) if one_class else read_only(self.class_map > 0)
        return on_grid(mask, self.grid)

    @cached_property
    def labels(self) -> Array:
        """A number for each connected region of one class, and 0 between them."""
        return on_grid(read_only(label_regions(self.class_map)), self.grid)

    @property
    def working_score(self) -> Array:
        """The score at the working resolution."""
        return self.verdict.score

    @cached_property
    def working_uncertainty(self) -> Array:
        """The uncertainty at the working resolution."""
        score, lead = self.verdict.score, self.verdict.lead
        sure = np.abs(2 * score - 1)
        return read_only(1 - (sure if lead is None else np.where(score > 0.5, sure * lead, sure)))

    @cached_property
    def score(self) -> Array:
        """In [0, 1]: how much each pixel looks like RoI, of any class."""
        score = self._enlarged(self.working_score)
        if self.hints is None:
            return score
        return read_only(np.where(self.hints == 0, score, self.hints > 0))

    @cached_property
    def uncertainty(self) -> Array:
        """In [0, 1], and highest where the class is least sure: the place for the next hint."""
        doubt = self._enlarged(self.working_uncertainty)
        return doubt if self.hints is None else read_only(doubt * (self.hints == 0))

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
        """In [0, 1]: of the nuclei, or with `prior="attention"` the paper's entropy."""
        return self._enlarged(self.maps.shown_disorder)

    def disorder_part(self, name: str) -> Array | None:
        """One of the maps that `disorder` is made of.

        Parameters
        ----------
        name : {"entropy", "crowding", "nuclear size", "unevenness", "loss of direction"}

        Returns
        -------
        (H, W) float32 in [0, 1], or None
            None with `prior="attention"`.

        Raises
        ------
        StainsightError
            If there is no such part.
        """
        if name not in DISORDER_PARTS:
            raise StainsightError(
                f"Disorder has no part {name!r}. Try: {', '.join(DISORDER_PARTS)}."
            )
        if (parts := self.maps.disorder_parts) is None:
            return None
        return self._enlarged(parts[DISORDER_PARTS.index(name)] / np.float32(255))

    @cached_property
    def tissue_classes(self) -> Array | None:
        """Uint8: 0 off the tissue, or k for `TISSUE_CLASSES[k - 1]`, as the network sees it.

        None with `prior="attention"`.
        """
        classes = self.maps.tissue_classes
        return None if classes is None else read_only(resample_labels(classes, self.grid.shape))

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

    @cached_property
    def first_target(self) -> int:
        """With a `textons` model, the id of the first structure recognised; else 0."""
        distance = self.maps.distance
        if distance is None or distance.min() >= FAR:
            return 0
        return int(self.maps.structures.flat[distance.argmin()])

    @cached_property
    def distance(self) -> Array | None:
        """With a `textons` model, each structure's distance to the first target."""
        distance = self.maps.distance
        return None if distance is None else read_only(resample_labels(distance, self.grid.shape))

    def _enlarged(self, working: Array) -> Array:
        # Interpolation can round up past its largest input.
        bounded = np.minimum(working, 1 - 1e-6, dtype=np.float32)
        return read_only(resample(bounded, self.grid.shape))
