"""A signal ends any work, and what a killed command leaves is removed by the next."""

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from support import posix
from torchbisect.system import scratch

pytestmark = posix


def start(source, **options):
    return subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE, **options)


def test_work_that_goes_on_after_sigterm_is_cut_short():
    source = """
import time
from torchbisect.cli import signals
signals.GRACE_SECONDS = 0.1
signals.interrupt_on_any()
try:
    print(flush=True)
    time.sleep(600)
except KeyboardInterrupt:
    while True:
        pass
"""
    with start(source) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        try:
            assert process.wait(120) == 130
        finally:
            process.kill()


def test_the_folder_of_a_killed_command_goes_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(scratch.blobs, "_folders", [])
    (mine := tmp_path / "tb-notes").mkdir()
    (mine / "file").touch()
    source = f"""
import os, tempfile, time
from torchbisect.system import scratch
with scratch.for_command():
    folder = tempfile.mkdtemp()
    os.symlink({str(mine)!r}, folder + "/link")
    print(folder, flush=True)
    time.sleep(600)
"""
    with start(source) as process:
        try:
            theirs = Path(process.stdout.readline().decode().strip())
            with scratch.for_command():
                assert theirs.exists()
        finally:
            process.kill()
    with scratch.for_command():
        assert not theirs.exists()
    assert sorted(tmp_path.rglob("*")) == [mine, mine / "file"]
