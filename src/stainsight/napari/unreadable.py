"""Showing a slide's corrupt tiles for what they are, so that the rest can still be browsed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.image import LazyImage
from stainsight.napari.jobs import report_error

_SMALLEST = 128
_STRIPE = 16


def striped_where_corrupt(levels: Sequence[LazyImage]) -> list[LazyImage]:
    """For display only: what cannot be read is named once, and drawn as stripes."""
    named: set[str] = set()

    def tolerant(level: LazyImage) -> LazyImage:
        def read(top: int, bottom: int, left: int, right: int) -> Array:
            try:
                return level.read(top, bottom, left, right)
            except StainsightError as error:
                if str(error) not in named:
                    named.add(str(error))
                    report_error(error)
            if max(bottom - top, right - left) <= _SMALLEST:
                rows, columns = np.ogrid[top:bottom, left:right]
                stripes = (255 * ((rows + columns) // _STRIPE % 2)).astype(level.dtype)
                return np.dstack([stripes] * 3) if level.ndim == 3 else stripes
            y, x = (top + bottom) // 2, (left + right) // 2
            if bottom - top > right - left:
                return np.concatenate([read(top, y, left, right), read(y, bottom, left, right)])
            return np.concatenate([read(top, bottom, left, x), read(top, bottom, x, right)], 1)

        return replace(level, read=read)

    return [tolerant(level) for level in levels]
