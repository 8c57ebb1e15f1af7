"""The one public function."""

from __future__ import annotations

import os
from typing import Any

from torchbisect.cli.commands import run
from torchbisect.model.progress import Progress
from torchbisect.model.result import Result
from torchbisect.options import Options

_MACHINE = ("index", "cache_dir", "cache_limit")
_REPEATABLE = ("device", "with_", "find_links", "env", "arguments", "requirements")


def bisect(repro: str | os.PathLike[str] = "", /, **options: Any) -> Result:
    """Bisect a repro or a `command`, as ``torchbisect REPRO`` does, but print and write nothing.

    Only `fix` writes files. Options are the long flags with underscores; ``--from`` is `from_` and
    ``--with`` is `with_`.
    Raises `ValueError` for unusable input, and `RuntimeError` if the machine or the network fails.
    """
    given: dict[str, Any] = {
        name: os.getenv(f"TORCHBISECT_{name.upper()}") or None for name in _MACHINE
    }
    given |= options
    given["package"] = given.get("package") or ""
    for name in given.keys() & _REPEATABLE:
        single = isinstance(given[name], str | os.PathLike)
        given[name] = tuple(map(str, [given[name]] if single else given[name] or ()))
    result = run.bisect(os.fspath(repro), Options(**given), Progress())
    if result.interrupted:
        raise KeyboardInterrupt
    return result
