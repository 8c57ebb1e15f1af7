"""HTTP within bounds of time and size. Importing requests is slow, so import this late."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from threading import Thread
from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from torchbisect.system.credentials import without_credentials

T = TypeVar("T")
_log = logging.getLogger(__name__)
_RETRY = Retry(
    total=3,
    backoff_factor=0.3,
    status_forcelist=(429, *range(500, 600)),
    retry_after_max=10,
    raise_on_status=False,
)


class AnswerTooLarge(requests.RequestException):
    """The body is over the limit."""


def get(
    url: str,
    *,
    seconds: float,
    limit: int,
    one_try: float | None = None,
    method: str = "GET",
    netrc: bool = True,
    **options: Any,
) -> tuple[requests.Response, bytes]:
    """Return the response, whatever its status, and its body. `options` are those of requests.

    With `one_try` there is no retry, and the answer must begin within that many seconds.
    Raises `OSError`, which requests' errors are, or `ValueError` for a malformed address.
    """
    deadline = time.monotonic() + seconds
    session = requests.Session()
    session.headers["User-Agent"] = "torchbisect"
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=0 if one_try else _RETRY))
    proxies, verify = options.get("proxies", {}), options.get("verify")
    options |= session.merge_environment_settings(url, proxies, True, verify, None)
    session.trust_env = netrc
    hooks = {"response": _drop_body_of_redirect}
    send = partial(session.request, method, url, timeout=(10, 30), hooks=hooks, **options)
    response = _in_time(one_try or seconds, send)
    _log.debug("%s %s: %d", method, without_credentials(url), response.status_code)
    return response, _in_time(deadline - time.monotonic(), partial(_read, response, limit))


def cause(error: BaseException) -> str:
    """Give the innermost reason, since the outer ones repeat the address, with its secrets."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    text = getattr(error, "strerror", None) or str(error)
    return text if text and "/" not in text else type(error).__name__


def _in_time(seconds: float, work: Callable[[], T]) -> T:
    """A socket's timeout covers neither a name lookup that hangs nor a server that drips bytes."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    thread = Thread(target=attempt, daemon=True)  # if it is late, it does not delay the exit
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise requests.Timeout("the server took too long")
    return outcome.result()


def _drop_body_of_redirect(response: requests.Response, **_: object) -> None:
    if response.is_redirect:
        response.close()


def _read(response: requests.Response, limit: int) -> bytes:
    body = bytearray()
    with response:
        for chunk in response.iter_content(2**16):
            body += chunk
            if len(body) > limit:
                raise AnswerTooLarge("the answer is too large")
    return bytes(body)
