"""Noticing that code may depend on the seed for hashing, which all forks of a process share.

Python has no hook for going through a set, so this replaces the iterator slot of the set types
until it has its answer. It is used on Linux only, in a run that a fresh process is compared with.
"""

from __future__ import annotations

import sys
import threading
from types import CodeType, FrameType
from typing import Any

from .imports import STANDARD_LIBRARY

_AGENT = __file__.rpartition("/")[0]
_TP_ITER = 27
"""The slot's place in ``PyTypeObject``, in pointers."""
_MOST_LOOKS = 100_000


class HashWatch:
    def __init__(self) -> None:
        self.seen = ""
        """The file and line."""
        self._looks = 0
        self._slots: list[tuple[Any, int]] = []

    def start(self) -> None:
        import ctypes

        self.seen, self._looks = "", 0
        self._callback = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(self._iterate)
        for kind in (set, frozenset):
            slot = ctypes.c_size_t.from_address(
                id(kind) + _TP_ITER * ctypes.sizeof(ctypes.c_void_p)
            )
            self._slots.append((slot, slot.value))
            slot.value = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        threading.setprofile(self._called)
        sys.setprofile(self._called)

    def stop(self) -> str:
        if self._slots:
            threading.setprofile(None)
            if sys.getprofile() == self._called:
                sys.setprofile(None)
        while self._slots:
            slot, original = self._slots.pop()
            slot.value = original
        return self.seen

    def _iterate(self, members: Any) -> Any:
        if _order_varies(members) or self._looks > _MOST_LOOKS:
            self._note(sys._getframe().f_back)
        self._looks += len(members)
        return _plain_iterator(members)

    def _called(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call" and _lists_a_set(frame.f_code):
            self._note(frame)
        elif event == "c_call":
            owner = getattr(function, "__self__", None)
            pops = type(owner) is set and function.__name__ == "pop"
            hashes = function is hash and frame.f_code.co_name != "__hash__"
            if hashes or (pops and _order_varies(owner)):
                self._note(frame)

    def _note(self, frame: FrameType | None) -> None:
        """The standard library counts when it works for the workload, but not for an import."""
        while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
            file = frame.f_code.co_filename
            # torch.manual_seed formats a stack, which goes through a set to no effect.
            if file.startswith((_AGENT, STANDARD_LIBRARY + "traceback.py")):
                return
            if not file.startswith((STANDARD_LIBRARY, "<frozen")):
                self.seen = f"{file}:{frame.f_lineno}"
                self.stop()
                return
            frame = frame.f_back


def _plain_iterator(members: Any) -> Any:
    return set.__iter__(members) if isinstance(members, set) else frozenset.__iter__(members)


def _order_varies(members: Any) -> bool:
    return len(members) > 1 and any(type(one) is not int for one in _plain_iterator(members))


def _lists_a_set(code: CodeType) -> bool:
    """Since Python 3.13, ``list`` reads a set without its iterator."""
    if sys.version_info < (3, 13) or "list" not in code.co_names:
        return False
    import opcode

    return "set" in code.co_names or opcode.opmap["BUILD_SET"] in code.co_code[::2]


WATCH = HashWatch()
