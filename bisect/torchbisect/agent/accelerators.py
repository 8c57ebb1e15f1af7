"""What a GPU needs of the agent: to be waited for, measured, or hidden."""

from __future__ import annotations

import functools
from typing import Any

from ..model.messages import Orders
from .imports import Hooks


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
            if self._device == "cuda" and hasattr(torch.cuda, name):
                setattr(torch.cuda, name, self._keeping_peak(getattr(torch.cuda, name)))

    def _keeping_peak(self, reset: Any) -> Any:
        @functools.wraps(reset)
        def wrapper(*arguments: Any, **named: Any) -> Any:
            self.peak_memory()
            return reset(*arguments, **named)

        return wrapper


def _hide_mps(torch: Any) -> None:
    """No variable hides it, and a script that asks `is_available()` would leave the CPU."""
    backend = getattr(getattr(torch, "backends", None), "mps", None)
    if backend and backend.is_available():
        others = getattr(torch, "mps", None), getattr(torch, "accelerator", None)
        for module in filter(None, (backend, *others)):
            module.is_available = lambda: False
        torch.has_mps = False
