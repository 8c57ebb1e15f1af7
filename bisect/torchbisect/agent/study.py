"""Setting up a run that traces, surveys or records the workload for a diagnosis."""

from __future__ import annotations

import ast
import builtins
import contextlib
import gc
import linecache
import sys
import time
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from ..model.messages import Orders
from ..model.study_messages import Spent, Statement, StudyOrders, StudyRecord
from . import instrument, meter, origins, rewriting, torch_study
from .gates import GatedRewriter
from .imports import Hooks
from .line_watch import LineWatch
from .operands import OperandRecorder
from .operations import OperationLog
from .stopwatch import Stopwatch
from .survey import Survey
from .tracer import Tracer
from .trail import Trail
from .watch import Watcher

_WATCHED = "watched_line"


class Study:
    """Once it is made, it follows the workload's modules as they are imported."""

    def __init__(self, orders: Orders, hooks: Hooks) -> None:
        self._orders = StudyOrders(**orders.study)
        in_memory = meter.peak_clock() if orders.metric == "memory" else None
        self._record = StudyRecord()
        self._survey = Survey(wanted=self._orders.survey, clock=in_memory)
        self._tracer = Tracer(self._orders, self._record, self._survey)
        traces = self._orders.trace or self._orders.defaults
        self._rewrites = bool(traces or self._orders.trail or self._orders.argument)
        self._log: OperationLog | None = None
        if self._orders.effort:
            self._log = (LineWatch if self._orders.line else OperationLog)(
                orders, self._orders, hooks
            )
            self._rewrites = True
        if self._orders.line:
            orders.watch = _WATCHED
        self._stopwatch: Stopwatch | None = None
        if self._orders.costs and not self._orders.survey:
            self._stopwatch = Stopwatch(in_memory or time.perf_counter)
            self._rewrites = True
        self._metric, self._timer = orders.metric, meter.Timer()
        self._is_command = bool(orders.command)
        hooks.after("torch", self._torch)
        if traces:
            self._tracer.watch_output()
        if self._rewrites:
            trail = Trail(orders.stack, self._record.sites) if self._orders.trail else None
            setattr(
                builtins, rewriting.HANDLE, trail or self._log or self._stopwatch or self._tracer
            )
            self._rewrite_own_modules()
            hooks.after("_pytest.assertion.rewrite", self._rewrite_tests)
        if self._orders.statement:
            statement = Statement(**orders.study["statement"])
            OperandRecorder(statement, orders.script, self._record.operands).start()

    def run(self, code: CodeType, names: dict[str, Any], watcher: Watcher) -> None:
        """`code` is the plain script. To be followed, it is compiled again with calls added."""
        file = code.co_filename
        # A command may come down to a console script, or to a few lines of the agent's.
        if self._log and (origins.own(file) or not self._is_command):
            code = self._compile(file)
        elif self._rewrites and not (self._is_command and not origins.own(file)):
            rewriter = self._rewriter(file, origins.own(file) if self._is_command else "")
            code = instrument.compile_script(file, watcher, last_pass=rewriter)
        try:
            with self._survey.taken(self._record):
                exec(code, names)
        finally:
            (self._log or self._tracer).finish(sys.exc_info()[1])
            if isinstance(self._log, LineWatch) and self._log.values:
                names[_WATCHED] = self._log.values

    def findings(self) -> StudyRecord:
        if self._orders.costs:
            self._record.spent = self._spent()
        return self._record

    def _spent(self) -> list[Spent]:
        """Return bytes, or seconds without the share that went to other programs."""
        watch = self._stopwatch
        found = watch.spent(self._record.sites) if watch else self._survey.spent()
        passed, waited = self._timer.seconds()
        scale = 1e6 if self._metric == "memory" else 1 - waited / passed
        return [replace(one, own=one.own * scale, total=one.total * scale) for one in found]

    def _rewriter(self, file: str, name: str) -> ast.NodeTransformer:
        lines = linecache.getlines(file)
        if self._log:
            return GatedRewriter(name or Path(file).name, lines, self._log.sites, self._orders)
        rewriter = rewriting.Rewriter(name, lines, self._record.sites, self._orders)
        self._tracer.rewriters[file] = rewriter
        return rewriter

    def _rewrite(self, tree: ast.Module, file: str) -> ast.Module:
        with self._survey.switched(on=False), contextlib.ExitStack() as stack:
            if gc.isenabled():  # collecting among so many new nodes takes as long as making them
                gc.disable()
                stack.callback(gc.enable)
            self._rewriter(file, origins.own(file)).visit(tree)
            return ast.fix_missing_locations(tree)

    def _compile(self, file: str) -> CodeType:
        tree = self._rewrite(ast.parse(Path(file).read_bytes(), file), file)
        return compile(tree, file, "exec", dont_inherit=True)

    def _rewrite_own_modules(self) -> None:
        plain = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self._compile(loader.path) if origins.own(loader.path) else plain(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[assignment]

    def _rewrite_tests(self, pytest: Any) -> None:
        """pytest compiles test modules itself, and must not keep what is compiled here."""
        plain = pytest.rewrite_asserts

        def rewrite_asserts(tree: ast.Module, source: bytes, file: str, *rest: Any) -> None:
            if not self._log:  # two releases of pytest would take an assertion apart differently
                plain(tree, source, file, *rest)
            if origins.own(str(file)):
                # Its imports have a first line and no last, which would be filled in as line 1.
                for node in ast.walk(tree):
                    if hasattr(node, "lineno") and not getattr(node, "end_lineno", None):
                        vars(node).update(end_lineno=node.lineno, end_col_offset=0)
                self._rewrite(tree, str(file))

        pytest.rewrite_asserts = rewrite_asserts
        pytest._read_pyc = pytest._write_pyc = lambda *_: None

    def _torch(self, torch: Any) -> None:
        with self._survey.switched(on=False):
            sys.setprofile(None)  # the fingerprint of the draws would count the tracer's own calls
        if self._orders.backend:
            torch_study.choose_backend(torch, self._orders.backend, self._record.compiled)
        if self._orders.trace:
            torch_study.watch_backward(torch, self._tracer.backward_step)
