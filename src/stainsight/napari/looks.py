"""The colours that only the viewer uses. Each has one meaning, and no class starts with it."""

from collections.abc import Mapping
from html import escape

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap
from napari.utils.colormaps.standardize_color import transform_color
from numpy.typing import ArrayLike

SELECTED_COLOUR = "#ffe100"
NO_CLASS_COLOUR = "#262626"  # a hint that says "none of the classes"
TISSUE_COLOUR = "#808080"
TRUTH_COLOUR = "#00b4c8"


def label_colours(*colours: str | ArrayLike) -> CyclicLabelColormap:
    """Labels from 1 take these in turn. napari's own first is a brown that vanishes on tissue."""
    rgba = transform_color(colours if isinstance(colours[0], str) else np.array(colours))
    return CyclicLabelColormap(colors=np.vstack([np.zeros(4), rgba]))


def html_key(colours: Mapping[str, str]) -> str:
    """Write names, each after a square of its colour, in HTML."""
    return " &nbsp;".join(
        f'<font color="{colour}">■</font>&nbsp;{escape(name).replace(" ", "&nbsp;")}'
        for name, colour in colours.items()
    )
