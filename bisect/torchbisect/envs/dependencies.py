"""What the user's project and requirements files add to every release that is tried."""

from __future__ import annotations

from dataclasses import dataclass

from torchbisect.envs.machines import Python


@dataclass(frozen=True, kw_only=True)
class Dependencies:
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    held: tuple[tuple[str, str], ...] = ()
    """Package names and ``python``, each with the version to keep where the release allows."""
    sdists: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    bound: tuple[tuple[str, str], ...] = ()
    """Packages that come from one index alone, each with that index."""
    min_python: Python = (3, 7)
