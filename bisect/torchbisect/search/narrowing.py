"""The search: find the ends, halve the intervals between behaviours, and distrust each change."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from torchbisect.compare import noise
from torchbisect.compare.comparator import KINDS, Comparator, Difference
from torchbisect.model.records import Choices, Setup
from torchbisect.model.skips import Skip
from torchbisect.search import doubts, soundness
from torchbisect.search.answers import ByAnswer
from torchbisect.search.behaviours import ByBehaviour
from torchbisect.search.bisect import SPARE_TRIES, Bisection, Interval, follow, halvings
from torchbisect.search.costs import ByCost
from torchbisect.search.criterion import Criterion, FoundChange
from torchbisect.search.doubts import Doubt, PlainDoubt
from torchbisect.search.evidence import Evidence, Purpose, Stretch, Wanted, gains
from torchbisect.search.groups import Behaviour
from torchbisect.search.hints import HintSearch
from torchbisect.search.holding import CanHold, Holding
from torchbisect.search.question import Question
from torchbisect.search.remarks import Fact, Remark
from torchbisect.search.reproducing import only_as_reported


@dataclass
class Findings:
    versions: list[str]
    """The range. A backward search leaves out what lies before its last step."""
    criterion: Criterion | None = None
    tested: list[Setup] = field(default_factory=list)
    skipped: dict[str, Skip] = field(default_factory=dict)
    alike: list[tuple[str, str]] = field(default_factory=list)
    """Neighbours among `tested` that agree."""
    changes: list[FoundChange] = field(default_factory=list)
    set_aside: list[FoundChange] = field(default_factory=list)
    """Differences that the predicate does not ask about, or that a busy machine made."""
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)


class ReleaseSearch:
    def __init__(
        self,
        package: str,
        versions: Sequence[str],
        question: Question,
        can_hold: CanHold | None,
        evidence: Evidence | None = None,
    ) -> None:
        """Without `can_hold` the candidates are not releases, so nothing is held equal."""
        self.evidence = evidence or Evidence()
        self._package, self._question = package, question
        self._versions, self._can_hold = list(versions), can_hold
        self.predictions: dict[Stretch, Mapping[str, float]] = {}
        """The chance of each release to bring the stretch's change. It only orders the runs."""
        self._found = Findings(self._versions)
        self._hidden: Difference | None = None
        """How the ends differ with one seed, from which they draw other numbers."""

    @property
    def is_hinted(self) -> bool:
        return self._question.hinted

    def next(self) -> Wanted | None:
        """What to run, or None when the search is over."""
        try:
            self.conclude()
        except Wanted as wanted:
            return wanted.with_traceback(None)
        return None

    def conclude(self) -> Findings:
        """Raises `Wanted` if that takes another run."""
        self._found = Findings(self._versions)
        self._advance()
        return self._found

    def findings(self) -> Findings:
        """What is known by now."""
        self.evidence.closed = True
        self.next()
        self.evidence.closed = False
        found = self._found
        for setup, run in self.evidence.log:
            if setup == Setup(setup.version) and setup.version in found.versions:
                if skip := self._question.skip(run):
                    found.skipped[setup.version] = skip
                elif found.criterion is None and setup not in found.tested:
                    found.tested.append(setup)
        return found

    def describe(self, stretch: Stretch) -> FoundChange:
        """For a stretch that `next` has just named."""
        assert self._found.criterion
        return self._found.criterion.describe(stretch.before, stretch.after)

    def behaviour(self, setup: Setup) -> Behaviour | None:
        """None until both ends have run, and unless it ends well and differs in its results."""
        criterion, runs = self._found.criterion, self.evidence.of(setup)
        if not isinstance(criterion, ByBehaviour) or criterion.seeding != setup.seeding:
            return None
        if self._question.predicate or not runs or runs[0].status != "ok":
            return None
        found = criterion.behaviour(setup)
        return found if found.marks and not found.sometimes else None

    def _advance(self) -> None:
        found = self._found
        question = self._question
        # With several releases named, the report is about those, unless it plainly fails otherwise.
        elsewhere = only_as_reported(self.evidence, question.reported) if question.hinted else None
        if elsewhere and (elsewhere.theirs.status != "ok" or len(question.named) < 2):
            found.doubts.append(elsewhere)
            found.versions = [elsewhere.version]
            return
        if not (ends := self._ends()):
            return
        old, new = (self.evidence.of(Setup(end))[0] for end in ends)
        if doubt := soundness.of_ends(old, new):
            found.doubts.append(doubt)
            return
        inside = self._between(*ends)
        self._run_each(inside if self._question.everything else self._question.named, inside)
        criterion = found.criterion = self._criterion(*ends)
        setups = [Setup(version, criterion.seeding) for version in inside]
        bisection = Bisection(setups, criterion.differ)
        for setup in setups:
            runs, plain = self.evidence.of(setup), self.evidence.of(Setup(setup.version))
            skips = *map(criterion.skip, runs), *map(self._question.skip, plain)
            if skip := next(filter(None, skips), None):
                found.skipped[setup.version] = skip
                bisection.skip(setup)
            elif runs or plain:
                found.tested.append(setup)
                bisection.record(setup, setup)
        intervals = list(bisection.intervals())
        for place, interval in enumerate(intervals):
            try:
                if criterion.differ(interval.before, interval.after):
                    self._narrow(criterion, interval)
                else:
                    found.alike.append((interval.before.version, interval.after.version))
            except Wanted as wanted:
                ahead = tuple(self._open_intervals(criterion, intervals[place + 1 :]))
                raise replace(wanted, ahead=ahead) from None
        if len(found.alike) == len(intervals):
            self._run_each(self._question.cheap, inside)
            self._agree(criterion, *ends)

    def _run_each(self, versions: Sequence[str], inside: list[str]) -> None:
        waiting = [Setup(v) for v in inside if v in versions and not self.evidence.of(Setup(v))]
        if waiting and not self.evidence.closed:
            raise Wanted({waiting[0]: 1}, soon=tuple(waiting[1:]), steps_left=len(waiting))

    def _agree(self, criterion: Criterion, low: str, high: str) -> None:
        """No releases differ. Whether that means no change depends on what could be seen."""
        found, newest = self._found, self._found.versions[-1]
        found.notes, doubt = criterion.agreed()
        runs = [criterion.typical(Setup(version, criterion.seeding)) for version in (low, high)]
        if all(run.status == "timeout" for run in runs):
            doubt = doubts.BothTimedOut(runs[0].timeout)
        elif all(run.elsewhere for run in runs):
            doubt = PlainDoubt.RAN_ELSEWHERE
        elif self._hidden and soundness.is_shown(self._hidden, runs[0]):
            doubt = doubts.Unconfirmed(low, high, PlainDoubt.OTHER_DRAWS)
        elif self._hidden:
            found.notes.append(Fact.VALUES_NOT_COMPARED)
        # The bug may be in just the release that the report names.
        for version in (newest, *(self._question.named if self._question.hinted else ())):
            if not doubt and (skip := self._skip(version)):
                doubt = doubts.Untestable(version, skip, (low, high))
        if doubt := doubt or only_as_reported(self.evidence, self._question.reported):
            found.doubts.append(doubt)

    def _narrow(self, criterion: Criterion, interval: Interval[Setup]) -> None:
        found = self._found
        if interval.untried and not self.evidence.closed:
            raise self._step(criterion, interval)
        change = criterion.describe(interval.before, interval.after)
        between = (setup.version for setup in (*interval.untried, *interval.untestable))
        change.untested = sorted(between, key=self._versions.index)
        if change.asked and not interval.untried:
            self._confirm(criterion, change, interval.before, interval.after)
        if not change.asked or change.doubt is PlainDoubt.NOISY_MACHINE:
            found.set_aside.append(change)
        elif change.doubt:
            found.doubts.append(doubts.Unconfirmed(change.before, change.after, change.doubt))
        else:
            found.changes.append(change)

    def _step(self, criterion: Criterion, interval: Interval[Setup]) -> Wanted:
        choices, steps = gains(interval.untried), halvings(len(interval.untried))
        stretch = Stretch(interval.before, interval.after, tuple(choices))
        whole = next((one for one in self.predictions if _covers(one, stretch, criterion)), None)
        if not whole:
            return Wanted(choices, steps_left=steps, unpredicted=stretch)
        places = [self._versions.index(s.version) for s in (*stretch.between, stretch.after)]
        chances = [0.0] * len(places)
        for version, chance in self.predictions[whole].items():
            place = self._versions.index(version)
            if self._versions.index(interval.before.version) < place <= places[-1]:
                chances[bisect_left(places, place)] += chance
        tried = sum(setup in self._found.tested for setup in whole.between)
        tries = halvings(len(whole.between)) + SPARE_TRIES - tried
        if not (chosen := follow(stretch.between, chances, tries)):
            return Wanted(choices, steps_left=steps)
        steps = min(steps, halvings(sum(map(bool, chances)) - 1) + len(chosen))
        return Wanted({chosen[0]: 1}, later=dict.fromkeys(chosen[1:], 1), steps_left=steps)

    def _confirm(
        self, criterion: Criterion, change: FoundChange, before: Setup, after: Setup
    ) -> None:
        if not self._can_hold:
            criterion.confirm(change, before, after)
            return
        holding = Holding(self.evidence, criterion, self._package, self._can_hold)
        next_run = holding.first(before, after)
        try:
            criterion.confirm(change, before, after)
            next_run = ()
            if not change.doubt:
                holding.apply(change, before, after)
        except Wanted as wanted:
            if not self.evidence.closed:
                sides = change.before, change.after
                raise replace(wanted, soon=next_run, confirms=sides) from None

    def _open_intervals(
        self, criterion: Criterion, intervals: list[Interval[Setup]]
    ) -> Iterator[Choices]:
        """Those whose sides differ, going by the runs that they have had."""
        for interval in intervals:
            sides = interval.before, interval.after
            if not interval.untried or self._question.metric:
                continue
            steady = all(self.evidence.of(side) and criterion.steady(side) for side in sides)
            if steady and criterion.behaviour(interval.before) != criterion.behaviour(
                interval.after
            ):
                yield gains(interval.untried)

    def _skip(self, version: str) -> Skip | None:
        return next(filter(None, map(self._question.skip, self.evidence.of(Setup(version)))), None)

    def _ends(self) -> tuple[str, str] | None:
        """The oldest and the newest release that can be tested."""
        if self._question.hinted and (named := self._usable_named()):
            return self._around(named)
        versions, backwards = self._versions, self._question.backwards
        if self._question.hinted:
            skips = {version: self._skip(version) for version in self._question.named}
            # If the workload lacks something, the newest release need not be downloaded to see it.
            versions = [v for v, skip in skips.items() if skip and skip.stops_search] or versions
        high = self._first_usable(reversed(versions), then=[] if backwards else versions)
        older = versions[: versions.index(high)] if high else []
        low = None
        if high and backwards:
            low = self._step_back(older, high)
        elif high:
            low = self._first_usable(older)
        if low and high:
            return low, high
        self._blame_skips(high)
        return None

    def _blame_skips(self, high: str | None) -> None:
        skips = [(setup.version, self._question.skip(run)) for setup, run in self.evidence.log]
        found = [doubts.Untestable(v, skip, (high,) if high else ()) for v, skip in skips if skip]
        found.sort(key=lambda doubt: doubt.skip.stops_search)
        self._found.doubts += found[-1:]

    def _usable_named(self) -> list[str]:
        named = self._question.named
        if not self._first_usable(reversed(named)):
            return []
        self._run_each(named, self._versions)
        return [v for v in named if self.evidence.of(Setup(v)) and not self._skip(v)]

    def _around(self, named: list[str]) -> tuple[str, str] | None:
        found, reported = self._found, self._question.reported
        hints = HintSearch(
            self._versions,
            reported,
            run=lambda version: self.evidence.of(Setup(version))[0],
            first_usable=self._first_usable,
            differ=self._differ,
            difference=self._difference,
        )
        if ends := hints.ends(named):
            found.versions = self._between(*ends)
            return ends
        ran = [setup for setup, run in self.evidence.log if not run.skip]
        tried = sorted({setup.version for setup in ran}, key=self._versions.index)
        found.versions = self._between(tried[0], tried[-1])
        if hints.is_unreproduced(named):
            held = dict(pin for setup in ran for pin in setup.held)
            found.doubts.append(doubts.NotReproduced(sorted(reported.errors), tried, held))
        else:
            self._blame_skips(named[0])
        return None

    def _between(self, low: str, high: str) -> list[str]:
        return self._versions[self._versions.index(low) : self._versions.index(high) + 1]

    def _differ(self, low: str, high: str) -> bool:
        criterion = self._criterion(low, high)
        return criterion.differ(Setup(low, criterion.seeding), Setup(high, criterion.seeding))

    def _difference(self, low: str, high: str) -> Difference | None:
        criterion = self._criterion(low, high)
        sides = Setup(low, criterion.seeding), Setup(high, criterion.seeding)
        return criterion.describe(*sides).difference

    def _step_back(self, older: list[str], high: str) -> str | None:
        low, stride = None, 1
        while older:
            stop = max(len(older) - stride, 0)
            found = self._first_usable([*older[stop::-1], *older[stop + 1 :]])
            if not found:
                break
            low, older, stride = found, older[: min(older.index(found), stop)], stride * 2
            self._found.versions = self._versions[self._versions.index(low) :]
            if self._differ(low, high) or all(map(self._lacks_device, (low, high))):
                break
        return low

    def _lacks_device(self, version: str) -> bool:
        """No older release will find a device that this machine does not have."""
        omission = self.evidence.of(Setup(version))[0].omission
        return bool(omission and omission.kind == "device")

    def _first_usable(self, versions: Iterable[str], then: Sequence[str] = ()) -> str | None:
        for version in versions:
            if not self.evidence.of(Setup(version)):
                rest = [Setup(v) for v in then[: then.index(version)]] if then else []
                rest = [setup for setup in rest if not self.evidence.skip(setup)]
                raise Wanted(
                    {Setup(version): 1},
                    soon=tuple(rest[:1]),
                    later=gains(rest[1:]),
                    purpose=Purpose.END_OF_RANGE,
                )
            if not (skip := self._skip(version)):
                return version
            if skip.stops_search:
                return None
        return None

    def _criterion(self, low: str, high: str) -> Criterion:
        question, ends = self._question, (Setup(low), Setup(high))
        self._hidden = None
        if question.ask:
            return ByAnswer(self.evidence, question)
        if question.metric:
            return ByCost(self.evidence, question, ends)
        varied = ByBehaviour(self.evidence, question, ends)
        differ = varied.differ(*ends)
        if question.predicate or not varied.random or varied.depth < KINDS.index("output"):
            return varied
        if differ and not varied.seeded:
            return varied
        # Random values can be compared after all, if both ends draw the very same numbers.
        same = Setup(low, "fixed"), Setup(high, "fixed")
        old, new = (self.evidence.runs(end, 1, Purpose.COMPARING_DRAWS)[0] for end in same)
        if old.draws is None or old.draws != new.draws:
            if differ or not varied.seeded:
                return varied
            runs = (self.evidence.runs(end, 2, Purpose.MEASURING_NOISE) for end in same)
            measured = noise.measure(next(runs), next(runs), base=Comparator(rtol=question.rtol))
            found = measured.differences(old, new)
            self._hidden = next((d for d in found if d.kind in ("output", "files", "values")), None)
            return varied
        fixed = ByBehaviour(self.evidence, question, same)
        better = fixed.differ(*same) and (not differ or fixed.depth <= varied.depth)
        return fixed if better else varied


def _covers(whole: Stretch, part: Stretch, criterion: Criterion) -> bool:
    """A third behaviour makes two changes of one, and neither is the one that was predicted."""
    if not {*part.between} <= {*whole.between}:
        return False
    sides = (whole.before, part.before), (whole.after, part.after)
    return not any(criterion.differ(*pair) for pair in sides)
