"""`--ask`: the search through the releases, with a person's answer added to each run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

from torchbisect.compare.comparator import FAILURES, Comparator, alike
from torchbisect.envs.candidate import Candidate
from torchbisect.model import scratch
from torchbisect.model.records import Run, Setup
from torchbisect.options import Options
from torchbisect.report import run_files
from torchbisect.report.remarks import pins
from torchbisect.run.journal import Journal
from torchbisect.run.lab import Lab
from torchbisect.run.queue import RunQueue
from torchbisect.search.evidence import Wanted
from torchbisect.search.plan import DeviceSearch
from torchbisect.workload import Workload

_SEEDS_APART = 100


class OldestFirst:
    """This search wants one run at a time, so that the questions come in a known order."""

    def __init__(self, device: DeviceSearch) -> None:
        self.evidence = device.search.evidence
        self._search, self._versions = device.search, device.releases.versions

    def next(self) -> Wanted | None:
        if not (wanted := self._search.next()):
            return None
        setups = [max(one, key=one.__getitem__) for one in (wanted.choices, *wanted.ahead)]
        setups += [setup for setup in wanted.soon[:1] if not self.evidence.of(setup)]
        first, *others = sorted(setups, key=lambda setup: self._versions.index(setup.version))
        later = dict.fromkeys(others[:1], 1.0)
        return replace(wanted, choices={first: 1}, soon=(), ahead=(), later=later)


class AskingLab(Lab):
    def __init__(
        self,
        queue: RunQueue,
        options: Options,
        workload: Workload,
        device: str,
        candidate: Callable[[Setup], Candidate],
        journal: Journal,
        *,
        report: str | None,
    ) -> None:
        super().__init__(queue, options, workload, device, candidate, journal)
        self._report = report

    def _make(self, setup: Setup, number: int, purpose: str, host: str, alone: bool) -> Run:
        title = self.title(setup) + (f" with {pins(dict(setup.held))}" if setup.held else "")
        for seed in count(number, _SEEDS_APART):
            run = super()._make(setup, seed, purpose, host, alone)
            if run.skip:
                break
            # A control that did just what a judged run did needs no question.
            twins = {one.answer for one in self._runs if setup.held and alike(one, run)} - {None}
            if len(twins) == 1:
                return replace(run, answer=twins.pop())
            if answer := self.queue.progress.ask(title, run, self._files(setup, run)):
                return replace(run, answer=answer)
        return run

    def _still_holds(self, earlier: Run, now: Run) -> bool:
        """Noise in the output is no reason to throw a person's answers away."""
        return not Comparator(kinds=FAILURES).difference(earlier, now)

    def _files(self, setup: Setup, run: Run) -> list[Path]:
        """Return copies of what the run wrote, which outlive the command."""
        if not run.files:
            return []
        name = f"{setup.version}-held" if setup.held else setup.version
        place = Path(name, self.device) if self.options.device[1:] else Path(name)
        files = {place / path: blob for path, blob in run_files.files_of(run)}
        top = run_files.folder_beside(self._report, files) or scratch.lasting_folder()
        return run_files.add(top, files)
