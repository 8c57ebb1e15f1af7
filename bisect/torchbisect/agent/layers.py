"""Tracing a model for `torchbisect diff`: each layer, each backward step, and the same draws.

The old side's run writes down the tensors that it draws, such as a layer's first weights. A run
that is given that file takes them over.
"""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
import weakref
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..model.study_messages import LOSS, MODEL, Operation
from .imports import patch
from .torch_study import backward_steps

if TYPE_CHECKING:
    from .operations import OperationLog

_MOST_DRAWN_BYTES = 2_000_000_000


class Layers:
    def __init__(self, log: OperationLog, results: Path) -> None:
        self._log, self._torch = log, None
        self._draws, self._given = results / "draws", results.with_name("draws")
        self._offsets: dict[object, int] | None = None
        self._drawn_bytes = self._step = 0
        self._steps: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._paths: dict[int, str] = {}
        """While a model runs, this has the name of each of its layers, by id."""

    def watch(self, torch: Any) -> None:
        self._torch = torch
        patch(getattr(getattr(torch, "nn", None), "Module", None), "__call__", self._layer)
        patch(getattr(torch, "autograd", None), "backward", self._backward)

    def generator_state(self) -> object:
        state: Any = None
        if self._torch:
            with contextlib.suppress(Exception):
                state = self._torch.get_rng_state()
                return state.numpy().tobytes()
        return state.tolist() if hasattr(state, "tolist") else state  # numpy is missing

    def share_draws(self, operation: Operation, value: Any) -> bool:
        """Return whether `value` holds tensors to share."""
        tensors = []
        with contextlib.suppress(Exception):
            tensors = self._leaves(value)
            key = self._log.scope, operation.site, operation.count
            if tensors and self._given.exists():
                self._take_over(key, tensors)
            elif tensors and self._drawn_bytes < _MOST_DRAWN_BYTES:
                content = pickle.dumps([tensor.detach().cpu().clone() for tensor in tensors], 4)
                self._drawn_bytes += len(content)
                with self._draws.open("ab") as file:
                    file.write(pickle.dumps((key, len(content)), 4) + content)
        return bool(tensors)

    def watch_gradients(self, operation: Operation, value: Any) -> None:
        """Give the backward steps that lead to `value`, and have no owner yet, to `operation`."""
        with contextlib.suppress(Exception):
            steps = []
            for name, node in backward_steps(value, lambda it: "torchbisect" not in it.metadata):
                node.metadata["torchbisect"] = True
                steps.append((name, node))
            # Steps are matched only if both releases take the operation apart in the same way.
            plan = zlib.crc32(" ".join(it for it, _ in steps if "Accumulate" not in it).encode())
            for place, (name, node) in enumerate(steps):
                label = name if "Accumulate" in name else f"{name} {place} {plan:x}"
                node.register_hook(functools.partial(self._gradient, operation, label))

    def _layer(self, call: Any, module: Any, *arguments: Any) -> Any:
        log, outer_paths = self._log, self._paths
        if not log.is_on():
            return call()
        if id(module) not in self._paths:
            self._paths = {id(layer): path for path, layer in module.named_modules()}
            with contextlib.suppress(TypeError):
                self._step = self._steps[module] = self._steps.get(module, -1) + 1
        name = f"{self._paths[id(module)]}: {type(module).__name__}".lstrip(": ")
        around = log.open[-1].operation
        operation = Operation(around.site, around.count, module=name, step=self._step)
        entry = log.start(operation, sys._getframe(), module, arguments, call.keywords)
        try:
            result = call()
        finally:
            self._paths = outer_paths
        if log.open and log.open[-1] is entry:
            log.note_draws(entry)
            log.close(result)
        return result

    def _backward(self, call: Any, *arguments: Any) -> Any:
        if self._log.is_on() and arguments:
            around = self._log.open[-1].operation
            operation = Operation(around.site, around.count, module=LOSS, step=self._step)
            self._log.start(operation, sys._getframe(), arguments[0])
            self._log.close(arguments[0])
        return call()

    def _gradient(self, forward: Operation, label: str, result: Any, gradient: Any) -> None:
        """On a GPU this runs in a thread of torch's, while the workload's own waits."""
        if self._log.open:
            operation = Operation(forward.site, forward.count, handles=[MODEL], backward=label)
            operation.module, operation.step = forward.module, forward.step
            self._log.start(operation, sys._getframe(), gradient)
            self._log.close(result)

    def _leaves(self, value: Any) -> list[Any]:
        """Return the tensors in `value` that were made, and not computed from weights."""
        torch: Any = self._torch
        if isinstance(value, (tuple, list)):
            return [tensor for item in value for tensor in self._leaves(item)]
        if isinstance(value, torch.nn.Module):
            return [tensor for _, tensor in sorted(value.named_parameters(), key=lambda it: it[0])]
        return [value] if isinstance(value, torch.Tensor) and value.grad_fn is None else []

    def _take_over(self, key: object, tensors: list[Any]) -> None:
        with self._given.open("rb") as file:
            if self._offsets is None:
                self._offsets = {}
                while file.peek(1):
                    found, size = pickle.load(file)
                    self._offsets[found] = file.tell()
                    file.seek(size, 1)
            file.seek(self._offsets[key])
            drawn = pickle.load(file)
        if [it.shape for it in drawn] == [it.shape for it in tensors]:
            for tensor, given in zip(tensors, drawn):
                tensor.data.copy_(given)
