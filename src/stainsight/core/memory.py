"""Handing freed memory back to the system."""

import ctypes
import sys


def release_freed_memory() -> None:
    """After a large step on one thread, so that the next step's threads do not add to its peak.

    glibc keeps what each thread has freed for that thread alone. Other systems need no help.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
