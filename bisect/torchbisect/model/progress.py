"""How the work tells a front end what is going on."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from torchbisect.model.errors import InputError

if TYPE_CHECKING:
    from torchbisect.model.records import Answer, Run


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

    def confirm(self, question: str) -> bool:
        """Return whether a person is there, and says yes."""
        return False

    def ask(self, title: str, run: Run, files: list[Path]) -> Answer | None:
        """Return what a person makes of a run, or None if they want it run again."""
        raise InputError("There is nobody to ask.", "Run `torchbisect --ask` as a command.")
