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
from ..model.study_messages import Statement, StudyOrders, StudyRecord
from . import instrument, meter, rewriting, torch_study
from .defaults import Defaults
from .imports import Hooks, own
from .operands import OperandRecorder
from .operations import LineWatch, OperationLog
from .recorder import Recorder, Stopwatch, Trail
from .survey import Survey
from .tracer import Tracer
from .watch import Watcher


class Study:
    """Once it is made, it follows the workload's modules as they are imported."""

    def __init__(self, orders: Orders, hooks: Hooks) -> None:
        self._orders, self._record = StudyOrders(**orders.study), StudyRecord()
        self._memory = meter.peak_clock() if orders.metric == "memory" else None
        self._survey = Survey(wanted=self._orders.survey, clock=self._memory)
        self._timer, self._is_command = meter.Timer(), bool(orders.command)
        self._rewriters: dict[str, rewriting.Rewriter] = {}
        hooks.after("torch", self._torch)
        self._recorder = self._choose_recorder(orders, hooks)
        if self._recorder:
            setattr(builtins, rewriting.HANDLE, self._recorder)
            self._rewrite_own_modules()
            hooks.after("_pytest.assertion.rewrite", self._rewrite_tests)
        if self._orders.statement:
            statement = Statement(**orders.study["statement"])
            OperandRecorder(statement, orders.script, self._record.operands).start()

    def run(self, code: CodeType, names: dict[str, Any], watcher: Watcher) -> None:
        """`code` is the plain script. To be followed, it is compiled again with calls added."""
        file = code.co_filename
        # A command may come down to a console script, or to a few lines of the agent's.
        is_followed = self._recorder and (own(file) or not self._is_command)
        if is_followed and self._orders.effort:
            code = self._compile(file)
        elif is_followed:
            rewriter = self._rewriter(file, own(file) if self._is_command else "")
            code = instrument.compile_script(file, watcher, last_pass=rewriter)
        try:
            with self._survey.taken(self._record):
                exec(code, names)
        finally:
            if self._recorder:
                self._recorder.finish(sys.exc_info()[1])
            if isinstance(self._recorder, LineWatch):
                watcher.record.values_cut |= self._recorder.is_cut

    def findings(self) -> StudyRecord:
        """Costs are in bytes, or in seconds without the share that went to other programs."""
        if self._orders.costs:
            meters = self._recorder if isinstance(self._recorder, Stopwatch) else self._survey
            passed, waited = self._timer.seconds()
            scale = 1e6 if self._memory else 1 - waited / passed
            for one in meters.spent():
                self._record.spent.append(
                    replace(one, own=one.own * scale, total=one.total * scale)
                )
        return self._record

    def _choose_recorder(self, orders: Orders, hooks: Hooks) -> Recorder | None:
        study, record = self._orders, self._record
        if study.line:
            orders.watch = "watched_line"  # its NameError counts if the line has written nothing
            return LineWatch(orders, study, hooks)
        if study.effort:
            return OperationLog(orders, study, hooks)
        if study.trace:
            return Tracer(study, record, self._survey, hooks)
        if study.defaults:
            return Defaults(record, self._rewriters, hooks)
        if study.trail:
            return Trail(record.sites, orders.stack)
        if study.costs and not study.survey:
            return Stopwatch(record.sites, self._memory or time.perf_counter)
        return Recorder(record.sites) if study.argument else None

    def _rewriter(self, file: str, name: str) -> ast.NodeTransformer:
        assert self._recorder
        lines, sites = linecache.getlines(file), self._recorder.sites
        self._rewriters[file] = rewriting.Rewriter(name, lines, sites, self._orders)
        return self._rewriters[file]

    def _rewrite(self, tree: ast.Module, file: str) -> ast.Module:
        with self._survey.switched(on=False), contextlib.ExitStack() as stack:
            if gc.isenabled():  # collecting among so many new nodes takes as long as making them
                gc.disable()
                stack.callback(gc.enable)
            self._rewriter(file, own(file) or Path(file).name).visit(tree)
            return ast.fix_missing_locations(tree)

    def _compile(self, file: str) -> CodeType:
        tree = self._rewrite(ast.parse(Path(file).read_bytes(), file), file)
        return compile(tree, file, "exec", dont_inherit=True)

    def _rewrite_own_modules(self) -> None:
        plain = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self._compile(loader.path) if own(loader.path) else plain(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[assignment]

    def _rewrite_tests(self, pytest: Any) -> None:
        """pytest compiles test modules itself, and must not keep what is compiled here."""
        plain = pytest.rewrite_asserts

        def rewrite_asserts(tree: ast.Module, source: bytes, file: str, *rest: Any) -> None:
            if not self._orders.effort:  # two pytests would take an assertion apart differently
                plain(tree, source, file, *rest)
            if own(str(file)):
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
