"""Tracing one change after another to its package, until the new side with its pins passes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from packaging.requirements import Requirement

from torchbisect.cli.commands import deps_releases
from torchbisect.cli.commands.deps_trials import Bench, Trials
from torchbisect.compare.sides import Likeness
from torchbisect.envs.mixes import PYTHON, Mix, Mixes, Pin
from torchbisect.model.records import Run
from torchbisect.model.skips import Reason, Skip
from torchbisect.report import upgrades
from torchbisect.search import failures, judges, soundness, tracebacks
from torchbisect.search.behaviours import CLEAN_RUNS
from torchbisect.search.bisect import middle
from torchbisect.search.doubts import Untestable
from torchbisect.search.evidence import Purpose
from torchbisect.search.failures import Failure
from torchbisect.search.judges import Judge
from torchbisect.search.narrowing import Findings
from torchbisect.search.plan import Plan
from torchbisect.search.question import question_for
from torchbisect.search.upgrade_plan import NEW, OLD, FoundCulprit, Trial, UpgradeFindings
from torchbisect.search.upgrades import Step, UpgradeSearch

_MOST_ROUNDS = 12
_MOST_BISECTED = 3
"""Of packages that only move together."""


@dataclass(frozen=True)
class _Round:
    """The search for what brings one change to `top`."""

    top: Trial
    bench: Bench
    failure: Failure | None
    judge: Callable[[], Judge]
    """A judge is made anew for each replay, since it groups the runs that there are."""


class CulpritSearch:
    """`found` can be read at any time."""

    def __init__(self, trials: Trials, reference: str) -> None:
        self.found = UpgradeFindings()
        self.bisections: list[Plan] = []
        self._trials, self._reference = trials, reference
        self._question = question_for(trials.options)
        self._python = trials.new.pinned.python
        self._rounds, self._is_flaky = 0, False
        self._given_up: set[str] = set()

    def run(self) -> None:
        trials, found = self._trials, self.found
        old, new = trials.whole.run(OLD), trials.whole.run(NEW)
        if doubt := soundness.of_ends(old, new):
            found.doubts.append(doubt)
            return
        asks_more = self._question.predicate or self._question.metric or self._question.ask
        is_failure = not asks_more and bool(failures.regressions(old, new))
        if not is_failure and not self._sides_differ(old, new):
            return
        trace = self._trace_failures if is_failure else self._trace_difference
        top = trials.new
        while True:
            held = dict(found.pins), self._python
            is_clear = trace(top)
            if is_clear or held == (found.pins, self._python):
                found.cleared = top.pinned if is_clear and found.culprits else None
                return
            if not (pinned := self._with_pins()):
                return
            top = pinned

    def _with_pins(self) -> Trial | None:
        """Install the new side with the pins. What they need may lack wheels for its Python."""
        trials, pins, new = self._trials, self.found.pins, self._trials.new.pinned
        while True:
            words = upgrades.pinned_name(pins, self._python, new.python)
            pinned = trials.near(words, new, self._python, pins)
            if pinned or self._python <= trials.old.pinned.python:
                return pinned
            self._python = (3, self._python[1] - 1)

    def _sides_differ(self, old: Run, new: Run) -> bool:
        """An old side that never got to its work is no ground for blame."""
        found = self.found
        lacking = tracebacks.missing_modules(old)
        if missing := [name for name in tracebacks.missing_modules(new) if name in lacking]:
            found.doubts.append(Untestable(NEW, Skip(Reason.MISSING_IMPORT, missing[0]), ()))
            return False
        not_started = old.tests or any(map(tracebacks.being_imported, tracebacks.errors_of(old)))
        if not_started and not (failures.works(old) or failures.works(new) or new.skip):
            return False
        ends = self._compare(self._trials.whole, OLD, NEW)
        found.doubts += ends.doubts
        if not ends.changes:
            found.alike, found.notes = not ends.doubts, ends.notes
        return bool(ends.changes)

    def _trace_failures(self, top: Trial) -> bool:
        """Trace each failure of `top` to a package, and tell whether none is left to trace."""
        whole = self._trials.whole
        runs = whole.runs(top.name, CLEAN_RUNS if self._is_flaky else 1, Purpose.CONFIRMING)
        old = whole.run(OLD)
        broken = {name: one for run in runs for name, one in failures.regressions(old, run).items()}
        todo = {name: error for name, error in broken.items() if name not in self._given_up}
        while todo and self._rounds < _MOST_ROUNDS:
            bench, failure = self._isolated(top, Failure.first_of(todo, old))
            judge = partial(judges.by_failure, bench.evidence, failure)
            ends = self._trace(_Round(top, bench, failure, judge))
            ends = ends or self._trace_carefully(top, bench, failure)
            alike = failures.like(failure.error, todo) | {*failure.errors}
            todo = {name: error for name, error in todo.items() if name not in alike}
            if not ends:
                self._given_up |= alike
            elif todo:  # the same move may well bring the other failures too
                brought = failures.regressions(*(whole.run(end.name) for end in ends))
                todo = {name: error for name, error in todo.items() if name not in brought}
        self.found.remaining = sorted(broken)
        return {*broken} <= self._given_up and failures.works(runs[0])

    def _trace_difference(self, top: Trial) -> bool:
        """Trace the most telling difference of `top`, and tell whether it has none."""
        whole = self._trials.whole
        if whole.settle(lambda: self._by_difference(whole, NEW)(top.name, NEW)) is Likeness.OLD:
            return True
        if self._rounds < _MOST_ROUNDS:
            self._trace_carefully(top, whole, None)
        return False

    def _isolated(self, top: Trial, failure: Failure) -> tuple[Bench, Failure]:
        """Run only the failure's tests from here on, if they do alone what they did among all."""
        whole = self._trials.whole
        if not whole.lab.workload.runs_tests or {*whole.run(OLD).tests} <= {*failure.tests}:
            return whole, failure
        fewer = self._trials.bench(failure.tests)
        shows = failure.likeness(fewer.run(top.name)) is Likeness.NEW
        if not shows or failure.likeness(fewer.run(OLD)) is not Likeness.OLD:
            return whole, failure
        # A run keeps the tracebacks of its first failures only.
        errors = failures.errors(fewer.run(top.name))
        known = {name: errors.get(name, one) for name, one in failure.errors.items()}
        return fewer, replace(failure, errors=known)

    def _trace_carefully(
        self, top: Trial, bench: Bench, failure: Failure | None
    ) -> tuple[Trial, Trial] | None:
        """Confirm the ends first, and judge by all that their runs show of noise and chance."""
        ends = self._compare(bench, OLD, top.name)
        if not ends.changes:
            self.found.doubts += ends.doubts
            return None
        judge = partial(self._by_difference, bench, top.name)
        return self._trace(_Round(top, bench, failure, judge))

    def _by_difference(self, bench: Bench, top: str) -> Judge:
        criterion = judges.compare(bench.evidence, self._question, OLD, top).criterion
        if not criterion:  # a later run has shown that the runs can't bear a verdict
            return lambda *_: Likeness.UNTESTABLE
        return judges.by_difference(bench.evidence, criterion, OLD)

    def _compare(self, bench: Bench, before: str, after: str) -> Findings:
        return bench.settle(lambda: judges.compare(bench.evidence, self._question, before, after))

    def _trace(self, round_: _Round) -> tuple[Trial, Trial] | None:
        """Find, confirm and pin a culprit. Return the sets of packages on both sides of it."""
        self._rounds += 1
        trials, bench = self._trials, round_.bench
        low, high = self._on_near_pythons(round_)
        mixes = Mixes(low.pinned, high.pinned, trials.sides.mixes.installs)

        def trial(mix: Mix) -> Trial:
            return trials.add(upgrades.mix_name(mixes, mix, low.name, high.name), mixes.pinned(mix))

        def search() -> list[Step]:
            parts = bench.evidence, round_.judge(), lambda mix: trial(mix).name, trials.owners
            return UpgradeSearch(mixes, *parts, frozenset(trials.sides.direct)).steps()

        steps = bench.settle(search) if mixes.everything else []
        if not steps or not all(step.names for step in steps):
            return None
        ends = trial(steps[0].before), trial(steps[0].after)
        if self._only_follows(round_, steps[0]):
            self._hold(FoundCulprit(package=steps[0].names[0], before=ends[0], after=ends[1]))
            return ends
        for step in steps:
            if not self._blame(round_, mixes, step, trial(step.before), trial(step.after)):
                return None
        return ends

    def _on_near_pythons(self, round_: _Round) -> tuple[Trial, Trial]:
        """Narrow the sides down to one Python, or to two that are neighbours.

        Across several, no compiled package has a wheel for both ends, so all would have to move
        at once. In between are the new packages as far as each Python can have them.
        """
        trials, low, high = self._trials, self._trials.old, round_.top
        first, last = low.pinned.python[1], high.pinned.python[1]
        minors = list(range(first, last, 1 if first < last else -1))
        named = tracebacks.named_by(round_.failure.error) if round_.failure else []
        is_a_package = any(module in trials.owners for module in named)
        while minors:
            # The old Python often has the release that broke it, and then no other is needed.
            minor = first if is_a_package and first in minors else middle(minors)
            place, python = minors.index(minor), (3, minor)
            pins = self.found.pins if round_.top is not trials.new else {}
            words = upgrades.pinned_name(pins, python, trials.new.pinned.python)
            trial = trials.near(words, round_.top.pinned, python, pins)
            likeness = self._likeness(round_, trial) if trial else Likeness.UNTESTABLE
            if not trial or likeness is Likeness.UNTESTABLE:
                minors.remove(minor)
            elif likeness is Likeness.OLD:
                low, minors = trial, minors[place + 1 :]
            else:
                high, minors = trial, minors[:place]
        return low, high

    def _likeness(self, round_: _Round, trial: Trial) -> Likeness:
        return round_.bench.settle(lambda: round_.judge()(trial.name, round_.top.name))

    def _only_follows(self, round_: _Round, step: Step) -> bool:
        """Tell whether the failure is our pins' doing, so that more has only to be held back."""
        new, top = self._trials.new.pinned, round_.top.pinned
        run = round_.bench.evidence.first(round_.top.name)
        errors = round_.failure.errors if round_.failure else failures.errors(run)
        if round_.top is self._trials.new or not errors:
            return False
        name, error = next(iter(errors.items()))
        test = self._trials.whole.run(NEW).tests.get(name)
        if test and test.status == "passed":
            return True
        through = {self._trials.owners.get(one, "") for one in tracebacks.raised_in(error)}
        return any(top.pins.get(one) != new.pins.get(one) for one in through - {*step.names})

    def _blame(self, round_: _Round, mixes: Mixes, step: Step, before: Trial, after: Trial) -> bool:
        """A culprit's releases confirm it. Failing that, the two mixes are run again."""
        bench, trials = round_.bench, self._trials
        ends = [bench.evidence.first(trial.name) for trial in (before, after)]
        culprits = {
            name: FoundCulprit(package=name, before=before, after=after, partners=step.partners)
            for name in step.names
        }
        for name in step.names[:_MOST_BISECTED]:
            trials.resources.progress.tell(f"Probably {upgrades.move(mixes, name)} (unconfirmed).")
            parts = trials, bench, self._reference, mixes, step, name, ends
            if not (releases := deps_releases.bisect_releases(*parts)):
                continue
            self.bisections.append(releases.plan)
            if round_.failure:
                releases = deps_releases.following(releases, round_.failure)
            culprits[name] = replace(culprits[name], releases=releases)
            for one in releases.changes:
                trials.resources.progress.tell(f"Confirmed: {name} {one.before} → {one.after}.")
            if deps_releases.is_alone(releases, step.names):
                culprits = {name: culprits[name]}
                break
            if deps_releases.is_innocent(releases) and len(culprits) > 1:
                del culprits[name]
        change = None
        if not all(one.releases and one.releases.changes for one in culprits.values()):
            confirmed = self._compare(bench, before.name, after.name)
            if not confirmed.changes:
                return False
            change = confirmed.changes[0]
        forces = tuple(sorted(step.after - {*culprits, *step.partners}))
        found = [
            replace(one, change=change, forces=forces, inseparable=tuple({*culprits} - {name}))
            for name, one in culprits.items()
        ]
        self.found.culprits += found
        self._is_flaky |= any(change.flaky for one in found for change in one.changes)
        self.found.only_tests += bench.lab.workload.only_tests
        # Of packages that only break together, holding back one is enough.
        if not any(name in self.found.pins for name in step.partners):
            self._hold(found[0])
        return True

    def _hold(self, culprit: FoundCulprit) -> None:
        """Pin the package short of its change, on the newest Python that has that release."""
        package, before, pins = culprit.package, culprit.before.pinned, self.found.pins
        if package == PYTHON:
            old = self._trials.old.pinned.python
            self._python = min(self._python, before.python, key=lambda one: abs(one[1] - old[1]))
            return
        if not (pin := before.pins.get(package)):
            pins[package] = ""
            return
        requirement = pin.requirement(package)
        if culprit.releases and culprit.releases.changes:
            change = culprit.releases.changes[0]
            if pins.get(package) and change.after not in Requirement(pins[package]).specifier:
                return  # the pin for another failure keeps this one away too
            pin, requirement = Pin(change.before), deps_releases.pin_short_of(package, change)
        pins[package] = requirement
        installs = self._trials.sides.mixes.installs
        is_built = package in before.sdists and pin == before.pins[package]
        while self._python > before.python and not is_built:
            if installs(package, pin, self._python):
                break
            self._python = (3, self._python[1] - 1)
