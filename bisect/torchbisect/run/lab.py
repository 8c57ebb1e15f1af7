"""Running one workload on one device, in whichever setup a search asks for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from torchbisect.compare.comparator import alike
from torchbisect.envs.candidate import Candidate
from torchbisect.model.errors import InputError
from torchbisect.model.records import Choices, Run, Setup
from torchbisect.model.skips import Reason
from torchbisect.options import Options
from torchbisect.run.installs import Alternatives
from torchbisect.run.journal import Journal
from torchbisect.run.queue import RunQueue
from torchbisect.run.request import RunRequest
from torchbisect.system import credentials
from torchbisect.workload import Workload

_SHORT_TIMEOUT, _LONG_TIMEOUT = 30.0, 300.0
_SHIFTED_SEED = 9001


class Lab:
    """Installs, the journal, timeouts and parallel runs all happen behind `run`."""

    def __init__(
        self,
        queue: RunQueue,
        options: Options,
        workload: Workload,
        device: str,
        candidate: Callable[[Setup], Candidate],
        journal: Journal,
        *,
        in_batch: bool = False,
        supply: Callable[[str, str], bool] = lambda *_: False,
    ) -> None:
        """`supply` returns whether it has given a release what its failed import asked for."""
        self.queue, self.options, self.workload, self.device = queue, options, workload, device
        self.candidate, self.journal = candidate, journal
        self._in_batch, self._supply = in_batch, supply
        self._runs: list[Run] = []
        self._journal_checked = False
        for version, error in journal.failed_imports:
            supply(version, error)

    @property
    def timeout(self) -> float:
        """With no --timeout, a run gets twenty times as long as the slowest that succeeded."""
        if self.options.timeout:
            return self.options.timeout
        if self.options.metric or self.workload.compiles:
            return _LONG_TIMEOUT
        ran = [run for run in self._runs if run.status != "skipped"]
        whole = [run for run in ran if run.status == "ok" or run.tests]
        if seconds := [run.seconds - run.import_seconds for run in whole]:
            return min(max(round(20 * max(seconds), -1), _SHORT_TIMEOUT), _LONG_TIMEOUT)
        merely_slow = len(ran) >= 2 and all(run.status == "timeout" for run in ran[:2])
        return _LONG_TIMEOUT if merely_slow or self.workload.command else _SHORT_TIMEOUT

    @property
    def prefix(self) -> str:
        """In a batch, each line of progress begins with the workload's name."""
        return f"{self.workload.name}: " if self._in_batch else ""

    def title(self, setup: Setup) -> str:
        device = "" if self.device == "cpu" else f" on {self.device}"
        return f"{self.prefix}{self.candidate(setup).title}{device}"

    def has(self, setup: Setup) -> bool:
        """Return whether a run can be had without an install."""
        return self.journal.has(setup) or self.queue.runner.has(self.candidate(setup))

    def request(self, setup: Setup, number: int = 0, host: str = "") -> RunRequest:
        """The `number` of a run is its seed."""
        return replace(
            request_for(self.options, self.workload, self.candidate(setup), self.device),
            timeout=self.timeout,
            seed=_SHIFTED_SEED + number if setup.seeding == "shifted" else number,
            seeding=setup.seeding,
            control=setup.control,
            host=host,
        )

    def cheapest(self, needs: Sequence[Choices], likely_next: Choices) -> list[Setup]:
        """Wait until some of the needs can be met, and return the best setup for each of those."""
        self._check_journal()
        for choices in needs:
            if recorded := [setup for setup in choices if self.journal.has(setup)]:
                return [max(recorded, key=choices.__getitem__)]
        setups: dict[int, Setup] = {}

        def alternatives(choices: Choices) -> Alternatives:
            requests = {setup: self.request(setup) for setup in choices}
            setups.update({id(request): setup for setup, request in requests.items()})
            return [(requests[setup], gain) for setup, gain in choices.items()]

        seconds = max(self._runs[-1].seconds if self._runs else 0, 0.1)
        ready = self.queue.installs.first_ready(
            [alternatives(choices) for choices in needs], alternatives(likely_next), seconds
        )
        return list(dict.fromkeys(setups[id(request)] for request in ready))

    def run(
        self, setup: Setup, number: int, purpose: str, host: str = "", *, alone: bool = True
    ) -> Run:
        """After an interruption the journal answers, until it has no more runs of this setup."""
        run = self.journal.take(setup)
        if not run:
            run = self._make(setup, number, purpose, host, alone)
            self.journal.add_run(setup, run)
        # A run from the journal or from a worker has not told this process of them yet.
        credentials.remember(run.private_variables)
        credentials.allow([*run.setting.packages, *run.modules])
        self._runs.append(run)
        return run

    def first_runs(self, setups: Sequence[Setup], purpose: str, host: str = "") -> list[Run]:
        """Run each setup once, as many at a time as --jobs allows."""
        calls = [partial(self.run, setup, 0, purpose, host, alone=False) for setup in setups]
        return self.queue.in_threads(calls) if len(calls) > 1 else [calls[0]()]

    def _make(self, setup: Setup, number: int, purpose: str, host: str, alone: bool) -> Run:
        activity = f"{self.title(setup)}: {purpose} (run {number + 1})"
        run = self.queue.run(self.request(setup, number, host), activity, alone=alone)
        error = run.skip.detail if run.skip and run.skip.reason is Reason.IMPORT_FAILED else ""
        if self._supply(setup.version, error):
            self.journal.add_failed_import(setup.version, error)
            return self._make(setup, number, purpose, host, alone)
        if run.escaped:
            raise InputError(
                f"The workload writes to {run.escaped[0]}, and this machine can't keep that apart"
                " for each run.",
                "Use a relative path, or pass --in-place to let every run change the real files.",
            )
        return run

    def _check_journal(self) -> None:
        """Drop the journal if the user has since mended the workload, as by adding a file."""
        if self._journal_checked:
            return
        self._journal_checked = True
        for setup, earlier in self.journal.in_doubt(self.workload).items():
            try:
                request = replace(self.request(setup), timeout=earlier.timeout or self.timeout)
            except KeyError:  # `deps` has not yet come to this mix again, and its sides are checked
                continue
            if not self._still_holds(earlier, self.queue.run(request)):
                self.queue.progress.tell(
                    f"{self.title(setup)} no longer does what it did, so the search starts again."
                )
                self.journal.discard()
                return

    def _still_holds(self, earlier: Run, now: Run) -> bool:
        return alike(earlier, now)


def request_for(
    options: Options, workload: Workload, candidate: Candidate, device: str = "cpu"
) -> RunRequest:
    return RunRequest(
        candidate=candidate,
        workload=workload,
        arguments=tuple(options.arguments),
        device=device,
        default_device=device != "cpu" and not workload.names_device,
        timeout=options.timeout or _LONG_TIMEOUT,
        sandbox=sandboxed(options, workload),
        in_place=options.in_place,
        variables=options.variables,
        watch=options.watch,
        expect=options.expect,
        metric=options.metric,
    )


def sandboxed(options: Options, workload: Workload) -> bool:
    return bool(workload.link) if options.sandbox is None else options.sandbox
