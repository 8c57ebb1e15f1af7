"""What runs in a worker: a local runner for each command that uses it."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from torchbisect.envs.cache import Cache
from torchbisect.envs.machines import Machine
from torchbisect.envs.sources import find_sources
from torchbisect.model import blobs, scratch
from torchbisect.model.blobs import Blob
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.records import Output, Run
from torchbisect.run import siblings
from torchbisect.run.local import LocalRunner
from torchbisect.run.request import RunRequest
from torchbisect.system import units
from torchbisect.system.credentials import hide_only, looks_secret, of_variable
from torchbisect.system.redaction import edit_texts, redactor

PIECE_BYTES = 8_000_000
_ONE_SCRIPT = threading.Lock()
_ABOUT_THE_MACHINE = re.compile(
    r"(?i)\w*PATH|PATHEXT|HOME|USER\w*|LOGNAME|HOSTNAME|SHELL|(OLD)?PWD|TMPDIR|TE?MP|DISPLAY"
    r"|LANG|LC_\w+|XDG_\w+|SSH_\w+|(DY)?LD_\w+|CC|CXX|\w+_PROXY|\w+_CA_BUNDLE|SSL_\w+"
    r"|\w+_VISIBLE_DEVICES|CUDA_HOME|NVIDIA_DRIVER_\w+|SYSTEM\w+|COMSPEC|WINDIR|\w*APPDATA"
)


@dataclass(frozen=True)
class WorkerReply:
    run: Run | None
    environments: set[str]
    lines: list[str]


class _Session(Progress):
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


_sessions: dict[str, _Session] = {}


def join(session: str, tool_version: str, device: str, sandboxed: bool) -> tuple[Machine, set[str]]:
    if (own := version("torchbisect")) != tool_version:
        raise InputError(f"It has torchbisect {own}, not {tool_version}.")
    if session not in _sessions:
        _sessions[session] = _Session()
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
    with _ONE_SCRIPT, scratch.temporary_folder() as folder:
        siblings.place(modules, folder)
        workload = siblings.moved(request.workload, folder) if modules else request.workload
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
        scratch.clear()


def variables_to_send(variables: Mapping[str, str]) -> dict[str, str]:
    """A run gets the variables that it would get here, but for those about the machine."""
    return {name: value for name, value in variables.items() if not _stays(name, value)}


def _stays(name: str, value: str) -> bool:
    """Credentials leave their machine only through --env."""
    credential = looks_secret(name) or re.search(r"://[^/]*@", value)
    return bool(credential or _ABOUT_THE_MACHINE.fullmatch(name))


def _redacted(run: Run) -> Run:
    """Only the worker knows its own user, host and credentials.

    The run has yet to be compared, so whatever the client can hide later is left in it.
    """
    own = (of_variable(name, value) for name, value in os.environ.items() if _stays(name, value))
    redact_text = redactor(partial(hide_only, secrets=frozenset().union(*own)))

    def text(blob: Blob) -> Blob:
        with blob.path.open(encoding="utf-8", errors="replace", newline="") as file:
            pieces = iter(lambda: file.read(blobs.CHUNK) + file.readline(blobs.CHUNK), "")
            return blobs.put(redact_text(piece).encode() for piece in pieces)

    return replace(
        edit_texts(replace(run, study=None), redact_text),
        study=run.study,
        output=run.output and Output(*map(text, vars(run.output).values())),
        variables=run.variables
        and {n: replace(v, text=v.text and text(v.text)) for n, v in run.variables.items()},
        files=[
            replace(f, content=text(f.content)) if f.content and f.text else f for f in run.files
        ],
    )


def _localised(request: RunRequest) -> RunRequest:
    """How to reach the network is the worker's own business."""
    sources = request.candidate.sources
    own = find_sources(sources.index, sources.folders, sources.offline)
    sources = replace(sources, cert=own.cert, proxy=own.proxy)
    staying = {name: value for name, value in os.environ.items() if _stays(name, value)}
    inherited = (request.inherited or {}) | staying
    candidate = replace(request.candidate, sources=sources)
    return replace(request, candidate=candidate, inherited=inherited)
