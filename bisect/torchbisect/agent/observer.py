"""Watching a Python process from inside, however its workload was started."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
import time
import warnings
import zlib

from ..model.messages import BEGIN, END, LONGEST_TEXT, Orders, Record
from . import devices, failures, imports, meter, package, seeds
from .test_runs import Outcomes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

_open = open  # the workload may replace the built-in one

_MOST_WARNINGS, _MOST_FIGURES, _MOST_VARIABLES, _MOST_BODIES = 50, 50, 2000, 10_000


class Observer:
    """Make one before the workload starts, and call `finish` when it has ended."""

    def __init__(self, orders: Orders, record: Record) -> None:
        self._orders, self._record = orders, record
        self.stderr = StderrMarker()
        self.hooks = imports.Hooks(orders.module, self._importing)
        self._seeder = seeds.Seeder(orders, self.hooks)
        self.accelerator = meter.Accelerator(orders, self.hooks)
        self._childrens_work, self._started = _childrens_work(), time.perf_counter()
        package.watch_import(orders, self.hooks, record)
        _report_variables(orders)
        self._refusals = devices.Refusals(orders.device, self.hooks)
        self._collect_warnings()
        self._tests = Outcomes(orders, record, self.hooks)
        self.hooks.after("logging", lambda it: imports.patch(it.Logger, "callHandlers", self._log))
        if not orders.metric:
            self.hooks.after("matplotlib.pyplot", lambda it: _save_figures(it, orders.results))
        self.hooks.after("http.client", self._watch_responses)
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
        record.own_seconds = time.perf_counter() - self._started
        record.peak_memory, record.graph_breaks = meter.peak(), _graph_breaks()
        record.has_children = _childrens_work() != self._childrens_work or _has_live_children()
        record.chance, record.draws = self._seeder.finish()
        record.modules = sorted(imports.installed_modules())
        record.bodies = [body for body in record.bodies if body[0]]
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
        before, started = _childrens_work(), time.perf_counter()
        try:
            with self.stderr.marked():
                yield
        finally:
            self._childrens_work += _childrens_work() - before
            self._started += time.perf_counter() - started

    def _log(self, handle: Any, logger: Any, entry: Any) -> None:
        is_a_packages = str(entry.pathname).startswith(imports.SITE)
        with self.stderr.marked() if is_a_packages else contextlib.nullcontext():
            handle()

    def _watch_responses(self, client: Any) -> None:
        """A downloaded file is known by the checksum of what urllib or requests has read."""
        for name in ("read", "read1", "readinto"):
            imports.patch(client.HTTPResponse, name, self._read_response)

    def _read_response(self, read: Any, response: Any, *arguments: Any) -> Any:
        if "_torchbisect_body" not in vars(response):
            response._torchbisect_body = [0, 0]
            if len(self._record.bodies) < _MOST_BODIES:
                self._record.bodies.append(response._torchbisect_body)
        body = response._torchbisect_body
        size, got = body[0], read()
        if got and body[0] == size:  # one of these methods may call another
            piece = memoryview(arguments[0]).cast("B")[:got] if isinstance(got, int) else got
            body[:] = size + len(piece), zlib.crc32(piece, body[1])
        return got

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


def _report_variables(orders: Orders) -> None:
    """Tell the tool at once of each that the workload sets, since it may crash or unset it."""
    told: set[tuple[str, str]] = set()

    def tell(_: object, name: str, value: str) -> None:
        with contextlib.suppress(OSError, TypeError):
            name, value = os.fsdecode(name), os.fsdecode(value)[:LONGEST_TEXT]
            is_new = (name, value) not in told and name != "PYTEST_CURRENT_TEST"
            if is_new and len(told) < _MOST_VARIABLES:
                told.add((name, value))
                with _open(orders.record, "ab", buffering=0) as file:
                    file.write(f"{json.dumps([name, value])}\n".encode())

    imports.before(type(os.environ), "__setitem__", tell)
    for name, value in os.environ.items() if orders.command else ():
        tell(None, name, value)  # a shell may have set some before this Python started


def _save_figures(pyplot: Any, folder: str) -> None:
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
