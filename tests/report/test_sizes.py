from dataclasses import replace
from functools import cache

import pytest

from report.examples import CHANGED, DIFF, GROWS, NIGHTLY, filled, probe
from report.parsed import Parsed
from torchbisect.model.result import Repro
from torchbisect.report import to_html, to_markdown

FORMATS = pytest.mark.parametrize(("render", "limit"), [(to_html, 5e6), (to_markdown, 65_536)])


@cache
def huge(filler):
    """Its output alone is over both limits."""
    versions = [mark.version for mark in NIGHTLY.releases]
    output = f"FIRST\n{filler * (18_000 // len(filler))}\nLAST"
    lines = [f"x{n} = {'0' * 80}" for n in range(1, 3000)]
    suspect = replace(GROWS.explanation.suspects[0], diff=DIFF * 20)
    explanation = replace(GROWS.explanation, line=1500, suspects=[suspect] * 3)
    return replace(
        NIGHTLY,
        script=Repro(source="\n".join(lines)),
        probes=[probe(v, "ok", stdout=output, stderr=output) for v in versions],
        changes=[
            replace(GROWS, before=versions[n], after=versions[n + 1], explanation=explanation)
            for n in range(0, 140, 7)
        ],
    )


@FORMATS
@pytest.mark.parametrize("filler", ["a line of output\n", '"\x00`'])
def test_a_huge_result_fits_and_keeps_what_matters(render, limit, filler):
    result = huge(filler)
    text = render(result)
    assert len(text.encode()) <= limit
    kept = ["FIRST", "LAST", "characters cut", "lines cut", "x1500", "x2999"]
    kept += [f"{change.before} → {change.after}" for change in result.changes]
    assert [phrase for phrase in kept if phrase not in text] == []


@FORMATS
def test_long_strings_and_long_lists_fit(render, limit):
    result = filled(CHANGED, '"é' * 2100)
    result = replace(result, changes=result.changes * 6, notes=[result.summary] * 210)
    text = render(result)
    assert len(text.encode()) <= limit
    assert "Long lists were cut" in text


@FORMATS
@pytest.mark.parametrize(
    "source", ["x" * 5_000_000, "x" + "\n" * 100_000 + "y"], ids=["wide", "tall"]
)
def test_a_script_of_any_shape_fits(render, limit, source):
    text = render(replace(CHANGED, script=Repro(source=source)))
    assert len(text.encode()) <= limit
    assert " cut …]" in Parsed(text).text


def test_a_cut_script_keeps_its_line_numbers():
    source = "".join(f"x{n}\n" for n in range(1, 5000))
    change = replace(GROWS, explanation=replace(GROWS.explanation, line=2500))
    page = to_html(replace(CHANGED, script=Repro(source=source), changes=[change]))
    assert "lines cut" in page and ">x2500<" in page.partition('id="line-2500"')[2][:100]


@FORMATS
def test_an_ordinary_result_is_whole(render, limit):
    assert " cut" not in render(NIGHTLY)
