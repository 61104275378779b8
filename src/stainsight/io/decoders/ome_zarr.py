"""OME-Zarr: one image, or the numbered images that bioformats2raw writes."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stainsight.core.arrays import MAX_PIXELS, Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import MPP_RANGE
from stainsight.core.image import LazyImage
from stainsight.io.decoders.scale import PixelSize, microns_in, pixel_size
from stainsight.io.decoders.scans import LARGEST_FIELD, Pixels, Scan
from stainsight.io.failures import tile_error

_GROUP_FILES = ("zarr.json", ".zgroup")
_FIRST_AXES = "tczyx"  # before version 0.3, which began to name them
_PRIMARIES = ("FF0000", "00FF00", "0000FF")


def is_zarr(path: Path) -> bool:
    """Whether a folder is a Zarr group, whatever it is called."""
    return any((path / name).is_file() for name in _GROUP_FILES)


def zarr_scans(path: Path) -> list[Scan]:
    """List the images of a store."""
    import zarr  # slow to import

    root = zarr.open_group(zarr.storage.LocalStore(path, read_only=True), mode="r")
    groups: list[Any] = [root]
    if "bioformats2raw.layout" in _metadata(root):
        numbers = sorted(int(entry.name) for entry in path.iterdir() if entry.name.isdecimal())
        groups = [root[str(number)] for number in numbers]
    scans = [_scan(path, group) for group in groups if _metadata(group).get("multiscales")]
    if not scans:
        raise StainsightError("This Zarr group is no OME-Zarr image. Of a plate, give one field.")
    return scans


def _metadata(group: Any) -> dict[str, Any]:
    """Version 0.5 moved it under a key."""
    attributes = dict(group.attrs)
    return attributes.get("ome", attributes)


def _scan(path: Path, group: Any) -> Scan:
    try:
        multiscale = _metadata(group)["multiscales"][0]
        stated = multiscale.get("coordinateSystems", [multiscale])[0].get("axes", _FIRST_AXES)
        axes = [{"name": axis} if isinstance(axis, str) else axis for axis in stated]
        names = ["c" if axis.get("type") == "channel" else axis["name"].lower() for axis in axes]
        arrays = [group[dataset["path"]] for dataset in multiscale["datasets"]]
        sizes = [dict(zip(names, array.shape, strict=True)) for array in arrays]
        shape = sizes[0]["y"], sizes[0]["x"]
        size, channels = _pixel_size(multiscale, names, axes), _channel_order(_metadata(group))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise StainsightError(f"Its OME-Zarr metadata is malformed ({error!r}).") from error
    return Scan(
        shape,
        lambda: Pixels([_level(path, array, names, channels) for array in arrays]),
        size,
        str(multiscale.get("name") or ""),
        is_slide=len(arrays) > 1 or math.prod(shape) > LARGEST_FIELD,
        tiled=True,
        colour=sizes[0].get("c") in (3, 4),
    )


def _pixel_size(multiscale: dict[str, Any], names: list[str], axes: list[Any]) -> PixelSize | None:
    """The first level's scale, times any that all levels share."""
    scales = [
        step["scale"]
        for owner in (multiscale["datasets"][0], multiscale)
        for transformation in owner.get("coordinateTransformations") or ()
        for step in transformation.get("transformations", [transformation])
        if step["type"] == "scale"
    ]
    across, down = (
        math.prod(scale[index] for scale in scales)
        * (microns_in(axes[index].get("unit") or "") or 0)
        for index in map(names.index, "xy")
    )
    return pixel_size(across, down, MPP_RANGE[1]) if scales else None


def _channel_order(metadata: dict[str, Any]) -> list[int] | slice:
    """Where red, green and blue are, if the channels' colours say."""
    channels = (metadata.get("omero") or {}).get("channels", ())
    colours = [str(channel.get("color")).upper() for channel in channels]
    if sorted(colours) != sorted(_PRIMARIES):
        return slice(None)
    return [colours.index(primary) for primary in _PRIMARIES]


def _level(path: Path, array: Any, names: list[str], channels: list[int] | slice) -> LazyImage:
    sizes = dict(zip(names, array.shape, strict=True))
    if any(size != 1 for name, size in sizes.items() if name not in ("y", "x", "c")):
        raise StainsightError(f"It is a stack of shape {array.shape}. Save one plane.")
    if math.prod(array.chunks) > 4 * MAX_PIXELS:
        raise StainsightError(f"Its chunks are over the limit of {MAX_PIXELS:,} pixels.")
    shape = (sizes["y"], sizes["x"], sizes.get("c", 1))
    return LazyImage(shape, np.dtype(array.dtype), partial(_read, path, array, names, channels))


def _read(
    path: Path, array: Any, names: list[str], channels: list[int] | slice, *box: int
) -> Array:
    spans = {"y": slice(*box[:2]), "x": slice(*box[2:]), "c": slice(None)}
    try:
        block = array[tuple(spans.get(name, 0) for name in names)]
    except Exception as error:  # every codec has errors of its own
        raise tile_error(path, box[2], box[0], error) from error
    kept = [name for name in names if name in spans]
    order = [kept.index(name) for name in spans if name in kept]
    return np.atleast_3d(block.transpose(order))[..., channels]
