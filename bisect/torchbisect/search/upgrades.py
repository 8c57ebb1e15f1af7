"""The search for the moves between two sets of packages that bring one change.

Like the search through releases, it keeps no state but its evidence, and confirms nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from torchbisect.compare.sides import Likeness
from torchbisect.envs import torch
from torchbisect.envs.mixes import PYTHON, Mix, Mixes, is_test_runner
from torchbisect.search import tracebacks
from torchbisect.search.evidence import Evidence
from torchbisect.search.judges import Judge
from torchbisect.search.minimise import Minimiser

_MOST_NAMED, _MOST_REPAIRS, _MOST_SPLIT = 2, 3, 3


@dataclass(frozen=True)
class Step:
    """From `before` to `after`, one of `names` moves and brings the change."""

    names: tuple[str, ...]
    """There are several if they can't be tried apart. The likeliest comes first."""
    before: Mix
    after: Mix
    partners: tuple[str, ...] = ()
    """Without the moves of these, it does nothing."""


@dataclass(frozen=True)
class UpgradeSearch:
    mixes: Mixes
    evidence: Evidence
    judge: Judge
    name: Callable[[Mix], str]
    """It gives the name of a mix's setup."""
    owners: Mapping[str, str]
    """The package of each top-level module."""
    direct: frozenset[str] = frozenset()
    """The packages that the project or the workload names itself."""
    harmless: Mix = frozenset()
    """The error names these, but their moves alone did not bring it."""

    def steps(self) -> list[Step]:
        """Return one step, or one for each of several partners. It may raise `Wanted`."""
        within = self.mixes.everything
        named = self._named(within)[:_MOST_NAMED]
        for suspect in named + [PYTHON] * (PYTHON in within):
            after = self._repaired(self.mixes.moving([suspect]))
            if self._likeness(after, within) is not Likeness.NEW:
                continue
            before = self.mixes.holding([suspect], after)
            if after - before == {suspect} and self._likeness(before, within) is Likeness.OLD:
                return [Step((suspect,), before, after)]
            return self._minimised(after)
        return replace(self, harmless=frozenset(named))._minimised(within)

    def _likeness(self, mix: Mix, top: Mix) -> Likeness:
        return self.judge(self.name(mix), self.name(top))

    def _named(self, mix: Mix) -> list[str]:
        """List the differing packages that the first error of a mix names."""
        errors = tracebacks.errors_of(self.evidence.first(self.name(mix)))[:1]
        return self._packages([name for error in errors for name in tracebacks.named_by(error)])

    def _ranked(self) -> list[str]:
        """List the packages that the error names, then those imported, and pytest last."""
        ends = (self.mixes.everything, frozenset[str]())
        modules = [name for end in ends for name in self.evidence.first(self.name(end)).modules]
        imported = sorted(self._packages(modules), key=self._trust)
        ranked = dict.fromkeys([*self._named(ends[0]), *imported])
        return sorted(ranked, key=lambda name: name in self.harmless)

    def _trust(self, name: str) -> tuple[bool, bool, bool]:
        """A package that the user's code calls is suspect, above all across a major version."""
        sides = self.mixes.old, self.mixes.new
        majors = {(side.version(name) or "").partition(".")[0] for side in sides}
        return is_test_runner(name), name not in self.direct, len(majors) == 1

    def _packages(self, modules: Sequence[str]) -> list[str]:
        names = dict.fromkeys(self.owners.get(module, "") for module in modules)
        return [name for name in names if name in self.mixes.everything]

    def _repaired(self, mix: Mix) -> Mix:
        """If the mix fails for a package that was left old, move that one too."""
        for _ in range(_MOST_REPAIRS):
            if self._likeness(mix, self.mixes.everything) is not Likeness.UNTESTABLE:
                break
            mix |= self.mixes.moving([name for name in self._named(mix) if name not in mix][:1])
        return mix

    def _minimised(self, top: Mix) -> list[Step]:
        """Return the steps of one smallest mix that behaves as `top`."""
        mixes = self.mixes

        def likeness(mix: Mix) -> Likeness:
            return self._likeness(mix, top)

        groups, smallest = self._minimise(top, likeness)
        left_out = {group: likeness(mixes.holding(group, smallest)) for group in groups}
        blamed = [group for group in groups if left_out[group] is Likeness.OLD]
        if not blamed:
            # Each of several causes may bring a part of the change.
            blamed = [group for group in groups if left_out[group] is Likeness.NEITHER]
            alone = (mixes.moving(group) for group in blamed)
            if part := next((mix for mix in alone if likeness(mix) is Likeness.NEITHER), None):
                return self._minimised(part)
        if not blamed:
            return [self._split(self._beyond_the_harmless(smallest, likeness), likeness)]
        steps = [
            self._split(Step(tuple(group), mixes.holding(group, smallest), smallest), likeness)
            for group in blamed
        ]
        names = {name for step in steps for name in step.names}
        return [replace(step, partners=tuple(sorted(names - {*step.names}))) for step in steps]

    def _minimise(
        self, within: Mix, likeness: Callable[[Mix], Likeness]
    ) -> tuple[list[frozenset[str]], Mix]:
        """Return the groups that have to move, and the mix that moving them makes."""
        mixes, answers = self.mixes, {Likeness.NEW: True, Likeness.UNTESTABLE: None}
        while True:
            order = [name for name in (*self._ranked(), *sorted(within)) if name in within]
            groups = mixes.groups(order)
            search = Minimiser(groups)
            while (tried := search.select()) is not None:
                mix = mixes.moving(name for group in tried for name in group)
                search.record(tried, answers.get(likeness(mix), False))
            best = search.best
            needed = [group for group in groups if group in best]
            smallest = mixes.moving(name for group in needed for name in group)
            # A move may show the behaviour only through one that it forces.
            parts = (mixes.holding(group, smallest) for group in needed)
            smaller = next(
                (part for part in parts if part and likeness(part) is Likeness.NEW), None
            )
            if smaller is None:
                return needed, smallest
            within = smaller

    def _beyond_the_harmless(self, smallest: Mix, likeness: Callable[[Mix], Likeness]) -> Step:
        """No move can be left out, so the cause may be one that another only forces."""
        harmless: Mix = frozenset()
        for group in self.mixes.groups(sorted(smallest)):
            more = harmless | self.mixes.moving(group)
            if likeness(more) is Likeness.OLD:
                harmless = more
        return Step(tuple(smallest - harmless), harmless, smallest)

    def _split(self, step: Step, likeness: Callable[[Mix], Likeness]) -> Step:
        """Packages that pin each other often work apart all the same, which shows the culprit."""
        names = [name for name in (*self._ranked(), PYTHON) if name in step.names]
        names = names or sorted(step.names)
        if "torch" in names:
            names = [n for n in names if n in torch.FAMILY or not torch.BUNDLED.fullmatch(n)]
        for name in names[:_MOST_SPLIT] if len(step.names) > 1 else ():
            added, left_out = step.before | {name}, step.after - {name}
            match likeness(added), likeness(left_out):
                case Likeness.NEW, Likeness.OLD:
                    return replace(step, names=(name,))
                case Likeness.NEW, Likeness.UNTESTABLE:
                    return Step((name,), step.before, added)
                case Likeness.UNTESTABLE, Likeness.OLD:
                    return Step((name,), left_out, step.after)
        return replace(step, names=tuple(names))
