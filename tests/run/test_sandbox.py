import os
import sys
from pathlib import Path

import psutil
import pytest

from support import sandboxed
from torchbisect.model.errors import InputError
from torchbisect.run import sandbox

TRY = """
import os, socket, sys, torch
try:
    {}
    print("allowed")
except OSError:
    print("denied")
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="about bubblewrap")


def attempt(run, statement):
    return [run(TRY.format(statement), sandbox=on).stdout.strip() for on in (False, True)]


@sandboxed
def test_there_is_no_network(run, index):
    port = index.base.rpartition(":")[2]
    statement = f"socket.create_connection(('127.0.0.1', {port}), 5).close()"
    assert attempt(run, statement) == ["allowed", "denied"]


@sandboxed
@pytest.mark.parametrize("place", ["home", "scripts"])
def test_the_users_files_cannot_be_read(bench, run, tmp_path, monkeypatch, place):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (private := tmp_path / place / "private.txt").write_text("private")
    assert attempt(run, f"open({str(private)!r}).read()") == ["allowed", "denied"]


@sandboxed
@pytest.mark.parametrize("file", ["torch.__file__", "os.path.join(sys.prefix, 'pyvenv.cfg')"])
def test_the_environment_is_read_only(run, file):
    assert attempt(run, f"open({file}, 'a').close()") == ["allowed", "denied"]


@sandboxed
def test_only_listed_and_given_variables_get_in(run, monkeypatch):
    monkeypatch.setenv("MY_SECRET", "secret")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    source = "import os\nprint(*map(os.getenv, ['MY_SECRET', 'OMP_NUM_THREADS', 'GIVEN', 'HOME']))"
    seen = run(source, sandbox=True, variables=(("GIVEN", "yes"),))
    assert seen.stdout == "None 1 yes <run>/home\n"


@sandboxed
def test_a_script_has_its_modules_a_private_folder_and_workers(bench, run):
    (bench.folder / "sibling.py").write_text("from package import WORD")
    (bench.folder / "package").mkdir()
    (bench.folder / "package" / "__init__.py").write_text("WORD = 'beside'")
    (bench.folder / "unrelated.py").touch()
    source = """
        import multiprocessing, os, sibling
        if __name__ == "__main__":
            open("written", "w").close()
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(len, [sibling.WORD]), sorted({*os.listdir()} - {"__pycache__"}))
    """
    assert (
        run(source, sandbox=True).stdout == "[6] ['package', 'repro.py', 'sibling.py', 'written']\n"
    )
    assert not (bench.folder / "written").exists() and not Path("written").exists()


@sandboxed
@linux
def test_its_own_loopback_works_by_name(run):
    source = """
        import socket
        server = socket.create_server(("localhost", 0))
        socket.create_connection((socket.gethostname(), server.getsockname()[1]))
    """
    assert run(source, sandbox=True).status == "ok"


@sandboxed
def test_a_crash_and_an_exit_status_are_told_apart(run):
    crash = run("import ctypes\nctypes.string_at(0)", sandbox=True)
    assert (crash.status, crash.signal) == ("crashed", "SIGSEGV")
    assert run("raise SystemExit(139)", sandbox=True).exit_code == 139


@sandboxed
@linux
def test_a_hang_is_stopped_with_all_it_started(run):
    mark = os.urandom(8).hex()
    source = f"""
        import subprocess, time
        subprocess.Popen(["sh", "-c", "sleep 600; : {mark}"], env={{}}, start_new_session=True)
        time.sleep(600)
    """
    seen = run(source, sandbox=True, timeout=2)
    assert seen.status == "timeout" and '"repro.py", line 4' in seen.stack
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    assert not [command for command in commands if mark in " ".join(command)]


@linux
@pytest.mark.parametrize(
    ("program", "said"),
    [(None, "apt install bubblewrap"), ("echo No permission >&2; exit 1", "No permission")],
)
def test_without_a_working_sandbox_it_refuses(tmp_path, monkeypatch, program, said):
    if program:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{program}\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=said):
        sandbox.require.__wrapped__()


def test_the_macos_profile_denies_by_default_and_quotes_paths(tmp_path):
    profile = sandbox.macos_profile([tmp_path / 'a"b'], [tmp_path / "run"], "cpu")
    assert profile.startswith("(version 1) (deny default)")
    assert 'a\\"b")' in profile and "iokit" not in profile
    assert "(socket-domain AF_UNIX)" in profile and "(remote ip" not in profile
    assert "iokit" in sandbox.macos_profile([], [tmp_path], "mps")


@sandboxed
def test_results_in_the_home_and_the_temporary_folder_are_kept(run):
    source = """
        import os
        for folder in ("HOME", "TMPDIR"):
            open(os.environ[folder] + "/result", "w").write("x")
    """
    assert {file.name for file in run(source, sandbox=True).files} == {
        "~/result",
        "<run>/tmp/result",
    }
