"""A commit's Python files, under the names that they have when they are installed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from torchbisect.diagnose.commit.log import FileChange
from torchbisect.diagnose.commit.repository import History


class InstalledSource:
    def __init__(self, history: History, modules: Collection[str]) -> None:
        """`modules` are top-level names. A project may move them into src/ between releases."""
        self._history = history
        self._roots = {
            (_root(paths, module), module)
            for paths in (history.paths(history.old), history.paths(history.new))
            for module in modules
        }

    def files(self, edits: Iterable[FileChange]) -> set[str]:
        return {self._installed(edit.path) for edit in edits} - {""}

    def differences(self, base: str, sha: str, files: Collection[str]) -> dict[str, str | None]:
        """Those of `files` that differ from `base` at `sha`. None for one that is not there."""
        blobs: dict[str, str] = {}
        for edit in self._history.edits(base, sha):
            if (file := self._installed(edit.path)) in files:
                blobs[file] = edit.blobs[1] or blobs.get(file, "")
        texts = self._history.contents(set(blobs.values()) - {""})
        return {file: texts.get(blob) for file, blob in blobs.items()}

    def _installed(self, path: str) -> str:
        for root, module in self._roots:
            if path.endswith(".py") and path.startswith((f"{root}{module}/", f"{root}{module}.py")):
                return path.removeprefix(root)
        return ""


def _root(paths: list[str], module: str) -> str:
    """The folder in which `module` has the most Python files, such as ``src/``."""
    counts: Counter[str] = Counter()
    for path in sorted(paths, key=len):
        root, found, _ = f"/{path.removesuffix('.py')}/".partition(f"/{module}/")
        if found and path.endswith(".py"):
            counts[f"{root}/"[1:]] += 1
    return max(counts, key=counts.__getitem__, default="")
