"""The options that commands share. Each is also a ``TORCHBISECT_`` variable."""

from __future__ import annotations

import keyword
from collections.abc import Callable
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])

_FLAGS: dict[str, tuple[str, str, dict[str, Any]]] = {}


def _define(flag: str, metavar: str, text: str, **settings: Any) -> None:
    _FLAGS[flag.partition("/")[0]] = flag, text, {"metavar": metavar or None, **settings}


def _switch(flag: str, text: str, default: bool | None = False) -> None:
    _define(flag, "", text, is_flag=True, default=default)


_define("from", "A", "The oldest release; 1.4 is the first 1.4.x. Default: search backwards.")
_define("to", "B", "The newest release; 1.6 is the last 1.6.x. Default: the newest.")
_switch("all", "Run every release in the range, to find a bug that came and went.")
_switch("nightly", "Go on through nightly builds. A date works as a bound.")
_define("package", "NAME", "The package, such as numpy. Default: torch.", default="torch")
_define("expect-shape", "S", "The tensor's shape, such as 1,10,26,26; * is any size.")
_define("expect-dtype", "D", "The tensor's dtype.")
_define("expect", "EXPR", "A Python expression over the script's globals that should be true.")
_define("expect-output", "RE", "A regular expression that the output should match.")
_define("expect-error", "RE", "A regular expression that the error should match.")
_switch("exit-code", "Judge by the exit code, as git bisect run does: 125 skips.")
_define("watch", "EXPR", "The tensor to judge. Default: the last one shown or assigned.")
_define("metric", "", "Find where this cost changed.", type=click.Choice(["time", "memory"]))
_define(
    "device",
    "",
    "Run there. Repeat it to compare devices. Default: what the script names.",
    type=click.Choice(["cpu", "cuda", "mps"]),
    multiple=True,
)
_define("variant", "NAME", "One exact build flavour, such as cu118.")
_define("with", "REQ", "Install this too. Repeatable.", multiple=True)
_define("python", "X.Y", "Use this Python for every release.")
_define("index", "URL|pypi", "Use only this index.")
_define("find-links", "DIR", "Use this folder of wheels, and no default index.", multiple=True)
_define("timeout", "S", "Seconds until a run counts as hung. Default: 30 to 300.", type=float)
_define("repeat", "N", "Runs of each side of a change. Default: as many as it takes.", type=int)
_switch("sandbox/--no-sandbox", "No network and no home folder. Default: only for links.", None)
_define("env", "NAME[=VALUE]", "Pass this variable to the script. Repeatable.", multiple=True)
_switch("explain/--no-explain", "Trace both sides to find the cause. Default: on.", True)
_define("cluster", "ADDRESS", "Run on the workers of this Dask scheduler.")
_define("report", "PATH", "The HTML report. Default: <script>-bisect.html.")
_define("markdown", "PATH", "Write Markdown for a tracker; - is standard output.")
_define("json", "PATH", "Write JSON; - is standard output.")
_define("cache-dir", "DIR", "Where environments are kept.")
_define("cache-limit", "SIZE", "The most disk to use. Default: 30GB.")
_switch("offline", "Use only what is in the cache.")
_define("out", "DIR", "The folder for the reports and index.html.", required=True)
_define("result", "RESULT.json", "What --json wrote for this repro.", required=True)
_define("change", "RELEASE", "Of several changes, the one that came with this release.")
_define(
    "platform",
    "",
    "Plan for another machine.",
    type=click.Choice(["macos-arm64", "linux-x86_64", "linux-aarch64", "windows-x86_64"]),
)

CACHE = ("cache-dir", "cache-limit")
ENVIRONMENT = (
    *("package", "device", "variant", "with", "python", "index", "find-links"),
    *(*CACHE, "offline"),
)
SEARCH = (
    *("from", "to", "all", "nightly", "expect-shape", "expect-dtype", "expect", "expect-output"),
    *("expect-error", "exit-code", "watch", "metric", "timeout", "repeat", "sandbox", "env"),
    *("explain", "cluster"),
)
OUTPUTS = ("report", "markdown", "json")


def flags(*names: str, **texts: str) -> Callable[[Function], Function]:
    """`texts` replace the help of options that mean something else in this command."""

    def decorate(function: Function) -> Function:
        for name in reversed(names):
            flag, text, settings = _FLAGS[name]
            word = name.replace("-", "_")
            parameter = word + "_" * keyword.iskeyword(word)
            variable = f"TORCHBISECT_{word.upper()}"
            text = texts.get(parameter, text)
            option = click.option(f"--{flag}", parameter, help=text, envvar=variable, **settings)
            function = option(function)
        return function

    return decorate
