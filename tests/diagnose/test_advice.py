"""Workarounds, announcements, pins and the newest release."""

import pytest

from support import torch, wheel
from torchbisect.compare.comparator import Comparator
from torchbisect.diagnose.advice import look_for_way_round
from torchbisect.model.result import Explanation, Line, Workaround

OLD = """
import warnings

def load(data, safe=None):
    if safe is None:
        warnings.warn("`safe` will become True", FutureWarning, stacklevel=2)
        safe = False
    return data

def trim(data, *, width=2):
    return data[:width]

def gone():
    warnings.warn("`gone` will go", DeprecationWarning)

def strict(check=False):
    return 1
"""
NEW = '''
def load(data, safe=None):
    if safe is None:
        safe = True
    if safe:
        raise ValueError("Not loaded.\\nWith `safe` set to `False` it can run any code.\\nSorry.")
    return data

def trim(data, *, width=3):
    """Trims.

    .. warning::
        A small ``width`` loses
        data.

    More.
    """
    return data[:width]

def strict(check=True):
    assert not check
    return 2
'''
FIT = """
def _step(): pass

def fit(rate=None):
    rate = rate or {}
    for _ in range(200_001):
        _step()
    return rate
"""


@pytest.fixture(scope="module", autouse=True)
def loader(publish):
    publish("loader", OLD + FIT.format(1), NEW + FIT.format(2))


def advice(sides, line, file=""):
    """The warning and the workaround for a change whose cause is on that line."""
    strict = Comparator(kinds=("exception", "output"))
    return look_for_way_round(*sides, Explanation(file=file, line=line), strict)


def test_a_default_that_is_settled_inside_the_call(torchbisect, index):
    index.add(torch("1.1.0", OLD), torch("1.2.0", NEW))
    calls = "print(torch.load(1))\nprint(torch.load(\n2))"
    script = torchbisect.write(f"import torch\n{calls}\nprint(torch.__version__)")
    ran = torchbisect(script, "--from", "1.1", "--repeat", "1", "--markdown", "-")
    assert ran.result["changes"][0]["advice"]["workaround"]["argument"] == "safe=False"
    for shown in (ran.stdout, ran.stderr):
        assert "Pass `safe=False` to `torch.load` on lines 2 and 3." in shown
        assert "With `safe` set to `False` it can run any code.\n" in shown
        assert "It was announced: 1.1.0 warns on line 2." in shown
        assert "pin `torch<1.2`" in shown and "1.2.0 is the newest release" in shown


def test_a_default_in_the_signature_in_a_test(explain):
    source = "# A test.\nimport loader\ndef test_it():\n    assert loader.trim('abcd') == 'ab'\n"
    sides = explain.command_sides("pytest test_a.py", {"test_a.py": source}, "loader")
    places = [Line(file="test_a.py", number=4)]
    caution = "A small `width` loses data."
    expected = Workaround(argument="width=2", call="loader.trim", places=places, caution=caution)
    assert advice(sides, 4, "test_a.py") == (None, expected)


def test_a_default_is_found_with_other_calls_among_the_arguments(explain):
    sides = explain.sides("print(loader.load(loader.trim('a')))", "loader")
    warned, workaround = advice(sides, 2)
    assert (workaround.argument, workaround.call) == ("safe=False", "loader.load")
    assert warned.text == "FutureWarning: `safe` will become True"


def test_a_default_is_found_in_a_call_that_is_too_long_to_follow(explain):
    assert advice(explain.sides("print(loader.fit())", "loader"), 2)[1].argument == "rate=1"


def test_an_argument_that_only_silences_the_error_is_no_workaround(explain):
    assert advice(explain.sides("print(loader.strict())", "loader"), 2) == (None, None)


def test_only_a_warning_on_that_line_announces_it(explain):
    warned, _ = advice(explain.sides("loader.gone()", "loader"), 2)
    assert warned.text == "DeprecationWarning: `gone` will go"
    sides = explain.sides("getattr(loader, 'gone', int)()\nprint(loader.strict())", "loader")
    assert advice(sides, 3) == (None, None)


@pytest.mark.parametrize(("newest", "like"), [("1 / 0", "new"), ("1", "old"), ("{}[0]", "neither")])
def test_a_small_newest_release_is_run(torchbisect, index, newest, like):
    for version, value in {"1.0": "1", "2.0": "1 / 0", "3.0": newest}.items():
        index.add(wheel("tiny", version, {"tiny.py": f"def f():\n    return {value}\n"}))
    script = torchbisect.write("import tiny\ntiny.f()")
    ran = torchbisect(script, "--package", "tiny", "--from", "1", "--to", "2", "--repeat", "1")
    found = ran.result["changes"][0]["advice"]["newest"]
    assert (found["version"], found["like"]) == ("3.0", like), ran
    assert not ran.result["commands"]


def test_a_fix_gets_a_lower_bound_and_torch_is_not_downloaded_for_it(torchbisect, index):
    index.add(torch("1.1.0", NEW), torch("1.2.0", OLD), torch("1.3.0", OLD))
    script = torchbisect.write("import torch\ntorch.load(1)")
    ran = torchbisect(script, "--from", "1.1", "--to", "1.2", "--repeat", "1")
    found = ran.result["changes"][0]["advice"]
    assert "To have the fix, require `torch>=1.2.0`." in ran.stdout
    assert found["newest"] is found["workaround"] is None
    assert "See whether the newest release, 1.3.0" in ran.stdout
