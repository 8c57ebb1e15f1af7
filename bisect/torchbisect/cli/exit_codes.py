"""What each outcome exits with. A `CommandError` has its own code."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

from torchbisect.model.errors import MachineError
from torchbisect.system import logs

if TYPE_CHECKING:
    from torchbisect.cli.commands.triage import Batch
    from torchbisect.compare.sides import Likeness
    from torchbisect.model.result import Result

CHANGED, UNCHANGED, INCONCLUSIVE, INTERRUPTED = 0, 1, 3, 130
_BY_VERDICT = {"changed": CHANGED, "unchanged": UNCHANGED, "inconclusive": INCONCLUSIVE}
_STOP_GIT_BISECT = 128


def of_result(result: Result) -> int:
    return INTERRUPTED if result.interrupted else _BY_VERDICT[result.verdict]


def of_support(result: Result) -> int:
    if result.supported is None:
        return of_result(result)
    return 1 if any(probe.failures for probe in result.probes) else 0


def of_likeness(likeness: Likeness) -> int:
    """As `git bisect run` reads it."""
    return {"OLD": 0, "NEW": 1}.get(likeness.name, 125)


def of_batch(batch: Batch) -> int:
    if batch.interrupted:
        return INTERRUPTED
    if batch.machine_failed:
        return MachineError.exit_code
    results = [entry.result for entry in batch.entries.values()]
    codes = {of_result(result) if result else INCONCLUSIVE for result in results}
    return CHANGED if CHANGED in codes else max(codes)


def of_failure(command: str | None, usual: int) -> int:
    """git bisect takes 1 to 127 for a bad commit, and would go on to blame the wrong one."""
    if command == "check":
        with logs.suppressed(OSError, subprocess.CalledProcessError):
            ask = ["git", "rev-parse", "--git-path", "BISECT_LOG"]
            log = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()
            if Path(log).exists():
                return _STOP_GIT_BISECT
    return usual
