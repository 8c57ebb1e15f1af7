import pytest

from support import torch, wheel
from support.wheels import pytest_wheel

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


@pytest.fixture
def advice(torchbisect, index):
    index.add(torch("1.1.0", OLD), torch("1.2.0", NEW))

    def run(source, name="repro.py", *, reference=""):
        torchbisect.write(source, name)
        ran = torchbisect(
            "run", reference or name, "--from", "1.1", "--repeat", "2", "--markdown", "-"
        )
        assert ran.edges == [("1.1.0", "1.2.0")], ran
        return ran.result["changes"][0]["advice"], ran

    return run


def test_a_default_that_is_settled_inside_the_call(advice):
    found, ran = advice("import torch\nprint(torch.load(1))\nprint(torch.load(\n2))\n")
    assert found["workaround"]["argument"] == "safe=False"
    for shown in (ran.stdout, ran.stderr):
        assert "Pass `safe=False` to `torch.load` on lines 2 and 3." in shown
        assert "With `safe` set to `False` it can run any code.\n" in shown
        assert "It was announced: 1.1.0 warns on line 2." in shown
        assert "pin `torch<1.2`" in shown and "1.2.0 is the newest release" in shown


def test_a_default_in_the_signature_in_a_test(advice, index):
    index.add(pytest_wheel())
    source = "# A test.\nimport torch\ndef test_it():\n    assert torch.trim('abcd') == 'ab'\n"
    found, _ = advice(source, "test_a.py", reference="test_a.py::test_it")
    assert found["workaround"] == {
        "argument": "width=2",
        "call": "trim",
        "places": [{"file": "test_a.py", "number": 4}],
        "caution": "A small `width` loses data.",
    }
    assert found["warned"] is None


def test_an_argument_that_only_silences_the_error_is_no_workaround(advice):
    found, _ = advice("import torch\nprint(torch.strict())\n")
    assert found["workaround"] is None


def test_only_a_warning_on_that_line_announces_it(advice):
    found, _ = advice("import torch\ntorch.gone()\n")
    assert found["warned"]["text"] == "DeprecationWarning: `gone` will go"
    found, _ = advice("import torch\ngetattr(torch, 'gone', int)()\nprint(torch.strict())\n")
    assert found["warned"] is None


@pytest.mark.parametrize(("newest", "like"), [("1 / 0", "new"), ("1", "old"), ("{}[0]", "neither")])
def test_a_small_newest_release_is_run(torchbisect, index, newest, like):
    for version, value in {"1.0": "1", "2.0": "1 / 0", "3.0": newest}.items():
        index.add(wheel("tiny", version, {"tiny.py": f"def f():\n    return {value}\n"}))
    script = torchbisect.write("import tiny\ntiny.f()")
    ran = torchbisect(script, "--package", "tiny", "--from", "1", "--to", "2", "--repeat", "2")
    found = ran.result["changes"][0]["advice"]["newest"]
    assert (found["version"], found["like"]) == ("3.0", like), ran
    assert not ran.result["commands"]


def test_a_fix_gets_a_lower_bound_and_torch_is_not_downloaded_for_it(torchbisect, index):
    index.add(torch("1.1.0", NEW), torch("1.2.0", OLD), torch("1.3.0", OLD))
    script = torchbisect.write("import torch\ntorch.load(1)")
    ran = torchbisect(script, "--from", "1.1", "--to", "1.2", "--repeat", "2")
    found = ran.result["changes"][0]["advice"]
    assert "To have the fix, require `torch>=1.2.0`." in ran.stdout
    assert found["newest"] is found["workaround"] is None
    assert "See whether the newest release, 1.3.0" in ran.stdout
