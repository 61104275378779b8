"""Array types, and the checks that turn what users pass into the arrays that stages take."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stainsight.core.errors import StainsightError

Array: TypeAlias = NDArray[Any]

MAX_PIXELS = 2**28
MAX_CLASSES = 32
_ROWS_AT_ONCE = 256
_LEVEL_SAMPLE = 2**18
_HOT_SHARE = 0.005  # more than any usable sensor has, and enough for a scale bar too
_FLOAT_SLACK = 1.25  # interpolation leaves floats a little over their range
_DIMMEST_8_BIT = 16  # floats that stay below this are ratios to some white, not grey levels


def read_only(array: Array) -> Array:
    """Lock an array that a cache or a frozen result holds."""
    array.flags.writeable = False
    return array


def check_size(height: int, width: int) -> None:
    """Refuse an empty or oversized image before anything is allocated for it."""
    if height * width == 0:
        raise StainsightError(f"The image is empty ({width} × {height} pixels).")
    if height * width > MAX_PIXELS:
        raise StainsightError(
            f"The image is too large: {width} × {height} pixels, and the limit is "
            f"{MAX_PIXELS:,}. Open it as a slide, or crop it."
        )


def as_rgb(image: ArrayLike) -> Array:
    """Return a read-only view of `to_rgb`, refusing a grey picture that is stored as RGB."""
    rgb = to_rgb(image)
    step = 1 + int((rgb.size / 3000) ** 0.5)
    red, green, blue = rgb[::step, ::step].T
    # A blank field is grey too, but has few shades.
    if np.array_equal(red, green) and np.array_equal(green, blue) and len(np.unique(red)) > 48:
        raise StainsightError("The image is grey. Stains are told apart by colour.")
    return read_only(rgb.view())


def to_rgb(image: ArrayLike, white: float | None = None) -> Array:
    """Return any colour image as C-ordered (H, W, 3) uint8, copying only if need be.

    Takes RGB or RGBA, interleaved or planar, eager or lazy, of any bit depth. Transparent pixels
    become glass. `white` fixes the top of the range, for the tiles of one slide.
    """
    if not hasattr(image, "shape"):
        image = np.asarray(image)
    planar = _check_layout(tuple(image.shape))
    pixels = np.asarray(image)
    if planar:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.dtype.kind not in "uif":
        raise StainsightError(f"The image holds {pixels.dtype} values; it needs numbers.")
    rgb = _to_uint8(pixels[..., :3], white)
    if pixels.shape[-1] == 4:
        rgb = _over_glass(rgb, _to_uint8(pixels[..., 3], None))
    return np.ascontiguousarray(rgb)


def as_mask(values: ArrayLike, what: str) -> Array:
    """Return one plane of finite numbers, and refuse anything else."""
    mask = np.asarray(values)
    if mask.ndim != 2 or mask.dtype.kind not in "buif" or not mask.size:
        raise StainsightError(
            f"The {what} has shape {mask.shape}; it must be one plane of numbers."
        )
    if mask.dtype.kind == "f" and not np.isfinite(mask).all():
        raise StainsightError(f"The {what} holds NaN or infinite values.")
    return mask


def as_hints(hints: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return hints or edits as int8: 0 unmarked, −1 none of the classes, and k for class k."""
    marks = np.asarray(hints)
    if marks.shape != shape:
        raise StainsightError(f"The hints have shape {marks.shape}, but the image has {shape}.")
    whole = marks.dtype.kind in "bui" or (
        marks.dtype.kind == "f" and (marks == marks.round()).all()
    )
    if not whole or marks.min() < -1 or marks.max() > MAX_CLASSES:
        raise StainsightError(
            "Hints must hold 0 for unmarked, -1 for not RoI, and 1 for RoI "
            f"(or a class's number, up to {MAX_CLASSES})."
        )
    return marks.astype(np.int8, copy=False)


def _check_layout(shape: tuple[int, ...]) -> bool:
    """Say whether the channels come first."""
    if 0 in shape or not shape:
        raise StainsightError(f"The image is empty or not an array (shape {shape}).")
    if len(shape) == 3 and (shape[2] in (3, 4) or shape[0] in (3, 4)):
        planar = shape[2] not in (3, 4)
        check_size(*(shape[1:] if planar else shape[:2]))
        return planar
    if len(shape) == 2 or (len(shape) == 3 and shape[2] < 3):
        raise StainsightError(
            f"The image is grey (shape {shape}). Stains are told apart by colour: use RGB."
        )
    raise StainsightError(f"The image has shape {shape}. Pass one RGB plane, (height, width, 3).")


def _to_uint8(pixels: Array, white: float | None) -> Array:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        raise StainsightError("The image holds NaN or infinite values. Replace them with white.")
    white = white or white_level(pixels)
    if low < -0.25 * white:
        raise StainsightError(f"The image holds negative values ({low:g}); it needs intensities.")
    result = np.empty(pixels.shape, np.uint8)
    for top in range(0, len(pixels), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        scaled = pixels[rows].astype(np.float32) * np.float32(255 / white)
        result[rows] = np.rint(scaled).clip(0, 255)
    return result


def white_level(pixels: Array) -> float:
    """Find the top of the range in use, which a brightfield image's bright values give away.

    Zeros say nothing of it, and nor do the few brightest values, which may be hot pixels.
    """
    step = 1 + int((pixels.size / _LEVEL_SAMPLE) ** 0.5)
    sample = pixels[::step, ::step]
    lit = sample[sample > 0]
    brightest = float(np.quantile(lit, 1 - _HOT_SHARE, method="lower")) if lit.size else 0.0
    levels: list[float] = [2**bits - 1 for bits in (8, 10, 12, 14, 16, 32)]
    if pixels.dtype.kind == "f":
        if _FLOAT_SLACK < brightest < _DIMMEST_8_BIT:
            return brightest
        levels, brightest = [1, *levels], brightest / _FLOAT_SLACK
    for level in levels:
        if brightest <= level:
            return level
    raise StainsightError(f"The image holds values up to {pixels.max():g}. Scale it to 0–255.")


def _over_glass(rgb: Array, alpha: Array) -> Array:
    clear = alpha < 255
    if not clear.any():
        return rgb
    result = rgb.copy()
    cover = alpha[clear, None].astype(np.uint16)
    result[clear] = 255 - ((255 - rgb[clear]) * cover + 127) // 255
    return result
