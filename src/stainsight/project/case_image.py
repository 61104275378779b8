"""A case's image, which is loaded and analysed only when some thread needs that."""

import threading
from collections.abc import Callable
from pathlib import Path

from stainsight.analysis.analysis import Analysis
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.image import Slide, as_image, same_image
from stainsight.io.slide_files import unconverted_fingerprint

Pixels = Array | Slide | Callable[[], Array | Slide]


class CaseImage:
    """The pixels, and their cached stages at the scale that was last asked for."""

    def __init__(self, pixels: Pixels, file: Path | None, scheduler: str | None = None) -> None:
        self.file, self._scheduler = file, scheduler
        self._pixels = pixels if callable(pixels) else as_image(pixels)
        self._analysis: tuple[float | None, Analysis] | None = None
        self._lock = threading.RLock()

    @property
    def pixels(self) -> Slide:
        with self._lock:
            if callable(self._pixels):
                self._pixels = as_image(self._pixels())
            return self._pixels

    def analysis(self, mpp: float | None) -> Analysis:
        with self._lock:
            if (cached := self._analysis) is None or cached[0] != mpp:
                cached = self._analysis = mpp, Analysis(self.pixels, mpp, scheduler=self._scheduler)
            return cached[1]

    def release(self) -> None:
        """Free the cached stages."""
        self._analysis = None

    def check(self, fingerprint: str) -> None:
        """Refuse work that was done on another image."""
        if not same_image(fingerprint, self.pixels.fingerprint) and not (
            self.file and same_image(fingerprint, unconverted_fingerprint(self.file) or "")
        ):
            raise StainsightError("This work belongs to another image.")
