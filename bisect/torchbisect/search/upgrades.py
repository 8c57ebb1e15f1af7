"""The search for the upgrades that bring a change: minimise, confirm both ways, and go on.

Like the search through releases, it keeps no state but its evidence.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from torchbisect.compare.sides import Likeness
from torchbisect.envs import torch
from torchbisect.envs.mixes import Mix, Mixes
from torchbisect.model.records import Run, Setup
from torchbisect.model.skips import Reason, Skip
from torchbisect.search import tracebacks
from torchbisect.search.criterion import Criterion, FoundChange
from torchbisect.search.doubts import Doubt, Untestable
from torchbisect.search.evidence import Evidence, Purpose, Wanted
from torchbisect.search.minimise import Minimiser
from torchbisect.search.narrowing import Findings, ReleaseSearch
from torchbisect.search.question import Question

OLD, NEW = "old", "new"
_MOST_SPLIT = 3


@dataclass(frozen=True, kw_only=True)
class FoundCulprit:
    package: str
    without: Mix
    """The mix to which its move brings `change`."""
    change: FoundChange
    partners: tuple[str, ...] = ()
    """Other culprits, without which its move does nothing."""
    inseparable: tuple[str, ...] = ()
    """Packages that can't be tried apart from it, so that any of them may be the cause."""
    forces: tuple[str, ...] = ()
    """The innocent moves that come with it."""


@dataclass
class UpgradeFindings:
    ends: Findings | None = None
    culprits: list[FoundCulprit] = field(default_factory=list)
    cleared: Mix | None = None
    """The new side with the culprits held back, once that is known to behave as the old."""
    doubts: list[Doubt] = field(default_factory=list)
    remedy: str = ""
    """The first of the remedies that behaves as the old side."""


@dataclass(frozen=True)
class _Step:
    """From `before` to `after`, `names` move and the behaviour changes."""

    names: frozenset[str]
    before: Mix
    after: Mix


class UpgradeSearch:
    def __init__(
        self,
        mixes: Mixes,
        question: Question,
        suspects: Callable[[Sequence[Run]], list[str]],
        owners: dict[str, str],
    ) -> None:
        """`suspects` names packages by what the two sides did. `owners` has each module's."""
        self.evidence, self.found = Evidence(), UpgradeFindings()
        self.named: dict[str, Mix] = {OLD: frozenset(), NEW: mixes.everything}
        """The mixes that have been asked for, by the name that their setups have."""
        self.remedies: dict[str, tuple[str, ...]] = {}
        """These pins may undo the change, and are tried last. The key names their setup."""
        self.innocent: set[str] = set()
        """Inseparable culprits whose own releases have shown that another one is the cause."""
        self._mixes, self._question = mixes, question
        self._suspects, self._owners = suspects, owners
        self._suspected: list[str] = []

    def next(self) -> Wanted | None:
        self.found = UpgradeFindings()
        try:
            self._advance()
        except Wanted as wanted:
            return wanted.with_traceback(None)
        finally:
            self.found.culprits = _without(self.found.culprits, self.innocent)
        return None

    def name(self, mix: Mix) -> str:
        left = self._mixes.everything - mix
        if not mix or not left:
            return NEW if mix else OLD
        if len(mix) <= min(len(left), 3):
            name = f"{OLD} + {', '.join(sorted(mix))}"
        elif len(left) <= 3:
            name = f"{NEW} - {', '.join(sorted(left))}"
        else:
            digest = hashlib.sha256(" ".join(sorted(mix)).encode()).hexdigest()[:6]
            name = f"{OLD} + {len(mix)} moves ({digest})"
        self.named[name] = mix
        return name

    def _advance(self) -> None:
        found, mixes, nothing = self.found, self._mixes, frozenset[str]()
        ends = found.ends = self._compare(nothing, mixes.everything)
        found.doubts += ends.doubts
        if not ends.changes or not ends.criterion:
            if not ends.doubts and (module := tracebacks.missing_module(self.evidence.first(NEW))):
                found.doubts.append(Untestable(NEW, Skip(Reason.MISSING_IMPORT, module), ()))
            return
        self._suspected = self._suspects([ends.changes[0].sides.new, ends.changes[0].sides.old])
        rest, criterion, blaming = mixes.everything, ends.criterion, True
        while True:
            culprits = self._culprits(rest, criterion)
            if not culprits:
                return
            if blaming:
                found.culprits += culprits
            rest = mixes.holding([culprit.package for culprit in culprits], rest)
            likeness = self._likeness(self.name(rest), ends.criterion, mixes.everything)
            if likeness is Likeness.OLD:
                break
            # One culprit can hide another. But if what is held back no longer works, the move
            # that is found next only has to be held back with it.
            blaming = not self._misfits(self.name(rest)) - rest
            hidden = self._compare(nothing, rest)
            if not hidden.changes or not hidden.criterion:
                found.doubts += hidden.doubts
                return
            criterion = hidden.criterion
        other_way = self._compare(rest, mixes.everything)
        found.doubts += other_way.doubts
        found.cleared = rest if other_way.changes else None
        for name in self.remedies:
            self.evidence.runs(Setup(name, ends.criterion.seeding), 2, Purpose.CONFIRMING)
            if self._likeness(name, ends.criterion, mixes.everything) is Likeness.OLD:
                found.remedy = name
                return

    def _culprits(self, top: Mix, criterion: Criterion) -> list[FoundCulprit]:
        """Those in one smallest mix that behaves as `top`."""
        mixes = self._mixes

        def likeness(mix: Mix) -> Likeness:
            return self._likeness(self.name(mix), criterion, top)

        groups, smallest = self._minimise(top, likeness)
        left_out = {group: likeness(mixes.holding(group, smallest)) for group in groups}
        blamed = [group for group in groups if left_out[group] is Likeness.OLD]
        if not blamed:
            # Each of several causes may bring a part of the change.
            blamed = [group for group in groups if left_out[group] is Likeness.NEITHER]
            alone = (mixes.moving(group) for group in blamed)
            if part := next((mix for mix in alone if likeness(mix) is Likeness.NEITHER), None):
                return self._culprits(part, criterion)
        steps = [_Step(group, mixes.holding(group, smallest), smallest) for group in blamed]
        culprits = []
        for whole in steps or [self._beyond_the_harmless(smallest, likeness)]:
            step = self._split(whole, likeness)
            confirmed = self._compare(step.before, step.after)
            self.found.doubts += confirmed.doubts
            if not confirmed.changes:
                return []
            partners = frozenset().union(*blamed) - whole.names
            culprits += [
                FoundCulprit(
                    package=name,
                    without=step.before,
                    change=confirmed.changes[0],
                    partners=tuple(sorted(partners)),
                    inseparable=tuple(sorted(step.names - {name})),
                    forces=tuple(sorted(smallest - step.names - partners)),
                )
                for name in sorted(step.names)
            ]
        return culprits

    def _minimise(
        self, within: Mix, likeness: Callable[[Mix], Likeness]
    ) -> tuple[list[frozenset[str]], Mix]:
        """The groups that have to move, and the mix that moving them makes."""
        mixes, answers = self._mixes, {Likeness.NEW: True, Likeness.UNTESTABLE: None}
        while True:
            order = [name for name in (*self._suspected, *sorted(within)) if name in within]
            groups = mixes.groups(order)
            search = Minimiser(groups)
            while (tried := search.select()) is not None:
                mix = mixes.moving(name for group in tried for name in group)
                search.record(tried, answers.get(likeness(mix), False))
            needed = [group for group in groups if group in search.best]
            smallest = mixes.moving(name for group in needed for name in group)
            # A move may show the behaviour only through one that it forces.
            parts = (mixes.holding(group, smallest) for group in needed)
            smaller = next(
                (part for part in parts if part and likeness(part) is Likeness.NEW), None
            )
            if smaller is None:
                return needed, smallest
            within = smaller

    def _beyond_the_harmless(self, smallest: Mix, likeness: Callable[[Mix], Likeness]) -> _Step:
        """No move can be left out, so the cause may be one that another only forces."""
        harmless: Mix = frozenset()
        for group in self._mixes.groups(sorted(smallest)):
            more = harmless | self._mixes.moving(group)
            if likeness(more) is Likeness.OLD:
                harmless = more
        return _Step(smallest - harmless, harmless, smallest)

    def _split(self, step: _Step, likeness: Callable[[Mix], Likeness]) -> _Step:
        """Packages that pin each other often work apart all the same, which shows the culprit."""
        names = [name for name in self._suspected if name in step.names] or sorted(step.names)
        if "torch" in names:
            names = [n for n in names if n in torch.FAMILY or not torch.BUNDLED.fullmatch(n)]
        for name in names[:_MOST_SPLIT] if len(step.names) > 1 else ():
            alone = frozenset([name])
            added, left_out = step.before | alone, step.after - alone
            match likeness(added), likeness(left_out):
                case Likeness.NEW, Likeness.OLD:
                    return replace(step, names=alone)
                case Likeness.NEW, Likeness.UNTESTABLE:
                    return _Step(alone, step.before, added)
                case Likeness.UNTESTABLE, Likeness.OLD:
                    return _Step(alone, left_out, step.after)
        return replace(step, names=frozenset(names))

    def _likeness(self, name: str, criterion: Criterion, top: Mix) -> Likeness:
        """A mix whose packages don't work together says nothing about the change."""
        setup, old, new = (Setup(one, criterion.seeding) for one in (name, OLD, self.name(top)))
        if any(map(criterion.skip, self.evidence.runs(setup, 1, Purpose.NARROWING))):
            return Likeness.UNTESTABLE
        if setup != old and not criterion.differ(setup, new):
            return Likeness.NEW
        if not criterion.differ(old, setup):
            return Likeness.OLD
        return Likeness.UNTESTABLE if self._misfits(name) else Likeness.NEITHER

    def _misfits(self, name: str) -> set[str]:
        """The packages that fail in a mix as on neither side: on import, or for being left old."""
        left_old = self._mixes.everything - self.named.get(name, frozenset())
        found = set()
        for error in tracebacks.unseen(*map(self.evidence.first, (name, OLD, NEW))):
            found |= self._packages(tracebacks.being_imported(error))
            found |= self._packages(tracebacks.raised_in(error.traceback)) & left_old
        return found

    def _packages(self, modules: list[str]) -> set[str]:
        return {self._owners.get(module, module) for module in modules}

    def _compare(self, before: Mix, after: Mix) -> Findings:
        """Whether two mixes differ, confirmed as a change between two releases is."""
        names = self.name(before), self.name(after)
        return ReleaseSearch("", names, self._question, None, self.evidence).conclude()


def _without(culprits: list[FoundCulprit], innocent: set[str]) -> list[FoundCulprit]:
    """Of those that move together, one at least stays."""
    kept = []
    for culprit in culprits:
        tied = {culprit.package, *culprit.inseparable}
        cleared = tied & innocent if tied - innocent else set()
        if culprit.package not in cleared:
            inseparable = tuple(name for name in culprit.inseparable if name not in cleared)
            forces = tuple(sorted({*culprit.forces, *cleared}))
            kept.append(replace(culprit, inseparable=inseparable, forces=forces))
    return kept
