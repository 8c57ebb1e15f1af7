"""Watching a Python process from inside, however its workload was started."""

# pathlib is slow to import.
# ruff: noqa: PTH118

from __future__ import annotations

import contextlib
import functools
import os
import sys
import warnings

from ..model.messages import BEGIN, END, LONGEST_TEXT, Orders, Record
from . import devices, failures, imports, meter, package, seeds, variables
from .bodies import Bodies
from .test_runs import Outcomes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

_MOST_WARNINGS = 50
_MOST_FIGURES = 50


class Observer:
    """Make one before the workload starts, and call `finish` when it has ended."""

    def __init__(self, orders: Orders, record: Record) -> None:
        self._orders, self._record = orders, record
        self.stderr = StderrMarker()
        self.hooks = imports.Hooks(orders.module, self._importing)
        self._seeder = seeds.Seeder(orders, self.hooks)
        self.accelerator = meter.Accelerator(orders, self.hooks)
        self._childrens_work = _childrens_work()
        package.watch_import(orders, self.hooks, record)
        variables.report(orders)
        self._refusals = devices.Refusals(orders.device, self.hooks)
        self._collect_warnings()
        self._tests = Outcomes(orders, record, self.hooks)
        self.hooks.after("logging", self._mark_packages_logs)
        self.hooks.after("torch.__config__", self._remember_configuration)
        if not orders.metric:
            self.hooks.after("matplotlib.pyplot", self._save_figures)
        self._bodies = Bodies()
        self.hooks.after("http.client", self._bodies.watch)
        if orders.folders and orders.folders.copy:
            from .writes import StandIns

            StandIns(orders.folders, self.hooks)

    def raised(self, error: BaseException, script: str) -> None:
        """The workload ended with `error`, which is not a `SystemExit`."""
        record = self._record
        record.skip = failures.skip(error, self._orders.module)
        record.omission = failures.omission(error, script)
        record.error, record.exit_code = failures.describe(error, script), 1

    def finish(self) -> None:
        orders, record = self._orders, self._record
        record.peak_memory, record.graph_breaks = meter.peak(), _graph_breaks()
        record.has_children = _childrens_work() != self._childrens_work or _has_live_children()
        record.chance, record.draws = self._seeder.finish()
        record.modules, record.bodies = imports.installed_modules(), self._bodies.checksums()
        record.package_imported = orders.module in sys.modules
        record.known_strings.update(package.known_strings(record.modules))
        self._tests.finish()
        if orders.has_torch and not orders.study:
            record.omission = self._refusals.omission(record) or record.omission
        if orders.isolated:
            record.skip = package.other_copy(orders.module) or record.skip

    @contextlib.contextmanager
    def _importing(self) -> Iterator[None]:
        """What a package prints or starts while it is imported is not the workload's doing."""
        before = _childrens_work()
        try:
            with self.stderr.marked():
                yield
        finally:
            self._childrens_work += _childrens_work() - before

    def _mark_packages_logs(self, logging: Any) -> None:
        handle = logging.Logger.callHandlers

        def call_handlers(logger: Any, entry: Any) -> None:
            theirs = str(entry.pathname).startswith(imports.SITE)
            with self.stderr.marked() if theirs else contextlib.nullcontext():
                handle(logger, entry)

        logging.Logger.callHandlers = call_handlers

    def _remember_configuration(self, config: Any) -> None:
        package.remember_configuration(config, self._record.known_strings)

    def _save_figures(self, pyplot: Any) -> None:
        _save_figures_when_shown(pyplot, self._orders.results)

    def _collect_warnings(self) -> None:
        """Warnings that are shown, but for those of imports: every release has its own."""
        show, found = warnings.showwarning, self._record.warnings

        def note(message: Any, category: type[Warning], *rest: Any, **named: Any) -> None:
            text = f"{category.__name__}: {message}"[:LONGEST_TEXT]
            steps = imports.in_progress()
            if len(found) < _MOST_WARNINGS and text not in found and not steps:
                found.append(text)
            if "source_to_code" not in steps:  # only the run that writes the bytecode would show it
                with self.stderr.marked():
                    show(message, category, *rest, **named)

        warnings.showwarning = note


class StderrMarker:
    """Marks what reaches standard error without the workload having written it.

    The marks go into the stream itself, so they also enclose what native code writes meanwhile.
    `model/output.py` takes them out again.
    """

    def __init__(self) -> None:
        self._stream = os.dup(2)
        self._identity = os.fstat(self._stream)

    @contextlib.contextmanager
    def marked(self) -> Iterator[None]:
        self._write(BEGIN)
        try:
            yield
        finally:
            self._write(END)

    def _write(self, mark: bytes) -> None:
        # The workload may have closed the descriptor, and opened a file of its own with it.
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(self._stream), self._identity):
                os.write(self._stream, mark)


def _save_figures_when_shown(pyplot: Any, folder: str) -> None:
    saved: list[str] = []

    def save(figure: Any, *_: object, **__: object) -> None:
        if len(saved) < _MOST_FIGURES:
            saved.append(os.path.join(folder, f"figure-{len(saved) + 1}.png"))
            figure.savefig(saved[-1], format="png")

    @functools.wraps(pyplot.show)
    def show(*_: object, block: bool | None = None, **__: object) -> None:
        for manager in pyplot._pylab_helpers.Gcf.get_all_fig_managers():
            save(manager.canvas.figure)
        if block or (block is None and not pyplot.isinteractive()):
            pyplot.close("all")  # as the person would have, for the call to return

    pyplot.show = show
    with contextlib.suppress(AttributeError):
        pyplot.Figure.show = save


def _graph_breaks() -> int | None:
    """Dynamo's counter leaves out branches on data, and its list of reasons is cleared at times."""
    dynamo = getattr(sys.modules.get("torch._dynamo.utils"), "__dict__", {})
    counters = dynamo.get("counters", {})
    if not counters.get("frames"):
        return None
    resumed = max(sum(counters["graph_break"].values()), len(dynamo.get("graph_break_reasons", ())))
    return int(resumed + sum(counters["unimplemented"].values()))


def _childrens_work() -> int:
    """A number that grows whenever a child process has been waited for."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


def _has_live_children() -> bool:
    if sys.platform == "win32":  # it can't tell, so whatever could start one counts
        return "subprocess" in sys.modules or "multiprocessing" in sys.modules
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True
