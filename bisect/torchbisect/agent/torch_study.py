"""Everything that a study knows about torch. It does nothing unless the script imports torch."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from types import FrameType
from typing import Any, Callable, Iterator

from .imports import patch

_MOST_NODES = 2000


def choose_backend(torch: Any, backend: str, asked: list[str]) -> None:
    """Make ``torch.compile`` use `backend`, or do nothing if that is ``off``."""

    def compile(call: Any, *arguments: Any) -> Any:
        caller, options = sys._getframe(2).f_globals.get("__name__", ""), call.keywords
        if caller.startswith("torch.") and caller != "torch.nn.modules.module":
            return call()  # some operators work only by compiling
        model = arguments[0] if arguments else options.pop("model", None)
        if model is None:
            return functools.partial(torch.compile, **options)
        asked.append(str(options.get("backend") or "inductor"))
        if backend != asked[-1]:
            options = {name: it for name, it in options.items() if name not in ("mode", "options")}
        return model if backend == "off" else call.func(model, **{**options, "backend": backend})

    patch(torch, "compile", compile)


def readable(array: Any) -> bool:
    """Tell whether the array can be read unnoticed. Torch's tracers and modes record every read."""
    native = getattr(sys.modules.get("torch"), "_C", None)
    if not native or not isinstance(array, sys.modules["torch"].Tensor):
        return True
    if type(array).__name__ not in ("Tensor", "Parameter"):
        return False
    return not (native._get_tracing_state() or getattr(native, "_len_torch_dispatch_stack", int)())


def module_path(frame: FrameType | None) -> str:
    """Name the innermost running module as the outermost does, such as ``body.0: Conv2d``."""
    base = getattr(sys.modules.get("torch.nn"), "Module", ())
    running: list[Any] = []
    while frame:
        if frame.f_code.co_name == "forward" and isinstance(frame.f_locals.get("self"), base):
            running.append(frame.f_locals["self"])
        frame = frame.f_back
    if not running:
        return ""
    path = next((name for name, module in running[-1].named_modules() if module is running[0]), "")
    return f"{path}: {type(running[0]).__name__}".lstrip(": ")


def watch_backward(torch: Any, note: Callable[[str, Any, Any], None]) -> None:
    """`note` is told of each step of a backward pass."""

    def differentiate(call: Any, *arguments: Any) -> Any:
        roots = arguments[0] if arguments else call.keywords.get("outputs", ())
        seen: set[Any] = set()
        steps = backward_steps(roots, lambda node: node not in seen and len(seen) < _MOST_NODES)
        with contextlib.ExitStack() as hooks:
            for name, node in steps:
                seen.add(node)
                hooks.callback(node.register_hook(functools.partial(note, name)).remove)
            return call()

    for name in ("backward", "grad"):
        patch(getattr(torch, "autograd", None), name, differentiate)


def backward_steps(value: Any, is_new: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    """Yield the nodes that lead to a tensor or to several, each with a name that stays the same."""
    outputs = value if isinstance(value, (tuple, list)) else [value]
    pending = [it.grad_fn for it in outputs if issubclass(type(it), sys.modules["torch"].Tensor)]
    for node in pending:
        if node is not None and is_new(node):
            yield re.sub(r"\d+$", "", type(node).__name__), node
            pending += [following for following, _ in node.next_functions]


def is_optimizer(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("torch.optim"), "Optimizer", ()))
