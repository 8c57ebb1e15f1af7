"""Starting the command without paying for an interpreter and its imports."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


class ForkServer:
    """The process of fork_server.py."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._requests, theirs = socket.socketpair()
        program = Path(__file__).with_name("fork_server.py")
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, program, str(theirs.fileno())],
                env=variables,
                pass_fds=[theirs.fileno()],
                # Python sets its streams up for the kind of file that they are at its start.
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )

    def start(self, arguments: Sequence[str], folder: Path, variables: Mapping[str, str]) -> Fork:
        ours, theirs = socket.socketpair()
        stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
        sent = [theirs.detach(), stdin[0], stdout[1], stderr[1]]
        socket.send_fds(self._requests, [b"."], sent)
        for descriptor in sent:
            os.close(descriptor)
        ours.sendall(json.dumps([arguments, str(folder), variables]).encode() + b"\n")
        if not ours.recv(1, socket.MSG_PEEK):
            raise RuntimeError(self._process.stderr.read().decode())
        return Fork(ours, stdin[1], stdout[0], stderr[0])

    def close(self) -> None:
        self._requests.close()
        self._process.communicate()


class Fork:
    """A running command, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, connection: socket.socket, *streams: int) -> None:
        with connection:
            self._answers = connection.makefile("rb", buffering=0)
        self.pid = int(self._answers.readline())
        self.returncode: int | None = None
        self.stdin, self.stdout, self.stderr = (
            os.fdopen(stream, mode, encoding="utf-8", errors="replace")
            for stream, mode in zip(streams, "wrr", strict=True)
        )

    def poll(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            if not select.select([self._answers], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired("torchbisect", timeout)
            with self._answers:
                self.returncode = int(self._answers.readline())
        return self.returncode

    def communicate(self, text: str = "", timeout: float | None = None) -> tuple[str, str]:
        def feed() -> None:
            with contextlib.suppress(BrokenPipeError), self.stdin:
                self.stdin.write(text)

        with ThreadPoolExecutor(3) as pool:
            pool.submit(feed)
            stdout, stderr = pool.submit(self.stdout.read), pool.submit(self.stderr.read)
            try:
                self.wait(timeout)
            finally:
                self.kill()
        return stdout.result(), stderr.result()

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def __enter__(self) -> Fork:
        return self

    def __exit__(self, *_: object) -> None:
        for stream in (self.stdin, self.stdout, self.stderr):
            with contextlib.suppress(BrokenPipeError):
                stream.close()
        self.wait()
