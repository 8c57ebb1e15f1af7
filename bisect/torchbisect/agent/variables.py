"""Telling the tool of the variables that the workload sets, so that it can hide their values."""

from __future__ import annotations

import contextlib
import json
import os

from ..model.messages import LONGEST_TEXT, Orders

_MOST_VARIABLES = 2000
_open = open  # the workload may replace the built-in one


def report(orders: Orders) -> None:
    """Append each to the record at once, since the run may crash or unset it again."""
    told: set[tuple[str, str]] = set()

    def tell(variables: set[tuple[str, str]]) -> None:
        new = variables - told
        if new and len(told) < _MOST_VARIABLES:
            told.update(new)
            lines = "".join(f"{json.dumps([name, value[:LONGEST_TEXT]])}\n" for name, value in new)
            with contextlib.suppress(OSError), _open(orders.record, "ab", buffering=0) as file:
                file.write(lines.encode())

    environ = type(os.environ)
    set_item = environ.__setitem__

    def set_and_tell(self: os._Environ[str], name: str, value: str) -> None:
        set_item(self, name, value)
        if name != "PYTEST_CURRENT_TEST":
            tell({(os.fsdecode(name), os.fsdecode(value))})

    environ.__setitem__ = set_and_tell  # type: ignore[method-assign]
    if orders.command:  # a shell may have set some before this Python started
        tell(set(os.environ.items()))
