"""Working out what a run did, from how its process ended and what the agent recorded."""

from __future__ import annotations

import errno
import functools
import json
import os
import re
import shutil
import signal
import tempfile
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from torchbisect.envs import torch
from torchbisect.envs.environment import Environment
from torchbisect.model import stacks
from torchbisect.model.errors import MachineError
from torchbisect.model.messages import Omission, Record, Uncaught
from torchbisect.model.records import Run, TestResult
from torchbisect.model.result import Raised, Status, Watched
from torchbisect.model.skips import Reason, Skip
from torchbisect.run.request import RunRequest
from torchbisect.system import credentials, logs
from torchbisect.system.processes import Finished

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_PRINTED_SHAPE = re.compile(r"torch\.Size\(\[([\d, ]{0,200})\]\)")
_AGENT_FRAME = re.compile(
    r'^  File "(.*torchbisect[/\\]agent[/\\]\w+\.py|<frozen importlib.*)", .*\n'
    r"|^Extension modules:.*",
    re.M,
)
_WINDOWS_FAULT = 0xC0000000
_LITTLE_ROOM = 1_000_000_000
"""A script that filled the disk may have removed its files as it failed."""


def parse_record(written: bytes) -> Record:
    """The record comes from the workload's own process, so it may be anything."""
    with logs.suppressed(ValueError, RecursionError):
        lines = [json.loads(line) for line in written.splitlines()]
        variables = {"variables": [line for line in lines if isinstance(line, list)]}
        records = [variables, *(line for line in lines if not isinstance(line, list))]
        return _merged([_record_type().validate_python(record) for record in records])
    return Record()


def observe(
    request: RunRequest, process: Finished, record: Record, stack: str, paths: dict[str, str]
) -> Run:
    """Describe the run, with `paths` replaced by their short forms."""
    killer = None if process.timed_out else _signal_name(process.code, record, request)
    status: Status = "ok"
    if process.timed_out:
        status = "timeout"
    elif killer:
        status = "crashed"
    elif process.code:
        status = "raised"
    ended = status in ("ok", "raised")
    stack = re.sub(r"hread 0x[0-9a-f]+", "hread", _AGENT_FRAME.sub("", stack)).strip()
    run = Run(
        status=status,
        exit_code=process.code if ended else None,
        signal=killer,
        stack="" if ended else shorten(stack, paths),
        stdout=process.stdout,
        stderr=process.stderr,
        warnings=[cut(shorten(text, paths), 1000) for text in record.warnings],
        graph_breaks=record.graph_breaks,
        chance=None if record.has_children else record.chance,
        imported=_imported(record, request),
        modules=record.modules,
        known_strings=record.known_strings,
        private_variables=_private(record.variables),
        expected=record.expected,
        draws=record.draws,
        seconds=process.seconds,
        timeout=request.timeout,
        own_seconds=record.own_seconds,
        peak_memory=record.peak_memory,
        cost=record.cost,
        study=record.study,
    )
    credentials.remember(run.private_variables)
    if judged := record.judged:
        watched = Watched(name=judged.name, chosen=judged.chosen, **vars(judged.layout))
        run = replace(run, watched=watched, values=judged.sample)
    if failed := record.failed_expression:
        error = cut(shorten(failed.error, paths), 500)
        run = replace(run, failed_expression=replace(failed, error=error))
    if omission := record.omission:
        run = replace(run, omission=replace(omission, subject=shorten(omission.subject, paths)))
    if obstacle := record.skip:
        detail = cut(shorten(obstacle.detail, paths), 600)
        run = replace(run, skip=Skip(Reason[obstacle.reason], obstacle.subject, detail))
    if request.workload.runs_tests or status == "raised":
        run = _with_tests(run, record, request, paths)
    if status == "raised" or (record.error and not request.workload.command):
        run = replace(run, error=_error(run, record, request, paths))
    if run.error and record.error and run.error.message.endswith("…"):
        run = replace(run, long_error=shorten(record.error.message, paths))
    return run


def with_printed_shape(run: Run) -> Run:
    """A shape can be printed from anywhere, and the agent only sees the top level."""
    printed = _PRINTED_SHAPE.findall(run.stdout)
    watched = run.watched
    if not printed or (watched and watched.chosen == "last expression"):
        return run
    shape: list[int | None] = [int(size) for size in re.findall(r"\d+", printed[-1])]
    if watched and watched.shape == shape:
        return replace(run, watched=replace(watched, chosen="last shape printed"))
    watched = Watched(name="", chosen="last shape printed", shape=shape)
    return replace(run, watched=watched, values=None, array=None)


def with_skip(run: Run, env: Environment, request: RunRequest) -> Run:
    """Mark a run as skipped if it says nothing about the release."""
    _require_room(run)
    skip = _compiler_skip(run) or _printed_refusal(run) or run.skip
    if not skip:
        return run
    if is_behaviour(skip, request):
        return replace(run, skip=None, omission=None)
    another_failed = skip.reason is Reason.IMPORT_FAILED and skip.subject != env.module
    if another_failed and request.workload.has_own_dependencies:
        omission = Omission("dependency", skip.subject, None)
        return replace(run, skip=None, omission=omission, imported=None)
    return replace(run, status="skipped", skip=skip)


def is_behaviour(skip: Skip, request: RunRequest) -> bool:
    """Tell whether `skip` is about a failed import, and the workload is judged by those too."""
    about_imports = skip.reason in (Reason.IMPORT_FAILED, Reason.MISSING_IMPORT)
    return about_imports and request.workload.judges_imports


def shorten(text: str, paths: dict[str, str]) -> str:
    text = text.encode("utf-8", "replace").decode()
    for path, name in paths.items():
        text = text.replace(path, name)
    return text


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def _private(variables: list[tuple[str, str]]) -> list[tuple[str, str]]:
    own = (pair for pair in dict.fromkeys(variables) if pair not in os.environ.items())
    return [pair for pair in own if credentials.of_variable(*pair)]


def _signal_name(code: int, record: Record, request: RunRequest) -> str | None:
    wrapped = request.sandbox or request.workload.command
    if wrapped and 128 < code < 160 and record.exit_code != code:
        code = 128 - code  # how a shell and bubblewrap report a signal
    if code >= _WINDOWS_FAULT:
        return f"0x{code:08X}"
    names = {-known: known.name for known in signal.Signals}
    return names.get(code, f"signal {-code}") if code < 0 else None


def _imported(record: Record, request: RunRequest) -> bool | None:
    if request.workload.judges_imports:  # the package that changed may well go unimported
        return None
    if record.has_children and not record.package_imported:
        return None
    return record.package_imported


def _with_tests(run: Run, record: Record, request: RunRequest, paths: dict[str, str]) -> Run:
    tests = {}
    for name, test in record.tests.items():
        error = _raised(test.error, paths) if test.error else None
        tests[shorten(name, paths)] = TestResult(test.status, error)
    failing = {name for name, test in tests.items() if test.error}
    if not request.workload.command:  # a script's tests are named without their file
        failing = {name.partition("::")[2] or name.split(".")[-1] for name in failing}
    return replace(run, tests=tests, failed_tests=sorted(failing))


def _error(run: Run, record: Record, request: RunRequest, paths: dict[str, str]) -> Raised:
    """Return what ended the run, or else what a command's first failing test raised."""
    if record.error:
        error = _raised(record.error, paths)
        return replace(error, line=None) if request.workload.command else error
    failed = (test.error for test in run.tests.values() if test.error and request.workload.command)
    return next(failed, Raised(type="SystemExit", message=""))


def _raised(error: Uncaught, paths: dict[str, str]) -> Raised:
    message, frames = cut(shorten(error.message, paths), 4000), shorten(error.traceback, paths)
    if len(frames) > 20_000:
        frames = f"{frames[:8000]}…\n…{frames[-12_000:]}"
    return Raised(type=error.type, message=message, traceback=frames, line=error.line)


def _require_room(run: Run) -> None:
    """The system's error number and the disk itself must both say that it is full."""
    error = run.error
    if error and error.type == "OSError" and error.message.startswith(f"[Errno {errno.ENOSPC}]"):
        folders = tempfile.gettempdir(), os.curdir
        if any(shutil.disk_usage(folder).free < _LITTLE_ROOM for folder in folders):
            raise MachineError(
                "The disk filled up while the script ran.", "Free some space and run again."
            )


def _compiler_skip(run: Run) -> Skip | None:
    """Recognise that torch.compile can't work on this machine. Only its own code can say so."""
    frames = stacks.frames(run)
    if not run.error or not frames or not frames[-1].installed:
        return None
    if not torch.COMPILER.match(f"{frames[-1].file}:{frames[-1].function}"):
        return None
    for reason, pattern in torch.COMPILER_ERRORS.items():
        if found := re.search(pattern, f"{run.error.type}: {run.error.message}"):
            return Skip(reason, found[0])
    return None


def _printed_refusal(run: Run) -> Skip | None:
    """Releases word their refusal of a device differently, which must not count as a change."""
    if run.status == "ok" and run.omission and run.omission.kind == "device":
        return Skip(Reason.NO_GPU) if run.omission.subject in run.stdout + run.stderr else None
    return None


@functools.cache
def _record_type() -> TypeAdapter[Record]:
    from pydantic import TypeAdapter

    return TypeAdapter(Record)


def _merged(records: list[Record]) -> Record:
    """Combine the records of all the Pythons that a run started.

    Collections add up. Otherwise the last Python that has something to say decides.
    """
    *earlier, last = records
    fields = dict(vars(last))
    for record in reversed(earlier):
        for name, value in vars(record).items():
            fields[name] = _both(value, fields[name])
    costs = [record.cost for record in records if record.cost is not None]
    draws = [record.draws for record in records if record.exit_code is not None]
    if studies := [record.study for record in records if record.study]:
        # Only the last Python's trace is kept, with the code that any of them ran.
        functions = [place for study in studies for place in study.functions]
        loaded = sorted({file for study in studies for file in study.loaded})
        partial = any(study.partial for study in studies)
        fields["study"] = replace(studies[-1], functions=functions, loaded=loaded, partial=partial)
    return replace(
        Record(**fields),
        # The error of an earlier Python did not end the command.
        error=last.error,
        cost=sum(costs) if costs else None,
        draws=None if None in draws or not draws else " ".join(map(str, draws)),
    )


def _both(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + [item for item in later if item not in earlier]
    if isinstance(earlier, dict):
        return earlier | later
    return later if later or (not earlier and later is not None) else earlier
