"""Recording the workload's operations and the Python calls beneath them, to find a cause."""

from __future__ import annotations

import builtins
import contextlib
import inspect
import io
import opcode
import sys
import time
import warnings
from collections import Counter
from threading import get_ident
from types import FrameType
from typing import Any, Iterator

from ..model.study_messages import Node, OperationKey, StudyOrders, StudyRecord
from . import torch_study
from .imports import AGENT, Hooks, installed, patch
from .recorder import Entry, Recorder, described
from .summaries import Summaries, has_pixels, is_array
from .survey import Survey

_REPEATS = 50  # of one operation that are recorded; after that, only changes of shape
_MOST_BYTES = 12_000_000
_FORWARDS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_RETURNS = {code for name, code in opcode.opmap.items() if name.startswith(("RETURN_", "YIELD_"))}


class _Open(Entry):
    """This is an operation or, without a site, a call in a package."""

    def __init__(self, site: str, frame: FrameType, around: _Open | None) -> None:
        super().__init__(site, frame)
        self.key: OperationKey | None = None
        self.node: Node | None = None
        self.index: int | None = around.index if around else None
        """This is the index of its node or, if it is not recorded, of the nearest one around it."""
        self.focused: bool = around.focused if around else False
        self.images: dict[str, int] = {}
        """These are the summaries of the variables that another object may draw on."""


class Tracer(Recorder):
    open: list[_Open]

    def __init__(self, orders: StudyOrders, record: StudyRecord, survey: Survey, hooks: Hooks):
        super().__init__(record.sites)
        self._nodes, self._survey, self._seconds = record.nodes, survey, orders.seconds
        self._focus = {tuple(key) for key in orders.focus}
        self._summaries = Summaries(record.summaries, numbers=orders.numbers)
        self._counts: Counter[str] = Counter()
        self._late: Counter[str] = Counter()
        self._layouts: dict[str, object] = {}
        self._stopped = self._following = False
        patch(builtins, "print", self._print)
        hooks.after("torch", lambda torch: torch_study.watch_backward(torch, self._backward_step))

    def due(self, gate: str) -> bool:
        return not self._stopped and get_ident() == self._thread

    def _push(self, site: str, frame: FrameType, variables: dict[str, Any]) -> None:
        self._counts[site] += 1
        entry = self._open(site, frame)
        key = entry.key = site, self._counts[site]
        entry.focused |= key in self._focus
        is_wanted = (key[1] <= _REPEATS or entry.focused) and self._affordable(entry.focused)
        if is_wanted or key[1] == 1 or key in self._focus:
            with self._working():
                node = self._add(entry, Node(self.sites[site].name, key=key))
                node.module = torch_study.module_path(frame)
                node.inputs = {name: self._summaries.add(it) for name, it in variables.items()}
                entry.images = self._images(frame) if variables else {}

    def _note_operand(self, value: Any, reading: Any) -> None:
        node = self.open[-1].node
        if node:
            with self._working():
                node.inputs[str(len(node.inputs))] = self._summaries.add(value)

    def _pop(self, value: Any, variables: dict[str, Any]) -> None:
        entry = self.open.pop()
        if self._counts[entry.site] >= _REPEATS and self._reshaped(entry.site, value):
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

    def _pop_failed(self, error: BaseException | None) -> None:
        entry = self.open.pop()
        self._add_late(entry, 2 * _REPEATS)
        if entry.node and error:
            entry.node.raised = _raised(error)

    def _moved(self) -> None:
        wanted = bool(self.open) and self.open[-1].focused and not self._stopped
        if wanted != self._following:
            self._following = wanted
            sys.settrace(self._call if wanted else None)

    def _warned(self, warning: warnings.WarningMessage) -> None:
        for entry in self.open if self.is_on() and self.open[-1].node else ():
            if entry.node and not entry.node.warned:
                entry.node.warned = described(warning.message)

    def _print(self, call: Any, *_: Any) -> Any:
        """What an operation printed is its result."""
        node = self.open[-1].node if self.is_on() else None
        if not node or node.name != "print":
            return call()
        text = io.StringIO()
        call(file=text)
        node.result = self._summaries.add(text.getvalue().strip())
        return call.func(text.getvalue(), **{**call.keywords, "end": ""})

    def _backward_step(self, name: str, result: Any, gradient: Any) -> None:
        if self.open and self.open[-1].node and self._affordable(False):
            with self._working():
                add = self._summaries.add
                node = Node(name, self.open[-1].index, inputs={"gradient": add(gradient)})
                node.result = add(result)
                self._nodes.append(node)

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

    def _affordable(self, focused: bool) -> bool:
        """Two thirds of the budget are kept for what is in focus."""
        size = self._summaries.size + 250 * len(self._nodes)
        if focused:
            return self._seconds > 0 and size < _MOST_BYTES
        return self._seconds > 10 and size < _MOST_BYTES / 3

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        started = time.process_time()
        with self._unseen(), self._survey.switched(on=False), contextlib.suppress(Exception):
            yield
        self._seconds -= time.process_time() - started

    def _open(self, site: str, frame: FrameType) -> _Open:
        self.open.append(_Open(site, frame, self.open[-1] if self.open else None))
        return self.open[-1]

    def _add(self, entry: _Open, node: Node) -> Node:
        node.parent = entry.index
        entry.node, entry.index = node, len(self._nodes)
        self._nodes.append(node)
        return node

    def _add_late(self, entry: _Open, most: int) -> None:
        if entry.key and not entry.node and self._late[entry.site] < most:
            self._late[entry.site] += 1
            self._add(entry, Node(self.sites[entry.site].name, key=entry.key, late=True))

    def _reshaped(self, site: str, value: Any) -> bool:
        with contextlib.suppress(Exception):
            if is_array(value) and torch_study.readable(value):
                layout = value.shape, value.dtype
                before, self._layouts[site] = self._layouts.get(site, layout), layout
                return bool(layout != before)
        return False

    def _call(self, frame: FrameType, event: str, _: Any) -> Any:
        if not self._thread:
            return None
        code, file = frame.f_code, installed(frame.f_code.co_filename)
        frame.f_trace_lines = False
        if code.co_name == "_find_and_load" or code.co_filename.startswith(AGENT + "watch"):
            self._thread = None
            return self._look_away
        # Dynamo would compile the tracer along with the model.
        is_dynamo = file == "torch/_dynamo/eval_frame.py"
        self._stopped |= is_dynamo and code.co_name.startswith(("optimize", "export"))
        if self._stopped or not self.open or not self._affordable(True):
            sys.settrace(None)
        elif file and not code.co_name.startswith("<"):
            with self._working():
                return self._enter(frame, file)
        return None

    def _look_away(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "return":
            self._thread = get_ident()
        return self._look_away

    def _enter(self, frame: FrameType, file: str) -> Any:
        code, entry = frame.f_code, self._open("", frame)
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
                while entry in self.open:
                    self.open.pop()
                # The event is the same for a return of None and for an exception on its way out.
                if code.co_code[frame.f_lasti] in _RETURNS or not node.raised:
                    with self._working():
                        node.raised, node.result = "", self._summaries.add(value, tables=False)
            return follow

        return follow


def _raised(error: BaseException) -> str:
    went_well = isinstance(error, SystemExit) and not error.code  # as click ends a command
    return "" if went_well else described(error, 300)


def _qualified(frame: FrameType) -> str:
    code = frame.f_code
    owners = type(frame.f_locals.get("self")).__mro__[:-1]
    defined = {o.__name__: vars(o)[code.co_name] for o in owners if code.co_name in vars(o)}
    exact = [name for name, method in defined.items() if getattr(method, "__code__", 0) is code]
    return ".".join([*(exact or list(defined))[:1], code.co_name])
