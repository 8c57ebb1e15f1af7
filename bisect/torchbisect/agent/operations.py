"""Writing down every operation of the workload, for `torchbisect diff`.

The tracer keeps samples in memory. This writes a digest of each whole value to a file.
"""

from __future__ import annotations

import contextlib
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
from typing import Any

from ..model.messages import Orders
from ..model.study_messages import FILES, MODEL, OWN, Operation, Site, StudyOrders
from .fingerprints import Fingerprint, Fingerprints
from .imports import Hooks, before, own, patch
from .layers import Layers
from .reader import is_array
from .recorder import Entry, Recorder, described

_open = open  # the workload may replace the built-in one
_BATCH, _MOST_KEPT_BYTES = 2000, 2_000_000_000
_BYTES_PER_UNIT, _LARGEST_FILE = 4000, 100_000_000
_MOST_OUTCOMES, _MOST_WATCHED = 2000, 200_000_000


class _Open(Entry):
    def __init__(self, operation: Operation, frame: FrameType, keep: bool) -> None:
        super().__init__(operation.site, frame)
        self.operation, self.keep = operation, keep
        self.variables: dict[int, str] = {}
        """This has the names of the variables that it could change, by the ids of their values."""
        self.printed: list[str] = []
        self.file = ""
        """It opened this file for writing."""
        self.draws: object = None
        self.written = self.skipped = 0
        self.is_composite = False
        """A layer ran inside it, or another operation that drew random numbers."""


class OperationLog(Recorder):
    open: list[_Open]
    _PLAIN_ITERABLES = (list, tuple, range, dict, set, str, MappingView)

    def __init__(self, orders: Orders, study: StudyOrders, hooks: Hooks) -> None:
        super().__init__({})
        self._effort, self._keep, self._thorough = study.effort, study.keep, study.thorough
        self._folder = Path(orders.results)
        self._fingerprints = Fingerprints(str(self._folder.parent))
        self._layers = Layers(self, self._folder)
        self.scope = ""
        """This is the test under way, if there is one."""
        self._kept_sites: set[str] = set()
        self._counts: dict[str, int] = {}
        self._work: dict[str, int] = {}
        self._thinned: set[str] = set()
        self._in_threads: set[str] = set()
        self._batch: list[Operation] = []
        self._kept: set[str] = set()
        self._places: dict[str, tuple[int, int]] = {}
        self._written = self._sites_written = self._kept_bytes = self._entropy = 0
        self._skipped, self._is_thorough = 0, False
        self._written_files: set[object] = set()
        self._enter_scope("")
        self._watch_process()
        hooks.after("torch", self._layers.watch)
        hooks.after("unittest", lambda unittest: patch(unittest.TestCase, "run", self._run_test))
        hooks.after("_pytest.runner", lambda it: patch(it, "runtestprotocol", self._run_test))
        hooks.after("_pytest.config", lambda it: patch(it, "_prepareconfig", _without_workers))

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

    def finish(self, error: BaseException | None) -> None:
        if self._thread:
            super().finish(error)
            self._flush()

    def start(self, operation: Operation, frame: FrameType, *operands: Any) -> _Open:
        entry = _Open(operation, frame, operation.site in self._kept_sites)
        self._restart(entry)
        self.open.append(entry)
        for operand in operands:
            found = self._read(entry, operand)
            operation.inputs.append(found.digest)
            operation.handles += found.handles
        return entry

    def close(self, result: Any) -> Fingerprint:
        entry = self.open.pop()
        operation, found = entry.operation, self._read(entry, result)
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

    def note_draws(self, entry: _Open) -> None:
        entry.operation.drew |= self._draws(entry) != entry.draws

    def _read(self, entry: _Open, value: Any) -> Fingerprint:
        thread, self._thread = self._thread, None  # as `_unseen` does, which is too slow for here
        try:
            found = self._fingerprints.of(value)
        finally:
            self._thread = thread
        if not entry.operation.module:
            gate = self.sites[entry.site].gate
            work = len(found.parts) + found.size // _BYTES_PER_UNIT
            self._work[gate] = self._work.get(gate, 0) + work
        self._store(entry, found)
        return found

    def _restart(self, entry: _Open) -> None:
        """What it took to compute the operands is not the operation's own doing."""
        entry.written, entry.skipped, entry.draws = self._written, self._skipped, self._draws(entry)

    def _push(self, site: str, frame: FrameType, variables: dict[str, Any]) -> None:
        entry = self.start(Operation(site, self._counts.get(self.sites[site].gate, 0)), frame)
        entry.variables = {id(value): name for name, value in variables.items()}

    def _sources(self, items: Any, iterator: Any, *, is_first: bool) -> tuple[Any, ...]:
        return items if is_first else None, iterator

    def _note_operand(self, value: Any, reading: Fingerprint | None) -> None:
        entry = self.open[-1]
        operation, site = entry.operation, self.sites[entry.site]
        found = reading or self._read(entry, value)
        self._store(entry, found)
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
                    operation.changed[name] = [self._read(entry, other).digest]

    def _pop(self, value: Any, variables: dict[str, Any]) -> Fingerprint:
        entry = self.open[-1]
        self.note_draws(entry)
        if entry.operation.drew and not entry.is_composite:
            with self._unseen():
                if self._layers.share_draws(entry.operation, value):
                    self._work[self.sites[entry.site].gate] = 0  # only a traced draw is shared
        changed = entry.operation.changed
        if changed.keys() - variables.keys():
            variables = {**_data_in(entry.frame), **variables}
        for name in changed.keys() & variables.keys():
            changed[name].append(self._read(entry, variables[name]).digest)
        if entry.file and not isinstance(value, IOBase):
            # Files of other kinds may well hold the version of whatever wrote them.
            with contextlib.suppress(OSError, UnicodeError), self._unseen():
                path = Path(entry.file)
                if path.is_file() and path.stat().st_size < _LARGEST_FILE:
                    lines = path.read_bytes().decode().split("\n")
                    changed["the file"] = [self._read(entry, it).digest for it in (None, lines)]
        return self.close("\n".join(entry.printed) if entry.printed else value)

    def _pop_failed(self, error: BaseException | None) -> None:
        self.open[-1].operation.raised = described(error)
        self.close(None)

    def _warned(self, warning: warnings.WarningMessage) -> None:
        # A ResourceWarning comes whenever the garbage collector happens to run.
        if self.is_on() and warning.category is not ResourceWarning:
            frame: FrameType | None = sys._getframe()
            entry = next(it for it in reversed(self.open) if not it.operation.module)
            while frame and frame is not entry.frame:
                frame = None if own(frame.f_code.co_filename) else frame.f_back
            if frame and len(entry.operation.warned) < 10:
                entry.operation.warned.append(described(warning.message))

    def _draws(self, entry: _Open) -> object:
        """Return the state of the generators. Most are slow to read, and matter only if kept."""
        states = [self._layers.generator_state()]
        if entry.keep:
            states += self._entropy, random.getstate()
            with contextlib.suppress(KeyError, AttributeError):
                _, key, *rest = sys.modules["numpy.random"].get_state()
                states += key.tobytes(), rest
        return states

    def _store(self, entry: _Open, found: Fingerprint) -> None:
        if entry.keep and found.digest and found.digest not in self._kept:
            self._kept.add(found.digest)
            self._kept_bytes += found.size + 200 * len(found.parts)
            if self._kept_bytes <= _MOST_KEPT_BYTES:
                content = found.encoded()
                end = self._append("operands", content)
                self._places[found.digest] = end - len(content), end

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
        self._fingerprints.forget_types()

    def _run_test(self, run: Any, test: Any, *_: Any) -> Any:
        if self.scope or get_ident() != self._thread:
            return run()
        self._flush()
        counts, around, self.open = self._counts, self.open, []
        self._enter_scope(test.nodeid if hasattr(test, "nodeid") else test.id())
        try:
            return run()
        finally:
            if self._thread:
                self._flush()
            self._enter_scope("")
            self._counts, self.open = counts, around

    def _watch_process(self) -> None:
        def count_entropy(size: int) -> None:
            self._entropy += 1

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and self.is_on() and not isinstance(arguments[0], int):
                path = os.fsdecode(arguments[0])
                if path.startswith(str(self._folder)) or ".pyc" in path:
                    return
                name = os.path.basename(path)
                if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                    self._written_files.add(name)
                    self.open[-1].file = path
                if name in self._written_files:
                    self.open[-1].operation.handles.append(FILES)

        warnings.simplefilter("default", DeprecationWarning)
        before(os, "urandom", count_entropy)
        before(random, "_urandom", count_entropy)
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(audit)


class LineWatch(OperationLog):
    """For ``--watch FILE:LINE``, the run is judged by each distinct outcome of that line."""

    def __init__(self, orders: Orders, study: StudyOrders, hooks: Hooks) -> None:
        super().__init__(orders, study, hooks)
        self._line, self._sites_seen, self.is_cut = study.line, 0, False
        self._gates: set[str] = set()
        self._readings: dict[str, Fingerprint] = {}
        self._outcomes: set[object] = set()

    def due(self, gate: str) -> bool:
        if self._sites_seen != len(self.sites):
            self._sites_seen = len(self.sites)
            self._gates = {site.gate for site in self.sites.values() if self._is_watched(site)}
        if gate not in self._gates:
            return False
        self.is_cut = len(self._outcomes) >= _MOST_OUTCOMES or self._kept_bytes > _MOST_WATCHED
        return not self.is_cut and super().due(gate)

    def close(self, result: Any) -> Fingerprint:
        operation = self.open[-1].operation
        found, site = super().close(result), self.sites[operation.site]
        digests = operation.result, *(states[-1] for states in operation.changed.values())
        alarms = sorted({text.partition(":")[0] for text in (operation.raised, *operation.warned)})
        outcome = operation.site, digests, *alarms
        if self._is_watched(site) and outcome not in self._outcomes:
            self._outcomes.add(outcome)
            name = f"{operation.module or site.code}, no. {len(self._outcomes)} "
            readings = [self._fingerprints.of(" ".join(alarms)), *map(self._readings.get, digests)]
            content = b"".join(reading.encoded(name) for reading in readings if reading)
            self._kept_bytes = self._append("container", content)
        if not self.open:
            self._readings.clear()
        return found

    def _is_watched(self, site: Site) -> bool:
        return f"{site.file}:{site.line}" == self._line

    def _store(self, entry: _Open, found: Fingerprint) -> None:
        self._readings[found.digest] = found

    def _flush(self) -> None:
        self._batch.clear()


def _without_workers(prepare: Any, *_: Any) -> Any:
    """The workers of pytest-xdist would not be traced."""
    config = prepare()
    if getattr(config.option, "numprocesses", None):
        config.option.numprocesses, config.option.dist = 0, "no"
    return config


def _may_be_view(value: Any) -> bool:
    return is_array(value) or type(value).__name__.endswith("Indexer")


def _data_in(frame: FrameType) -> dict[str, Any]:
    """Return the arrays and tables among the frame's variables, and the attributes of ``self``."""
    if {"locals", "vars"}.intersection(frame.f_code.co_names):  # its dictionary is in use
        return {}
    names = frame.f_locals
    found = {name: value for name, value in names.items() if is_array(value)}
    with contextlib.suppress(Exception):
        attributes = object.__getattribute__(names["self"], "__dict__")
        if "self" not in found:
            found.update({f"self.{name}": it for name, it in attributes.items() if is_array(it)})
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(names, dict):
        names.clear()  # this copy would keep old values alive, which pandas notices
    return found
