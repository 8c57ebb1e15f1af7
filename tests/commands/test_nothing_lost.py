"""The whole command, where a workload keeps or changes things outside its folder."""

import shutil

import pytest

from support import posix
from support.history import EDGE, ENDS, QUICK, history

pytestmark = posix


@pytest.fixture(params=["overlay", "copy"])
def command(request, torchbisect, index, tmp_path):
    index.add(*history())
    (tmp_path / "home").mkdir()
    torchbisect.env["HOME"] = str(tmp_path / "home")
    if request.param == "copy":
        # As in a container: no right to mount, and a folder of another user's.
        if not shutil.which("setpriv") or torchbisect.folder.stat().st_uid:
            pytest.skip("needs root and setpriv")
        shutil.chown(torchbisect.folder, 4321)
        rights = "--bounding-set", "-sys_admin", "--inh-caps", "-sys_admin"
        torchbisect.wrapper = ["setpriv", *rights]
    return torchbisect


def test_a_result_that_is_cached_in_the_home_folder_does_not_decide_for_all(command, tmp_path):
    script = command.write("""
        import pathlib, torch
        kept = pathlib.Path.home() / ".cache" / "answer"
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(str(torch.NEW))
        print(kept.read_text())
    """)
    ran = command(script, *ENDS, *QUICK)
    assert ran.edges == EDGE, ran
    assert not (tmp_path / "home/.cache/answer").exists()


@pytest.mark.parametrize("command", ["copy"], indirect=True)
def test_a_write_that_cannot_be_kept_apart_stops_the_command(command, tmp_path):
    (log := tmp_path / "log.txt").write_text("mine")
    ran = command(command.write(f"import os, torch\nos.system('echo >> {log}')"), *ENDS, *QUICK)
    assert (ran.code, log.read_text()) == (2, "mine"), ran
    assert "log.txt" in ran.stderr and "--in-place" in ran.stderr
