"""The bisected package: whether it imports and reaches the device, and which build it is."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import time
from os.path import realpath

from ..model.messages import Import, Obstacle, Orders, Record
from .failures import NoDefaultDevice, headline
from .imports import Hooks, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_VERSION_KEYS = ("git_version", "git_revision", "cuda", "hip")


def check_import(orders: Orders) -> Record:
    """As a side effect this compiles the bytecode of everything that the import needs."""
    obstacle = Obstacle("IMPORT_FAILED", orders.module)
    try:
        started = time.perf_counter()
        package = importlib.import_module(orders.module or "sys")
        imported = _describe(package, time.perf_counter() - started)
        if orders.device != "cpu" and orders.has_torch:
            obstacle = Obstacle("KERNEL_FAILED", orders.device)
            _kernel(importlib.import_module("torch"), orders.device)
    except BaseException as error:
        obstacle.detail = headline(error)
        return Record(skip=obstacle)
    modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
    files = [str(vars(module).get("__file__")) for module in modules]
    return Record(imported=imported, loaded=[file for file in files if file.endswith(".py")])


def watch_import(orders: Orders, hooks: Hooks, record: Record) -> None:
    """The script's own import of the package tells as much as `check_import` would."""

    def note(package: object) -> None:
        record.imported = _describe(package, hooks.seconds.get(orders.module, 0))

    def remember(call: Any, *_: Any) -> Any:
        text = record.known_strings[f"torch.__config__.{call.func.__name__}"] = call()
        return text

    hooks.after("torch.__config__", lambda config: patch(config, "show", remember))
    hooks.after("torch.__config__", lambda config: patch(config, "parallel_info", remember))
    if orders.default_device:
        hooks.after("torch", lambda torch: _set_default_device(torch, orders.device))
    hooks.after(orders.module or "sys", note)


def _describe(package: object, seconds: float) -> Import:
    version = vars(package).get("version")
    commit = getattr(version, "git_version", "") or getattr(version, "git_revision", "")
    return Import(seconds, str(commit), str(getattr(version, "cuda", "") or ""))


def known_strings(modules: list[str]) -> dict[str, str]:
    """How this Python and its imported packages spell their versions."""
    found: dict[str, object] = {"sys.version": sys.version, "sys.version_info": sys.version_info}
    found["host"] = os.uname().nodename if hasattr(os, "uname") else os.getenv("COMPUTERNAME")
    for name in modules:
        found[f"{name}.__version__"] = vars(sys.modules[name]).get("__version__")
        version = getattr(sys.modules.get(f"{name}.version"), "__dict__", {})
        found.update({f"{name}.version.{key}": version.get(key) for key in _VERSION_KEYS})
    with contextlib.suppress(KeyError, AttributeError):  # known once the workload has asked
        found["cudnn"] = getattr(sys.modules["torch.backends.cudnn"], "__cudnn_version")
    return {key: str(it) for key, it in found.items() if it and isinstance(it, (str, int, tuple))}


def _kernel(torch: Any, device: str) -> None:
    ones = torch.ones(2, device=device)
    total = (ones + ones).sum().item()
    if total != 4 or not str(getattr(ones, "device", device)).startswith(device):
        raise RuntimeError("it gave a wrong result, or ran on another device")


def _set_default_device(torch: Any, device: str) -> None:
    if hasattr(torch, "set_default_device"):
        torch.set_default_device(device)
    elif device == "cuda" and hasattr(torch, "set_default_tensor_type"):
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
    else:
        raise NoDefaultDevice(device)


def other_copy(module: str) -> Obstacle | None:
    """The script itself may have put another copy of the package first on the path."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if isinstance(file, str) and not realpath(file).startswith(realpath(sys.prefix)):
        return Obstacle("OTHER_COPY_IMPORTED", module, realpath(file))
    return None
