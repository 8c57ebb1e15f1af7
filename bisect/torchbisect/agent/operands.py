"""Noting what one statement of the workload works on, each time that it is reached."""

from __future__ import annotations

import contextlib
import sys
import threading
from types import FrameType, ModuleType
from typing import Any

from ..model.study_messages import Operands, Statement
from . import origins
from .literals import Literals, is_library_module

_MOST_VARIANTS = 8
_MOST_VISITS = 500


class OperandRecorder:
    def __init__(self, statement: Statement, script: str | None, found: Operands) -> None:
        self._statement, self._found = statement, found
        self._file = statement.file or origins.own(script or "")
        self._literals = Literals()
        self._visits = 0
        found.imports, found.labels = self._literals.imports, self._literals.labels

    def start(self) -> None:
        threading.settrace(self._entered)
        sys.settrace(self._entered)

    def _entered(self, frame: FrameType, event: str, argument: object) -> Any:
        code, caller = frame.f_code, frame.f_back
        if code.co_name == "__init__" and caller and origins.own(caller.f_code.co_filename):
            with contextlib.suppress(Exception):
                self._literals.note_construction(frame)
        return self._stepped if origins.own(code.co_filename) == self._file else None

    def _stepped(self, frame: FrameType, event: str, argument: object) -> Any:
        first, last = self._statement.lines
        if event == "line" and first <= frame.f_lineno <= last:
            variant = self._operands({**frame.f_globals, **frame.f_locals})
            if variant not in self._found.variants:
                self._found.variants.append(variant)
            self._visits += 1
            if len(self._found.variants) >= _MOST_VARIANTS or self._visits >= _MOST_VISITS:
                sys.settrace(None)
        return self._stepped

    def _operands(self, names: dict[str, Any]) -> dict[str, str]:
        written = {}
        for expression in self._statement.expressions:
            with contextlib.suppress(Exception):
                value = eval(expression, names)
                if not isinstance(value, ModuleType):
                    written[expression] = self._literals.write(value)
                elif expression.isidentifier() and is_library_module(value):
                    self._found.modules[expression] = value.__name__
        return written
