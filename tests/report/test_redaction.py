import os
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from report.examples import CHANGED, DEVICES, GROWS, SEVERAL, filled
from torchbisect.report import redact, redact_text, to_json
from torchbisect.report.text import shorten
from torchbisect.system import credentials
from torchbisect.system.credentials import looks_secret, without_credentials


@pytest.fixture(autouse=True)
def become(monkeypatch):
    def become(user, host, home=None):
        for name in ("USER", "LOGNAME", "USERNAME"):
            monkeypatch.setenv(name, user)
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        monkeypatch.setattr(Path, "home", lambda: Path(home or f"/home/{user}"))

    for name in filter(looks_secret, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setattr(credentials, "_remembered", set())
    become("mkowalski", "gpu-box7.lab.test")
    return become


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/home/mkowalski/a.py"', 'File "~/a.py"'),
        ("file:///home/mkowalski/wheels", "file://~/wheels"),
        ("/tmp/torchinductor_mkowalski/x", "/tmp/torchinductor_[user]/x"),
        ("MKowalski on gpu-box7 (gpu-box7.lab.test)", "[user] on [host] ([host])"),
        ("https://bob:p@ss@wheels.test/simple", "https://***@wheels.test/simple"),
        ("https://bob:pa/ss@wheels.test/simple", "https://***@wheels.test/simple"),
        ("https://bob:hunt…", "https://***…"),
        ("http://a.test:8080/@scope", "http://a.test:8080/@scope"),
        ("https://a.test/x?token=abc&page=2", "https://a.test/x?token=***&page=2"),
        ("https://a.test/@scope and a@b", "https://a.test/@scope and a@b"),
    ],
)
def test_private_text_is_removed(text, expected):
    assert redact_text(text) == expected


def test_a_windows_home_in_each_spelling(become):
    become("test", "pc", "C:\\Users\\test")
    text = r"C:\Users\test\a 'C:\\Users\\test\\b' c:/users/test/c"
    assert redact_text(text) == r"~\a '~\\b' ~/c"


def test_every_string_of_a_result_is_redacted(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_abcdef123456")
    fixed = ("package", "verdict", "status", "state", "metric", "kind", "device", "version")
    private = " mkowalski gpu-box7 hf_abcdef123456 given-apart"
    result = filled(CHANGED, private, keep=(*fixed, "before", "after"))
    credentials.remember([], ["--api-key=given-apart"])
    text = to_json(redact(result))
    assert [word for word in private.split() if word in text] == []
    assert "[user] [host] *** ***" in text


def test_a_secret_is_found_when_encoded_or_split():
    key = "first-line-of-the-key\nsecond-line-of-the-key"
    credentials.remember([("KEY", key), ("PASSWORD", "p@ss/word")], [])
    assert redact_text("p%40ss%2Fword p@ss/word") == "*** ***"
    assert redact_text(f"{key!r} second-line-of-the-key") == "'***' ***"


@pytest.mark.parametrize("place", range(1, 40))
def test_no_cut_leaves_much_of_a_secret(monkeypatch, place):
    secret = "ghp_Zq81LmXw0Rt5Yb2Nc7Vd4Kf9Hs3Jg6Pa1EuQ"
    monkeypatch.setenv("GITHUB_TOKEN", secret)
    head, tail = secret[:place], secret[place:]
    for text in (f"'{head}...{tail}'", f"{head}…", f"{head}\n[… 9 bytes cut …]\n{tail}"):
        assert not any(secret[n : n + 4] in redact_text(text) for n in range(37))
    assert not any(secret[n : n + 8] in redact_text(f"{head} {tail}") for n in range(33))
    line = shorten(f"{'x' * place}={secret},/home/mkowalski/{'y' * 50}", 45)
    assert "ghp" not in line and "/home" not in line


def test_a_secret_address_does_not_hide_other_addresses(monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK", "https://hooks.test/T01/abcdef")
    assert redact_text("https://hooks.test/T01/ab… https://b.test") == "***… https://b.test"


@pytest.mark.parametrize("name", ["root", "test", "torch", "cpu", "ok", "shape", "changed", "a"])
def test_an_ordinary_name_damages_nothing(become, name):
    become(name, name, "/root")
    text = "the square root of a test is ok: torch/nn on cpu, /data/root/x, /rooted"
    assert redact_text(text) == text
    for result in (CHANGED, SEVERAL, DEVICES):
        assert redact(result) == result


def test_an_ordinary_name_goes_where_it_is_plainly_the_name(become):
    become("root", "vm", "/root")
    text = "root@vm:/root/a /tmp/pytest-of-root USER=root nodename='vm'"
    expected = "[user]@[host]:~/a /tmp/pytest-of-[user] USER=[user] nodename='[host]'"
    assert redact_text(text) == expected


@pytest.mark.parametrize("value", ["", "1", "true", "False", "4096", "1.4.0", "torch"])
def test_a_setting_is_not_a_secret(monkeypatch, value):
    monkeypatch.setenv("USE_AUTH_TOKEN", value)
    text = "1 true False 4096 torch 1.4.0"
    assert redact_text(text) == text


def test_contract_values_are_kept_even_from_a_secret(monkeypatch):
    monkeypatch.setenv("TOKEN", "missing-api")
    result = redact(replace(SEVERAL, changes=[replace(GROWS, kind="missing-api")]))
    assert result.changes[0].kind == "missing-api"


def test_secret_names():
    secret = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD wandb_api_key MYSQL_PWD SENTRY_DSN"
    plain = "PATH PWD OLDPWD TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME KEYBOARD CUDA_VISIBLE_DEVICES"
    assert list(filter(looks_secret, f"{secret} {plain}".split())) == secret.split()


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("https://bob:p@s#s@wheels.test/simple", "https://wheels.test/simple"),
        ("https://a.test/@scope/x.py?token=abc&page=2", "https://a.test/@scope/x.py?page=2"),
        ("https://a.test/x.py?X-Amz-Signature=abc#L3", "https://a.test/x.py#L3"),
        ("/srv/me@work/wheels&keys", "/srv/me@work/wheels&keys"),
    ],
)
def test_an_address_loses_its_credentials_and_nothing_else(address, expected):
    assert without_credentials(address) == expected
