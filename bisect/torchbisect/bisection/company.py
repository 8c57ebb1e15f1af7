"""Whether a script may run beside others, and which of its runs they may have spoilt."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from torchbisect.probe.observation import Observation
from torchbisect.search.lens import glance

_SHORTAGE = re.compile(
    r"(?i)MemoryError|(n't|not) allocate|(out of|not enough|shared) memory|bad_alloc|No space left"
    r"|killed by signal|exited unexpectedly|Resource temporarily unavailable|can't start new thread"
)


@dataclass
class Company:
    welcome: bool
    notes: list[str] = field(default_factory=list)

    def spoilt(self, title: str, seen: Observation, had_company: bool) -> bool:
        """Whether others may have taken what the run lacked. From now on it then runs alone."""
        said = f"{seen.error.type} {seen.error.message}" if seen.error else ""
        if seen.status not in ("crashed", "timeout") and not _SHORTAGE.search(said):
            return False
        self.welcome = False
        if not had_company or seen.signal in ("SIGSEGV", "SIGFPE", "SIGILL"):
            return False
        self.notes.append(
            f"A run of {title} beside another script was left out, and made again alone:"
            f" {glance(seen)}."
        )
        return True
