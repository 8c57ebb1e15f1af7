"""Bisecting a command, a pytest id and a shell script."""

import sys
import zipfile
from io import BytesIO

import pytest

import torchbisect as api
from support import torch
from support.history import EDGE, ENDS, QUICK, SCRIPT, history, pad
from support.wheels import pytest_wheel

SUITE = """
import torch
STATE = []
def test_broken(): raise KeyError
def test_first(): STATE.append(1)
def test_pad():
    assert {}
"""


@pytest.fixture(autouse=True)
def _published(index, monkeypatch):
    index.add(*history(), pytest_wheel())
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def test_only_the_changed_test_is_run_and_checked(torchbisect, tmp_path):
    torchbisect.write(SUITE.format("not torch.NEW"), "tests/test_a.py")
    ran = torchbisect("--command", "pytest", *ENDS, *QUICK, "--json", "result.json")
    assert ran.edges == EDGE, ran
    assert ran.result["options"]["only_tests"] == ["tests/test_a.py::test_pad"]
    assert "test_pad" in ran.result["changes"][0]["summary"]
    assert ran.result["command"].startswith("torchbisect --from 1.1")
    for new in (False, True):
        zipfile.ZipFile(BytesIO(torch("9.0.0", pad(new)).data)).extractall(tmp_path / "checkout")
        env = {"PYTHONPATH": str(tmp_path / "checkout")}
        words = "check", "--command", "python -m pytest", "--result", "result.json"
        assert torchbisect(*words, env=env, fresh=False).code == new


def test_a_test_that_changes_only_among_the_others(torchbisect):
    torchbisect.write(SUITE.format("not (STATE and torch.NEW)"), "test_a.py")
    ran = torchbisect("run", "--command", "pytest", *ENDS, *QUICK)
    assert (ran.edges, ran.result["options"]) == (EDGE, {}), ran
    assert "test_pad" in ran.result["changes"][0]["summary"]


def test_what_a_passing_test_run_prints_is_no_change(torchbisect):
    torchbisect.write(SUITE.format("print(torch.NEW) is None"), "test_a.py")
    ran = torchbisect("run", "test_a.py::test_pad", *ENDS, *QUICK, "--", "-s")
    assert ran.result["verdict"] == "unchanged", ran


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
def test_a_shell_script_through_the_api(torchbisect, index, monkeypatch):
    monkeypatch.chdir(torchbisect.folder)
    torchbisect.write(SCRIPT, "padding.py")
    torchbisect.write("#!/bin/sh\nset -e\npython -m padding\n", "a.sh")
    sources = {"index": index.url, "cache_dir": torchbisect.cache_dir}
    result = api.bisect(command="sh a.sh", from_="1.1", to="1.2.0", repeat=1, **sources)
    assert [(change.before, change.after) for change in result.changes] == EDGE


@pytest.mark.parametrize(
    ("reference", "command", "message"),
    [
        ("", None, "either REPRO or --command"),
        ("a.py", "pytest", "either REPRO or --command"),
        ("", " ", "--command is empty"),
        ("", "pytest 'a", "No closing quotation"),
        ("", "pytset -x", "The command pytset was not found"),
        ("", "uv run tox -e py", "tox would run in environments of its own"),
        ("absent.py::test_a", None, "absent.py does not exist"),
    ],
)
def test_refusals(reference, command, message, tmp_path, index, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        api.bisect(reference, command=command, index=index.url)
