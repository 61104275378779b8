"""The run record: what one case was made from, what it gave, and how far its review has come."""

import json
import math
import os
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, field_validator

from stainsight.analysis.settings import RoiParams, stored_params
from stainsight.cohorts.inputs import Input
from stainsight.core.errors import StainsightError
from stainsight.io.atomic import write_text
from stainsight.io.slide_files import file_stamp
from stainsight.io.versioned import NewerVersionError, parse_json, stamped, unstamped

RECORD = ".run.json"
_KIND, _VERSION = "run", 2
_LARGEST_RECORD = 2**24
_PIECE_BYTES, _PIECES = 2**20, 16  # a checksum reads this much of a file, evenly spread

ReviewStatus = Literal["proposed", "reviewed", "flagged"]


class Source(BaseModel, frozen=True):
    """Where an image is, seen from the folder that names it, so that both can move together."""

    path: str
    scan: int | None = None
    checksum: str | None = None


class Review(BaseModel, frozen=True):
    """What a person has done with a case. `saves` counts their saves, to notice a rival's."""

    status: ReviewStatus = "proposed"
    note: str = ""
    saves: int = 0
    changed_px: float = 0.0
    changed_fraction: float = 0.0


class Record(BaseModel, frozen=True):
    """A case is finished once it has one of these."""

    image: str  # the case's name
    inputs: list[tuple[str, int, int]] = Field(min_length=1)  # file name, size, time of change
    settings: dict[str, Any]
    result: dict[str, Any]
    outputs: dict[str, tuple[int, str | None]]  # size and checksum, by what follows the stem
    source: Source | None = None  # version 1 kept none
    review: Review = Field(default_factory=Review)
    renewed: bool = False  # by learning, after the command that asked for it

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

    def spoiled_outputs(self, stem: Path) -> tuple[list[str], list[str]]:
        """The endings of the outputs that are missing, and of those that have been changed."""
        missing, changed = [], []
        for ending, (size, known) in self.outputs.items():
            path = Path(f"{stem}{ending}")
            if not path.is_file():
                missing.append(ending)
            elif path.stat().st_size != size or (known and known != checksum(path)):
                changed.append(ending)
        return missing, changed

    def differences(self, settings: Mapping[str, Any]) -> list[str]:
        """The settings that were otherwise. One that did not exist then is not compared."""
        ours, theirs = _flattened(self.settings), _flattened(json.loads(json.dumps(settings)))
        shared = [name for name in ours if name in theirs and name != "software"]
        return [name for name in shared if ours[name] != theirs[name]]

    def write(self, path: str | Path) -> None:
        """Replace the file."""
        document = stamped(_KIND, _VERSION, self.model_dump())
        write_text(path, json.dumps(document, indent=1), overwrite=True)


def read_record(path: str | Path, like: Record | None = None) -> Record | None:
    """None if there is no whole record. One from a later release is refused, and so is kept.

    It shares the settings of `like` if they are the same, so that thousands stay cheap.
    """
    try:
        with open(path, "rb") as file:  # noqa: PTH123 a project reads thousands, and this is quicker
            document = parse_json(file.read(min(os.fstat(file.fileno()).st_size, _LARGEST_RECORD)))
    except (OSError, StainsightError):
        return None
    try:
        content = unstamped(document, _KIND, _VERSION)
    except NewerVersionError as error:
        raise StainsightError(f"{path}: {error}") from error
    except StainsightError:
        return None
    if like is not None and content.get("settings") == like.settings:
        content["settings"] = like.settings
    try:
        return Record.model_validate(
            _from_version_1(content) if document["version"] == 1 else content
        )
    except (ValidationError, KeyError, TypeError, AttributeError):
        return None


def params_in(settings: Mapping[str, Any]) -> RoiParams:
    """The parameters among recorded settings. Only those of version 1 name no prior."""
    values = settings["params"]
    return RoiParams(**values) if "prior" in values else stored_params(values, 1)


def new_record(
    case: Input, stem: Path, draft: Path, settings: dict[str, Any], result: Mapping[str, Any]
) -> Record:
    """The record of the files at `draft`, which are about to move to `stem`."""
    return Record(
        image=case.name,
        inputs=input_stamps(case),
        settings=settings,
        result=without_nan(result),
        outputs=output_stamps(draft, (path for path in draft.parent.rglob("*") if path.is_file())),
        source=source_of(case, stem.parent),
    )


def input_stamps(case: Input) -> list[Any]:
    """For `Record.inputs`."""
    return [tuple(file_stamp(file)) for file in (case.image, case.truth) if file]


def output_stamps(stem: Path, paths: Iterable[Path]) -> dict[str, tuple[int, str | None]]:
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


def find_source(source: Source, folder: Path) -> Path:
    """The inverse of `relative_path`."""
    plain = Path(os.path.normpath(folder / source.path))
    return plain if plain.exists() or not (folder / source.path).exists() else folder / source.path


def relative_path(path: Path, folder: Path) -> str:
    """The way from `folder` to `path`; the whole path if they are on different drives."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.absolute().as_posix()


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


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 knew its outputs by their sizes alone."""
    stem = content["image"].rpartition("/")[2]
    outputs = {name.removeprefix(stem): (size, None) for name, size in content["sizes"].items()}
    return content | {"outputs": outputs}


def _flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters by their dotted names, beside the other settings."""
    flat = dict(settings)
    for name, value in flat.pop("params", {}).items():
        group = value if isinstance(value, dict) else {"": value}
        flat |= {f"{name}.{field}".rstrip("."): own for field, own in group.items()}
    return flat
