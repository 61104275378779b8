"""The ways in which annotation programs write a colour."""

import re
from contextlib import suppress
from typing import Any

from PIL import ImageColor


def hex_colour(value: Any) -> str | None:
    """Convert CSS, red, green and blue, or Java's packed integer to `#rrggbb`; else None."""
    with suppress(ValueError, TypeError, LookupError, OverflowError):
        if isinstance(value, int):
            return f"#{value & 0xFFFFFF:06x}"
        if isinstance(value, str):
            # Pillow does not read CSS's fractional opacity.
            value = ImageColor.getrgb(re.sub(r"rgba(\(.*),.*\)", r"rgb\1)", value.strip()))
        red, green, blue = map(int, value[:3])
        return "#" + bytes([red, green, blue]).hex()
    return None
