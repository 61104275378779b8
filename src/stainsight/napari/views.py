"""Each result that can be a layer: how to get its pixels, and how it should look."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import Colormap

from stainsight.analysis.found import Found
from stainsight.analysis.settings import RoiParams, label
from stainsight.attention.nuclei import DISORDER_PARTS
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.evaluation.colours import HIT, OUTCOME_COLOURS
from stainsight.napari.looks import label_colours
from stainsight.napari.unreadable import striped_where_corrupt
from stainsight.recognition.model import Model
from stainsight.recognition.network import TISSUE_CLASSES
from stainsight.regions.classes import ONE_CLASS, Legend, as_classes
from stainsight.stains.density import render
from stainsight.stains.result import Separated, Stains
from stainsight.workflows.sweeps import Sweep


@dataclass(frozen=True)
class Result:
    """What views are made from. `found` is None if only stains were asked for."""

    stains: Stains
    found: Found | None = None
    target: Stains | None = None  # to normalise to


@dataclass(frozen=True)
class Picture:
    """What a layer is made from. `origin` holds the same objects until the pixels change."""

    data: Any
    grid: Grid
    origin: tuple[object, ...]
    style: dict[str, object] = field(default_factory=dict)
    kind: type[Layer] = Image
    renewed_style: tuple[str, ...] = ()  # the rest is the user's to change
    sliders: tuple[str, ...] = ()  # the titles of axes before the rows, as a sweep has


@dataclass(frozen=True)
class _Map:
    """A map is shown at its working resolution, which the graphics card enlarges."""

    origin: Callable[[Found], Array | None]
    style: dict[str, object]
    pixels: Callable[[Found], Array] | None = None  # if they are not the origin itself
    kind: type[Layer] = Image


def _heat(colormap: str, top: float = 1) -> dict[str, object]:
    style = {"colormap": colormap, "contrast_limits": (0, top)}
    return style | {"opacity": 0.65, "interpolation2d": "linear"}


def _conspicuity(channel: int) -> _Map:
    return _Map(
        lambda f: f.maps.conspicuity, _heat("inferno"), lambda f: f.maps.conspicuity[channel]
    )


def _disorder_part(index: int) -> _Map:
    def pixels(found: Found) -> Array:
        assert found.maps.disorder_parts is not None
        return found.maps.disorder_parts[index] / np.float32(255)

    return _Map(lambda f: f.maps.disorder_parts, _heat("viridis"), pixels)


# The network's last class is glass, which no region is made of.
TISSUE_LEGEND = as_classes(name for name in TISSUE_CLASSES if name != "glass")
_TUMOUR_MAPS = {
    **{f"disorder: {name}": _disorder_part(index) for index, name in enumerate(DISORDER_PARTS)},
    "tissue classes": _Map(
        lambda f: f.maps.tissue_classes,
        {
            "opacity": 0.55,
            "colormap": label_colours(*(tissue.colour for tissue in TISSUE_LEGEND), "transparent"),
            "features": {"class": ["", *TISSUE_CLASSES]},
        },
        kind=Labels,
    ),
}
_MAPS = {
    "saliency": _Map(lambda f: f.maps.saliency, _heat("inferno")),
    "intensity conspicuity": _conspicuity(0),
    "colour conspicuity": _conspicuity(1),
    "orientation conspicuity": _conspicuity(2),
    "disorder": _Map(lambda f: f.maps.shown_disorder, _heat("viridis")),
    **_TUMOUR_MAPS,
    "structures": _Map(lambda f: f.maps.structures, {"opacity": 0.5}, kind=Labels),
    "attention": _Map(lambda f: f.maps.attention, _heat("magma")),
    "score": _Map(lambda f: f.working_score, _heat("magma")),
    "least sure": _Map(
        lambda f: f.working_score, _heat("cividis"), lambda f: f.working_uncertainty
    ),
    "distance to target": _Map(lambda f: f.maps.distance, _heat("viridis", 5)),
    "first target": _Map(
        lambda f: f.maps.distance,
        {"opacity": 0.9, "colormap": label_colours(ONE_CLASS[0].colour)},
        lambda f: (f.maps.structures == (f.first_target or -1)).view(np.uint8),
        Labels,
    ),
}
MAP_VIEWS = tuple(_MAPS)
_SEARCH_VIEWS = ("distance to target", "first target")
# By a word of the view's name; the first that fits counts.
_CAPTIONS = {
    "RGB": "The image as it would look with this stain alone.",
    "hematoxylin": "Hematoxylin, which stains nuclei, in optical density.",
    "eosin": "Eosin, which stains cytoplasm and collagen, in optical density.",
    "DAB": "The amount of DAB, in optical density.",
    "residual": "The colour that the stains do not explain, as of blood or ink.",
    "light": "The lamp's light, as it was estimated. The image is divided by it.",
    "saliency": "How much each place stands out from its surroundings, from 0 to 1.",
    "conspicuity": "One of the three contrasts that saliency is made of, from 0 to 1.",
    "disorder: ": "One of the five parts that disorder is made of, from 0 to 1.",
    "disorder": "How crowded, varied and unaligned the nuclei are, from 0 to 1.",
    "tissue classes": "The kinds of tissue, as the built-in network sees them.",
    "tissue": "What counts as tissue is grey.",
    "structures": "Patches of like staining.",
    "attention": "High where the tissue is dark, salient and disordered.",
    "score": "How much each place looks like RoI. The threshold cuts it.",
    "least sure": "Where the class is most in doubt. A hint helps most there.",
    "target": "The first structure that was recognised, or how unlike it each is.",
}
_LIGHT_PIXELS = 512  # along the longer side; the light changes slowly


def title(view: str) -> str:
    """Name a view for a list or a button."""
    return view[0].upper() + view[1:]


def caption(view: str | None) -> str:
    """Say in a sentence how to read a view."""
    key = next((key for key in _CAPTIONS if view and key in view), "")
    return _CAPTIONS.get(key, "See the stains apart, and the maps that the RoIs come from.")


def map_views(params: RoiParams, model: Model | None) -> list[str]:
    """The maps that a run with these settings makes."""
    absent = [] if model is not None and model.method == "textons" else list(_SEARCH_VIEWS)
    absent += [] if params.prior == "tumour" else _TUMOUR_MAPS
    return [view for view in _MAPS if view not in absent]


def stain_views(names: tuple[str, ...]) -> tuple[str, ...]:
    """The views that need no RoIs."""
    return (*names, *(f"{name} RGB" for name in names), "residual", "light")


def origin(view: str, result: Result) -> tuple[Any, ...] | None:
    """What a view is made from, or None if this result has no such view."""
    if view in _MAPS:
        made_from = _MAPS[view].origin(result.found) if result.found else None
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
        recipe = _MAPS[view]
        data = recipe.pixels(result.found) if recipe.pixels else made_from[0]
        data = data.copy() if recipe.kind is Labels else np.asarray(data, np.float32)
        return Picture(
            data, result.found.maps.grid.resized(data.shape), made_from, recipe.style, recipe.kind
        )
    if view == "light":
        grid = stains.source.grid.at_most(_LIGHT_PIXELS)
        style = {"rgb": True, "interpolation2d": "linear"}
        return Picture(stains.light.picture(grid), grid, made_from, style)
    make, style = _stain_view(view, result)
    # The finer levels are separated only where they are looked at.
    *finer, overview = striped_where_corrupt(stains.pyramid(make))
    data = [*finer, np.asarray(overview)] if finer else np.asarray(overview)
    renewed = ("colormap", "contrast_limits") if view in stains.names else ()
    return Picture(data, stains.source.grid, made_from, style, renewed_style=renewed)


def pictures(wanted: Iterable[str], result: Result) -> dict[str, Picture]:
    """Make several views."""
    return {view: picture(view, result) for view in wanted}


def rois_picture(found: Found) -> Picture:
    """Numbered regions to paint on, each in its class's colour."""
    labels = np.array(found.labels)
    numbers = np.ones(max(int(labels.max()), 1) if found.legend[1:] else 1, np.uint8)
    if found.legend[1:]:
        numbers[labels[labels > 0] - 1] = np.asarray(found.class_map)[labels > 0]
    colours = label_colours(
        *np.array([entry.colour for entry in found.legend])[numbers - 1].tolist()
    )
    return Picture(
        labels, found.grid, (), {"opacity": 1, "colormap": colours}, Labels, ("colormap",)
    )


def comparison_picture(outcomes: Array, grid: Grid) -> Picture:
    """Hits, false alarms and misses."""
    colours = label_colours(*OUTCOME_COLOURS.values())
    colours.colors[HIT, 3] = 0.3  # the errors are what needs looking at
    return Picture(outcomes, grid, (), {"opacity": 0.6, "colormap": colours}, Labels)


def sweep_picture(result: Sweep, legend: Legend) -> Picture:
    """The RoIs at every point of a sweep, under a slider for each setting."""
    assert result.grid is not None
    style = {"opacity": 1, "colormap": label_colours(*(entry.colour for entry in legend))}
    return Picture(
        result.masks, result.grid, (), style, Labels, sliders=tuple(map(label, result.vary))
    )


def _stain_view(
    view: str, result: Result
) -> tuple[Callable[[Separated], Array], dict[str, object]]:
    stains, target = result.stains, result.target
    if view == "residual":
        return (lambda part: part.residual), _heat("inferno", 0.2)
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
