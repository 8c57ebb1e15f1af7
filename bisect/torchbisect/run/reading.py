"""Turning what a process left behind into a `Run`."""

from __future__ import annotations

import re
import signal
from dataclasses import replace

from torchbisect.envs import torch
from torchbisect.envs.environment import Environment
from torchbisect.model.blobs import Blob
from torchbisect.model.errors import MachineError
from torchbisect.model.messages import Import, Omission, Record, Uncaught
from torchbisect.model.records import Run, Setting, TestResult
from torchbisect.model.result import Raised, Status, Watched
from torchbisect.model.skips import Reason, Skip
from torchbisect.run.launch import RawRun
from torchbisect.run.request import RunRequest

_PRINTED_SHAPE = re.compile(r"torch\.Size\(\[([\d, ]{0,200})\]\)")
_WINDOWS_FAULT = 0xC0000000


def read(raw: RawRun, request: RunRequest, imported: Import | None = None) -> Run:
    """`imported` is what the environment's checkup found."""
    done, record = raw.process, raw.record or Record()
    killer = None if done.timed_out else signal_name(raw, request)
    status: Status = (
        "timeout" if done.timed_out else "crashed" if killer else "raised" if done.code else "ok"
    )
    ended = status in ("ok", "raised")
    run = Run(
        status=status,
        setting=replace(setting(raw.env, imported), variables=_recorded(raw.variables, request)),
        exit_code=done.code if ended else None,
        signal=killer,
        stack="" if ended else raw.shorten(_own_frames_removed(raw.stack)),
        stdout=done.stdout,
        stderr=done.stderr,
        value=_cut(_start_of(raw.output.value), 4000),
        output=raw.output,
        warnings=[_cut(raw.shorten(text), 1000) for text in record.warnings],
        array=raw.results.values.get("array"),
        container=raw.results.values.get("container"),
        files=raw.results.files,
        cut=[*raw.results.cut, "values"] if record.values_cut else raw.results.cut,
        escaped=[raw.shorten(name) for name in raw.escaped],
        graph_breaks=record.graph_breaks,
        chance=None if record.has_children else record.chance,
        imported=record.package_imported
        or (None if record.has_children else record.package_imported),
        modules=record.modules,
        known_strings=record.known_strings,
        expected=record.expected,
        draws=record.draws,
        started=raw.started,
        seconds=done.seconds,
        import_seconds=imported.import_seconds if imported else 0,
        timeout=request.timeout,
        peak_memory=record.peak_memory,
        cost=record.cost,
        study=record.study,
    )
    if (words := request.workload.command) and ended and record.exit_code is None:
        programs = {path.stem for path in raw.env.interpreter.parent.iterdir()}
        run = replace(run, elsewhere=words[0] not in programs)
    if judged := record.judged:
        watched = Watched(name=judged.name, chosen=judged.chosen, **vars(judged.layout))
        run = replace(run, watched=watched, values=judged.sample)
    if failed := record.failed_expression:
        run = replace(
            run, failed_expression=replace(failed, error=_cut(raw.shorten(failed.error), 500))
        )
    if omission := record.omission:
        run = replace(run, omission=replace(omission, subject=raw.shorten(omission.subject)))
    if request.workload.runs_tests or status == "raised":
        tests = {
            raw.shorten(name): TestResult(
                test.status, _raised(test.error, raw) if test.error else None
            )
            for name, test in record.tests.items()
        }
        failing = sorted(name for name, test in tests.items() if test.error)
        if not request.workload.command:  # a script's tests are named without their file
            failing = sorted({name.partition("::")[2] or name.split(".")[-1] for name in failing})
        run = replace(run, tests=tests, failed_tests=failing)
    if status == "raised" or (record.error and not request.workload.command):
        run = replace(run, error=_error(run, raw, request))
    if not request.watch:
        run = _with_printed_shape(run)
    if request.workload.judges_imports:  # the package that changed may well go unimported
        run = replace(run, imported=None)
    skip = _skip(run, raw.record)
    if skip and is_behaviour(skip, request):
        return replace(run, omission=None)
    another_failed = skip and skip.reason is Reason.IMPORT_FAILED and skip.subject != raw.env.module
    if skip and another_failed and request.workload.has_own_dependencies:
        return replace(run, omission=Omission("dependency", skip.subject, None), imported=None)
    return replace(run, status="skipped", skip=shortened(skip, raw)) if skip else run


def is_behaviour(skip: Skip, request: RunRequest) -> bool:
    about_imports = skip.reason in (Reason.IMPORT_FAILED, Reason.MISSING_IMPORT)
    return about_imports and request.workload.judges_imports


def _error(run: Run, raw: RawRun, request: RunRequest) -> Raised:
    """What ended the run, or else what a command's first failing test raised."""
    if raw.record and raw.record.error:
        error = _raised(raw.record.error, raw)
        return replace(error, line=None) if request.workload.command else error
    failed = (test.error for test in run.tests.values() if test.error and request.workload.command)
    return next(failed, Raised(type="SystemExit", message=""))


def _raised(error: Uncaught, raw: RawRun) -> Raised:
    message, frames = _cut(raw.shorten(error.message), 4000), raw.shorten(error.traceback)
    if len(frames) > 20_000:
        frames = f"{frames[:8000]}…\n…{frames[-12_000:]}"
    return Raised(type=error.type, message=message, traceback=frames, line=error.line)


def setting(env: Environment, imported: Import | None = None) -> Setting:
    commit, cuda = (imported.commit, imported.cuda) if imported else ("", "")
    return Setting(
        python=env.python,
        module=env.module,
        packages=env.packages,
        pinned=env.pinned,
        wheel=env.wheel,
        flavour=env.flavour or (cuda and "cu" + "".join(cuda.split(".")[:2])),
        source=env.source,
        commit=commit if re.fullmatch(r"[0-9a-f]{7,40}", commit) else "",
    )


def signal_name(raw: RawRun, request: RunRequest) -> str | None:
    code = raw.process.code
    wrapped = request.sandbox or request.workload.command
    if wrapped and 128 < code < 160 and not (raw.record and raw.record.exit_code == code):
        code = 128 - code  # how a shell and bubblewrap report a signal
    if code >= _WINDOWS_FAULT:
        return f"0x{code:08X}"
    names = {-known: known.name for known in signal.Signals}
    return names.get(code, f"signal {-code}") if code < 0 else None


def shortened(skip: Skip, raw: RawRun) -> Skip:
    return replace(skip, detail=_cut(raw.shorten(skip.detail), 600))


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def _start_of(blob: Blob) -> str:
    with blob.path.open(encoding="utf-8", errors="replace") as file:
        return file.read(5000)


def _recorded(variables: dict[str, str], request: RunRequest) -> dict[str, str]:
    recorded = {name: variables[name] for name in torch.VARIABLES if name in variables}
    if request.device == "mps":
        recorded.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "unset")
    return recorded


def _skip(run: Run, record: Record | None) -> Skip | None:
    """Why the run says nothing about the release."""
    text = f"{run.error.type}: {run.error.message}" if run.error else ""
    if "No space left on device" in text:
        raise MachineError(
            "The disk filled up while the script ran.", "Free some space and run again."
        )
    if not record and run.status == "raised" and not run.stdout:
        return Skip(Reason.PYTHON_DID_NOT_START, detail=run.stderr.strip()[-300:])
    for reason, pattern in torch.MACHINE_ERRORS.items():
        if found := re.search(pattern, text):
            return Skip(reason, found[0])
    return record.skip if record else None


def _with_printed_shape(run: Run) -> Run:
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


def _own_frames_removed(stack: str) -> str:
    files = r".*[/\\]run[/\\]agent[/\\]\w+\.py|<frozen importlib.*"
    own = rf'^  File "({files})", .*\n|^Extension modules:.*'
    return re.sub(r"hread 0x[0-9a-f]+", "hread", re.sub(own, "", stack, flags=re.M)).strip()
