"""Laying source files over one side, to see which side it then behaves like."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.file_text import FileText, StoredOverlay
from torchbisect.diagnose.cause.side import Read, Side
from torchbisect.model.records import Overlay, Run
from torchbisect.model.stacks import package_frames

_log = logging.getLogger(__name__)
_MOST_ADDITIONS = 6
_MODULE = re.compile(r"(?:No module named|module|from) '([\w.]+)'(?: has no attribute '(\w+)')?")
_NAME = re.compile(r"cannot import name '(\w+)'")


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    likeness: Likeness
    run: Run
    files: Overlay
    """All that was laid, with what had to be added."""

    @property
    def decided(self) -> bool:
        return self.likeness in (Likeness.OLD, Likeness.NEW)


class Experiments:
    """On one side, the host. The same files are run only once."""

    def __init__(self, host: Side, deadline: float = float("inf")) -> None:
        self.host = host
        self.deadline = deadline
        """In `time.monotonic` seconds. After it, a new run raises `OutOfTime`."""
        self._answers: dict[frozenset[tuple[str, FileText | None]], Answer] = {}

    def lay(self, files: Overlay, source: Read | None = None) -> Answer:
        """What `files` need in order to import is taken from `source`, the tree they come from."""
        answer = self._answer(files)
        for _ in range(_MOST_ADDITIONS):
            if answer.decided or not source or not (more := self._needed(answer, source)):
                break
            answer = self._answer({**answer.files, **more})
        return answer

    def repeats(self, answer: Answer) -> bool:
        """Whether a second run agrees, however late it is."""
        return self._run(answer.files).likeness is answer.likeness

    def _answer(self, files: Overlay) -> Answer:
        files = StoredOverlay.of(files)
        key = frozenset(files.files.items())
        if key not in self._answers:
            if time.monotonic() > self.deadline:
                raise OutOfTime
            self._answers[key] = self._run(files)
        return self._answers[key]

    def _run(self, files: Overlay) -> Answer:
        host = self.host
        run = host.run(replace(host.request, overlay=files, timeout=host.patience))
        likeness = host.likeness_of(run)
        _log.debug(
            "%s with %d files laid over it (%s) is %s: %s",
            *(host.version, len(files), ", ".join(list(files)[:3]), likeness.name),
            run.error.message[:200] if run.error else run.status,
        )
        return Answer(likeness, run, files)

    def _needed(self, answer: Answer, source: Read) -> Mapping[str, str]:
        """The module that the error names, or else the innermost one that was being imported."""
        text = error_text(answer.run)
        importing = [frame.file for frame in package_frames(text) if frame.function == "<module>"]
        for paths in (_named_files(text), *([file] for file in reversed(importing))):
            paths = [path for path in paths if path not in answer.files]
            own = self.host.read(paths)
            if found := {p: text for p, text in source(paths).items() if text != own.get(p)}:
                return found
        return {}


def error_text(run: Run) -> str:
    """Its traceback, which a test runner only prints."""
    return run.error.traceback if run.error and run.error.traceback else run.stdout + run.stderr


def _named_files(error: str) -> list[str]:
    modules = []
    for module, attribute in _MODULE.findall(error)[-1:]:
        names = [attribute, *_NAME.findall(error)[-1:]]
        modules = [module, *(f"{module}.{name}" for name in names if name)]
    stems = [module.replace(".", "/") for module in modules]
    return [file for stem in stems for file in (f"{stem}.py", f"{stem}/__init__.py")]
