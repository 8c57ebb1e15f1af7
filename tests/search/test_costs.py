import random

import pytest

from support.simulation import changes, doubt, ok, raised, simulate
from torchbisect.report.behaviour import change_text


def measured(cost, seed=0, metric="time", count=10):
    """On a busy machine: a run takes up to twice as long, and one in ten far longer."""
    dice = random.Random(seed)

    def run(place, _):
        if cost(place) is None:
            return raised()
        return ok(cost=cost(place) * dice.uniform(1, 2) * (5 if dice.random() < 0.1 else 1))

    return simulate(count, run, metric=metric)


def test_noise_is_no_change():
    for seed in range(100):
        found = measured(lambda _: 1, seed).findings()
        assert (found.changes, found.doubts) == ([], [])


@pytest.mark.parametrize(("old", "new", "word"), [(1, 20, "slower"), (20, 1, "faster")])
def test_a_jump_is_found(old, new, word):
    for seed in range(10):
        search = measured(lambda place: new if place >= 7 else old, seed)
        assert changes(search) == [(6, 7)]
        assert word in change_text(search.findings().changes[0])


@pytest.mark.parametrize(("metric", "amount"), [("time", 1e-3), ("memory", 1e5)])
def test_a_large_factor_of_a_small_amount_is_no_change(metric, amount):
    assert changes(measured(lambda place: amount * (1 + place), metric=metric)) == []


def test_a_release_that_fails_is_stepped_around():
    search = measured(lambda place: None if place in (0, 4) else 1 if place < 4 else 30)
    assert changes(search) == [(3, 5)]


def test_a_gradual_rise_blames_no_release():
    found = simulate(10, lambda place, _: ok(cost=1.2**place), metric="time").findings()
    assert not found.changes
    assert "gradually" in doubt(found)


def test_the_two_sides_take_turns():
    search = simulate(2, lambda place, _: ok(cost=1 + place), metric="time")
    order = "".join(setup.version[2] for setup, _ in search.evidence.log if setup.against)
    assert order == "01100110011001"
