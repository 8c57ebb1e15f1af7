from dataclasses import replace

import pytest

from support.simulation import doubt, evidence, ok, raised, simulate
from torchbisect.model.records import Setting


def controlled(behaviour, can_hold=lambda *_: True):
    """Python, numpy and six all move between the two releases."""

    def run(place, setup):
        parts = {"python": f"3.{8 + place}", "numpy": f"1.{place}", "six": f"2.{place}"}
        parts |= {"nvidia-cublas": str(place), "torch": setup.version, **dict(setup.held)}
        result, python = behaviour(place, parts), parts.pop("python")
        return replace(result, setting=Setting(python=f"{python}.1", packages=parts))

    return simulate(2, run, can_hold=can_hold).findings()


@pytest.mark.parametrize(
    ("factor", "old", "title"),
    [("python", "3.8", "Python"), ("numpy", "1.0", "numpy"), ("six", "2.0", "six")],
)
def test_the_real_cause_is_named(factor, old, title):
    found = controlled(lambda _, parts: ok() if parts[factor] == old else raised())
    assert not found.changes
    assert f"the cause is {title}, not torch" in doubt(found)


def test_the_evidence_says_what_was_and_was_not_held():
    found = controlled(lambda place, _: ok(shape=[place]), can_hold=lambda *_: False)
    assert evidence(found.changes[0])[1:] == [
        "The difference stays when 1.1.0 runs with the numpy 1.0 and six 2.0 of 1.0.0.",
        "Could not be held equal: Python 3.8 → 3.9 and the GPU libraries.",
    ]


def test_the_other_side_moves_when_a_mixture_breaks():
    def behaviour(place, parts):
        return raised() if place and parts["numpy"] == "1.0" else ok(shape=[place])

    (change,) = controlled(behaviour).changes
    assert "when 1.0.0 runs with the Python 3.9, numpy 1.1" in evidence(change)[1]
