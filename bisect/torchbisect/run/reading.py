"""`launch` returns the `Run` itself, and `commands/check.py` has yet to take it from there."""

from torchbisect.model.messages import Record
from torchbisect.model.records import Run
from torchbisect.run.request import RunRequest


def read(launched: tuple[Run, Record], request: RunRequest) -> Run:
    return launched[0]
