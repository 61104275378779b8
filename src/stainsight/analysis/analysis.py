"""`Analysis`: one image, and the caches that let its results follow a slider."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from stainsight.analysis import scoring, teaching
from stainsight.analysis.class_rows import ClassRows, plan_rows
from stainsight.analysis.fit import feature_set_for
from stainsight.analysis.found import Found
from stainsight.analysis.layout import Place, plan_layout
from stainsight.analysis.maps import Maps
from stainsight.analysis.sampling import Sampler
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.tiles import Tiles
from stainsight.analysis.wand import Wand, area_around, check_point, make_wand
from stainsight.core.arrays import Array, as_hints, read_only
from stainsight.core.cache import Progress, StageCache
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid, Window
from stainsight.core.image import Slide, as_image, same_image
from stainsight.recognition.hints import Correction
from stainsight.recognition.model import Model
from stainsight.regions.classes import RoiClass
from stainsight.regions.labels import overridden, remove_specks
from stainsight.stains.params import StainParams
from stainsight.stains.result import Stains

_DEFAULT_STAINS = StainParams()


@dataclass(frozen=True, eq=False)
class _Request:
    """One call's checked inputs. Each array stays the same object until its content changes."""

    params: RoiParams
    model: Model | None
    rows: ClassRows
    hints: Array | None  # of rows, not of the legend's numbers
    within: Array | None
    tissue_edits: Array | None


class Analysis:
    """One image or slide and its cached stages: a change recomputes only what follows it.

    Parameters
    ----------
    rgb : (H, W, 3) array or Slide
        An image, which must not change while this is in use, or a slide from `open_image`.
    mpp : float, optional
        µm a pixel. If it is left out, a slide's own is used.
    scheduler : str, optional
        The address of a Dask cluster for a large image's tiles; local threads by default.

    Attributes
    ----------
    image : Slide
        The image. An array is a slide with one level.
    grid : Grid
        The grid of every result, and of hints: an array's own, or a slide's working level.

    Raises
    ------
    StainsightError
        If the image is not in colour, or no microscope has that scale.
    """

    def __init__(
        self, rgb: Array | Slide, mpp: float | None = None, *, scheduler: str | None = None
    ) -> None:
        self.image = as_image(rgb)
        mpp = self.image.mpp if mpp is None else mpp
        self.grid, self._full = self.image.result_grid(mpp), replace(self.image.grid, image_mpp=mpp)
        self._sampler, self._scheduler = Sampler(self.image, self._full), scheduler
        self._cache = StageCache()
        self._lock = threading.Lock()

    def separate(self, params: StainParams | None = None) -> Stains:
        """As `stainsight.separate`, except that each map is made on first use."""
        if not isinstance(params, StainParams | None):
            raise StainsightError(f"`params` must be StainParams, not {type(params).__name__}.")
        with self._lock:
            return self._sampler.stains(params or _DEFAULT_STAINS)

    def find(
        self,
        params: RoiParams | None = None,
        model: Model | None = None,
        hints: Array | None = None,
        *,
        classes: Sequence[str | RoiClass] | None = None,
        tissue_edits: Array | None = None,
        within: Array | None = None,
        progress: Progress | None = None,
    ) -> Found:
        """Find the RoIs.

        Parameters
        ----------
        params, model, hints, classes
            As for `find_rois`.
        tissue_edits : array of int, on `grid`, optional
            Overrides the tissue mask: 1 is tissue, and −1 is left out.
        within : array of bool, on `grid`, optional
            The search area. RoIs stay inside it, and tiles outside it are not analysed.
        progress : callable, optional
            Called with the step and the share done. It may raise, to cancel.

        Returns
        -------
        Found
        """
        with self._lock:
            request = self._request(params, model, hints, classes, tissue_edits, within)
            params = request.params
            tiles = self._tiles(params, model).with_edits(request.tissue_edits, progress)
            inputs = (request.hints, request.tissue_edits, request.within)
            maps = self._cache.get(
                "maps", (*inputs, len(request.rows)), lambda: self._whole_maps(tiles, request)
            )
            verdict = self._cache.get(
                "verdict",
                (maps, params.smoothing),
                lambda: scoring.judge(maps, params.smoothing, request.within),
            )
            stain_planes = self._stain_planes(tiles, maps)
        return Found(
            replace(self.grid, estimated_mpp=maps.grid.estimated_mpp),
            params,
            read_only(_classes(request, verdict, maps.grid.mpp, self.grid.shape, np.s_[:, :])),
            request.rows.legend,
            request.rows.sought,
            tiles.stains,
            maps,
            verdict,
            stain_planes,
            request.hints,
            request.within,
            model,
        )

    def preview(
        self,
        window: Window,
        params: RoiParams | None = None,
        model: Model | None = None,
        hints: Array | None = None,
        *,
        classes: Sequence[str | RoiClass] | None = None,
        tissue_edits: Array | None = None,
        within: Array | None = None,
        progress: Progress | None = None,
    ) -> Array:
        """The uint8 class map of some rows and columns of `grid`, for showing ahead of `find`.

        Only the tiles under the window and those with hints are analysed, and `find` reuses them.
        On an image of several tiles, a region that runs far out of the window is measured by the
        part in and near it.
        """
        with self._lock:
            request = self._request(params, model, hints, classes, tissue_edits, within)
            tiles = self._tiles(request.params, model).with_edits(request.tissue_edits, progress)
            shown = self.grid.window(*window)
            area = tiles.layout.around(shown)
            places = [place for place in tiles.places(request.within) if place.inner.overlaps(area)]
            maps = self._maps(tiles, request, places, area)
        wide = self.grid.covering(area)
        within = None if request.within is None else request.within[wide]
        verdict, around = (
            scoring.judge(maps, request.params.smoothing, within),
            self.grid.window(*wide),
        )
        return _classes(request, verdict, area.mpp, around.shape, wide)[around.covering(shown)]

    def wand(
        self,
        point: tuple[int, int],
        params: RoiParams | None = None,
        model: Model | None = None,
        *,
        shape: tuple[int, ...] | None = None,
        tissue_edits: Array | None = None,
        progress: Progress | None = None,
    ) -> Wand:
        """The nest or gland at a (row, column). Only the tiles near it are analysed.

        The point and the picks lie on `grid`, or on an array of `shape` that covers the image.
        """
        results = self.grid.resized(shape or self.grid.shape)
        point = check_point(point, results.shape)
        with self._lock:
            request = self._request(params, model, None, None, tissue_edits, None)
            tiles = self._tiles(request.params, model).with_edits(request.tissue_edits, progress)
            area = area_around(point, results, tiles.layout.maps)
            places = [place for place in tiles.places() if place.inner.overlaps(area)]
            maps = tiles.maps(places, area)
        return make_wand(maps, results, point)

    @contextmanager
    def tiles(self, params: RoiParams, model: Model | None) -> Iterator[Tiles]:
        """The tiles under these settings, for training, with no other call running meanwhile."""
        with self._lock:
            yield self._tiles(params, model)

    def _request(
        self,
        params: RoiParams | None,
        model: Model | None,
        hints: Array | None,
        classes: Sequence[str | RoiClass] | None,
        tissue_edits: Array | None,
        within: Array | None,
    ) -> _Request:
        params, hints = settings_for(params, model), self._marks("hints", hints)
        rows = plan_rows(classes, model, self._hinted(hints))
        if (numbered := hints) is not None:
            hints = self._cache.get("rows", (hints, rows.numbers), lambda: rows.to_rows(numbered))
        if within is not None:
            within = self._cache.snapshot("within", as_hints(within, self.grid.shape) > 0)
        edits = self._with_frame(self._marks("tissue", tissue_edits), params.stains)
        return _Request(params, model, rows, hints, within, edits)

    def _hinted(self, hints: Array | None) -> list[int]:
        if hints is None:
            return []
        return self._cache.get("hinted", (hints,), lambda: np.unique(hints[hints > 0]).tolist())

    def _with_frame(self, edits: Array | None, params: StainParams) -> Array | None:
        """A black frame is left out as if the user had done it."""

        def leave_out() -> Array | None:
            if (frame := light.left_out(self.grid)) is None:
                return edits
            return np.where(frame, np.int8(-1), np.int8(0) if edits is None else edits)

        light = self._sampler.light(params)
        return self._cache.get("with frame", (light, edits), leave_out)

    def _marks(self, name: str, marks: Array | None) -> Array | None:
        if marks is None:
            return None
        signed = as_hints(marks, self.grid.shape)
        return self._cache.snapshot(name, signed) if signed.any() else None

    def _tiles(self, params: RoiParams, model: Model | None) -> Tiles:
        if model is not None and model.info.network and params.prior != "tumour":
            params = params.updated({"prior": "tumour"})  # its verdict is one of the features

        def start() -> Tiles:
            for stale in ("maps", "verdict", "correction"):
                self._cache.drop(stale)
            factor = feature_set_for(params, model).pixel_factor(self._full.image_mpp)
            full = replace(self._full, estimated_mpp=self._estimated_mpp(params, model))
            layout = plan_layout(
                full, self.grid, params.resolution, factor, with_model=model is not None
            )
            return Tiles(self._sampler, self.grid, layout, params, model, self._scheduler)

        return self._cache.get("tiles", (params.of_maps, model and model.digest), start)

    def _estimated_mpp(self, params: RoiParams, model: Model | None) -> float | None:
        """For an image with no scale. It most likely has that of a model's training images."""
        if self._full.image_mpp is not None or params.prior != "tumour":
            return None
        return (model and model.info.mpp) or self._sampler.estimate_mpp(params.stains)

    def _whole_maps(self, tiles: Tiles, request: _Request) -> Maps:
        self._cache.drop("verdict")
        maps = self._maps(tiles, request, tiles.places(request.within), tiles.layout.maps)
        if request.hints is None and request.within is None:
            return tiles.resplit_attention(maps)
        return maps

    def _maps(self, tiles: Tiles, request: _Request, places: list[Place], area: Grid) -> Maps:
        inputs = (request.hints, request.tissue_edits, len(request.rows))
        correction = self._cache.get("correction", inputs, lambda: self._correction(tiles, request))
        if correction is not None:
            return teaching.correct_maps(tiles, places, area, correction)
        return tiles.maps(places, area)

    def _correction(self, tiles: Tiles, request: _Request) -> Correction | None:
        """Hints take the place of any strokes that the model remembers from this image."""
        count, examples = len(request.rows), None
        if request.hints is not None:
            examples = teaching.learn_strokes(tiles, request.hints, count)
        remembered = {
            lesson.record.image: lesson.examples
            for lesson in (request.model.lessons if request.model else ())
            if lesson.kind == "strokes"
        }
        here = [image for image in remembered if same_image(image, self.image.fingerprint)]
        earlier = remembered.pop(here[-1]) if here else None
        examples, others = earlier if examples is None else examples, list(remembered.values())
        if examples is None and not others:
            return None
        return teaching.fit_correction(tiles, examples, others, count)

    def _stain_planes(self, tiles: Tiles, maps: Maps) -> tuple[Array, ...]:
        if tiles.layout.is_single:
            return tuple(tiles.sample().stains.concentrations[:2])
        return maps.hematoxylin, maps.eosin


def settings_for(params: RoiParams | None, model: Model | None) -> RoiParams:
    """The parameters given, else those that the model was trained with, else the defaults."""
    if not isinstance(params, RoiParams | None):
        raise StainsightError(f"`params` must be RoiParams, not {type(params).__name__}.")
    if not isinstance(model, Model | None):
        raise StainsightError("`model` must come from `train` or `load_model`.")
    return params or RoiParams(**model.info.settings if model else {})


def _classes(
    request: _Request, verdict: scoring.Verdict, mpp: float, shape: tuple[int, int], window: Window
) -> Array:
    """The class map of a window, in which the user's marks hold to the pixel."""
    classes = scoring.class_map(verdict, mpp, request.params, shape)
    if (edits := request.tissue_edits) is not None:
        classes *= edits[window] >= 0
    hints = [] if request.hints is None else [request.hints[window]]
    classes = overridden(classes, *hints) if hints else classes
    if request.within is not None:  # a hint outside it teaches, but is no region
        classes *= request.within[window]
    classes = np.require(request.rows.to_numbers(classes), requirements="W")
    pixel_area = mpp**2 * verdict.score.size / classes.size
    remove_specks(classes, request.params.min_area / pixel_area, hints)
    return classes
