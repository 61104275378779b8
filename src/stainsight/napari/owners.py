"""Which image each mask or drawing belongs to, so that no image is scored by another's truth."""

import re
import weakref
from collections.abc import Sequence
from pathlib import Path

from napari.layers import Image, Labels, Layer, Shapes

from stainsight.cohorts.inputs import shared_name
from stainsight.napari.channels import split_images
from stainsight.napari.result_layers import source_of
from stainsight.napari.source import Source, own_metadata, tissue_images


class Owners:
    """A layer belongs to the image whose name it bears, or else to the one in use when it came.

    It stays that image's after the image is closed.
    """

    def __init__(self) -> None:
        self._owners: weakref.WeakKeyDictionary[Layer, _Owner] = weakref.WeakKeyDictionary()

    def note(self, layers: Sequence[Layer], current: Source | None) -> None:
        """Settle whom new layers belong to. With no `current` image, it is the one below them."""
        images = tissue_images([layer for layer in layers if "role" not in own_metadata(layer)])
        masks, below = _masks(layers), current or (Source(images[0]) if images else None)
        for layer in layers:
            if layer in images:
                below = current or Source(layer)
            elif layer in masks:
                named = [image for image in images if _name(image) == _name(layer)]
                known = self._owners.get(layer)
                if named and not (known and known.by_name):
                    same = below is not None and below.layer in named
                    source = below if below is not None and same else Source(named[-1])
                    self._owners[layer] = _Owner(source, layer, by_name=True)
                elif known is None and below is not None:
                    self._owners[layer] = _Owner(below, layer, by_name=False)

    def truth_for(self, layers: Sequence[Layer], source: Source) -> list[Layer]:
        """List the layers that are likely to be an image's truth, the likeliest first."""
        owners = self._owners
        owned = [
            layer
            for layer in reversed(_masks(layers))
            if layer not in source.layers and (layer not in owners or owners[layer].is_of(source))
        ]
        return sorted(owned, key=lambda layer: not (layer in owners and owners[layer].by_name))

    def choices(self, layers: Sequence[Layer], source: Source) -> list[tuple[str, Layer]]:
        """Name all that the user could mean: those, then copies of RoIs, then other images'."""
        likely = self.truth_for(layers, source)
        # A duplicate, or the layer of the plain Find RoIs, mirrors no case.
        copies = [layer for layer in _rois(layers) if getattr(layer, "case", None) is None]
        others = [layer for layer in _masks(layers) if layer not in (*likely, *source.layers)]
        others += [layer for layer in copies if source_of(layer) not in (None, source)]
        named = [(layer.name, layer) for layer in (*likely, *copies) if layer not in others]
        return named + [(f"{layer.name} (another image's)", layer) for layer in others]


def outline_layers(layers: Sequence[Layer], *, rois_first: bool) -> list[Layer]:
    """List the masks, shapes and RoIs, each kind from the top down."""
    masks, rois = _masks(layers)[::-1], _rois(layers)[::-1]
    return [*rois, *masks] if rois_first else [*masks, *rois]


class _Owner:
    def __init__(self, source: Source, mask: Layer, *, by_name: bool) -> None:
        self._image, self.by_name = weakref.ref(source.layer), by_name
        # A flat mask says nothing of a stack's other planes.
        self._plane = source.plane if mask.ndim == 2 else ()

    def is_of(self, source: Source) -> bool:
        return self._image() is source.layer and self._plane in ((), source.plane)


def _masks(layers: Sequence[Layer]) -> list[Layer]:
    """Other people's layers that could be ground truth."""
    theirs = [layer for layer in layers if "role" not in own_metadata(layer)]
    tissue = {*tissue_images(theirs), *split_images(theirs)}
    kinds = Labels | Shapes | Image
    return [layer for layer in theirs if isinstance(layer, kinds) and layer not in tissue]


def _rois(layers: Sequence[Layer]) -> list[Layer]:
    return [layer for layer in layers if own_metadata(layer).get("role") == "RoIs"]


def _name(layer: Layer) -> str:
    """napari adds " [1]" to a name that is taken."""
    return shared_name(Path(re.sub(r" \[\d+\]$", "", layer.name) + ".png"))
