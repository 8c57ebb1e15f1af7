"""Files as people save them."""

import ast
import io
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import given as for_all
from hypothesis import strategies as st

from torchbisect.model.errors import InputError
from torchbisect.workload import load, on_device
from torchbisect.workload.repairs import Repair, Repaired

PASTED = Path(__file__).parents[1] / "data" / "pasted"
SAMPLES = sorted(path.name for path in PASTED.glob("[a-z]*.*"))
VALID = {"hard_coded_cuda.py", "inline_metadata.py", "noisy_output.py", "prints_nothing.py"}
SCRIPT = 'import torch\nprint("größe", torch.ones(2).shape)\n'


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_becomes_a_script_for_python_3_7(name):
    script = load(str(PASTED / name))
    code = ast.unparse(ast.parse(script.source, feature_version=(3, 7)))
    assert "Conv2d(10, 10, 5, padding=4, padding_mode='circular')" in code
    assert "import torch\n" in code
    assert (script.min_python, script.unknown_imports) == ((3, 7), ())
    assert (script.path is not None) == (name in VALID) == (not script.repairs)


@pytest.mark.parametrize(
    "content",
    [
        SCRIPT.encode(),
        SCRIPT.encode("utf-8-sig"),
        SCRIPT.replace("\n", "\r\n").encode(),
        'x = "“quoted”"\n'.encode(),
        b'"""\n>>> 1 + 1\n2\n```\nIn [1]: x\n"""\nx = 1\n',
        b"x = (5\n% 2)\n",
    ],
)
def test_a_valid_script_runs_from_its_own_file(given, tmp_path, content):
    script = given(content)
    assert (script.path, script.repairs) == ((tmp_path / "repro.py").resolve(), ())


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(given, encoding, end):
    script = given(SCRIPT.replace("\n", end).encode(encoding))
    assert (script.source, script.path) == (SCRIPT, None)


@pytest.mark.parametrize(
    ("text", "encoding", "assumed"),
    [
        ("très à côté", "cp1252", "cp1252"),
        ("結果が違う", "shift_jis", "cp932"),
        ("结果不对", "gbk", "gb18030"),
        ("размер тензора", "cp1251", "cp1251"),
    ],
)
def test_an_assumed_encoding_is_named(given, text, encoding, assumed):
    source = f"print({text!r})\n"
    workload = given(source.encode(encoding))
    assert (workload.source, workload.repairs) == (source, (Repair(Repaired.ENCODING, assumed),))


def test_a_given_encoding_is_used_or_refused(given):
    data = "print('ł')".encode("cp1250")
    workload = given(data, encoding="cp1250")
    assert (workload.source, workload.repairs, workload.path) == ("print('ł')", (), None)
    for encoding in ("utf-8", "no-such", "hex"):
        with pytest.raises(InputError, match=f"can't be read as {encoding}"):
            given(data, encoding=encoding)


@pytest.mark.parametrize(
    ("source", "compiles"),
    [("torch.compile(f)", True), ("model.compile()", True), ("re.compile('a')", False)],
)
def test_whether_it_compiles(given, source, compiles):
    assert given(source).compiles == compiles


def test_a_converted_script_declares_the_encoding_it_is_written_in(given, run):
    script = given("# coding: latin-1\nprint(ord('é'), math.inf)\n".encode("latin-1"))
    assert run(script).stdout == "233 inf\n"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("my repro (1).py", "my_repro_1.py"),
        ("größe.txt", "gro_e.py"),
        ("复现.py", "repro.py"),
        ("no_suffix", "no_suffix.py"),
        ("-x.PY", "x.py"),
    ],
)
def test_names(given, name, expected):
    assert given(SCRIPT, name).name == expected


@pytest.mark.parametrize("module", ["torch", "random"])
def test_a_script_named_after_a_module_runs_elsewhere(given, module):
    script = given(SCRIPT, f"{module}.py")
    assert (script.name, script.path, script.folder) == (f"{module}_repro.py", None, None)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b">>> 1 + 1\n2\n")))
    script = load("-")
    assert (script.name, script.source, script.folder) == (
        "stdin.py",
        "from sys import displayhook\ndisplayhook(1 + 1)\n",
        None,
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.py", "", "is empty"),
        ("a.py", " \n", "is empty"),
        ("a.py", "# a comment\n", "no Python code"),
        ("a.py", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "binary"),
        ("a.py", "#" * (5 * 2**20 + 1), "larger than 5 MB"),
        ("a.py", "x = 1\n\ny = (\n", "line 3: syntax error"),
        ("a.py", "x = 1\nprint x\n", "line 2: syntax error"),
        ("a.py", "x = " + "1 + " * 50_000 + "1\n", "deep|recursion"),
        ("a.txt", "hello\n", "no Python code"),
        ("a.txt", "It is slow, please fix.\n", "no Python code"),
        ("a.txt", 'Traceback (most recent call last):\n  File "a", line 1\nKeyError: 1', "no Py"),
        ("a.md", "Text\n\n```python\nimport torch\nx = (\n```\n", "line 5: syntax error"),
        ("a.ipynb", '{"cells": [', "not a valid notebook"),
        ("a.ipynb", '{"cells": [1]}', "not a Jupyter notebook"),
        ("a.ipynb", '{"cells": [{"cell_type": "code", "source": "x = ("}]}', "cell 1, line 1"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_refusals(given, name, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        given(content, name)
    assert refusal.value.hint


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load(str(tmp_path / "absent.py"))
    with pytest.raises(InputError, match="is a folder"):
        load(str(tmp_path))


LINES = [
    line
    for name in ("issue.md", "repl.txt", "ipython.txt", "hard_coded_cuda.py", "uncalled_test.py")
    for line in (PASTED / name).read_text("utf-8").split("\n")
]


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@for_all(
    st.lists(st.sampled_from(LINES) | st.text(max_size=4)), st.sampled_from(["py", "md", "txt"])
)
def test_any_text_compiles_or_is_refused(given, lines, suffix):
    try:
        script = on_device(given("\n".join(lines), f"a.{suffix}"), "cpu")
    except InputError as refusal:
        assert refusal.hint
    else:
        assert ast.parse(script.source).body


def test_a_plain_script_needs_no_heavy_library():
    heavy = "{'requests', 'markdown_it', 'packaging'}"
    code = (
        "import sys; from torchbisect.workload import load; before = set(sys.modules); "
        f"load(sys.argv[1]); print({heavy} & (set(sys.modules) - before))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, PASTED / "noisy_output.py"])
    assert printed.strip() == b"set()"
