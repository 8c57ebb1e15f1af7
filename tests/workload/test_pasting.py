"""Code as people paste it: damaged, mixed with output, or inside a report."""

import json

import pytest

from torchbisect.model.errors import InputError
from torchbisect.report.repairs import repair_text

CODE = "import torch\nx = torch.ones(2)\nprint(x.sum())\n"
BLOCK = f"```python\n{CODE}```\n"
TRACEBACK = """Traceback (most recent call last):
  File "repro.py", line 3, in <module>
    print(x.sum())
RuntimeError: sum() failed
"""


def statements(script):
    return [line for line in script.source.split("\n") if line.strip()]


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"    {line}\n" for line in CODE.splitlines()),
        CODE.replace("\n", "\n\t"),
        CODE.replace(" ", "\xa0"),
        CODE.replace("ones", "\u200bones"),
        f"!pip install torch \\\n  numpy\n%matplotlib inline\n{CODE}",
        CODE.replace("x =", "%time x ="),
        CODE + TRACEBACK,
        CODE + "tensor(2., grad_fn=<SumBackward0>)\n",
        CODE + ">>> tensor(2.)\n",
        CODE + ">> 2.0\n",
        f"(base) me@box:~/bug$ cat repro.py\n{CODE}(base) me@box:~/bug$ python repro.py\n2 it is\n",
        f"python - <<'EOF'\n{CODE}EOF\n",
        f'$ python3 -c "{CODE}"\ntensor(2.)\n',
    ],
)
@pytest.mark.parametrize("name", ["a.py", "a.txt", "a.md"])
def test_damage_is_undone_and_listed(given, text, name):
    script = given(f"```\n{text}\n```" if name == "a.md" else text, name)
    assert statements(script) == CODE.splitlines()
    assert script.repairs


def test_typographic_quotes_stay_inside_strings(given, run):
    assert run(given("print(“a”, ‘b’, len('“c”'))\n")).stdout == "a b 3\n"


def test_output_between_statements(given):
    text = "```\nimport torch\nprint(a)\ntensor([1.,\n   2.])\nprint(b)\ntorch.Size([2])\n```"
    assert statements(given(text, "a.md")) == ["import torch", "print(a)", "print(b)"]


@pytest.mark.parametrize(
    "text",
    [
        CODE,
        f"Hi all, I have a problem.\n\n{CODE}\nThis gives the wrong sum. Thanks!",
        f"{BLOCK}Error:\n```python\n{TRACEBACK}```\n",
        f"{BLOCK}It is here:\n```python\n    def forward(self, a):\n        return F.relu(a)\n```",
        f"{BLOCK}Then\n```python\nout = model(batch)\n```\n",
        f"{BLOCK}```cpp\nauto x = at::empty({{1}});\n```\n```diff\n-a = 1\n+a = 2\n```",
        f"{BLOCK}Run it with\n```\nCUDA_VISIBLE_DEVICES=0\n```",
        f"{BLOCK}Output:\n```\nx = tensor([1, 2])\n```",
        f"{BLOCK}## Expected behavior\n```\nx.sum() == 3\n```",
        f"{BLOCK}A workaround is:\n```python\nimport torch\nprint(torch.zeros(2))\n```",
        f'{BLOCK}```bash\npython -c "import torch; print(torch.__version__)"\n```',
        f"<!-- ```python\nprint(1)\n``` -->\n{BLOCK}",
        f"<details><summary>Repro</summary>\n{BLOCK}</details>",
        f"<pre><code>{CODE}</code></pre>",
        f"[code]\n{CODE}[/code]",
        f"~~~py\n{CODE}~~~",
        f"```{CODE}```",
        f"```python\n{CODE.strip()}```\n\nIt prints junk.",
        f"```python\n{CODE}",
        "1. Run\n" + "".join(f"   {line}\n" for line in BLOCK.splitlines()),
        "".join(f"> {line}\n" for line in BLOCK.splitlines()),
        "```\nimport torch\n```\nthen\n```\nx = torch.ones(2)\n```\nand\n```\nprint(x.sum())\n```",
    ],
)
@pytest.mark.parametrize("name", ["issue.md", "issue.txt"])
def test_the_repro_is_taken_from_a_report(given, text, name):
    assert statements(given(text, name)) == CODE.splitlines()


@pytest.mark.parametrize(
    "noise",
    [
        "torch - 💡 What's wrong :( here\nbeginners\n1\n\n2 Likes\n---\nAssertionError",
        "Net(\n(0): Linear(in_features=4)\n)\nLinear(in_features=3, bias=True)",
        "Traceback (most recent call last):\nFile “a.py”, line 4, in\ncheck(x)\nKeyError: (1",
        TRACEBACK,
        "/a/b.py:3: UserWarning: no\n  warnings.warn('no')",
        "\u276f python a.py\n3.0\nPS C:\\me> python a.py\ndevice(type='cpu')",
        "I call\ntorch.sum()\nand it fails",
        "for example:\ntorch.sum(x) gives another thing\nwith nightly:\nimport error is gone",
        "Result:\nx = tensor([1.], grad_fn=<Add>)\nlr = 0.1 is what I use.",
        "Thread(s) per core: 2\nCPU(s): 16\nModel: 85\nnumpy==1.26\n@someone",
        "Mine:\nclass Net(nn.Module):\ndef forward(self, a):\nreturn a\nout = Net()(data)\nThanks",
        "输出如下\n    tensor(3.)",
    ],
)
def test_code_is_found_in_a_copied_page(given, noise):
    page = f"{noise}\n\nDoes this show it?\n{CODE}\n{noise}\n"
    assert statements(given(page, "page.txt")) == CODE.splitlines()


@pytest.mark.parametrize(
    "slip", ["y = x.sum(dim=0 keepdim=True)", "for i in range(3)\n    x += 1", "if x:\nx += 1"]
)
@pytest.mark.parametrize("name", ["a.py", "a.txt"])
def test_a_slip_in_the_code_is_not_taken_for_prose(given, slip, name):
    with pytest.raises(InputError, match=r"line [34]: syntax error"):
        given(CODE.replace("print", f"{slip}\nprint"), name)


def test_plain_code_goes_on_at_a_prompt(given, run):
    text = "The script:\n\na = 'x'\n\nThen, in the console:\n\nIn [2]: a\nOut[2]: 'x'"
    assert run(given(text, "a.md")).stdout == "'x'\n"


def test_a_line_shown_before_its_variables_runs_after_them(given):
    text = "```\nprint(x.sum())\n```\nfails given\n```\nimport torch\nx = torch.ones(2)\n```"
    assert statements(given(text, "a.md")) == CODE.splitlines()


def test_a_broken_repro_is_not_replaced_by_its_setup(given):
    with pytest.raises(InputError, match="line 6: syntax error"):
        given("```\nimport torch\ntorch.manual_seed(0)\n```\n```py\nx = torch.ones(2\n```", "a.md")


@pytest.mark.parametrize(
    ("transcript", "printed"),
    [
        ("Python 3.8.5\n>>> x = [1,\n...      2]\n>>> x\n[1, 2]\n>>> exit()", "[1, 2]\n"),
        (">>> for i in (1, 2):\n...     i\n...\n1\n2\n>>>", "1\n2\n"),
        (">>> def f():\n    return 1\n\n>>> f()\n1", "1\n"),
        (">>> def f():\n>>>     return 1\n>>> f()", "1\n"),
        (">>> 1 + 2\n3\n>>> _ * 2\n6\n>>> str(_)", "3\n6\n'6'\n"),
        (">>> prin t(1)\nSyntaxError: invalid syntax\n>>> print(1)\n1", "1\n"),
        (">>> int('a')\nValueError: no\n>>> len('a')\n1", "ValueError\n1\n"),
        ("In [1]: a = 2\n   ...: a\nOut[1]: 2\n\nIn [2]: a?\n\nIn [3]: a;", "2\n"),
        ("In [1]: %%timeit\n   ...: print(1)\n   ...:\n1 ms per loop", "1\n"),
        ("\x1b[1;35m>>> \x1b[0m1 + 1\n2", "2\n"),
        ("In [1]:\na = 2\na + 1\nOut[1]:\n3", "3\n"),
    ],
)
def test_a_transcript_prints_what_the_prompt_showed(given, run, transcript, printed):
    assert run(given(transcript, "a.txt")).stdout == printed


def test_a_transcript_ends_in_its_error(given, run):
    text = ">>> int('a')\nValueError: no\n>>> sys.version\n'3.8'"
    assert "ValueError: invalid literal" in run(given(text, "a.txt")).stderr


def test_a_notebook(given, run):
    sources = ["%%bash\nls", "%env N=2\n!ls", "%%time\nn = int(os.environ['N'])", "n\nn + 1"]
    cells = [{"cell_type": "code", "source": source} for source in sources]
    script = given(json.dumps({"cells": [{"cell_type": "markdown"}, *cells]}), "a.ipynb")
    assert run(script).stdout == "3\n"
    assert "Left out a %%bash cell." in map(repair_text, script.repairs)


@pytest.mark.parametrize(
    ("prose", "versions"),
    [
        ("Works in 1.9.1 but fails on 1.10.", ("1.9.1", "1.10")),
        (" - PyTorch Version (e.g., 1.0): 1.5.0\n - Python version: 3.7", ("1.5.0",)),
        (
            "PyTorch version: 1.13.0+cu117\nCUDA used to build PyTorch: 11.7\n"
            "[pip3] numpy==1.21.5\n[pip3] torch==1.13.0\n[pip3] torchvision==0.14.0",
            ("1.13.0",),
        ),
        ("PyTorch version: 2.2.0.dev20231001", ("2.2.0",)),
        ("It fails with numpy 1.24 on Python 3.8, see https://example.org/docs/1.5/a.", ()),
        ("```\n>>> torch.__version__\n'1.4.0'\n```", ("1.4.0",)),
        (
            "After going to 20.5 it warns.\nRun it on v20.4, or 21.0rc1.",
            ("20.5", "20.4", "21.0rc1"),
        ),
        ("It prints\n```\n[1.0, 2.0]\n```\nand not 2.0, since 1.5.", ("1.5",)),
        ("PyTorch 1.4.0/1.6.0\n```\nName: six\nVersion: 1.5.0\n```", ("1.4.0", "1.6.0")),
        ('  File "/lib/python3.8/site-packages/torch-1.5.1-py3.8.egg/torch/a.py"', ("1.5.1",)),
        ("Works: 1.4\nFails: 1.5", ("1.4", "1.5")),
        ("GCC version: (Ubuntu 7.5.0-3ubuntu1~18.04) 7.5.0\n[conda] blas  1.0  mkl", ()),
        ("xlrd : 1.2.0\nodfpy : 1.4.1\nbs4 : 4.9.1\ntorch : 1.7.1\ntables : 3.6.1", ("1.7.1",)),
    ],
)
def test_numbers_that_may_be_releases(given, prose, versions):
    assert tuple(given(f"{BLOCK}\n{prose}", "a.md").clues.numbers_for("torch")) == versions


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        (">>> from math import *\n>>> floor(2.5)\n>>> x = 1", "2\n"),
        (">>> sys = 2.5\n>>> math.floor(sys)", "2\n"),
        ("from math import *\ndef test_a(self): print(floor(self.maxDiff))", "640\n"),
        ("import asyncio\nasync def f(): return n\nn = 2\nm: int = await f()\nm + 1", "3\n"),
        (">>> await asyncio.sleep(0, 'a')\n'a'", "'a'\n"),
        (
            "print(1)\n```\n```\n    def test():\n>       assert f()\nE       assert 0",
            "1\n",
        ),
        ("$ echo 'a b' | python -c 'import os; print(input())'", "a b\n"),
        ("1 import math\n2\n3 if math.pi:\n4     print(1)", "1\n"),
        (" 9 | import math\n10 | print(math.floor(2.5))", "2\n"),
        (
            "import math\nprint(1)\n```\n```\n      1 import math\n      2 print(2)\n----> 3 f()",
            "1\n",
        ),
    ],
)
def test_a_repair_causes_no_error(given, run, code, printed):
    result = run(given(f"```python\n{code}\n```", "a.md"))
    assert (result.stdout, result.stderr) == (printed, "")
