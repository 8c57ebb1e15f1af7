"""The variables and the arguments with which a report says that its script is run."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass

from torchbisect.system import logs
from torchbisect.workload.markdown import CURE

_COMMAND = re.compile(
    r"(?m)(?:^[^\n]{0,80}?[$%#❯] |^|`)((?:[A-Z_][A-Z\d_]*=\S+ +)*)"  # noqa: RUF001
    r"python[\d.]* +(?:-u +)?[\w./-]+\.py\b([^\n`|&;<>#]*)"
)
_OF_THE_MACHINE = re.compile(r"LOG|DEBUG|VERBOSE|TRACE|DEVICES|=.*[/$~]")
"""These only add chatter, or mean nothing on another machine."""


@dataclass(frozen=True)
class Invocation:
    variables: tuple[str, ...]
    arguments: tuple[str, ...]

    @property
    def words(self) -> str:
        return shlex.join([*self.variables, *self.arguments])

    def applied(self, source: str) -> str:
        settings = (variable.split("=", 1) for variable in self.variables)
        lines = [f"os.environ.setdefault({name!r}, {value!r})" for name, value in settings]
        if self.arguments:
            lines.append(f"sys.argv[1:] = sys.argv[1:] or {list(self.arguments)!r}")
        return "\n".join(["import os, sys", *lines, source])


def invocations(source: str, text: str) -> list[Invocation]:
    """Each way in which the text runs the script, a plain one included."""
    ways = []
    for command in _COMMAND.finditer(text) if "__future__" not in source else ():
        if CURE.search(text[max(command.start() - 200, 0) : command.end()]):
            continue
        with logs.suppressed(ValueError):
            variables = [v for v in shlex.split(command[1]) if not _OF_THE_MACHINE.search(v)]
            arguments = shlex.split(command[2]) if re.search("argv|argparse", source) else []
            ways.append(Invocation(tuple(variables), tuple(arguments)))
    return list(dict.fromkeys(ways))
