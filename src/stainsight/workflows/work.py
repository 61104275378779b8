"""One image's work as a file: settings, vectors, model, hints, edits and RoIs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from stainsight.analysis.settings import RoiParams, stored_params
from stainsight.core.arrays import Array, as_hints
from stainsight.core.errors import StainsightError, naming
from stainsight.core.image import Slide, as_image
from stainsight.io.archive import read_archive, write_archive
from stainsight.recognition.model import Model, ModelInfo, stored_model
from stainsight.regions.labels import apply_edits
from stainsight.stains.params import StainParams

WORK_SUFFIX = ".stainsight"
_KIND, _VERSION = "work", 2
_MARKS = ("edits", "hints", "tissue_edits")
_MODEL = "model/"


class _Info(BaseModel):
    image: str
    params: dict[str, Any]
    mpp: float | None
    stains: dict[str, Any] | None
    learning: bool
    model: ModelInfo | None


@dataclass(frozen=True, eq=False)
class Work:
    """The arrays share one shape. `image` is the image's `fingerprint`."""

    image: str
    params: RoiParams
    proposal: Array = field(repr=False)
    edits: Array = field(repr=False)
    hints: Array = field(repr=False)
    tissue_edits: Array = field(repr=False)
    mpp: float | None = None
    stains: StainParams | None = None  # as fitted: the vectors and background that were used
    model: Model | None = None
    learning: bool = False

    @property
    def labels(self) -> Array:
        """The corrected RoIs."""
        return apply_edits(self.proposal, self.edits)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one file of arrays and JSON."""
        info = _Info(
            image=self.image,
            params=self.params.model_dump(mode="json"),
            mpp=self.mpp,
            stains=self.stains.model_dump(mode="json") if self.stains else None,
            learning=self.learning,
            model=self.model.info if self.model else None,
        )
        arrays = {name: getattr(self, name) for name in ("proposal", *_MARKS)}
        if self.model:
            arrays |= {_MODEL + name: array for name, array in self.model.arrays.items()}
        write_archive(path, _KIND, _VERSION, info, arrays, overwrite=overwrite)


def load_work(path: str | Path) -> Work:
    """Read saved work. Nothing in the file is ever run."""
    with naming(path):
        info, arrays, version = read_archive(path, _KIND, _VERSION, _Info)
        if not {"proposal", *_MARKS} <= set(arrays) or arrays["proposal"].ndim != 2:
            raise StainsightError("The work file is damaged: an array is missing.")
        proposal = arrays["proposal"] != 0
        edits, hints, tissue_edits = (as_hints(arrays[name], proposal.shape) for name in _MARKS)
        learned = {n.removeprefix(_MODEL): a for n, a in arrays.items() if n.startswith(_MODEL)}
        return Work(
            info.image,
            stored_params(info.params, version),
            proposal,
            edits,
            hints,
            tissue_edits,
            info.mpp,
            StainParams(**info.stains) if info.stains else None,
            stored_model(info.model, learned, version) if info.model else None,
            info.learning,
        )


def fingerprint(image: Array | Slide) -> str:
    """A short name for an image's content, from its size and a sample of its pixels."""
    return as_image(image).fingerprint
