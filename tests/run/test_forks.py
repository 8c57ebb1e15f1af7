"""Repeats are forked from a process that has imported the package, where that changes nothing."""

import sys
import textwrap

import psutil
import pytest

from support import Server, torch
from support.bench import Bench
from support.waiting import gone
from torchbisect.envs.catalog import WorkloadNeeds
from torchbisect.model import output
from torchbisect.model.skips import Reason

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
COUNTS = "import os, sys\nwith open(os.environ['LOG'], 'a') as log: log.write('i')\n"
THREAD = "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()"


@pytest.fixture
def repeat(tmp_path, monkeypatch):
    """Gives four runs of a script, and how often they imported the package."""
    log, server = tmp_path / "log", Server()
    log.touch()
    monkeypatch.setenv("LOG", str(log))
    bench = Bench(tmp_path, server.url)
    monkeypatch.chdir(bench.folder)

    def repeat(source, on_import="", timeout=60, python=None):
        server.add(torch("2.0.0", COUNTS + on_import, tag="py3-none-any"))
        candidate = bench.catalog().candidate("2.0.0", WorkloadNeeds(python=python))
        runs = [bench.run(candidate, source, seed=seed, timeout=timeout) for seed in range(4)]
        return runs, len(log.read_text())

    repeat.close = bench.runner.close
    yield repeat
    bench.runner.close()
    server.close()


def test_no_change_between_two_releases_takes_four_imports(torchbisect, index, tmp_path):
    index.add(*(torch(version, COUNTS) for version in ("1.0.0", "1.1.0")))
    script = torchbisect.write("import torch\nprint(torch.ones(2))")
    ran = torchbisect(script, "--from", "1.0", "--to", "1.1", "--env", f"LOG={tmp_path / 'log'}")
    assert ran.code == 1, ran
    assert sum(probe["runs"] for probe in ran.result["probes"]) >= 10
    assert (tmp_path / "log").read_text() == "iiii"


def test_a_fork_has_its_own_seed_and_folders_and_what_the_import_printed(repeat):
    source = """
        import os, sys, tempfile, torch
        print(os.listdir(tempfile.gettempdir()), os.path.exists("left"), sys.stdout.seekable())
        open("left", "w").close(), tempfile.mkstemp()
        torch.rand(1)
    """
    banner = "import tempfile; tempfile.gettempdir(); print('hello'); print('hm', file=sys.stderr)"
    runs, imports = repeat(source, banner)
    assert imports == 2
    assert {run.stdout for run in runs} == {"hello\n[] False False\n"}
    assert {(*output.lines(run, "chatter"), run.files[0].name) for run in runs} == {("hm", "left")}
    assert len({run.values[0] for run in runs}) == 4
    servers = psutil.Process().children()
    repeat.close()
    assert servers and all(gone(server.pid) for server in servers)


@pytest.mark.parametrize(
    ("source", "on_import", "expected"),
    [
        ("import os\nos.environ['MODE'] = 'x'\nimport torch", "", 4),
        ("import torch", "ORDER = [name for name in {'a', 'b'}]", 5),
        ("import torch", THREAD, 5),
        ("import torch", "import random; FLAKY = random.random()", 5),
        ("import torch", "import socket; kept = socket.socket()", 5),
    ],
    ids=["variables", "sets", "threads", "random", "open files"],
)
def test_what_a_fork_would_get_wrong_runs_fresh(repeat, source, on_import, expected):
    runs, imports = repeat(source, on_import)
    assert [run.status for run in runs] == ["ok"] * 4
    assert imports == expected


@pytest.mark.parametrize(
    "first",
    [
        "next(iter(set(names)))",
        "list(set(names))[0]",
        "set(names).pop()",
        "names[hash(names[0]) % 2]",
        "next(iter(collections.Counter(dict.fromkeys(names).keys() - [])))",
    ],
)
def test_what_goes_by_hashes_inside_the_package_gets_a_new_seed_each_time(repeat, first):
    library = f"import collections\ndef first(names): return {first}"
    runs, imports = repeat("import torch\ntorch.first(['a', 'b']) and None", library)
    assert ([run.status for run in runs], imports) == (["ok"] * 4, 4)


@pytest.mark.parametrize("python", [(3, 7), (3, 13)], ids=str)
def test_only_sets_whose_order_varies_end_the_forks(repeat, python, monkeypatch):
    monkeypatch.delenv("PYENV_ROOT")
    source = "import torch\nprint('a' in {'a', 'b'}, [n for n in {1, 2}])\nimport decimal"
    source += "\nimport traceback\ntraceback.format_stack()"
    runs, imports = repeat(source, python=python)
    if runs[0].skip and runs[0].skip.reason is Reason.NO_PYTHON:
        pytest.skip("that Python is not installed")
    assert imports == 2
    assert repeat("import torch\nassert list(set('ab'))", python=python)[1] == imports + 3


def test_each_fork_has_its_own_addresses_and_seeds_a_packages_generator(repeat):
    source = """
        import random, torch
        class Thing: pass
        random.random()
        print(torch.OWN.random(), id(Thing()), id(bytearray(9)), id(bytes(3000)))
    """
    runs, imports = repeat(source, "import random; OWN = random.Random()")
    draws, addresses = zip(*(run.stdout.split(maxsplit=1) for run in runs), strict=True)
    assert (imports, len(set(draws)), len(set(addresses))) == (2, 4, 4)


def test_a_rare_failure_by_hash_order_is_not_called_no_change(torchbisect, index):
    rare = "def check(): assert [n for n in set('abcd')][0] != 'a' or SEED in '01'"
    seed = "import os\nSEED = os.environ['PYTHONHASHSEED']\n"
    index.add(torch("1.0.0", "def check(): pass"), torch("1.1.0", seed + rare))
    ran = torchbisect(torchbisect.write("import torch\ntorch.check()"), "--from", "1.0")
    assert ran.code != 1, ran
    assert "AssertionError" in str(ran.result)


def test_a_fork_that_disagrees_with_the_fresh_process_does_not_count(repeat):
    runs, _ = repeat("import os, torch\nprint(os.getpid() == torch.PID)", "PID = os.getpid()")
    assert [run.stdout for run in runs] == ["True\n"] * 4


@pytest.mark.parametrize(
    ("ending", "status"), [("ctypes.string_at(0)", "crashed"), ("time.sleep(600)", "timeout")]
)
def test_a_later_fork_can_crash_or_hang_and_leaves_nothing_behind(repeat, ending, status):
    source = f"""
        import ctypes, os, time, torch
        if os.environ["PYTHONHASHSEED"] == "3":
            if not os.fork():
                os.setsid()
                if daemon := os.fork():
                    print(daemon)
                    os._exit(0)
                time.sleep(600)
            os.wait()
            {ending}
    """
    (*_, last), imports = repeat(source, timeout=8 if status == "timeout" else 60)
    assert (last.status, imports) == (status, 3)  # the third checks the import alone
    assert '"repro.py", line 11' in last.stack and gone(int(last.stdout))


def test_a_change_in_random_values_has_a_fresh_run_on_each_side(torchbisect, index, tmp_path):
    scale = "PID = os.getpid()\nSCALE = {}"
    index.add(*(torch(f"1.{n}.0", COUNTS + scale.format(n + 1)) for n in range(2)))
    source = """
        import os, random, sys, torch
        print(random.random() * torch.SCALE)
        if os.getpid() == torch.PID:
            open(os.environ["LOG"], "a").write(f" {torch.SCALE}:{bool(sys.getprofile())} ")
    """
    script = torchbisect.write(textwrap.dedent(source))
    ran = torchbisect(script, "--from", "1.0", "--env", f"LOG={tmp_path / 'log'}")
    assert ran.code == 0, ran
    assert {"1:True", "2:True"} <= set((tmp_path / "log").read_text().split())
