"""A headline fits on a line, and quotes whole values."""

import pytest

from torchbisect.model.result import Change, Probe, Result
from torchbisect.report.headlines import changed

ROWS = "[0.0, 1.0, 0.0], " * 5


def headline(old, new, statuses=("ok", "ok"), kind="output"):
    summary = f"{old} → {new}"
    change = Change(before="1.0", after="1.1", kind=kind, summary=summary, outcomes=[old, new])
    probes = [
        Probe(version=version, python="3.11.0", status=status, cached=True)
        for version, status in zip(("1.0", "1.1"), statuses, strict=True)
    ]
    result = Result(package="lib", verdict="changed", changes=[change], probes=probes)
    return changed(result, several_devices=False)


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
    assert len(headline("raises " + "old " * 40, "raises " + "new " * 40, statuses)) <= 102
