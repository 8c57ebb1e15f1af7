import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from report.examples import ALL, CHANGED, HOSTILE, RANGE, SCRIPT, UNCHANGED, filled
from report.parsed import Parsed
from torchbisect.report import to_markdown


def rendered(result):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return Parsed(parser.render(to_markdown(result)))


def test_the_answer_the_cause_and_the_script_are_there():
    text = to_markdown(CHANGED)
    assert text.startswith(f"### {CHANGED.summary}\n")
    assert "| Result | `shape [1, 10, 26, 26]` | `shape [1, 10, 30, 30]` |" in text
    assert text.index("**Cause.**") < text.index("```diff") < text.index("<details>")
    assert f"```python\n{SCRIPT}```" in text
    assert "- Added `import torch`." in text
    assert "(https://example.test/v1.4.0...v1.5.0)" in text


def test_a_range_says_so():
    assert "a range, because 1.5.0 and 1.5.1 could not be run" in to_markdown(RANGE)


def test_without_a_change_both_ends_are_shown():
    assert "| torch 1.5.0 | torch 1.13.1 |" in to_markdown(UNCHANGED)


@pytest.mark.parametrize("name", ALL)
def test_markup_in_any_string_stays_text(name):
    page = rendered(filled(ALL[name], HOSTILE))
    assert not {"script", "img", "a", "h1", "h2", "em"} & set(page.tags)
    assert "<script>alert(1)</script>" in page.text
    assert not re.search(r"[@#<`|\x00\x1b\u202e]|GH-7|://", page.outside_code)


PIECES = [*"`*_[]()<>!#@|\\-+=:&~ \n\ta1.", "```", "](", "[ ]", "1. ", "</details>", "`a b`"]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join))
def test_no_text_changes_the_structure(text):
    def page(text):
        probes = [replace(p, summary=f"x{text}", stdout=f"{text}x") for p in UNCHANGED.probes]
        return rendered(replace(UNCHANGED, summary=f"x {text}", notes=[text], probes=probes))

    odd, plain = page(text), page("plain")
    assert [t for t in odd.tags if t != "code"] == [t for t in plain.tags if t != "code"]
    assert not set("@#") & set(odd.outside_code)
