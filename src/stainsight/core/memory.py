"""Keeping down the memory that large images take."""

import ctypes
import math
import mmap
import sys
from typing import Any

import numpy as np

from stainsight.core.arrays import Array


def sparse_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Allocate zeros that take memory only where they are written.

    numpy's own ask for huge pages, each of which spans many rows of a map, glass and all.
    """
    pages = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, dtype).reshape(shape)


def release_freed_memory() -> None:
    """Hand freed memory back, so that the next step's threads do not add to this one's peak.

    glibc keeps what each thread has freed for that thread alone. Other systems need no help.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
