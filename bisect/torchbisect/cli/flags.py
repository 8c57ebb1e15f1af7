"""The options that commands share. Each is also a ``TORCHBISECT_`` variable."""

from __future__ import annotations

import keyword
from collections.abc import Callable
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])


class Flag:
    """A flag with no `value` is a switch. `settings` are those of `click.option`."""

    def __init__(
        self, spelling: str, value: str, text: str, short: str = "", **settings: Any
    ) -> None:
        self.name = spelling.partition("/")[0]
        self.spellings = [short, f"--{spelling}"] if short else [f"--{spelling}"]
        self.text = text
        kind = {"metavar": value} if value else {"is_flag": True, "default": False}
        self.settings = kind | settings


def _choice(name: str, choices: list[str], text: str, **settings: Any) -> Flag:
    return Flag(name, "|".join(choices), text, type=click.Choice(choices), **settings)


_COMMON = [
    Flag("from", "A", "The oldest release; 1.4 is the first 1.4.x. Default: search backwards."),
    Flag("to", "B", "The newest release; 1.6 is the last 1.6.x. Default: the newest."),
    Flag("package", "NAME", "The package, such as numpy. Default: inferred.", default=""),
    Flag("command", "CMD", "Run this in place of REPRO, such as 'pytest -x'."),
    Flag("project", "DIR", "Use this project and its dependencies. Default for commands: here."),
    Flag("requirements", "FILE", "Hold these pins where possible.", short="-r", multiple=True),
    Flag("ask", "", "Judge each release yourself: old, new, skip or retry."),
    Flag("with", "REQ", "Install this too. Repeatable.", multiple=True),
    _choice(
        "device",
        ["cpu", "cuda", "mps"],
        "Run there. Repeat it to compare devices. Default: what the script names.",
        multiple=True,
    ),
    Flag("out", "DIR", "The folder for the reports and index.html.", required=True),
    Flag("result", "RESULT.json", "What --json wrote for this repro.", required=True),
    Flag("change", "RELEASE", "Of several changes, the one that came with this release."),
    _choice(
        "platform",
        ["macos-arm64", "linux-x86_64", "linux-aarch64", "windows-x86_64"],
        "Plan for another machine.",
    ),
]
_WRITING = [
    Flag("report", "PATH", "The HTML report. Default: <script>-bisect.html."),
    Flag("markdown", "PATH", "Write Markdown for a tracker; - is standard output."),
    Flag("minimal", "PATH", "Write the reduced repro. Implies --shrink."),
    Flag("fix", "DIR", "Write a patch, a shim and a test there. Implies --shrink."),
    Flag("json", "PATH", "Write JSON; - is standard output."),
]
_COMPARING = [
    Flag("expect-shape", "S", "The tensor's shape, such as 1,10,26,26; * is any size."),
    Flag("expect-dtype", "D", "The tensor's dtype."),
    Flag("expect", "EXPR", "A Python expression over the script's globals that should be true."),
    Flag("expect-output", "RE", "A regular expression that the output should match."),
    Flag("expect-error", "RE", "A regular expression that the error should match."),
    Flag("exit-code", "", "Judge by the exit code, as git bisect run does: 125 skips."),
    Flag("watch", "EXPR", "The tensor to judge, or FILE:LINE. Default: the last one shown."),
    Flag("rtol", "X", "Floats this close are equal; 0 is exact. Default: by dtype.", type=float),
    _choice("metric", ["time", "memory"], "Find where this cost changed."),
]
_SEARCHING = [
    Flag("all", "", "Run every release in the range, to find a bug that came and went."),
    Flag("nightly", "", "Go on through nightly builds. A date works as a bound."),
    Flag("explain/--no-explain", "", "Trace both sides for the cause. Default: on.", default=True),
    Flag("commits/--no-commits", "", "Look for the commit too. Default: on.", default=True),
    Flag(
        "shrink/--no-shrink",
        "",
        "Reduce the repro to a few lines that show the same change.",
        default=None,
    ),
    Flag("repo", "PATH|URL", "The package's git repository. Default: the one that it names."),
]
_RUNNING = [
    Flag("encoding", "NAME", "The repro's encoding, such as shift-jis. Default: detected."),
    Flag("timeout", "S", "Seconds until a run counts as hung. Default: 30 to 300.", type=float),
    Flag("repeat", "N", "Runs of each side of a change. Default: as many as it takes.", type=int),
    Flag("jobs", "N", "Runs at a time. Default: 1, or one for each worker.", type=int),
    Flag("env", "NAME[=VALUE]", "Pass this variable to the script. Repeatable.", multiple=True),
    Flag(
        "sandbox/--no-sandbox",
        "",
        "No network and no home folder. Default: only for links.",
        default=None,
    ),
    Flag("in-place", "", "Let all runs read and write the real working folder."),
    Flag("cluster", "ADDRESS", "Run on the workers of this Dask scheduler."),
]
_INSTALLING = [
    Flag("python", "X.Y", "Use this Python for every release."),
    Flag("variant", "NAME", "One exact build flavour, such as cu118."),
    Flag("index", "URL|pypi", "Use only this index."),
    Flag("find-links", "DIR", "Use this folder of wheels, and no default index.", multiple=True),
    Flag("offline", "", "Use only what is in the cache."),
    Flag("cache-dir", "DIR", "Where environments are kept."),
    Flag("cache-limit", "SIZE", "The most disk to use. Default: 30GB."),
]
SECTIONS = {
    "Common options": _COMMON,
    "What to write": _WRITING,
    "What to compare (default: everything that the script does)": _COMPARING,
    "How far to search": _SEARCHING,
    "How to run": _RUNNING,
    "What to install, and where": _INSTALLING,
}
"""The headings of ``--help``, in order."""
_BY_NAME = {flag.name: flag for section in SECTIONS.values() for flag in section}

CACHE = ("cache-dir", "cache-limit")
ENVIRONMENT = (
    *(
        "package",
        "device",
        "variant",
        "with",
        "project",
        "requirements",
        "python",
        "index",
        "find-links",
    ),
    *(*CACHE, "offline"),
)
SEARCH = ("from", "to", *(flag.name for flag in _COMPARING + _SEARCHING + _RUNNING))
RUNNING = tuple(flag.name for flag in _RUNNING)
PREDICATES = tuple(flag.name for flag in _COMPARING if flag.name not in ("metric", "rtol"))
OUTPUTS = ("report", "markdown", "json")


def flags(*names: str, required: str = "", **texts: str) -> Callable[[Function], Function]:
    """`texts` replace the help of options that mean something else in this command."""

    def decorate(function: Function) -> Function:
        for name in names:
            flag, word = _BY_NAME[name], name.replace("-", "_")
            parameter = f"{word}_" if keyword.iskeyword(word) else word
            settings = flag.settings
            if name == required:
                settings = {"metavar": settings["metavar"], "required": True}
            function = click.option(
                *flag.spellings,
                parameter,
                help=texts.get(parameter, flag.text),
                envvar=f"TORCHBISECT_{word.upper()}",
                **settings,
            )(function)
        return function

    return decorate
