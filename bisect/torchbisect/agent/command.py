"""Starting a command so that each Python in it is watched as a script is."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import sys
import zlib
from pathlib import Path

from ..model.messages import Orders
from .imports import SITE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_BOOT = str(Path(__file__).with_name("boot.py"))
_PYTHON = re.compile(r"python(3(\.\d+)?)?(\.exe)?")
_RUN_MODULE = """\
import importlib.util as _util, runpy as _runpy
_ = _util.find_spec({top!r}) or __import__({top!r})
_ = _runpy._run_module_as_main({module!r})
"""
_INSTALLERS = ("pip", "pip3", "uv", "poetry", "pdm", "pipenv")
_TAKES_A_VALUE = re.compile(
    r"-[pCPw]|--(python|with(-\w+)?|(no-|only-)?(group|extra)|package|project|directory|env-file)"
)


class NotFound(Exception):
    pass


def enter(orders: Orders, orders_file: str, words: list[str]) -> Orders:
    """The orders for the script that `words` come down to. Any other program replaces this one."""
    shims = Path(orders_file).with_name("shims")
    # What a watched Python starts in turn is its own business.
    folders = os.environ["PATH"].split(os.pathsep)
    os.environ["PATH"] = os.pathsep.join(folder for folder in folders if folder != str(shims))
    if words[0] in _INSTALLERS:
        words = _run_by(words)
    if _PYTHON.fullmatch(Path(words[0]).name):
        return _python(orders, orders_file, words[1:])
    program = shutil.which(words[0])
    if not program:
        raise NotFound(words[0])
    if _is_python_script(Path(program)):
        return _python(orders, orders_file, [program, *words[1:]])
    code = _launcher_code(Path(program))
    if code:
        return _python(orders, orders_file, ["-c", code, *words[1:]])
    _write_shims(shims, orders_file)
    os.environ["PATH"] = os.pathsep.join([str(shims), os.environ["PATH"]])
    _become([program, *words[1:]])


def _run_by(words: list[str]) -> list[str]:
    """What ``uv run`` and its like would start. They would use or change the user's environment."""
    if "run" not in words[1:3]:
        print(f"torchbisect chooses the packages, so {words[0]} was not run.", file=sys.stderr)
        sys.exit(0)
    rest = words[words.index("run") + 1 :]
    while rest and rest[0].startswith("-") and rest[0] != "-m":
        rest = rest[2 if _TAKES_A_VALUE.fullmatch(rest[0]) else 1 :]
    is_program = rest and rest[0] != "-m" and not rest[0].endswith(".py")
    return rest if is_program else ["python", *rest]


def _python(orders: Orders, orders_file: str, words: list[str]) -> Orders:
    flags, words = _split_flags(words)
    if flags:
        _become([sys.executable, *flags, _BOOT, orders_file, "python", *words])
    first, *arguments = words or ["-"]
    if first == "-m":
        module, *arguments = arguments
        code = _RUN_MODULE.format(module=module, top=module.partition(".")[0])
    elif first == "-c":
        code, *arguments = arguments
    elif first == "-":
        code = sys.stdin.read()
    elif Path(first).is_file():
        return _as_script(orders, Path(first).absolute(), arguments, Path(first).resolve().parent)
    else:
        raise NotFound(first)
    script = Path(orders_file).with_name(f"command-{zlib.crc32(code.encode()):x}.py")
    script.write_text(code, encoding="utf-8")
    return _as_script(orders, script, arguments, Path.cwd())


def _split_flags(words: list[str]) -> tuple[list[str], list[str]]:
    """Python's own flags, and what it is to run."""
    for index, word in enumerate(words):
        joined = re.fullmatch(r"-([bBdEIOqsSuv]*)([cm])(.*)", word, re.DOTALL)
        if joined:
            flags = [*words[:index], "-" + joined[1]] if joined[1] else words[:index]
            return flags, ["-" + joined[2], *filter(None, [joined[3]]), *words[index + 1 :]]
        is_value = index > 0 and words[index - 1] in ("-W", "-X")
        if (word == "-" or not word.startswith("-")) and not is_value:
            return words[:index], words[index:]
    return words, []


def _as_script(orders: Orders, script: Path, arguments: list[str], first: Path) -> Orders:
    """Python would put `first` on its path. It must not hide the bisected package, though."""
    orders.script, orders.arguments = str(script), arguments
    hides = any((first / (orders.module + end)).is_file() for end in (".py", "/__init__.py"))
    if orders.module and orders.isolated and hides:
        orders.path_after.insert(0, str(first))
    else:
        orders.path_before.insert(0, str(first))
    return orders


def _is_python_script(file: Path) -> bool:
    """Where the interpreter's path is long, installers start it from a shell on the next line."""
    if not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as opened:
        return bool(re.match(rb"#!(/bin/sh\n'''exec')?.*python", opened.read(1000)))


def _launcher_code(file: Path) -> str:
    """On Windows a console script is a binary. Return the code that it would run."""
    if file.suffix.lower() != ".exe" or file.parent != Path(sys.executable).parent:
        return ""
    entry = re.compile(rf"(?mi)^{re.escape(file.stem)} *= *([\w.]+):([\w.]+)")
    for listing in Path(SITE).glob("*.dist-info/entry_points.txt"):
        scripts = listing.read_text(encoding="utf-8").partition("[console_scripts]")[2]
        found = entry.search(scripts.partition("\n[")[0])
        if found:
            module, function = found.groups()
            start = f"import sys; from {module} import {function.partition('.')[0]}"
            return f"{start}; sys.argv[0] = {file.stem!r}; sys.exit({function}())"
    return ""


def _write_shims(shims: Path, orders_file: str) -> None:
    """Programs that stand in for the environment's Python and its console scripts."""
    shims.mkdir(exist_ok=True)
    boot = " ".join(map(shlex.quote, [sys.executable, _BOOT, orders_file]))
    # A project's own console scripts are in a folder of the run.
    own = [Path(f) for f in os.environ["PATH"].split(os.pathsep) if shims.parent in Path(f).parents]
    files = (file for folder in (Path(sys.executable).parent, *own) for file in folder.glob("*"))
    scripts = [file.name for file in files if _is_python_script(file)]
    names = ["python", "python3", f"python3.{sys.version_info[1]}", *scripts, *_INSTALLERS]
    for name in names:
        text = f'#!/bin/sh\nexec {boot} {shlex.quote(name)} "$@"\n'
        (shims / name).write_text(text, encoding="utf-8")
        (shims / name).chmod(0o755)


def _become(words: list[str]) -> NoReturn:
    if sys.platform == "win32":  # there, exec does not wait
        import subprocess

        os._exit(subprocess.call(words))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which would be inherited
    os.execv(words[0], words)
