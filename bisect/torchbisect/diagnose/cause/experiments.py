"""Laying source files over one side, to see which side it then behaves like."""

from __future__ import annotations

import logging
import math
import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.side import Read, Side
from torchbisect.model.records import Overlay, Run
from torchbisect.model.stacks import package_frames

_log = logging.getLogger(__name__)
_MOST_ADDITIONS = 6
_MODULE = re.compile(r"(?:No module named|module|from) '([\w.]+)'(?: has no attribute '(\w+)')?")
_NAME = re.compile(r"cannot import name '(\w+)'")


class OutOfBudget(Exception):
    pass


@dataclass
class Budget:
    """This counts experiments, not seconds, so that a busy machine finds what an idle one does."""

    left: float = math.inf

    def spend(self) -> None:
        if self.left < 1:
            raise OutOfBudget
        self.left -= 1


@dataclass(frozen=True)
class Answer:
    likeness: Likeness
    run: Run
    files: Overlay
    """These are all the files that were laid, including those that had to be added."""

    @property
    def decided(self) -> bool:
        return self.likeness in (Likeness.OLD, Likeness.NEW)


class Experiments:
    """This runs the workload on one side, the host, and only once for the same files."""

    def __init__(self, host: Side, budget: Budget | None = None) -> None:
        self.host = host
        self.budget = budget or Budget()
        self._runs: dict[int, tuple[Run, Likeness]] = {}

    def lay(self, files: Overlay, source: Read | None = None) -> Answer:
        """Run with `files` in place, and add from `source` what they need in order to import."""
        answer = self._answer(files)
        for _ in range(_MOST_ADDITIONS):
            if answer.decided or not source or not (more := self._needed(answer, source)):
                break
            answer = self._answer({**answer.files, **more})
        return answer

    def repeats(self, answer: Answer) -> bool:
        """Tell whether fresh runs agree. They are made even if the budget is spent."""
        host = self.host

        def gives(files: Overlay, likeness: Likeness) -> bool:
            return host.experiment(files)[1] is likeness

        if not host.rounds:
            return gives(answer.files, answer.likeness)
        # The control lays the host's own files, since laying them has a cost too.
        control = partial(gives, host.read([*answer.files]), host.likeness)
        return in_every_round(host.rounds, partial(gives, answer.files, answer.likeness), control)

    def _answer(self, files: Overlay) -> Answer:
        key = hash(frozenset(files.items()))  # the texts of every experiment are too much to keep
        if key not in self._runs:
            self.budget.spend()
            self._runs[key] = self.host.experiment(files)
        run, likeness = self._runs[key]
        _log.debug(
            "%s with %d files laid over it (%s) is %s: %s",
            *(self.host.version, len(files), ", ".join(list(files)[:3]), likeness.name),
            run.error.message[:200] if run.error else run.cost or run.status,
        )
        return Answer(likeness, run, files)

    def _needed(self, answer: Answer, source: Read) -> Mapping[str, str]:
        """Read the module that the error names, or else the innermost one being imported."""
        text = error_text(answer.run)
        importing = [frame.file for frame in package_frames(text) if frame.function == "<module>"]
        for paths in (_named_files(text), *([file] for file in reversed(importing))):
            paths = [path for path in paths if path not in answer.files]
            own = self.host.read(paths)
            if found := {p: text for p, text in source(paths).items() if text != own.get(p)}:
                return found
        return {}


def in_every_round(rounds: int, *checks: Callable[[], bool]) -> bool:
    """The order is random, so that a load that comes and goes can't keep step with the checks."""
    return all(check() for _ in range(rounds) for check in random.sample(checks, len(checks)))


def error_text(run: Run) -> str:
    """Return the traceback, or the output if a test runner has only printed it."""
    return run.error.traceback if run.error and run.error.traceback else run.stdout + run.stderr


def _named_files(error: str) -> list[str]:
    modules = []
    for module, attribute in _MODULE.findall(error)[-1:]:
        names = [attribute, *_NAME.findall(error)[-1:]]
        modules = [module, *(f"{module}.{name}" for name in names if name)]
    stems = [module.replace(".", "/") for module in modules]
    return [file for stem in stems for file in (f"{stem}.py", f"{stem}/__init__.py")]
