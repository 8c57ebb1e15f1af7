"""What Ctrl-C keeps, and what the next command makes of it."""

import os
import signal

import pytest

from support import posix, wheel
from support.history import QUICK
from support.waiting import eventually

pytestmark = posix
EDGE = [("1.1.0", "1.2.0")]
HANGS = """
import os, sys, time, torch
if ({when}) and os.path.exists(os.environ["GATE"]):
    os.remove(os.environ["GATE"])
    time.sleep(600)
"""


@pytest.fixture
def interrupt(torchbisect, shared):
    gate = shared / "gate"
    torchbisect.env["GATE"] = str(gate)

    def interrupt(*words, first=lambda process: None):
        gate.touch()
        process = torchbisect.start(*words)
        assert eventually(lambda: not gate.exists())
        first(process)
        os.killpg(process.pid, signal.SIGINT)
        return torchbisect.finish(process)

    return interrupt


def test_the_release_is_printed_before_the_cause_and_outlasts_ctrl_c(
    torchbisect, command, interrupt
):
    traced = HANGS.format(when="sys.gettrace() or sys.getprofile()")
    torchbisect.write(f"{traced}torch.ones(torch.WIDTH)")
    words, lines = [word for word in command if word != "--no-explain"], []
    ran = interrupt(*words, first=lambda process: lines.append(process.stdout.readline()))
    assert lines[0].startswith("Changed in torch 1.2.0")
    assert (ran.code, ran.result["verdict"], ran.edges) == (130, "changed", EDGE)
    assert ran.result["interrupted"] and ran.result["summary"] == lines[0].strip()


@pytest.mark.parametrize(
    "reads",
    ["open('data.txt').close()", "if not os.path.exists('data.txt'): sys.exit()"],
    ids=["raises", "goes on without it"],
)
def test_runs_from_before_a_missing_file_was_supplied_are_dropped(
    torchbisect, command, interrupt, reads
):
    counts = "import os\nlog = open(os.environ['GATE'] + '.log', 'ab', 0)\nlog.write(b'x')"
    hangs = HANGS.format(when="log.tell() == 2")
    torchbisect.write(f"{counts}{hangs}{reads}\ntorch.ones(torch.WIDTH)")
    assert interrupt(*command).code == 130
    torchbisect.write("", "data.txt")
    ran = torchbisect(*command)
    assert ran.edges == EDGE, ran
    assert not any(probe["failures"] for probe in ran.result["probes"])


def test_the_search_for_the_cause_goes_on_where_it_was(torchbisect, command, interrupt, shared):
    notes = (
        "import os, sys\nstudied = bool(sys.gettrace() or sys.getprofile())\n"
        "with open(os.environ['GATE'] + '.log', 'a') as log: log.write('traced ' * studied)\n"
    )
    swapped = HANGS.format(when="'overlay' in os.environ.get('PYTHONPATH', '')")
    torchbisect.write(f"{notes}{swapped}torch.ones(torch.WIDTH)")
    words = [word for word in command if word != "--no-explain"] + ["--in-place"]
    assert interrupt(*words).code == 130
    log = shared / "gate.log"
    assert log.read_text()
    assert torchbisect(*words).result["changes"][0]["explanation"]["proved"]
    in_two_parts = log.read_text()
    log.unlink()
    torchbisect(*words)
    assert log.read_text() == in_two_parts


def test_a_supplied_package_is_supplied_again(torchbisect, index, interrupt):
    index.add(wheel("setuptools", "50.0", {"pkg_resources.py": ""}))
    index.add(
        *(wheel("lib", f"{n}.0", {"lib.py": f"import pkg_resources\nN = {n}"}) for n in "123")
    )
    hangs = HANGS.format(when="lib.N == 2").replace("torch", "lib")
    words = torchbisect.write(f"{hangs}assert lib.N > 1"), "--package", "lib", *QUICK
    interrupt(*words, "--from", "1", "--to", "3")
    ran = torchbisect(*words, "--from", "1", "--to", "3")
    assert ran.edges == [("1.0", "2.0")] and "starts again" not in ran.stderr, ran
