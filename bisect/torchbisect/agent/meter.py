"""The script's time and memory, with and without its imports."""

from __future__ import annotations

import contextlib
import re
import sys
import time
from pathlib import Path
from typing import Iterator

from .accelerators import Accelerator


class Meter:
    def __init__(self) -> None:
        self._import_seconds = 0.0
        self._base = peak()

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        started, before = time.perf_counter(), peak()
        try:
            yield
        finally:
            self._base += peak() - before
            self._import_seconds += time.perf_counter() - started

    def cost(self, metric: str | None, started: float, gpu: Accelerator) -> float | None:
        """On a GPU, memory is the GPU's: the process's own is mostly that of the libraries."""
        try:
            if gpu.measured:
                gpu.wait()
            if metric == "memory":
                return gpu.peak_memory() if gpu.measured else peak() - self._base
        except (RuntimeError, AttributeError):  # a kernel failed, or this release can't tell
            return None
        return time.perf_counter() - started - self._import_seconds if metric else None


def peak() -> int:
    if sys.platform == "win32":
        import ctypes

        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS; [1] is PeakWorkingSetSize
        ctypes.windll.psapi.GetProcessMemoryInfo(
            ctypes.c_void_p(-1), counters, ctypes.sizeof(counters)
        )
        return int(counters[1])
    # On Linux ru_maxrss starts at the parent's size, and this does not.
    with contextlib.suppress(OSError, IndexError):
        return int(re.findall(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
