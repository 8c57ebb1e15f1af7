"""Progress on standard error: the words for each event, and the two ways to show them."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from torchbisect.cli import asking, terminal
from torchbisect.model.progress import Progress, Reply
from torchbisect.report.behaviour import behaviour_text, run_text
from torchbisect.report.repairs import repair_text
from torchbisect.report.text import visible
from torchbisect.session import events
from torchbisect.session.events import Event
from torchbisect.system import credentials, units

QUIET_SECONDS = 20


def words(event: Event) -> str:
    match event:
        case str():
            return event
        case events.ReadingIndex(package):
            return f"reading the releases of {package}"
        case events.Differences(old, new, count):
            return f"From {old} (old) to {new} (new): {units.plural(count, 'difference')}."
        case events.FoundUpgrade(package):
            return f"Found a culprit: {package}."
        case events.NoSuchDevice(device):
            return f"This machine has no {device} device; the plan is for one that has."
        case events.Loaded():
            return "\n".join(_loaded(event))
        case events.Outlook():
            return _outlook(event)
        case events.Running(subject, purpose, number):
            return f"{_subject(subject)}: {purpose.name.lower().replace('_', ' ')} (run {number})"
        case events.Ran():
            return _ran(event)
        case events.StartingAgain(subject):
            return f"{_subject(subject)} no longer does what it did, so the search starts again."
        case events.Predicting(before, after):
            return f"{before} → {after}: reading the source of the releases in between"
        case events.Explaining(before, after):
            return f"{before} → {after}: looking for the cause"
        case events.FindingCommit(before, after):
            return f"{before} → {after}: looking for the commit"
        case events.Shrinking(before, after):
            return f"{before} → {after}: shrinking the repro; Ctrl-C keeps the best so far"
        case events.Shrunk(after, lines, runs, done):
            reached = f"{units.plural(lines, 'line')} after {units.plural(runs, 'run')}"
            return f"{after}: {'shrunk to' if done else 'the repro is down to'} {reached}"
        case events.Advising(before, after):
            return f"{before} → {after}: looking for a way round it"
        case events.ReproDone(name, outcome):
            return f"{name}: {outcome}"
    raise TypeError(f"There are no words for {event!r}.")


def _loaded(event: events.Loaded) -> Iterator[str]:
    name = event.workload.name
    if event.unknown_imports:
        imports = ", ".join(event.unknown_imports)
        yield f"{name} imports {imports}. If a package is needed, add it with --with."
    if event.named_range:
        yield f"The range is the one that the report names: `{' '.join(event.named_range)}`."
    for repair in event.workload.repairs:
        yield f"{name}: {repair_text(repair)}"
    if event.resumed_runs:
        yield f"{name}: resuming after {units.plural(event.resumed_runs, 'run')}."


def _outlook(event: events.Outlook) -> str:
    text = f"{event.package} {event.first} to {event.last}:"
    text += f" {units.plural(event.releases, 'release')}, {event.cached} cached."
    if event.download_size:
        size = units.size(event.download_size)
        text += f" About {event.downloads} may be downloaded: {size}, and their dependencies."
    return text


def _subject(subject: events.Subject) -> str:
    workload = f"{subject.workload}: " if subject.workload else ""
    device = "" if subject.device == "cpu" else f" on {subject.device}"
    return f"{workload}{subject.candidate}{device}"


def _ran(event: events.Ran) -> str:
    run, outcome = event.run, run_text(event.run)
    if run.status == "skipped":
        outcome = f"skipped: {outcome}"
    elif run.status == "ok" and run.cost is not None:
        outcome = units.measured(run.cost, event.metric)
    elif event.behaviour:
        outcome = behaviour_text(event.behaviour)
    left = f"  (about {event.steps_left} to go)" if event.steps_left else ""
    return f"{_subject(event.subject)}: {outcome}{left}"


def _safe(text: str) -> str:
    return visible(credentials.hide(text))


class _Display(Progress):
    def ask(self, event: Event) -> Reply:
        assert isinstance(event, events.Asking)
        with self.paused():
            return asking.ask(_subject(event.subject), event)


class _PlainLines(_Display):
    """For a pipe or a log. After a silence it says what is under way."""

    def __init__(self) -> None:
        self._under_way: dict[object, Event] = {}
        self._started = self._last_line = time.monotonic()
        self._paused = False

    def tell(self, event: Event) -> None:
        if text := words(event):
            self._print(text)

    @contextlib.contextmanager
    def during(self, event: Event) -> Iterator[None]:
        key = object()
        self._under_way[key] = event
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
            if not self._paused and time.monotonic() - self._last_line >= QUIET_SECONDS:
                doing = "; ".join(map(words, list(self._under_way.values()))) or "still working"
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

    def tell(self, event: Event) -> None:
        if text := words(event):
            self._display.console.print(_safe(text), markup=False, highlight=False, emoji=False)

    @contextlib.contextmanager
    def during(self, event: Event) -> Iterator[None]:
        task = self._display.add_task(_safe(words(event)), total=None)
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
