"""Everything that a study knows about torch. It does nothing unless the script imports torch."""

from __future__ import annotations

import functools
import re
import sys
from types import FrameType
from typing import Any, Callable

_MOST_NODES = 2000


def choose_backend(torch: Any, backend: str, asked: list[str]) -> None:
    """Make ``torch.compile`` use `backend`, or do nothing if that is ``off``."""
    if not hasattr(torch, "compile"):
        return
    original = torch.compile

    @functools.wraps(original)
    def compile(model: Any = None, **options: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith("torch.") and caller != "torch.nn.modules.module":
            return original(model, **options)  # some operators work only by compiling
        if model is None:
            return functools.partial(compile, **options)
        asked.append(str(options.get("backend") or "inductor"))
        if backend == "off":
            return model
        if backend != asked[-1]:
            options.pop("mode", None)
            options.pop("options", None)
        return original(model, **{**options, "backend": backend})

    torch.compile = compile


def may_capture(source: str) -> bool:
    """Tell whether the script may hand Dynamo a function other than by ``torch.compile``."""
    return bool(re.search(r"\b(export|_dynamo|cond|while_loop|flex_attention)\b", source))


def starts_dynamo(file: str, function: str) -> bool:
    """Dynamo would compile the tracer along with the model."""
    return file == "torch/_dynamo/eval_frame.py" and function.startswith(("optimize", "export"))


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
    for name in ("backward", "grad"):
        if hasattr(getattr(torch, "autograd", None), name):
            setattr(torch.autograd, name, _watched(getattr(torch.autograd, name), note))


def _watched(original: Any, note: Callable[[str, Any, Any], None]) -> Any:
    @functools.wraps(original)
    def differentiate(*arguments: Any, **options: Any) -> Any:
        roots = arguments[0] if arguments else options.get("outputs", ())
        roots = roots if isinstance(roots, (list, tuple)) else [roots]
        nodes = [getattr(root, "grad_fn", None) for root in roots]
        hooks: dict[Any, Any] = {}
        for node in nodes:
            if node is not None and node not in hooks and len(hooks) < _MOST_NODES:
                name = re.sub(r"\d+$", "", type(node).__name__)
                hooks[node] = node.register_hook(functools.partial(note, name))
                nodes += [following for following, _ in node.next_functions]
        try:
            return original(*arguments, **options)
        finally:
            for hook in hooks.values():
                hook.remove()

    return differentiate


def is_optimizer(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("torch.optim"), "Optimizer", ()))
