"""How the work tells a front end what is going on."""

from __future__ import annotations

import contextlib
from enum import Enum, auto

from torchbisect.model.errors import InputError


class Reply(Enum):
    OLD = auto()
    NEW = auto()
    SKIP = auto()
    RETRY = auto()


class Progress:
    """Ignores everything. The terminal overrides it. Methods are called from several threads."""

    def tell(self, line: str) -> None:
        """Something has happened that is worth a line."""

    def during(self, activity: str) -> contextlib.AbstractContextManager[None]:
        """Something is under way until the block ends."""
        return contextlib.nullcontext()

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """The block may write to the terminal."""
        return contextlib.nullcontext()

    def ask(self, event: object) -> Reply:
        """What a person makes of a run."""
        raise InputError("There is nobody to ask.", "Run `torchbisect --ask` as a command.")
