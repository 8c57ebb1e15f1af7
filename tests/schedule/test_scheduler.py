"""The scheduler, with tasks that are not bisections."""

import contextlib

import pytest

from support import torch
from support.waiting import eventually
from torchbisect.model.errors import MachineError
from torchbisect.schedule.scheduler import Scheduler
from torchbisect.schedule.sharing import Sharing
from torchbisect.schedule.task import FixedRuns, Wish

PRINTS = "import torch\nprint(torch.__version__)"


@pytest.fixture
def scheduler(bench, index):
    index.add(*map(torch, ("1.0", "1.1", "1.2")))
    with contextlib.closing(Scheduler(bench.runner, bench, Sharing(1, None))) as scheduler:
        yield scheduler


class OneOf(FixedRuns):
    def __init__(self, requests, *wishes):
        super().__init__(requests)
        self._wishes = wishes

    def wishes(self):
        return [] if self.runs else self._wishes


def test_runs_come_back_in_the_order_of_their_requests(bench, scheduler):
    bench.install("1.2")
    runs = scheduler.run_all([bench.job(version, PRINTS) for version in ("1.0", "1.2")])
    assert [run.stdout for run in runs] == ["1.0\n", "1.2\n"]


@pytest.mark.parametrize(("gain", "chosen"), [(0.5, 1), (0.0001, 0)])
def test_a_cached_choice_is_taken_unless_it_tells_next_to_nothing(bench, scheduler, gain, chosen):
    bench.install("1.1")
    task = OneOf([bench.job(v, PRINTS) for v in ("1.0", "1.1")], Wish({0: 1, 1: gain}))
    scheduler.complete([task])
    assert list(task.runs) == [chosen]


def test_a_guess_is_installed_and_not_run(bench, scheduler):
    requests = [bench.job(version, PRINTS) for version in ("1.0", "1.1")]
    task = OneOf(requests, Wish({1: 1}, guess=True), Wish({0: 1}))
    scheduler.complete([task])
    assert list(task.runs) == [0]
    assert eventually(lambda: bench.runner.has(requests[1].candidate))


def test_a_failed_install_ends_only_the_task_that_needs_it(bench, index, scheduler):
    tasks = [FixedRuns([bench.job(version, PRINTS)]) for version in ("1.0", "1.1")]
    index.fail("/files/torch-1.0", 500)
    problems = dict(scheduler.as_completed(tasks))
    assert isinstance(problems[tasks[0]], MachineError)
    assert (problems[tasks[1]], tasks[1].runs[0].stdout) == (None, "1.1\n")
