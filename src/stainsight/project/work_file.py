"""A case's state as a file. Its arrays hold class ids, which its legend explains."""

from dataclasses import replace
from functools import lru_cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import MPP_RANGE
from stainsight.io.paths import find_path, relative_path
from stainsight.io.stored import read_archive, write_archive
from stainsight.project.state import MARK_KINDS, CaseState, Proposal, Status, TruthFile
from stainsight.recognition.model import Model, ModelInfo, load_model, stored_model
from stainsight.regions.classes import Legend
from stainsight.regions.marks import RUBBED_OUT, Marks
from stainsight.regions.rejections import Rejection
from stainsight.stains.params import StainParams

WORK_SUFFIX, MODELS = ".stainsight", "models"
_MODEL = "model/"
_PLAIN = (
    "image",
    "mpp",
    "mpp_is_typed",
    "learning",
    "legend",
    "confined",
    "status",
    "note",
    "saves",
)

Line = list[tuple[FiniteFloat, FiniteFloat]]


class _ProposalInfo(BaseModel):
    sought: list[int]
    least_pixels: FiniteFloat
    stains: dict[str, Any] | None
    is_outdated: bool = False
    is_confined: bool = False


class _RejectionInfo(BaseModel):
    class_id: int
    top: float = Field(ge=0, lt=1)
    bottom: float = Field(gt=0, le=1)
    left: float = Field(ge=0, lt=1)
    right: float = Field(gt=0, le=1)


class _Info(BaseModel):
    image: str
    params: dict[str, Any]
    mpp: float | None = Field(ge=MPP_RANGE[0], le=MPP_RANGE[1])
    mpp_is_typed: bool
    learning: bool
    legend: Legend
    model: ModelInfo | None
    model_digest: str | None = Field(None, pattern="^[0-9a-f]{64}$")  # if it is kept apart
    proposal: _ProposalInfo | None
    rejections: list[_RejectionInfo] = []
    confined: bool = False
    status: Status = "proposed"
    note: str = ""
    saves: int = 0
    truth: TruthFile | None = None
    surface: Line | None = None
    margin: Line | None = None


def save_work(
    state: CaseState,
    path: str | Path,
    *,
    overwrite: bool = False,
    home: Path | None = None,
    with_model: bool = True,
) -> None:
    """Write a state. Paths in it start from `home`, by default the file's own folder.

    Without its model, it names one that the caller keeps in a `models` folder.
    """
    home, model, proposed = home or Path(path).absolute().parent, state.model, state.proposed
    planes = {"area": state.area, "searched": state.searched, "first": state.first}
    planes["proposal"] = proposed.class_ids if proposed else None
    arrays = {name: plane for name, plane in planes.items() if plane is not None}
    for kind, marks in state.marks.items():
        arrays |= {f"{kind}/{index}": sheet for index, sheet in enumerate(marks.sheets) if marks}
    arrays |= {
        f"rejections/{index}": rejection.zones for index, rejection in enumerate(state.rejections)
    }
    if model and with_model:
        arrays |= {_MODEL + name: array for name, array in model.arrays.items()}
    sides = ("top", "bottom", "left", "right")
    info = _Info(
        **{name: getattr(state, name) for name in _PLAIN},
        params=state.params.model_dump(mode="json"),
        model=model.info.seen_from(home) if model else None,
        model_digest=model.digest if model and not with_model else None,
        proposal=proposed
        and _ProposalInfo(
            sought=sorted(proposed.sought),
            least_pixels=proposed.least_pixels,
            stains=proposed.stains.model_dump(mode="json") if proposed.stains else None,
            is_outdated=state.is_outdated,
            is_confined=proposed.is_confined,
        ),
        rejections=[
            _RejectionInfo(
                class_id=rejection.class_id, **dict(zip(sides, rejection.box, strict=True))
            )
            for rejection in state.rejections
        ],
        truth=state.truth
        and replace(state.truth, path=Path(relative_path(state.truth.path, home))),
        surface=None if state.surface is None else state.surface.tolist(),
        margin=None if state.margin is None else state.margin.tolist(),
    )
    write_archive(path, "work", info, arrays, overwrite=overwrite)


def load_work(path: str | Path, *, models: str | Path | None = None) -> CaseState:
    """Read work that this release or an earlier one saved. Nothing in the file is ever run.

    Parameters
    ----------
    path : str or Path
    models : str or Path, optional
        The folder that holds its model, if that is kept apart. By default, `models` beside the
        file. If the model is gone, the work opens with its marks and RoIs, and with no model.

    Returns
    -------
    CaseState

    Raises
    ------
    StainsightError
        If the file is damaged, is not saved work, or comes from a later release.
    """
    home = Path(path).absolute().parent
    with naming(path):
        info, arrays = read_archive(path, "work", _Info)
        if not info.legend:
            raise StainsightError("The work file is damaged: it has no class.")
        legend, model = info.legend, _model(info, arrays, home, Path(models or home / MODELS))
        if model is not None:
            legend, ids = legend.admit(model.legend, lone=True)
            model = model.under(legend, ids)
        last_id = max(roi_class.id for roi_class in (*info.legend, *info.legend.retired))
        areas = {n: _plane(arrays, n, 0, 1).view(bool) for n in ("area", "searched") if n in arrays}
        plain: dict[str, Any] = {name: getattr(info, name) for name in _PLAIN} | {"legend": legend}
        state = CaseState(
            **plain,
            params=RoiParams(**info.params),
            model=model,
            model_is_missing=model is None and info.model is not None,
            marks={
                kind: _marks(arrays, kind, 1 if kind == "tissue_edits" else last_id)
                for kind in MARK_KINDS
            },
            rejections=tuple(
                Rejection(
                    rejection.class_id,
                    (rejection.top, rejection.bottom, rejection.left, rejection.right),
                    _plane(arrays, f"rejections/{index}", 0, 2).view(np.uint8),
                )
                for index, rejection in enumerate(info.rejections)
            ),
            area=areas.get("area"),
            first=_plane(arrays, "first", 0, 127).view(np.uint8) if "first" in arrays else None,
            truth=info.truth and replace(info.truth, path=find_path(str(info.truth.path), home)),
            surface=read_only(np.array(info.surface)) if info.surface else None,
            margin=read_only(np.array(info.margin)) if info.margin else None,
        )
        if (about := info.proposal) is None:
            return state
        proposal = Proposal(
            _plane(arrays, "proposal", 0, last_id).view(np.uint8),
            frozenset(about.sought),
            about.least_pixels,
            None if about.is_outdated else state.inputs,
            areas.get("searched"),
            StainParams(**about.stains) if about.stains else None,
            is_confined=about.is_confined,
        )
        return state.update(proposed=proposal)


def keep_model(model: Model | None, folder: Path) -> None:
    """Store a model once, for all the work that names it."""
    if model is not None and not (path := model_path(folder, model.digest)).is_file():
        model.save(path, overwrite=True)


def model_path(folder: Path, digest: str) -> Path:
    """Where a folder of models keeps the one with this digest."""
    return folder / f"{digest}.model"


def load_kept_model(folder: Path, digest: str) -> Model | None:
    """The model with this digest, or None if it is gone. Many cases share one, so it is cached."""
    try:
        state = (path := model_path(folder, digest)).stat()
        return _load_model(path, (state.st_mtime_ns, state.st_size, state.st_ino))
    except (OSError, StainsightError):
        return None


@lru_cache(maxsize=2)
def _load_model(path: Path, stamp: tuple[int, ...]) -> Model:
    return load_model(path)


def _model(info: _Info, arrays: dict[str, Array], home: Path, models: Path) -> Model | None:
    if info.model is None:
        return None
    if info.model_digest is None:
        learned = {n.removeprefix(_MODEL): a for n, a in arrays.items() if n.startswith(_MODEL)}
        return stored_model(info.model, learned, home)
    kept = load_kept_model(models, info.model_digest)
    return kept and kept.described_as(info.model.found_in(home))


def _marks(arrays: dict[str, Array], kind: str, last_id: int) -> Marks:
    names = takewhile(arrays.__contains__, (f"{kind}/{index}" for index in count()))
    return Marks(tuple(_plane(arrays, name, RUBBED_OUT, last_id) for name in names))


def _plane(arrays: dict[str, Array], name: str, lowest: int, highest: int) -> Array:
    plane = arrays.get(name, np.empty(0))
    whole = plane.ndim == 2 and plane.size and plane.dtype.kind in "bui"
    if not whole or int(plane.min()) < lowest or int(plane.max()) > highest:
        raise StainsightError(f"The work file is damaged: `{name}` is missing or malformed.")
    return read_only(plane.astype(np.int8, copy=False))
