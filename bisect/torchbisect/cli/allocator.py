"""Keeping the command's own memory near what it really holds."""

from __future__ import annotations

import os
import sys

from torchbisect.system import logs

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def share_one_heap() -> None:
    """glibc gives each thread a heap that it seldom shrinks, so an install would leave 10 MB."""
    with logs.suppressed(ValueError, OSError, ImportError):  # another C library, or no ctypes
        if sys.platform == "linux" and os.confstr("CS_GNU_LIBC_VERSION"):
            import ctypes

            glibc = ctypes.CDLL(None)
            glibc.mallopt(_M_ARENA_MAX, 1)
            glibc.mallopt(_M_MMAP_THRESHOLD, 2**18)
