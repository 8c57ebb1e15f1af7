"""What a script leaves out, and what it needs."""

import pytest

from torchbisect.model.errors import InputError
from torchbisect.workload.repairs import Repair, Repaired


def test_conventional_imports(given):
    script = given('"""Doc."""\nprint(F.relu(torch.ones(1)), np.pi)\n')
    assert script.source.splitlines()[:4] == [
        '"""Doc."""',
        "import numpy as np",
        "import torch",
        "import torch.nn.functional as F",
    ]
    assert (len(script.repairs), script.requirements) == (3, ("numpy",))


def test_torch_is_imported_after_its_environment_is_set(given):
    assert given('os.environ["A"] = "1"\ntorch.ones(1)\n').source.splitlines() == [
        "import os",
        'os.environ["A"] = "1"',
        "import torch",
        "torch.ones(1)",
    ]


@pytest.mark.parametrize("source", ["F = 3\nprint(F)", "def f(np): return np", "print(typo)"])
def test_other_names_are_left_alone(given, source):
    assert given(source).source == source


@pytest.mark.parametrize(
    ("source", "printed"),
    [
        ("def test_a(): print(1)\ndef test_b(): print(2)", "1\n2\n"),
        ("def test_a(): print(1)\ntest_a()", "1\n"),
        ("def main(): print(1)\nprint(2)", "2\n"),
        ("def test(model, loader): print(1)\ndef test_a(): print(3)\nprint(2)", "2\n3\n"),
        ("def test_a(tmp_path): print(1)\nlen('a')", "1\n"),
        ("def test_a(self, device):\n self.assertTrue(1)\n print(device)", "cpu\n"),
        ("class TestA:\n def setup_method(s): s.x = 1\n def test_a(s): print(s.x)", "1\n"),
        ("class A(unittest.TestCase):\n def setUp(s): s.x = 1\n def test(s): print(s.x)", "1\n"),
        ("class A(unittest.TestCase):\n def test(s): print(1)\nunittest.main()", "1\n"),
        ("@unittest.skipIf(True, '')\ndef test_a(): print(1)\ndef test_b(): print(2)", "s2\n"),
        (
            "@pytest.fixture\ndef x(): yield 5\n"
            "@pytest.mark.parametrize('a,b', [(1, 2), pytest.param(3, 4, id='')])\n"
            "def test_a(x, a, b, tmp_path): print(x, a, b, tmp_path.rmdir())",
            "5 1 2 None\n5 3 4 None\n",
        ),
    ],
)
def test_tests_run_once(given, run, source, printed):
    result = run(given(source))
    assert (result.stdout.replace(".", "").strip(), result.returncode) == (printed.strip(), 0)


@pytest.mark.parametrize("name", ["wipe_outputs", "main", "repro", "testify"])
def test_only_tests_are_called(given, name):
    source = f"import shutil\ndef {name}(): shutil.rmtree('outputs')\n"
    script = given(source)
    assert (script.source, script.repairs, script.never_called) == (source, (), name)


def test_a_function_beside_a_test_is_not_called(given, run):
    assert run(given("def wipe_outputs(): print(1)\ndef test_a(): print(2)")).stdout == "2\n"


def test_a_class_that_the_text_shows_in_its_package(given):
    script = given("```\nimport yarl\na = yarl.URL()\n```\nThen\n```\na.join(URL())\n```", "a.md")
    assert "from yarl import URL" in script.source and "a.join(URL())" in script.source


def test_a_fragment_gets_its_submodules(given, run):
    result = run(given("print(logging.handlers.SYSLOG_UDP_PORT, math.pi.real > 3)"))
    assert result.stdout == "514 True\n"


def test_a_script_with_its_own_imports_gets_no_submodule(given):
    assert not given("import logging\nlogging.handlers.SYSLOG_UDP_PORT").repairs


METHODS = """From our suite:
```python
    def setUp(self):
        self.torch_like = __import__("array").array("d", [1, 2])

    def expected(self, scale):
        return [1.000001, 2.0 * scale]

    @onlyCPU
    @parametrize("scale",
                 [1, 2])
    def test_values(self, device, scale):
        print(device, scale)
        self.assertEqual(self.torch_like, self.expected(scale))
```"""


def test_methods_run_without_their_class(given, run):
    result = run(given(METHODS, "a.md"))
    assert result.stdout == "cpu 1\ncpu 2\n"
    assert result.stderr.endswith("AssertionError: 2.0 != 4.0\n")


def test_a_failing_test_fails_the_script(given, run):
    result = run(given("class A(unittest.TestCase):\n def test(self): self.assertEqual(1, 2)"))
    assert result.returncode == 1 and "AssertionError: 1 != 2" in result.stderr


@pytest.mark.parametrize(
    ("source", "minor"),
    [
        ("print(f'{1 == 2} {3:>4}')", 7),
        ("print(f'{len=}')", 8),
        ("print(x := 1)", 8),
        ("def f(a, /): pass", 8),
        ("from typing import Literal", 8),
        ("try:\n from typing import Literal\nexcept ImportError:\n from x import Literal", 7),
        ("import math\nmath.prod([])", 8),
        ("def f(a: list[int]): pass", 9),
        ("from __future__ import annotations\ndef f(a: list[int] | None): pass", 7),
        ("def f(a: int | None): pass", 10),
        ("zip([], [], strict=True)", 10),
        ("match 1:\n case _: pass", 10),
    ],
)
def test_the_oldest_python(given, source, minor):
    assert given(source).min_python == (3, minor)


def metadata(*dependencies):
    return f"# /// script\n# dependencies = {list(dependencies)}\n# ///\nimport torch\n"


@pytest.mark.parametrize(
    ("source", "requirements", "unknown"),
    [
        ("import os, torch, yaml, PIL.Image", ("pyyaml", "pillow"), ()),
        ("import tvm", (), ("tvm",)),
        ("try:\n import tvm\nexcept ImportError:\n pass", (), ()),
        ("from torch.testing._internal import common_utils", ("expecttest", "numpy"), ()),
        (metadata("torch==1.6", "torchvision==0.7", "einops<1"), ("torchvision", "einops<1"), ()),
        (metadata("some-lib") + "import some_lib", ("some-lib",), ()),
        (metadata("opencv-python") + "import cv2", ("opencv-python",), ()),
        (metadata("a @ https://example.org/a.whl", "./b", "-e c", "d.whl"), (), ()),
        ("!pip install einops==0.6 unused\nimport einops", ("einops==0.6",), ()),
        ("import click, jwt, torch", ("click", "pyjwt"), ()),
        ("With some-lib 1.2:\n```\nimport some_lib, util\nf()\n```", ("some-lib",), ("util",)),
        ("```\nimport magic\nmagic.f()\n```\npython-magic==0.4", ("python-magic",), ()),
        ("tomlkit.parse(arrow)", ("tomlkit",), ()),
        ("print(tabulate([]))", ("tabulate",), ()),
        ("import keras\nmodels.Sequential(nn, Variable)", ("keras",), ()),
        ("!pip install -i https://example.org tvm\nimport tvm", (), ("tvm",)),
    ],
)
def test_requirements(given, source, requirements, unknown):
    script = given(source)
    assert (script.requirements, script.unknown_imports) == (requirements, unknown)


def test_an_ignored_dependency_is_named_without_its_credentials(given):
    script = given(metadata("a @ https://me:hush@example.org/a.whl?token=hush"))
    assert script.repairs == (Repair(Repaired.IGNORED_DEPENDENCY, "a @ https://example.org/a.whl"),)


def test_the_bisected_package_is_not_a_requirement(given):
    assert given("import numpy, torch", package="numpy").requirements == ("torch",)


def test_the_imports_of_a_module_beside_the_script_count(given, tmp_path):
    (tmp_path / "model.py").write_text("import einops, model")
    script = given("import model")
    assert (script.requirements, script.unknown_imports) == (("einops",), ())


def test_invalid_metadata_is_refused(given):
    with pytest.raises(InputError, match="line 1: the `/// script` block is invalid"):
        given("# /// script\n# dependencies = [\n# ///\nimport torch")


def test_code_that_runs_as_written_is_not_changed(given):
    code = "import math\nmath.floor(2.5)  # was 3\nmath.pi > 3\nmath.e\n"
    assert given(code).source == given(f"```\n{code}```", "a.md").source == code


@pytest.mark.parametrize(
    ("commands", "printed"),
    [
        ("```\n$ MODE=fast python repro.py --size 3\n```", "fast ['--size', '3']"),
        ("Run `MODE='x' MODE_LOGS=all python3 repro.py` to see it.", "x []"),
        ("```\npython repro.py\nMODE=fast python repro.py\n```", "None []"),
        ("As a workaround, use `MODE=slow python repro.py`.", "None []"),
    ],
)
def test_the_command_that_a_report_gives(given, run, commands, printed):
    code = "import os, sys\nprint(os.getenv('MODE_LOGS', os.getenv('MODE')), sys.argv[1:])"
    result = run(given(f"```python\n{code}\n```\n{commands}\n", "issue.md"))
    assert result.stdout.strip() == printed
