"""The bytecode that runs leave in an environment. Compiling it is most of a first run."""

from __future__ import annotations

import logging
import os
import struct
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from torchbisect.envs.environment import Environment, distributions, files_of
from torchbisect.system import logs, processes

_log = logging.getLogger(__name__)
_DELETE_UNREADABLE = """
import marshal, os, sys
for name in open(sys.argv[1], "rb").read().split(b"\\0"):
    try:
        with open(name, "rb") as file:
            marshal.loads(file.read()[16:])
    except Exception:
        os.unlink(name)
        print(name)
"""


def inherit(env: Environment, used: Sequence[Environment]) -> None:
    """Copy what `used`, whose last is the most recent, have compiled from the very same source."""
    site, ending = env.site, f".cpython-3{env.python.split('.')[1]}.pyc"
    used = [one for one in used if one.home == env.home and one.interpreter.exists()]
    for package, (version, info) in distributions(site).items():
        latest = {one.packages[package]: one for one in used if package in one.packages}
        donors = [latest[version]] if version in latest else reversed(latest.values())
        sources = {file.path for file in files_of(info) if file.path.endswith(".py")}
        for other in (donor.site for donor in donors):
            sources = {path for path in sources if not _copied(path, ending, other, site)}


def _copied(source: str, ending: str, donor: Path, site: Path) -> bool:
    """Python corrects the path in bytecode as it loads it, but insists on the source's stamp."""
    folder, slash, name = source.rpartition("/")
    compiled = f"{folder}{slash}__pycache__/{name.removesuffix('.py')}{ending}"
    if not os.path.exists(f"{donor}/{compiled}"):  # noqa: PTH110 (Path is slower)
        return False
    theirs, ours, code = donor / source, site / source, (donor / compiled).read_bytes()
    if code[4:16] != _stamp(theirs) or theirs.read_bytes() != ours.read_bytes():
        return False
    draft = site / f"{compiled}.part"
    draft.parent.mkdir(exist_ok=True)
    draft.write_bytes(code[:4] + _stamp(ours) + code[16:])
    draft.replace(site / compiled)
    return True


def _stamp(source: Path) -> bytes:
    """Return the flags, the time and the size that PEP 552 puts after the magic number."""
    status = source.stat()
    return struct.pack("<III", 0, int(status.st_mtime) % 2**32, status.st_size)


def delete_damaged(env: Environment, stop: threading.Event) -> None:
    """Python fails on a truncated file, and compiles a missing one. Each is checked only once."""
    listing, started = Path(env.venv, "bytecode-checked"), time.time()
    since = listing.stat().st_mtime if listing.exists() else 0
    with logs.suppressed(OSError):
        compiled = env.site.rglob("__pycache__/*.pyc")
        if unchecked := [file for file in compiled if file.stat().st_mtime >= since]:
            listing.write_bytes(b"\0".join(map(os.fsencode, unchecked)))
            os.utime(listing, (since, since))
            flags = "-I", "-S", "-c", _DELETE_UNREADABLE
            done = processes.run([env.interpreter, *flags, listing], env=os.environ, stop=stop)
            _log.debug("damaged bytecode: %s", done.stdout.split() or "none")
            if done.code == 0:
                os.utime(listing, (started - 1, started - 1))  # file times can be that coarse
