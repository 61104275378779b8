"""A matplotlib figure that needs no window, shows itself in a notebook, and saves atomically."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from stainsight.core.errors import StainsightError
from stainsight.io.atomic import write_bytes

FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".tif", ".tiff", ".jpg", ".jpeg")
_PRINT_DPI, _SCREEN_DPI = 300, 110


class Canvas(Figure):
    """Sizes are in inches."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), facecolor="white", layout="constrained")

    def write(self, path: str | Path, *, overwrite: bool) -> None:
        """Save in the format that the file's name says."""
        write_bytes(path, self._encode(figure_format(path), _PRINT_DPI), overwrite=overwrite)

    def _repr_png_(self) -> bytes:
        return self._encode("png", _SCREEN_DPI)

    def _encode(self, kind: str, dpi: int) -> bytes:
        data = io.BytesIO()
        self.savefig(data, format=kind, dpi=dpi, bbox_inches="tight", pad_inches=0.05)
        return data.getvalue()


def figure_format(path: str | Path) -> str:
    """Name a file's format as matplotlib does."""
    if (suffix := Path(path).suffix.lower()) not in FIGURE_SUFFIXES:
        raise StainsightError(f"{path}: A figure's name must end in {', '.join(FIGURE_SUFFIXES)}.")
    return suffix[1:]
