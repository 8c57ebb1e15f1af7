"""The workload's time and memory without its imports, on the CPU or on a GPU."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time

from ..model.messages import Orders
from .imports import Hooks, before

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

_open = open  # the workload may replace the built-in one


class Timer:
    """This leaves out the time for which other programs kept the workload from a processor."""

    def __init__(self) -> None:
        self._started = _times()

    def seconds(self) -> tuple[float, float]:
        """Return the seconds that have passed, and how many of them went to other programs."""
        passed, waited, ours = (now - then for now, then in zip(_times(), self._started))
        # A wait behind the workload's own threads or children is part of its cost.
        return passed, min(max(waited - ours, 0), passed)


def _times() -> tuple[float, float, float]:
    """Read the clock, the main thread's wait for a processor, and the CPU time of our others."""
    with contextlib.suppress(OSError, ValueError), _open("/proc/self/schedstat", "rb") as file:
        ran, waited = (int(number) / 1e9 for number in file.read().split()[:2])
        children = sum(os.times()[2:4])
        return time.perf_counter(), waited, time.process_time() + children - ran
    return time.perf_counter(), 0, 0


class Meter:
    def __init__(self) -> None:
        self._import_seconds = self._import_waits = 0.0
        self._base = peak()

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        timer, earlier = Timer(), peak()
        try:
            yield
        finally:
            self._base += peak() - earlier
            passed, waited = timer.seconds()
            self._import_seconds += passed
            self._import_waits += waited

    def cost(self, metric: str | None, timer: Timer, gpu: Accelerator) -> float | None:
        """On a GPU, memory is the GPU's: the process's own is mostly that of the libraries."""
        try:
            if gpu.measured:
                gpu.wait()
            if metric == "memory":
                return gpu.peak_memory() if gpu.measured else peak() - self._base
        except (RuntimeError, AttributeError):  # a kernel failed, or this release can't tell
            return None
        passed, waited = timer.seconds()
        # A GPU goes on working while the process waits.
        lost = 0 if gpu.measured else max(waited - self._import_waits, 0)
        return passed - self._import_seconds - lost if metric else None


def peak_clock() -> Callable[[], float]:
    """Return a quick way to read the peak in megabytes. It can rise only with a page fault."""
    if sys.platform != "linux":
        return lambda: peak() / 1e6
    import resource

    at_faults = functools.lru_cache(maxsize=1)(lambda _: peak() / 1e6)
    return lambda: at_faults(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)


def peak() -> int:
    if sys.platform == "win32":
        import ctypes

        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS; [1] is PeakWorkingSetSize
        ctypes.windll.psapi.GetProcessMemoryInfo(
            ctypes.c_void_p(-1), counters, ctypes.sizeof(counters)
        )
        return int(counters[1])
    # On Linux ru_maxrss starts at the parent's size, and this does not.
    with contextlib.suppress(OSError, IndexError), _open("/proc/self/status", "rb") as status:
        return int(status.read().partition(b"VmHWM:")[2].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


class Accelerator:
    """The device of one run. Until the script imports torch there is nothing to do."""

    def __init__(self, orders: Orders, hooks: Hooks) -> None:
        self._device = orders.device
        self._torch: Any = None
        self._peak = 0
        if orders.device == "cpu":
            hooks.after("torch", _hide_mps)
        elif orders.metric:
            hooks.after("torch", self._start)

    @property
    def measured(self) -> bool:
        return self._torch is not None

    def wait(self) -> None:
        """Kernels run after the call that launches them has returned."""
        module = getattr(self._torch, self._device, None)
        if module and hasattr(module, "synchronize"):
            module.synchronize()
        else:  # MPS before 2.0, where reading a value waits for all that came before it
            self._torch.ones(1, device=self._device).sum().item()

    def peak_memory(self) -> int:
        if self._device == "cuda":
            cuda = self._torch.cuda
            now = sum(cuda.max_memory_allocated(index) for index in range(cuda.device_count()))
            self._peak = max(self._peak, now)
            return self._peak
        # MPS keeps no peak, but what its allocator has taken from the driver stays taken.
        return int(self._torch.mps.driver_allocated_memory())

    def _start(self, torch: Any) -> None:
        """This is part of the import, so making the context is not counted as the script's time."""
        self._torch = torch
        torch.ones(1, device=self._device)
        self.wait()
        for name in ("reset_peak_memory_stats", "reset_max_memory_allocated"):
            if self._device == "cuda":
                before(torch.cuda, name, lambda *_: self.peak_memory())


def _hide_mps(torch: Any) -> None:
    """No variable hides it, and a script that asks `is_available()` would leave the CPU."""
    backend = getattr(getattr(torch, "backends", None), "mps", None)
    if backend and backend.is_available():
        others = getattr(torch, "mps", None), getattr(torch, "accelerator", None)
        for module in filter(None, (backend, *others)):
            module.is_available = lambda: False
        torch.has_mps = False
