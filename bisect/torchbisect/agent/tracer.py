"""Recording the workload's operations, the Python calls beneath them, or the defaults they use.

`rewriting.py` makes the workload call `begin`, `operand`, `callee` and `end`. Nothing here may
raise into it.
"""

from __future__ import annotations

import builtins
import contextlib
import inspect
import io
import opcode
import sys
import threading
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Iterator

from ..model.study_messages import (
    Announcement,
    Node,
    OperationKey,
    OwnCall,
    StudyOrders,
    StudyRecord,
)
from . import defaults, origins, torch_study
from .rewriting import Rewriter
from .summaries import Summaries, has_pixels, is_array
from .survey import Survey

_REPEATS = 50  # of one operation that are recorded; after that, only changes of shape
_MOST_BYTES = 12_000_000
_MOST_FOLLOWED, _MOST_ANNOUNCEMENTS, _LONGEST_WARNING = 200_000, 200, 2000
_ANNOUNCING = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, UserWarning)
_FORWARDS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_RETURNS = {code for name, code in opcode.opmap.items() if name.startswith(("RETURN_", "YIELD_"))}
_HERE = __file__[: -len("tracer.py")]


@dataclass
class _Open:
    """This is an operation or a call that is under way."""

    frame: FrameType
    key: OperationKey | None
    node: Node | None = None
    index: int | None = None
    """This is the index of its node or, if it is not recorded, of the nearest one around it."""
    focused: bool = False
    call: OwnCall | None = None
    """This is set while the defaults that the operation leaves out are being followed."""
    followed: int = 0
    images: dict[str, int] = field(default_factory=dict)
    """These are the summaries of the variables that another object may draw on."""


class Tracer:
    def __init__(self, orders: StudyOrders, record: StudyRecord, survey: Survey) -> None:
        self.rewriters: dict[str, Rewriter] = {}
        """This has the rewriter of each of the workload's files, by its path."""
        self._orders, self._record, self._survey = orders, record, survey
        self._focus = {tuple(key) for key in orders.focus}
        self._seconds = orders.seconds
        self._summaries = Summaries(record.summaries, numbers=orders.numbers)
        self._open: list[_Open] = []
        self._counts: Counter[str] = Counter()
        self._late: Counter[str] = Counter()
        self._called: set[str] = set()
        self._layouts: dict[str, object] = {}
        self._thread = threading.get_ident()
        self._stopped = not (orders.trace or orders.defaults)
        self._busy = self._following = False

    def begin(self, site: str, variables: dict[str, Any]) -> str:
        """`variables` are those that the operation could change in place."""
        if self._is_off():
            return site
        self._counts[site] += 1
        key = site, self._counts[site]
        entry = self._push(sys._getframe(1), key)
        entry.focused |= key in self._focus
        if self._is_worth_recording(key, entry.focused):
            with self._working():
                node = self._add(entry, Node(self._record.sites[site].name, key=key))
                node.module = torch_study.module_path(entry.frame)
                node.inputs = {name: self._summaries.add(it) for name, it in variables.items()}
                entry.images = self._images(entry.frame) if variables else {}
        self._follow_calls()
        return site

    def callee(self, function: Any, count: int, keywords: tuple[str, ...]) -> Any:
        """Note the defaults that the operation's call leaves out, the first time that it runs."""
        entry = self._open[-1] if self._open and not self._is_off() else None
        if entry and entry.key and entry.key[0] not in self._called:
            site = entry.key[0]
            self._called.add(site)
            with self._working():
                entry.call = defaults.describe(self._record.sites[site], function, count, keywords)
            if entry.call:
                self._record.calls[site] = entry.call
                self._follow_calls()
        return function

    def operand(self, value: Any) -> Any:
        node = self._current()
        if node and self._open[-1].frame is sys._getframe(1):
            with self._working():
                node.inputs[str(len(node.inputs))] = self._summaries.add(value)
        return value

    def end(self, site: str, value: Any, variables: dict[str, Any]) -> Any:
        if self._is_off():
            return value
        while self._open and (self._open[-1].key or ("",))[0] != site:
            self._open.pop()
        if not self._open:
            return value
        entry = self._open.pop()
        if self._counts[site] >= _REPEATS and self._reshaped(site, value):
            self._add_late(entry, _REPEATS)
        if entry.node:
            with self._working():
                if entry.node.result is None:
                    entry.node.result = self._summaries.add(value)
                for name in variables.keys() & entry.node.inputs.keys():
                    now = self._summaries.add(variables[name])
                    if now != entry.node.inputs[name]:
                        entry.node.changed[name] = now
                self._note_drawing(entry, entry.node, for_effect=value is None)
        self._follow_calls()
        return value

    def each(self, site: str, items: Any) -> Any:
        plain = self._stopped or isinstance(items, (range, list, tuple))
        return items if plain else self._iterate(site, items)

    def fail(self) -> None:
        """An exception is leaving a block of the workload: it ended the operations begun there."""
        if self._is_off():
            return
        outer, frame = set(), sys._getframe(1).f_back
        while frame:
            outer.add(frame)
            frame = frame.f_back
        self._unwind(sys.exc_info()[1], outer)

    def finish(self, error: BaseException | None) -> None:
        self._stopped = True
        self._unwind(error, set())

    def watch_output(self) -> None:
        """What an operation printed is its result, and a warning is noted with it."""
        # Unlike ``showwarning``, this hook stays in place under ``catch_warnings``.
        show, write = vars(warnings)["_showwarnmsg"], builtins.print

        def warn(warning: warnings.WarningMessage) -> None:
            for entry in reversed(self._open if self._current() else ()):
                if entry.node and not entry.node.warned:
                    entry.node.warned = f"{warning.category.__name__}: {warning.message}"[:400]
            if self._orders.defaults:
                self._announce(warning)
            show(warning)

        def print(*values: Any, file: Any = None, flush: bool = False, **layout: Any) -> None:
            text = io.StringIO()
            write(*values, file=text, **layout)
            node = self._current()
            if node and node.name == "print":
                node.result = self._summaries.add(text.getvalue().strip())
            write(text.getvalue(), end="", file=file, flush=flush)

        vars(warnings)["_showwarnmsg"] = warn
        if self._orders.trace:
            vars(builtins)["print"] = print
        else:
            warnings.simplefilter("default", DeprecationWarning)

    def backward_step(self, name: str, result: Any, gradient: Any) -> None:
        if self._open and self._open[-1].node and self._affordable(False):
            with self._working():
                add = self._summaries.add
                node = Node(name, self._open[-1].index, inputs={"gradient": add(gradient)})
                node.result = add(result)
                self._record.nodes.append(node)

    def _note_drawing(self, entry: _Open, node: Node, *, for_effect: bool) -> None:
        """A call that is made for its effect may draw on an image in the other release only."""
        after = self._images(entry.frame) if entry.images else {}
        for name, before in entry.images.items():
            now = after.get(name, before)
            if now != before or (for_effect and node.name != "print"):
                node.inputs[name], node.changed[name] = before, now

    def _images(self, frame: FrameType) -> dict[str, int]:
        # Reading a function's variables would keep their values alive, so only globals are read.
        found = ((name, it) for name, it in list(frame.f_globals.items()) if has_pixels(it))
        return {name: self._summaries.add(image) for name, image in found}

    def _is_off(self) -> bool:
        return self._stopped or self._busy or threading.get_ident() != self._thread

    def _is_worth_recording(self, key: OperationKey, focused: bool) -> bool:
        if not self._orders.trace:
            return False
        if key[1] == 1 or key in self._focus:
            return True
        return (key[1] <= _REPEATS or focused) and self._affordable(focused)

    def _announce(self, warning: warnings.WarningMessage) -> None:
        """Note the warning with the innermost statement of the workload, which may be an import."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_filename not in self.rewriters:
            frame = frame.f_back
        if frame and issubclass(warning.category, _ANNOUNCING):
            own, line = self.rewriters[frame.f_code.co_filename], frame.f_lineno
            text = f"{warning.category.__name__}: {warning.message}"[:_LONGEST_WARNING]
            noted = Announcement(own.file, *own.statements.get(line, (line, line)), text)
            found = self._record.announcements
            if noted not in found and len(found) < _MOST_ANNOUNCEMENTS:
                found.append(noted)

    def _current(self) -> Node | None:
        return self._open[-1].node if self._open and not self._is_off() else None

    def _affordable(self, focused: bool) -> bool:
        """Two thirds of the budget are kept for what is in focus."""
        size = self._summaries.size + 250 * len(self._record.nodes)
        if focused:
            return self._seconds > 0 and size < _MOST_BYTES
        return self._seconds > 10 and size < _MOST_BYTES / 3

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        self._busy, started = True, time.process_time()
        with self._survey.switched(on=False), contextlib.suppress(Exception):
            yield
        self._busy = False
        self._seconds -= time.process_time() - started

    def _push(self, frame: FrameType, key: OperationKey | None) -> _Open:
        entry = _Open(frame, key)
        if self._open:
            entry.index, entry.focused = self._open[-1].index, self._open[-1].focused
        self._open.append(entry)
        return entry

    def _add(self, entry: _Open, node: Node) -> Node:
        node.parent = entry.index
        entry.node, entry.index = node, len(self._record.nodes)
        self._record.nodes.append(node)
        return node

    def _add_late(self, entry: _Open, most: int) -> None:
        if self._orders.trace and entry.key and not entry.node and self._late[entry.key[0]] < most:
            self._late[entry.key[0]] += 1
            self._add(entry, Node(self._record.sites[entry.key[0]].name, key=entry.key, late=True))

    def _reshaped(self, site: str, value: Any) -> bool:
        with contextlib.suppress(Exception):
            if is_array(value) and torch_study.readable(value):
                layout = value.shape, value.dtype
                before, self._layouts[site] = self._layouts.get(site, layout), layout
                return bool(layout != before)
        return False

    def _iterate(self, site: str, items: Any) -> Iterator[Any]:
        iterator, done = None, object()
        while True:
            self.begin(site, {})
            self.operand(items)
            iterator = iter(items) if iterator is None else iterator
            item = self.end(site, next(iterator, done), {})
            if item is done:
                return
            yield item

    def _unwind(self, error: BaseException | None, outer: set[FrameType]) -> None:
        while self._open and self._open[-1].frame not in outer:
            entry = self._open.pop()
            self._add_late(entry, 2 * _REPEATS)
            if entry.node and error:
                entry.node.raised = _raised(error)
        self._follow_calls()

    def _follow_calls(self) -> None:
        entry = self._open[-1] if self._open and not self._stopped else None
        wanted = bool(entry and (entry.focused or entry.call))
        if wanted != self._following:
            self._following = wanted
            sys.settrace(self._call if wanted else None)

    def _call(self, frame: FrameType, event: str, _: Any) -> Any:
        code, file = frame.f_code, origins.installed(frame.f_code.co_filename)
        if self._busy:
            return None
        frame.f_trace_lines = False
        if code.co_name == "_find_and_load" or code.co_filename.startswith(_HERE + "watch"):
            self._busy = True
            return self._look_away
        self._stopped |= torch_study.starts_dynamo(file, code.co_name)
        if self._stopped or not self._open or not self._affordable(True):
            sys.settrace(None)
        elif file and self._orders.defaults:
            return self._follow_defaults(frame)
        elif file and not code.co_name.startswith("<"):
            with self._working():
                return self._enter(frame, file)
        return None

    def _follow_defaults(self, frame: FrameType) -> Any:
        """Have the frame settle the defaults when it returns, or now if the call is too long."""
        entry = self._open[-1]
        call = entry.call
        if not call:
            return None

        def follow(frame: FrameType, event: str, _: Any) -> Any:
            if event == "return":
                defaults.settle(call, frame)
            return follow

        entry.followed += 1
        if entry.followed <= _MOST_FOLLOWED:
            return follow
        while frame.f_back and frame is not entry.frame:
            defaults.settle(call, frame)
            frame = frame.f_back
        entry.call = None
        self._follow_calls()
        return None

    def _look_away(self, frame: FrameType, event: str, _: Any) -> Any:
        self._busy = event != "return"
        return self._look_away

    def _enter(self, frame: FrameType, file: str) -> Any:
        code, entry = frame.f_code, self._push(frame, None)
        node = self._add(entry, Node(_qualified(frame), place=(file, code.co_firstlineno)))
        node.takes_anything = code.co_flags & _FORWARDS == _FORWARDS
        for name, value in frame.f_locals.items():
            node.inputs[name] = self._summaries.add(value, tables=False)
        if code.co_name == "forward":
            node.module = torch_study.module_path(frame)

        def follow(frame: FrameType, event: str, value: Any) -> Any:
            if event == "exception":
                node.raised = _raised(value[1])
            elif event == "return":
                while any(other is entry for other in self._open):
                    self._open.pop()
                # The event is the same for a return of None and for an exception on its way out.
                if code.co_code[frame.f_lasti] in _RETURNS or not node.raised:
                    with self._working():
                        node.raised, node.result = "", self._summaries.add(value, tables=False)
            return follow

        return follow


def _raised(error: BaseException) -> str:
    if isinstance(error, SystemExit) and not error.code:  # as click ends a command that went well
        return ""
    with contextlib.suppress(Exception):
        return f"{type(error).__name__}: {error}"[:300]
    return type(error).__name__


def _qualified(frame: FrameType) -> str:
    code = frame.f_code
    owners = type(frame.f_locals.get("self")).__mro__[:-1]
    defined = {o.__name__: vars(o)[code.co_name] for o in owners if code.co_name in vars(o)}
    exact = [name for name, method in defined.items() if getattr(method, "__code__", 0) is code]
    return ".".join([*(exact or list(defined))[:1], code.co_name])
