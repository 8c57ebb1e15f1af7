"""An environment's bytecode. Compiling it takes as long again as importing."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from torchbisect.envs import environment
from torchbisect.envs.environment import Environment
from torchbisect.system import logs, processes

_log = logging.getLogger(__name__)
_DONORS = 2
_DROP_UNREADABLE = """
import marshal, os, sys
for name in open(sys.argv[1], "rb").read().split(b"\\0"):
    try:
        with open(name, "rb") as file:
            marshal.loads(file.read()[16:])
    except Exception:
        os.unlink(name)
        print(name)
"""


def borrow(env: Environment, envs: Path) -> None:
    """Link the bytecode that other environments in `envs` have compiled from the same files."""
    cached = filter(None, map(environment.load, envs.iterdir()))
    others = [other for other in cached if other.python == env.python]
    for name, (version, info) in environment.distributions(env.site).items():
        for other in [other for other in others if other.packages.get(name) == version][:_DONORS]:
            with logs.suppressed(StopIteration, OSError):  # evicted this moment
                if _link(other.site, info):
                    break


def drop_damaged(env: Environment, stop: threading.Event) -> None:
    """Python fails on a truncated file, and compiles a missing one. Each is checked once."""
    listing, started = Path(env.venv, "bytecode-checked"), time.time()
    since = listing.stat().st_mtime if listing.exists() else 0
    with logs.suppressed(OSError):
        if unchecked := [file for file in _compiled(env) if file.stat().st_mtime >= since]:
            listing.write_bytes(b"\0".join(map(os.fsencode, unchecked)))
            os.utime(listing, (since, since))
            flags = "-I", "-S", "-c", _DROP_UNREADABLE
            done = processes.run([env.interpreter, *flags, listing], env=os.environ, stop=stop)
            _log.debug("damaged bytecode: %s", done.stdout.split() or "none")
            if done.code == 0:
                os.utime(listing, (started - 1, started - 1))  # file times can be that coarse


def _compiled(env: Environment) -> Iterator[Path]:
    for folder, _, names in os.walk(env.site):
        if folder.endswith("__pycache__"):
            yield from (Path(folder, name) for name in names if name.endswith(".pyc"))


def _link(source: Path, info: Path) -> bool:
    """Link a distribution's bytecode from the site-packages `source`. False if that has none."""
    linked = False
    modules = (name for name in environment.files_of(info) if name.endswith(".py"))
    for folder in {name.rpartition("/")[0] for name in modules}:
        theirs, ours = source / folder, info.parent / folder
        for compiled in theirs.glob("__pycache__/*.pyc"):
            module = compiled.name.partition(".")[0] + ".py"
            with logs.suppressed(OSError):
                if (theirs / module).samefile(ours / module):
                    (ours / "__pycache__").mkdir(exist_ok=True)
                    os.link(compiled, ours / "__pycache__" / compiled.name)
                    linked = True
    return linked
