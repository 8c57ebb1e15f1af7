"""Runs the script as ``python script.py`` would, and writes down what happened."""

from __future__ import annotations

import builtins
import contextlib
import faulthandler
import gc
import importlib
import os
import sys
import types
import warnings

from ..model.messages import LONGEST_TEXT, Obstacle, Orders, Record, Uncaught, encode, read_orders
from . import elisions, failures, instrument, meter, mounts, package, watch
from .observer import Observer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_open = open  # the workload may replace the built-in one


def main(orders_file: str) -> None:
    orders, record = read_orders(orders_file), Record()
    _finish_loading(orders)
    words = sys.argv[2:]  # given if a command that is under way starts another Python
    if orders.folders and orders.folders.layers and not words:
        mounts.enter(orders.folders.layers, orders.folders.shared)
    _report_stacks(orders)
    if orders.import_only:
        _write(orders, package.check_import(orders))
        os._exit(0)  # taking torch apart again takes a fifth as long as importing it
    _write(orders, record)
    if orders.command:
        from . import command

        try:
            orders = command.enter(orders, orders_file, words or orders.command + orders.arguments)
        except command.NotFound as error:
            _write(orders, Record(skip=Obstacle("COMMAND_NOT_FOUND", str(error))))
            sys.exit(127)
    pid = os.getpid()
    try:
        _run(str(orders.script), orders, record)
    finally:
        if os.getpid() == pid:  # a forked child may fall out of the script too
            _write(orders, record)
    sys.exit(record.exit_code)


def _finish_loading(orders: Orders) -> None:
    """Load the parts that only some runs need, while their bytecode can still be kept."""
    if orders.command:
        importlib.import_module(".command", __package__)
    if orders.control:
        importlib.import_module(".disguise", __package__)
    if orders.study:
        importlib.import_module(".study", __package__)
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)


def _run(script: str, orders: Orders, record: Record) -> None:
    watcher, gauge = watch.Watcher(orders, record), meter.Meter()
    try:
        code = instrument.compile_script(script, watcher, time_imports=bool(orders.metric))
    except SyntaxError:
        record.skip = Obstacle("SYNTAX_TOO_NEW", sys.version.split()[0])
        record.exit_code = 1
        return
    observer = Observer(orders, record)
    if watcher.variables:
        elisions.Elisions(observer.hooks, watcher.variables)
    if orders.control:
        from . import disguise

        disguise.apply(orders.control, observer.hooks)
    study: Any = None
    if orders.study:
        from .study import Study

        study = Study(orders, observer.hooks)
    names = _become_script(script, orders)
    setattr(builtins, instrument.HANDLE, types.SimpleNamespace(watcher=watcher, meter=gauge))
    pid, timer = os.getpid(), meter.Timer()
    try:
        if study:
            study.run(code, names, watcher)
        else:
            exec(code, names)
    except SystemExit as stop:
        record.exit_code = int(stop.code) if isinstance(stop.code, int) else 0
        record.omission = failures.omission(stop, script) or record.omission
        if stop.code and not isinstance(stop.code, int):
            record.error = Uncaught("SystemExit", str(stop.code)[:LONGEST_TEXT])
            record.exit_code = 1
    except BaseException as error:
        observer.raised(error, script)
    if record.error:
        with observer.stderr.marked(), contextlib.suppress(Exception):
            sys.stderr.write(record.error.traceback or f"{record.error.message}\n")
    if os.getpid() != pid:
        return
    record.exit_code = record.exit_code or 0
    record.cost = gauge.cost(orders.metric, timer, observer.accelerator)
    observer.finish()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        watcher.finish(names)
    if study:
        record.study = study.findings()
        gc.freeze()  # collecting torch's objects at exit takes a tenth of a short run


def _become_script(script: str, orders: Orders) -> dict[str, Any]:
    module = types.ModuleType("__main__")
    vars(module).update(__file__=script, __builtins__=builtins, __cached__=None)
    sys.modules["_torchbisect_boot"] = sys.modules["__main__"]  # its frame is still running
    sys.modules["__main__"] = module
    sys.argv = [script, *orders.arguments]
    sys.path[:] = [*orders.path_before, *sys.path, *orders.path_after]
    return vars(module)


def _report_stacks(orders: Orders) -> None:
    descriptor = os.open(orders.stack, os.O_WRONLY | os.O_APPEND)
    faulthandler.enable(descriptor)
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(max(orders.timeout - 0.5, 0.1), file=descriptor)
    else:
        # `signal` is this module plus enumerations that are slow to build.
        faulthandler.register(importlib.import_module("_signal").SIGUSR2, descriptor)


def _write(orders: Orders, record: Record) -> None:
    with contextlib.suppress(OSError), _open(orders.record, "ab", buffering=0) as file:
        file.write(f"{encode(record)}\n".encode())
