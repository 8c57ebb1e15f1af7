from dataclasses import replace

import pytest

from report import examples
from report.examples import ALL, CHANGED, GROWS, HOSTILE, filled
from report.parsed import Parsed
from torchbisect.model.result import Link
from torchbisect.report import to_html


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("changed", ["Conv2d._conv_forward", "out (last tensor assigned)", "Added import torch."]),
        ("several", ["2.1.1 → 2.1.2", "native code", "Segmentation fault", "import torch failed"]),
        ("range", ["1.5.0 and 1.5.1 could not be run", "Tracing ran out of time", "does not hold"]),
        ("unchanged", ["torch 1.13.1", "were not run", "torchbisect repro.py --all"]),
        ("inconclusive", ["2 of 5 runs failed"]),
        ("interrupted", ["Interrupted."]),
        ("nightly", ["150 releases", "inductor: AssertionError"]),
        ("devices", ["1.13.1 → 2.0.0 on mps"]),
        ("time", ["120 ms (116 ms to 131 ms, 5 samples)"]),
        ("memory", ["Memory by release", "2 GB"]),
        ("empty", ["inconclusive"]),
    ],
)
def test_each_kind_of_result_says_what_matters(name, expected):
    text = Parsed(to_html(ALL[name])).text
    assert [phrase for phrase in expected if phrase not in text] == []


def test_the_strip_has_a_cell_for_each_release_on_each_device():
    page = Parsed(to_html(examples.DEVICES))
    assert page.values("data-device") == ["cpu", "mps"] * 19
    assert "1.13.0 on mps, inferred: RuntimeError: stride should not be zero" in page.values(
        "title"
    )
    assert page.values("class").count("chip run b2 after") == 1


@pytest.mark.parametrize(("name", "line"), [("changed", "line-6"), ("inconclusive", "line-5")])
def test_the_line_of_the_cause_or_the_error_is_marked(name, line):
    marked = [a["id"] for _, a in Parsed(to_html(ALL[name])).elements if a.get("class") == "marked"]
    assert marked == [line]


def test_a_diff_has_the_files_own_line_numbers():
    numbers = Parsed(to_html(CHANGED)).values("data-n")
    assert numbers[2:14] == ["334", "", "335", "", "336", "", "", "343", "", "344", "337", "345"]


def test_differences_come_first_among_the_environments():
    text = Parsed(to_html(CHANGED)).text.partition("Environments")[2]
    assert text.index("7f73f1d591") < text.index("Python") < text.index("future")


def test_the_table_quotes_what_the_change_quotes():
    change = replace(GROWS, outcomes=["prints 6.0", "prints 8.5"])
    assert "Resultprints 6.0prints 8.5" in Parsed(to_html(replace(CHANGED, changes=[change]))).text


def test_the_chart_has_a_mark_for_each_sample_and_each_median():
    lines = Parsed(to_html(examples.TIME)).values("points")
    places = [float(line.partition(",")[0]) for line in lines]
    assert len(places) == 20 + 4
    assert places[5] / places[-1] == pytest.approx(0.84 / 0.12, rel=0.01)


def test_only_web_addresses_become_links():
    urls = ["javascript:alert(1)", "file:///etc", "//a.test", " https://a.test", "https://b.test/"]
    change = replace(GROWS, links=[Link(text="x", url=url) for url in urls])
    hrefs = Parsed(to_html(replace(CHANGED, changes=[change]))).values("href")
    assert set(hrefs) & set(urls) == {"https://b.test/"}


@pytest.mark.parametrize("name", ALL)
def test_markup_in_any_string_stays_text(name):
    html = to_html(filled(ALL[name], HOSTILE))
    page = Parsed(html)
    assert not {"script", "img"} & set(page.tags)
    assert html.count("<details") == html.count("</details>")
    assert "<script>alert(1)</script>" in page.text
    assert not set("\x00\x1b\x07\u202e") & set(html)
