"""The files that later releases must open: JSON documents, and zips of one with plain arrays.

Each says what it is and in which version. Readers get the newest version, whatever the file has.
"""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.parameters import describe
from stainsight.io.atomic import read_bytes, write_text, writing
from stainsight.io.migrations import MIGRATIONS, Stored
from stainsight.io.versioned import parse_json, software

MAX_ARCHIVE_BYTES = 2**31
_DOCUMENT = "info.json"

Kind = Literal["settings", "model", "work", "run", "project"]
Schema = TypeVar("Schema", bound=BaseModel)


class NewerVersionError(StainsightError):
    """A later release wrote the file, so it is not damaged, and must not be replaced."""


def write_document(path: str | Path, kind: Kind, content: BaseModel, *, overwrite: bool) -> None:
    """Write JSON alone."""
    write_text(path, _text(kind, content), overwrite=overwrite)


def write_archive(
    path: str | Path, kind: Kind, content: BaseModel, arrays: dict[str, Array], *, overwrite: bool
) -> None:
    """Write JSON with arrays. The same content always gives the same bytes."""
    with (
        writing(path, overwrite=overwrite) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_DOCUMENT, "w") as member:
            member.write(_text(kind, content).encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), (1, 0), False)


def check_document(
    document: Any,
    kind: Kind,
    schema: type[Schema],
    path: str | Path,
    arrays: dict[str, Array] | None = None,
) -> Schema:
    """Bring a file's parsed JSON and `arrays` to the newest version, in place, and check it."""
    if not isinstance(document, dict) or document.get("format") != f"stainsight {kind}":
        raise StainsightError(f"This is not a stainsight {kind} file.")
    if not isinstance(version := document.get("version"), int) or version < 1:
        raise StainsightError(f"The {kind} file is damaged: it has no version.")
    if version > _newest(kind):
        raise NewerVersionError(
            f"The {kind} file has version {version}, newer than this release's {_newest(kind)}. "
            "Upgrade napari-stainsight."
        )
    try:
        for migrate in MIGRATIONS[kind][version - 1 :]:
            migrate(Stored(document, {} if arrays is None else arrays, Path(path)))
        return schema.model_validate(document)
    except ValidationError as error:
        raise StainsightError(f"The {kind} file is damaged: {describe(error)}") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise StainsightError(f"The {kind} file is damaged ({error!r}).") from error


def read_archive(
    path: str | Path, kind: Kind, schema: type[Schema]
) -> tuple[Schema, dict[str, Array]]:
    """Read the JSON, checked against `schema`, and the arrays by name."""
    data = read_bytes(path, MAX_ARCHIVE_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise StainsightError(f"It unpacks to over {MAX_ARCHIVE_BYTES >> 20} MB.")
            document = parse_json(archive.read(_DOCUMENT))
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            arrays = {name[:-4]: _array(archive.read(name)) for name in names}
    except StainsightError:
        raise
    except Exception as error:  # zipfile, zlib and numpy each have errors of their own
        raise StainsightError(f"This is not a {kind} file, or it is damaged ({error}).") from error
    return check_document(document, kind, schema, path, arrays), arrays


def model_named_in(path: Path) -> str | None:
    """The digest of the model that a work file keeps apart, without reading its arrays."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(_DOCUMENT)).get("model_digest")


def _newest(kind: Kind) -> int:
    return len(MIGRATIONS[kind]) + 1


def _text(kind: Kind, content: BaseModel) -> str:
    heading = {"format": f"stainsight {kind}", "version": _newest(kind), "software": software()}
    return json.dumps(heading | content.model_dump(mode="json"), indent=1)


def _array(data: bytes) -> Array:
    """Unlike `np.load`, this never allocates more than the file holds, whatever it declares."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "buif" or fortran:
        raise ValueError("an array holds something other than plain numbers")
    return np.frombuffer(data, dtype, math.prod(shape), stream.tell()).reshape(shape)
