"""Noting the arguments that the workload's calls leave out, or adding one to them."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import sys
import warnings
from types import CodeType, FrameType
from typing import Any

from ..model.study_messages import Announcement, OwnCall, StudyOrders, StudyRecord
from . import instrument, origins

HANDLE = "__torchbisect_defaults__"
_ANNOUNCING = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, UserWarning)
_CAUTION = re.compile(r"^( *)\.\. +(?:warning|caution|danger)::(.*(?:\n+\1 +.*)*)", re.M)
_MOST_FOLLOWED, _MOST_ANNOUNCEMENTS, _LONGEST_TEXT = 200_000, 200, 2000


class Defaults:
    """Nothing here may raise into the workload."""

    def __init__(self, orders: StudyOrders, record: StudyRecord) -> None:
        self._orders, self._record = orders, record
        self._files: dict[str, _Rewriter] = {}
        self._seen: set[str] = set()
        self._awaited: list[tuple[CodeType, OwnCall]] = []
        self._beneath: list[tuple[FrameType, OwnCall]] = []
        self._followed = 0
        if orders.defaults:
            self._watch_warnings()

    def rewriter(self, path: str, file: str) -> ast.NodeTransformer:
        self._files[path] = _Rewriter(file, self._orders)
        return self._files[path]

    def callee(self, function: Any, site: str, positional: int, keywords: tuple[str, ...]) -> Any:
        """Only the first call at each site is looked at."""
        if site not in self._seen:
            self._seen.add(site)
            with contextlib.suppress(Exception):
                self._note(function, site, positional, keywords)
        return function

    def _note(self, function: Any, site: str, positional: int, keywords: tuple[str, ...]) -> None:
        if not origins.installed(sys.modules[function.__module__].__file__ or ""):
            return
        signature = inspect.signature(function)
        given = signature.bind_partial(*[None] * positional, **dict.fromkeys(keywords)).arguments
        left_out = {
            name: _literal(one.default)
            for name, one in signature.parameters.items()
            if name not in given and one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
        }
        if not left_out:
            return
        file, line, name = site.rsplit(":", 2)
        call = self._record.calls[site] = OwnCall(
            name=function.__name__ if name.startswith("@") else name,  # a variable of pytest's
            function=f"{function.__module__}.{function.__qualname__}",
            file=file,
            line=int(line),
            defaults=left_out,
            cautions=[match[2] for match in _CAUTION.finditer(inspect.getdoc(function) or "")],
        )
        body = inspect.unwrap(function.__init__ if issubclass(type(function), type) else function)
        self._awaited.append((body.__code__, call))
        self._followed = 0
        sys.settrace(self._enter)

    def _enter(self, frame: FrameType, event: str, _: Any) -> Any:
        """A default such as None is replaced in the function, or in one that it is handed to."""
        frame.f_trace_lines = False
        self._followed += 1
        if self._awaited and frame.f_code is self._awaited[-1][0]:
            self._beneath.append((frame, self._awaited.pop()[1]))
        elif self._followed > _MOST_FOLLOWED:
            for outer, call in self._beneath:
                _settle(call, outer)
            self._awaited, self._beneath = [], []
            sys.settrace(None)
        return self._leave if self._beneath else None

    def _leave(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "return" and self._beneath:
            outer, call = self._beneath[-1]
            _settle(call, frame)
            if frame is outer:
                self._beneath.pop()
            if not self._beneath and not self._awaited:
                sys.settrace(None)
        return self._leave

    def _watch_warnings(self) -> None:
        # Unlike ``showwarning``, this hook stays in place under ``catch_warnings``.
        show, found = vars(warnings)["_showwarnmsg"], self._record.announcements

        def warn(warning: warnings.WarningMessage) -> None:
            frame: FrameType | None = sys._getframe()
            while frame and frame.f_code.co_filename not in self._files:
                frame = frame.f_back
            if frame and issubclass(warning.category, _ANNOUNCING):
                own, line = self._files[frame.f_code.co_filename], frame.f_lineno
                text = f"{warning.category.__name__}: {warning.message}"[:_LONGEST_TEXT]
                noted = Announcement(own.file, *own.statements.get(line, (line, line)), text)
                if noted not in found and len(found) < _MOST_ANNOUNCEMENTS:
                    found.append(noted)
            show(warning)

        vars(warnings)["_showwarnmsg"] = warn
        warnings.simplefilter("default", DeprecationWarning)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str, orders: StudyOrders) -> None:
        self.file, self._orders = file, orders
        self.statements: dict[int, tuple[int, int]] = {}
        """For each line, the first and the last of its simple statement."""

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.stmt) and not hasattr(node, "body"):
            span = node.lineno, getattr(node, "end_lineno", None) or node.lineno
            self.statements.update(dict.fromkeys(range(span[0], span[1] + 1), span))
        name = _dotted(node.func) if isinstance(node, ast.Call) else ""
        self.generic_visit(node)
        if name and not name.startswith((instrument.HANDLE, "@pytest_ar", "@py_builtins")):
            self._rewrite(node, f"{self.file}:{node.lineno}:{name}")
        return node

    def _rewrite(self, call: ast.Call, site: str) -> None:
        keywords = tuple(keyword.arg or "" for keyword in call.keywords)
        name, _, value = self._orders.argument.partition("=")
        if site in self._orders.argument_at and name not in keywords:
            call.keywords.append(ast.keyword(name, _constant(ast.literal_eval(value))))
        unpacks = "" in keywords or any(isinstance(one, ast.Starred) for one in call.args)
        if self._orders.defaults and not unpacks:
            hook = ast.Attribute(ast.Name(HANDLE, ast.Load()), "callee", ast.Load())
            facts = map(_constant, (site, len(call.args), keywords))
            call.func = ast.copy_location(ast.Call(hook, [call.func, *facts], []), call.func)


def _constant(value: Any) -> ast.expr:
    return ast.Constant(value)


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}".lstrip(".")
    return node.id if isinstance(node, ast.Name) else ""


def _settle(call: OwnCall, frame: FrameType) -> None:
    """Outer frames return later, and so have the last word."""
    code = frame.f_code
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        if name in call.defaults:
            value = _literal(frame.f_locals.get(name))
            if value not in ("", "None"):
                call.settled[name] = value


def _literal(value: object) -> str:
    """Empty unless it is short, and could be typed."""
    with contextlib.suppress(ValueError, SyntaxError):
        if type(value) in (type(None), bool, int, float, str) and len(repr(value)) <= 60:
            ast.literal_eval(repr(value))
            return repr(value)
    return ""
