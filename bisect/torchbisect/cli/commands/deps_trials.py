"""The sets of packages that `torchbisect deps` tries, and the runs that were made in them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Generic, TypeVar

from torchbisect.cli.commands import deps_sides
from torchbisect.cli.commands.resources import Resources
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.machines import Python
from torchbisect.envs.mixes import Pin, PinSet
from torchbisect.model.records import Run, Setup
from torchbisect.model.skips import Skipped
from torchbisect.options import Options
from torchbisect.report.progress_lines import telling_runs
from torchbisect.report.skips import skip_text
from torchbisect.run.journal import Journal, identity
from torchbisect.run.lab import Lab, request_for
from torchbisect.search.evidence import Evidence, Purpose, Wanted
from torchbisect.search.loop import drive
from torchbisect.search.upgrade_plan import NEW, OLD, Trial, UpgradeSides
from torchbisect.workload import Workload

T = TypeVar("T")


@dataclass
class _Replayed(Generic[T]):
    """This makes a search of a function that raises `Wanted`."""

    evidence: Evidence
    call: Callable[[], T]

    def next(self) -> Wanted | None:
        try:
            self.result = self.call()
        except Wanted as wanted:
            return wanted.with_traceback(None)
        return None


@dataclass(frozen=True)
class Bench:
    """The runs of the workload, or of some of its tests."""

    lab: Lab
    evidence: Evidence

    def settle(self, call: Callable[[], T]) -> T:
        """Make the runs that `call` wants, and return its result."""
        search = _Replayed(self.evidence, call)
        drive(search, self.lab, telling_runs(self.lab))
        return search.result

    def runs(self, name: str, count: int, purpose: Purpose) -> list[Run]:
        return self.settle(lambda: self.evidence.runs(Setup(name), count, purpose))

    def run(self, name: str) -> Run:
        return self.runs(name, 1, Purpose.FIRST_RUN)[0]


class Trials:
    """Equal sets of packages have one name, so none is run twice for being reached in two ways."""

    def __init__(
        self,
        resources: Resources,
        options: Options,
        workload: Workload,
        device: str,
        sides: UpgradeSides,
    ) -> None:
        self.resources, self.options, self.sides = resources, options, sides
        self.owners = dict(sides.owners)
        self.named: dict[str, Trial] = {}
        self.benches: dict[tuple[str, ...], Bench] = {}
        self._workload, self._device = workload, device
        self._candidates: dict[str, Candidate] = {}
        self._by_pins: dict[object, Trial] = {}
        self.old, self.new = self.add(OLD, sides.mixes.old), self.add(NEW, sides.mixes.new)
        self.whole = self.bench(())

    def bench(self, only_tests: tuple[str, ...]) -> Bench:
        if only_tests not in self.benches:
            resources, workload = self.resources, replace(self._workload, only_tests=only_tests)
            ends = [self._candidates[end.name].key for end in (self.old, self.new)]
            name = identity(workload, self.options, self._device, ends)
            lab = Lab(
                resources.queue,
                self.options,
                workload,
                self._device,
                lambda setup: self._candidates[setup.version],
                Journal(resources.cache.journals, name),
            )
            self.benches[only_tests] = Bench(lab, Evidence())
        return self.benches[only_tests]

    def add(self, words: str, pinned: PinSet, candidate: Candidate | None = None) -> Trial:
        key = pinned.python, frozenset(pinned.pins.items())
        if key not in self._by_pins:
            names = (f"{words} (variant {n})" if n > 1 else words for n in count(1))
            name = next(name for name in names if name not in self.named)
            self._by_pins[key] = self.named[name] = Trial(name, pinned)
            candidate = candidate or deps_sides.candidate_of(self.resources, pinned, name)
            self._candidates[name] = replace(candidate, name=name)
        return self._by_pins[key]

    def near(
        self, words: str, like: PinSet, python: Python, pins: Mapping[str, str]
    ) -> Trial | None:
        """Install the packages of `like`, moved only where `python` and `pins` force them to."""
        wanted = {*like.pins}
        if python != like.python:  # what they need there may be something else
            wanted = like.roots() | (wanted & self.sides.direct)
        requirements = {name: name for name in wanted}
        requirements |= {name: pin.requirement(name) for name, pin in like.pins.items() if pin.url}
        held = (name for name, pin in like.pins.items() if not pin.url and name not in pins)
        installs = self.sides.mixes.installs
        built = {
            name
            for name in like.sdists
            if like.pins[name].url or not installs(name, like.pins[name], python)
        }
        old = self.old.pinned
        for name in old.sdists:
            if name not in like.pins or pins.get(name) == old.pins[name].requirement(name):
                built.add(name)
        candidate = replace(
            deps_sides.candidate_of(self.resources, like, words),
            pythons=(python,),
            requirements=tuple(sorted(filter(None, {**requirements, **pins}.values()))),
            held=tuple(f"{name}=={like.pins[name].version}" for name in held),
            excluded=(*self.resources.resolver.excluded, *(n for n in pins if not pins[n])),
            sdists=tuple(sorted(built)),
            complete=False,
        )
        request = request_for(self.options, self._workload, candidate, self._device)
        try:
            versions, requires, owners = deps_sides.installed(self.resources, request)
        except Skipped as problem:
            self.resources.progress.tell(f"{words}: skipped: {skip_text(problem.skip)}")
            return None
        self.owners |= owners
        known = {(name, pin.version): pin for name, pin in self.old.pinned.pins.items()}
        known |= {(name, pin.version): pin for name, pin in like.pins.items()}
        pinned = replace(
            like,
            python=python,
            pins={name: known.get((name, one), Pin(one)) for name, one in versions.items()},
            sdists=frozenset(candidate.sdists).intersection(versions),
            requires=requires,
        )
        return self.add(words, pinned, candidate)

    def close_journals(self, *, finished: bool) -> None:
        for bench in self.benches.values():
            bench.lab.journal.close(finished=finished)
