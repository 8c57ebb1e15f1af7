"""Marking what reaches standard error without the workload having written it.

The marks go into the stream itself, so they also enclose what native code writes meanwhile.
`model/output.py` takes them out again.
"""

from __future__ import annotations

import contextlib
import os
from typing import Iterator

from ..model.messages import BEGIN, END


class Chatter:
    def __init__(self) -> None:
        self._stream = os.dup(2)
        self._identity = os.fstat(self._stream)

    @contextlib.contextmanager
    def marked(self) -> Iterator[None]:
        self._write(BEGIN)
        try:
            yield
        finally:
            self._write(END)

    def _write(self, mark: bytes) -> None:
        # The workload may have closed the descriptor, and opened a file of its own with it.
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(self._stream), self._identity):
                os.write(self._stream, mark)
