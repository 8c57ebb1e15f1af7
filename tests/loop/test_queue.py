"""Installs in the background, and turns on the machine."""

import contextlib
from dataclasses import replace
from functools import partial

import pytest

from support import torch
from support.waiting import eventually
from torchbisect.model.errors import MachineError
from torchbisect.run.queue import RunQueue

PRINTS = "import torch\nprint(torch.__version__)"


@pytest.fixture
def queue(bench, index):
    index.add(*map(torch, ("1.0", "1.1", "1.2")))
    with contextlib.closing(RunQueue(bench.runner, bench, 2, on_cluster=False)) as queue:
        yield queue


@pytest.mark.parametrize(("gain", "chosen"), [(0.5, 1), (0.0001, 0)])
def test_a_cached_choice_is_taken_unless_it_tells_next_to_nothing(bench, queue, gain, chosen):
    bench.install("1.1")
    requests = [bench.job(version, PRINTS) for version in ("1.0", "1.1")]
    choices = [(requests[0], 1), (requests[1], gain)]
    assert queue.installs.first_ready([choices], run_seconds=0.1) == [requests[chosen]]


def test_a_likely_run_is_installed_and_not_waited_for(bench, queue):
    needed, likely = (bench.job(version, PRINTS) for version in ("1.0", "1.1"))
    assert queue.installs.first_ready([[(needed, 1)]], [(likely, 1)]) == [needed]
    assert eventually(lambda: bench.runner.has(likely.candidate))


def test_a_failed_install_fails_only_the_run_that_needs_it(bench, index, queue):
    broken, sound = (bench.job(version, PRINTS) for version in ("1.0", "1.1"))
    index.fail("/files/torch-1.0", 500)
    with pytest.raises(MachineError):
        queue.run(broken)
    assert queue.run(sound).stdout == "1.1\n"


def test_searches_that_wait_together_share_an_install(bench, index, queue):
    first, second = (bench.job(version, PRINTS) for version in ("1.0", "1.1"))
    needs = [(first, 1), (second, 0.9)], [(first, 0.9), (second, 1)]
    chosen = queue.in_threads([partial(queue.installs.first_ready, [need]) for need in needs])
    assert chosen[0] == chosen[1] and len(index.downloads()) == 1


@pytest.mark.parametrize(("alone", "metric"), [(True, None), (False, "time")])
def test_a_run_that_is_to_be_alone_overlaps_no_other(bench, queue, alone, metric):
    request = replace(bench.job("1.0", PRINTS), metric=metric)
    runs = queue.in_threads([partial(queue.run, request, alone=alone)] * 3)
    assert [run.parallel for run in runs] == [False] * 3
