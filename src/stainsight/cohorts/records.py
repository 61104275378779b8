"""The run record: what one case was made from, what it gave, and how far its review has come."""

import json
import math
import os
import zlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from stainsight.cohorts.inputs import Input
from stainsight.core.errors import StainsightError
from stainsight.io.paths import relative_path
from stainsight.io.slide_files import file_stamp
from stainsight.io.stored import NewerVersionError, check_document, write_document
from stainsight.io.versioned import parse_json
from stainsight.regions.classes import RoiClass

RECORD = ".run.json"
_LARGEST_RECORD = 2**24
_PIECE_BYTES, _PIECES = 2**20, 16  # a checksum reads this much of a file, evenly spread

ReviewStatus = Literal["proposed", "reviewed", "flagged"]
Stamp = tuple[int, str | None]  # a file's size and checksum


class Source(BaseModel, frozen=True):
    """Where an image is, seen from the folder that names it, so that both can move together."""

    path: str
    scan: int | None = None
    checksum: str | None = None


class Review(BaseModel, frozen=True):
    """What a person has done with a case. `saves` counts their saves, to notice a rival's."""

    status: ReviewStatus = "proposed"
    note: str = ""
    earlier_note: int = 0  # the CRC of the one before, which the summary may still hold
    saves: int = 0
    changed_px: float = 0.0
    changed_fraction: float = 0.0


class Record(BaseModel, frozen=True):
    """A case is finished once it has one of these."""

    image: str  # the case's name
    inputs: list[tuple[str, int, int]] = Field(min_length=1)  # file name, size, time of change
    settings: dict[str, Any]
    result: dict[str, Any]
    outputs: dict[str, Stamp]  # by what follows the stem
    adopted: tuple[str, ...] = ()  # those of the outputs that another program wrote
    classes: tuple[RoiClass, ...] = ()  # those that the outputs name
    source: Source | None = None  # version 1 kept none
    review: Review = Field(default_factory=Review)
    renewed: bool = False  # whether its settings came from elsewhere than a command

    @field_validator("settings")
    @classmethod
    def _has_params(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(settings.get("params"), dict):
            raise ValueError("no parameters")
        return settings

    @property
    def file_name(self) -> str:
        """Of the image."""
        return self.inputs[0][0]

    def is_from(self, image: Path) -> bool:
        """Whether this file holds the image that was analysed. Copying it changes only its time."""
        _, size, time = file_stamp(image)
        if (size, time) == self.inputs[0][1:]:
            return True
        known = self.source and self.source.checksum
        return size == self.inputs[0][1] and (not known or known == checksum(image))

    def spoiled_outputs(
        self, stem: Path, among: Collection[str] | None = None
    ) -> tuple[list[str], list[str]]:
        """The endings of the outputs that are missing, and of those that have been changed."""
        missing, changed = [], []
        for ending, (size, known) in self.outputs.items():
            path = Path(f"{stem}{ending}")
            if among is not None and ending not in among:
                continue
            if not path.is_file():
                missing.append(ending)
            elif path.stat().st_size != size or (known and known != checksum(path)):
                changed.append(ending)
        return missing, changed

    def differences(self, settings: Mapping[str, object]) -> list[str]:
        """The settings that were otherwise. One that did not exist then is not compared."""
        ours, theirs = _flattened(self.settings), _flattened(json.loads(json.dumps(settings)))
        shared = [name for name in ours if name in theirs and name != "software"]
        return [name for name in shared if ours[name] != theirs[name]]

    def write(self, path: str | Path) -> None:
        """Replace the file."""
        write_document(path, "run", self, overwrite=True)


def read_record(path: str | Path, like: Record | None = None) -> Record | None:
    """None if there is no whole record. One from a later release is refused, and so is kept.

    It shares the settings of `like` if they are the same, so that thousands stay cheap.
    """
    try:
        with open(path, "rb") as file:  # noqa: PTH123 a project reads thousands, and this is quicker
            document = parse_json(file.read(min(os.fstat(file.fileno()).st_size, _LARGEST_RECORD)))
        if like and isinstance(document, dict) and document.get("settings") == like.settings:
            document["settings"] = like.settings
        return check_document(document, "run", Record, path)
    except NewerVersionError as error:
        raise StainsightError(f"{path}: {error}") from error
    except (OSError, StainsightError):
        return None


def input_stamps(case: Input) -> list[Any]:
    """For `Record.inputs`."""
    return [tuple(file_stamp(file)) for file in (case.image, case.truth) if file]


def output_stamps(stem: Path, paths: Iterable[Path]) -> dict[str, Stamp]:
    """For `Record.outputs`."""
    names = {path.relative_to(stem.parent).as_posix(): path for path in sorted(paths)}
    return {
        name.removeprefix(stem.name): (path.stat().st_size, checksum(path))
        for name, path in names.items()
    }


def source_of(case: Input, folder: Path) -> Source:
    """Where a case's image is from `folder`, and what it holds."""
    path = relative_path(case.image, folder)
    return Source(path=path, scan=case.scan, checksum=checksum(case.image))


def checksum(path: Path) -> str | None:
    """Of a small file whole, and of samples of a large one. A folder has none."""
    if path.is_dir():
        return None
    size, value = path.stat().st_size, 0
    with path.open("rb") as file:
        for start in range(0, size, max(_PIECE_BYTES, size // _PIECES)):
            file.seek(start)
            value = zlib.crc32(file.read(_PIECE_BYTES), value)
    return f"{value:08x}"


def without_nan(values: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no NaN, so an undefined number is null."""
    return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in values.items()}


def _flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters by their dotted names, beside the other settings."""
    flat, model = dict(settings), settings.get("model") or {}
    flat["model"] = model.get("sha256")
    if "classes" in model:
        flat["the model's classes"] = model["classes"]
    for name, value in flat.pop("params", {}).items():
        group = value if isinstance(value, dict) else {"": value}
        flat |= {f"{name}.{field}".rstrip("."): inner for field, inner in group.items()}
    return flat
