"""Where a result is written, and what may be replaced there.

A file itself shows that torchbisect wrote it, so that holds on another machine or an empty cache.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from torchbisect import report
from torchbisect.model.errors import InputError
from torchbisect.model.result import Result
from torchbisect.system import logs
from torchbisect.system.files import reader_may_leave, write_whole
from torchbisect.workload.workload import Workload

STDOUT = "-"
_SEAL = re.compile(r"(?s)(.*\n)\n(?:#|<!--) Written by torchbisect \((\w{8})\)\.(?: -->)?\s*")
_PAGE = re.compile(r'(?s)<!doctype html>.*?<p class="masthead">\s*<b>torchbisect</b>')
_RESULT = re.compile(r'(?s)\{\s*"schema": \d+,.*"tool_version": ')
_RELEASES = re.compile(r'\[\s*\{\s*"version": "[^"]*",\s*"device": "\w+",\s*"wheel": ')
_LARGEST_OUTPUT = 500_000_000


@dataclass(frozen=True)
class Outputs:
    html: str | None = None
    markdown: str | None = None
    json: str | None = None
    minimal: str | None = None

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.html, self.markdown, self.json, self.minimal) if path]

    def with_report_for(self, script: str) -> Outputs:
        return replace(self, html=self.html or f"{Path(script).stem or 'repro'}-bisect.html")

    def check(self, inputs: Iterable[str] = (), workload: Workload | None = None) -> None:
        """Refuse now what would fail, or destroy something, after the work."""
        inputs = [*inputs, *(_named_files(workload) if workload else ())]
        taken = {os.path.realpath(path) for path in inputs if path != STDOUT}
        for path in self.paths:
            real = path if path == STDOUT else os.path.realpath(path)
            if real in taken:
                name = "Standard output" if path == STDOUT else path
                raise InputError(
                    f"{name} is named for two things.", "Give each output its own path."
                )
            taken.add(real)
            if path != STDOUT:
                check_writable(Path(path))

    def write(self, result: Result) -> None:
        if self.json:
            write(self.json, report.to_json(result))
        if self.markdown:
            text = report.to_markdown(result)
            write(self.markdown, text if self.markdown == STDOUT else sealed(text, markup=True))
        if self.html:
            write(self.html, report.to_html(result))
        if self.minimal and (source := _minimal(result)):
            write(self.minimal, source if self.minimal == STDOUT else sealed(source))

    def written(self, result: Result) -> list[str]:
        """A file of the user's is left alone when there is no smaller script to put there."""
        unwritten = self.minimal != STDOUT and not _minimal(result)
        fixes = (vars(change.fix).values() for change in result.changes if change.fix)
        paths = (replace(self, minimal=None) if unwritten else self).paths
        return [*paths, *(path for files in fixes for path in files if path)]


def _named_files(workload: Workload) -> list[str]:
    """Return the files that the workload names, which may be outputs of an earlier command."""
    quoted = re.findall(r"""(?<=["'])[^"'\n\0]{1,255}(?=["'])""", workload.source)
    words = [word.partition("::")[0].rpartition("=")[2] for word in workload.command]
    imported = re.findall(r"(?:import|from) (\w+)", workload.source)
    names = {*quoted, *words, *(f"{module}.py" for module in imported)}
    paths = (Path(folder, name) for folder in (".", workload.folder or ".") for name in names)
    return [str(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (it never raises)


def _minimal(result: Result) -> str:
    return next((change.minimal for change in result.changes if change.minimal), "")


def write(path: str, text: str) -> None:
    """Text that is no page and no JSON has to be `sealed`, or a later command won't replace it."""
    if path == STDOUT:
        with reader_may_leave(sys.stdout):
            sys.stdout.buffer.write(text.encode(errors="replace"))
            sys.stdout.flush()
    elif _is_device(Path(path)):
        with logs.suppressed(BrokenPipeError):
            Path(path).write_text(text, encoding="utf-8", errors="replace")
    else:
        require_replaceable(Path(path))
        write_whole(Path(path).resolve(), text)


def check_writable(path: Path) -> None:
    try:
        with logs.suppressed(FileNotFoundError):
            path.stat()  # It raises for a loop of links, and for a name that is too long.
        if path.is_dir():
            raise IsADirectoryError(0, "It is a folder")
        if not _is_device(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(0, "It is read-only")
        require_replaceable(path)
    except OSError as error:
        raise InputError(
            f"Can't write {path}: {error.strerror}.",
            "Choose another path, in a folder that exists.",
        ) from None


def _is_device(path: Path) -> bool:
    """Such as /dev/null or a pipe, which must be written to and not replaced."""
    return path.exists() and not path.is_file()


def sealed(text: str, *, markup: bool = False) -> str:
    """Add a comment with a checksum, for text that a person may go on to edit.

    The comment suits a script or a patch, or with `markup`, Markdown.
    """
    text = text.removesuffix("\n") + "\n"
    note = f"Written by torchbisect ({_checksum(text)})."
    return f"{text}\n<!-- {note} -->\n" if markup else f"{text}\n# {note}\n"


def require_replaceable(path: Path) -> None:
    """Raise `InputError` unless `path` is free, empty, or an unedited output of torchbisect."""
    if path.is_file() and path.stat().st_size and not _is_ours(path):
        raise InputError(
            f"{path} would be replaced, and it is not as torchbisect wrote it.",
            "Choose another path, or move the file away.",
        )


def _is_ours(path: Path) -> bool:
    if path.stat().st_size > _LARGEST_OUTPUT:
        return False
    text = path.read_text(encoding="utf-8", errors="replace")
    if seal := _SEAL.fullmatch(text):
        return seal[2] == _checksum(seal[1])
    return any(kind.match(text) for kind in (_PAGE, _RESULT, _RELEASES))


def _checksum(text: str) -> str:
    """Line ends don't count, since git and Windows change them."""
    return f"{zlib.crc32(''.join(text.splitlines()).encode(errors='replace')):08x}"
