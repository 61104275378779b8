"""Colour that napari shows as grey planes: along an axis of one layer, or in three layers."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from napari.layers import Image, Layer

_CHANNEL_LABELS = {"c", "ch", "channel", "channels", "s", "samples", "rgb", "color", "colour"}
_OTHER_LABELS = {"t", "time", "z", "depth", "y", "x"}
_RED_GREEN_BLUE = [0, 1, 2]


def channel_axis(layer: Layer) -> int | None:
    """The axis of a grey layer that holds red, green and blue, if that is beyond doubt."""
    if not isinstance(layer, Image) or layer.rgb or layer.ndim < 3:
        return None
    shape, labels = layer.data.shape, [label.lower() for label in layer.axis_labels]
    # napari takes a tiny RGB image for a grey stack too.
    axes = [2, 0] if layer.ndim == 3 else range(layer.ndim - 2)
    named = [axis for axis in axes if labels[axis] in _CHANNEL_LABELS]
    axes = named or [axis for axis in axes if labels[axis] not in _OTHER_LABELS]
    if named or layer.ndim == 3:
        return next((axis for axis in axes if shape[axis] in (3, 4)), None)
    of_three = [axis for axis in axes if shape[axis] == 3]
    return of_three[0] if len(of_three) == 1 else None


def split_images(layers: Iterable[Layer]) -> dict[Layer, tuple[Layer, ...]]:
    """For each layer that is one colour of an image, that image's red, green and blue layers."""
    alike = defaultdict[object, list[Layer]](list)
    for layer in layers:
        if _primary(layer) is not None:
            alike[_shape_and_place(layer)].append(layer)
    return {layer: trio for group in alike.values() for trio in _trios(group) for layer in trio}


def _trios(layers: list[Layer]) -> list[tuple[Layer, ...]]:
    """Several images may lie in one place, so only three left over may be out of order."""
    runs = zip(layers, layers[1:], layers[2:], strict=False)
    trios: list[tuple[Layer, ...]] = [
        run for run in runs if list(map(_primary, run)) == _RED_GREEN_BLUE
    ]
    rest = [layer for layer in layers if not any(layer in trio for trio in trios)]
    by_colour = {_primary(layer): layer for layer in rest}
    if len(rest) == len(by_colour) == 3:
        trios.append(tuple(by_colour[colour] for colour in _RED_GREEN_BLUE))
    return trios


def _primary(layer: Layer) -> int | None:
    """Which of red, green and blue a grey layer is drawn in. Readers name colormaps freely."""
    if not isinstance(layer, Image) or layer.rgb:
        return None
    lit = np.flatnonzero(layer.colormap.colors[:, :3].any(0))
    return int(lit[0]) if len(lit) == 1 else None


def _shape_and_place(layer: Layer) -> object:
    transforms = layer.scale, layer.translate, layer.rotate, layer.shear, layer.affine.affine_matrix
    numbers = [tuple(np.ravel(values)) for values in (layer.level_shapes, *transforms)]
    return layer.multiscale, layer.dtype, *numbers
