import math
import random
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from support.simulation import SKIPPED, changes, ok, raised, simulate, start
from torchbisect.model.messages import Omission

quick = settings(derandomize=True, deadline=None, max_examples=20, database=None)
skips = st.sets(st.integers(0, 29), max_size=12)


def history(behaviours, skipped):
    def run(place, _):
        behaviour = behaviours[place]
        return SKIPPED if place in skipped else ok(shape=[behaviour]) if behaviour else raised()

    return run


def brute_force(behaviours, skipped):
    usable = [place for place in range(len(behaviours)) if place not in skipped]
    return [(a, b) for a, b in pairwise(usable) if behaviours[a] != behaviours[b]]


@quick
@given(st.lists(st.integers(1, 5), min_size=2, max_size=30), skips, st.integers())
def test_every_change_is_found_when_no_behaviour_returns(draws, skipped, seed):
    behaviours = sorted(draws)
    choose = random.Random(seed).choice
    search = simulate(len(draws), history(behaviours, skipped), choose=choose)
    assert changes(search) == brute_force(behaviours, skipped)
    for change, (before, after) in zip(search.findings().changes, changes(search), strict=True):
        assert change.untested == [f"1.{place}.0" for place in range(before + 1, after)]


@quick
@given(st.lists(st.integers(0, 3), min_size=2, max_size=30), skips, st.booleans())
def test_no_change_is_invented(behaviours, skipped, backwards):
    search = simulate(len(behaviours), history(behaviours, skipped), backwards=backwards)
    assert set(changes(search)) <= set(brute_force(behaviours, skipped))
    usable = [b for place, b in enumerate(behaviours) if place not in skipped]
    if usable and usable[0] != usable[-1]:
        assert changes(search)


@quick
@given(st.lists(st.integers(0, 3), min_size=2, max_size=16), skips)
def test_running_everything_is_brute_force(behaviours, skipped):
    search = simulate(len(behaviours), history(behaviours, skipped), everything=True)
    assert changes(search) == brute_force(behaviours, skipped)


@quick
@given(st.integers(2, 60), st.data())
def test_one_change_takes_a_logarithm_of_releases(count, data):
    first = data.draw(st.integers(1, count - 1))
    search = simulate(count, lambda place, _: ok(shape=[place >= first]))
    assert len(search.findings().tested) <= 2 + math.ceil(math.log2(count - 1))


@quick
@given(st.integers(2, 60), st.data())
def test_a_backward_search_goes_about_twice_as_far_as_it_must(count, data):
    first = data.draw(st.integers(1, count - 1))
    search = simulate(count, lambda place, _: ok(shape=[place >= first]), backwards=True)
    assert changes(search) == [(first - 1, first)]
    assert len(search.findings().versions) <= 2 * (count - first) + 1


@quick
@given(st.lists(st.integers(0, 3), min_size=2, max_size=12), skips, st.booleans())
def test_a_search_that_is_stopped_names_only_gaps_with_a_change(behaviours, skipped, backwards):
    whole = simulate(len(behaviours), history(behaviours, skipped), backwards=backwards)
    stopped = start(len(behaviours), backwards=backwards)
    for setup, run in whole.evidence.log:
        for before, after in changes(stopped):
            assert behaviours[before] != behaviours[after]
        assert setup in stopped.next().choices  # looking has not changed its course
        stopped.evidence.record(setup, run)


def test_a_confirmation_tells_of_the_gaps_behind_it():
    search = start(9)
    ahead = {}
    while wanted := search.next():
        setup = max(wanted.choices, key=wanted.choices.get)
        place = int(setup.version.split(".")[1])
        if wanted.confirms:
            ahead[place] = [[one.version for one in gap] for gap in wanted.ahead]
        search.evidence.record(setup, ok(shape=[(place >= 2) + (place >= 7)]))
    later = [["1.5.0", "1.6.0", "1.7.0"]]
    assert ahead == {1: later, 2: later, 6: [], 7: []}


def test_a_backward_search_stops_where_the_device_is_missing():
    lacking = raised(omission=Omission("device", "cuda", 3))
    search = simulate(20, lambda *_: lacking, backwards=True)
    assert {setup.version for setup in search.evidence.setups} == {"1.18.0", "1.19.0"}
    assert search.findings().doubts
