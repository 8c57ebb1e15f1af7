"""A prediction orders the runs, and can neither change the answer nor cost much."""

import math
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.simulation import SKIPPED, changes, ok, start

quick = settings(derandomize=True, deadline=None, max_examples=80, database=None)


def predicted(count, run, suspects):
    """The search, and the releases that it would install, guesses included."""
    search, installed = start(count, can_hold=None), set()
    while wanted := search.next():
        if stretch := wanted.unpredicted:
            search.predictions[stretch] = {f"1.{at}.0": chance for at, chance in suspects.items()}
            continue
        setup = max(wanted.choices, key=wanted.choices.get)
        guesses = wanted.later if len(search.evidence.setups) >= 2 else ()
        installed |= {one.version for one in (setup, *guesses)}
        search.evidence.record(setup, run(int(setup.version.split(".")[1])))
    return search, installed


@st.composite
def histories(draw):
    count = draw(st.integers(3, 40))
    places = st.integers(1, count - 1)
    return count, draw(places), draw(st.dictionaries(places, st.floats(0.01, 1), max_size=8))


@quick
@given(histories())
def test_any_prediction_costs_at_most_two_more_than_halving(history):
    count, first, suspects = history
    search, installed = predicted(count, lambda place: ok(shape=[place >= first]), suspects)
    assert changes(search) == [(first - 1, first)]
    assert len(installed) <= 2 + math.ceil(math.log2(count - 1)) + 2


@pytest.mark.parametrize("count", [6, 18, 33])
def test_a_right_prediction_installs_only_the_ends_and_both_sides(count):
    for first in range(1, count):
        _, installed = predicted(count, lambda at, first=first: ok(shape=[at >= first]), {first: 1})
        assert installed == {f"1.{place}.0" for place in (0, first - 1, first, count - 1)}


@quick
@given(histories(), st.sets(st.integers(1, 38), max_size=6), st.integers(1, 39))
def test_skips_and_a_second_change_are_found_whatever_is_predicted(history, skipped, second):
    count, first, suspects = history

    def behaviour(place):
        return (place >= first) + (place >= second)

    usable = [place for place in range(count) if place not in skipped - {count - 1}]
    search, _ = predicted(
        count, lambda at: ok(shape=[behaviour(at)]) if at in usable else SKIPPED, suspects
    )
    pairs = pairwise(usable)
    assert changes(search) == [(a, b) for a, b in pairs if behaviour(a) != behaviour(b)]
