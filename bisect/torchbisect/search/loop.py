"""The one loop: ask a search what it wants, run that in the lab, and record the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from torchbisect.model.records import Choices, Run, Setup
from torchbisect.run.installs import installs_at_once
from torchbisect.run.lab import Lab
from torchbisect.search.bisect import evenly
from torchbisect.search.evidence import Evidence, Wanted

OnFirstRun = Callable[[Setup, Run, int | None], None]
"""It gets the first run of each release or mix, and about how many steps are left."""


class Search(Protocol):
    """A search keeps no state but its evidence, and does no I/O."""

    evidence: Evidence

    def next(self) -> Wanted | None:
        """Return what to run, or None when the search is over."""


def drive(search: Search, lab: Lab, on_first_run: OnFirstRun) -> None:
    """Run what `search` wants until it is over. Its findings can be read at any time."""
    evidence = search.evidence
    wanted = search.next()
    while wanted:
        seen = {setup.version for setup in evidence.setups}
        runs = _step(wanted, evidence, lab)
        for setup, run in runs.items():
            evidence.record(setup, run)
        evidence.forget_timeouts(shorter_than=lab.timeout / 1.5)
        with lab.queue.progress.during("comparing the runs"):
            wanted = search.next()
        for setup, run in runs.items():
            if setup.version not in seen:
                on_first_run(setup, run, wanted.steps_left if wanted else None)


def _step(wanted: Wanted, evidence: Evidence, lab: Lab) -> dict[Setup, Run]:
    """Make one repeat, alone, or as many first runs as may go side by side."""
    purpose, jobs = wanted.purpose.value, lab.queue.jobs
    setups = lab.cheapest(_needs(wanted, evidence, lab), {} if lab.options.metric else wanted.later)
    setup = setups[0]
    if earlier := evidence.of(setup):
        if earlier[0].parallel:  # it may have been short of memory, a port or time
            evidence.forget(setup)
        return {setup: lab.run(setup, len(evidence.of(setup)), purpose, wanted.host)}
    if cuts := _cuts(wanted, lab):
        setups = list(dict.fromkeys([*setups, *cuts]))
    setups = [setup for setup in setups if not evidence.of(setup)][:jobs]
    return dict(zip(setups, lab.first_runs(setups, purpose, wanted.host), strict=True))


def _needs(wanted: Wanted, evidence: Evidence, lab: Lab) -> list[Choices]:
    """List the runs that are certain to be needed. Those that lead to a download come first."""
    now: list[Choices] = [{setup: 1} for setup in _cuts(wanted, lab)] or [wanted.choices]
    soon = [setup for setup in wanted.soon if not evidence.of(setup)]
    now += [{setup: 1} for setup in soon[: max(lab.queue.jobs - 1, 1)]]
    return [*wanted.ahead, *now] if wanted.confirms else [*now, *wanted.ahead]


def _cuts(wanted: Wanted, lab: Lab) -> list[Setup]:
    """With --jobs the range is cut in several places, for fewer rounds and more installs."""
    jobs = lab.options.jobs or 1
    if jobs == 1 or len(wanted.choices) == 1 or lab.options.metric:
        return []
    cached = [setup for setup in wanted.choices if lab.has(setup)]
    if len(cached) > installs_at_once():
        return evenly(cached, jobs)
    return evenly(list(wanted.choices), min(jobs, installs_at_once()))
