import os
import signal

import psutil
import pytest

from support import posix
from support.waiting import eventually, gone

pytestmark = posix
EDGE = [("1.1.0", "1.2.0")]
# Logs each run. While the file "hang" exists, the middle release starts a child and waits.
SCRIPT = """
import os, pathlib, subprocess, time, torch
with open("runs", "a") as log:
    print(torch.__version__, file=log)
if torch.__version__ == "1.1.0" and os.path.exists("hang"):
    subprocess.Popen(["sleep", "600"])
    pathlib.Path("hanging").touch()
    time.sleep(600)
torch.ones(torch.WIDTH)
"""


@pytest.fixture
def command(command):
    return [*command, "--in-place"]


@pytest.fixture
def interrupt(torchbisect, command):
    """Stops the command in the middle of its search. Gives the outcome and who was running."""
    torchbisect.write(SCRIPT)

    def interrupt(number):
        (torchbisect.folder / "hang").touch()
        process = torchbisect.start(*command)
        assert eventually((torchbisect.folder / "hanging").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, number)
        for name in ("hang", "hanging"):
            (torchbisect.folder / name).unlink()
        return torchbisect.finish(process), family

    return interrupt


@pytest.fixture
def runs(torchbisect):
    """The releases that have run since the last call."""

    def since():
        log = torchbisect.folder / "runs"
        versions = log.read_text().split()
        log.unlink()
        return versions

    return since


def test_ctrl_c_leaves_a_partial_report_and_the_same_command_resumes_once(
    torchbisect, command, interrupt, runs
):
    ran, family = interrupt(signal.SIGINT)
    assert (ran.code, ran.result["verdict"]) == (130, "inconclusive")
    assert {probe["version"] for probe in ran.result["probes"]} == {"1.0.0", "1.2.0"}
    page = (torchbisect.folder / "repro-bisect.html").read_text(encoding="utf-8")
    assert "Interrupted" in page and "1.0.0" in page and "1.2.0" in page
    assert len(family) >= 2 and all(gone(process.pid) for process in family)
    runs()

    assert torchbisect(*command).edges == EDGE
    resumed = runs()
    assert resumed[0] == "1.1.0" and "1.0.0" not in resumed

    assert torchbisect(*command).edges == EDGE
    assert "1.0.0" in runs()


def test_after_sigterm_a_changed_script_starts_afresh(torchbisect, command, interrupt, runs):
    ran, family = interrupt(signal.SIGTERM)
    assert ran.code == 130 and all(gone(process.pid) for process in family)
    runs()
    torchbisect.write(SCRIPT + "torch.ones(torch.WIDTH, 2)")
    assert torchbisect(*command).edges == EDGE
    assert "1.0.0" in runs()


def test_a_script_does_not_outlive_kill_9(interrupt):
    _, family = interrupt(signal.SIGKILL)
    assert len(family) >= 2 and all(gone(process.pid) for process in family)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (9, -9)])
@pytest.mark.own_cache
def test_a_download_that_was_stopped_leaves_nothing_half_built(
    torchbisect, command, index, number, code
):
    index.fail("GET /files/torch-1.2", "stall", after=1)  # the first request is for its metadata
    process = torchbisect.start(*command)
    assert index.stalled.wait(120)
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number)
    assert torchbisect.finish(process).code == code
    assert family and all(gone(child.pid) for child in family)
    index.heal()
    ran = torchbisect(*command)
    assert ran.edges == EDGE
    assert not any(p["cached"] for p in ran.result["probes"] if p["version"] == "1.2.0")
