"""Stain vectors from places that the user picked."""

from collections.abc import Mapping

import numpy as np
import shapely

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, naming
from stainsight.regions.annotations import Annotations
from stainsight.regions.polygons import fill_polygons
from stainsight.stains.density import optical_density
from stainsight.stains.params import StainParams
from stainsight.stains.presets import unit
from stainsight.stains.result import Stains

_LARGEST_PICK = 1024


def pick_vectors(stains: Stains, picks: Mapping[str, Array | Annotations]) -> StainParams:
    """Take stain vectors from places that hold one stain alone.

    Parameters
    ----------
    stains : Stains
        The result of `separate`.
    picks : mapping of str to (H, W) bool array or Annotations
        For a stain's name, such as "eosin", a mask or outlines in full-resolution pixels.

    Returns
    -------
    StainParams
        Each picked stain's vector is the median optical density of its pixels. The other stains
        and the background are fixed as `stains` has them.

    Raises
    ------
    StainsightError
        If there is no such stain, or a pick is empty, of another size, or on glass.
    """
    vectors = dict(zip(stains.names, stains.vectors, strict=True))
    for name, pick in picks.items():
        if name not in vectors:
            raise StainsightError(f"There is no stain {name!r}, only {', '.join(stains.names)}.")
        with naming(name):
            colours = _colours(stains, pick)
            if not len(colours):
                raise StainsightError("No pixel of the image is picked.")
            density = np.maximum(np.median(optical_density(colours, stains.background), 0), 0)
            if np.linalg.norm(density) < 0.05:
                raise StainsightError("The picked pixels are glass. Pick well-stained ones.")
            vectors[name] = unit(density)
    return StainParams(**stains.locked().model_dump() | {"vectors": list(vectors.values())})


def _colours(stains: Stains, pick: Array | Annotations) -> Array:
    if not isinstance(pick, Annotations):
        if np.shape(pick) != stains.source.grid.shape:
            raise StainsightError("The mask of picked pixels must have the image's size.")
        return np.asarray(stains.image)[np.asarray(pick, bool)]
    whole, parts = stains.source.grid, [np.empty((0, 3), np.uint8)]
    for outline in pick.outlines:
        left, top, right, bottom = np.maximum(shapely.bounds(outline.geometry), 0).astype(int)
        box = slice(top, bottom + 1), slice(left, right + 1)
        if 0 in (place := whole.window(*box)).shape:
            continue
        place = place.at_most(_LARGEST_PICK)
        rgb = stains.read(place)
        parts.append(rgb[fill_polygons([outline.geometry], place)])
    return np.concatenate(parts)
