"""What the explanation may ask of a release."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torchbisect.probe.observation import Observation


@dataclass(frozen=True, kw_only=True)
class Side:
    """One of the two releases at an edge."""

    version: str
    seen: Observation
    """A typical untraced run."""
    run: Callable[[dict[str, Any], float], Observation]
    """The same job again, with this ``Job.study`` and this timeout."""
    read: Callable[[Sequence[str]], dict[str, str]]
    """Source files, relative to site-packages."""
    shows: Callable[[Observation], bool]
    """Whether a run has this side's behaviour."""
