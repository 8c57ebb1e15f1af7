"""A few seeds of each kind. benchmarks/flakiness.py measures the rates."""

import itertools
import random

import pytest

from support.simulation import changes, doubt, evidence, flaky, ok, raised, simulate
from torchbisect.report.behaviour import change_text


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
def test_a_coin_toss_is_rarely_a_change(rate):
    assert sum(bool(changes(flaky(seed, rate, rate)[0])) for seed in range(12)) == 0


@pytest.mark.parametrize("rates", [(0, 0.3), (0, 0.7), (0.5, 0)])
def test_a_failure_on_one_side_is_located(rates):
    outcomes = [flaky(seed, *rates) for seed in range(3)]
    assert sum(changes(search) == truth for search, truth in outcomes) == 3


def test_a_flaky_change_gives_its_counts():
    (change,) = flaky(1, 0, 0.5)[0].findings().changes
    assert change.basis.flaky == change.after
    assert f"runs of {change.after} and 0 of" in evidence(change)[0]


@pytest.mark.parametrize(
    "fails",
    [lambda n: n > 0, lambda n: n == 0, lambda n: n % 2, lambda n: n % 3 == 1, lambda n: n > 5],
)
@pytest.mark.parametrize("count", [2, 9])
def test_state_left_by_earlier_runs_is_no_change(fails, count):
    runs = itertools.count()
    found = simulate(count, lambda *_: raised() if fails(next(runs)) else ok()).findings()
    assert not found.changes
    assert "flaky" in doubt(found)


def test_a_flaky_printed_verdict_is_located():
    turns = itertools.cycle([True, False, True])
    search = simulate(8, lambda place, _: ok(str(place < 5 or next(turns))))
    assert changes(search) == [(4, 5)]


def test_a_flaky_failure_is_located_beside_a_missing_api():
    turns = itertools.cycle([ok(), raised()])
    absent = raised("module 'torch' has no attribute 'new'", "AttributeError")
    search = simulate(
        12, lambda place, _: absent if place < 3 else ok() if place < 8 else next(turns)
    )
    assert changes(search) == [(2, 3), (7, 8)]


@pytest.mark.parametrize(
    ("question", "seconds", "runs"), [({}, 1, 5), ({}, 60, 3), ({}, 200, 2), ({"repeat": 6}, 1, 6)]
)
def test_the_number_of_confirming_runs(question, seconds, runs):
    search = simulate(2, lambda place, _: ok(shape=[place], seconds=seconds), **question)
    assert [len(ran) for ran in search.evidence.setups.values()] == [runs, runs]


def test_a_stray_failure_does_not_hide_a_change_of_shape():
    for seed in range(8):
        dice = random.Random(seed)
        search = simulate(
            9, lambda place, _, d=dice: raised() if d.random() < 0.1 else ok(shape=[place >= 4])
        )
        assert changes(search) == [(3, 4)]


def test_a_shape_that_depends_on_chance_is_rarely_blamed():
    def search(dice):
        return simulate(2, lambda *_: ok(shape=[dice.randrange(2) + dice.randrange(2)]))

    assert sum(bool(changes(search(random.Random(seed)))) for seed in range(12)) == 0


@pytest.mark.parametrize(
    "result", [lambda number: ok(f"sum {number}"), lambda number: ok("", [1], values=[number])]
)
def test_a_workload_that_became_nondeterministic_is_a_change(result):
    dice = random.Random(0)
    search = simulate(8, lambda place, _: result(dice.random() if place >= 3 else 0.5))
    assert changes(search) == [(2, 3)]
    assert "varies from run to run in 1.3.0" in change_text(search.findings().changes[0])
