"""Ending the command within seconds of a signal, whatever it is doing."""

from __future__ import annotations

import contextlib
import os
import signal
import threading

from torchbisect.cli import exit_codes

GRACE_SECONDS = 8
"""The time that the command has for its partial report and for tidying up."""
_SHOW_CURSOR = b"\x1b[?25h"


def interrupt_on_any() -> None:
    """Make SIGTERM and SIGHUP act as Ctrl-C."""
    # A shell starts background jobs with SIGINT ignored, and `kill -INT` should still work.
    signal.signal(signal.SIGINT, _interrupt)
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    deadline = threading.Timer(GRACE_SECONDS, _leave)
    deadline.daemon = True
    deadline.start()
    raise KeyboardInterrupt


def _leave() -> None:
    """This is as safe as a kill: the runs' watchdogs stop them, and the next command tidies up."""
    with contextlib.suppress(OSError):
        os.write(2, (_SHOW_CURSOR if os.isatty(2) else b"") + b"Interrupted.\n")
    os._exit(exit_codes.INTERRUPTED)
