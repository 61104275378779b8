"""The colour of bare glass, which holds an image's exposure and its colour cast."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array
from stainsight.stains.density import WHITE
from stainsight.stains.sampling import Spots, quantile

_PALEST = 0.995  # a quantile, so that hot pixels are not the palest thing in view
_USUAL_GLASS = 245.0
_DIMMEST_SCAN = 220.0  # no scanner exposes its glass lower
_PALEST_TISSUE = np.array([0.99, 0.95, 0.98], np.float32)  # the light that it lets through
_STAIN_DIMMING = 0.35  # stain's density in its brightest channel, over its excess in green
_EOSIN_BLUE = 0.25  # the least blue that eosin lets by beyond green, as a share of the red
_SLACK_RED, _SLACK_BLUE = 0.02, 0.012  # log10; scanners differ this much in their white
_DARKEST_LAMP = 16  # below this the image is black, not dim

_FLAT = 22  # grey levels of green at the usual exposure
_CAMERA_NOISE = 9  # grey levels, which do not shrink with the exposure
_STRONGEST_CAST = 1.22  # the brightest channel over the dimmest
_STAIN_TINT = 1.05  # red or blue over green
_GREEN_TINT = 1.02
_SLIGHT_CAST = 1.1  # taking stain this faint for glass would do little harm
_TINT_PER_LEVEL = 0.01  # stain dims all channels, so a brighter pink is more surely the lamp's
_LEVEL = 0.96  # spots of glass lie this close to the brightest of them
_PALER, _MOST_PALER = 8, 0.25  # few spots, as a share of the glass, are so many levels paler
_LARGE, _SMALL = 0.015, 0.003  # shares of the image
_FEATURELESS = 0.88  # in a field of glass alone, the darker spots over the palest
_PINKEST_LAMP = 1.5  # beyond this, a featureless field is a sheet of stain


def estimate_background(spots: Spots, lamp: Array | None = None) -> tuple[float, ...]:
    """Estimate the colour of glass, or with none in view, of the light behind the tissue.

    `lamp` is the colour of a blank field, if the user has one.
    """
    # Pure white is an area that was never scanned, or glass too bright to measure.
    white = spots.colour.min(0) >= 255
    has_white = bool(np.count_nonzero(white) >= _SMALL * len(white))
    if has_white:
        if white.all():
            return WHITE
        spots = spots.only(~white)
    palest = quantile(spots.colour, _PALEST)
    if palest.max() < _DARKEST_LAMP:
        return WHITE
    if lamp is None:
        if _is_empty(spots, palest):
            return _as_colour(quantile(spots.colour, 0.5))
        lamp = _poor_lamp(spots, palest)
    if (glass := _find_glass(spots, lamp, beside_white=has_white)) is not None:
        return _as_colour(glass)
    return WHITE if lamp is None or has_white else _as_colour(lamp)


def as_if_scanned(rgb: Array, background: tuple[float, ...]) -> Array:
    """Bring dim or tinted pixels to a scanner's light, for what reads RGB and not density."""
    if min(background) >= _DIMMEST_SCAN:
        return rgb
    return white_balance(rgb, background, _USUAL_GLASS)


def white_balance(rgb: Array, background: ArrayLike, glass: float = 255) -> Array:
    """Scale uint8 (..., W, 3) pixels so that `background` becomes the grey level `glass`."""
    levels = np.arange(256)[:, None] * glass / np.maximum(np.asarray(background, float), 1)
    table = np.rint(levels).clip(0, 255).astype(np.uint8)[None]
    return cv2.LUT(rgb.reshape(-1, *rgb.shape[-2:]), table).reshape(rgb.shape)


def _is_empty(spots: Spots, palest: Array) -> bool:
    if quantile(spots.colour[1], 0.02) < _FEATURELESS * palest[1] - _CAMERA_NOISE / 3:
        return False
    return not _could_be_stain(palest) or palest.max() <= _PINKEST_LAMP * palest[1]


def _could_be_stain(colour: Array) -> bool:
    """Under white light both stains take most from green, and even eosin lets more blue by."""
    red, green, blue = np.log10(np.maximum(colour, 1)).tolist()
    more_red, more_blue = red - green, blue - green
    return more_red > -_SLACK_RED and more_blue > _EOSIN_BLUE * max(more_red, 0) - _SLACK_BLUE


def _poor_lamp(spots: Spots, palest: Array) -> Array | None:
    """The light's colour, if no tissue could look like this in good white light."""
    if not _could_be_stain(palest):
        return palest / _PALEST_TISSUE
    if _is_pink_lamp(spots, palest):
        return palest
    brightest = float(palest.max())
    exposure = brightest * (brightest / max(float(palest[1]), 1)) ** _STAIN_DIMMING
    return np.full(3, exposure, np.float32) if exposure < _DIMMEST_SCAN else None


def _is_pink_lamp(spots: Spots, palest: Array) -> bool:
    """Whether the palest spots are flat and alike, and too bright for stain that is so pink."""
    brightest = float(palest.max())
    pinkest = max(1 + (brightest - _DIMMEST_SCAN) * _TINT_PER_LEVEL, _SLIGHT_CAST)
    if not _STAIN_TINT < brightest / max(palest[1], 1) <= pinkest:
        return False
    level = spots.colour[1] >= _LEVEL * palest[1]
    flat = spots.roughness[0] <= _flat_in(palest)
    return bool(np.count_nonzero(level & flat) >= _SMALL * len(level))


def _flat_in(lamp: Array) -> float:
    return max(_FLAT * float(lamp[1]) / _USUAL_GLASS, _CAMERA_NOISE)


def _find_glass(spots: Spots, lamp: Array | None, *, beside_white: bool) -> Array | None:
    """Glass is flat, the brightest thing in view, and near the colour of the lamp.

    A pink or blue area could be pale stain, so it must be larger and flatter to count. No stain
    is green, so a green one need not be flat.
    """
    colour, flat = spots.colour, float(_FLAT)
    if lamp is not None:
        colour = colour * (_USUAL_GLASS / np.maximum(lamp, 1))[:, None]
        flat = _flat_in(lamp)
    brightness, high, green = colour.sum(0), colour.max(0), colour[1]
    bright = brightness >= 0.9 * quantile(brightness, 0.98)
    pale = bright & (high <= _STRONGEST_CAST * colour.min(0))
    unstained = pale & (high <= _STAIN_TINT * green)
    near, far = spots.roughness <= flat
    seen_red, seen_green, seen_blue = spots.colour
    greenish = (
        pale & (seen_green > _GREEN_TINT * seen_red) & (seen_blue <= _GREEN_TINT * seen_green)
    )
    kinds = [(pale & far, _LARGE), (unstained & near, _SMALL), (greenish, _SMALL)]
    for glass, least_share in [(unstained & far, _LARGE)] if beside_white else kinds:
        found = np.count_nonzero(glass)
        if found < least_share * len(glass):
            continue
        level = quantile(green[glass], 0.9)  # both stains absorb green most
        if np.count_nonzero(green > level + _PALER) < _MOST_PALER * found:
            return quantile(spots.colour.compress(glass & (green >= _LEVEL * level), 1), 0.5)
    return None


def _as_colour(levels: Array) -> tuple[float, ...]:
    return tuple(min(max(level, 2.0), 255.0) for level in levels.tolist())
