"""Handing compiled code on to the next run in the same environment.

Only files that are named by their exact source are kept. Graphs and the results of autotuning are
removed, so Dynamo and Inductor decide everything again in each run.
"""

from __future__ import annotations

import getpass
import re
import threading
from collections.abc import Hashable, Mapping
from pathlib import Path

from torchbisect.model import scratch
from torchbisect.run.workspace import walk
from torchbisect.system import logs

_NAMED_BY_SOURCE = re.compile(
    r"inductor/\w\w/[\w.]+\.(so|pyd)|headers/.*|triton/.*(?<!\.autotune\.json)"
)
_MOST_KEPT = 4  # a precompiled header can take hundreds of megabytes


class CompiledCode:
    """A folder serves one run at a time. It never moves, because Triton records absolute paths."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[Hashable, Path] = {}

    def take(self, key: Hashable) -> Path:
        """Return the folder that was last given back under `key`, or else an empty one."""
        with self._lock:
            return self._idle.pop(key, None) or scratch.new_folder()

    def give_back(self, key: Hashable | None, folder: Path) -> None:
        """With no `key`, nothing is kept."""
        files = {path: path.relative_to(folder).as_posix() for path, _ in walk(folder)}
        stale = [path for path, name in files.items() if not _NAMED_BY_SOURCE.fullmatch(name)]
        with self._lock:
            if key is not None and key not in self._idle and len(stale) < len(files):
                with logs.suppressed(OSError):
                    for path in stale:
                        path.unlink()
                    self._idle[key] = folder
            if folder not in self._idle.values():
                scratch.remove(folder)
            if len(self._idle) > _MOST_KEPT:
                scratch.remove(self._idle.pop(next(iter(self._idle))))

    def close(self) -> None:
        with self._lock:
            while self._idle:
                scratch.remove(self._idle.popitem()[1])


def variables(folder: Path, run: Path) -> dict[str, str]:
    """Return where the compilers are to write. Extensions are known by name, and so are per run."""
    return {
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "TRITON_CACHE_DIR": str(folder / "triton"),
        "TORCH_EXTENSIONS_DIR": str(run / "extensions"),
        "TORCH_COMPILE_DEBUG_DIR": str(run / "debug"),
    }


def link_headers(folder: Path, temporary: Path, inherited: Mapping[str, str]) -> None:
    """Inductor keeps precompiled headers in the temporary folder, whatever the variables say."""
    with logs.suppressed(OSError, KeyError, ImportError):
        user = inherited.get("LOGNAME") or inherited.get("USER") or getpass.getuser()
        (folder / "headers").mkdir(exist_ok=True)
        default = temporary / f"torchinductor_{user}"
        default.mkdir()
        (default / "precompiled_headers").symlink_to(folder / "headers")
