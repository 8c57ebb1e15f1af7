"""Noting what the workload receives over HTTP, by which a downloaded file is known."""

from __future__ import annotations

import functools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST = 10_000


class Bodies:
    def __init__(self) -> None:
        self._bodies: list[_Body] = []

    def watch(self, client: Any) -> None:
        """`client` is `http.client`, on which urllib and requests are built."""
        for name in ("read", "read1", "readinto"):
            setattr(client.HTTPResponse, name, self._noting(getattr(client.HTTPResponse, name)))

    def checksums(self) -> list[list[int]]:
        """Return the length and the CRC-32 of each."""
        return [[body.size, body.checksum] for body in self._bodies if body.size]

    def _noting(self, read: Any) -> Any:
        import zlib

        @functools.wraps(read)
        def noting(response: Any, *arguments: Any, **named: Any) -> Any:
            body = vars(response).get("_torchbisect_body")
            if body is None:
                body = response._torchbisect_body = _Body()
                if len(self._bodies) < _MOST:
                    self._bodies.append(body)
            before = body.size
            got = read(response, *arguments, **named)
            if got and body.size == before:  # one of these methods may call another
                piece = memoryview(arguments[0]).cast("B")[:got] if isinstance(got, int) else got
                body.size, body.checksum = before + len(piece), zlib.crc32(piece, body.checksum)
            return got

        return noting


class _Body:
    size = checksum = 0
