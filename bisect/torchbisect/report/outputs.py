"""Where a result is written."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from torchbisect import report
from torchbisect.model.errors import InputError
from torchbisect.model.result import Result
from torchbisect.system import logs
from torchbisect.system.files import reader_may_leave, write_whole

STDOUT = "-"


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

    def check(self, inputs: Iterable[str] = ()) -> None:
        """Refuse now what would fail, or destroy something, after the work."""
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
        formats: tuple[tuple[str | None, Callable[[Result], str]], ...] = (
            (self.json, report.to_json),
            (self.markdown, report.to_markdown),
            (self.html, report.to_html),
        )
        for path, render in formats:
            if path:
                write(path, render(result))
        if self.minimal and (source := _minimal(result)):
            write(self.minimal, source)

    def written(self, result: Result) -> list[str]:
        """A file of the user's is left alone when there is no smaller script to put there."""
        unwritten = self.minimal != STDOUT and not _minimal(result)
        return (replace(self, minimal=None) if unwritten else self).paths


def _minimal(result: Result) -> str:
    return next((change.minimal for change in result.changes if change.minimal), "")


def write(path: str, text: str) -> None:
    if path == STDOUT:
        with reader_may_leave(sys.stdout):
            sys.stdout.buffer.write(text.encode(errors="replace"))
            sys.stdout.flush()
    elif _is_device(Path(path)):
        with logs.suppressed(BrokenPipeError):
            Path(path).write_text(text, encoding="utf-8", errors="replace")
    else:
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
    except OSError as error:
        raise InputError(
            f"Can't write {path}: {error.strerror}.",
            "Choose another path, in a folder that exists.",
        ) from None


def _is_device(path: Path) -> bool:
    """Such as /dev/null or a pipe, which must be written to and not replaced."""
    return path.exists() and not path.is_file()
