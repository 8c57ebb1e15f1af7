"""A signal ends any work, and what a killed command leaves is removed by the next."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import posix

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


@pytest.mark.parametrize("within", ["scratch.for_command", "contextlib.nullcontext"])
def test_the_folder_of_a_killed_process_goes_and_no_other(tmp_path, monkeypatch, within):
    """The Python API and a worker of a cluster are no commands."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (mine := tmp_path / "tb-notes").mkdir()
    (mine / "file").touch()
    source = f"""
import contextlib, sys
from torchbisect.model import blobs, scratch
with {within}(), scratch.temporary_folder() as folder:
    (folder / "link").symlink_to({str(mine)!r})
    print(blobs.put([b"output"]).path, flush=True)
    sys.stdin.read()
"""
    with start(source, stdin=subprocess.PIPE) as process:
        try:
            theirs = Path(process.stdout.readline().decode().strip())
            start(source, stdin=subprocess.DEVNULL).communicate()
            assert theirs.exists()
        finally:
            process.kill()
    start(source, stdin=subprocess.DEVNULL).communicate()
    assert sorted(tmp_path.rglob("*")) == [mine, mine / "file"]
