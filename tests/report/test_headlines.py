"""A headline fits on a line, and quotes whole values."""

import pytest

from support.simulation import ok, simulate
from torchbisect.model.result import Change, Probe, Result
from torchbisect.report.behaviour import change_text, run_text
from torchbisect.report.headlines import concluded, of_releases, with_symptom

ROWS = "[0.0, 1.0, 0.0], " * 5


def headline(old, new, statuses=("ok", "ok"), kind="output"):
    summary = f"{old} → {new}"
    change = Change(before="1.0", after="1.1", kind=kind, summary=summary, outcomes=[old, new])
    probes = [
        Probe(version=version, python="3.11.0", status=status, cached=True)
        for version, status in zip(("1.0", "1.1"), statuses, strict=True)
    ]
    result = Result(package="lib", verdict="changed", changes=[change], probes=probes)
    return of_releases(result, [])


@pytest.mark.parametrize(
    ("sides", "expected"),
    [
        (("prints 1", "prints 2"), "Changed in lib 1.1: prints 1 → prints 2"),
        (
            (f"prints [{ROWS}[2.5, 0.0]]", f"prints [{ROWS}[3.5, 0.0]]"),
            "Changed in lib 1.1: prints 3.5 in place of 2.5",
        ),
        (
            ("prints , 1.0, 0.0], [0.0", "prints , 1.0, 0.5], [0.0"),
            "Changed in lib 1.1: prints 0.5 in place of 0.0",
        ),
        (
            (f"prints [{ROWS}22]", f"prints [{ROWS}np.int64(22)]"),
            "Changed in lib 1.1: prints np.int64(22) in place of 22",
        ),
        (("prints 1", "raises KeyError", ("ok", "raised")), "Broke in lib 1.1: raises KeyError"),
        (
            ("raises KeyError", "prints 1", ("raised", "ok")),
            "Fixed in lib 1.1: 1.0 raises KeyError",
        ),
    ],
)
def test_headlines(sides, expected):
    assert headline(*sides) == expected


@pytest.mark.parametrize("statuses", [("ok", "ok"), ("ok", "raised"), ("raised", "raised")])
def test_a_headline_is_short(statuses):
    assert len(headline("raises " + "old " * 40, "raises " + "new " * 40, statuses)) <= 100


@pytest.mark.parametrize(
    ("old", "new", "symptom"),
    [
        (
            "prints 1",
            "raises AttributeError: 'Tokenizer' object has no attribute 'pad_id'",
            "'Tokenizer' object has no attribute 'pad_id'",
        ),
        (
            "prints 1",
            "raises TypeError: the constructor of the base class got an unexpected keyword 'axis'",
            "the constructor of the base class got … keyword 'axis'",
        ),
        (
            "warnings none",
            "warnings UserWarning: this layout is not supported",
            "warns UserWarning: this layout is not supported",
        ),
        (
            "prints <class 'shapes._native.plane.Square'>",
            "prints <class 'shapes._native.plane.Circle'>",
            "prints …Circle' in place of …Square'",
        ),
        (
            "gives {'section': {'inner': {'rows': [{'a': 1}]}}}",
            "gives {'section': {'inner': {'rows': [None, {'a': 1}]}}}",
            "gives …: [{'a': 1}]}}} → …: [None, {'a': 1}]}}}",
        ),
        (
            "raises KeyError: there is no column with the name x",
            "raises KeyError: there is no column with the name y",
            "raises …name x → …name y",
        ),
        (f"prints sqrt({'x, ' * 20}1)", "prints 0", f"prints sqrt({'x, ' * 12}… → 0"),
    ],
)
def test_a_cut_keeps_the_words_that_matter(old, new, symptom):
    change = Change(
        before="1", after="2", kind="output", summary=f"{old} → {new}", outcomes=[old, new]
    )
    start = "Changed in library 4.7.0, and back in 4.7.1"
    assert with_symptom(start, change) == f"{start}: {symptom}"


def test_a_value_that_nothing_printed_is_not_said_to_be_printed():
    runs = [ok("a banner", value=value) for value in ("1", "2")]
    (change,) = simulate(2, lambda place, _: runs[place]).findings().changes
    assert (run_text(runs[0]), change_text(change)) == ("gives 1", "gives 1 → 2")


def test_a_failing_test_gives_up_its_path_before_its_error():
    summary = "tests/test_train.py::test_accuracy passes → raises ValueError: Input X contains NaN."
    outcomes = ["passes 5 tests", "tests/test_train.py::test_accuracy raises ValueError"]
    change = Change(before="2", after="3", kind="exception", summary=summary, outcomes=outcomes)
    assert with_symptom("The cause is pandas 2.3.3 → 3.0.0", change).endswith(
        "3.0.0: test_accuracy passes → raises ValueError: Input X contains NaN."
    )


def test_what_passed_gives_way_to_the_error():
    outcomes = [f"prints {ROWS}", "raises ImportError: cannot import name 'soft_unicode'"]
    summary = " → ".join(outcomes)
    change = Change(before="2", after="3", kind="exception", summary=summary, outcomes=outcomes)
    assert with_symptom("The cause is lib 2 → 3", change).endswith(f"3: {outcomes[1]}")


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (
            f"Inconclusive: the script is flaky: it prints {ROWS}",
            "Inconclusive: the script is flaky.",
        ),
        (f"Inconclusive: it prints {ROWS}", f"Inconclusive: it prints {ROWS[:73]} …"),
    ],
)
def test_a_long_answer_is_cut_and_stands_whole_in_the_first_note(answer, expected):
    blank = Result(package="lib", verdict="inconclusive", changes=[], probes=[])
    result = concluded(blank, f"{answer}and so on", ["another note"])
    assert result.summary == expected
    assert result.notes == [f"{answer}and so on.", "Another note."]
