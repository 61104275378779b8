"""What a decoder finds in a file, and which of a file's images show tissue."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from stainsight.core.errors import StainsightError
from stainsight.core.image import LazyImage
from stainsight.io.decoders.scale import COARSEST_OBJECTIVE, PixelSize

MAX_SLIDE_PIXELS = 2**37
LARGEST_FIELD = 8192**2
_ACCESSORY = re.compile(
    r"(?:^|[\W_])(?:slide)?(?:label|macro|overview|thumbnail|preview|barcode)(?:[ _]?image)?\W*$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Pixels:
    """Arrays or lazy levels in sRGB, finest first, with the rest of what a `Slide` takes."""

    levels: Sequence[Any]
    shortcuts: Sequence[LazyImage] = ()
    scan_origin: tuple[float, float] = (0.0, 0.0)
    unconverted: Sequence[Any] = ()  # the levels before a profile was applied, if one was


@dataclass(frozen=True)
class Scan:
    """One image of a file, known from its header. `open` works while the file is open."""

    shape: tuple[int, int]
    open: Callable[[], Pixels]
    pixel_size: PixelSize | None = None
    name: str = ""
    is_slide: bool = False  # a pyramid, a scanner's file or too large to hold
    tiled: bool = False
    colour: bool = True

    @property
    def area(self) -> int:
        return self.shape[0] * self.shape[1]


def check_slide_size(height: int, width: int) -> None:
    """Refuse a size that no slide has."""
    if height * width > MAX_SLIDE_PIXELS:
        raise StainsightError(f"The slide is over the limit of {MAX_SLIDE_PIXELS:,} pixels.")


def tissue_scans(images: Sequence[Scan]) -> list[Scan]:
    """Leave out the label, the macro image and reduced copies, even where they have no name."""
    scans = _prefer(list(images), lambda scan: not _ACCESSORY.search(scan.name))
    scans = _prefer(scans, lambda scan: scan.colour)
    scans = _prefer(
        scans, lambda scan: not scan.pixel_size or scan.pixel_size[0] <= COARSEST_OBJECTIVE
    )
    largest = max(scans, key=lambda scan: scan.area)
    scans = [scan for scan in scans if scan.tiled or not largest.tiled]
    return [scan for scan in scans if not any(_is_reduced(scan, other) for other in scans)]


def pick_scan(scans: Sequence[Scan], number: int | None) -> Scan:
    """Pick the scan of this number, counted from 1, or the only one."""
    if number is None and len(scans) > 1:
        raise StainsightError(f"It holds {len(scans)} scans. Choose one, as in scan=1.")
    if number is not None and number not in range(1, len(scans) + 1):
        raise StainsightError(f"It has no scan {number}: it holds {len(scans)}, counted from 1.")
    return scans[(number or 1) - 1]


def _prefer(scans: list[Scan], test: Callable[[Scan], bool]) -> list[Scan]:
    return [scan for scan in scans if test(scan)] or scans


def _is_reduced(small: Scan, large: Scan) -> bool:
    """Whether one has the other's proportions at half its size or less, and the same extent."""
    zoom = large.shape[1] / max(small.shape[1], 1)
    if zoom < 1.9 or abs(large.shape[0] / zoom - small.shape[0]) > 1.5:
        return False
    # The levels of a plain TIFF have no names, and often all repeat the first's resolution.
    if small.name and small.pixel_size and large.pixel_size:
        return abs(small.pixel_size[0] / large.pixel_size[0] / zoom - 1) < 0.02
    return True
