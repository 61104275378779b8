"""Which image each mask or drawing belongs to, so that no image is scored by another's truth."""

import re
import weakref
from collections.abc import Sequence
from pathlib import Path

from napari.layers import Image, Labels, Layer, Shapes

from stainsight.cohorts.inputs import shared_name
from stainsight.napari.source import Source, is_tissue, own_metadata


class Owners:
    """A layer belongs to the image whose name it bears, or else to the one in use when it came.

    It stays that image's after the image is closed.
    """

    def __init__(self) -> None:
        self._owners: weakref.WeakKeyDictionary[Layer, _Owner] = weakref.WeakKeyDictionary()

    def note(self, layers: Sequence[Layer], current: Source | None) -> None:
        """Settle whom new layers belong to. With no `current` image, it is the one below them."""
        images = [layer for layer in layers if _is_photograph(layer)]
        below = current or (Source(images[0]) if images else None)
        for layer in layers:
            if layer in images:
                below = current or Source(layer)
            elif _could_be_truth(layer):
                named = [image for image in images if _name(image) == _name(layer)]
                known = self._owners.get(layer)
                if named and not (known and known.by_name):
                    same = below is not None and below.layer in named
                    source = below if below is not None and same else Source(named[-1])
                    self._owners[layer] = _Owner(source, layer, by_name=True)
                elif known is None and below is not None:
                    self._owners[layer] = _Owner(below, layer, by_name=False)

    def layers(self, layers: Sequence[Layer], source: Source) -> tuple[list[Layer], list[Layer]]:
        """List the layers that could be an image's truth, likeliest first, and other images'."""
        mine: list[Layer] = []
        others: list[Layer] = []
        for layer in reversed(layers):
            if _could_be_truth(layer) and layer is not source.layer:
                owner = self._owners.get(layer)
                (mine if owner is None or owner.is_of(source) else others).append(layer)
        mine.sort(key=lambda layer: not (layer in self._owners and self._owners[layer].by_name))
        return mine, others

    def options(
        self, layers: Sequence[Layer], source: Source | None
    ) -> list[tuple[str, Layer | str]]:
        """Fill a chooser: the image's own layers, then "" for none, then other images' layers."""
        mine, others = self.layers(layers, source) if source else ([], [])
        return [
            *((layer.name, layer) for layer in mine),
            ("–", ""),
            *((f"{layer.name} (another image's)", layer) for layer in others),
        ]


class _Owner:
    def __init__(self, source: Source, mask: Layer, *, by_name: bool) -> None:
        self._image, self.by_name = weakref.ref(source.layer), by_name
        # A flat mask says nothing of a stack's other planes.
        self._plane = source.plane if mask.ndim == 2 else ()

    def is_of(self, source: Source) -> bool:
        return self._image() is source.layer and self._plane in ((), source.plane)


def _is_photograph(layer: Layer) -> bool:
    return "role" not in own_metadata(layer) and is_tissue(layer)


def _could_be_truth(layer: Layer) -> bool:
    is_ours = "role" in own_metadata(layer)
    return isinstance(layer, Labels | Shapes | Image) and not is_ours and not is_tissue(layer)


def _name(layer: Layer) -> str:
    """napari adds " [1]" to a name that is taken."""
    return shared_name(Path(re.sub(r" \[\d+\]$", "", layer.name) + ".png"))
