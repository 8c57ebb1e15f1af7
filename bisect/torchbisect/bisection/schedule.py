"""Deciding which search runs its script next, for one search or for many at once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from torchbisect import units
from torchbisect.bisection.inquiry import Inquiry
from torchbisect.bisection.lanes import Lanes
from torchbisect.bisection.supply import Supply
from torchbisect.events import Events
from torchbisect.probe.lab import Lab
from torchbisect.probe.observation import Observation
from torchbisect.search.evidence import Trial
from torchbisect.search.lens import glance


class Schedule:
    """Every search goes as far as the cache lets it, while the most wanted releases install."""

    def __init__(
        self,
        lab: Lab,
        events: Events,
        inquiries: Sequence[Inquiry],
        finished: Callable[[Inquiry, Exception | None], None],
    ) -> None:
        self._lab, self._events, self._finished = lab, events, finished
        self._active = dict.fromkeys(inquiries)
        alone = len(inquiries) == 1
        self._apart = lab.machines > 1 and not alone
        self._named = len({inquiry.script.name for inquiry in inquiries}) > 1
        self._supply = Supply(lab, self._active, alone=alone)
        self._lanes = Lanes(1 if alone else lab.width, apart=self._apart)
        self._stalled: set[tuple[Inquiry, bool]] = set()
        """Who had nothing to run (if true, nothing that narrows) since an install last ended."""
        self._begun: dict[str, Inquiry | None] = {}
        """Environments that have been run in, each with whose first run is still under way."""

    def run(self) -> None:
        while self._active:
            if not (self._has_room() and self._start_one()):
                self._wait()

    def _has_room(self) -> bool:
        return self._lanes.have_room(self._supply.downloads())

    def _start_one(self) -> bool:
        """False if nothing can start now."""
        if self._supply.landed():
            self._stalled.clear()
        # Narrowing comes first, so that the next downloads are known early.
        for narrowing in (True, False):
            for inquiry in self._queue(narrowing=narrowing):
                if (inquiry, narrowing) in self._stalled:
                    continue
                with self._guarded(inquiry):
                    if not (start := self._next(inquiry, narrowing=narrowing)):
                        continue
                    if self._lanes and not self._lanes.shared_by(inquiry):
                        return False
                    start()
                return True
        return False

    def _queue(self, *, narrowing: bool) -> list[Inquiry]:
        idle = [inquiry for inquiry in self._active if inquiry not in self._lanes]
        if not narrowing:  # or a slow one would be left to finish on one core
            idle.sort(key=lambda inquiry: -inquiry.seconds)
        return sorted(idle, key=self._lanes.shared_by)  # those that can share stay together

    def _next(self, inquiry: Inquiry, *, narrowing: bool) -> Callable[[], None] | None:
        if not (need := inquiry.need):
            return partial(self._explain, inquiry)
        if self._apart:  # the run waits for its install, on the machine that it goes to
            return partial(self._step, inquiry, self._supply.best(inquiry, need.choices))
        offer = self._supply.ahead if narrowing and need.confirms else self._supply.offer
        if not (trial := offer(inquiry)):
            self._stalled.add((inquiry, narrowing))
            if not need.confirms:  # the others get their turn at each release before it moves on
                self._active[inquiry] = self._active.pop(inquiry)
            return None
        if self._begun.get(inquiry.recipe(trial).key):
            return None  # both runs would compile the same bytecode
        return partial(self._step, inquiry, trial)

    def _wait(self) -> None:
        """Until a script or an install ends."""
        if self._has_room() and not self._apart:
            self._supply.vote()
        while not (turns := self._lanes.ended(0.04 if self._has_room() else 0.2)):
            if self._supply.landed() or not (self._lanes or self._supply.awaits()):
                return self._stalled.clear()
            if self._has_room():
                self._supply.refill()
        for turn in turns:
            self._stalled -= {(turn.inquiry, True), (turn.inquiry, False)}
            self._begun |= {key: None for key, one in self._begun.items() if one is turn.inquiry}
            self._events.end(_task(turn.inquiry))
            with self._guarded(turn.inquiry):
                turn.conclude()
        return None

    @contextlib.contextmanager
    def _guarded(self, inquiry: Inquiry) -> Iterator[None]:
        """One search's failure is its own."""
        try:
            yield
        except Exception as problem:
            if inquiry not in self._active:
                raise
            self._finish(inquiry, problem)

    def _finish(self, inquiry: Inquiry, problem: Exception | None) -> None:
        del self._active[inquiry]
        self._finished(inquiry, problem)

    def _explain(self, inquiry: Inquiry) -> None:
        self._supply.drop_guesses()
        if not (found := inquiry.unexplained()):
            return self._finish(inquiry, None)
        edge, work = found
        self._show(inquiry, f"{edge.before} → {edge.after}: looking for the cause")
        return self._lanes.start(inquiry, work, partial(inquiry.explained, edge))

    def _step(self, inquiry: Inquiry, trial: Trial) -> None:
        need, earlier = inquiry.need, len(inquiry.evidence.of(trial))
        assert need
        if earlier >= 2:
            self._supply.drop_guesses()
        self._supply.order(inquiry, trial)
        doing = need.doing if trial in need.choices else ""
        self._show(inquiry, f"{_title(inquiry, trial)}: {doing or 'run'} (run {earlier + 1})")
        job = inquiry.job(trial, need.host)
        self._begun.setdefault(job.recipe.key, inquiry)
        self._lanes.start(inquiry, partial(self._lab.run, job), partial(self._ran, inquiry, trial))

    def _ran(self, inquiry: Inquiry, trial: Trial, seen: Observation, had_company: bool) -> None:
        first = not inquiry.evidence.of(trial)
        self._supply.used(inquiry.recipe(trial), skipped=seen.status == "skipped")
        if inquiry.record(trial, seen, had_company) and first and trial == Trial(trial.version):
            words = "skipped: " * (seen.status == "skipped") + glance(seen)
            if seen.cost is not None and seen.status == "ok":
                words = units.measured(seen.cost, inquiry.options.metric)
            left = f"  ({inquiry.need.doing})" if inquiry.need and inquiry.need.counts else ""
            self._events.say(f"{self._prefix(inquiry)}{_title(inquiry, trial)}: {words}{left}")

    def _show(self, inquiry: Inquiry, text: str) -> None:
        self._events.begin(_task(inquiry), self._prefix(inquiry) + text)

    def _prefix(self, inquiry: Inquiry) -> str:
        return f"{inquiry.script.name}: " * self._named


def _title(inquiry: Inquiry, trial: Trial) -> str:
    return inquiry.recipe(trial).title + f" on {inquiry.device}" * (inquiry.device != "cpu")


def _task(inquiry: Inquiry) -> str:
    return f"search {id(inquiry)}"
