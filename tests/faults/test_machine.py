"""The network and the disk fail."""

import shlex
import sys

import pytest

from support import sandboxed, torch

small_disk = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap mounts the small disk")


@pytest.mark.own_cache
def test_network_faults_exit_4_and_are_not_remembered(torchbisect, command, index):
    for path, fault in [("/simple/torch", 503), ("/torch-1.2", "cut")]:
        index.fail(path, fault)
        ran = torchbisect(*command)
        assert (ran.code, ran.stdout) == (4, ""), ran
        assert "Check the network" in ran.stderr and "Traceback" not in ran.stderr
        index.heal()
    ran = torchbisect(*command)
    assert ran.edges == [("1.1.0", "1.2.0")]
    assert {probe["status"] for probe in ran.result["probes"]} == {"ok"}


def test_an_unreachable_index_exits_4_without_its_password(torchbisect, command, unreachable):
    ran = torchbisect(*command, "--index", unreachable.replace("//", "//me:secret@"))
    assert ran.code == 4
    assert unreachable in ran.stderr and "secret" not in ran.stderr


@pytest.mark.own_cache
def test_without_pytorchs_index_one_line_says_what_is_used(torchbisect, command, index):
    ran = torchbisect("releases", env={"TORCHBISECT_INDEX": None, "PIP_INDEX_URL": index.url})
    assert ran.code == 0 and "1.2.0" in ran.stdout
    assert ran.stderr == f"PyTorch's own index can't be reached: using {index.url} instead.\n"


@sandboxed
@small_disk
@pytest.mark.parametrize(
    ("full", "free"),
    [("cache", 0), ("cache", 1_500_000), ("tmp", 40_000)],
    ids=["from the start", "while unpacking", "while the script runs"],
)
@pytest.mark.own_cache
def test_a_full_disk_exits_4_and_is_not_remembered(torchbisect, command, index, full, free):
    index.add(torch("1.2.0", "WIDTH = 2", files={"torch/lib.bin": bytes(3_000_000)}))
    disk = torchbisect.cache if full == "cache" else torchbisect.folder.with_name("tmp")
    disk.mkdir(exist_ok=True)
    filler, size = shlex.quote(str(disk / "filler")), 8 * 2**20
    twice = f'head -c {size - free} /dev/zero > {filler}; "$@"; echo "exit $?"; rm {filler}; "$@"'
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", str(size), "--tmpfs", str(disk)]
    torchbisect.wrapper = [*mount, "sh", "-c", twice, "sh"]
    ran = torchbisect(*command, "--from", "1.1", env={"TMPDIR": str(disk)} if full == "tmp" else {})
    assert ran.stdout.startswith("exit 4\n"), ran
    assert "space" in ran.stderr and "itself failed" not in ran.stderr
    assert ran.edges == [("1.1.0", "1.2.0")]


@pytest.mark.own_cache
def test_a_release_that_cannot_fit_exits_4(torchbisect, command):
    ran = torchbisect(*command, "--cache-limit", "1kB")
    assert ran.code == 4
    assert "Raise --cache-limit" in ran.stderr


@pytest.mark.parametrize("path", ["missing/report.html", ".", "repro.py"])
@pytest.mark.own_cache
def test_an_unwritable_report_path_is_found_before_the_work(torchbisect, command, index, path):
    ran = torchbisect(*command, "--report", path)
    assert (ran.code, index.requests) == (2, [])
    assert path in ran.stderr


@pytest.mark.own_cache
def test_two_commands_share_a_cache(torchbisect, command, index):
    started = [torchbisect.start(*command, "--report", f"{name}.html") for name in "ab"]
    assert [torchbisect.finish(one).edges for one in started] == [[("1.1.0", "1.2.0")]] * 2
    assert len(list(torchbisect.cache.glob("*/envs/*/*/pyvenv.cfg"))) == 3
