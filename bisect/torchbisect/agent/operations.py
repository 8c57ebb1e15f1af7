"""Writing down every operation of the workload, for `torchbisect diff`.

It stands in for the tracer behind the same rewritten code. That one keeps samples in memory; this
writes a digest of each whole value to a file, test by test. Nothing here may raise into the
workload.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import os
import random
import sys
import warnings
from collections.abc import MappingView
from io import IOBase
from itertools import islice
from pathlib import Path
from threading import get_ident
from types import FrameType
from typing import Any, Iterator

from ..model.messages import Orders
from ..model.study_messages import FILES, MODEL, OWN, Operation, Site, StudyOrders
from . import origins
from .fingerprints import Fingerprint, Reader, is_data
from .imports import Hooks
from .layers import Layers

_open = open  # the workload may replace the built-in one
_BATCH, _MOST_KEPT_BYTES = 2000, 2_000_000_000
_BYTES_PER_UNIT, _LARGEST_FILE = 4000, 100_000_000
_PLAIN = (list, tuple, range, dict, set, str, MappingView)


class Entry:
    """This is an operation that is under way."""

    def __init__(self, operation: Operation, frame: FrameType, keep: bool) -> None:
        self.operation, self.frame, self.keep = operation, frame, keep
        self.variables: dict[int, str] = {}
        """This has the names of the variables that it could change, by the ids of their values."""
        self.printed: list[str] = []
        self.file = ""
        """It opened this file for writing."""
        self.draws: object = None
        self.written = self.skipped = 0
        self.is_composite = False
        """A layer ran inside it, or another operation that drew random numbers."""


class OperationLog:
    def __init__(self, orders: Orders, study: StudyOrders, hooks: Hooks) -> None:
        self.sites: dict[str, Site] = {}
        self.open: list[Entry] = []
        self._effort, self._keep, self._thorough = study.effort, study.keep, study.thorough
        self._folder = Path(orders.results)
        self._reader = Reader(str(self._folder.parent))
        self._layers = Layers(self, self._folder)
        self._thread: int | None = get_ident()
        self.scope = ""
        """This is the test under way, if there is one."""
        self._kept_sites: set[str] = set()
        self._counts: dict[str, int] = {}
        self._work: dict[str, int] = {}
        self._thinned: set[str] = set()
        self._in_threads: set[str] = set()
        self._batch: list[Operation] = []
        self._kept: set[str] = set()
        self._places: dict[str, int] = {}
        self._written = self._sites_written = self._kept_bytes = self._entropy = 0
        self._skipped, self._is_thorough = 0, False
        self._written_files: set[object] = set()
        self._enter_scope("")
        self._watch_process()
        hooks.after("torch", self._layers.watch)
        hooks.after("unittest", self._watch_unittest)
        hooks.after("_pytest.runner", self._watch_pytest)
        hooks.after("_pytest.config", _keep_tests_in_this_process)

    def due(self, gate: str) -> bool:
        """Tell whether to trace this repeat. Once its effort is spent, few of them are."""
        if get_ident() != self._thread:
            if self._thread:
                self._in_threads.add(gate)
            return False
        count = self._counts[gate] = self._counts.get(gate, 0) + 1
        work = self._work.get(gate, 0)
        if work < self._effort or (not count & (count - 1) and work < 2 * self._effort):
            return True
        if self._is_thorough or (count == 1 and not self.open):
            return True
        self._skipped += 1
        self._thinned.add(gate)
        return False

    def begin(self, site: str, variables: dict[str, Any]) -> str:
        count = self._counts.get(self.sites[site].gate, 0)
        entry = self.push(Operation(site, count), sys._getframe(1))
        entry.variables = {id(value): name for name, value in variables.items()}
        return site

    def operand(self, value: Any) -> Any:
        if self.open and self.open[-1].frame is sys._getframe(1):
            self._note_operand(value, self.read(self.open[-1], value))
        return value

    def end(self, site: str, value: Any, variables: dict[str, Any]) -> Any:
        self._end(site, value, variables)
        return value

    def end_as_operand(self, site: str, value: Any, variables: dict[str, Any]) -> Any:
        found = self._end(site, value, variables)
        if found and self.open and self.open[-1].frame is sys._getframe(1):
            self._store(self.open[-1], found)
            self._note_operand(value, found)
        return value

    def each(self, site: str, items: Any) -> Any:
        return items if isinstance(items, _PLAIN) else self._iterate(site, items)

    def fail(self) -> None:
        """An exception is leaving a block of the workload: it ended the operations begun there."""
        if self.open and get_ident() == self._thread:
            outer, frame = set(), sys._getframe(1).f_back
            while frame:
                outer.add(frame)
                frame = frame.f_back
            self._unwind(sys.exc_info()[1], outer)

    def finish(self, error: BaseException | None) -> None:
        if self._thread:
            self._unwind(error, set())
            self._flush()
            self._thread = None

    def is_on(self) -> bool:
        return bool(self.open) and get_ident() == self._thread

    def push(self, operation: Operation, frame: FrameType) -> Entry:
        entry = Entry(operation, frame, operation.site in self._kept_sites)
        self._restart(entry)
        self.open.append(entry)
        return entry

    def pop(self, result: Any) -> Fingerprint:
        entry = self.open.pop()
        operation, found = entry.operation, self.read(entry, result)
        operation.result, operation.made = found.digest, found.handles
        if MODEL in found.handles and not operation.backward:
            self._layers.watch_gradients(operation, result)
        operation.inside = self._written - entry.written
        operation.is_thinned = self._skipped != entry.skipped
        if self.open and (operation.drew or operation.module or entry.is_composite):
            self.open[-1].is_composite = True
        self._written += 1
        self._batch.append(operation)
        if len(self._batch) == _BATCH:
            self._flush()
        return found

    def read(self, entry: Entry, value: Any) -> Fingerprint:
        thread, self._thread = self._thread, None  # as `_unseen` does, which is too slow for here
        try:
            found = self._reader.read(value)
        finally:
            self._thread = thread
        if not entry.operation.module:
            gate = self.sites[entry.operation.site].gate
            work = len(found.parts) + found.size // _BYTES_PER_UNIT
            self._work[gate] = self._work.get(gate, 0) + work
        self._store(entry, found)
        return found

    def note_draws(self, entry: Entry) -> None:
        entry.operation.drew |= self._draws(entry) != entry.draws

    def _restart(self, entry: Entry) -> None:
        """What it took to compute the operands is not the operation's own doing."""
        entry.written, entry.skipped, entry.draws = self._written, self._skipped, self._draws(entry)

    def _note_operand(self, value: Any, found: Fingerprint) -> None:
        entry = self.open[-1]
        operation, site = entry.operation, self.sites[entry.operation.site]
        # Only the first operand, which is what is called, makes the operation the workload's own.
        operation.handles += [it for it in found.handles if it != OWN or not operation.inputs]
        operation.inputs.append(found.digest)
        self._restart(entry)
        operation.drew |= found.is_random
        if id(value) in entry.variables and (found.is_mutable or site.is_statement):
            operation.changed[entry.variables[id(value)]] = [found.digest]
        if site.name == "print" and len(operation.inputs) > 1:
            with contextlib.suppress(Exception), self._unseen():
                entry.printed.append(str(value))
        elif site.is_statement and _may_be_view(value):
            for name, other in _data_in(entry.frame).items():
                if name not in operation.changed:
                    operation.changed[name] = [self.read(entry, other).digest]

    def _end(self, site: str, value: Any, variables: dict[str, Any]) -> Fingerprint | None:
        while self.open and self.open[-1].operation.site != site:
            self.open.pop()
        if not self.open:
            return None
        entry = self.open[-1]
        self.note_draws(entry)
        if (
            entry.operation.drew
            and not entry.is_composite
            and self._layers.share_draws(entry.operation, value)
        ):
            self._work[self.sites[site].gate] = 0  # a draw that is not traced is not shared
        changed = entry.operation.changed
        if changed.keys() - variables.keys():
            variables = {**_data_in(entry.frame), **variables}
        for name in changed.keys() & variables.keys():
            changed[name].append(self.read(entry, variables[name]).digest)
        if entry.file and not isinstance(value, IOBase):
            # Files of other kinds may well hold the version of whatever wrote them.
            with contextlib.suppress(OSError, UnicodeError), self._unseen():
                path = Path(entry.file)
                if path.is_file() and path.stat().st_size < _LARGEST_FILE:
                    lines = path.read_bytes().decode().split("\n")
                    changed["the file"] = [self.read(entry, it).digest for it in (None, lines)]
        return self.pop("\n".join(entry.printed) if entry.printed else value)

    def _draws(self, entry: Entry) -> object:
        """Return the state of the generators. Most are slow to read, and matter only if kept."""
        states = [self._layers.generator_state()]
        if entry.keep:
            states += self._entropy, random.getstate()
            with contextlib.suppress(KeyError, AttributeError):
                _, key, *rest = sys.modules["numpy.random"].get_state()
                states += key.tobytes(), rest
        return states

    @contextlib.contextmanager
    def _unseen(self) -> Iterator[None]:
        thread, self._thread = self._thread, None
        try:
            yield
        finally:
            self._thread = thread

    def _iterate(self, site: str, items: Any) -> Iterator[Any]:
        iterator, done, sources = iter(items), object(), [items]
        while True:
            if self.due(site):
                self.begin(site, {})
                self.operand(sources.pop() if sources else None)
                self.operand(iterator)
                item = self.end(site, next(iterator, done), {})
            else:
                item = next(iterator, done)
            if item is done:
                return
            yield item

    def _unwind(self, error: BaseException | None, outer: set[FrameType]) -> None:
        while self.open and self.open[-1].frame not in outer:
            self.open[-1].operation.raised = _described(error)
            self.pop(None)

    def _store(self, entry: Entry, found: Fingerprint) -> None:
        if not entry.keep or not found.digest or found.digest in self._kept:
            return
        self._kept_bytes += found.size + 200 * len(found.parts)
        if self._kept_bytes > _MOST_KEPT_BYTES:
            return
        headers = json.dumps([(*part[:4], len(part[4])) for part in found.parts])
        content = b"".join([headers.encode(), b"\n", *(part[4] for part in found.parts)])
        self._kept.add(found.digest)
        self._places[found.digest] = self._append("operands", content) - len(content)

    def _flush(self) -> None:
        batch = {
            "operations": [{k: v for k, v in vars(it).items() if v} for it in self._batch],
            "sites": dict(islice(self.sites.items(), self._sites_written, None)),
            "places": self._places,
            "reached": list(self._counts),
            "thinned": list(self._thinned),
            "in_threads": list(self._in_threads),
        }
        line = f"{json.dumps(self.scope)}\t{json.dumps(batch, default=vars)}\n"
        self._append("operations", line.encode())
        self._batch, self._places, self._sites_written = [], {}, len(self.sites)

    def _append(self, name: str, content: bytes) -> int:
        """Return where it ends. Other Pythons of the same command write to these files too."""
        with contextlib.suppress(OSError), _open(self._folder / name, "ab", buffering=0) as file:
            file.write(content)
            return file.tell()
        return 0

    def _enter_scope(self, test: str) -> None:
        self.scope, self._counts, self._thinned = test, {}, set()
        self._kept_sites = set(self._keep.get(test, ()))
        self._is_thorough = test in self._thorough
        self._reader.forget_types()

    def _as_test(self, run: Any, name_of: Any) -> Any:
        @functools.wraps(run)
        def run_test(test: Any, *arguments: Any, **named: Any) -> Any:
            if self.scope or get_ident() != self._thread:
                return run(test, *arguments, **named)
            self._flush()
            counts, around, self.open = self._counts, self.open, []
            self._enter_scope(name_of(test))
            try:
                return run(test, *arguments, **named)
            finally:
                if self._thread:
                    self._flush()
                self._enter_scope("")
                self._counts, self.open = counts, around

        return run_test

    def _watch_unittest(self, unittest: Any) -> None:
        unittest.TestCase.run = self._as_test(unittest.TestCase.run, lambda test: test.id())

    def _watch_pytest(self, runner: Any) -> None:
        runner.runtestprotocol = self._as_test(runner.runtestprotocol, lambda test: test.nodeid)

    def _watch_process(self) -> None:
        # Unlike ``showwarning``, this hook stays in place under ``catch_warnings``.
        show, urandom = vars(warnings)["_showwarnmsg"], os.urandom

        def warn(warning: warnings.WarningMessage) -> None:
            # A ResourceWarning comes whenever the garbage collector happens to run.
            if self.is_on() and warning.category is not ResourceWarning:
                frame: FrameType | None = sys._getframe()
                entry = next(it for it in reversed(self.open) if not it.operation.module)
                while frame and frame is not entry.frame:
                    frame = None if origins.own(frame.f_code.co_filename) else frame.f_back
                if frame and len(entry.operation.warned) < 10:
                    entry.operation.warned.append(_described(warning.message))
            show(warning)

        def entropy(size: int) -> bytes:
            self._entropy += 1
            return urandom(size)

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and self.is_on() and not isinstance(arguments[0], int):
                path = os.fsdecode(arguments[0])
                if path.startswith(str(self._folder)) or ".pyc" in path:
                    return
                name = os.path.basename(path)  # noqa: PTH119
                if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                    self._written_files.add(name)
                    self.open[-1].file = path
                if name in self._written_files:
                    self.open[-1].operation.handles.append(FILES)

        vars(warnings)["_showwarnmsg"] = warn
        warnings.simplefilter("default", DeprecationWarning)
        vars(os)["urandom"] = vars(random)["_urandom"] = entropy
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(audit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: vars(self).update(_thread=None, open=[]))


def _keep_tests_in_this_process(module: Any) -> None:
    """The workers of pytest-xdist would not be traced."""
    prepare = module._prepareconfig

    def without_workers(*arguments: Any, **named: Any) -> Any:
        config = prepare(*arguments, **named)
        if getattr(config.option, "numprocesses", None):
            config.option.numprocesses, config.option.dist = 0, "no"
        return config

    module._prepareconfig = without_workers


def _may_be_view(value: Any) -> bool:
    return is_data(value) or type(value).__name__.endswith("Indexer")


def _data_in(frame: FrameType) -> dict[str, Any]:
    """Return the arrays and tables among the frame's variables, and the attributes of ``self``."""
    if {"locals", "vars"}.intersection(frame.f_code.co_names):  # its dictionary is in use
        return {}
    names = frame.f_locals
    found = {name: value for name, value in names.items() if is_data(value)}
    with contextlib.suppress(Exception):
        attributes = object.__getattribute__(names["self"], "__dict__")
        if "self" not in found:
            found.update({f"self.{name}": it for name, it in attributes.items() if is_data(it)})
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(names, dict):
        names.clear()  # this copy would keep old values alive, which pandas notices
    return found


def _described(error: object) -> str:
    with contextlib.suppress(Exception):
        return f"{type(error).__name__}: {error}"[:400]
    return type(error).__name__
