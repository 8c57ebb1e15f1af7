"""Finding a Python: an installed one, else uv's download, else conda-forge's."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from torchbisect import processes
from torchbisect.envs.uv import Refused, Uv
from torchbisect.errors import MachineError
from torchbisect.events import Events
from torchbisect.releases.machines import Python

_DESCRIBE = """
import platform, sys, sysconfig, ctypes, zlib
assert platform.python_implementation() == "CPython" and sys.maxsize > 2**32
assert not sysconfig.get_config_var("Py_GIL_DISABLED")
print(platform.python_version()); print(sys.base_prefix); print(sys.executable)
"""
_FROM_CONDA = """
import asyncio, os, sys
from rattler import Gateway, VirtualPackage, install, solve
async def main(channel, spec, prefix, cache):
    records = await solve([channel], [spec], gateway=Gateway(cache_dir=cache),
                          virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=cache, show_progress=False)
asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # rattler's threads can crash the interpreter as it shuts down
"""
_FINISHED = ".finished"


@dataclass(frozen=True)
class Interpreter:
    version: str
    home: str
    path: str


def installed(uv: Uv, python: Python) -> Interpreter | None:
    """The first that really starts: pyenv's shims for inactive versions do not."""
    for path in _candidates(uv, f"3.{python[1]}"):
        with contextlib.suppress(OSError):
            done = processes.run(
                [path, "-I", "-c", _DESCRIBE], env=os.environ, stop=uv.stop, timeout=30
            )
            if done.code == 0 and done.stdout.startswith(f"3.{python[1]}."):
                return Interpreter(*done.stdout.splitlines()[:3])
    return None


def fetch(uv: Uv, python: Python, events: Events) -> Interpreter:
    """Raises `Refused` with what was tried."""
    name, tried = f"3.{python[1]}", []
    if uv.sources.offline:
        raise Refused(f"Python {name} is not installed, and --offline forbids fetching it")
    ways = [("conda-forge", _from_conda)]
    if python >= (3, 8) and os.environ.get("UV_PYTHON_DOWNLOADS") != "never":
        ways.insert(0, ("uv", _from_uv))
    with uv.cache.locked(f"python-{name}", uv.stop):
        for source, way in ways:
            if found := installed(uv, python):
                return found
            events.say(f"Python {name} is not installed: fetching it from {source}.")
            try:
                way(uv, name)
            except (Refused, MachineError) as error:
                tried.append(f"{source}: {error.args[0]}")
        if found := installed(uv, python):
            return found
    raise Refused(f"Python {name} is not installed and could not be fetched ({'; '.join(tried)})")


def _candidates(uv: Uv, name: str) -> Iterator[Path]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    prefixes = [
        *sorted(
            pyenv.glob(f"versions/{name}.*"), key=lambda p: (len(p.name), p.name), reverse=True
        ),
        *pyenv.glob(f"pyenv-win/versions/{name}.*"),
        *(mark.parent for mark in uv.cache.pythons.glob(f"conda-{name}/{_FINISHED}")),
        *uv.cache.pythons.glob(f"cpython-{name}.*"),
    ]
    yield from _executables(prefixes, name)
    with contextlib.suppress(Refused):  # PATH, the Windows registry and uv's own
        found = uv(
            "python", "find", "--system", "--no-project", "--no-python-downloads", f"cpython@{name}"
        )
        yield Path(found.strip())
    conda = [os.environ.get("CONDA_PREFIX", "")]
    with contextlib.suppress(OSError, ValueError):
        conda += (Path.home() / ".conda" / "environments.txt").read_text().splitlines()
    yield from _executables([Path(prefix) for prefix in conda if prefix], name)
    if sys.version.startswith(f"{name}."):
        yield from _executables([Path(sys.base_prefix)], name)


def _executables(prefixes: list[Path], name: str) -> Iterator[Path]:
    for prefix in prefixes:
        path = prefix / ("python.exe" if os.name == "nt" else f"bin/python{name}")
        if path.exists():
            yield path


def _from_uv(uv: Uv, name: str) -> None:
    uv("python", "install", "--no-bin", "--no-registry", "--install-dir", uv.cache.pythons, name)


def _from_conda(uv: Uv, name: str) -> None:
    """The conda client is 86 MB and rarely needed, so it is fetched for the occasion."""
    prefix = uv.cache.pythons / f"conda-{name}"
    channel = os.environ.get("TORCHBISECT_CONDA_CHANNEL") or "conda-forge"
    shutil.rmtree(prefix, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="torchbisect-", ignore_cleanup_errors=True) as scratch:
        client = Path(scratch, "client")
        eager = replace(uv, idle=False)
        flags = ["--no-cache", "--python", sys.executable, *uv.source_flags()]
        eager("pip", "install", "--target", client, *flags, "py-rattler>=0.15")
        done = processes.run(
            [sys.executable, "-c", _FROM_CONDA, channel, f"python {name}.* *cp*", prefix, scratch],
            env={**uv.variables(), "PYTHONPATH": str(client)},
            cwd=client,
            stop=uv.stop,
            timeout=900,
        )
    if done.code:
        raise Refused(done.stderr.strip().rpartition("\n")[2] or "no answer")
    (prefix / _FINISHED).touch()
