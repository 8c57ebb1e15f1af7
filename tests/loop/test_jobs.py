"""Runs side by side give the result that they give one at a time."""

import json

import pytest

from support import posix
from support.history import EDGE, QUICK, SCRIPT, VERSIONS, history
from support.wheels import torch

# Logs how many runs are under way, and waits a while for that to reach three.
WAITS = """
import os, time, torch
names = "begun", "ended", "counts", "met"
begun, ended, counts, met = (open(f"{os.environ['SHARED']}/{name}", "ab", 0) for name in names)
size = lambda file: os.fstat(file.fileno()).st_size
begun.write(b".")
for _ in range(int(os.environ["PATIENCE"])):
    time.sleep(0.02)
    together = size(begun) - size(ended)
    counts.write(b"%d " % together)
    if together == 3 or size(met):
        met.write(b".")
        break
ended.write(b".")
torch.pad(torch.ones(2))
"""
# The lock stands for memory, or a port, that is enough for one run.
TAKES = """
def take():
    import fcntl, os, time
    with open(os.environ["SHARED"] + "/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.2)
"""


@pytest.fixture
def shared(torchbisect, shared):
    torchbisect.env["SHARED"] = str(shared)
    return shared


def most_together(folder):
    return max(map(int, (folder / "counts").read_text().split()))


def verdict(result):
    keys = "before", "after", "kind", "summary", "evidence"
    return result["summary"], [[change[key] for key in keys] for change in result["changes"]]


def test_the_three_releases_in_between_overlap_and_give_the_serial_result(
    torchbisect, index, shared
):
    index.add(*history())
    words = torchbisect.write(WAITS), "--from", "1.0", "--all", "--repeat", 2, "--no-explain"
    serial = torchbisect(*words, "--jobs", 1, env={"PATIENCE": "1"})
    assert (serial.edges, most_together(shared)) == (EDGE, 1)
    parallel = torchbisect(*words, "--jobs", 4, env={"PATIENCE": "75"})
    assert most_together(shared) == 3
    assert verdict(parallel.result) == verdict(serial.result)


def test_measurements_never_overlap(torchbisect, index, shared):
    index.add(*history())
    words = torchbisect.write(WAITS), "--from", "1.1", "--to", "1.2.0", "--metric", "memory"
    ran = torchbisect(*words, "--repeat", 2, "--jobs", 4, env={"PATIENCE": "5"})
    assert (ran.code, most_together(shared)) == (1, 1), ran


SHORTAGES = {
    "fails": f"from torch import big\nbig.take()\n{SCRIPT}",
    "is caught": f"import torch.big\ntry: torch.big.take()\nexcept: print('short')\n{SCRIPT}",
    "looks like the change": """
        import torch, torch.big
        try:
            torch.big.take()
            print(torch.pad(torch.ones(2)).shape)
        except OSError:
            print(torch.ones(6).shape)
    """,
}


@posix
@pytest.mark.parametrize("source", SHORTAGES.values(), ids=SHORTAGES)
def test_a_shortage_is_not_blamed_on_a_release(torchbisect, index, shared, source):
    index.add(*history(files={"torch/big.py": TAKES}))
    options = "--from", "1.0", "--all", "--repeat", 2, "--no-explain", "--jobs", 4
    torchbisect(torchbisect.write("import torch", "warm.py"), "--from", "1.0", "--all", *QUICK)
    ran = torchbisect(torchbisect.write(source), *options)
    assert ran.edges == EDGE, ran
    assert not ran.result["probes"][0]["failures"]
    assert "short" not in json.dumps(ran.result["probes"])
    assert "every time" in ran.result["changes"][0]["evidence"][0]


@posix
def test_a_shortage_that_gives_nan_is_not_taken_for_a_random_value(torchbisect, index, shared):
    for place, version in enumerate(VERSIONS):
        code = f"def f(): return rand(3) * float('{'nan' if place >= 2 else 1}')"
        index.add(torch(version, code, files={"torch/big.py": TAKES}))
    source = """
        import torch, torch.big
        try:
            torch.big.take()
            out = torch.f()
        except OSError:
            out = torch.rand(3) * float("nan")
        print(out.shape)
    """
    ran = torchbisect(torchbisect.write(source), "--from", "1.0", "--no-explain", "--jobs", 4)
    assert ran.edges == [("1.1.0", "1.2.0")], ran
    assert "the difference showed every time" in ran.result["changes"][0]["evidence"][0]
