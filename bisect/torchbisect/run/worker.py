"""What runs in a worker: a local runner for each command that uses it."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from torchbisect.envs.cache import Cache
from torchbisect.envs.machines import Machine
from torchbisect.envs.sources import find_sources
from torchbisect.model import blobs
from torchbisect.model.blobs import Blob
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.records import Output, Run
from torchbisect.report import redact
from torchbisect.report.redaction import redact_text
from torchbisect.run import variables
from torchbisect.run.local import LocalRunner
from torchbisect.run.request import RunRequest
from torchbisect.system import units
from torchbisect.workload import siblings

PIECE_BYTES = 8_000_000
_ONE_SCRIPT = threading.Lock()


@dataclass(frozen=True)
class WorkerReply:
    run: Run | None
    environments: set[str]
    lines: list[str]


class _Client(Progress):
    def __init__(self) -> None:
        folder, limit = (os.getenv(f"TORCHBISECT_CACHE_{name}") for name in ("DIR", "LIMIT"))
        self.cache = Cache(
            Path(folder) if folder else None, units.parse_size(limit) if limit else None
        )
        self.runner = LocalRunner(self.cache, self)
        self.lines: list[str] = []
        self.stop = threading.Event()

    def tell(self, line: str) -> None:
        self.lines.append(line)

    def reply(self, run: Run | None) -> WorkerReply:
        lines, self.lines = self.lines, []
        return WorkerReply(run, self.environments(), lines)

    def environments(self) -> set[str]:
        return {entry.key for entry in self.cache.entries() if entry.finished}


_sessions: dict[str, _Client] = {}


def join(session: str, tool_version: str, device: str, sandboxed: bool) -> tuple[Machine, set[str]]:
    if (own := version("torchbisect")) != tool_version:
        raise InputError(f"It has torchbisect {own}, not {tool_version}.")
    if session not in _sessions:
        _sessions[session] = _Client()
    return _sessions[session].runner.machine(device, sandboxed), _sessions[session].environments()


def install(session: str, request: RunRequest, guess: bool) -> WorkerReply:
    from distributed import secede

    # This frees the worker's thread for runs.
    secede()  # type: ignore[no-untyped-call]
    mine = _sessions[session]
    with mine.runner.installed(_localised(request), mine.stop, guess=guess):
        return mine.reply(None)


def run(session: str, request: RunRequest, modules: dict[str, bytes]) -> WorkerReply:
    mine = _sessions[session]
    with _ONE_SCRIPT, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        siblings.place(modules, Path(folder))
        workload = siblings.moved(request.workload, Path(folder)) if modules else request.workload
        done = mine.runner.run(replace(_localised(request), workload=workload))
    return mine.reply(_redacted(done))


def piece(session: str, blob: Blob, start: int) -> bytes:
    with blob.path.open("rb") as file:
        file.seek(start)
        return file.read(PIECE_BYTES)


def read(session: str, request: RunRequest, files: Sequence[str]) -> dict[str, str]:
    return _sessions[session].runner.read(_localised(request), files)


def leave(session: str) -> None:
    if mine := _sessions.pop(session, None):
        mine.stop.set()
        mine.runner.close()
    if not _sessions:
        blobs.clear()


def _redacted(run: Run) -> Run:
    """Only the worker knows its own user, host and secrets."""

    def text(blob: Blob) -> Blob:
        with blob.path.open(encoding="utf-8", errors="replace", newline="") as file:
            pieces = iter(lambda: file.read(blobs.CHUNK) + file.readline(blobs.CHUNK), "")
            return blobs.put(redact_text(piece).encode() for piece in pieces)

    return replace(
        redact(replace(run, study=None)),
        study=run.study,
        output=run.output and Output(*map(text, vars(run.output).values())),
        files=[
            replace(f, content=text(f.content)) if f.content and f.text else f for f in run.files
        ],
    )


def _localised(request: RunRequest) -> RunRequest:
    """How to reach the network is the worker's own business."""
    sources = request.candidate.sources
    own = find_sources(sources.index, sources.folders, sources.offline)
    sources = replace(sources, cert=own.cert, proxy=own.proxy)
    inherited = variables.on_a_worker(request.inherited or {}, os.environ)
    candidate = replace(request.candidate, sources=sources)
    return replace(request, candidate=candidate, inherited=inherited)
