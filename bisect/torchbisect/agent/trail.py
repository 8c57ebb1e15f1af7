"""Keeping the operation under way on file, where it outlives a crash."""

from __future__ import annotations

import os
from typing import Any

from ..model.study_messages import Site


class Trail:
    """It stands in for the tracer, and overwrites the first line of the file for the stack."""

    def __init__(self, file: str, sites: dict[str, Site]) -> None:
        self._descriptor = os.open(file, os.O_WRONLY)
        self._sites = sites
        self._open: list[str] = []

    def begin(self, site: str, variables: object) -> str:
        self._open.append(site)
        self._write()
        return site

    def end(self, site: str, value: Any, variables: object) -> Any:
        while self._open and self._open.pop() != site:
            pass
        self._write()
        return value

    def operand(self, value: Any) -> Any:
        return value

    def each(self, site: str, items: Any) -> Any:
        return items

    def fail(self) -> None:
        pass

    def _write(self) -> None:
        site = self._sites[self._open[-1]] if self._open else None
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        os.write(self._descriptor, f"{site.line} {site.name:100.100}\n".encode() if site else b"\n")
