"""What the text around a repro says: which releases it names, and how it runs the script."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass

from torchbisect.system import logs

WORKAROUND = re.compile(
    r"(?i)work.?around|(possible|suggested|proposed) (fix|solution)|generated code"
)
"""Code or a command that is introduced with these words is not the repro."""

_NUMBER = re.compile(r"(?<![\w.])v?(\d{1,2}\.\d{1,2}(?:\.\d{1,2})?)(?![.]?\d)([-.+]?[a-z][\w.+]*)?")
_FILLER = r"(?:[\s:=`'\"*(<>~@_-]|\b(?:versions?|releases?|is|was|from|to|in|on)\b|\.__version__)*"
_CUE = re.compile(
    r"(?:\b(?:in|on|with|since|from|to|until|before|after|between|and|or|vs\.?|than|not|version"
    r"|release)|->|→)[\s`*]*$"
)
_ABOUT_RELEASES = re.compile(
    r"work|fail|break|broke|regress|upgrad|updat|downgrad|version|release|fine|since|crash|bug"
    r"|fixed|chang|happen|reproduc"
)
_OTHER_SOFTWARE = (
    r"python|cuda|cudnn|numpy|ubuntu|macos|os|gcc|clang|cmake|rocm|driver|triton|torch\w+|torch"
    r"|onnx\w*|transformers|scipy|windows|debian|centos|nccl|tensorflow|keras|jax|lightning"
)


_CLAUSE_END = re.compile(r"[.;!?,](?:\s|$)|\b(?:but|while|whereas|however|now)\b")
_WORKS = re.compile(r"\b(work(s|ed|ing)?|fine|correct(ly)?|ok|okay|pass(es|ed)|succe\w+|good)\b")
_FAILS = re.compile(
    r"n['’]t\b|\b(not|no|never|stop\w*|fail\w*|broke\w*|break\w*|since|after|until|before)\b"
)

_COMMAND = re.compile(
    r"(?m)(?:^[^\n]{0,80}?[$%#❯] |^|`)((?:[A-Z_][A-Z\d_]*=\S+ +)*)"  # noqa: RUF001
    r"python[\d.]* +(?:-u +)?[\w./-]+\.py\b([^\n`|&;<>#]*)"
)
_IGNORED_VARIABLE = re.compile(r"LOG|DEBUG|VERBOSE|TRACE|DEVICES|=.*[/$~]")
"""Such variables only add logging, or mean nothing on another machine."""


@dataclass(frozen=True)
class NamedRelease:
    version: str
    works: bool
    """The text says that the code works there."""


def named_releases(text: str, package: str) -> tuple[NamedRelease, ...]:
    """Return the releases of `package` that the text mentions, oldest first."""
    name = "(?:py)?torch" if package == "torch" else re.escape(package.lower())
    ours = re.compile(rf"(?<![\w-]){name}{_FILLER}$")
    subject = re.compile(rf"\b(?:({name})|{_OTHER_SOFTWARE})\b{_FILLER}v?\d")
    found: dict[tuple[int, ...], NamedRelease] = {}
    fenced = False
    text = re.sub(r"(?<=__version__)\)?\s*\n(?:Out\[\d+\]:)?", " ", text)
    for line in text.lower().split("\n"):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        line = re.sub(r"\(e\.g\.[^)]*\)|used to build pytorch.*", "", line[:500])
        for number in _NUMBER.finditer(line):
            before = line[: number.start()]
            if re.match(r"\.?dev|a\d|[sx]$|ms|[gm]b|e$", number[2] or ""):
                continue  # A nightly, a source build or a measurement.
            key = tuple(map(int, number[1].split(".")))
            if package == "torch" and key[0] not in (1, 2) and key[:2] != (0, 4):
                continue
            if not ours.search(before):
                # "It works in 1.4 and fails in 1.5": a bare number follows the last name given.
                subjects = list(subject.finditer(line[: number.start(1) + 1]))
                about_us = subjects[-1][1] if subjects else _ABOUT_RELEASES.search(line)
                if fenced or not (about_us and _CUE.search(before)):
                    continue
            clause = _CLAUSE_END.split(before)[-1] + _CLAUSE_END.split(line[number.end() :])[0]
            works = bool(_WORKS.search(clause) and not _FAILS.search(clause))
            found[key] = NamedRelease(number[1], works or (key in found and found[key].works))
    return tuple(found[key] for key in sorted(found))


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
            arguments = shlex.split(command[2]) if re.search("argv|argparse", source) else []
            found.append(Invocation(tuple(variables), tuple(arguments)))
    return list(dict.fromkeys(found))
