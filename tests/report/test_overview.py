from dataclasses import replace

import pytest

from report.examples import BATCH, CHANGED, GROWS, HOSTILE, SEVERAL, filled
from report.parsed import Parsed
from torchbisect.model.result import Commit, Explanation, Suspect
from torchbisect.report import Entry, to_overview


def in_order(text, *phrases):
    positions = [text.index(phrase) for phrase in phrases]
    return positions == sorted(positions)


def test_entries_are_sorted_by_verdict_and_release():
    text = Parsed(to_overview(BATCH)).text
    assert "14 repros: 9 changed, 1 with no change, 4 inconclusive or unusable" in text
    assert in_order(text, "1.4.0 → 1.5.0", "1.13.1 → 2.0.0", "2.8.0 → 2.9.0", "No change")
    assert in_order(text, "unchanged.py", "Inconclusive or", "prose.txt", "no Python in it")
    assert text.count("several.py") == len(SEVERAL.changes)


def test_duplicates_stand_together():
    def entry(name, explanation):
        result = replace(CHANGED, changes=[replace(GROWS, explanation=explanation)])
        return Entry(name, result, "", "", "")

    entries = [
        entry("a.py", GROWS.explanation),
        entry("b.py", Explanation(operation="max_pool2d")),
        entry("c.py", Explanation()),
        entry("d.py", GROWS.explanation),
    ]
    text = Parsed(to_overview(entries)).text
    assert in_order(text, "_conv_forward", "2 alike", "a.py", "d.py", "max_pool2d", "b.py", "c.py")


def test_one_commit_or_one_proved_cause_makes_one_group():
    def entry(name, functions, sha=""):
        suspects = [Suspect(file="serialization.py", function=one) for one in functions]
        commit = Commit(sha=sha * 40, title=f"Commit {sha}", author="A", evidence="proved")
        explanation = Explanation(proved=True, suspects=suspects)
        change = replace(GROWS, explanation=explanation, commits=[commit] if sha else [])
        return Entry(name, replace(CHANGED, changes=[change]))

    entries = [
        entry("first.py", ["load", "_default"], "a"),
        entry("another.py", ["load"], "b"),
        entry("by_commit.py", ["_legacy_load"], "a"),
        entry("by_cause.py", ["_default"]),
    ]
    text = Parsed(to_overview(entries)).text
    assert in_order(text, "Commit a", "3 alike", "by_commit", "by_cause", "Commit b", "another")


def test_changes_with_no_cause_are_not_called_alike():
    result = replace(CHANGED, changes=[replace(GROWS, explanation=Explanation())])
    text = Parsed(to_overview([Entry("a.py", result), Entry("b.py", result)])).text
    assert in_order(text, "2 repros: 2 changed", "No cause found", "a.py", "b.py")
    assert "alike" not in text
    assert "0 with no change" not in text


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["in/box/aa.py", "in/box/ab.py"], ["aa.py", "ab.py"]),
        (["in/one/a.py", "in/other/a.py"], ["one/a.py", "other/a.py"]),
        (["https://a.test/1", "https://a.test/2"], ["https://a.test/1", "https://a.test/2"]),
    ],
)
def test_a_folder_that_all_share_is_left_out(names, shown):
    page = to_overview([Entry(name, CHANGED) for name in names])
    assert all(f"<td>{name}</td>" in page for name in shown)


def test_names_stay_text_and_links_stay_relative():
    result = filled(CHANGED, HOSTILE)
    page = Parsed(to_overview([Entry(HOSTILE, result, HOSTILE, "javascript:a #1", "//a.test/b")]))
    assert not {"script", "img"} & set(page.tags)
    assert page.values("href") == ["javascript%3Aa%20%231", "a.test/b"]


def test_an_empty_batch():
    assert "0 repros" in to_overview([])
