from dataclasses import replace

from report.examples import BATCH, CHANGED, GROWS, HOSTILE, SEVERAL, filled
from report.parsed import Parsed
from torchbisect.report import Entry, to_overview
from torchbisect.result import Explanation


def in_order(text, *phrases):
    positions = [text.index(phrase) for phrase in phrases]
    return positions == sorted(positions)


def test_entries_are_sorted_by_verdict_and_release():
    text = Parsed(to_overview(BATCH)).text
    assert "13 repros: 8 changed, 1 with no change, 4 inconclusive or unusable" in text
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


def test_names_stay_text_and_links_stay_relative():
    result = filled(CHANGED, HOSTILE)
    page = Parsed(to_overview([Entry(HOSTILE, result, HOSTILE, "javascript:a #1", "//a.test/b")]))
    assert not {"script", "img"} & set(page.tags)
    assert page.values("href") == ["javascript%3Aa%20%231", "a.test/b"]


def test_an_empty_batch():
    assert "0 repros" in to_overview([])
