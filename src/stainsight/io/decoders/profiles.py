"""Bringing pixels to sRGB through the ICC profile that their file embeds."""

import io
from dataclasses import replace
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from stainsight.core.arrays import Array, to_rgb
from stainsight.core.image import LazyImage, Slide
from stainsight.io.decoders.scans import Pixels


def changes_colours(profile: bytes | None) -> bool:
    """Whether RGB in this profile differs from sRGB."""
    return _build_transform(profile, "RGB") is not None


def srgb_field(pixels: Array, profile: bytes | None) -> Pixels:
    """Convert a whole RGB image of any depth to uint8 sRGB."""
    rgb, transform = to_rgb(pixels), _build_transform(profile, "RGB")
    if transform is None:
        return Pixels([rgb])
    return Pixels([_convert(rgb, transform)], unconverted=[rgb])


def srgb_levels(pixels: Pixels, profile: bytes | None) -> Pixels:
    """Convert lazy RGB levels as they are read."""
    transform = _build_transform(profile, "RGB")
    if transform is None:
        return pixels

    def convert_level(level: LazyImage) -> LazyImage:
        return replace(level, read=lambda *box: _convert(level.read(*box), transform))

    return replace(
        pixels,
        levels=[convert_level(level) for level in Slide(pixels.levels).stored],
        shortcuts=[convert_level(level) for level in pixels.shortcuts],
        unconverted=pixels.levels,
    )


def srgb_from_inks(cmyk: Array, profile: bytes | None) -> Array:
    """Convert (H, W, 4) uint8 CMYK to sRGB."""
    inks = Image.frombytes("CMYK", cmyk.shape[1::-1], cmyk.tobytes())
    transform = _build_transform(profile, "CMYK")
    return np.array(inks.convert("RGB") if transform is None else transform.apply(inks))


def _convert(rgb: Array, transform: ImageCms.ImageCmsTransform) -> Array:
    return np.array(transform.apply(Image.fromarray(rgb)))


@lru_cache(maxsize=4)
def _build_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if there is nothing to do. As in browsers, a profile that cannot be used is ignored."""
    if not profile:
        return None
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # so that threads may share it
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":  # sRGB's own profile would only add rounding and take time
        cube = (np.indices((16, 16, 16)).T.reshape(64, 64, 3) * 17).astype(np.uint8)
        if np.abs(_convert(cube, transform) - cube.astype(int)).max() <= 1:
            return None
    return transform
