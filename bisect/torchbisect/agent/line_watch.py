"""Judging a run by what one of its lines computes, for ``--watch FILE:LINE``."""

from __future__ import annotations

import sys
import zlib
from array import array
from typing import Any

from ..model.messages import Orders
from ..model.study_messages import Operation, Site, StudyOrders
from .fingerprints import Fingerprint
from .imports import Hooks
from .operations import Entry, OperationLog

_MOST_OUTCOMES, _MOST_BYTES = 2000, 200_000_000


class LineWatch(OperationLog):
    def __init__(self, orders: Orders, study: StudyOrders, hooks: Hooks) -> None:
        super().__init__(orders, study, hooks)
        self.values: dict[str, Any] = {}
        """This has each distinct outcome: floats as they are, and all else as checksums."""
        self._line = study.line
        self._gates: set[str] = set()
        self._sites_seen = self._size = 0
        self._read: dict[str, Fingerprint] = {}
        self._outcomes: set[object] = set()

    def due(self, gate: str) -> bool:
        if self._sites_seen != len(self.sites):
            self._sites_seen = len(self.sites)
            self._gates = {site.gate for site in self.sites.values() if self._is_watched(site)}
        has_room = len(self._outcomes) < _MOST_OUTCOMES and self._size < _MOST_BYTES
        return gate in self._gates and has_room and super().due(gate)

    def pop(self, result: Any) -> Fingerprint:
        operation = self.open[-1].operation
        found = super().pop(result)
        if self._is_watched(self.sites[operation.site]):
            self._note(operation)
        if not self.open:
            self._read.clear()
        return found

    def _note(self, operation: Operation) -> None:
        digests = operation.result, *(states[-1] for states in operation.changed.values())
        alarms = sorted({text.partition(":")[0] for text in (operation.raised, *operation.warned)})
        outcome = operation.site, digests, *alarms
        if outcome in self._outcomes:
            return
        self._outcomes.add(outcome)
        name = f"{len(self._outcomes):04}: {operation.module or self.sites[operation.site].code}"
        numbers: list[Any] = [zlib.crc32(repr(alarms).encode())]
        for digest in filter(self._read.__contains__, digests):
            self._size += self._read[digest].size
            for _, shape, dtype, encoding, body in self._read[digest].parts:
                is_float = encoding[1:2] == "f" and ("numpy" in sys.modules or encoding == "=f8")
                numbers[0] = zlib.crc32(f"{shape} {dtype}".encode(), numbers[0])
                if not is_float:
                    numbers[0] = zlib.crc32(body, numbers[0])
                elif "numpy" in sys.modules:
                    numbers.append(sys.modules["numpy"].frombuffer(body, encoding))
                else:
                    numbers.append(array("d", body))
        self.values[name] = {"checksum": numbers[0], "floats": numbers[1:]}

    def _is_watched(self, site: Site) -> bool:
        return f"{site.file}:{site.line}" == self._line

    def _store(self, entry: Entry, found: Fingerprint) -> None:
        self._read[found.digest] = found

    def _flush(self) -> None:
        self._batch.clear()
