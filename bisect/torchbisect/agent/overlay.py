"""Laying source files over the installed packages, without writing to them.

A copy of this file is the ``sitecustomize`` of a run, so it reaches child processes too, and it
imports nothing of the agent's. Each line of ``files.jsonl`` beside it has a path in site-packages
and its text, or null for a module that is to be hidden.
"""

from __future__ import annotations

import json
import linecache
import os
import sys
import sysconfig
from importlib import machinery, util
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_files: dict[str, str | None] = {}
_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


class _Loader(machinery.SourceFileLoader):
    """The module keeps the installed file's name, and bytecode is neither read nor written."""

    def get_source(self, fullname: str) -> str | None:
        return _files[self.path]

    def get_code(self, fullname: str) -> CodeType:
        return compile(_files[self.path] or "", self.path, "exec", dont_inherit=True)


class _Finder(machinery.FileFinder):
    def find_spec(self, fullname: str, target: ModuleType | None = None) -> Any:
        stem = self.path + os.sep + fullname.rpartition(".")[2]
        for file in (f"{stem}{os.sep}__init__.py", f"{stem}.py"):
            if _files.get(file) is not None:
                return util.spec_from_file_location(fullname, file, loader=_Loader(fullname, file))
        spec = super().find_spec(fullname, target)
        if spec and spec.origin in _files:
            return None
        if not spec and any(file.startswith(stem + os.sep) for file in _files if _files[file]):
            spec = machinery.ModuleSpec(fullname, None)  # a new namespace package
            spec.submodule_search_locations = [stem]
        return spec


def _install(here: str) -> None:
    site = sysconfig.get_path("purelib")
    laid = map(json.loads, Path(here, "files.jsonl").read_bytes().splitlines())
    _files.update({str(Path(site, name)): text for name, text in laid})

    def finder_for(folder: str) -> _Finder:
        if not (folder + os.sep).startswith(site + os.sep) or Path(folder).is_file():
            raise ImportError
        return _Finder(folder, *_LOADERS)

    sys.path_hooks.insert(0, finder_for)
    sys.path_importer_cache.clear()

    # Tracebacks, inspect.getsource and TorchScript all get their lines from here.
    from_disk = linecache.updatecache

    def updatecache(filename: str, module_globals: Any = None) -> list[str]:
        text = _files.get(filename)
        if text is None:
            return from_disk(filename, module_globals)
        lines = [f"{line}\n" for line in text.split("\n")]
        linecache.cache[filename] = len(text), None, lines, filename
        return lines

    linecache.updatecache = updatecache


def _import_first() -> None:
    """Run a laid ``sitecustomize.py``, which one in the standard library would hide."""
    exec(_files.pop(str(Path(sysconfig.get_path("purelib"), "sitecustomize.py")), "") or "", {})


def _run_next_sitecustomize(here: str) -> None:
    spec = machinery.PathFinder.find_spec(__name__, sys.path[sys.path.index(here) + 1 :])
    if spec and spec.loader:
        spec.loader.exec_module(util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _install(str(Path(__file__).parent))
    _import_first()
    _run_next_sitecustomize(str(Path(__file__).parent))
