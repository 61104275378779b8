"""Writing TIFF: single planes, and tiled pyramidal OME-TIFF."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tifffile

from stainsight.core.arrays import Array
from stainsight.core.image import LazyImage
from stainsight.core.threads import map_threads
from stainsight.io.atomic import writing
from stainsight.io.versioned import software

_TILE = 512
_DEFLATE: dict[str, object] = {"compression": "zlib", "compressionargs": {"level": 1}}


def write_tiff(
    path: str | Path,
    image: Array,
    mpp: float | None,
    record: Mapping[str, object],
    *,
    overwrite: bool,
) -> None:
    """Write one plane or RGB image, with its scale and what made it."""
    # Floating-point concentrations hardly compress.
    options = {} if image.dtype.kind == "f" else _DEFLATE
    with writing(path, overwrite=overwrite) as draft:
        tifffile.imwrite(
            draft,
            image,
            photometric="rgb" if image.ndim == 3 else "minisblack",
            metadata={"stainsight": dict(record)},
            software=software(),
            **_resolution(mpp),
            **options,
        )


def write_pyramid(
    path: str | Path,
    levels: Sequence[Array | LazyImage],
    name: str,
    mpp: float | None,
    record: Mapping[str, object],
    *,
    overwrite: bool,
) -> None:
    """Write lazy levels as OME-TIFF, a row of tiles at a time."""
    description = json.dumps(record)
    identity = str(uuid.uuid5(uuid.NAMESPACE_OID, name + description))  # a rerun gives equal bytes
    metadata: dict[str, object] = {"Name": name, "Description": description, "UUID": identity}
    if mpp:
        metadata |= {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
    with (
        writing(path, overwrite=overwrite) as draft,
        tifffile.TiffWriter(draft, bigtiff=True, ome=True) as tiff,
    ):
        for index, level in enumerate(levels):
            first = {"subifds": len(levels) - 1, "metadata": metadata}
            tiff.write(
                _tiles(level),
                shape=level.shape,
                dtype=level.dtype,
                tile=(_TILE, _TILE),
                photometric="rgb" if level.ndim == 3 else "minisblack",
                software=software(),
                buffersize=2**26,
                **({"subfiletype": 1} if index else first),
                **_resolution(mpp and mpp * levels[0].shape[1] / level.shape[1]),
                **_DEFLATE,
            )


def _tiles(level: Array | LazyImage) -> Iterator[Array]:
    for top in range(0, level.shape[0], _TILE):
        row = slice(top, top + _TILE)
        boxes = [(row, slice(left, left + _TILE)) for left in range(0, level.shape[1], _TILE)]
        yield from map_threads(lambda box: np.ascontiguousarray(level[box]), boxes)


def _resolution(mpp: float | None) -> dict[str, object]:
    return {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "CENTIMETER"} if mpp else {}
