"""What the pixels of a mask say: numbers or colours, and classes or one id an object."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array, as_mask, to_rgb
from stainsight.core.errors import StainsightError

_GREY = 0x010101
# The edge of an image cuts some objects in two, so not every id need be in one piece.
_WHOLE_OBJECTS = 0.75
# Classes tile the tissue, while objects lie in a background and touch only here and there.
_SHARED_BORDER = 0.3
# Beyond this many values, ids in one piece each are objects however much they touch.
_MANY_OBJECTS = 32


def mask_values(pixels: ArrayLike) -> tuple[Array, bool]:
    """Make one number a pixel, and say whether those are packed colours. Transparent is 0."""
    pixels = np.asarray(pixels)
    if pixels.ndim == 3 and 0 < pixels.shape[2] <= 4:
        if pixels.shape[2] in (2, 4):
            pixels = pixels[..., :-1] * (pixels[..., -1:] > 0)
        if (pixels != pixels[..., :1]).any():
            red, green, blue = np.moveaxis(to_rgb(pixels), -1, 0).astype(np.uint32)
            return red << 16 | green << 8 | blue, True
        pixels = pixels[..., 0]
    return as_mask(pixels, "mask"), False


def key_value(key: object, coloured: bool) -> float:
    """Parse the pixel value that a number or `#rrggbb` names. A grey may be written either way."""
    text = str(int(key) if isinstance(key, bool | np.bool_) else key).strip()
    try:
        if not text.startswith("#"):
            number = float(text) * (_GREY if coloured else 1)
            # Compared with a float, a whole mask would be converted first.
            return int(number) if number.is_integer() else number
        colour = int(text[1:], 16)
    except ValueError:
        raise StainsightError(
            f"A mask's classes are numbers or #rrggbb colours, not {key!r}."
        ) from None
    return colour if coloured else colour / _GREY


def value_key(value: float, coloured: bool) -> str:
    """Write a pixel value as a user would."""
    return f"#{int(value):06x}" if coloured else f"{value:.17g}"


def distinct_values(values: Array) -> Array:
    """List the values, sorted. Each starts a run, and there are far fewer runs than pixels."""
    starts = values[:, 1:][values[:, 1:] != values[:, :-1]]
    return np.unique(np.concatenate([values[:, 0], starts]))


def numbers_objects(values: Array) -> bool:
    """Tell whether a mask of several non-zero values gives each object an id, not a class."""
    count = np.count_nonzero(distinct_values(values))
    shared, with_background = _borders(values)
    if count < 2 or not (with_background or count > _MANY_OBJECTS):
        return False
    if not shared and cv2.connectedComponents((values != 0).view(np.uint8))[0] - 1 <= count:
        return True
    if count == 2 or (
        count <= _MANY_OBJECTS and shared > _SHARED_BORDER * (shared + with_background)
    ):
        return False
    return bool(np.mean(_pieces(values) == 1) >= _WHOLE_OBJECTS)


def _borders(values: Array) -> tuple[int, int]:
    """The length of border between two non-zero values, and between one and 0."""
    shared = total = 0
    for first, second in ((values[1:], values[:-1]), (values[:, 1:], values[:, :-1])):
        differ = first != second
        shared += int(np.count_nonzero(np.logical_and(first[differ], second[differ])))
        total += int(np.count_nonzero(differ))
    return shared, total - shared


def _pieces(values: Array) -> Array:
    """In how many pieces each non-zero value lies."""
    from skimage.measure import label  # slow to import

    whole = values.astype(np.int64) if values.dtype.kind == "f" else values
    parts, count = label(whole, return_num=True)
    value_of_part = np.zeros(count + 1, whole.dtype)
    value_of_part[parts] = whole
    return np.unique(value_of_part[1:], return_counts=True)[1] if count else np.zeros(1, int)
