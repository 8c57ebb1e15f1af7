"""Which repros of a batch share the machine. The stand-in torch notices company for them."""

import json

import pytest

from support import posix, torch
from support.history import EDGE, SCRIPT, VERSIONS, pad
from torchbisect import processes
from torchbisect.bisection.company import Company
from torchbisect.probe.observation import Observation

pytestmark = [posix, pytest.mark.skipif(processes.cores() < 2, reason="needs two cores")]

MEET = """
def meet(reaction=""):
    import fcntl, os, time
    with open("room", "w") as room:
        try:
            fcntl.flock(room, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            with open("meetings", "a") as log:
                log.write("x")
            exec(reaction)
        time.sleep(0.3)
"""


def meetings(torchbisect, index, first, second):
    index.add(*(torch(version, pad(n >= 2) + MEET) for n, version in enumerate(VERSIONS)))
    for name, source in (("a.py", first), ("b.py", second)):
        torchbisect.write(f"import torch\n{source}\n{SCRIPT}", name)
    options = "--from", "1.1", "--to", "1.2.0", "--repeat", "6", "--out", "out"
    ran = torchbisect("triage", "a.py", "b.py", *options)
    assert ran.code == 0, ran
    for stem in "ab":
        result = json.loads((torchbisect.folder / "out" / f"{stem}.json").read_bytes())
        [change] = result["changes"]
        assert [(change["before"], change["after"])] == EDGE
        assert change["evidence"][0].startswith("1.1.0 and 1.2.0 each ran 6 times, and the")
    log = torchbisect.folder / "meetings"
    return len(log.read_text()) if log.exists() else 0


def test_scripts_that_only_compute_run_together(torchbisect, index):
    assert meetings(torchbisect, index, "torch.meet()", "torch.meet()")


def test_a_script_that_names_a_file_runs_alone(torchbisect, index):
    assert not meetings(torchbisect, index, "torch.meet()", "open('x', 'w')\ntorch.meet()")


@pytest.mark.parametrize("reaction", ["os.kill(os.getpid(), 9)", "raise MemoryError"])
def test_a_shortage_in_company_is_not_held_against_a_release(torchbisect, index, reaction):
    call = f"torch.meet({reaction!r})"
    assert meetings(torchbisect, index, call, call) == 1
    pages = [
        (torchbisect.folder / "out" / name).read_text("utf-8") for name in ("a.html", "b.html")
    ]
    assert sum("beside another script was left out" in page for page in pages) == 1


def test_a_segmentation_fault_is_the_scripts_own():
    company = Company(welcome=True)
    seen = Observation(status="crashed", signal="SIGSEGV")
    assert not company.spoilt("torch 1.0.0", seen, had_company=True)
    assert not company.welcome
