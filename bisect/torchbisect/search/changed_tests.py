"""Cutting a test run down to the tests that changed."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

from torchbisect.compare.errors import changed_tests
from torchbisect.model.records import Setup
from torchbisect.run.lab import Lab
from torchbisect.search.evidence import Evidence, Purpose, Wanted
from torchbisect.search.loop import OnFirstRun, drive
from torchbisect.workload import Workload

_log = logging.getLogger(__name__)


@dataclass
class _Ends:
    """This search runs each end once."""

    evidence: Evidence
    ends: tuple[Setup, Setup]

    def next(self) -> Wanted | None:
        missing = [end for end in self.ends if not self.evidence.of(end)]
        if not missing:
            return None
        return Wanted({missing[0]: 1}, soon=tuple(missing[1:]), purpose=Purpose.END_OF_RANGE)


def with_changed_tests(
    lab: Lab, evidence: Evidence, old: str, new: str, on_first_run: OnFirstRun
) -> Workload | None:
    """Run both ends, and return the workload with only the tests that differ between them.

    There is none unless those tests do alone what they did among the others.
    """
    options, ends = lab.options, (Setup(old), Setup(new))
    # With these, the ends do not tell which tests matter.
    if options.all or options.predicate or options.metric or options.ask:
        return None
    if not lab.workload.runs_tests or lab.workload.only_tests:
        return None
    drive(_Ends(evidence, ends), lab, on_first_run)
    before, after = (evidence.of(end)[0] for end in ends)
    changed = tuple(changed_tests(before, after))
    if before.skip or after.skip or len(changed) in (0, len({*before.tests, *after.tests})):
        return None
    workload = replace(lab.workload, only_tests=changed)
    for end, whole in zip(ends, (before, after), strict=True):
        part = lab.queue.run(replace(lab.request(end), workload=workload))
        if not part.tests or {*changed_tests(whole, part)} & {*changed}:
            _log.debug("the changed tests behave differently alone, so all tests are run")
            return None
    _log.debug("running only %s", changed)
    lab.journal.discard()
    return workload
