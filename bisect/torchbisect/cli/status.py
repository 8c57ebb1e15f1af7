"""Exit statuses."""

from __future__ import annotations

import subprocess
from pathlib import Path

BY_VERDICT = {"changed": 0, "unchanged": 1, "inconclusive": 3}
INTERRUPTED = 130
_ABORT = 128


def of_failure(command: str | None, usual: int) -> int:
    """git bisect takes 1 to 127 for a bad commit, and would go on to blame the wrong one."""
    if command != "check":
        return usual
    try:
        ask = ["git", "rev-parse", "--git-path", "BISECT_LOG"]
        log = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return usual
    return _ABORT if Path(log).exists() else usual
