"""The size of a pixel, from the ways in which files state it."""

import math
from contextlib import suppress
from functools import lru_cache

from stainsight.core.errors import StainsightError
from stainsight.core.grid import credible_mpp

PixelSize = tuple[float, float]  # µm across and down

MICRONS_IN_INCH = 25_400
COARSEST_OBJECTIVE = 10  # µm/px; a resolution tag that says more gives a print size
# Scanners record slightly unequal sides. Up to this, their mean gets lengths right to 2.5%.
_SQUARE_ENOUGH = 1.05


@lru_cache(maxsize=32)
def microns_in(unit: str) -> float | None:
    """Convert a unit of length to µm, however it is spelt; None for anything else."""
    # ImageJ escapes µ, and others write its UTF-8 bytes as Latin-1.
    word = unit.strip().replace("\\u00B5", "µ").replace("\\u00b5", "µ").replace("Âµ", "µ")
    if word in ("µm", "um", "micron", "micrometer"):  # spares most files pint's second of loading
        return 1.0
    import pint

    for spelling in (word, word.lower()) if word.isalpha() else ():
        with suppress(pint.PintError, ValueError):
            return float(pint.get_application_registry().Quantity(1, spelling).m_as("micrometer"))
    return None


def pixel_size(
    across: float, down: float, coarsest: float = COARSEST_OBJECTIVE
) -> PixelSize | None:
    """Accept two sides in µm if they are a microscope's. `down` is 0 if it was not recorded."""
    sides = across, down or across
    return sides if all(credible_mpp(side, coarsest) for side in sides) else None


def square_mpp(size: PixelSize | None) -> float | None:
    """Find the side of a square of the pixel's area, refusing plainly oblong pixels."""
    if size is None:
        return None
    if max(size) / min(size) > _SQUARE_ENOUGH:
        raise StainsightError(
            f"Its pixels are not square: {size[0]:.4g} × {size[1]:.4g} µm. "
            "Resample it to square pixels."
        )
    return size[0] if size[0] == size[1] else math.sqrt(size[0] * size[1])
