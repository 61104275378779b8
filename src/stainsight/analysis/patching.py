"""A result for part of an image, laid over an earlier one."""

from dataclasses import replace
from typing import Any

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.grid import resample_labels


def patched(part: Found, earlier: Found) -> Found | None:
    """`part`'s maps and score where it searched, and `earlier`'s elsewhere, with `part`'s classes.

    It is None if the two were made at different resolutions.
    """
    if part.searched is None:
        return part
    if (part.grid, part.maps.grid) != (earlier.grid, earlier.maps.grid):
        return None
    inside = resample_labels(part.searched, part.maps.grid.shape)

    def joined(new: Any, old: Any) -> Any:
        alike = isinstance(new, np.ndarray) and np.shape(old) == new.shape
        covers = alike and new is not old and new.shape[-2:] == inside.shape
        return np.where(inside, new, old) if covers else new

    def fields(new: Any, old: Any) -> dict[str, Any]:
        return {name: joined(own, getattr(old, name)) for name, own in vars(new).items()}

    maps = fields(part.maps, earlier.maps)
    if (structures := part.maps.structures) is not earlier.maps.structures:
        fresh = np.where(structures, structures + earlier.maps.structures.max(), 0)
        maps["structures"] = joined(fresh, earlier.maps.structures)
    return replace(
        part,
        maps=replace(part.maps, **maps),
        verdict=replace(part.verdict, **fields(part.verdict, earlier.verdict)),
        stain_planes=tuple(map(joined, part.stain_planes, earlier.stain_planes)),
        searched=None if earlier.searched is None else part.searched | earlier.searched,
    )
