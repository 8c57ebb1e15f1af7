"""cache, releases and exec, and bisections that are confined or offline."""

import sys

import pytest

from support import sandboxed, torch

EDGE = [("1.1.0", "1.2.0")]


@pytest.mark.own_cache
def test_cache_commands_touch_only_what_the_tool_made(torchbisect, command):
    foreign = [torchbisect.cache / name for name in ("notes.txt", "envs/mine", "uv/mine")]
    for file in foreign:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")

    def listed():
        lines = torchbisect("cache", "list").stdout.splitlines()
        return sorted(line.split()[1] for line in lines if line.startswith("torch"))

    assert torchbisect(*command).edges == EDGE
    assert listed() == ["1.0.0", "1.1.0", "1.2.0"]

    next(torchbisect.cache.glob("*/envs/torch-1.1.0-*/**/torch/version.py")).unlink()
    assert torchbisect("cache", "prune").stdout.startswith("Freed")
    assert listed() == ["1.0.0", "1.2.0"]

    assert torchbisect("cache", "clean").code == 0
    assert not list(torchbisect.cache.rglob("*.py"))
    assert [file.read_text() for file in foreign] == ["mine"] * 3


@pytest.mark.own_cache
def test_releases_shows_the_plan_and_installs_nothing(torchbisect, command, index):
    index.add(torch("1.3.0", tag="cp27-cp27mu-linux_ppc64le"))
    ran = torchbisect("releases", "--from", "1.2", "--json", "-")
    usable, unusable = ran.result
    assert (usable["version"], usable["python"]) == ("1.2.0", f"3.{sys.version_info[1]}")
    assert usable["size"] > 0 and not usable["cached"]
    assert unusable["wheel"] is None and unusable["reason"].startswith("no wheel for")
    assert not index.downloads()

    mistyped = torchbisect("releases", "--from", "1.7")
    assert mistyped.code == 2 and "The nearest are 1.2.0, 1.3.0" in mistyped.stderr


@pytest.mark.own_cache
def test_exec_is_that_releases_python(torchbisect, command):
    program = "import sys, torch; print(torch.__version__, input(), sys.argv[1:]); sys.exit(7)"
    ran = torchbisect("exec", "1.1", "--", "-c", program, "--flag", stdin="typed\n")
    assert (ran.code, ran.stdout) == (7, "1.1.0 typed ['--flag']\n")
    rows = torchbisect("releases", "--json", "-").result
    assert [row["version"] for row in rows if row["cached"]] == ["1.1.0"]


@pytest.mark.own_cache
def test_offline_works_from_the_cache(torchbisect, command, index):
    cold = torchbisect(*command, "--offline")
    assert cold.code == 4 and "without --offline" in cold.stderr
    assert not index.requests

    assert torchbisect(*command).edges == EDGE
    index.requests.clear()
    assert torchbisect(*command, "--offline").edges == EDGE
    assert not index.requests


@sandboxed
@pytest.mark.own_cache
def test_a_sandboxed_bisection_cannot_reach_the_network(torchbisect, command, index):
    torchbisect.write(f"""
        import contextlib, torch, urllib.request
        with contextlib.suppress(OSError):
            urllib.request.urlopen("{index.base}/reached", timeout=5)
        torch.ones(torch.WIDTH)
    """)
    assert torchbisect(*command, "--sandbox").edges == EDGE
    assert "GET /reached" not in index.requests
    assert list(torchbisect.cache.glob("*/envs/torch-1.2.0-*/**/torch/__pycache__/*.pyc"))
    assert torchbisect(*command, "--no-sandbox").edges == EDGE
    assert "GET /reached" in index.requests


@pytest.mark.skipif(sys.platform == "darwin", reason="its sandbox is part of the system")
@pytest.mark.own_cache
def test_a_sandbox_that_is_not_there_is_refused(torchbisect, command, index, tmp_path):
    ran = torchbisect(*command, "--sandbox", env={"PATH": str(tmp_path)})
    assert ran.code == 2 and "bubblewrap" in ran.stderr
    assert not index.downloads()
