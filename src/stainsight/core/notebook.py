"""How a result shows itself in a notebook, though what draws it lies in a layer above."""

from collections.abc import Callable
from typing import Any

# For each class's name, the function that makes its figure. The package's root fills this in.
PLOTS: dict[str, Callable[[Any], Any]] = {}


class ShownAsFigure:
    """A notebook draws an instance with its class's entry in `PLOTS`."""

    def _repr_png_(self) -> bytes:
        return PLOTS[type(self).__name__](self)._repr_png_()
