import time
from dataclasses import replace
from functools import cache

import pytest

from report.examples import CHANGED, DIFF, GROWS, NIGHTLY, filled, probe
from report.parsed import Parsed
from torchbisect.model.result import Repro
from torchbisect.report import redact, to_html, to_markdown

FORMATS = pytest.mark.parametrize(("render", "limit"), [(to_html, 5e6), (to_markdown, 65_536)])


@cache
def huge(filler):
    versions = [mark.version for mark in NIGHTLY.releases]
    output = f"FIRST\n{filler * (20_000 // len(filler))}\nLAST"
    lines = [f"x{n} = torch.zeros({n}) + 1" for n in range(1, 170_000)]
    suspect = replace(GROWS.explanation.suspects[0], diff=DIFF * 100)
    explanation = replace(GROWS.explanation, line=85_000, suspects=[suspect] * 3)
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
    start = time.process_time()
    text = render(redact(result))
    assert time.process_time() - start < 10
    assert len(text.encode()) <= limit
    kept = ["FIRST", "LAST", "characters cut", "lines cut", "x85000", "x169999"]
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
    "source", ["x" * 5_000_000, "x" + "\n" * 500_000 + "y"], ids=["wide", "tall"]
)
def test_a_script_of_any_shape_fits(render, limit, source):
    text = render(replace(CHANGED, script=Repro(source=source)))
    assert len(text.encode()) <= limit
    assert " cut …]" in Parsed(text).text


@FORMATS
def test_an_ordinary_result_is_whole(render, limit):
    assert " cut" not in render(NIGHTLY)
