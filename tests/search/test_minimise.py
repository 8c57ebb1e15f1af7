import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchbisect.search.minimise import Minimiser

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def finish(items, shows):
    search, tried = Minimiser(items), []
    while (chosen := search.select()) is not None:
        assert chosen not in tried
        tried.append(chosen)
        search.record(chosen, shows(chosen))
    return search, tried


def test_one_culprit_among_200_takes_few_tries_and_fewest_when_it_is_suspected():
    counts = []
    for culprit in range(200):
        search, tried = finish(range(200), lambda chosen, c=culprit: c in chosen)
        assert search.best == {culprit}
        counts.append(len(tried))
    assert max(counts) <= 13
    assert counts[0] <= 4


@seeded
@given(st.sets(st.integers(0, 59), min_size=1, max_size=4))
def test_finds_items_that_act_together(culprits):
    search, _ = finish(range(60), lambda chosen: culprits <= chosen)
    assert search.best == search.blamed(search.best) == culprits


@seeded
@given(st.lists(st.integers(0, 59), min_size=6, max_size=6, unique=True))
def test_items_that_can_only_be_tested_together_are_not_kept_for_that(items):
    culprit, pair, trio = items[0], {*items[1:3]}, {*items[3:]}

    def shows(chosen):
        if any(tied & chosen and not tied <= chosen for tied in (pair, trio)):
            return None
        return culprit in chosen

    assert finish(range(60), shows)[0].best == {culprit}


def test_an_item_that_the_culprit_needs_is_kept_and_not_blamed():
    def shows(chosen):
        if 3 not in chosen:
            return False
        return True if 7 in chosen else None

    search, _ = finish(range(20), shows)
    assert (search.best, search.blamed(search.best)) == ({3, 7}, {3})


@seeded
@given(st.integers(1, 9), st.integers())
def test_whatever_the_results_the_answer_shows_it_and_no_item_is_spare(count, seed):
    def shows(chosen):
        if len(chosen) in (0, count):
            return bool(chosen)
        return random.Random(f"{seed} {sorted(chosen)}").choice([True, False, None])

    search, _ = finish(range(count), shows)
    assert shows(search.best)
    assert not any(shows(search.best - {item}) for item in search.best)


@pytest.mark.parametrize("budget", range(8))
def test_the_best_so_far_always_shows_it(budget):
    search = Minimiser("abcdefghijklmnop")
    for _ in range(budget):
        chosen = search.select()
        search.record(chosen, {"c", "k"} <= chosen)
    assert {"c", "k"} <= search.best
    assert budget < 4 or len(search.best) < 16


def test_results_that_are_known_beforehand_are_not_asked_for():
    _, tried = finish(range(50), lambda chosen: 31 in chosen)
    again = Minimiser(range(50))
    for chosen in reversed(tried):
        again.record(chosen, 31 in chosen)
    assert again.select() is None
    assert again.best == {31}
