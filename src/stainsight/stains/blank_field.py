"""A photograph of empty glass, kept as one word of text so that settings and models can hold it."""

import base64
import re

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stainsight.core.arrays import Array, to_rgb
from stainsight.core.errors import StainsightError
from stainsight.core.filters import blur_within
from stainsight.stains.frame import find_frame
from stainsight.stains.sampling import sample_spots
from stainsight.stains.shading import SIDE

_PACKED = re.compile(
    rf"([1-9]\d{{0,8}})x([1-9]\d{{0,8}}):([A-Za-z\d+/]{{{4 * SIDE**2}}})", re.ASCII
)
_DIMMEST = 32  # grey levels
_ROUGHEST = 0.04  # the mean difference from its own blur, as a share of its brightness
_OTHER_SHAPE = 0.02  # between the ratios of width to height


def is_packed(value: object) -> bool:
    """Whether this is text that `pack` made."""
    return isinstance(value, str) and _PACKED.fullmatch(value) is not None


def pack(image: ArrayLike) -> str:
    """Pack the image's size and a small picture of it into text."""
    rgb = to_rgb(image)
    height, width = rgb.shape[:2]
    frame = find_frame(rgb, sample_spots(rgb), photograph=True)
    fine = cv2.resize(rgb, (4 * SIDE, 4 * SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    lit = np.ones(fine.shape[:2], bool)
    if frame is not None:
        lit = cv2.resize(frame * np.float32(1), lit.shape, interpolation=cv2.INTER_AREA) == 0
    if not lit.any() or fine[lit].mean(0).min() < _DIMMEST:
        raise StainsightError("The blank field is too dark. Photograph empty glass, lamp on.")
    within = np.dstack([lit] * 3)
    if np.abs(fine - blur_within(fine, within, 2))[lit].mean() > _ROUGHEST * fine[lit].mean():
        raise StainsightError("The blank field is not blank. Photograph glass with no tissue.")
    fine = cv2.inpaint(np.rint(fine).astype(np.uint8), (~lit).view(np.uint8), 3, cv2.INPAINT_NS)
    picture = cv2.resize(fine, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return f"{width}x{height}:{base64.b64encode(picture.tobytes()).decode()}"


def unpack(packed: str, shape: tuple[int, ...]) -> Array:
    """Unpack the (SIDE, SIDE, 3) float32 picture, for an image of this shape."""
    size, _, text = packed.partition(":")
    width, height = map(int, size.split("x"))
    if abs(width * shape[0] / (height * shape[1]) - 1) > _OTHER_SHAPE:
        raise StainsightError(
            f"The blank field is {width} × {height} pixels, and the image is {shape[1]} × "
            f"{shape[0]}. Use a blank field from the same camera, or none."
        )
    picture = np.frombuffer(base64.b64decode(text), np.uint8).reshape(SIDE, SIDE, 3)
    return np.maximum(picture, 1, dtype=np.float32)
