import os
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from report.examples import CHANGED, DEVICES, GROWS, SEVERAL, filled
from support.secrets import made_up
from torchbisect.envs.sources import find_sources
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

    for name in set(os.environ) - {"PATH", "SYSTEMROOT"}:
        monkeypatch.delenv(name)
    for name in ("_remembered", "_variables", "_public"):
        monkeypatch.setattr(credentials, name, set())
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
    secret = f"ghp_{made_up(36)}"
    monkeypatch.setenv("GITHUB_TOKEN", secret)
    head, tail = secret[:place], secret[place:]
    for text in (f"'{head}...{tail}'", f"{head}…", f"{head}\n[… 9 bytes cut …]\n{tail}"):
        assert not any(secret[n : n + 4] in redact_text(text) for n in range(37))
    assert not any(secret[n : n + 8] in redact_text(f"{head} {tail}") for n in range(33))
    line = shorten(f"{'x' * place}={secret},/home/mkowalski/{'y' * 50}", 45)
    assert "ghp" not in line and "/home" not in line


def test_a_token_that_was_cut_twice(monkeypatch):
    monkeypatch.setenv("SERVICE", token := made_up(32))
    assert redact_text(f"'{token[:5]}...{token[19:24]}... {token[9:17]}") == "'***...***... ***"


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


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PW", "sunshine"),
        ("DB_PW", "48213377"),
        ("CUSTOMER", "Acme Widgets"),
        ("TF_VAR_db_login", "sunshine"),
        ("DB_HOST", "10.20.30.40"),
        ("SLACK_URL", "https://hooks.test/services/T01/B02/abcdef"),
        ("DATABASE", "postgres://db.corp.test:5432/orders"),
        ("TORCH_REGISTRY", "https://models.corp.test/abcdef"),
        ("SIGNING", "/" + made_up(19) + "/" + made_up(19)),
    ],
)
def test_any_variable_is_hidden_whatever_its_name(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert redact_text(f"got {value} and {chr(10) + value!r}") == "got *** and '\\n***'"


def test_the_parts_of_a_connection_string_are_hidden_alone_too(monkeypatch):
    monkeypatch.setenv("DB", "postgres://app:moon%21light@db.test/orders")
    monkeypatch.setenv("ODBC", "Server=db;Pwd=starlight;Encrypt=yes")
    assert redact_text("moon!light starlight orders") == "*** *** orders"


def test_harmless_variables_damage_nothing(monkeypatch, tmp_path):
    variables = {
        **{"CI": "true", "WORKERS": "1", "RATE": "1e-3", "GPUS": "0,1", "WHERE": "cuda:0"},
        **{"LANG": "en_US.UTF-8", "LOCALE": "de_DE", "DATA": str(tmp_path / "new"), "MODE": "fast"},
        **{"WANTED": "2.1.0+cpu", "PRECISION": "float32", "TORCH_LOGS": "recompiles"},
        **{"GITHUB_SERVER_URL": "https://github.com", "PIP_INDEX_URL": "https://a.test/simple"},
        **{"PACKAGE": "pandas", "https_proxy": "http://proxy.test:3128"},
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("FRONTEND", "noninteractive")
    monkeypatch.setenv("STEP", "transform")
    credentials.allow(["pandas"])
    text = " ".join(map("=".join, variables.items())) + " interactive transformers"
    assert redact_text(text) == text
    for result in (CHANGED, SEVERAL, DEVICES):
        assert redact(result) == result


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("API_TOKEN=x python r.py --password y", "API_TOKEN=*** python r.py --password ***"),
        ("export A='moon light'; run --pw=1234 -k fit", "export A='***'; run --pw=*** -k fit"),
        ("sh -c 'DB=orders run --api-key \"a b c\"'", "sh -c 'DB=*** run --api-key \"***\"'"),
        ("OMP_NUM_THREADS=1 A=$B run model=resnet --auth --max-tokens 5", None),
    ],
)
def test_a_command_loses_its_assignments_and_secret_options(line, shown):
    credentials.remember_command(line)
    assert redact_text(line) == (shown or line)
    assert redact_text("x y 1234") == "x y 1234"


def test_a_short_argument_is_hidden_in_the_saved_options():
    result = replace(CHANGED, options={"arguments": ["--password", "y", "--size", "y"]})
    assert redact(result).options == {"arguments": ["--password", "***", "--size", "y"]}


def test_of_an_index_only_the_host_and_usual_words_are_shown():
    find_sources("https://dl.test/s3cr3t/acme/simple?t=abc", (), False)
    shown = redact_text("https://dl.test/s3cr3t/acme/simple/lib/?t=abc https://b.test/acme")
    assert shown == "https://dl.test/***/***/simple/lib/?t=*** https://b.test/acme"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file_is_read_as_users_save_it(tmp_path, encoding):
    text = "export ONE='moon light' # why\r\nnonsense here\r\nTWO=starlight\r\nDEBUG=true\r\n"
    (tmp_path / ".env").write_bytes(text.encode(encoding))
    credentials.remember_env_files(tmp_path / "tests")
    assert redact_text("moon light, starlight, true") == "***, ***, true"


@pytest.mark.parametrize(
    ("line", "token"),
    [
        ("login('{}')", "hf_" + made_up(34, digits=False)),
        ("print({})", "ghp_" + made_up(36)),
        ("client('{}')", "sk-proj-" + made_up(48)),
        ("id = {}", "AKIA" + made_up(16).upper()),
        ("post('{}')", "xoxb-" + "1234-5678-" + made_up(24)),
        ("connect(password='{}')", "moonlight"),
        ("wandb.login(key='{}')", made_up(20).encode().hex()),
        ("send('{}')", made_up(44)),
        ("Authorization: Basic {}", made_up(11) + "="),
        ("-----BEGIN PRIVATE" + " KEY-----\n{}\n-----END", made_up(64) + "\n" + made_up(30)),
    ],
    ids=lambda value: value[:4],
)
def test_a_token_that_is_written_out_is_found(line, token):
    assert redact_text(line.format(token)) == line.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "load('hf-internal-testing/tiny-random-GPTJForCausalLM', pad_token='<pad>')",
        "letters = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789'",
        "revision='3f786850e387550fdab836ed7e6dc881de23001b', key='encoder_layers_12_weight'",
        "undefined symbol: _ZN2at4_ops10zeros_like4callERKNS_6TensorEN3c108optionalINS5_10Scalar",
        "float32 [1, 10, 26, 26] 0.1234567890123456789 nvidia-cublas-cu12 12.1.3.1 key",
    ],
)
def test_ordinary_code_and_output_hold_no_token(text):
    assert redact_text(text) == text


def test_secret_names():
    secret = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD wandb_api_key MYSQL_PWD SENTRY_DSN"
    plain = "PATH OLDPWD TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME KEYBOARD CUDA_VISIBLE_DEVICES"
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
