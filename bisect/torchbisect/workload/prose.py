"""How the text around a repro runs the script."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass

from torchbisect.system import logs

WORKAROUND = re.compile(
    r"(?i)work.?around|(possible|suggested|proposed) (fix|solution)|generated code"
)
"""Code or a command that is introduced with these words is not the repro."""

_COMMAND = re.compile(
    r"(?m)(?:^[^\n]{0,80}?[$%#❯] |^|`)((?:[A-Z_][A-Z\d_]*=\S+ +)*)"  # noqa: RUF001
    r"python[\d.]* +(?:-u +)?[\w./-]+\.py\b([^\n`|&;<>#]*)"
)
_READS_ARGUMENTS = re.compile(r"argv|argparse|\b(click|typer|fire|docopt)\b")
_IGNORED_VARIABLE = re.compile(r"LOG|DEBUG|VERBOSE|TRACE|DEVICES|=.*[/$~]")
"""Such variables only add logging, or mean nothing on another machine."""


@dataclass(frozen=True)
class Invocation:
    """The environment variables and arguments on a command line that runs the script."""

    variables: tuple[str, ...]
    arguments: tuple[str, ...]

    @property
    def words(self) -> str:
        return shlex.join([*self.variables, *self.arguments])

    def add_to(self, source: str) -> str:
        settings = (variable.split("=", 1) for variable in self.variables)
        lines = [f"os.environ.setdefault({name!r}, {value!r})" for name, value in settings]
        if self.arguments:
            lines.append(f"sys.argv[1:] = sys.argv[1:] or {list(self.arguments)!r}")
        return "\n".join(["import os, sys", *lines, source])


def invocations(source: str, text: str) -> list[Invocation]:
    """Return each way in which the text runs the script, a plain one included."""
    found = []
    for command in _COMMAND.finditer(text) if "__future__" not in source else ():
        if WORKAROUND.search(text[max(command.start() - 200, 0) : command.end()]):
            continue
        with logs.suppressed(ValueError):
            variables = [v for v in shlex.split(command[1]) if not _IGNORED_VARIABLE.search(v)]
            arguments = shlex.split(command[2]) if _READS_ARGUMENTS.search(source) else []
            found.append(Invocation(tuple(variables), tuple(arguments)))
    return list(dict.fromkeys(found))
