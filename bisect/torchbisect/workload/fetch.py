"""Fetches what a link needs, and says what to do when that fails."""

from __future__ import annotations

import math
import os
import time

import requests

from torchbisect.model.errors import CommandError, InputError, MachineError
from torchbisect.system import web
from torchbisect.system.credentials import without_credentials
from torchbisect.workload.text import MAX_BYTES

SECONDS = 60.0
"""The time for all the requests that one link needs."""
_RETRY_HINT = "Check the network and try again, or save the code to a file."


def github_api() -> str:
    return (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")


class Client:
    def __init__(self) -> None:
        self._deadline = time.monotonic() + SECONDS

    def get(self, url: str) -> tuple[requests.Response, bytes]:
        response, body = self._send(url, _token(url))
        if response.status_code == 403 and _token(url) and _rate_limit(response) is None:
            # The token of a GitHub Action may read its own repository, and not even a public gist.
            response, body = self._send(url, "")
        if not response.ok:
            raise _failure(response, url, without_credentials(url))
        return response, body

    def _send(self, url: str, token: str) -> tuple[requests.Response, bytes]:
        shown = without_credentials(url)
        try:
            return web.get(
                url,
                seconds=self._deadline - time.monotonic(),
                limit=MAX_BYTES,
                netrc=False,  # a stranger's link must not be read with the user's passwords
                headers={"Authorization": f"Bearer {token}"} if token else {},
            )
        except web.AnswerTooLarge:
            raise InputError(
                f"{shown} is larger than 5 MB.", "Save just the code to a file."
            ) from None
        except ValueError:
            raise InputError(
                f"{shown} does not lead to a valid http(s) address.", "Check it."
            ) from None
        except OSError as error:
            reason = web.cause(error)
            raise MachineError(f"Could not fetch {shown}: {reason}.", _RETRY_HINT) from None


def _is_api(url: str) -> bool:
    return url.startswith(github_api() + "/")


def _token(url: str) -> str:
    return os.environ.get("GITHUB_TOKEN", "").strip() if _is_api(url) else ""


def _rate_limit(response: requests.Response) -> float | None:
    """Return the seconds to wait, if the response says that there were too many requests."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0":
        reset = headers.get("x-ratelimit-reset", "")
        return int(reset) - time.time() if reset.isdecimal() else 60
    return 60 if response.status_code == 429 else None


def _failure(response: requests.Response, url: str, shown: str) -> CommandError:
    status = response.status_code
    if (wait := _rate_limit(response)) is not None:
        hint = f"Try again in {max(math.ceil(wait / 60), 1)} min."
        if _is_api(url) and not _token(url):
            hint += " Set GITHUB_TOKEN for a higher limit."
        return MachineError(f"{shown} is refused by a rate limit.", hint)
    if status >= 500 or status in (407, 408):
        return MachineError(f"{shown} answered with HTTP {status}.", _RETRY_HINT)
    if not _is_api(url):
        hint = "Check the address. If it is private, save the code to a file."
    elif status == 401:
        hint = "Renew or unset GITHUB_TOKEN."
    else:
        hint = "Check the address. If it is private, set GITHUB_TOKEN to a token that can read it."
    return InputError(f"{shown} answered with HTTP {status}.", hint)
