"""The patch, the shim and the test, each tried outside torchbisect."""

import os
import shutil
import subprocess
import sys
import zipfile
from io import BytesIO
from pathlib import Path

import pytest

from support import wheel, wheels
from support.repositories import Repository
from torchbisect.diagnose.cause.investigation import explain as find_cause
from torchbisect.diagnose.fix import texts
from torchbisect.diagnose.fix.handover import cured_files
from torchbisect.diagnose.fix.regression import regression_test

CORE = """\
def size():
    '''A \"\"\"size\"\"\", as in \\\\d.'''
    return {}


def other():
    return {}"""
SCRIPT = "import lib\nprint(lib.size())\n"


def release(version, size, other=0, end="\n"):
    core = CORE.format(size, other).replace("\n", end)
    return wheel("lib", version, {"lib/__init__.py": "from .core import *", "lib/core.py": core})


def installed(folder, built):
    zipfile.ZipFile(BytesIO(built.data)).extractall(folder)
    return folder


def python(*words, path):
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run(
        [sys.executable, "-B", *map(str, words)], env=variables, capture_output=True, text=True
    )


def test_the_files_work_without_torchbisect(torchbisect, index, tmp_path):
    built = {
        "1.0": release("1.0", 1),
        "2.0": release("2.0", 2, other=5, end="\r\n"),
        "3.0": release("3.0", 2, other=6),
    }
    index.add(*built.values())
    repository = Repository(tmp_path / "origin")
    first = {"lib/__init__.py": "from .core import *", "lib/core.py": CORE.format(1, 0)}
    repository.commit("Start", first, tag="v1.0")
    repository.commit("Grow", {"lib/core.py": CORE.format(2, 5)}, tag="v2.0")
    words = "--package=lib", "--from=1", "--repeat=2", "--no-shrink", "--repo", repository.folder
    ran = torchbisect(torchbisect.write(SCRIPT), *words, "--fix", "out")
    (change,), out = ran.result["changes"], torchbisect.folder / "out"
    names = {"patch": "fix.patch", "shim": "lib_fix.py", "test": "test_regression.py"}
    assert change["fix"] == {key: str(Path("out", name)) for key, name in names.items()}
    assert f"git revert {repository.git('rev-parse', 'HEAD')}" in ran.stdout
    assert "    assert out == 1\n" in (out / "test_regression.py").read_text()

    built |= {"0.9": release("0.9", 2), "10.0": release("10.0", 2)}
    sites = {version: installed(tmp_path / version, one) for version, one in built.items()}
    shimmed = {
        version: python("-c", f"import lib_fix\n{SCRIPT}", path=[out, site])
        for version, site in sites.items()
    }
    printed = {version: done.stdout.strip() for version, done in shimmed.items()}
    assert printed == {"0.9": "2", "1.0": "1", "2.0": "1", "3.0": "1", "10.0": "2"}
    assert [version for version, done in shimmed.items() if done.stderr] == ["10.0"]
    late = python("-c", "import lib, lib_fix", path=[out, sites["2.0"]])
    assert "lib.core was imported before it" in late.stderr

    test = "-c", "from test_regression import *; test_regression()"
    assert [python(*test, path=[out, sites[v]]).returncode for v in ("1.0", "2.0")] == [0, 1]
    if shutil.which("patch") and sys.platform == "linux":
        subprocess.run(["patch", "-p1", "-i", out / "fix.patch"], cwd=sites["2.0"], check=True)
        both = python("-c", f"{SCRIPT}print(lib.other())", path=[sites["2.0"]])
        assert both.stdout.split() == ["1", "5"]

    (out / "test_regression.py").write_text("# mine\n")
    refused = torchbisect("repro.py", *words, "--fix", "out")
    assert (refused.code, (out / "test_regression.py").read_text()) == (2, "# mine\n")


def test_a_project_hears_of_another_test_that_the_shim_changes(torchbisect, index):
    index.add(release("1.0", 1, other=1), release("2.0", 2, other=2), wheels.pytest_wheel())
    torchbisect.write("lib==1.0\npytest", "old.txt")
    torchbisect.write("lib==2.0\npytest", "new.txt")
    torchbisect.write(
        "import lib\ndef test_size():\n    assert lib.size() == 1\n"
        "def test_agreement():\n    assert lib.size() == lib.other()\ndef test_rest(): pass\n",
        "test_app.py",
    )
    torchbisect.write("# mine\n", "out/lib_fix.py")
    ran = torchbisect(
        *("deps", "--from=old.txt", "--to=new.txt", "--command=pytest", "--repeat=1"),
        *("--no-shrink", "--fix=out", "--json", "result.json"),
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    (change,) = ran.result["changes"]
    others = {"test_app.py::test_agreement": "failed"}
    assert change["advice"]["suite"] == {"release": "2.0", "tests": 3, "others": others}
    assert change["fix"]["patch"] and not change["fix"]["shim"]
    assert (torchbisect.folder / "out/lib_fix.py").read_text() == "# mine\n"
    assert "was left alone" in ran.stdout


def test_a_cause_that_was_proved_the_other_way_is_turned_round(explain):
    old, new = explain.sides("torch.load(1)")
    proof = find_cause("exception", old, new).proof
    assert proof.host is new
    assert "safe = True" in cured_files(proof, old)["torch/__init__.py"]


@pytest.mark.parametrize(
    ("script", "old_is_wanted", "assertion"),
    [
        ("if __name__ == '__main__':\n    torch.load(1)", True, "():\n    torch.load(1)\n"),
        ("torch.load(1)", False, "assert type(error).__name__ == 'ValueError'"),
        ("for _ in 'a':\n    print(torch.limit())", True, "assert '1' in printed"),
        ("torch.old_fashioned(1)", True, "assert 'on its way out' not in"),
    ],
)
def test_the_assertion_fits_what_differs(explain, script, old_is_wanted, assertion):
    old, new = explain.sides(script)
    broken, wanted = (new, old) if old_is_wanted else (old, new)
    assert assertion in regression_test(f"import torch\n{script}", broken, wanted)


def test_a_script_that_does_not_show_the_change_gives_no_test(explain):
    old, new = explain.sides("torch.load(1)")
    assert regression_test("import torch\nprint(1)", new, old) == ""


def test_a_shim_adds_a_module_and_tells_equal_lines_apart(explain, publish, tmp_path):
    before = "def f():\n    x = 0\n    y = 1\n    return y\n" * 2 + "print(f())"
    publish("twice", f"{before}\nprint(0)", before)
    old, new = explain.sides("", "twice")
    head, _, tail = before.rpartition("y = 1")
    added = "y = len('''\\\\''' + \"\"\"ab\"\"\")"
    cured = {"twice.py": f"{head}from added import y{tail}", "added.py": added}
    shim = texts.shim(new, old, {"twice.py": before}, cured, ["2.0.0"])
    site = installed(tmp_path / "site", wheel("twice", "2.0.0", {"twice.py": before}))
    assert python("-c", f"{shim}\nimport twice", path=[site]).stdout == "3\n"
