"""Reports whose change a plain run of their code would not show."""

import json

import pytest

from support.history import EDGE, ENDS, QUICK, history
from support.wheels import pytest_wheel

TWO_REPROS = """
This is refused, as it should be:
```python
import torch
def f():
    return int("x")
wrong = f()
print(wrong)
```
But this has changed:
```python
print({})
```
"""


@pytest.fixture(autouse=True)
def releases(index):
    index.add(*history())


def test_an_error_at_both_ends_does_not_hide_the_next_repro(torchbisect):
    ran = torchbisect(torchbisect.write(TWO_REPROS.format("torch.NEW"), "issue.md"), *ENDS, *QUICK)
    assert ran.edges == EDGE, ran
    assert "Went on without line 4" in ran.result["script"]["repairs"][-1]
    assert "issue.py: Went on without line 4" in ran.stderr


def test_the_error_stands_if_the_rest_has_no_change(torchbisect):
    ran = torchbisect(
        torchbisect.write(TWO_REPROS.format("torch.ones(1)"), "issue.md"), *ENDS, *QUICK
    )
    assert ran.code == 1 and ran.stdout.startswith("Not a regression"), ran


def test_a_script_of_ones_own_stops_at_its_error(torchbisect):
    ran = torchbisect(
        torchbisect.write("import torch\nassert False\nprint(torch.NEW)"), *ENDS, *QUICK
    )
    assert ran.code == 1 and ran.stdout.startswith("Not a regression"), ran


@pytest.mark.parametrize("word", ["def", "async def"])
def test_definitions_alone_are_inconclusive(torchbisect, word):
    source = f"import torch\n{word} widen(x):\n    return torch.pad(x)"
    ran = torchbisect(torchbisect.write(source), *ENDS, *QUICK)
    assert ran.code == 3 and "only defines widen" in ran.stdout, ran


@pytest.mark.parametrize(
    ("line", "way_out"),
    [
        ("os.environ['DATA_ROOT_OF_MINE']", "--env DATA_ROOT_OF_MINE=VALUE"),
        ("raise ValueError('environment variable RANK expected, but not set')", "--env RANK="),
        ("raise RuntimeError('no weights') from socket.gaierror(-2, 'unknown')", "download"),
    ],
)
def test_what_the_machine_lacks_is_not_a_verdict(torchbisect, line, way_out):
    ran = torchbisect(torchbisect.write(f"import os, socket, torch\n{line}"), *ENDS, *QUICK)
    assert ran.code == 3 and "on line 2" in ran.stdout and way_out in ran.stdout, ran


def test_a_script_that_measures_itself_is_judged_by_its_cost(torchbisect):
    source = """
        import torch, tracemalloc
        kept = b"x" * (200_000_000 * torch.NEW)
        del kept
        print("done")
    """
    ran = torchbisect(torchbisect.write(source), *ENDS, "--no-explain", "--repeat", "2")
    assert (ran.edges, ran.result["changes"][0]["kind"]) == (EDGE, "memory"), ran
    assert "measures itself" in ran.stdout


@pytest.mark.own_cache
def test_values_from_the_same_draws_are_followed_into_the_range(torchbisect):
    script = torchbisect.write("import random, torch\nprint(random.random() + torch.NEW / 1000)")
    ran = torchbisect(script, "--from", "1.0", "--no-explain", "--repeat", "2")
    assert ran.edges == EDGE, ran
    assert not any(probe["cached"] for probe in ran.result["probes"])


def test_progress_quotes_the_line_that_differs(torchbisect):
    script = torchbisect.write("import torch\nprint(torch.NEW)\nprint('done')")
    ran = torchbisect(script, "--from", "1.0", *QUICK)
    assert "torch 1.2.0: prints True" in ran.stderr and "torch 1.1.0: prints False" in ran.stderr


@pytest.mark.parametrize(
    "use", ["from util import new\nprint(new())", "import util\nprint(util.new())"]
)
def test_a_repro_of_two_files(torchbisect, use):
    text = f"main.py:\n```python\n{use}\n```\nSave as `util.py`:\n"
    text += "```python\nimport torch\ndef new(): return torch.NEW\n```\n"
    assert torchbisect(torchbisect.write(text, "issue.md"), *ENDS, *QUICK).edges == EDGE


@pytest.mark.parametrize(
    "code",
    [
        "print([[1, 0]] if torch.NEW else [1, 0])",
        "print('1,,2' if torch.NEW else '1,2,')",
        "raise ValueError(f'{1 + torch.NEW} of 3 parsed')",
        "x = torch.ones(1)\ndef test_pad():\n    print(torch.pad(x).shape)",
        "import sys\nprint(sys.argv[1:] and torch.NEW)\n```\n```sh\npython a.py\npython a.py -h",
    ],
    ids=["nesting", "empty field", "own error", "uncalled", "second command line"],
)
def test_a_difference_that_is_easy_to_miss(torchbisect, code):
    ran = torchbisect(
        torchbisect.write(f"```python\nimport torch\n{code}\n```", "issue.md"), *ENDS, *QUICK
    )
    assert ran.edges == EDGE, ran


def test_a_notebook_that_writes_a_module(torchbisect):
    sources = "%%writefile util.py\nfrom torch import NEW", "import util\nprint(util.NEW)"
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": one} for one in sources]})
    assert torchbisect(torchbisect.write(notebook, "a.ipynb"), *ENDS, *QUICK).edges == EDGE


@pytest.mark.parametrize("folder", ["'.results'", "tempfile.mkdtemp()"])
def test_a_result_in_a_hidden_or_a_temporary_folder(torchbisect, folder):
    source = f"""
        import os, tempfile, torch
        os.makedirs(folder := {folder}, exist_ok=True)
        print(torch.NEW, file=open(os.path.join(folder, "result.txt"), "w"))
    """
    ran = torchbisect(torchbisect.write(source), *ENDS, *QUICK)
    assert ran.edges == EDGE and "False → True" in ran.stdout, ran


def test_a_test_that_always_fails_does_not_hide_one_that_broke(torchbisect, index):
    index.add(pytest_wheel())
    source = "import torch\ndef test_a():\n    assert 0\ndef test_b():\n    assert not torch.NEW"
    torchbisect.write(source, "test_it.py")
    ran = torchbisect("run", "--command", "pytest -x", "--with", "pytest", *ENDS, *QUICK)
    assert ran.edges == EDGE and "test_b" in ran.result["summary"], ran


def test_rounding_is_reported_and_rtol_makes_it_a_change(torchbisect):
    script = torchbisect.write("import torch\nx = 0.1 + 0.2 if torch.NEW else 0.3")
    ran = torchbisect(script, *ENDS, *QUICK)
    assert ran.code == 1 and "within rounding: by at most 1.9e-16" in ran.stdout, ran
    ran = torchbisect(script, *ENDS, *QUICK, "--rtol", "0")
    assert "value x = 0.3 → 0.30000000000000004" in ran.stdout, ran
    assert ran.result["options"]["rtol"] == "0.0"
