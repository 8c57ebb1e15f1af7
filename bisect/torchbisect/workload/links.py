"""Reads the text behind a link to GitHub, a gist, a Discourse forum or a raw file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from torchbisect.model.errors import InputError, MachineError
from torchbisect.system.credentials import without_credentials
from torchbisect.workload.fetch import Client, github_api
from torchbisect.workload.text import Document, decode

_PAGES = 10


def documents(url: str, encoding: str | None) -> Iterator[Document]:
    """Yield the texts that may hold the repro, likeliest first. Each is fetched when asked for."""
    label, client = without_credentials(url), Client()
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError(f"{label} is not a valid address.", "Check it.") from None
    server = urlsplit(os.environ.get("GITHUB_SERVER_URL") or "https://github.com").netloc.lower()
    host = parts.netloc.rpartition("@")[2].lower().removeprefix("www.")
    origin, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
    on_github = path if host == server else ""
    on_gist = f"/gist{path}" if host == f"gist.{server}" else on_github
    try:
        if found := re.fullmatch(r"/([^/]+/[^/]+)/(?:issues|pull)/(\d+)(?:/\w+)?", on_github):
            yield from _issue(client, found[1], found[2], parts.fragment, label)
        elif found := re.fullmatch(r"/gist/(?:[^/]+/)?([0-9a-f]+(?:/[0-9a-f]{40})?)", on_gist):
            yield from _gist(client, found[1], parts.fragment, label)
        elif found := re.fullmatch(r"(/[^/]+/[^/]+)/blob/(.+)", on_github):
            yield _file(client, f"{origin}{found[1]}/raw/{found[2]}", label, encoding)
        elif found := re.fullmatch(r"(.*?)/t/(?:(?!\d+/)[^/]+/)?(\d+)(?:/(\d+))?", path):
            yield from _topic(client, origin + found[1], found[2], found[3], label)
        else:
            yield _file(client, url, label, encoding)
    except (json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError):
        raise MachineError(
            f"The answer for {label} is not what GitHub's API sends.",
            "Check GITHUB_API_URL and any proxy, or save the code to a file.",
        ) from None


def _api(client: Client, path: str) -> Any:
    return json.loads(client.get(github_api() + path)[1])


def _post(body: str | None, label: str, name: str) -> Document:
    return decode((body or "").encode(errors="replace"), label, f"{name}.md", "utf-8")


def _issue(client: Client, repo: str, number: str, anchor: str, label: str) -> Iterator[Document]:
    issues, name = f"/repos/{repo}/issues", f"issue-{number}"
    if found := re.fullmatch(r"issuecomment-(\d+)", anchor):
        comment = _api(client, f"{issues}/comments/{found[1]}")
        yield _post(comment["body"], label, f"{name}-{found[1]}")
        return
    issue = _api(client, f"{issues}/{number}")
    # The title often names the release. Last, so that lines keep their numbers.
    yield _post(f"{issue['body'] or ''}\n\n<!-- {issue.get('title', '')} -->", label, name)
    url = f"{github_api()}{issues}/{number}/comments?per_page=100"
    for _ in range(_PAGES if issue.get("comments", 1) else 0):
        response, body = client.get(url)
        for comment in json.loads(body):
            where = f"{label.partition('#')[0]}#issuecomment-{comment.get('id', '')}"
            yield _post(comment["body"], where, name)
        if "next" not in response.links:
            return
        url = response.links["next"]["url"]


def _gist(client: Client, gist: str, anchor: str, label: str) -> Iterator[Document]:
    files = _api(client, f"/gists/{gist}")["files"]
    chosen = [
        name
        for name in files
        if re.sub(r"-L\d+", "", anchor) == "file-" + re.sub(r"\W+", "-", name.lower())
    ]

    def rank(name: str) -> tuple[bool, bool]:
        return not name.endswith((".py", ".ipynb")), not re.search(r"repro|bug|main|test", name)

    readable = (n for n in files if PurePosixPath(n).suffix in ("", ".py", ".ipynb", ".md", ".txt"))
    for name in chosen or sorted(readable, key=rank):
        file = files[name]
        data = client.get(file["raw_url"])[1] if file.get("truncated") else file["content"].encode()
        yield decode(data, f"{name} in {label}", name, "utf-8")


def _topic(
    client: Client, forum: str, topic: str, post: str | None, label: str
) -> Iterator[Document]:
    raw, name = f"{forum}/raw/{topic}", f"topic-{topic}" + (f"-{post}" if post else "")
    yield _post(_raw(client, f"{raw}/{post or 1}", label).decode(errors="replace"), label, name)
    for page in range(1, 1 if post else _PAGES + 1):
        text = _raw(client, f"{raw}?page={page}", label).decode(errors="replace")
        posts = [body for body in re.split(r"(?m)^-{25}$", text) if body.strip()]
        for body in posts:
            header = re.match(r"\s*.* \| .* \| #(\d+)\n+", body)
            where = f"Post {header[1]} of {label}" if header else label
            yield _post(body[header.end() if header else 0 :], where, name)
        if len(posts) < 100:
            return


def _file(client: Client, url: str, label: str, encoding: str | None) -> Document:
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    return decode(_raw(client, url, label), label, name, encoding)


def _raw(client: Client, url: str, label: str) -> bytes:
    body = client.get(url)[1]
    if re.match(rb"(?i)\s*<(!doctype html|html)", body):
        raise InputError(
            f"{label} is a web page.",
            "Link to a GitHub issue, comment or file, a gist, a Discourse post or a raw file.",
        )
    return body
