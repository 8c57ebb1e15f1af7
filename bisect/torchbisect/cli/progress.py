"""Progress on standard error: plain lines for a log, or spinners for a terminal."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from torchbisect.cli import asking, terminal
from torchbisect.model.progress import Progress
from torchbisect.model.records import Answer, Run
from torchbisect.report.text import visible
from torchbisect.system import credentials

QUIET_SECONDS = 20


def _safe(text: str) -> str:
    return visible(credentials.hide(text))


class _Display(Progress):
    def confirm(self, question: str) -> bool:
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        with self.paused():
            terminal.show(f"{question} [y/N]", err=True)
            return os.read(sys.stdin.fileno(), 100).strip().lower() in (b"y", b"yes")

    def ask(self, title: str, run: Run, files: list[Path]) -> Answer | None:
        with self.paused():
            return asking.ask(title, run, files)


class _PlainLines(_Display):
    """For a pipe or a log. After a silence it says what is under way."""

    def __init__(self) -> None:
        self._under_way: dict[object, str] = {}
        self._started = self._last_line = time.monotonic()
        self._paused = False

    def tell(self, line: str) -> None:
        self._print(line)

    @contextlib.contextmanager
    def during(self, activity: str) -> Iterator[None]:
        key = object()
        self._under_way[key] = activity
        try:
            yield
        finally:
            del self._under_way[key]

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._paused = True
        yield
        self._paused, self._last_line = False, time.monotonic()

    @contextlib.contextmanager
    def shown(self) -> Iterator[Progress]:
        stop = threading.Event()
        threading.Thread(target=self._break_silences, args=(stop,), daemon=True).start()
        try:
            yield self
        finally:
            stop.set()

    def _break_silences(self, stop: threading.Event) -> None:
        while not stop.wait(QUIET_SECONDS / 4):
            doing = "; ".join(dict.fromkeys(list(self._under_way.values())))
            if doing and not self._paused and time.monotonic() - self._last_line >= QUIET_SECONDS:
                self._print(f"[{time.monotonic() - self._started:.0f} s] {doing}")

    def _print(self, text: str) -> None:
        self._last_line = time.monotonic()
        terminal.show(text, err=True)


class _Spinners(_Display):
    def __init__(self) -> None:
        from rich import console, progress

        self._display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )

    def tell(self, line: str) -> None:
        self._display.console.print(_safe(line), markup=False, highlight=False, emoji=False)

    @contextlib.contextmanager
    def during(self, activity: str) -> Iterator[None]:
        task = self._display.add_task(_safe(activity), total=None)
        try:
            yield
        finally:
            self._display.remove_task(task)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._display.stop()
        yield
        self._display.start()

    @contextlib.contextmanager
    def shown(self) -> Iterator[Progress]:
        with self._display:
            yield self


def display() -> contextlib.AbstractContextManager[Progress]:
    plain = not sys.stderr.isatty() or os.environ.get("NO_COLOR") or os.getenv("TERM") == "dumb"
    return (_PlainLines() if plain else _Spinners()).shown()
