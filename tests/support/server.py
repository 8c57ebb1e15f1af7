"""A package index on loopback, which can be made to fail."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import re
import threading
from dataclasses import dataclass
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote
from zlib import crc32

from support.wheels import Wheel

NEEDS_OWN_CACHE = "this depends on what is cached, so the test needs @pytest.mark.own_cache"
_JSON = "application/vnd.pypi.simple.v1+json"


@dataclass(frozen=True)
class _File:
    wheel: Wheel
    path: str
    page: str
    uploaded: str | None
    yanked: bool
    sha256: str | None


@dataclass
class _Fault:
    pattern: str
    kind: int | str
    times: float
    after: int


class Listener(ThreadingHTTPServer):
    """A port on loopback, whose requests `owner` answers."""

    owner: Server
    request_queue_size = 128  # a connection that finds the queue full waits for a second

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Server:
    """`url` is a PEP 503 and 691 index. `pytorch` is laid out like PyTorch's, and is HTML only.

    An index's address is part of what names an environment, so tests that share a cache also take
    turns on one `shared` listener.
    """

    def __init__(self, shared: Listener | None = None) -> None:
        self.json = True
        self.ranges = False
        """Whether a part of a file is sent when it is asked for."""
        self.password: str | None = None
        """``user:password``, to be asked of every request."""
        self.requests: list[str] = []
        """Such as ``GET /simple/torch/``."""
        self.static: dict[str, bytes] = {}
        """Anything else to serve, by path."""
        self.stalled = threading.Event()
        """Set once a request has met the ``stall`` fault."""
        self._files: list[_File] = []
        self._faults: list[_Fault] = []
        self._healed = threading.Event()
        self._shared = shared
        self._http = shared or Listener()
        self._http.owner = self
        self.base = f"http://127.0.0.1:{self._http.server_port}"
        self.url, self.pytorch = f"{self.base}/simple", f"{self.base}/whl"

    def add(
        self,
        *wheels: Wheel,
        uploaded: str | None = None,
        yanked: bool = False,
        hashed: bool = True,
        folder: str | None = None,
    ) -> None:
        """`uploaded` is an ISO date.

        With a `folder`, such as ``cpu`` or ``nightly/cu126``, the wheels go to `pytorch`. Those in
        the folder ``""`` show up on every flavour's page, as they do there.
        """
        for wheel in wheels:
            page = "/simple" if folder is None else f"/whl/{folder}".rstrip("/")
            path = f"{'/files' if folder is None else page}/{wheel.filename}"
            sha256 = hashlib.sha256(wheel.data).hexdigest() if hashed else None
            self._files = [file for file in self._files if file.path != path]
            self._files.append(_File(wheel, path, page, uploaded, yanked, sha256))

    def fail(
        self, pattern: str, kind: int | str, times: float = float("inf"), after: int = 0
    ) -> None:
        """Spoil requests whose line, as in `requests`, has a match for `pattern`, `after` so many.

        `kind` is a status, or: ``drop`` the connection; ``cut`` it half-way through the body; serve
        a ``short`` body as if it were whole; ``corrupt`` the body; ``stall`` until `heal`;
        ``drip`` it byte by byte until then.
        """
        assert not self._shared, NEEDS_OWN_CACHE
        self._healed.clear()
        self._faults.append(_Fault(pattern, kind, times, after))

    def heal(self) -> None:
        self._faults.clear()
        self._healed.set()

    def downloads(self) -> set[str]:
        """The file names of the wheels that were asked for whole."""
        assert not self._shared, NEEDS_OWN_CACHE
        return {line.rpartition("/")[2] for line in self.requests if re.match(r"GET .*whl$", line)}

    def close(self) -> None:
        self.heal()
        if not self._shared:
            self._http.close()

    def fingerprint(self) -> str:
        """Return a name that two servers have in common only if they serve the same wheels."""
        files = sorted(
            repr((file.path, file.uploaded, file.yanked, file.sha256, crc32(file.wheel.data)))
            for file in self._files
        )
        served = files, sorted(self.static.items()), self.json, self.ranges, self.password
        return hashlib.sha256(repr(served).encode()).hexdigest()[:12]

    def _fault(self, line: str) -> int | str | None:
        for fault in self._faults:
            if fault.times > 0 and re.search(fault.pattern, line):
                fault.after -= 1
                if fault.after < 0:
                    fault.times -= 1
                    return fault.kind
        return None

    def _answer(self, path: str, accept: str) -> tuple[int, str, bytes]:
        bodies = {file.path: file.wheel.data for file in self._files} | self.static
        if path in bodies:
            return 200, "text/html" if path.endswith("/") else "application/zip", bodies[path]
        page, _, project = path.rstrip("/").rpartition("/")
        files = [
            file
            for file in self._files
            if file.wheel.name == project
            and (
                page in (file.page, file.page.rpartition("/")[0])
                or (file.page == "/whl" == page.rpartition("/")[0] and page != "/whl/nightly")
            )
        ]
        if not files:
            return 403 if path.startswith("/whl") else 404, "text/plain", b"not here"
        if self.json and page == "/simple" and _JSON in accept:
            return 200, _JSON, _json_page(project, files)
        return 200, "text/html", "\n".join(map(_link, files)).join(("<html>", "</html>")).encode()


def _json_page(project: str, files: list[_File]) -> bytes:
    entries = [
        {
            "filename": file.wheel.filename,
            "url": quote(file.path),
            "hashes": {"sha256": file.sha256} if file.sha256 else {},
            "size": len(file.wheel.data),
            "yanked": file.yanked,
            "requires-python": file.wheel.requires_python,
            **({"upload-time": f"{file.uploaded}T12:00:00Z"} if file.uploaded else {}),
        }
        for file in files
    ]
    return json.dumps({"meta": {"api-version": "1.1"}, "name": project, "files": entries}).encode()


def _link(file: _File) -> str:
    attributes = {
        "href": quote(file.path) + (f"#sha256={file.sha256}" if file.sha256 else ""),
        "data-requires-python": file.wheel.requires_python,
        "data-upload-time": file.uploaded and f"{file.uploaded}T12:00:00Z",
        "data-yanked": "broken" if file.yanked else None,
    }
    text = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {text}>{file.wheel.filename}</a><br/>"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        owner: Server = self.server.owner
        path = unquote(self.path).removeprefix(owner.base)  # a proxy's clients send whole URLs
        line = f"{self.command} {path}"
        span = owner.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if span:
            line += f" {span[0]}"
        owner.requests.append(line)
        fault = owner._fault(line)
        if fault == "stall":
            owner.stalled.set()
            owner._healed.wait()
        if fault == "drop":
            return
        status, kind, body = owner._answer(path, self.headers.get("Accept", ""))
        if span and status == 200:
            status, body = 206, body[int(span[1]) : int(span[2]) + 1]
        secret = base64.b64encode((owner.password or "").encode()).decode()
        if owner.password and self.headers.get("Authorization") != f"Basic {secret}":
            fault = 401
        if isinstance(fault, int):
            status, kind, body = fault, "text/plain", b"failed"
        elif fault == "short":
            body = body[: len(body) // 2]
        elif fault == "corrupt":
            body = body[:10] + bytes([body[10] ^ 1]) + body[11:]  # in a zip, a file's time
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            while fault == "drip" and self.command == "GET" and not owner._healed.wait(0.2):
                self.wfile.write(body[:1])
                body = body[1:]
            if self.command == "GET":
                self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass
