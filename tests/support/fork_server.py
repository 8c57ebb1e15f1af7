"""A program that imports torchbisect once, and runs each command in a fork of itself.

Its argument is a socket. Each message there carries four descriptors: a connection for the command,
and its standard streams. The connection brings one line of JSON with the arguments, the folder and
the variables. It is answered with the command's process id, and later with its exit status.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import pkgutil
import runpy
import socket
import sys
import tempfile
from pathlib import Path

LATE_LIBRARIES = ("numpy", "pydantic.type_adapter", "pyflakes.checker", "pypi_simple")
"""The tool imports these only when it needs them."""
SAMPLES = Path(__file__).parents[1] / "data" / "released"
status = 1


def exit_at_once():
    """Skip the interpreter's teardown, which takes longer than many commands do."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def import_everything():
    import torchbisect

    own = (module.name for module in pkgutil.walk_packages(torchbisect.__path__, "torchbisect."))
    for name in (*own, *LATE_LIBRARIES):
        if not {"__main__", "agent", "cluster"} & set(name.split(".")):
            with contextlib.suppress(Exception):  # the command that needs it will say what is wrong
                importlib.import_module(name)


def warm_up():
    """Compile the page's templates and load the text models, as every bisection would again."""
    with contextlib.suppress(Exception):  # as above
        from torchbisect import report, workload

        workload.load(str(SAMPLES / "repro.py"))
        report.to_html(report.load(SAMPLES / "result.json"))


def serve(requests):
    """Return a command's descriptors in a new child, or None once the tests are over."""
    children = set()
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        children = {pid for pid in children if not os.waitpid(pid, os.WNOHANG)[0]}
        if not (pid := os.fork()):
            return descriptors
        children.add(pid)
        for descriptor in descriptors:
            os.close(descriptor)
    for pid in children:
        os.waitpid(pid, 0)
    return None


def become_command(connection, *streams):
    """Fork again. The parent reports how the child ends, and only the child returns."""
    with socket.socket(fileno=connection) as tests, tests.makefile("rb") as lines:
        arguments, folder, variables = json.loads(lines.readline())
        if pid := os.fork():
            for stream in streams:
                os.close(stream)
            tests.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
        os.setsid()
        tests.sendall(b"%d\n" % os.getpid())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    sys.argv[1:] = arguments


if __name__ == "__main__":
    atexit.register(exit_at_once)  # first, so that it runs after the tool's own handlers
    del sys.path[0]
    import_everything()
    warm_up()
    gc.freeze()
    with socket.socket(fileno=int(sys.argv[1])) as requests:
        descriptors = serve(requests)
    if descriptors:
        become_command(*descriptors)
        try:
            runpy.run_module("torchbisect", run_name="__main__", alter_sys=True)
        except SystemExit as ending:
            status = ending.code or 0
