"""Training a model from outlined or hinted images, or adding them to one."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from stainsight.analysis.analysis import Analysis, settings_for
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import check_mpp
from stainsight.recognition.backbones import DEFAULT_BACKBONE
from stainsight.recognition.model import Method, Model, ModelInfo
from stainsight.regions.classes import RoiClass
from stainsight.workflows.syllabus import Syllabus
from stainsight.workflows.teacher import Teacher


def train(
    images: Sequence[Any],
    masks: Sequence[Any] | None = None,
    ignore: Any = None,
    method: Method = "learned",
    *,
    mpp: float | Sequence[float | None] | None = None,
    hints: Sequence[Array | None] | None = None,
    classes: Mapping[Any, str | RoiClass] | Sequence[str | RoiClass] | None = None,
    base: Model | None = None,
    params: RoiParams | None = None,
    backbone: str = DEFAULT_BACKBONE,
    seed: int = 0,
    names: Sequence[str] | None = None,
    patients: Sequence[str | None] | None = None,
    progress: Progress | None = None,
) -> Model:
    """Learn what RoI, or each of several classes, looks like.

    Parameters
    ----------
    images : sequence of (H, W, 3) array or Slide
        Each is taken once, in turn, so the sequence may load them lazily.
    masks : sequence, optional
        For each image a mask at any resolution, `Annotations`, or None if it has only hints. A
        function that takes the image's `Grid` and returns marks, coded as hints are, also serves.
    ignore : optional
        A value or class in the masks to leave out, or a boolean array for each image.
    method : {"learned", "deep", "textons"}
        `deep` needs PyTorch. `textons` is the paper's method, and learns one class.
    mpp : float or sequence of float, optional
        µm a pixel, for all images or for each.
    hints : sequence of array of int, optional
        For each image, marks as `find_rois` takes them. They override its mask. With no mask, the
        model gives on that image what the hints gave.
    classes : mapping or sequence, optional
        Our name for each mask value or annotation class, as in `{1: "tumour", 2: "stroma"}`;
        whatever else a mask holds is background. A sequence names classes 1, 2 and so on. Left
        out, any non-zero value is the one class, "RoI".
    base : Model, optional
        A model to add to. Its method, scale and classes carry over. An image that it has already
        learned from has its lesson replaced.
    params : RoiParams, optional
        The settings that the model keeps; by default those of `base`.
    backbone : str
        For `deep`: a Hugging Face vision transformer, by name or folder.
    seed : int
        The same inputs and seed give the same model.
    names : sequence of str, optional
        What to call the images in messages and in the model's record.
    patients : sequence of str, optional
        Each image's patient, so that `model.report` holds all of a patient's images out together.
    progress : callable, optional
        Called with each image's name and the share done. It may raise, to cancel.

    Returns
    -------
    Model

    Raises
    ------
    StainsightError
        If a mask does not fit its image, or a class has no example.

    Examples
    --------
    >>> import stainsight as ss
    >>> fields = [ss.synthetic_field((256, 256), seed=seed) for seed in range(3)]
    >>> ss.train([f.rgb for f in fields], [f.tumour for f in fields]).method
    'learned'
    """
    if not hasattr(images, "__len__") or getattr(images, "ndim", 4) != 4:
        raise StainsightError("Pass the images as a list, even if there is only one.")
    count, params = len(images), settings_for(params, base)
    if method not in get_args(Method):
        raise StainsightError(f"There is no method {method!r}. Use learned, textons or deep.")
    if not count or (masks is None and hints is None):
        raise StainsightError("Training needs images, and a mask or hints for each.")
    known = len(base.info.trained_on) if base else 0
    names = _each("names", names or [f"image {known + i + 1}" for i in range(count)], count)
    masks, hints = _each("masks", masks, count), _each("hints", hints, count)
    ignores, patients = _each("ignore", ignore, count), _each("patients", patients, count)
    scales = _scales(images, _each("mpp", mpp, count))
    syllabus = Syllabus.of(classes, base, hints)
    start = base or _untrained(method, scales, backbone, params)
    changes = {"seed": seed, "settings": params.model_dump(mode="json"), "legend": syllabus.legend}
    teacher = Teacher(replace(start, info=start.info.model_copy(update=changes)), params)
    for index, name in enumerate(names):
        if progress is not None:
            progress(name, index / count)
        with naming(name):
            analysis = Analysis(images[index], scales[index])
            marks = syllabus.marks(analysis.grid, masks[index], ignores[index], hints[index])
            teacher.add(analysis, marks, masks[index] is not None, name, patients[index])
    return teacher.model()


def _untrained(
    method: Method, scales: Sequence[float | None], backbone: str, params: RoiParams
) -> Model:
    known = [scale for scale in scales if scale is not None]
    info = ModelInfo(
        method=method,
        mpp=statistics.median(known) if known else None,
        backbone=str(backbone) if method == "deep" else None,
        network=params.prior == "tumour" and method != "textons",
        seed=0,
        settings={},
    )
    return Model(info, {})


def _scales(images: Sequence[Any], given: Sequence[float | None]) -> Sequence[float | None]:
    # Only slides know their scale; asking a lazy sequence for the rest would load them twice.
    if isinstance(images, list | tuple):
        given = [own or getattr(rgb, "mpp", None) for own, rgb in zip(given, images, strict=True)]
    for scale in given:
        check_mpp(scale)
    return given


def _each(what: str, value: Any, count: int) -> Any:
    """One value for each image, from a sequence of them or from one for all."""
    one_area = what == "ignore" and getattr(value, "ndim", 0) == 2
    if isinstance(value, str) or not hasattr(value, "__len__") or one_area:
        return [value] * count
    if len(value) != count:
        raise StainsightError(f"There are {count} images but {len(value)} {what}. Give one each.")
    return value
