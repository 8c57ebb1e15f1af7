"""Finding out whether the workload asked torch for a device that the run does not have.

No message is known in advance. When the workload has ended, torch is asked for each other device,
and its refusal is compared with the errors that the workload met.
"""

from __future__ import annotations

import sys
import warnings

from ..model.messages import Omission, Record
from .imports import SITE, Hooks, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

NOTE_CAUGHT = "getattr(__import__('sys'), '_torchbisect_caught', int)()"
"""This starts each handler of the script. It does nothing in a process that is not watched."""
_MOST_ERRORS = 200


class Refusals:
    def __init__(self, device: str, hooks: Hooks) -> None:
        self._device = device
        self._caught: set[str] = set()
        vars(sys)["_torchbisect_caught"] = self._note_caught
        if device == "cpu":
            hooks.after("torch.cuda", lambda cuda: patch(cuda, "_lazy_init", self._start_cuda))

    def _start_cuda(self, start: Any) -> Any:
        """This also sees a refusal that is caught outside the script, in a module or a test."""
        try:
            return start()
        except Exception:
            if not _called_by_another_package():
                self._note_caught()
            raise

    def _note_caught(self) -> None:
        error = sys.exc_info()[1]
        if isinstance(error, (RuntimeError, AssertionError)) and len(self._caught) < _MOST_ERRORS:
            self._caught.update(_first_line(text) for text in error.args if isinstance(text, str))

    def omission(self, record: Record) -> Omission | None:
        """Its subject is the first line of torch's refusal."""
        uncaught = record.error, *(test.error for test in record.tests.values())
        met = self._caught | {_first_line(error.message) for error in uncaught if error}
        if met and "torch" in sys.modules:
            for refusal in _refusals(sys.modules["torch"], self._device):
                if refusal in met:
                    return Omission("device", refusal, None)
        return None


def _called_by_another_package() -> bool:
    """A library may try CUDA just to learn whether it is there."""
    frame = sys._getframe(3)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] == "torch":
        frame = frame.f_back
    return frame.f_code.co_filename.startswith(SITE)


def _refusals(torch: Any, own: str) -> Iterator[str]:
    ways: list[Callable[[str], object]] = [
        lambda device: torch.ones(1, device=device),
        lambda device: torch.ones(1, device="cpu").to(device),
    ]
    for way in ways:
        # If the CPU fails too, torch is broken, and no device is to blame.
        if not _failure(way, "cpu"):
            others = (device for device in ("cuda", "cuda:0", "mps", "mps:0") if own not in device)
            yield from filter(None, (_failure(way, device) for device in others))


def _failure(way: Callable[[str], object], device: str) -> str:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            way(device)
    except Exception as error:
        return _first_line(str(error))
    return ""


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]
