"""Choosing the values to judge. Nothing here keeps a tensor alive while the script runs."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref

from ..model.messages import FailedExpression, Judged, Layout, Orders, Record
from . import reader
from .failures import headline
from .held import Variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_open = open  # the workload may replace the built-in one

_WATCH, _EXPRESSION, _SHAPE, _PRINTED, _ASSIGNED = _ORDER = (
    "--watch",
    "last expression",
    "last shape printed",
    "last value printed",
    "last tensor assigned",
)


class Watcher:
    """Writes the files ``array``, ``container`` and ``value`` in `Orders.results`."""

    def __init__(self, orders: Orders, record: Record) -> None:
        self.assigned: dict[str, list[tuple[int, str]]] = {}
        self.result = ""
        """This is the variable that a script which shows nothing assigns in its last line."""
        self._orders = orders
        self.record = record
        self._rank = len(_ORDER)
        """This is the place in `_ORDER` of the most telling array so far."""
        self._unread: Callable[[], Any] | None = None
        self._assigned_at = 0
        self.variables = None if orders.metric or orders.watch else Variables(orders.results)

    def shown(self, name: str, value: Any) -> Any:
        if self.variables:
            self.variables.printed(name, value)
        return value

    def bare(self, name: str, value: Any) -> None:
        """Keep a value like a variable. A call that returns a variable's object only changed it."""
        frame = sys._getframe(1)
        is_held = any(value is other for other in frame.f_globals.values())
        if self.variables and value is not None and not (is_held and name.endswith(")")):
            self.variables.keep(f"{name} on line {frame.f_lineno}", value, is_displayed=True)

    def last(self, name: str, value: Any) -> Any:
        if not self._see(_EXPRESSION, name, value) and value is not None:
            self.shown("the last expression", value)
            with contextlib.suppress(Exception):
                text = repr(value)
                with _open(self._file("value"), "wb") as file:
                    file.write(text.encode("utf-8", "replace"))
        return value

    def printed(self, name: str, value: Any) -> Any:
        self._see(_SHAPE, name, value, now=False)
        return value

    def printed_last(self, name: str, value: Any) -> Any:
        self._see(_PRINTED, name, value)
        return value

    def leave(self, names: dict[str, Any]) -> None:
        """A function such as ``main`` is returning."""
        frame = caller = sys._getframe(1)
        while caller.f_code.co_name != "<module>" and caller.f_back:
            caller = caller.f_back
        self._look(frame.f_code.co_name, frame.f_globals, names, caller.f_lineno)

    def finish(self, names: dict[str, Any]) -> None:
        self._look("<module>", names, names, None)
        if self._orders.expect:
            try:
                value = eval(self._orders.expect, names)
                self.record.expected = bool(value.all() if hasattr(value, "all") else value)
            except BaseException as error:
                self.record.failed_expression = FailedExpression("--expect", headline(error))
        if self.variables:
            self.variables.finish()
            self.record.values_cut |= self.variables.cut

    def _look(
        self, scope: str, outer: dict[str, Any], names: dict[str, Any], line: int | None
    ) -> None:
        if self._unread and self._unread() is not None:
            self._read(self._unread())
        self._unread = None
        assigned = self.assigned.get(scope, [])
        for assigned_at, name in assigned:
            if (line or assigned_at) < self._assigned_at:
                break
            if self._see(_ASSIGNED, name, names.get(name)):
                self._assigned_at = line or assigned_at
                break
        for name in dict.fromkeys(name for _, name in reversed(assigned)):
            if self.variables and name in names and name != "_":
                label = name if line is None else f"{scope}.{name}"
                self.variables.keep(label, names[name], is_displayed=label == self.result)
        if self._orders.watch:
            self._evaluate(self._orders.watch, {**outer, **names})

    def _evaluate(self, expression: str, names: dict[str, Any]) -> None:
        try:
            value = eval(expression, names)
            if not self._see(_WATCH, expression, value) and not self._orders.metric:
                self._write("container", value)
                if not os.path.exists(self._file("container")):
                    raise TypeError(f"a {type(value).__name__} holds no data")
            self.record.failed_expression = None
        except Exception as error:
            if self._rank and not os.path.exists(self._file("container")):
                self.record.failed_expression = FailedExpression("--watch", headline(error))

    def _see(self, chosen: str, name: str, value: Any, *, now: bool = True) -> bool:
        """Returns whether it is an array."""
        layout = Layout(list(value)) if type(value).__name__ == "Size" else reader.layout(value)
        if layout and self._outranks(chosen):
            self._rank = _ORDER.index(chosen)
            self.record.judged, self._unread = Judged(name, chosen, layout), None
            self._remove("array")
            if now:
                self._read(value)
            else:
                with contextlib.suppress(TypeError):
                    self._unread = weakref.ref(value)
        return layout is not None

    def _outranks(self, chosen: str) -> bool:
        wanted = chosen == _WATCH or not self._orders.watch
        return wanted and _ORDER.index(chosen) <= self._rank

    def _read(self, value: Any) -> None:
        if self.record.judged and not self._orders.metric:
            self.record.judged.sample = reader.sample(value)
            self._write("array", value)

    def _write(self, name: str, value: Any) -> None:
        self._remove(name)
        writer = reader.Writer(self._file(name))
        if not writer.write("", value, as_array=name == "array") or writer.has_sums:
            self.record.values_cut = True
            self._remove(name)

    def _file(self, name: str) -> str:
        return os.path.join(self._orders.results, name)

    def _remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._file(name))
