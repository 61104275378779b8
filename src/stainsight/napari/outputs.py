"""The layers that show one image's results: made once, then updated in place."""

from collections.abc import Callable

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer

from stainsight.core.grid import Grid
from stainsight.core.image import LazyImage
from stainsight.napari import METADATA
from stainsight.napari.canvas import insert_unselected
from stainsight.napari.source import TRANSFORMS, Source, own_metadata
from stainsight.napari.views import Picture

# These stay above the maps, and in view whichever map is shown.
ON_TOP = ("RoIs", "hints", "sweep", "measures")


def set_visible(layer: Layer, visible: bool) -> None:
    """Setting the value that a layer has would make napari redraw it, and put its tool down."""
    if layer.visible != visible:
        layer.visible = visible


class Outputs:
    """Layers by role. They are known by identity, so the user may rename them."""

    def __init__(self, source: Source, viewer: Callable[[], Viewer]) -> None:
        self._source, self._viewer = source, viewer
        self.layers: dict[str, Layer] = {}
        self.origins: dict[str, tuple[object, ...]] = {}
        self._hidden: set[str] = set()
        for name in TRANSFORMS:
            getattr(source.layer.events, name).connect(self._follow_source)

    def put(self, role: str, picture: Picture) -> None:
        """Show a picture in its role's layer, adding a hidden one if there is none."""
        data, depth = picture.data, len(self._source.plane)
        if depth and isinstance(data, list):
            *finer, overview = data
            data = [level[(None,) * depth] for level in (*map(LazyImage.to_dask, finer), overview)]
        elif depth:
            data = data[(None,) * depth]
        if (layer := self.layers.get(role)) is None:
            layer = self.add(
                role,
                picture.grid,
                lambda **place: picture.kind(data, visible=False, **picture.style, **place),
            )
            if isinstance(layer, Labels):
                layer.editable = False
        else:
            layer.data = data
            self.place(role, picture.grid)
            if role in ("hematoxylin", "eosin", "DAB"):  # their colours follow the vectors
                layer.colormap = picture.style["colormap"]
                layer.contrast_limits = picture.style["contrast_limits"]
        self.origins[role] = picture.origin

    def add(self, role: str, grid: Grid, make: Callable[..., Layer]) -> Layer:
        """Add the layer that `make` builds from a name, metadata and transforms."""
        viewer = self._viewer()
        layer = make(
            name=f"{self._source.name} {role}",
            metadata={METADATA: {"role": role, "grid": grid}},
            **self._source.placement(grid),
        )
        maps = [output for name, output in self.layers.items() if name not in ON_TOP]
        below = max(viewer.layers.index(lower) for lower in (self._source.layer, *maps))
        self.layers[role] = layer
        insert_unselected(viewer, len(viewer.layers) if role in ON_TOP else below + 1, layer)
        return layer

    def place(self, role: str, grid: Grid) -> None:
        """Move a layer to another grid."""
        metadata = own_metadata(self.layers[role])
        if metadata["grid"] != grid:
            metadata["grid"] = grid
            self._follow_source()

    def show_only(self, role: str | None) -> None:
        """One map over the tissue, or none."""
        for name, layer in self.layers.items():
            set_visible(layer, name == role or (name in ON_TOP and layer.visible))

    def step_back(self) -> None:
        """Hide every layer while another image is worked on."""
        self._hidden |= {role for role, layer in self.layers.items() if layer.visible}
        for role in self._hidden & set(self.layers):
            self.layers[role].visible = False

    def come_back(self) -> None:
        """Undo `step_back`."""
        for role in self._hidden & set(self.layers):
            set_visible(self.layers[role], True)
        self._hidden = set()

    def select(self, role: str) -> None:
        """Make a layer the one that tools and keys act on."""
        set_visible(self.layers[role], True)
        self._viewer().layers.selection.active = self.layers[role]

    def remove(self, role: str) -> None:
        """Take a layer out of the viewer, if it is there."""
        if (layer := self.layers.get(role)) is not None:
            self._viewer().layers.remove(layer)

    def forget(self, layer: Layer) -> str | None:
        """Note that a layer has left the viewer, and return its role if it was ours."""
        role = next((name for name, output in self.layers.items() if output is layer), None)
        if role is not None:
            del self.layers[role]
            self.origins.pop(role, None)
        return role

    def let_go(self) -> None:
        """Leave the layers in the viewer, and stop looking after them."""
        for name in TRANSFORMS:
            getattr(self._source.layer.events, name).disconnect(self._follow_source)
        self.layers, self.origins = {}, {}

    def _follow_source(self) -> None:
        for role, layer in self.layers.items():
            if role != "sweep":
                for name, value in self._source.placement(own_metadata(layer)["grid"]).items():
                    if name == "affine" or not np.array_equal(getattr(layer, name), value):
                        setattr(layer, name, value)
