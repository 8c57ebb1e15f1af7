"""Telling the workload's own files from those of installed packages."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path

from .imports import SITE, STANDARD_LIBRARY

_FOREIGN = (sys.prefix, Path(STANDARD_LIBRARY), Path(__file__).parents[1])
_START = Path.cwd()


@functools.lru_cache(maxsize=None)
def installed(file: str) -> str:
    """Its path in site-packages. Empty if it is not in there."""
    return file[len(SITE) :].replace(os.sep, "/") if file.startswith(SITE) else ""


@functools.lru_cache(maxsize=None)
def own(file: str) -> str:
    """A name for it that is the same in every run. Empty if it is not the workload's."""
    # Packages generate modules in the run's temporary folder, and the agent beside it.
    scratch = Path(os.environ.get("TMPDIR", ""))
    foreign = tuple(f"{folder}{os.sep}" for folder in (*_FOREIGN, scratch))
    if file.startswith(("<", *foreign)) or Path(file).parent == scratch.parent:
        return ""
    path = _START / file
    if "site-packages" in path.parts:  # another environment's, which a .pth file has brought in
        return ""
    for root in (_START, *map(Path, sys.path)):
        if root in path.parents:
            return path.relative_to(root).as_posix()
    return path.name
