"""A command in place of a script."""

import shlex
import sys
import textwrap
from dataclasses import replace

import pytest

from support import sandboxed
from support.wheels import pytest_wheel
from torchbisect.cli.commands.loading import require_command
from torchbisect.model.errors import InputError
from torchbisect.model.skips import Reason
from torchbisect.model.study_messages import StudyOrders
from torchbisect.run.request import RunRequest
from torchbisect.workload import from_command, load

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
MODULE = """
import random, sys, warnings, torch
warnings.warn("old")
print(sys.argv[1:], __name__, random.random())
raise KeyError(torch.__version__)
"""
SUITE = """
import unittest, warnings
class Test(unittest.TestCase):
    def test_passes(self): warnings.warn("old")
    def test_fails(self): int("a")
    @unittest.skip("")
    def test_skipped(self): pass
"""


@pytest.fixture
def command(bench, _shared, monkeypatch):
    _shared[0].add(pytest_wheel())
    monkeypatch.chdir(bench.folder)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(line, files=(), only=(), **options):
        for name, text in dict(files).items():
            (bench.folder / name).parent.mkdir(exist_ok=True)
            (bench.folder / name).write_text(textwrap.dedent(text))
        workload = load(line) if line.endswith(".sh") else from_command(line, "torch")
        candidate = bench.candidate("2.0.0", *workload.requirements)
        workload = replace(workload, only_tests=only)
        return bench.runner.run(RunRequest(candidate=candidate, workload=workload, **options))

    return run


@pytest.mark.parametrize(
    "line",
    [
        "python -m pkg.tool 'a b'",
        "python3 -u -X dev -Bmpkg.tool 'a b'",
        "python pkg/tool.py 'a b'",
        ".venv/bin/python pkg/tool.py 'a b'",
        "uv run --frozen --group test pkg/tool.py 'a b'",
        pytest.param("poetry install && poetry run python -m pkg.tool 'a b'", marks=posix),
        f"python -c {shlex.quote(MODULE)} 'a b'",
        pytest.param("A='a b'; cd pkg && python tool.py \"$A\"", marks=posix),
        pytest.param("python - 'a b' < pkg/tool.py", marks=posix),
    ],
    ids=lambda line: line[:12],
)
def test_its_python_is_watched_from_inside(command, line):
    run = command(line, {"pkg/tool.py": MODULE})
    assert run.stdout == "['a b'] __main__ 0.8444218515250481\n"
    assert (run.status, run.error.type, run.error.message) == ("raised", "KeyError", "'2.0.0'")
    assert "UserWarning: old" in run.warnings


@pytest.mark.parametrize("line", ["pytest", "python -m unittest"])
def test_each_test_has_an_outcome_and_some_can_run_alone(command, line):
    run = command(line, {"test_a.py": SUITE})
    outcomes = {name.rpartition("_")[2]: test.status for name, test in run.tests.items()}
    assert outcomes == {"passes": "passed", "fails": "failed", "skipped": "skipped"}
    assert (run.error.type, "test_a.py" in run.error.traceback) == ("ValueError", True)
    assert run.warnings == ["UserWarning: old"]
    passing = tuple(name for name in run.tests if name.endswith("passes"))
    alone = command(line, only=passing)
    assert (alone.status, tuple(alone.tests)) == ("ok", passing)


@pytest.mark.parametrize(
    ("line", "files", "reason", "subject"),
    [
        ("no-such-tool", {}, Reason.COMMAND_NOT_FOUND, "no-such-tool"),
        ("python absent.py", {}, Reason.COMMAND_NOT_FOUND, "absent.py"),
        ("python -m absent", {}, Reason.MISSING_IMPORT, "absent"),
        ("pytest", {"test_a.py": "import absent"}, Reason.MISSING_IMPORT, "absent"),
        ("pytest", {"conftest.py": "import absent"}, Reason.MISSING_IMPORT, "absent"),
        ("python -m unittest", {"test_a.py": "import absent"}, Reason.MISSING_IMPORT, "absent"),
        ("pytest -k nothing", {"test_a.py": SUITE}, Reason.NO_TESTS, ""),
        ("python -m unittest", {"test_a.py": ""}, Reason.NO_TESTS, ""),
    ],
)
def test_a_command_that_cannot_start_says_nothing_of_the_release(
    command, line, files, reason, subject
):
    skip = command(line, files).skip
    assert (skip.reason, skip.subject, skip.stops_search) == (reason, subject, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("python absent.py", "runs absent.py, which does not exist"),
        ("pytest --nope", "pytest refused its arguments with x: unrecognized arguments: --nope"),
        pytest.param("cd nope && pytest", "failed before it started Python: .*nope", marks=posix),
    ],
)
def test_a_wrong_command_is_refused_with_its_cause(command, line, message):
    with pytest.raises(InputError, match=message):
        require_command([command(line)], "x")


@pytest.mark.parametrize(
    ("line", "scope", "wanted"),
    [
        ("pytest", "test_b.py", "test_a.py::Test::test_passes"),
        ("pytest -p xdist.plugin -n 1", "test_b.py", ""),
        ("python -m unittest", "test_b", "test_a.Test.test_passes"),
    ],
)
def test_an_error_on_import_is_the_modules_own(command, line, scope, wanted):
    files = {"test_a.py": SUITE, "test_b.py": "\nfrom json import Model"}
    blocked = command(line, files).tests[scope]
    assert (blocked.status, blocked.error.type) == ("blocked", "ImportError")
    assert blocked.error.message.startswith("cannot import name 'Model'")
    assert 'test_b.py", line 2' in blocked.error.traceback
    if wanted:
        assert list(command(line, only=(wanted,)).tests) == [wanted]


SHELL = """\
pip install torch\r
python -c 'import torch, warnings; warnings.warn("one"); 1 / 0'\r
python -c 'import warnings; warnings.warn("two")'\r
echo done > note; cat note data .env\r
exit 0\r
"""


@posix
@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=sandboxed)])
def test_a_shell_script_with_several_pythons(command, bench, sandbox):
    run = command("a.sh", {"a.sh": SHELL, "data": "1", ".env": "secret"}, sandbox=sandbox)
    assert (run.status, run.error, run.imported) == ("ok", None, True)
    assert run.stdout == ("done\n1" if sandbox else "done\n1secret")
    assert run.warnings == ["UserWarning: one", "UserWarning: two"]
    assert "pip was not run" in run.stderr
    assert not (bench.folder / "note").exists()


def test_the_lines_that_start_a_module_are_not_traced_as_the_users(command):
    run = command("python -m tool", {"tool.py": "print(1)"}, study=StudyOrders(trace=True))
    assert {site.file for site in run.study.sites.values()} == {"tool.py"}
