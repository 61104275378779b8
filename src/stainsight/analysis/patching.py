"""A result for part of an image, laid over an earlier one."""

from dataclasses import replace
from typing import Any

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.grid import resample_labels


def patched(part: Found, earlier: Found) -> Found | None:
    """Fill in `earlier`'s maps and score where `part` did not search. The classes stay `part`'s.

    It is None if the two were made at different resolutions.
    """
    if part.searched is None:
        return part
    if (part.grid, part.maps.grid) != (earlier.grid, earlier.maps.grid):
        return None
    inside = resample_labels(part.searched, part.maps.grid.shape)

    def join(new: Any, old: Any) -> Any:
        alike = isinstance(new, np.ndarray) and np.shape(old) == new.shape
        covers = alike and new is not old and new.shape[-2:] == inside.shape
        return np.where(inside, new, old) if covers else new

    def join_fields(new: object, old: object) -> dict[str, Any]:
        return {name: join(value, getattr(old, name)) for name, value in vars(new).items()}

    maps = join_fields(part.maps, earlier.maps)
    if (structures := part.maps.structures) is not earlier.maps.structures:
        fresh = np.where(structures, structures + earlier.maps.structures.max(), 0)
        maps["structures"] = join(fresh, earlier.maps.structures)
    return replace(
        part,
        maps=replace(part.maps, **maps),
        verdict=replace(part.verdict, **join_fields(part.verdict, earlier.verdict)),
        stain_planes=tuple(map(join, part.stain_planes, earlier.stain_planes)),
        searched=None if earlier.searched is None else part.searched | earlier.searched,
    )
