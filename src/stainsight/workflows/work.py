"""One image's work as a file: settings, scale, model, classes, marks and RoIs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from stainsight.analysis.settings import RoiParams, stored_params
from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import MPP_RANGE
from stainsight.io.archive import read_archive, write_archive
from stainsight.recognition.model import Model, ModelInfo, load_model, stored_model
from stainsight.regions.choice import ClassChoice
from stainsight.regions.classes import ONE_CLASS, RoiClass, as_classes
from stainsight.regions.labels import label_regions, overridden
from stainsight.regions.marks import RUBBED_OUT, flattened
from stainsight.stains.params import StainParams

WORK_SUFFIX = ".stainsight"
Status = Literal["new", "proposed", "reviewed", "flagged"]
MarkKind = Literal["edits", "hints", "tissue_edits"]
MARK_KINDS: tuple[MarkKind, ...] = get_args(MarkKind)
_KIND, _VERSION = "work", 2
_MODEL = "model/"
_AREAS = ("area", "searched")


@dataclass(frozen=True)
class TruthFile:
    """The mask or annotation file of one image's ground truth, and the classes that count."""

    path: Path
    choice: ClassChoice = field(default_factory=ClassChoice)


class _Info(BaseModel):
    """Version 1 has only the fields that have no default."""

    image: str
    params: dict[str, Any]
    mpp: float | None = Field(ge=MPP_RANGE[0], le=MPP_RANGE[1])
    stains: dict[str, Any] | None
    learning: bool
    model: ModelInfo | None
    model_digest: str | None = Field(None, pattern="^[0-9a-f]{64}$")  # if it is kept apart
    legend: tuple[RoiClass, ...] = ONE_CLASS
    proposed: bool = True
    confined: bool = False
    status: Status = "proposed"
    note: str = ""
    truth: TruthFile | None = None
    surface: list[tuple[FiniteFloat, FiniteFloat]] | None = None
    margin: list[tuple[FiniteFloat, FiniteFloat]] | None = None


@dataclass(frozen=True, eq=False)
class Work:
    """All that is worth keeping of one image's case. `Case.snapshot` and `load_work` return it.

    Attributes
    ----------
    image : str
        The fingerprint of the image that it belongs to.
    params : RoiParams
    proposal : (H, W) array
        The RoIs before any edit: boolean for one class, else uint8 with k for `legend[k - 1]`.
    edits, hints, tissue_edits : (H, W) int8
        0 unmarked, −1 none of the classes, k for class k.
    mpp : float or None
        µm a full-resolution pixel, if it was known.
    stains : StainParams or None
        As fitted: the vectors and background that were used.
    model : Model or None
    learning : bool
        Whether the edits serve as hints too.
    legend : tuple of RoiClass
    area, searched : boolean arrays or None
        Where the next run looks, and where the proposal comes from. None is the whole image.
    confined : bool
        Whether a run drops the RoIs outside `area`.
    status, note : str
    truth : TruthFile or None
    surface, margin : (n, 2) arrays or None
        The lines that depth and clearance are measured from, as (x, y) in full-resolution pixels.
    proposed : bool
        False if nothing has been run yet, so that `proposal` is only a blank.
    sheets : mapping
        The marks of each kind as they were drawn, if some were drawn at another scale.
    model_is_missing : bool
        Whether the model was kept in a file of its own, which could not be read.
    """

    image: str
    params: RoiParams
    proposal: Array = field(repr=False)
    edits: Array = field(repr=False)
    hints: Array = field(repr=False)
    tissue_edits: Array = field(repr=False)
    mpp: float | None = None
    stains: StainParams | None = None
    model: Model | None = None
    learning: bool = False
    legend: tuple[RoiClass, ...] = ONE_CLASS
    area: Array | None = field(default=None, repr=False)
    searched: Array | None = field(default=None, repr=False)
    confined: bool = False
    status: Status = "proposed"
    note: str = ""
    truth: TruthFile | None = None
    surface: Array | None = field(default=None, repr=False)
    margin: Array | None = field(default=None, repr=False)
    proposed: bool = True
    sheets: Mapping[str, tuple[Array, ...]] = field(default_factory=dict, repr=False)
    model_is_missing: bool = False
    revision: int = field(default=0, repr=False)  # of the case that it was taken from

    @cached_property
    def class_map(self) -> Array:
        """(H, W) uint8: the corrected RoIs, with k for `legend[k - 1]`."""
        return read_only(overridden(self.proposal.astype(np.uint8), self.edits))

    @property
    def labels(self) -> Array:
        """(H, W): the corrected RoIs, with one id a region."""
        return label_regions(self.class_map)

    def drawn(self, kind: MarkKind) -> tuple[Array, ...]:
        """The sheets of one kind of mark; none if nothing is marked."""
        marks = getattr(self, kind)
        return self.sheets.get(kind) or ((marks.astype(np.int8),) if marks.any() else ())

    def save(
        self, path: str | Path, *, overwrite: bool = False, models: str | Path | None = None
    ) -> None:
        """Write one file of arrays and JSON.

        Parameters
        ----------
        path : str or Path
        overwrite : bool
            Whether a file at `path` may be replaced.
        models : str or Path, optional
            A folder that keeps each model once, for all the work that uses it. By default the
            model goes into the work file.

        Raises
        ------
        StainsightError
            If the file exists or cannot be written.
        """
        model = self.model
        arrays = {"proposal": self.proposal}
        arrays |= {name: own for name in _AREAS if (own := getattr(self, name)) is not None}
        for kind in MARK_KINDS:
            arrays |= {f"{kind}/{index}": sheet for index, sheet in enumerate(self.drawn(kind))}
        if model and models is None:
            arrays |= {_MODEL + name: array for name, array in model.arrays.items()}
        elif model and models is not None:
            _keep_model(model, Path(models))
        plain = ("image", "mpp", "learning", "legend", "proposed", "confined", "status", "note")
        info = _Info(
            **{name: getattr(self, name) for name in plain},
            params=self.params.model_dump(mode="json"),
            stains=self.stains.model_dump(mode="json") if self.stains else None,
            model=model.info if model else None,
            model_digest=model.digest if model and models is not None else None,
            truth=self.truth,
            surface=None if self.surface is None else self.surface.tolist(),
            margin=None if self.margin is None else self.margin.tolist(),
        )
        write_archive(path, _KIND, _VERSION, info, arrays, overwrite=overwrite)


def load_work(path: str | Path, *, models: str | Path | None = None) -> Work:
    """Read work that this release or an earlier one saved. Nothing in the file is ever run.

    Parameters
    ----------
    path : str or Path
    models : str or Path, optional
        The folder that `Work.save` was told to keep the model in. By default, `models` beside the
        file.

    Returns
    -------
    Work

    Raises
    ------
    StainsightError
        If the file is damaged, is not saved work, or comes from a later release.
    """
    with naming(path):
        info, arrays, version = read_archive(path, _KIND, _VERSION, _Info)
        legend = as_classes(info.legend)
        if version == 1:  # one sheet of each kind of mark
            arrays |= {f"{kind}/0": _plane(arrays, kind, -1, 1) for kind in MARK_KINDS}
        proposal = _plane(arrays, "proposal", 0, len(legend))
        sheets = {
            kind: _sheets(arrays, kind, 1 if kind == "tissue_edits" else len(legend))
            for kind in MARK_KINDS
        }
        edits, hints, tissue_edits = (flattened(own, proposal.shape) for own in sheets.values())
        area, searched = (_plane(arrays, n, 0, 1) > 0 if n in arrays else None for n in _AREAS)
        model = _model(info, arrays, version, Path(models or Path(path).parent / "models"))
        return Work(
            info.image,
            stored_params(info.params, version),
            proposal.astype(bool if len(legend) == 1 else np.uint8),
            edits,
            hints,
            tissue_edits,
            info.mpp,
            stored_params({"stains": info.stains}, version).stains if info.stains else None,
            model,
            info.learning,
            legend=legend,
            area=area,
            searched=searched,
            confined=info.confined,
            status=info.status,
            note=info.note,
            truth=info.truth,
            surface=np.array(info.surface) if info.surface else None,
            margin=np.array(info.margin) if info.margin else None,
            proposed=info.proposed,
            sheets={k: own for k, own in sheets.items() if drawn_otherwise(own, proposal.shape)},
            model_is_missing=info.model is not None and model is None,
        )


def drawn_otherwise(sheets: tuple[Array, ...], shape: tuple[int, ...]) -> bool:
    """Whether marks would lose anything if they were kept as one array of this shape."""
    return [sheet.shape for sheet in sheets] not in ([], [shape])


def _keep_model(model: Model, folder: Path) -> None:
    path = folder / f"{model.digest}.model"
    if not path.is_file():
        model.save(path, overwrite=True)


def _model(info: _Info, arrays: dict[str, Array], version: int, folder: Path) -> Model | None:
    """A model that was kept apart and is gone must not take the marks with it."""
    if info.model is None:
        return None
    learned = {n.removeprefix(_MODEL): a for n, a in arrays.items() if n.startswith(_MODEL)}
    if info.model_digest:
        try:
            learned = load_model(folder / f"{info.model_digest}.model").arrays
        except StainsightError:
            return None
    return stored_model(info.model, learned, version)


def _sheets(arrays: dict[str, Array], kind: str, classes: int) -> tuple[Array, ...]:
    names = takewhile(arrays.__contains__, (f"{kind}/{index}" for index in count()))
    return tuple(_plane(arrays, name, RUBBED_OUT, classes) for name in names)


def _plane(arrays: dict[str, Array], name: str, lowest: int, highest: int) -> Array:
    plane = arrays.get(name, np.empty(0))
    whole = plane.ndim == 2 and plane.size and plane.dtype.kind in "bui"
    if not whole or int(plane.min()) < lowest or int(plane.max()) > highest:
        raise StainsightError(f"The work file is damaged: `{name}` is missing or malformed.")
    return read_only(plane.astype(np.int8, copy=False))
