"""The devices that a script names, and moving it to another with its line numbers intact.

No name here says that a device is needed. A run finds that out, when torch refuses it one.
"""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from typing import TypeVar

from torchbisect.model.errors import InputError
from torchbisect.workload.repairs import Repair, Repaired
from torchbisect.workload.syntax import Editor, dotted, parse, syntax_error
from torchbisect.workload.text import declare_utf8
from torchbisect.workload.unreached import does_work
from torchbisect.workload.workload import Workload

_Node = TypeVar("_Node", bound=ast.AST)
_STRING = re.compile(r"f?'(?:torch\.(?=cuda\.\w+Tensor'))?(cpu|cuda|mps)('$|:[\d%{']|\.\w+Tensor')")
_MEMBER = re.compile(r"torch\.(?:backends\.(?=mps\.is_))?(cuda|mps)\.(.+)")
_TAKES_DEVICE = re.compile(
    r"torch\.(.*\.)?(device|autocast|Generator|set_default_\w+)|.*\.(to|type)"
)
_CHECKS = {"is_available": "True", "is_built": "True", "device_count": "1"}
_CALLS = {
    r"synchronize|empty_cache|set_(device|per_\w+|sync_\w+)|init|ipc_collect|reset_\w+": "None",
    r"seed(_all)?|nvtx\.(range_p|m)\w+|memory_summary|profiler\.(start|stop)": "None",
    r"current_device|get_device_(name|properties)": '"{}"',
    r"(max_)?memory_(allocated|reserved|cached)|\w+_allocated_memory": "0",
    r"device|device_of|nvtx\.range": '__import__("contextlib").nullcontext()',
}
"""What a call of such a member of ``torch.cuda`` or ``torch.mps`` becomes on another device."""
_SETUP = re.compile(r"amp\.|empty_cache|manual_seed|\w*memory_")
_WORKS_ANYWHERE = re.compile(r"amp\.(GradScaler|custom_\w+)|is_\w+|\w*Error")


def with_devices(workload: Workload) -> Workload:
    """Note the accelerator that the script names, unless it asks for one and can do without."""
    script = _Script(workload.source)
    placed = (name for node, name in script.named.items() if not _SETUP.match(script.member(node)))
    named = next((name for name in placed if name != "cpu"), "cpu")
    insists = script.stops_without_device()
    device = named if insists or not script.checks else "cpu"
    return replace(
        workload, device=device, names_device=bool(script.named), insists_on_device=insists
    )


def on_device(workload: Workload, device: str) -> Workload:
    """Rewrite the script to use `device`, or refuse it if it has something that can't move."""
    if workload.command:
        return workload
    script = _Script(workload.source)
    # Beside an accelerator, the CPU is the reference that results are compared with.
    origins = ({*script.named.values()} - {"cpu"} or {"cpu"}) - {device}
    moving = [node for node, name in script.named.items() if name in origins]
    stuck = [node for node in moving if not script.move(node, device)]
    if stuck and (workload.insists_on_device or not script.checks):
        raise InputError(
            f"{workload.name}, line {stuck[0].lineno}: `{ast.unparse(stuck[0])}` can't be moved "
            f"to {device}.",
            f"Remove it, or use --device {script.named[stuck[0]]} on a machine that has one.",
        )
    for check in script.checks:
        if check in moving:  # Take the accelerator's branch, unless it has what can't move.
            script.swap(script.call(check), "False" if stuck else _CHECKS[script.member(check)])
    if (source := script.editor.result()) == workload.source:
        return workload
    repairs = (*workload.repairs, Repair(Repaired.DEVICE, f"{min(origins)} to {device}"))
    return replace(workload, source=declare_utf8(source), path=None, device=device, repairs=repairs)


def as_saved(workload: Workload, saved_source: str, device: str) -> Workload:
    """Move `workload` unless the script in a saved result still has something to move."""
    saved = replace(workload, source=saved_source)
    if syntax_error(saved_source) or on_device(saved, device) is saved:
        return on_device(workload, device)
    return workload


class _Script:
    def __init__(self, source: str) -> None:
        self.editor, self._tree = Editor(source), parse(source)
        nodes = list(ast.walk(self._tree))
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._aliases: dict[str, str] = {}
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._aliases |= {one.asname or one.name: module + one.name for one in node.names}
        self._arguments = {n for n in nodes if "torch" in source and self._is_device_argument(n)}
        self._passes_variables = not all(isinstance(n, ast.Constant) for n in self._arguments)
        self.named = {n: name for n in nodes if isinstance(n, ast.expr) and (name := self._name(n))}
        """Each expression that names a device."""
        self.checks = [n for n in self.named if self.member(n) in _CHECKS]

    def stops_without_device(self) -> bool:
        """Tell whether it asks for a device, and does no work without. No run could show that."""
        for check in self.checks:
            statement = self._within(check, ast.stmt)[0]
            if isinstance(statement, ast.Assert):
                return True
            if isinstance(statement, ast.If):
                negated = ast.unparse(statement.test).startswith("not ")
                otherwise = "\n".join(
                    map(ast.unparse, statement.body if negated else statement.orelse)
                )
                if re.search(r"(?m)^(raise|(sys\.)?exit\()", otherwise):
                    return True
                others = (one for one in self._tree.body if one is not statement)
                if re.fullmatch(r"(print\('.*)?", otherwise) and not any(map(does_work, others)):
                    return True
        return False

    def member(self, node: ast.expr) -> str:
        """Return what follows ``torch.cuda.`` or ``torch.mps.``."""
        found = _MEMBER.fullmatch(self._resolved(node))
        return found[2] if found else ""

    def call(self, node: ast.expr) -> ast.expr:
        """Return the call if `node` is a function that is being called, and else `node`."""
        parent = self._parents[node]
        return parent if isinstance(parent, ast.Call) and parent.func is node else node

    def swap(self, node: ast.expr, new: str, start: int | None = None) -> None:
        """Replace a node, or its tail from `start`, with as many lines."""
        start, end = self.editor.start(node) if start is None else start, self.editor.end(node)
        if breaks := "\n" * self.editor.data.count(b"\n", start, end):
            new = f"{new[:-1]}{breaks})" if new.endswith(")") else f"({new}{breaks})"
        # Before Python 3.12, an f-string can't hold its own kind of quote.
        in_double = any(
            self.editor.text(f).endswith('"') for f in self._within(node, ast.JoinedStr)
        )
        if in_double or self.editor.text(node).endswith("'"):
            new = new.replace('"', "'")
        self.editor.replace(start, end, new)

    def move(self, node: ast.expr, device: str) -> bool:
        """Return whether it could be moved."""
        name, parent = f'"{device}"', self._parents[node]
        to = "cpu()" if device == "cpu" else f"to({name})"
        match node:
            case ast.Call(func=ast.Attribute(attr="cuda" | "pin_memory" as attr) as method):
                self.swap(
                    node, to if attr == "cuda" else "cpu()", self.editor.end(method) - len(attr)
                )
            case ast.Attribute(attr="is_cuda" | "is_mps" as flag):
                self.swap(
                    node, f"device.type.startswith({name})", self.editor.end(node) - len(flag)
                )
            case ast.Name() | ast.Attribute():
                return self._move_member(node, device, to)
            case ast.Constant(value=str(text)) if text.endswith("Tensor"):
                self.swap(node, f'"{text.replace(".cuda", "")}"')
                return device == "cpu"
            case _ if (
                isinstance(parent, ast.Call) and self._resolved(parent.func) == "torch.device"
            ):
                self.swap(parent, f"({name})", self.editor.end(parent.func))
            case _:
                self.swap(node, name)
        return True

    def _move_member(self, node: ast.expr, device: str, to: str) -> bool:
        member, call = self.member(node), self.call(node)
        torch = "torch" if self._aliases.get("torch") == "torch" else '__import__("torch")'
        if member.endswith("Tensor") and device == "cpu":
            self.swap(node, f"{torch}.{member}")
        elif member.endswith("Tensor") and call is not node:
            self.swap(node, f"{torch}.{member}")
            self.swap(call, f".{to}", self.editor.end(call))
        elif re.fullmatch(r"manual_seed(_all)?|[gs]et_rng_state|initial_seed", member):
            self.swap(node, f"{torch}.{member.removesuffix('_all')}")
        elif member in ("synchronize", "empty_cache") and device != "cpu":
            self.swap(call, f"{torch}.{device}.{member}" + ("" if call is node else "()"))
        elif member == "amp.autocast" and device == "cpu":
            # CPU autocast is younger. Until it came, CUDA's did nothing on a CPU.
            self.swap(node, f'getattr({torch}, "cpu", {torch}.cuda).amp.autocast')
        elif member == "amp.autocast":
            self.swap(node, f'__import__("functools").partial({torch}.autocast, "{device}")')
        else:
            new = next((new for names, new in _CALLS.items() if re.fullmatch(names, member)), "")
            if not new or call is node or isinstance(self._parents[call], ast.Attribute):
                return member in _CHECKS
            self.swap(call, new.format(device))
        return True

    def _name(self, node: ast.expr) -> str:
        parent = self._parents[node]
        match node:
            case ast.Call(func=ast.Attribute(attr="cuda" | "pin_memory")):
                return "cuda"
            case ast.Attribute(attr="is_cuda" | "is_mps" as flag):
                return flag[3:] if self._within(node, ast.Assert) else ""
            case ast.Name() | ast.Attribute() if not isinstance(parent, ast.Attribute):
                if not (found := _MEMBER.fullmatch(self._resolved(node))):
                    return ""
                if found[2] in _CHECKS:
                    return "" if self._is_printed(node) else found[1]
                return "" if _WORKS_ANYWHERE.fullmatch(found[2]) else found[1]
            case ast.Constant(value=int()) if node in self._arguments:
                return "cuda"
            case ast.Constant(value=str()) if not isinstance(parent, ast.JoinedStr):
                return self._name_in_string(node)
            case ast.JoinedStr() | ast.BinOp(left=ast.Constant()):
                return self._name_in_string(node)
            case ast.Call(func=ast.Attribute(value=ast.Constant(), attr="format")):
                return self._name_in_string(node)
        return ""

    def _name_in_string(self, node: ast.expr) -> str:
        """A string may as well be a unit or a label, unless there is a way for it into torch."""
        if not (found := _STRING.match(ast.unparse(node))):
            return ""
        statement = self.editor.text(self._within(node, ast.stmt)[0])
        if (
            found[1] == "cpu"
            and ".numpy()" in statement
            and ".to(" in ast.unparse(self._parents[node])
        ):
            return ""
        is_called_one = re.search(r"(?i)device|accelerator", statement)
        may_reach_torch = (self._passes_variables or is_called_one) and not self._is_printed(node)
        return found[1] if node in self._arguments or may_reach_torch else ""

    def _is_device_argument(self, node: ast.AST) -> bool:
        match self._parents.get(node):
            case ast.keyword(arg="device" | "map_location"):
                return True
            case ast.Call(func=function, args=[first, *_]) if first is node:
                return bool(_TAKES_DEVICE.fullmatch(self._resolved(function)))
        return False

    def _is_printed(self, node: ast.expr) -> bool:
        is_key = isinstance(self._parents[node], ast.Subscript)
        return not is_key and any(dotted(c.func) == "print" for c in self._within(node, ast.Call))

    def _resolved(self, node: ast.expr) -> str:
        root, dot, rest = dotted(node).partition(".")
        return self._aliases.get(root, root) + dot + rest

    def _within(self, node: ast.AST, kind: type[_Node]) -> list[_Node]:
        """List the nodes of that kind around `node`, innermost first."""
        found = []
        while node in self._parents:
            if isinstance(node := self._parents[node], kind):
                found.append(node)
        return found
