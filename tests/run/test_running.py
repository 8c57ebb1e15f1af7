"""A script runs as ``python script.py`` would run it."""

import os
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest

from torchbisect.compare.errors import error_of
from torchbisect.envs.catalog import WorkloadNeeds
from torchbisect.model.skips import Reason
from torchbisect.report.skips import skip_text
from torchbisect.workload.workload import Workload


def test_it_is_main_and_has_its_arguments_siblings_and_source(bench, run):
    (bench.folder / "sibling.py").write_text("WORD = 'beside'")
    source = """
        '''The docstring.'''
        import inspect, os, sys, sibling
        def main():
            print(__name__, __doc__, sys.argv[1:], sibling.WORD, os.path.basename(__file__))
            print(inspect.getsource(main).splitlines()[0], sys.modules["__main__"].main is main)
        main()
    """
    assert run(source, arguments=("a b", "--c")).stdout.splitlines() == [
        "__main__ The docstring. ['a b', '--c'] beside repro.py",
        "def main(): True",
    ]


@pytest.mark.parametrize("on_disk", [True, False])
def test_spawned_workers_find_its_functions(bench, on_disk):
    source = """
        import multiprocessing, torch
        def work(n):
            print(torch.ones(n).shape)
            return torch.__version__
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(work, [3]))
    """
    job = bench.job("2.0.0", source)
    if not on_disk:
        job = replace(job, workload=Workload(name="pasted.py", source=job.workload.source))
    assert bench.runner.run(job).stdout == "torch.Size([3])\n['2.0.0']\n"


def test_an_exception_is_described_without_the_tools_frames_or_paths(run):
    ran = run("import torch\n\ntorch.ones(1, device='tpu')")
    assert (ran.status, ran.exit_code, ran.error.line) == ("raised", 1, 3)
    assert (ran.error.type, ran.error.message) == ("RuntimeError", "this build has no tpu device")
    files = [line.split('"')[1] for line in ran.error.traceback.splitlines() if "File " in line]
    assert set(files) == {"repro.py", str(Path("site-packages/torch/__init__.py"))}


@pytest.mark.parametrize(
    ("source", "status", "code", "message"),
    [
        ("raise SystemExit", "ok", 0, None),
        ("raise SystemExit(3)", "raised", 3, "exit status 3"),
        ("raise SystemExit('why')", "raised", 1, "why"),
        ("import os; os._exit(0)", "ok", 0, None),
        ("import os; os._exit(7)", "raised", 7, "exit status 7"),
        ("input()", "raised", 1, "EOF when reading a line"),
        ("raise KeyboardInterrupt('own')", "raised", 1, "own"),
        ("raise ValueError('\\udcff')", "raised", 1, "?"),
    ],
)
def test_each_way_out_is_a_run(run, source, status, code, message):
    ran = run(source)
    assert (ran.status, ran.exit_code) == (status, code)
    assert (ran.error and error_of(ran).message) == message


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may not note the read")
@pytest.mark.parametrize("source", ["input()", "for line in sys.stdin: print(line)", "pass"])
def test_a_script_that_reads_its_empty_input_is_incomplete(run, source):
    omission = run(f"import sys\n{source}").omission
    assert (omission and omission.kind) == (None if source == "pass" else "input")


def test_a_test_runners_failures_are_named(run):
    ran = run("""
        import unittest
        class Tests(unittest.TestCase):
            def test_good(self): pass
            def test_bad(self): self.fail()
        unittest.main()
    """)
    assert ran.failed_tests == ["test_bad"]
    assert error_of(ran).message == "exit status 1, failing test_bad"


def test_a_record_that_the_script_spoils_is_left_out(run):
    ran = run("""
        import os, pathlib, tempfile
        pathlib.Path(tempfile.gettempdir()).with_name("record").write_text('{"warnings": 3}')
        print("done")
        os._exit(0)
    """)
    assert (ran.status, ran.stdout, ran.warnings) == ("ok", "done\n", [])


def test_warnings_are_kept_but_not_those_of_imports(run):
    ran = run("import torch, warnings\nwarnings.warn('mine', FutureWarning)")
    assert ran.warnings == ["FutureWarning: mine"]


def test_a_plain_run_loads_none_of_the_slow_modules(run):
    slow = {"dataclasses", "inspect", "pathlib", "shutil", "subprocess", "typing"}
    source = f"import sys\nprint(*{slow} & set(sys.modules), sys.dont_write_bytecode)"
    assert run(source, in_place=True).stdout == "False\n"
    variables = (("PYTHONDONTWRITEBYTECODE", "1"),)
    assert run(source, in_place=True, variables=variables).stdout == "True\n"


@pytest.mark.parametrize("python", [(3, 7), (3, 13)], ids=str)
def test_the_agent_works_in_old_and_new_pythons(bench, monkeypatch, python):
    monkeypatch.delenv("PYENV_ROOT")
    candidate = bench.catalog().candidate("2.4.0", WorkloadNeeds(python=python))
    source = "import torch\nout = memoryview(b'ab')\nopen('new', 'w')\nimport absent"
    ran = bench.run(candidate, source)
    if ran.skip.reason is Reason.NO_PYTHON:
        pytest.skip("that Python is not installed")
    assert ran.setting.python.startswith(f"3.{python[1]}.")
    assert (ran.skip.subject, ran.watched.shape, ran.files[0].name) == ("absent", [2], "new")


def test_peak_memory_is_the_scripts_own(run):
    small, large = run("pass"), run("x = b'x' * 80_000_000\ndel x")
    assert small.peak_memory < 50e6 and 80e6 < large.peak_memory < 130e6


def test_each_run_has_its_own_temporary_and_compiler_folders(bench, run):
    source = """
        import os, pathlib, tempfile
        folders = [tempfile.gettempdir(), os.environ["TORCHINDUCTOR_CACHE_DIR"]]
        with pathlib.Path(__file__).with_name("log").open("a") as log:
            print(*folders, sep="\\n", file=log)
        print(folders[0])
    """
    assert run(source, in_place=True).stdout == run(source, in_place=True).stdout
    folders = (bench.folder / "log").read_text().splitlines()
    assert len(set(folders)) == 4
    assert not any(Path(folder).exists() for folder in folders)


def test_variables_are_inherited_but_for_tokens_that_the_tool_reads(run, monkeypatch):
    for name in ("MINE", "GITHUB_TOKEN"):
        monkeypatch.setenv(name, "outer")
    source = "import os\nprint(*map(os.environ.get, ['MINE', 'GITHUB_TOKEN', 'GIVEN']))"
    assert run(source, variables=(("GIVEN", "yes"),)).stdout == "outer None yes\n"


@pytest.mark.parametrize("where", ["beside", "PYTHONPATH", "user site", "own name"])
def test_another_torch_does_not_replace_the_release(bench, run, tmp_path, monkeypatch, where):
    user = sysconfig.get_path("purelib", f"{os.name}_user", {"userbase": str(tmp_path)})
    folder = Path({"beside": bench.folder, "user site": user}.get(where, tmp_path / "extra"))
    (folder / "torch").mkdir(parents=True)
    (folder / "torch" / "__init__.py").write_text("__version__ = 'impostor'")
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "extra"))
    name = "torch.py" if where == "own name" else "repro.py"
    assert run("import torch\nprint(torch.__version__)", name=name).stdout == "2.0.0\n"


def test_pythonpath_still_supplies_other_modules(run, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("print('found')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert run("import mine").stdout == "found\n"


def test_a_script_that_imports_another_torch_itself_is_not_judged(run, tmp_path):
    (tmp_path / "torch.py").touch()
    ran = run(f"import sys\nsys.path.insert(0, {str(tmp_path)!r})\nimport torch")
    assert (ran.status, ran.skip.stops_search) == ("skipped", True)
    assert "not from the release" in skip_text(ran.skip)


@pytest.mark.parametrize(
    ("version", "source", "reason", "blocked"),
    [
        ("2.1.0", "import torch", "importing torch fails: OSError: libomp is missing", False),
        ("2.2.0", "import torch", "importing torch fails", False),
        ("2.0.0", "import absent", "imports absent, which is not installed", True),
        ("2.0.0", "x = = 1", "syntax is too new", False),
    ],
)
def test_what_kept_the_release_from_its_chance_is_a_skip(bench, version, source, reason, blocked):
    ran = bench.run(version, source)
    assert (ran.status, ran.skip.stops_search) == ("skipped", blocked)
    assert reason in skip_text(ran.skip)


def test_a_dependencys_failed_import_is_a_skip_but_a_missing_submodule_is_behaviour(bench, run):
    ran = bench.run(bench.candidate("2.0.0", "broken"), "import torch, broken")
    assert skip_text(ran.skip) == "importing broken fails: ValueError: too old"
    assert run("import torch.newer").error.type == "ModuleNotFoundError"
