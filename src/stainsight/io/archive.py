"""The container of models and saved work: a zip of one JSON document and plain arrays."""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.parameters import describe
from stainsight.io.atomic import read_bytes, writing
from stainsight.io.versioned import parse_json, stamped, unstamped

MAX_ARCHIVE_BYTES = 2**31
_DOCUMENT = "info.json"

Info = TypeVar("Info", bound=BaseModel)


def write_archive(
    path: str | Path,
    kind: str,
    version: int,
    info: BaseModel,
    arrays: dict[str, Array],
    *,
    overwrite: bool,
) -> None:
    """The same content always gives the same bytes."""
    document = json.dumps(stamped(kind, version, info.model_dump(mode="json")), indent=1)
    with (
        writing(path, overwrite=overwrite) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_DOCUMENT, "w") as member:
            member.write(document.encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), (1, 0), False)


def read_archive(
    path: str | Path, kind: str, version: int, schema: type[Info]
) -> tuple[Info, dict[str, Array], int]:
    """The document, checked against `schema`, the arrays by name, and the file's version."""
    data = read_bytes(path, MAX_ARCHIVE_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise StainsightError(f"It unpacks to over {MAX_ARCHIVE_BYTES >> 20} MB.")
            document = parse_json(archive.read(_DOCUMENT))
            info = schema.model_validate(unstamped(document, kind, version))
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            return info, {n[:-4]: _array(archive.read(n)) for n in names}, document["version"]
    except StainsightError:
        raise
    except ValidationError as error:
        raise StainsightError(f"The {kind} file is damaged: {describe(error)}") from error
    except Exception as error:  # zipfile, zlib and numpy each have errors of their own
        raise StainsightError(f"This is not a {kind} file, or it is damaged ({error}).") from error


def _array(data: bytes) -> Array:
    """Unlike `np.load`, this never allocates more than the file holds, whatever it declares."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "buif" or fortran:
        raise ValueError("an array holds something other than plain numbers")
    return np.frombuffer(data, dtype, math.prod(shape), stream.tell()).reshape(shape)
