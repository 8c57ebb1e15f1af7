"""The moment between the script's exit handlers and the interpreter's teardown."""

from __future__ import annotations

import atexit
import contextlib
import os
from typing import Any


def arrange(job: dict[str, Any], record: dict[str, Any]) -> None:
    """Marks that moment in both streams, so that whatever the teardown prints can be told apart.

    Handlers run last to first, so this has to be called before the script.
    """
    pid, streams = os.getpid(), {number: os.fstat(number) for number in (1, 2)}

    def end() -> None:
        if os.getpid() != pid:
            return
        for number, original in streams.items():
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(number), original):
                    os.write(number, job["end_mark"].encode())
        if job["hasty"] and record.get("exit") in (None, 0, 1):
            os._exit(record.get("exit") or 0)

    atexit.register(end)
