"""The versions that a report names are run, and lead to the change that it is about."""

import pytest

from support.simulation import SKIPPED, changes, doubt, ok, raised, simulate
from torchbisect.search.reproducing import Reported

RUNS = {
    "a": ok("a\n"),
    "b": ok("b\n"),
    "c": ok("c\n"),
    "E": raised("bad", "ValueError"),
    "e": raised("worse", "ValueError"),
    "?": SKIPPED,
    "K": raised("k", "KeyError"),
    "-": raised("module 'torch' has no attribute 'f'", "AttributeError"),
}


def search(history, named, errors=(), **reported):
    return simulate(
        len(history),
        lambda place, _: RUNS[history[place]],
        named=tuple(f"1.{place}.0" for place in named),
        hinted=True,
        backwards=True,
        reported=Reported(frozenset(errors), **reported),
    )


@pytest.mark.parametrize(
    ("history", "named", "errors", "after"),
    [
        ("aaabbbEEE", [2, 3], [], 3),  # and not the later change
        ("aaabbbEEE", [2, 3, 8], [], 3),
        ("aaabbbEEE", [2, 3, 8], ["ValueError"], 6),
        ("aaabbbEEE", [5], [], 3),
        ("aaEEEEeeea", [8], ["ValueError"], 2),  # past the rewording
        ("-----abbbbbbbbbb", [14], [], 6),  # past releases that are too old
        ("--aaaEEEE", [3], [], 5),  # only a release that works is named
        ("bbaaaEEEE", [3], ["ValueError"], 5),
        ("--aabbbbb", [0, 6], [], 4),  # one number is no version
        ("aaEEaaaaa", [3, 7], ["ValueError"], 4),
        ("EEEEaaaaa", [2], ["ValueError"], 4),  # it was never right before
        ("aabEEaaaaa", [1], ["ValueError"], 3),  # it was soon fixed
        ("KKaaEEEEEEEE", [11], ["ValueError"], 4),
    ],
)
def test_the_change_that_the_report_is_about(history, named, errors, after):
    assert changes(search(history, named, errors)) == [(after - 1, after)]


@pytest.mark.parametrize(
    ("history", "named", "errors"), [("aabbaa", [1, 3, 4], []), ("aaaabb", [4], ["KeyError"])]
)
def test_the_title_says_which_change(history, named, errors):
    assert changes(search(history, named, errors, in_title=("1.4.0",))) == [(3, 4)]


@pytest.mark.parametrize(("text", "after"), [("b, c", 4), ("a, b", 2), ("b", 2), ("", 2)])
def test_the_results_in_the_text_say_on_which_side_the_change_is(text, after):
    assert changes(search("aabbcc", [2], [], text=text)) == [(after - 1, after)]


@pytest.mark.parametrize("result", ["x = 3 days", "x = '3 days'", "lib.f(a=1) on line 2 = 3 days"])
def test_the_text_need_only_have_the_value(result):
    assert Reported(text="It gives 3 days.").quotes(result)


def test_an_error_is_known_by_its_message_too():
    messages = frozenset([("ValueError", "worse")])
    assert changes(search("aEaaee", [0, 1, 3, 5], ["ValueError"], messages=messages)) == [(3, 4)]


@pytest.mark.parametrize("errors", [[], ["ValueError"]])
def test_an_error_that_ended_before_several_named_releases_is_not_the_reports(errors):
    assert not changes(search("EEaaaa", [4, 5], errors))


def test_a_later_failure_is_not_that_of_a_report_on_two_releases():
    assert not changes(search("aaaaEEE", [1, 2]))


def test_nothing_beyond_two_named_releases_that_differ_is_run():
    ran = {setup.version for setup in search("aaabbbEEE", [2, 3]).evidence.setups}
    assert ran == {"1.2.0", "1.3.0"}


@pytest.mark.parametrize("history", ["aabbbb", "KKKKKK"])
def test_an_error_that_shows_nowhere(history):
    found = search(history, [4], ["ValueError"]).findings()
    assert not found.changes
    text = doubt(found)
    assert text.startswith("could not reproduce the report's ValueError")
    assert text.endswith("1.4.0 and 1.5.0")


def test_a_named_release_that_cannot_be_tested_is_no_agreement():
    found = search("aa?aaa", [1, 2]).findings()
    assert "but 1.2.0 can't be tested" in doubt(found)
