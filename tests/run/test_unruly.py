"""Scripts that crash, hang, flood or leave things behind."""

import sys
import tracemalloc

import pytest

from support import posix
from support.waiting import gone

LEAVE_CHILDREN = """
import os, subprocess, sys, time
sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
print(subprocess.Popen(sleeper).pid)
print(subprocess.Popen(sleeper, start_new_session=True).pid)
print(subprocess.Popen(sleeper, env={"SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}).pid)
if sys.platform == "linux": print(subprocess.Popen(sleeper, env={}, start_new_session=True).pid)
"""


@posix
def test_a_segfault_is_an_observation_with_a_stack(run):
    seen = run("import ctypes\nprint('before')\nctypes.string_at(0)")
    assert (seen.status, seen.signal, seen.stdout) == ("crashed", "SIGSEGV", "before\n")
    assert '"repro.py", line 3' in seen.stack
    assert "agent" not in seen.stack


def test_a_hang_is_an_observation_and_its_whole_tree_is_killed(run):
    seen = run(LEAVE_CHILDREN + "time.sleep(600)", timeout=2)
    assert seen.status == "timeout"
    assert '"repro.py", line 8' in seen.stack
    assert [gone(int(pid)) for pid in seen.stdout.split()] == [True] * (
        3 + (sys.platform == "linux")
    )


@posix
def test_children_left_behind_are_killed(run):
    seen = run(LEAVE_CHILDREN)
    assert seen.status == "ok"
    assert [gone(int(pid)) for pid in seen.stdout.split()] == [True] * (
        3 + (sys.platform == "linux")
    )


@posix
def test_a_forked_child_that_fails_does_not_speak_for_the_script(run):
    seen = run("import os\nif os.fork() == 0:\n    raise ValueError\nos.wait()\n'parent'.upper()")
    assert (seen.status, seen.error, seen.value) == ("ok", None, "'PARENT'")


def test_a_flood_of_output_keeps_its_head_and_tail_and_stays_out_of_memory(bench, run):
    run("pass")
    source = """
        import sys
        print("first")
        block = (b"x" * 99 + b"\\n") * 10_000
        for _ in range(100):
            sys.stdout.buffer.write(block)
        print("last")
    """
    job = bench.job("2.0.0", source)
    tracemalloc.start()
    try:
        seen = bench.runner.run(job)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seen.stdout.startswith("first\n") and seen.stdout.endswith("\nlast\n")
    assert "bytes left out" in seen.stdout
    # It takes 0.5 MB, but the figure covers every thread and table of the test process.
    assert peak < 25_000_000


def test_invalid_bytes_are_replaced(run):
    seen = run("import os\nos.write(1, b'a\\xff\\n')\nos.write(2, b'\\xc3')")
    assert (seen.stdout, seen.stderr) == ("a\ufffd\n", "\ufffd")


@pytest.mark.parametrize(
    "mischief",
    [
        "os.chdir(os.sep)",
        "sys.stdout.close(); sys.stderr = None",
        "os.closerange(3, 256)",
        "import builtins; builtins.open = None",
    ],
)
def test_the_record_survives_what_the_script_does_to_its_process(run, mischief):
    seen = run(f"import os, sys, torch\n{mischief}\ntorch.ones(2)")
    assert (seen.status, seen.watched.shape) == ("ok", [2])
