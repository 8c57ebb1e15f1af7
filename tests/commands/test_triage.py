import json
import os
import re
import signal

import pytest

from support import posix
from support.history import EDGE, ENDS, QUICK, SCRIPT, heavy, history, pad
from support.waiting import eventually


def result(torchbisect, stem):
    return json.loads((torchbisect.folder / "out" / f"{stem}.json").read_bytes())


@pytest.mark.own_cache
def test_a_batch(torchbisect, index):
    index.add(*history())
    for name, source in {
        "inbox/index.py": SCRIPT,
        "inbox/grows.py": SCRIPT,
        "inbox/late.md": "```python\nimport torch\nprint(torch.__version__ == '1.10.0')\n```",
        "inbox/same.py": "import torch\ntorch.onez",
        "inbox/broken.py": "def (",
        "other/grows.py": SCRIPT,
    }.items():
        torchbisect.write(source, name)
    ran = torchbisect(
        "triage",
        "inbox",
        "other/grows.py",
        "gone.py",
        "--from",
        "1.0",
        "--out",
        "out",
        "--repeat",
        "1",
    )
    assert ran.code == 0, ran
    edges = {
        stem: [
            (change["before"], change["after"]) for change in result(torchbisect, stem)["changes"]
        ]
        for stem in ("grows", "grows-2", "index-2", "late", "same")
    }
    assert list(edges.values()) == [EDGE, EDGE, EDGE, [("1.2.1", "1.10.0")], []]
    downloads = [line.split()[1] for line in ran.stderr.splitlines() if "downloading" in line]
    assert len(downloads) == len(set(downloads)) == 5
    page = (torchbisect.folder / "out" / "index.html").read_text("utf-8")
    assert page.count("pad in torch/__init__.py") == 1
    assert all(name in page for name in ("grows-2.html", "broken.py", "gone.py", "same.html"))


@pytest.mark.own_cache
def test_a_batch_shares_installs_in_a_cache_that_holds_two(torchbisect, index):
    index.add(*(heavy(f"1.{minor}.0", pad(minor >= 2)) for minor in range(4)))
    for number in range(2):
        torchbisect.write(SCRIPT, f"inbox/{number}.py")
    options = "--from", "1.0", "--out", "out", "--cache-limit", "11MB", "--repeat", "1"
    ran = torchbisect("triage", "inbox", *options)
    assert ran.code == 0, ran
    assert ran.stderr.count("downloading") <= 5, ran


@pytest.mark.own_cache
def test_all_scripts_use_the_ends_before_a_small_cache_loses_them(torchbisect, index):
    index.add(*(heavy(f"1.{minor}.0", f"MINOR = {minor}") for minor in range(6)))
    for number in range(0, 5, 2):
        torchbisect.write(f"import torch\ntorch.ones(1 + (torch.MINOR > {number}))", f"{number}.py")
    options = "--from", "1.0", "--out", "out", "--cache-limit", "15MB", *QUICK
    ran = torchbisect("triage", ".", *options)
    assert ran.code == 0, ran
    ends = re.findall(r"torch 1\.[05]\.0: (downloading|shape)", ran.stderr)
    assert ends[:8].count("downloading") == 2, ran


@pytest.mark.own_cache
def test_scripts_run_while_another_release_downloads(torchbisect, index):
    index.add(*history())
    torchbisect.write(f"import torch\nopen('ran', 'a').write('x')\n{SCRIPT}", "a.py")
    torchbisect.write(f"import torch\nopen('ran', 'a').write('x')\n{SCRIPT}", "b.py")
    index.fail("GET /files/torch-1.10.0", "stall")
    words = "triage", "a.py", "b.py", "--from", "1.0", "--out", "out", "--in-place", *QUICK
    process = torchbisect.start(*words)
    ran = torchbisect.folder / "ran"
    assert eventually(lambda: ran.exists() and ran.read_text() == "xx")
    index.heal()
    assert torchbisect.finish(process).code == 0


@posix
def test_an_interrupted_batch_resumes(torchbisect, index):
    index.add(*history())
    counter, gate = torchbisect.folder / "runs", torchbisect.folder / "gate"
    torchbisect.write(f"open('runs', 'a').write('x')\n{SCRIPT}", "a.py")
    waits = (
        "import os, time\nif os.path.exists('gate'):\n    os.remove('gate')\n    time.sleep(999)\n"
    )
    torchbisect.write(f"import torch\nif not torch.NEW:\n    exec({waits!r})\n{SCRIPT}", "b.py")
    gate.touch()
    words = "triage", "a.py", "b.py", *ENDS, "--repeat", "2", "--no-explain", "--out", "out"
    words += ("--in-place",)
    process = torchbisect.start(*words)
    assert eventually(lambda: not gate.exists())
    os.killpg(process.pid, signal.SIGINT)
    assert torchbisect.finish(process).code == 130
    assert result(torchbisect, "b")["interrupted"]
    assert torchbisect(*words).code == 0
    assert counter.read_text() == "x" * 4
    assert result(torchbisect, "b")["verdict"] == "changed"


@posix
def test_no_script_runs_short_of_what_another_holds(torchbisect, index):
    """The lock stands for memory that is enough for one. Repros often catch their own errors."""
    big = """
def take():
    import fcntl, time
    with open("memory", "w") as memory:
        fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.1)
"""
    index.add(*history(files={"torch/big.py": big}))
    source = "from torch import big\n"
    source += "try:\n    big.take()\nexcept OSError:\n    print('no memory')\n"
    names = [torchbisect.write(source + SCRIPT, name) for name in ("a.py", "b.py")]
    ran = torchbisect(
        "triage", *names, *ENDS, "--repeat", "2", "--no-explain", "--out", "out", "--in-place"
    )
    assert ran.code == 0, ran
    for stem in "ab":
        found = result(torchbisect, stem)
        [change] = found["changes"]
        assert [(change["before"], change["after"])] == EDGE
        assert "every time" in change["evidence"][0]
        assert not any("no memory" in probe["stdout"] for probe in found["probes"])
