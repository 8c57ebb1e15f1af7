"""Finding a Python: an installed one, else uv's download, else conda-forge's."""

from __future__ import annotations

import os
import platform
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchbisect.envs.machines import Python
from torchbisect.envs.uv import FULL, NotOnIndex, Uv, UvFailed, disk_full, without_passwords
from torchbisect.model.progress import Progress
from torchbisect.model.scratch import temporary_folder
from torchbisect.model.skips import Reason, Skip, Skipped
from torchbisect.system import logs, processes

_DESCRIBE = """
import os, platform, sys, sysconfig, ctypes, zlib
assert platform.python_implementation() == "CPython" and sys.maxsize > 2**32
assert not sysconfig.get_config_var("Py_GIL_DISABLED")
print(platform.python_version()); print(sys.base_prefix); print(os.path.realpath(sys.executable))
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
_IS_SUITABLE = (
    sys.implementation.name == "cpython"
    and sys.maxsize > 2**32
    and not sysconfig.get_config_var("Py_GIL_DISABLED")
)
"""Whether the tool's own Python can serve, which saves starting it to ask."""


@dataclass(frozen=True)
class Interpreter:
    version: str
    home: str
    path: str


class Interpreters:
    """One command's Pythons. Each is looked for once, and a failed fetch is not tried again."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._found: dict[Python, Interpreter | None] = {}
        self._refusals: dict[Python, Skip] = {}

    def get(self, uv: Uv, python: Python, *, fetch: bool) -> Interpreter | None:
        """Find or `fetch` a Python. A fetch that fails raises `Skipped` with what was tried."""
        known = self._found.get(python)
        if python not in self._found or (known and not Path(known.path).exists()):
            self._found[python] = _installed(uv, python)
        if fetch and not self._found[python]:
            with uv.cache.locked(f"python-3.{python[1]}", uv.stop):
                found = self._refusals.get(python) or _fetch(uv, python, self._progress)
                if isinstance(found, Skip):
                    raise Skipped(self._refusals.setdefault(python, found))
                self._found[python] = found
                uv.cache.measure_other_folders()
        return self._found[python]


def _installed(uv: Uv, python: Python) -> Interpreter | None:
    """Return the first that really starts: pyenv's shims for inactive versions do not."""
    for path in _places(uv, f"3.{python[1]}"):
        if _IS_SUITABLE and path.resolve() == Path(sys.executable).resolve():
            return Interpreter(platform.python_version(), sys.base_prefix, str(path.resolve()))
        with logs.suppressed(OSError):
            # Otherwise Windows writes the paths to a pipe in its own code page.
            command: list[str | Path] = [path, "-I", "-X", "utf8", "-c", _DESCRIBE]
            done = processes.run(command, env=os.environ, stop=uv.stop, timeout=30)
            if done.code == 0 and done.stdout.startswith(f"3.{python[1]}."):
                return Interpreter(*done.stdout.splitlines()[:3])
    return None


def _fetch(uv: Uv, python: Python, progress: Progress) -> Interpreter | Skip:
    name, tried = f"3.{python[1]}", []
    if uv.sources.offline:
        return Skip(Reason.NO_PYTHON, name, "--offline")
    ways = [("conda-forge", _from_conda)]
    if python >= (3, 8) and uv.variables().get("UV_PYTHON_DOWNLOADS") != "never":
        ways.insert(0, ("uv", _from_uv))
    for source, way in ways:
        if found := _installed(uv, python):  # the last way, or another command, may have got it
            return found
        progress.tell(f"Python {name} is not installed: fetching it from {source}.")
        try:
            way(uv, name)
        except (NotOnIndex, UvFailed) as error:
            tried.append(f"{source}: {error.args[0]}")
    why = "; ".join(tried) or "it does not start"
    return _installed(uv, python) or Skip(Reason.NO_PYTHON, name, why)


def _places(uv: Uv, name: str) -> Iterator[Path]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    prefixes = [
        *([Path(sys.base_prefix)] if sys.version.startswith(f"{name}.") else []),
        *sorted(
            pyenv.glob(f"versions/{name}.*"), key=lambda p: (len(p.name), p.name), reverse=True
        ),
        *pyenv.glob(f"pyenv-win/versions/{name}.*"),
        *(mark.parent for mark in uv.cache.pythons.glob(f"conda-{name}/{_FINISHED}")),
        *uv.cache.pythons.glob(f"cpython-{name}.*"),
    ]
    yield from _executables(prefixes, name)
    with logs.suppressed(NotOnIndex, UvFailed):  # PATH, the Windows registry and uv's own
        flags = ("--system", "--no-project", "--no-python-downloads")
        # pyenv's versions are listed above, and each of its shims takes long to fail.
        folders = (one for one in os.get_exec_path() if Path(one) != pyenv / "shims")
        path = {"PATH": os.pathsep.join(folders)}
        found = uv("python", "find", *flags, f"cpython@{name}", attempts=1, variables=path)
        yield Path(found.strip())
    conda = [os.environ.get("CONDA_PREFIX", "")]
    with logs.suppressed(OSError, ValueError):
        conda += (Path.home() / ".conda" / "environments.txt").read_text("utf-8").splitlines()
    yield from _executables([Path(prefix) for prefix in conda if prefix], name)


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
    with temporary_folder() as scratch:
        client = Path(scratch, "client")
        flags = ["--no-cache", "--python", sys.executable, *uv.source_flags()]
        uv("pip", "install", "--target", client, *flags, "py-rattler>=0.15")
        done = processes.run(
            [sys.executable, "-c", _FROM_CONDA, channel, f"python {name}.* *cp*", prefix, scratch],
            env={**uv.variables(), "PYTHONPATH": str(client)},
            cwd=client,
            stop=uv.stop,
            timeout=900,
        )
    if done.code:
        shutil.rmtree(prefix, ignore_errors=True)
        reason = without_passwords(done.stderr).strip().rpartition("\n")[2] or "no answer"
        raise disk_full(reason) if FULL.search(done.stderr) else NotOnIndex(reason)
    (prefix / _FINISHED).touch()
