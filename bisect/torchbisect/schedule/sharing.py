"""When runs may share this machine, and when such a run is to be believed.

Runs side by side can leave each other short of memory, a port or time. A workload that catches its
own errors may show that in any way, so a run that had company counts only if the workload has
done the same alone.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil

from torchbisect.compare.comparator import NOT_FINITE, Comparator
from torchbisect.model.records import Run
from torchbisect.run.request import RunRequest
from torchbisect.schedule.limits import runs_at_once

_log = logging.getLogger(__name__)
_MOST_BEHAVIOURS = 8


def alike(one: Run, other: Run, *, values: bool = True) -> bool:
    """Stricter than the comparator, which passes over a tensor that only one of the two reached.

    Without `values`, a tensor's elements count only as finite or not.
    """
    ends = {(run.status, run.exit_code, run.expected, bool(run.watched)) for run in (one, other)}
    return len(ends) == 1 and not any(
        values or found.kind != "values" or found.where == NOT_FINITE
        for found in Comparator().differences(one, other)
    )


@dataclass
class _History:
    """Of one workload on one device."""

    alone: dict[str, list[Run]] = field(default_factory=lambda: defaultdict(list))
    """For each candidate, the different things that the workload has done there alone."""
    peak_memory: int = 0
    random_values: bool = False
    """Two runs alone in one candidate have differed in a tensor's elements, and nothing else."""
    needs_solitude: bool = False


class Sharing:
    def __init__(self, jobs: int | None, workers: int | None) -> None:
        """`workers` is for a cluster, where each runs one workload at a time."""
        self._cautious, self._cluster = jobs is None, workers is not None
        self.jobs = min(jobs or workers, workers) if workers else jobs or runs_at_once()
        self.overlaps = self.jobs > 1 and not self._cluster
        self._histories: dict[object, _History] = defaultdict(_History)

    def has_room(self, requests: Sequence[RunRequest]) -> bool:
        """Whether all of these may run at once."""
        if len(requests) > self.jobs or any(request.metric for request in requests):
            return False
        if self._cluster:
            return True
        histories = [self._history(request) for request in requests]
        for request, history in zip(requests, histories, strict=True):
            risky = request.in_place or not history.alone
            if request.device != "cpu" or history.needs_solitude or (self._cautious and risky):
                return False
        return sum(one.peak_memory for one in histories) < psutil.virtual_memory().available

    def believes(self, request: RunRequest, run: Run) -> bool:
        """Of a run that had company. A failure has to have happened alone in the same candidate."""
        alone = self._history(request).alone
        known = alone.get(request.candidate.key, [])
        if not known and run.status == "ok":
            known = [other for runs in alone.values() for other in runs]
        return any(self.alike(request, run, other) for other in known)

    def alike(self, request: RunRequest, one: Run, other: Run) -> bool:
        """Random values are left out, unless the request's seed is there to compare them."""
        random = self._history(request).random_values and request.seeding != "fixed"
        return alike(one, other, values=not random)

    def ran_alone(self, request: RunRequest, run: Run, in_company: Run | None) -> None:
        if not self.overlaps:
            return
        history = self._history(request)
        history.peak_memory = max(history.peak_memory, run.peak_memory or 0)
        before = history.alone.get(request.candidate.key, [])
        steady = any(alike(run, other) for other in before)
        if in_company and not alike(run, in_company, values=steady):
            self._isolate(request)
        if request.study or request.overlay:
            return
        known = history.alone[request.candidate.key]
        if any(self.alike(request, run, other) for other in known):
            return
        if request.seeding == "varied" and run.status == "ok":
            if any(alike(run, other, values=False) for other in known):
                history.random_values = True
            elif any(other.status == "ok" for other in known):
                self._isolate(request)  # it may print random numbers, and each run be done twice
        if len(known) < _MOST_BEHAVIOURS:
            known.append(run)

    def _isolate(self, request: RunRequest) -> None:
        _log.debug("%s will run alone from now on", request.workload.name)
        self._history(request).needs_solitude = True

    def _history(self, request: RunRequest) -> _History:
        return self._histories[request.workload.name, request.workload.source, request.device]
