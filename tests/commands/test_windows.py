"""What differs on Windows, as far as another system can show it."""

from types import SimpleNamespace

import pytest

from support import posix, wheel
from torchbisect.run.request import RunRequest
from torchbisect.workload import from_command, loading


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"python scripts\train.py", ("python", r"scripts\train.py")),
        (r'python "My Files\a.py" \\host\data', ("python", r"My Files\a.py", r"\\host\data")),
        (r"""python 'a\b.py' "say \"it's\"" """, ("python", r"a\b.py", 'say "it\'s"')),
    ],
)
def test_a_command_keeps_its_backslashes(monkeypatch, line, words):
    monkeypatch.setattr(loading, "sys", SimpleNamespace(platform="win32"))
    assert from_command(line, "torch").command == words


@posix
def test_a_console_script_that_is_a_binary_is_watched(bench, index, monkeypatch):
    monkeypatch.chdir(bench.folder)
    files = {
        "tool.py": "import sys\ndef main(): raise KeyError(sys.argv[1])",
        "tool-1.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
    }
    index.add(wheel("tool", "1", files))
    launcher = bench.install("1", package="tool").interpreter.with_name("tool.exe")
    launcher.write_bytes(b"MZ")
    launcher.chmod(0o755)
    candidate, workload = bench.candidate("1", package="tool"), from_command("tool.exe a", "tool")
    error = bench.runner.run(RunRequest(candidate=candidate, workload=workload)).error
    assert (error.type, error.message) == ("KeyError", "'a'")
