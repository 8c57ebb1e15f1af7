"""A loopback HTTPS proxy that holds all of its downloads, together, to one rate."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import threading
import time
from collections.abc import Iterator
from socketserver import StreamRequestHandler, ThreadingTCPServer
from unittest import mock


class _Proxy(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, megabits: float) -> None:
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self._bytes_per_second = megabits * 1e6 / 8
        self._lock = threading.Lock()
        self._busy_until = 0.0

    def delay(self, size: int) -> None:
        with self._lock:
            # A tenth of a second of credit makes up for sleeps that end late.
            start = max(self._busy_until, time.monotonic() - 0.1)
            self._busy_until = end = start + size / self._bytes_per_second
        time.sleep(max(end - time.monotonic(), 0))


class _Tunnel(StreamRequestHandler):
    server: _Proxy

    def handle(self) -> None:
        host, _, port = self.rfile.readline().split()[1].decode().rpartition(":")
        while self.rfile.readline().strip():
            pass
        with contextlib.suppress(OSError), socket.create_connection((host, int(port))) as index:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                for source in select.select([self.connection, index], [], [])[0]:
                    data = source.recv(2**18)
                    if not data:
                        return
                    if source is index:
                        self.server.delay(len(data))
                    (self.connection if source is index else index).sendall(data)


@contextlib.contextmanager
def held_to(megabits: float) -> Iterator[None]:
    """Send the HTTPS traffic of the commands that are started in the block through the proxy."""
    with _Proxy(megabits) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_address[1]}"
        with mock.patch.dict(os.environ, HTTPS_PROXY=address, https_proxy=address):
            yield
        proxy.shutdown()
