"""Training a model from outlined or hinted images."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from stainsight.analysis.maps import Request, mark_shares
from stainsight.analysis.pipeline import Analysis, settings_for
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.stages import Stages
from stainsight.core.arrays import Array, as_hints, read_only
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import check_mpp, resample_labels
from stainsight.recognition import learner, textons
from stainsight.recognition.deep import DEFAULT_BACKBONE
from stainsight.recognition.model import Method, Model, ModelInfo
from stainsight.recognition.variations import variations
from stainsight.regions.truth import truth_marks

_PENALTY = {"learned": 0.05, "deep": 0.2}
_LUMEN_SHARE = 0.005


def train(
    images: Sequence[Any],
    masks: Sequence[Any] | None = None,
    ignore: Any = None,
    method: Method = "learned",
    *,
    mpp: float | Sequence[float | None] | None = None,
    hints: Sequence[Array | None] | None = None,
    params: RoiParams | None = None,
    backbone: str = DEFAULT_BACKBONE,
    seed: int = 0,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Model:
    """Learn what RoI looks like.

    Parameters
    ----------
    images
        Images or slides. Each is taken once, in turn, so the sequence may load them lazily.
    masks
        For each image a mask (non-zero is RoI), `Annotations`, or None if it has only hints.
    ignore
        A value in the masks that marks no class, or a boolean array for each image.
    mpp
        µm/px, for all images or for each.
    hints
        For each image, signed marks that override its mask.
    backbone
        For `deep`: a Hugging Face vision transformer, by name or folder.
    names
        What to call the images in messages and in the model's record.

    Examples
    --------
    >>> import stainsight as ss
    >>> fields = [ss.synthetic_field((256, 256), seed=seed) for seed in range(3)]
    >>> ss.train([f.rgb for f in fields], [f.tumour for f in fields]).method
    'learned'
    """
    if not hasattr(images, "__len__") or getattr(images, "ndim", 4) != 4:
        raise StainsightError("Pass the images as a list, even if there is only one.")
    count = len(images)
    if method not in get_args(Method):
        raise StainsightError(f"There is no method {method!r}. Use learned, textons or deep.")
    if not count or (masks is None and hints is None):
        raise StainsightError("Training needs images, and a mask or hints for each.")
    names = _each("names", names or [f"image {i + 1}" for i in range(count)], count)
    masks, hints = _each("masks", masks, count), _each("hints", hints, count)
    ignores, given = _each("ignore", ignore, count), _each("mpp", mpp, count)
    # Only slides know their scale; asking a lazy sequence for the rest would load them twice.
    if isinstance(images, list | tuple):
        given = [
            scale or getattr(image, "mpp", None) for scale, image in zip(given, images, strict=True)
        ]
    for scale in given:
        check_mpp(scale)
    known = [scale for scale in given if scale is not None]
    request = Request(settings_for(params, None))
    info = ModelInfo(
        lumens=False,
        trained_on=[],
        method=method,
        mpp=statistics.median(known) if known else None,
        backbone=str(backbone) if method == "deep" else None,
        seed=seed,
        settings=request.params.model_dump(mode="json"),
    )
    lessons = _Lessons(info, request)
    for index, name in enumerate(names):
        if progress is not None:
            progress(name, index / count)
        with naming(name):
            analysis = Analysis(images[index], given[index])
            lessons.add(
                name, analysis, _marks(analysis, masks[index], ignores[index], hints[index])
            )
    return lessons.model()


class _Lessons:
    """What has been gathered from the images so far: a few thousand cells of each."""

    def __init__(self, info: ModelInfo, request: Request) -> None:
        self._info, self._request = info, request
        self._rng = np.random.default_rng(info.seed)
        self._examples: list[learner.Examples] = []
        self._scenes: list[tuple[textons.Scene, Array]] = []
        self._records: list[dict[str, Any]] = []
        self._roi = self._roi_on_glass = 0.0

    def add(self, name: str, analysis: Analysis, marks: Array) -> None:
        self._records.append(
            {
                "name": name,
                "shape": analysis.grid.shape,
                "mpp": analysis.grid.image_mpp,
                "roi_pixels": int(np.count_nonzero(marks > 0)),
                "other_pixels": int(np.count_nonzero(marks < 0)),
            }
        )
        for features, tissue, shares in self._fields(analysis, marks):
            centring = self._info.method != "textons"
            self._examples.append(learner.examples(features, tissue, shares, self._rng, centring))
            self._roi += shares[0].sum()
            self._roi_on_glass += shares[0][~tissue].sum()

    def model(self) -> Model:
        inside = np.concatenate([[], *(field.targets for field in self._examples)]) > 0.5
        if inside.all() or not inside.any():
            names = ", ".join(record["name"] for record in self._records[:5])
            missing = "background" if inside.any() else "RoI"
            raise StainsightError(
                f"{names}: The masks hold one class: no {missing} is marked. Training needs both."
            )
        if self._info.method == "textons":
            arrays = textons.fit_textons(self._examples, self._scenes)
        else:
            arrays = learner.fit_classifier(self._examples, _PENALTY[self._info.method])
        lumens = bool(self._roi_on_glass > _LUMEN_SHARE * self._roi)
        info = self._info.model_copy(update={"lumens": lumens, "trained_on": self._records})
        return Model(info, {name: read_only(array) for name, array in arrays.items()})

    def _fields(self, analysis: Analysis, marks: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Each field's features, and its tissue and marks on the same cells."""
        request, info = self._request, self._info
        for whole, own in analysis.stages.marked_fields(request, marks, info):
            if info.method == "textons":
                scene = whole.scene(request, info)
                self._scenes.append((scene, mark_shares(own, scene.structures.shape)))
                yield self._on_cells(whole, scene.textons, own)
                continue
            yield self._on_cells(whole, whole.features(request, info), own)
            for rgb, part in variations(whole.rgb, own, self._rng):
                varied = Stages(read_only(rgb), replace(whole.grid, shape=rgb.shape[:2]))
                yield self._on_cells(varied, varied.features(request, info), part)

    def _on_cells(
        self, stages: Stages, features: Array, marks: Array
    ) -> tuple[Array, Array, Array]:
        tissue, cells = stages.attention(self._request).tissue, features.shape[1:]
        return features, resample_labels(tissue, cells), mark_shares(marks, cells)


def _marks(analysis: Analysis, mask: Any, ignore: Any, hints: Array | None) -> Array:
    grid = analysis.grid
    marks = np.zeros(grid.shape, np.int8) if mask is None else truth_marks(mask, grid, ignore)
    if hints is None:
        return marks
    signed = as_hints(hints, grid.shape)
    return np.where(signed != 0, signed, marks)


def _each(what: str, value: Any, count: int) -> Any:
    """One value for each image, from a sequence of them or from one for all."""
    if not hasattr(value, "__len__") or (what == "ignore" and getattr(value, "ndim", 0) == 2):
        return [value] * count
    if len(value) != count:
        raise StainsightError(f"There are {count} images but {len(value)} {what}. Give one each.")
    return value
