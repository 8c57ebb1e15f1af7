"""Moving a script to another device, with its line numbers intact."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from torchbisect.model.errors import InputError
from torchbisect.workload.device_uses import DeviceUses, Use
from torchbisect.workload.repairs import MovedToDevice
from torchbisect.workload.syntax import Editor, parse, syntax_error
from torchbisect.workload.text import declare_utf8
from torchbisect.workload.workload import Workload

_HOUSEKEEPING = re.compile(
    r"synchronize|empty_cache|set_device|init|ipc_collect|reset_\w+|seed(_all)?|nvtx\.(range_p|m)\w+"
    r"|set_per_process_memory_fraction|set_sync_debug_mode|memory_summary|profiler\.(start|stop)"
)
_NEEDS_NO_MOVE = re.compile(r"amp\.(GradScaler|custom_\w+)|is_\w+|\w*Error")


def on_device(workload: Workload, device: str) -> Workload:
    """Rewrite the script to use `device`, or refuse it if it has something that can't move."""
    if workload.command:
        return workload
    found = DeviceUses(parse(workload.source))
    if any(use.device != "cpu" and use.kind != "pinning" for use in found.uses) or device == "cpu":
        # Beside an accelerator, the CPU is the reference that results are compared with.
        moving = [use for use in found.uses if use.device not in ("cpu", device)]
    else:
        moving = [use for use in found.uses if use.device == "cpu"]
    if not moving:
        return workload
    mover = _Mover(workload.source, found, device)
    stuck = [use for use in moving if use.kind != "check" and not mover.move(use)]
    if stuck and found.required() == stuck[0].device:
        raise _unmovable(workload, device, stuck[0])
    for use in moving:
        if use.kind == "check" and not found.is_printed(use.node):
            # Take the accelerator's branch, unless there is something in it that can't move.
            answer = not stuck
            mover.swap(
                mover.call(use), str(int(answer) if use.member == "device_count" else answer)
            )
    source = mover.editor.result()
    if source == workload.source:
        return workload
    if syntax_error(source):
        raise _unmovable(workload, device, moving[0])
    origins = tuple(sorted({use.device for use in moving}))
    return replace(
        workload,
        source=declare_utf8(source),
        path=None,
        device=device,
        repairs=(*workload.repairs, MovedToDevice(origins, device)),
    )


def as_saved(workload: Workload, saved_source: str, device: str) -> Workload:
    """Move `workload` unless the script in a saved result still has something to move."""
    saved = replace(workload, source=saved_source)
    if syntax_error(saved_source) or on_device(saved, device) is saved:
        return on_device(workload, device)
    return workload


def _unmovable(workload: Workload, device: str, use: Use) -> InputError:
    return InputError(
        f"{workload.name}, line {use.node.lineno}: `{ast.unparse(use.node)}` can't be moved "
        f"to {device}.",
        f"Remove it from the script, or use --device {use.device} on a machine that has one.",
    )


class _Mover:
    def __init__(self, source: str, found: DeviceUses, device: str) -> None:
        self.editor, self.found, self.device = Editor(source), found, device

    def call(self, use: Use) -> ast.expr:
        """Return the call if the use is a function that is being called, and else its node."""
        parent = self.found.parents[use.node]
        return parent if isinstance(parent, ast.Call) and parent.func is use.node else use.node

    def swap(self, node: ast.expr, new: str, start: int | None = None) -> None:
        """Replace a node, or its tail from `start`, with as many lines."""
        start, end = self.editor.start(node) if start is None else start, self.editor.end(node)
        if breaks := "\n" * self.editor.data.count(b"\n", start, end):
            new = f"{new[:-1]}{breaks})" if new.endswith(")") else f"({new}{breaks})"
        self.editor.replace(start, end, self._quoted(node, new))

    def _quoted(self, node: ast.expr, new: str) -> str:
        # Before Python 3.12, an f-string can't hold its own kind of quote.
        outer = [a for a in self.found.ancestors(node) if isinstance(a, ast.JoinedStr)]
        single = self.editor.text(outer[0]).endswith('"') if outer else False
        return new.replace('"', "'") if single or self.editor.text(node).endswith("'") else new

    def move(self, use: Use) -> bool:
        node, name = use.node, f'"{self.device}"'
        to = ".cpu()" if self.device == "cpu" else f".to({name})"
        match use.kind, node:
            case "name", _:
                self.swap(node, name)
                call = self.found.parents[node]
                if (
                    isinstance(call, ast.Call)
                    and self.found.resolve(call.func) == "torch.device"
                    and len(call.args) + len(call.keywords) > 1
                ):
                    self.swap(call, f"({name})", self.editor.end(call.func))
            case "type name", ast.Constant(value=str(text)) if self.device == "cpu":
                self.swap(node, f'"{text.replace(".cuda", "")}"')
            case "method" | "pinning", ast.Call(func=ast.Attribute() as method):
                new = to if use.kind == "method" else ".cpu()"
                self.swap(node, new[1:], self.editor.end(method) - len(method.attr))
            case "pinning", _:
                self.swap(node, "False")
            case "flag", ast.Attribute(attr=flag):
                self.swap(
                    node, f"device.type.startswith({name})", self.editor.end(node) - len(flag)
                )
            case "member", _:
                return self._move_member(use, name, to)
            case _:
                return False
        return True

    def _move_member(self, use: Use, name: str, to: str) -> bool:
        node, member, call = use.node, use.member, self.call(use)
        aliases = [alias for alias, module in self.found.aliases.items() if module == "torch"]
        torch = aliases[0] if aliases else '__import__("torch")'
        if member.endswith("Tensor") and (self.device == "cpu" or call is not node):
            self.swap(node, f"{torch}.{member}")
            if self.device != "cpu":
                end = self.editor.end(call)
                self.editor.replace(end, end, self._quoted(call, to))
        elif member in ("manual_seed", "manual_seed_all"):
            self.swap(node, f"{torch}.manual_seed")
        elif member in ("get_rng_state", "set_rng_state", "initial_seed") and self.device == "cpu":
            self.swap(node, f"{torch}.{member}")
        elif member in ("synchronize", "empty_cache") and self.device != "cpu":
            self.swap(call, f"{torch}.{self.device}.{member}" + ("" if call is node else "()"))
        elif member == "amp.autocast" and self.device == "cpu":
            # CPU autocast is younger. Until it came, CUDA's did nothing on a CPU.
            self.swap(node, f'getattr({torch}, "cpu", {torch}.cuda).amp.autocast')
        elif not isinstance(call, ast.Call):
            return bool(_NEEDS_NO_MOVE.fullmatch(member))
        elif member == "amp.autocast":
            positional = zip(("enabled", "dtype"), call.args, strict=False)
            arguments = [f"{key}={ast.unparse(value)}" for key, value in positional]
            arguments += map(ast.unparse, call.keywords)
            self.swap(call, f"{torch}.autocast({', '.join([name, *arguments])})")
        elif _HOUSEKEEPING.fullmatch(member):
            self.swap(call, "None")
        elif member in ("current_device", "get_device_name") or (
            member.startswith("get_device_")
            and self.found.is_printed(call)
            and not isinstance(self.found.parents[call], ast.Attribute | ast.Subscript)
        ):
            self.swap(call, name)
        elif re.fullmatch(
            r"(max_)?memory_(allocated|reserved|cached)|\w+_allocated_memory", member
        ):
            self.swap(call, "0")
        elif member in ("device", "device_of", "nvtx.range"):
            self.swap(call, '__import__("contextlib").nullcontext()')
        else:
            return bool(_NEEDS_NO_MOVE.fullmatch(member))
        return True
