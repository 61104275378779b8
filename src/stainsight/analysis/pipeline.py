"""`Analysis`, and the one-call functions that use it once."""

import threading
from typing import Any

import numpy as np

from stainsight.analysis.found import Found
from stainsight.analysis.maps import Maps, Request
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.stages import Stages
from stainsight.analysis.tiled import TiledStages
from stainsight.core.arrays import Array, as_hints, as_rgb, read_only
from stainsight.core.cache import Progress, StageCache
from stainsight.core.errors import StainsightError
from stainsight.core.filters import blur, sigmoid
from stainsight.core.grid import Grid, resample_labels
from stainsight.core.image import Slide
from stainsight.recognition.model import Model
from stainsight.regions.labels import overridden, region_mask
from stainsight.stains.params import StainParams
from stainsight.stains.result import Stains


class Analysis:
    """One image or slide and its cached stages: a change recomputes only what follows it.

    Parameters
    ----------
    rgb
        An image, which must not change while this is in use, or a slide from `open_image`.
    mpp
        µm a pixel. Failing that a slide's own, and failing that 0.5.
    scheduler
        The address of a Dask cluster for a slide's tiles; local threads by default.

    Attributes
    ----------
    grid : Grid
        The grid of every result, and of hints: the image's own, or a slide's working level.
    """

    def __init__(self, rgb: Any, mpp: float | None = None, *, scheduler: str | None = None) -> None:
        self.stages: Stages | TiledStages
        self.image = rgb if isinstance(rgb, Slide) else as_rgb(rgb)
        if isinstance(self.image, Slide):
            self.stages = TiledStages(self.image, self.image.mpp if mpp is None else mpp, scheduler)
        else:
            self.stages = Stages(self.image, Grid(self.image.shape[:2], image_mpp=mpp))
        self.grid = self.stages.grid
        self._cache = StageCache()
        self._lock = threading.Lock()

    def separate(self, params: StainParams | None = None) -> Stains:
        """As `stainsight.separate`."""
        if not isinstance(params, StainParams | None):
            raise StainsightError(f"`params` must be StainParams, not {type(params).__name__}.")
        with self._lock:
            return self.stages.stains(params or StainParams())

    def find(
        self,
        params: RoiParams | None = None,
        model: Model | None = None,
        hints: Array | None = None,
        *,
        tissue_edits: Array | None = None,
        within: Array | None = None,
        progress: Progress | None = None,
    ) -> Found:
        """As `find_rois`.

        `tissue_edits` overrides the tissue mask (+1 tissue, −1 left out). The boolean `within`
        confines the RoIs, and on a slide the work too. `progress(step, share)` may raise to cancel.
        """
        params = settings_for(params, model)
        with self._lock:
            hints, edits = self._marks("hints", hints), self._marks("tissue", tissue_edits)
            if within is not None:
                within = self._cache.snapshot("within", as_hints(within, self.grid.shape) > 0)
            maps = self.stages.maps(Request(params, model, hints, edits, within, progress))
            score, barred = self._cache.get(
                "score",
                (maps, params.smoothing, within),
                lambda: _score(maps, params.smoothing, within),
            )
            stains = self.stages.stains(params.stains)
        mask = region_mask(score, barred, maps.grid.mpp, params, self.grid.shape)
        if within is not None:
            mask &= within
        if edits is not None:
            mask &= edits >= 0
        if hints is not None:
            mask = overridden(mask, hints)
        return Found(self.grid, params, read_only(mask), stains, maps, score, hints, model)

    def _marks(self, name: str, marks: Array | None) -> Array | None:
        if marks is None:
            return None
        signed = as_hints(marks, self.grid.shape)
        return self._cache.snapshot(name, signed) if signed.any() else None


def separate(rgb: Any, params: StainParams | None = None) -> Stains:
    """Deconvolve a brightfield image or slide into its stains, with no reference needed.

    Examples
    --------
    >>> import stainsight as ss
    >>> ss.separate(ss.synthetic_field((96, 128)).rgb).concentrations.shape
    (2, 96, 128)
    """
    return Analysis(rgb).separate(params)


def find_rois(
    rgb: Any,
    params: RoiParams | None = None,
    mpp: float | None = None,
    model: Model | None = None,
    hints: Array | None = None,
) -> Found:
    """Outline the regions of interest of an H&E image or slide.

    With no `model` they are the cellular regions that draw attention. `hints` (+1 RoI, −1 not
    RoI, 0 unmarked) are learned from, and always keep their class. `params` default to the model's.

    Examples
    --------
    >>> import stainsight as ss
    >>> field = ss.synthetic_field()
    >>> ss.compare(ss.find_rois(field.rgb, mpp=0.5).labels, field.tumour).dice > 0.8
    True
    """
    return Analysis(rgb, mpp).find(params, model, hints)


def settings_for(params: RoiParams | None, model: Model | None) -> RoiParams:
    """The parameters given, else those that the model was trained with, else the defaults."""
    if not isinstance(params, RoiParams | None):
        raise StainsightError(f"`params` must be RoiParams, not {type(params).__name__}.")
    if not isinstance(model, Model | None):
        raise StainsightError("`model` must come from `train` or `load_model`.")
    return params or RoiParams(**model.info.settings if model else {})


def _score(maps: Maps, smoothing: float, within: Array | None) -> tuple[Array, Array]:
    barred = maps.barred
    if within is not None:
        barred = barred | ~resample_labels(within, barred.shape)
    score = sigmoid(np.asarray(maps.evidence, np.float32))
    score = blur(score, smoothing / maps.grid.mpp)
    score.clip(0, 1, out=score)
    score[barred] = 0
    return score, barred
