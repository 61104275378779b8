"""Each result that can be a layer: how to get its pixels, and how it should look."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from napari.utils.colormaps import Colormap, CyclicLabelColormap

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.napari.unreadable import striped_where_corrupt
from stainsight.stains.density import render
from stainsight.stains.result import Separated, Stains

ROI_COLOUR, REVIEW_COLOUR, NOT_ROI_COLOUR = "#00f078", "#ffe100", "#0060ff"


@dataclass(frozen=True)
class Result:
    """One run. `found` is None if only stains were asked for."""

    grid: Grid
    stains: Stains
    found: Found | None = None
    target: Stains | None = None  # to normalise to


@dataclass(frozen=True)
class Picture:
    """What a layer is made from. `origin` stays the same object until the pixels change."""

    data: Any
    grid: Grid
    origin: tuple[Any, ...]
    style: dict[str, Any] = field(default_factory=dict)
    kind: Any = Image


def label_colours(*colours: str) -> CyclicLabelColormap:
    """Labels from 1 take these in turn. napari's own first is a brown that vanishes on tissue."""
    return CyclicLabelColormap(colors=["transparent", *colours])


def _heat(colormap: str) -> dict[str, Any]:
    return {"colormap": colormap, "contrast_limits": (0, 1), "opacity": 0.75}


# For each map of `Found`: the working array that it is enlarged from, and its look.
_MAPS: dict[str, tuple[Callable[[Found], Any], Callable[[Found], Array], dict[str, Any]]] = {
    "saliency": (lambda f: f.maps.saliency, lambda f: f.saliency, _heat("inferno")),
    "intensity conspicuity": (
        lambda f: f.maps.conspicuity,
        lambda f: f.conspicuity[0],
        _heat("inferno"),
    ),
    "colour conspicuity": (
        lambda f: f.maps.conspicuity,
        lambda f: f.conspicuity[1],
        _heat("inferno"),
    ),
    "orientation conspicuity": (
        lambda f: f.maps.conspicuity,
        lambda f: f.conspicuity[2],
        _heat("inferno"),
    ),
    "disorder": (lambda f: f.maps.shown_disorder, lambda f: f.disorder, _heat("viridis")),
    "structures": (lambda f: f.maps.structures, lambda f: f.structures, {"opacity": 0.5}),
    "attention": (lambda f: f.maps.attention, lambda f: f.attention, _heat("magma")),
    "score": (lambda f: f.working_score, lambda f: f.score, _heat("magma")),
    "least sure": (lambda f: f.working_score, lambda f: f.uncertainty, _heat("cividis")),
    "distance to target": (
        lambda f: f.maps.distance,
        lambda f: np.asarray(f.distance, np.float32),
        _heat("viridis") | {"contrast_limits": (0, 5)},
    ),
    "first target": (
        lambda f: f.maps.distance,
        lambda f: (np.asarray(f.distance) == 0).view(np.uint8),
        {"opacity": 0.9, "colormap": label_colours(REVIEW_COLOUR)},
    ),
}
MAP_VIEWS = tuple(_MAPS)
SEARCH_VIEWS = ("distance to target", "first target")


def stain_views(names: tuple[str, ...]) -> tuple[str, ...]:
    """The views that need no RoIs."""
    return (*names, *(f"{name} RGB" for name in names), "residual")


def origin(view: str, result: Result) -> tuple[Any, ...] | None:
    """What a view is made from, or None if this result has no such view."""
    if view in _MAPS:
        made_from = result.found and _MAPS[view][0](result.found)
        return None if made_from is None else (made_from,)
    if view == "normalised":
        alike = result.target is not None and result.target.names == result.stains.names
        return (result.stains, result.target) if alike else None
    return (result.stains,) if view in stain_views(result.stains.names) else None


def picture(view: str, result: Result) -> Picture:
    """Make a view's pixels. This may be slow, so it is for a worker."""
    made_from, stains = origin(view, result) or (), result.stains
    if view in _MAPS:
        assert result.found is not None
        _, pixels, style = _MAPS[view]
        data = pixels(result.found)
        if data.dtype.kind == "f":
            return Picture(data, result.grid, made_from, style)
        return Picture(data.copy(), result.grid, made_from, style, Labels)
    make, style = _stain_view(view, result)
    full = result.grid.resized(stains.source.shape)
    levels = striped_where_corrupt(stains.pyramid(make))
    return Picture(levels if len(levels) > 1 else np.asarray(levels[0]), full, made_from, style)


def _stain_view(view: str, result: Result) -> tuple[Callable[[Separated], Array], dict[str, Any]]:
    stains, target = result.stains, result.target
    if view == "residual":
        return (lambda part: part.residual), _heat("inferno") | {"contrast_limits": (0, 0.2)}
    if target is not None and view == "normalised":
        return stains.normalizer(target), {"rgb": True}
    index = stains.names.index(view.removesuffix(" RGB"))
    if view.endswith(" RGB"):
        return (lambda part: part.rgb(index)), {"rgb": True}
    top = 1.25 * float(stains.strengths[index])
    shades = render(np.linspace(0, top, 32, dtype=np.float32)[None], stains.vectors[index][None])
    colormap = Colormap(shades / 255, name=f"{view} #{shades[-1].tobytes().hex()}")
    return (lambda part: part.concentrations[index]), {
        "colormap": colormap,
        "contrast_limits": (0, top),
    }
