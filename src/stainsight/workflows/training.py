"""Training a model from outlined or hinted images, or adding them to one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from stainsight.analysis.analysis import Analysis, settings_for
from stainsight.analysis.class_rows import match_model
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array, as_hints
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid, check_mpp
from stainsight.core.image import Slide
from stainsight.recognition.backbones import DEFAULT_BACKBONE
from stainsight.recognition.model import Method, Model
from stainsight.regions.annotations import Annotations
from stainsight.regions.classes import Legend, RoiClass, as_classes, default_name, folded_name
from stainsight.regions.truth import Ignore, class_marks, truth_marks
from stainsight.workflows.trainer import Trainer, blank_model

Classes = Mapping[Any, str | RoiClass] | Sequence[str | RoiClass]


def train(
    images: Sequence[Array | Slide],
    masks: Sequence[Any] | None = None,
    ignore: Ignore | Sequence[Ignore] = None,
    method: Method = "learned",
    *,
    mpp: float | Sequence[float | None] | None = None,
    hints: Sequence[Array | None] | None = None,
    classes: Classes | None = None,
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
        The model numbers the patients, and keeps no id.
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
    legend, numbers = _plan_classes(classes, base, hints)
    if base is None:
        folder = Path(backbone).is_dir()  # which must be found again from wherever it is run
        source = str(Path(backbone).absolute() if folder else backbone)
        start = blank_model(legend, params, scales, method, source)
    else:
        start = match_model(base, legend)
    trainer, taught = Trainer(start, legend, legend.ids, params, seed), False
    for index, name in enumerate(names):
        if progress is not None:
            progress(name, index / count)
        with naming(name):
            analysis, mask = Analysis(images[index], scales[index]), masks[index]
            marks = _mask_marks(mask, analysis.grid, legend, numbers, ignores[index])
            if hints[index] is not None:
                strokes = as_hints(hints[index], analysis.grid.shape)
                marks = np.where(strokes != 0, strokes, marks)
            legend.number(max(int(marks.max()), 1))
            options = {"is_outlined": mask is not None, "patient": patients[index]}
            taught |= trainer.add(analysis, legend.to_ids(marks), name, **options)
    if not taught or (model := trainer.finish()) is None:
        raise StainsightError(f"{', '.join(names[:5])}: No tissue is marked.")
    for roi_class in legend:
        if roi_class.id not in model.known_ids and not (base and roi_class.id in start.legend.ids):
            raise StainsightError(
                f"The class {roi_class.name!r} has no example in {', '.join(names[:5])}. "
                "Mark some, or leave the class out."
            )
    return model


def _plan_classes(
    classes: Classes | None, base: Model | None, hints: Sequence[Array | None]
) -> tuple[Legend, dict[Any, int] | None]:
    """The legend, and for a mapping the number of each mask value or annotation class."""
    if classes is None and base is not None:
        return base.legend, None
    if classes is None:
        listed = hints if isinstance(hints, list | tuple | np.ndarray) else []
        marked = [as_hints(marks, np.shape(marks)).max() for marks in listed if marks is not None]
        return as_classes(map(default_name, range(1, max([1, *marked]) + 1))), None
    if not isinstance(classes, Mapping):
        return as_classes(classes), None
    named = {folded_name(_name(given)): given for given in classes.values()}
    legend = chosen = as_classes(named.values())
    ids = dict(zip(chosen.ids, chosen.ids, strict=True))
    if base is not None:
        legend, ids = base.legend.admit(chosen)
        # A new name beside all of the model's is a new class. In place of one, it is a slip.
        if len(legend) > len(base.legend) and len(legend) > len(chosen):
            raise StainsightError(
                f"The model has no class {legend.names[len(base.legend)]!r}, only "
                f"{', '.join(base.classes)}. To add a class, name the model's own classes too."
            )
    numbers = {key: ids[chosen.get(_name(given)).id] for key, given in classes.items()}
    return legend, {key: legend.number_of_id(class_id) for key, class_id in numbers.items()}


def _name(given: str | RoiClass) -> str:
    return given.name if isinstance(given, RoiClass) else given


def _mask_marks(
    mask: Any, grid: Grid, legend: Legend, numbers: Mapping[Any, int] | None, ignore: Ignore
) -> Array:
    if mask is None:
        return np.zeros(grid.shape, np.int8)
    if callable(mask):
        marks = as_hints(mask(grid), grid.shape)
        return marks if numbers is None else class_marks(marks, grid, numbers, 0)
    if numbers is None and len(legend) == 1:
        return truth_marks(mask, grid, ignore)
    if numbers is None:
        by_name = isinstance(mask, Annotations)
        numbers = {name if by_name else k: k for k, name in enumerate(legend.names, 1)}
    return class_marks(mask, grid, numbers, ignore)


def _scales(
    images: Sequence[Array | Slide], given: Sequence[float | None]
) -> Sequence[float | None]:
    # Only slides know their scale; asking a lazy sequence for the rest would load them twice.
    if isinstance(images, list | tuple):
        given = [mpp or getattr(rgb, "mpp", None) for mpp, rgb in zip(given, images, strict=True)]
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
