"""Links, against loopback servers that stand in for GitHub and Discourse."""

import contextlib
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from torchbisect.model.errors import InputError, MachineError
from torchbisect.workload import fetch, load

CODE = "import torch\nprint(torch.ones(2))\n"
POST = f"Look:\r\n```python\r\n{CODE}```\r\n"
ISSUE = "/api/repos/o/r/issues/7"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        answers = self.server.answers.get(self.path, [(404, {}, "")])
        status, headers, body = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        if isinstance(body, dict | list):
            body = json.dumps(body)
        with contextlib.suppress(OSError):
            for chunk in [body.encode()] if isinstance(body, str) else body:
                self.wfile.write(chunk)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.seen = {}, []

    def on(self, path, body="", status=200, **headers):
        """Queue an answer. The last one for a path repeats."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.answers.setdefault(path, []).append((status, headers, body))
        return self.url + path


def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def site():
    yield from serving()


@pytest.fixture(autouse=True)
def github(monkeypatch):
    for server in serving():
        monkeypatch.setenv("GITHUB_SERVER_URL", server.url)
        monkeypatch.setenv("GITHUB_API_URL", f"{server.url}/api")
        monkeypatch.setenv("GITHUB_TOKEN", "made-up")
        monkeypatch.setenv("no_proxy", "*")
        yield server


def named(workload):
    return workload.clues.numbers_for("torch")


def test_an_issue(github):
    github.on(ISSUE, {"title": "Regression in 1.5", "body": POST + "PyTorch version: 1.6.0"})
    link = f"{github.url}/o/r/issues/7"
    script = load(link)
    assert (script.source, script.name, script.link) == (CODE, "issue-7.py", link)
    assert (script.path, script.folder, named(script)) == (None, None, ["1.6.0", "1.5"])
    assert github.seen == [(ISSUE, "Bearer made-up")]


def test_comments_are_paged_until_one_has_code(github):
    github.on(ISSUE, {"body": "Broken in torch 2.1.0.", "comments": 101})
    second = github.on("/api/page2", [{"id": 2, "body": POST}], link='</unread>; rel="next"')
    chatter = [{"id": 1, "body": "Same here."}] * 100
    github.on(f"{ISSUE}/comments?per_page=100", chatter, link=f'<{second}>; rel="next"')
    script = load(f"{github.url}/o/r/issues/7")
    assert (script.source, named(script), len(github.seen)) == (CODE, ["2.1.0"], 3)


def test_a_comment(github):
    github.on("/api/repos/o/r/issues/comments/99", {"body": POST})
    assert load(f"{github.url}/o/r/pull/7#issuecomment-99").source == CODE


def test_an_issue_without_code(github):
    github.on(ISSUE, {"body": None, "comments": 0})
    with pytest.raises(InputError, match="has no Python code"):
        load(f"{github.url}/o/r/issues/7")


def test_a_gist(github, site):
    files = {
        "README.md": {"content": "Words."},
        "other.py": {"content": "print(1)\n"},
        "repro.py": {"truncated": True, "content": "imp", "raw_url": site.on("/raw", CODE)},
    }
    github.on("/api/gists/abc1", {"files": files})
    assert load(f"{github.url}/gist/me/abc1").source == CODE
    assert load(f"{github.url}/gist/me/abc1#file-other-py-L1").source == "print(1)\n"
    assert site.seen == [("/raw", None)]


def test_a_gist_that_refuses_the_token_of_an_action_is_read_without_it(github):
    github.on("/api/gists/abc1", {"message": "Resource not accessible by integration"}, status=403)
    github.on("/api/gists/abc1", {"files": {"repro.py": {"content": CODE}}})
    assert load(f"{github.url}/gist/me/abc1").source == CODE
    assert [token for _, token in github.seen] == ["Bearer made-up", None]


def test_a_blob(github, site):
    github.on("/o/r/raw/main/a%20b.py", status=302, location=site.on("/file", CODE))
    script = load(f"{github.url}/o/r/blob/main/a%20b.py#L2")
    assert (script.name, script.source) == ("a_b.py", CODE)


@pytest.mark.parametrize(
    ("path", "raw"),
    [("/t/a-title/12", "12/1"), ("/t/a-title/12/3?u=me", "12/3"), ("/t/12/3", "12/3")],
)
def test_a_discourse_post(site, path, raw):
    site.on(f"/raw/{raw}", POST)
    assert load(site.url + path).source == CODE
    assert site.seen == [(f"/raw/{raw}", None)]


def test_a_discourse_topic_is_paged(site):
    def post(body):
        return f"me | 2020-01-01 00:00:00 UTC | #2\n\n{body}\n\n{'-' * 25}\n\n"

    site.on("/raw/12/1", "Help me.")
    site.on("/raw/12?page=1", post("Same here.") * 100)
    site.on("/raw/12?page=2", post(POST.replace("\r", "")))
    assert load(f"{site.url}/t/a-title/12").source == CODE


def test_the_token_follows_redirects_within_the_api_only(github, site):
    elsewhere = site.on("/api/moved", {"body": POST})
    github.on(ISSUE, status=301, location="/api/repositories/1")
    github.on("/api/repositories/1", status=302, location=elsewhere)
    assert load(f"{github.url}/o/r/issues/7").source == CODE
    assert [token for _, token in github.seen] == ["Bearer made-up"] * 2
    assert site.seen == [("/api/moved", None)]


def test_the_token_stays_out_of_a_next_page_elsewhere(github, site):
    github.on(ISSUE, {"body": ""})
    elsewhere = site.on("/page", [{"body": POST}])
    github.on(f"{ISSUE}/comments?per_page=100", [], link=f'<{elsewhere}>; rel="next"')
    assert load(f"{github.url}/o/r/issues/7").source == CODE
    assert site.seen == [("/page", None)]


def test_credentials_in_a_link_are_used_and_not_shown(site):
    link = site.on("/a.py?token=hush", CODE).replace("//", "//me:hush@")
    assert load(link).link == f"{site.url}/a.py"
    assert site.seen[0][1].startswith("Basic ")
    with pytest.raises(InputError, match="404") as refusal:
        load(link.replace("a.py", "b.py"))
    assert "hush" not in str(refusal.value)


def test_a_short_rate_limit_is_waited_out(site):
    site.on("/a.py", status=429, retry_after="0")
    assert load(site.on("/a.py", CODE)).source == CODE


def test_a_long_rate_limit_says_when_and_how(github, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    reset = str(int(time.time()) + 590)
    github.on(ISSUE, status=403, x_ratelimit_remaining="0", x_ratelimit_reset=reset)
    with pytest.raises(MachineError, match=r"rate limit.*10 min.*GITHUB_TOKEN"):
        load(f"{github.url}/o/r/issues/7")


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        ({"status": 404}, InputError, "HTTP 404"),
        ({"status": 503}, MachineError, "HTTP 503"),
        ({"body": "<!DOCTYPE html><html>"}, InputError, "is a web page"),
        ({"body": "x = 1", "content_length": "99"}, MachineError, "Could not fetch"),
        ({"body": iter(lambda: b"#" * 2**16, None)}, InputError, "larger than 5 MB"),
        ({"status": 302, "location": "/a.py"}, MachineError, "30 redirects"),
        ({"status": 302, "location": "file:///a.py"}, InputError, "valid http"),
        ({"status": 302, "location": "http://["}, InputError, "valid http"),
    ],
)
def test_bad_answers(site, answer, error, message):
    with pytest.raises(error, match=message):
        load(site.on("/a.py", **answer))


@pytest.mark.parametrize("body", ["<html>", [], {}])
def test_an_answer_that_is_not_the_apis(github, body):
    github.on(ISSUE, body)
    with pytest.raises(MachineError, match="not what GitHub's API sends"):
        load(f"{github.url}/o/r/issues/7")


def test_a_server_that_drips_is_given_up_on(site, monkeypatch):
    monkeypatch.setattr(fetch, "SECONDS", 0.3)
    drip = (time.sleep(0.05) or b"#" for _ in range(40))
    with pytest.raises(MachineError, match="took too long"):
        load(site.on("/a.py", drip))


def test_a_closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(MachineError, match="Could not fetch"):
            load(f"http://127.0.0.1:{unused.getsockname()[1]}/a.py")


@pytest.mark.parametrize("link", ["http://", "https://[x"])
def test_an_invalid_address(link):
    with pytest.raises(InputError, match="valid"):
        load(link)
