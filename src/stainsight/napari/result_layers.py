"""The layers that show one image's results: made once, then updated in place."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer
from napari.utils.events import Event
from psygnal import Signal

from stainsight.core.grid import Grid
from stainsight.core.image import LazyImage
from stainsight.napari import METADATA
from stainsight.napari._compat import draw_as_outlines, take_gl_context
from stainsight.napari.source import TRANSFORMS, Source, own_metadata, with_leading_axes
from stainsight.napari.views import Picture

# These stay above the maps, and in view whichever map is shown.
_ON_TOP = ("RoIs", "hints", "sweep", "measures")
_FILLS = {"RoIs": 0.12, "sweep": 0.12, "hints": 0.25, "tissue": 0.3}
_SOURCES: "weakref.WeakKeyDictionary[Layer, Source]" = weakref.WeakKeyDictionary()


def source_of(layer: Layer) -> Source | None:
    """The image that a result of ours was made from. A duplicate of the result has none."""
    return _SOURCES.get(layer)


def results_on(viewer: Viewer, image: Layer) -> list[Layer]:
    """List the layers that any of our widgets has laid on an image."""
    return [
        layer for layer in viewer.layers if layer in _SOURCES and _SOURCES[layer].layer is image
    ]


def set_visible(layer: Layer, visible: bool) -> None:
    """Setting the value that a layer has would make napari redraw it, and put its tool down."""
    if layer.visible != visible:
        layer.visible = visible


class ResultLayers:
    """Layers by role. They are known by identity, so the user may rename them."""

    removed = Signal(str, object)  # a role, and its layer

    def __init__(self, source: Source, viewer: Viewer) -> None:
        self.source, self._viewer = source, viewer
        self.layers: dict[str, Layer] = {}
        self.origins: dict[str, tuple[object, ...]] = {}
        for name in TRANSFORMS:
            getattr(source.layer.events, name).connect(self._follow_source)
        viewer.layers.events.inserted.connect(self._after_insertion)
        viewer.layers.events.removing.connect(self._before_removal)
        viewer.layers.events.removed.connect(self._after_removal)

    def put(self, role: str, picture: Picture) -> Layer:
        """Show a picture in its role's layer, adding a hidden one if there is none."""
        if picture.sliders:  # their number may have changed
            self.remove(role)
        data = _in_its_plane(picture, len(self.source.plane))

        def make(**place: object) -> Layer:
            if picture.sliders:
                place = with_leading_axes(place, picture.sliders)
            return picture.kind(data, visible=False, **picture.style, **place)

        if (layer := self.layers.get(role)) is None:
            layer = self.add(role, picture.grid, make)
            if isinstance(layer, Labels):
                layer.editable = role == "RoIs"
            elif not layer.rgb:
                layer.colorbar.visible = True
        else:
            layer.data = data
            self.place(role, picture.grid)
            for name in picture.renewed_style:
                setattr(layer, name, picture.style[name])
        self.origins[role] = picture.origin
        return layer

    def add(self, role: str, grid: Grid, make: Callable[..., Layer]) -> Layer:
        """Add the layer that `make` builds from a name, metadata and transforms."""
        layers = self._viewer.layers
        layer = make(
            name=f"{self.source.name} {role}",
            metadata={METADATA: {"role": role, "grid": grid}},
            **self.source.placement(grid),
        )
        results = results_on(self._viewer, self.source.layer)
        maps = [other for other in results if own_metadata(other)["role"] not in _ON_TOP]
        below = max(layers.index(lower) for lower in (*self.source.layers, *maps))
        self.adopt(role, layer)
        with self._keeping_the_view():
            layers.insert(len(layers) if role in _ON_TOP else below + 1, layer)
        if role in _FILLS:
            draw_as_outlines(self._viewer, layer, _FILLS[role])
        return layer

    def adopt(self, role: str, layer: Layer) -> None:
        """Look after a layer that is, or will be, in the viewer."""
        self.layers[role], _SOURCES[layer] = layer, self.source

    def place(self, role: str, grid: Grid) -> None:
        """Move a layer to another grid."""
        metadata = own_metadata(self.layers[role])
        if metadata["grid"] != grid:
            metadata["grid"] = grid
            self._follow_source()

    def show_only(self, role: str | None) -> None:
        """Lay one map over the tissue, or none. Those of other widgets give way too."""
        for layer in results_on(self._viewer, self.source.layer):
            if source_of(layer) == self.source and own_metadata(layer)["role"] not in _ON_TOP:
                set_visible(layer, layer is self.layers.get(role or ""))

    def select(self, role: str) -> None:
        """Make a layer the one that tools and keys act on."""
        set_visible(self.layers[role], True)
        self._viewer.layers.selection.active = self.layers[role]

    def remove(self, role: str) -> None:
        """Take a layer out of the viewer, if it is there."""
        if (layer := self.layers.get(role)) is not None:
            with self._keeping_the_view():
                self._viewer.layers.remove(layer)

    def leave(self, role: str) -> None:
        """Leave a layer in the viewer as it is. The next picture of its role gets a new one."""
        self.layers.pop(role, None)
        self.origins.pop(role, None)

    def close(self) -> None:
        """Leave every layer, and stop following the image."""
        for name in TRANSFORMS:
            getattr(self.source.layer.events, name).disconnect(self._follow_source)
        self._viewer.layers.events.inserted.disconnect(self._after_insertion)
        self._viewer.layers.events.removing.disconnect(self._before_removal)
        self._viewer.layers.events.removed.disconnect(self._after_removal)
        self.layers, self.origins = {}, {}

    @contextmanager
    def _keeping_the_view(self) -> Iterator[None]:
        """napari selects a new layer, and zooms out when the number of sliders changes."""
        layers, camera = self._viewer.layers, self._viewer.scene.camera
        active, centre, zoom = layers.selection.active, camera.center, camera.zoom
        yield
        if active is not None and active in layers:
            layers.selection.active = active
        camera.center, camera.zoom = centre, zoom

    def _after_insertion(self, event: Event) -> None:
        """A new stack shares a sweep's sliders, and would not be seen if they lay past its end."""
        layer, dims = event.value, self._viewer.dims
        if "sweep" in self.layers and layer.ndim > 2 and "role" not in own_metadata(layer):
            dims.set_point(range(dims.ndim - layer.ndim, dims.ndim - 2), layer.extent.world[0, :-2])

    def _before_removal(self) -> None:
        take_gl_context(self._viewer)

    def _after_removal(self, event: Event) -> None:
        for role in [role for role, layer in self.layers.items() if layer is event.value]:
            self.leave(role)
            self.removed.emit(role, event.value)

    def _follow_source(self) -> None:
        for role, layer in self.layers.items():
            if role != "sweep":
                for name, value in self.source.placement(own_metadata(layer)["grid"]).items():
                    if name == "affine" or not np.array_equal(getattr(layer, name), value):
                        setattr(layer, name, value)


def _in_its_plane(picture: Picture, depth: int) -> object:
    """The data, with the unit axes that place it in a stack."""
    data, axes = picture.data, (*[slice(None)] * len(picture.sliders), *[None] * depth)
    if depth and isinstance(data, list):
        *finer, overview = data
        return [level[axes] for level in (*map(LazyImage.to_dask, finer), overview)]
    return data[axes] if depth else data
