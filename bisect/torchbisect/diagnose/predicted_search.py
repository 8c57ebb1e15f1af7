"""A search through releases that reads their source first, so that it installs fewer of them."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from torchbisect.diagnose.case import Case
from torchbisect.diagnose.cause.prediction import predict
from torchbisect.diagnose.cause.sources import Sources
from torchbisect.envs import remote_wheel
from torchbisect.model.records import Choices, Setup
from torchbisect.search.criterion import SLOW_SECONDS
from torchbisect.search.evidence import Stretch, Wanted
from torchbisect.search.plan import DeviceSearch

_log = logging.getLogger(__name__)
_FEWEST_PREDICTED = 4
"""Among fewer releases, halving installs no more than the two that a prediction needs."""


class PredictedSearch:
    """A prediction only orders the runs. After one that fails, this is the plain search."""

    def __init__(self, device: DeviceSearch) -> None:
        self.evidence = device.search.evidence
        self._device, self._search, self._lab = device, device.search, device.lab
        options = device.lab.options
        self._predicting = not (options.metric or options.offline or device.lab.workload.compiles)

    def next(self) -> Wanted | None:
        wanted = self._search.next()
        if not wanted or not self._predicting:
            return wanted
        ahead = tuple(filter(None, map(self._without_installs, wanted.ahead)))
        wanted = replace(wanted, later=self._without_installs(wanted.later), ahead=ahead)
        if not wanted.unpredicted:
            return wanted
        if choices := self._without_installs(wanted.choices):
            return replace(wanted, choices=choices)
        try:
            chances = self._predict(wanted.unpredicted)
        except Exception:  # the search is as right without it
            _log.debug("the prediction failed", exc_info=True)
            chances = {}
        _log.debug("the change is predicted in %s", chances or "no release")
        self._search.predictions[wanted.unpredicted] = chances
        self._predicting = bool(chances)
        return self.next()

    def _without_installs(self, choices: Choices) -> Choices:
        """Leave out the installs that a prediction may save."""
        if len(choices) < _FEWEST_PREDICTED:
            return choices
        return {setup: gain for setup, gain in choices.items() if self._lab.has(setup)}

    def _predict(self, stretch: Stretch) -> dict[str, float]:
        change = self._search.describe(stretch)
        case = Case(self._device, change)
        if change.flaky or case.old.seconds - case.old.typical.import_seconds > SLOW_SECONDS:
            return {}

        def read(version: str, paths: Sequence[str]) -> Mapping[str, str]:
            wheel = self._lab.candidate(Setup(version)).wheel
            assert wheel
            return remote_wheel.read(self._device.releases.catalog.index, wheel, paths)

        between = [setup.version for setup in stretch.between]
        activity = f"{change.before} → {change.after}: reading the source of the releases between"
        with (
            self._lab.queue.progress.during(activity),
            Sources(case.old, between, case.new, read) as sources,
        ):
            return predict(change.kind, case.old, case.new, sources)
