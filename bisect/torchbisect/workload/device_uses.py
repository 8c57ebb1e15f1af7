"""Finding where a script names a device, and which one it is sure to use."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from torchbisect.workload.syntax import dotted
from torchbisect.workload.unreached import does_work

_DEVICE = re.compile(r"(cpu|cuda|mps)(?::(?:\d*|%[ds]|\{\w*\}))?")
_NAMESPACE = re.compile(r"torch\.(?:backends\.(?=mps\.is_))?(cuda|mps)\.(.+)")
_TAKES_DEVICE = re.compile(
    r"torch\.(.*\.)?(device|autocast|Generator|load|set_default_(device|tensor_type))|.*\.(to|type)"
)
_NAMES_A_DEVICE = re.compile(r"(?i)device|map_location|accelerator")
_CHECKS = ("is_available", "is_built", "device_count")
_WORKS_ANYWHERE = re.compile(r"amp\..*|empty_cache|manual_seed(_all)?|is_\w+|\w*Error|\w*memory_.*")


@dataclass(frozen=True)
class Use:
    node: ast.expr
    device: str
    kind: Literal["name", "type name", "method", "member", "check", "pinning", "flag"]
    member: str = ""
    """What follows ``torch.cuda.`` or ``torch.mps.``."""


class DeviceUses:
    """The places in a script that name a device, or may do so."""

    def __init__(self, tree: ast.Module) -> None:
        nodes = list(ast.walk(tree))
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.aliases: dict[str, str] = {}
        self._reads: dict[str, list[ast.expr]] = defaultdict(list)
        """Where each variable, attribute or key is read, by its last name."""
        self._functions: dict[str, list[str]] = {}
        """The script's own functions and classes, with their positional parameters."""
        for node in nodes:
            match node:
                case ast.Import(names=names):
                    for alias in names:
                        root = alias.name.partition(".")[0]
                        self.aliases[alias.asname or root] = alias.name if alias.asname else root
                case ast.ImportFrom(module=module, names=names):
                    self.aliases |= {a.asname or a.name: f"{module}.{a.name}" for a in names}
                case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
                    self._reads[_last_name(node)].append(node)
                case ast.Subscript(slice=ast.Constant(value=str(key)), ctx=ast.Load()):
                    self._reads[key].append(node)
                case ast.FunctionDef(name=name, args=ast.arguments(args=parameters)):
                    if name == "__init__":
                        name = getattr(self.parents[node], "name", name)
                    self._functions[name] = [p.arg for p in parameters if p.arg != "self"]
        self._has_torch = any(name.partition(".")[0] == "torch" for name in self.aliases.values())
        self.uses = [use for n in nodes if isinstance(n, ast.expr) and (use := self._use(n))]

    def required(self) -> str:
        """Return the device that the script is sure to use. In doubt, it runs on the CPU."""
        needed = [use for use in self.uses if self._requires_device(use)]
        if any(use.kind == "check" and self._has_fallback(use.node) for use in self.uses):
            # The check may guard anything but a `.cuda()` that always runs.
            needed = [use for use in needed if use.kind == "method" and self._always_runs(use.node)]
        for use in needed:
            if use.kind not in ("name", "type name") or self._reaches_torch(use.node):
                return use.device
        return "cpu"

    def ancestors(self, node: ast.AST) -> list[ast.AST]:
        found = []
        while node in self.parents:
            found.append(node := self.parents[node])
        return found

    def is_printed(self, node: ast.AST) -> bool:
        calls = (a for a in self.ancestors(node) if isinstance(a, ast.Call))
        return any(dotted(call.func) == "print" for call in calls)

    def resolve(self, node: ast.AST) -> str:
        root, dot, rest = dotted(node).partition(".")
        return self.aliases.get(root, root) + dot + rest

    def _use(self, node: ast.expr) -> Use | None:
        parent = self.parents[node]
        match node:
            case ast.Constant(value=str(text)) if not isinstance(parent, ast.JoinedStr):
                if re.fullmatch(r"torch\.cuda\.\w+Tensor", text) and not self.is_printed(node):
                    return Use(node, "cuda", "type name")
                if text == "cpu" and self._is_for_numpy(node):
                    return None
                if found := _DEVICE.fullmatch(text):
                    whole = (
                        node if text[-1].isalnum() and "%" not in text else self._whole_name(node)
                    )
                    return Use(whole, found[1], "name") if self._is_device(whole) else None
            case ast.JoinedStr(values=[ast.Constant(value="cuda:" | "mps:" as text), _]):
                return Use(node, text[:-1], "name") if self._is_device(node) else None
            case ast.Constant(value=True):
                if isinstance(parent, ast.keyword) and parent.arg == "pin_memory":
                    return Use(node, "cuda", "pinning")
            case ast.Constant(value=int()) if self._is_ordinal(node):
                return Use(node, "cuda", "name")
            case ast.Attribute(attr="is_cuda" | "is_mps" as flag):
                if any(isinstance(a, ast.Assert) for a in self.ancestors(node)):
                    return Use(node, flag[3:], "flag")
            case ast.Call(func=ast.Attribute(attr="cuda" | "pin_memory" as method)):
                return Use(node, "cuda", "method" if method == "cuda" else "pinning")
            case ast.Name() | ast.Attribute() if not isinstance(parent, ast.Attribute):
                if found := _NAMESPACE.fullmatch(self.resolve(node)):
                    return Use(
                        node, found[1], "check" if found[2] in _CHECKS else "member", found[2]
                    )
        return None

    def _is_for_numpy(self, node: ast.expr) -> bool:
        """``x.to("cpu").numpy()`` needs the CPU wherever the rest runs."""
        call = self.parents[node]
        moves = isinstance(call, ast.Call) and dotted(call.func).endswith(".to")
        return moves and any(getattr(a, "attr", "") == "numpy" for a in self.ancestors(node))

    def _whole_name(self, start: ast.expr) -> ast.expr:
        """Return all of ``"cuda:" + i``, ``"cuda:%d" % i`` or ``"cuda:{}".format(i)``."""
        match self.ancestors(start):
            case [ast.BinOp() as whole, *_]:
                return whole
            case [ast.Attribute(attr="format"), ast.Call() as whole, *_]:
                return whole
        return start

    def _is_ordinal(self, node: ast.Constant) -> bool:
        if isinstance(node.value, bool):
            return False
        match self.parents[node]:
            case ast.keyword(arg="device"):
                return True
            case ast.Assign(targets=[target]):
                reads = (self.parents[read] for read in self._reads[_last_name(target)])
                return dotted(target) == "device" or any(
                    isinstance(read, ast.keyword) and read.arg == "device" for read in reads
                )
            case ast.Call(func=function, args=[first, *_]) if first is node:
                return bool(re.fullmatch(r".*\.to|torch\.device", self.resolve(function)))
        return False

    def _is_device(self, value: ast.expr) -> bool:
        """Tell a string that `--device` should change from a unit, a label or a question."""
        for place in self._places(value, surely=False):
            if _NAMES_A_DEVICE.search(self._name_given_to(place)):
                return True
            # Another library's `.to("mps")` converts to metres per second.
            if self._is_device_argument(place) and (
                self._has_torch or "mps" not in ast.unparse(value)
            ):
                return True
        match self.ancestors(value):
            case [ast.Compare() as comparison, ast.Assert(), *_]:
                return bool(_NAMES_A_DEVICE.search(ast.unparse(comparison)))
            case [ast.Subscript(value=table), *_]:
                # After `results[device] = ...`, the key is the name of a device that moves.
                uses = (self.parents[read] for read in self._reads[_last_name(table)])
                keys = (use.slice for use in uses if isinstance(use, ast.Subscript))
                return any(isinstance(k, ast.Name) and self._is_ever_a_device(k.id) for k in keys)
        return False

    def _is_ever_a_device(self, variable: str) -> bool:
        return any(map(self._reaches_torch, self._reads[variable]))

    def _has_fallback(self, check: ast.expr) -> bool:
        """Whether the script has something to do when an availability check fails."""
        statement = self._statement(check)
        if isinstance(statement, ast.If):
            negated = ast.unparse(statement.test).startswith("not ")
            otherwise = statement.body if negated else statement.orelse
            if otherwise and re.match(r"raise|(sys\.)?exit\(", ast.unparse(otherwise[-1])):
                return False
            return not self._is_all_there_is(statement, otherwise)
        if isinstance(statement, ast.Expr):
            return any(isinstance(a, ast.IfExp) for a in self.ancestors(check))
        return not isinstance(statement, ast.Assert)

    def _is_all_there_is(self, guarded: ast.If, otherwise: list[ast.stmt]) -> bool:
        """Tell whether a script that fails this check can at most say so."""
        script = self.parents[guarded]
        if not isinstance(script, ast.Module):
            return False
        others = (statement for statement in script.body if statement is not guarded)
        says_so = all(ast.unparse(statement).startswith("print('") for statement in otherwise)
        return says_so and not any(map(does_work, others))

    def _statement(self, node: ast.expr) -> ast.stmt:
        return next(a for a in self.ancestors(node) if isinstance(a, ast.stmt))

    def _always_runs(self, node: ast.AST) -> bool:
        plain = ast.Module | ast.Assign | ast.Expr | ast.Call | ast.Attribute | ast.keyword
        return all(isinstance(ancestor, plain) for ancestor in self.ancestors(node))

    def _requires_device(self, use: Use) -> bool:
        if use.kind == "check":
            return isinstance(self._statement(use.node), ast.Assert | ast.If)
        if use.device == "cpu" or use.kind == "flag" or _WORKS_ANYWHERE.fullmatch(use.member):
            return False
        if use.kind == "pinning" and isinstance(use.node, ast.Constant):
            return False
        for ancestor in self.ancestors(use.node):
            match ancestor:
                case ast.If(test=test) | ast.IfExp(test=test):
                    if "__name__" not in ast.unparse(test):
                        return False
                case ast.Try(handlers=handlers):
                    if any(re.search(r"cpu|pass$", ast.unparse(h)) for h in handlers):
                        return False
        return True

    def _reaches_torch(self, value: ast.expr) -> bool:
        places = self._places(value, surely=True)
        return self._has_torch and any(map(self._is_device_argument, places))

    def _places(self, value: ast.expr, *, surely: bool) -> Iterator[ast.expr]:
        """Follow a value through variables, keys, loops and parameters.

        Unless `surely` is set, also follow it through choices that are made as the script runs.
        """
        waiting, seen = [value], set[ast.expr]()
        while waiting:
            if (node := waiting.pop()) in seen:
                continue
            seen.add(node)
            yield node
            if name := self._name_given_to(node):
                waiting += self._reads[name]
            match parent := self.parents[node]:
                case ast.List() | ast.Tuple():
                    waiting.append(parent)
                case _ if surely:
                    pass
                case ast.IfExp() | ast.BoolOp() | ast.Set():
                    waiting.append(parent)
                case ast.Dict(keys=keys) if node not in keys:
                    waiting += self._lookups(parent)
                case ast.Subscript(value=table, slice=ast.Constant(value=int())) if table is node:
                    waiting.append(parent)
                case ast.Call(func=ast.Attribute(attr="get" | "getenv"), args=[_, default]):
                    waiting += [parent] if default is node else []
                case ast.Return():
                    owner = next(a for a in self.ancestors(node) if hasattr(a, "decorator_list"))
                    calls = (self.parents[read] for read in self._reads[vars(owner)["name"]])
                    waiting += (call for call in calls if isinstance(call, ast.Call))

    def _lookups(self, table: ast.Dict) -> list[ast.expr]:
        """Return the lookups in `table` whose key is not written out."""
        uses = (self.parents[read] for read in (table, *self._reads[self._name_given_to(table)]))
        lookups = (use for use in uses if isinstance(use, ast.Subscript))
        return [use for use in lookups if not isinstance(use.slice, ast.Constant)]

    def _is_device_argument(self, value: ast.expr) -> bool:
        match self.ancestors(value):
            case [ast.keyword(arg="device" | "map_location"), ast.Call(func=function), *_]:
                return dotted(function) not in self._functions
            case [ast.Call(func=function), *_] | [ast.keyword(), ast.Call(func=function), *_]:
                return bool(_TAKES_DEVICE.fullmatch(self.resolve(function)))
        return False

    def _name_given_to(self, value: ast.expr) -> str:
        """Return the variable, the key or the parameter that receives a value, if there is one."""
        match self.ancestors(value):
            case [ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target), *_]:
                return _last_name(target)
            case [ast.For(target=target) | ast.comprehension(target=target), *_]:
                return _last_name(target)
            case [ast.Tuple(elts=values), ast.Assign(targets=[ast.Tuple(elts=targets)]), *_]:
                return _last_name(dict(zip(values, targets, strict=False)).get(value, value))
            case [ast.keyword(arg="default"), ast.Call(args=[*_, ast.Constant(value=flag)]), *_]:
                return str(flag).lstrip("-")  # An option of argparse.
            case [ast.keyword(arg=str(name)), *_]:
                return name
            case [ast.arguments(args=parameters, defaults=defaults), *_] if value in defaults:
                names = (parameter.arg for parameter in reversed(parameters))
                return dict(zip(reversed(defaults), names, strict=False)).get(value, "")
            case [ast.Dict(keys=keys, values=values), *_] if value in values:
                key = keys[values.index(value)]
                return str(key.value) if isinstance(key, ast.Constant) else ""
            case [ast.Call(func=function, args=values), *_]:
                taken = self._functions.get(_last_name(function), [])
                return dict(zip(values, taken, strict=False)).get(value, "")
        return ""


def _last_name(node: ast.AST) -> str:
    return dotted(node).rpartition(".")[2]
