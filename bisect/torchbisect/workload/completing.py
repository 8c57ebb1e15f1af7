"""Adds what people leave out of a repro: well-known imports, and the calls of its tests."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator

from torchbisect.model.errors import InputError
from torchbisect.workload.distributions import DISTRIBUTIONS
from torchbisect.workload.repairs import AddedImport, CalledTest, Repair
from torchbisect.workload.syntax import Editor, dotted, parse
from torchbisect.workload.unreached import only_defines

_MODULES = """torch torchvision torchaudio numpy scipy einops onnx onnxruntime jax pytest asyncio
    collections contextlib copy functools gc io itertools json logging math operator os pickle
    random re sys tempfile time timeit traceback typing unittest warnings"""
_MEMBERS = {
    "torch": "nn optim autograd tensor Tensor",
    "torch.autograd": "Variable Function gradcheck gradgradcheck",
    "torch.nn": "Parameter init",
    "torch.utils.data": "DataLoader Dataset TensorDataset",
    "torchvision": "transforms models",
    "einops": "rearrange",
    "numpy.testing": "assert_allclose assert_almost_equal assert_array_equal assert_equal",
    "torch.testing": "assert_close make_tensor",
    "unittest": "TestCase",
    "PIL": "Image",
    "collections": "OrderedDict defaultdict namedtuple",
    "copy": "deepcopy",
    "dataclasses": "dataclass",
    "functools": "partial",
    "io": "BytesIO",
    "math": "inf nan",
    "pathlib": "Path",
    "typing": "Any Callable Dict List NamedTuple Optional Sequence Tuple Union",
}
CONVENTIONAL = {
    **{name: f"import {name}" for name in _MODULES.split()},
    **{n: f"from {module} import {n}" for module, names in _MEMBERS.items() for n in names.split()},
    "F": "import torch.nn.functional as F",
    "dist": "import torch.distributed as dist",
    "th": "import torch as th",
    "np": "import numpy as np",
    "jnp": "import jax.numpy as jnp",
    "pd": "import pandas as pd",
    "plt": "import matplotlib.pyplot as plt",
    "tf": "import tensorflow as tf",
    "displayhook": "from sys import displayhook",
    "display": "from builtins import print as display",
}
_NEEDS_NO_IMPORT = re.compile(
    r"(os|sys)\..*|.*\.([A-Z]|__).*|numpy\.(random|linalg)"
    r"|torch\.(nn(\.functional|\.init)?|optim|autograd|cuda|version|(ops|classes|_C)\b.*)"
)

_RUNNER = re.compile(r"(unittest|pytest|absltest|test)\.main|(.*\.)?(run_tests|TextTestRunner)")
_TORCH_TEST_CASE = """\
    def assertEqual(self, a, b, msg=None, atol=1e-5, rtol=1e-4, **_):
        a, b = (x.tolist() if hasattr(x, "tolist") else x for x in (a, b))
        if isinstance(a, (list, tuple)) and isinstance(b, (list, tuple)) and len(a) == len(b):
            for x, y in zip(a, b):
                self.assertEqual(x, y, msg, atol, rtol)
        elif not (isinstance(a, (float, complex)) and isinstance(b, (float, complex))):
            super().assertEqual(a, b, msg)
        elif not (abs(a - b) <= atol + rtol * abs(b) or (a != a and b != b)):
            super().assertEqual(a, b, msg)
"""
"""PyTorch's own tests compare tensors with assertEqual, which unittest's can't."""


def undefined_names(tree: ast.Module, *, despite_stars: bool = False) -> dict[str, int]:
    """Map each name that nothing defines to the first line that uses it.

    A star import is taken to define every name, unless `despite_stars` is set.
    """
    from pyflakes.checker import Checker
    from pyflakes.messages import ImportStarUsage, UndefinedName

    kinds = (UndefinedName, ImportStarUsage) if despite_stars else (UndefinedName,)
    messages = sorted(Checker(tree, withDoctest=False).messages, key=lambda m: -m.lineno)
    return {str(m.message_args[0]): m.lineno for m in messages if isinstance(m, kinds)}


def importable(text: str) -> dict[str, str]:
    """Map names to their imports. A fragment in a package's own tracker seldom has them."""
    found: dict[str, str] = {}
    if "torch" not in text:  # its users have variables such as ``datasets``
        for name, mark, member in re.findall(r"(?<![\w.])(\w+)([.(])(?=(\w*))", text):
            if name in DISTRIBUTIONS:
                statement = f"import {name}" if mark == "." else f"from {name} import {name}"
                found.setdefault(name, statement)
            if name in DISTRIBUTIONS and mark == "." and member[:1].isupper():
                found[member] = f"from {name} import {member}"
    return found | CONVENTIONAL


def supply_imports(source: str, text: str, repairs: list[Repair]) -> str:
    """Import each undefined name that has a conventional meaning, such as ``np``.

    `source` was made from `text`, so a name that is not in there was brought in by a repair.
    """
    tree = parse(source)
    undefined = undefined_names(tree, despite_stars=True)
    known = importable(text)
    names = [name for name in undefined if name in known]
    if re.search(r"(?m)^from \S+ import \*", source):
        names = [name for name in names if not re.search(rf"\b{name}\b[.(]", text)]
    if "torch" not in text.lower() and _imports_a_package(tree):
        # Others have ``models``, ``nn`` and ``Variable`` too.
        names = [name for name in names if "torch" not in known[name]]
    names.sort(key=lambda name: known[name].split()[1:])
    editor = Editor(source)
    for name in names:
        # After what must come first: a script may set environment variables for torch to read.
        index = 0
        for number, node in enumerate(tree.body[:-1], 1):
            code = editor.text(node)
            prelude = (number == 1 and ast.get_docstring(tree)) or code.startswith(
                "from __future__"
            )
            setting = re.match(r"os\.(environ|putenv)", code) and name != "os"
            if prelude or (setting and (node.end_lineno or 0) < undefined[name]):
                index = number
        before = tree.body[index]
        if index and tree.body[index - 1].end_lineno == before.lineno:
            start, end = editor.start(before), "; "
        else:
            first = next(iter(getattr(before, "decorator_list", ())), before)
            start, end = editor.start(first) - first.col_offset, "\n"
        editor.replace(start, start, known[name] + end)
        repairs.append(AddedImport(known[name]))
        for module in _submodules(tree, name, known[name]) if end == "\n" else ():
            # It may as well be a function or an object, which needs no import.
            editor.replace(
                start, start, f"try:\n    import {module}\nexcept ImportError:\n    pass\n"
            )
            repairs.append(AddedImport(f"import {module}"))
    return editor.result()


def _imports_a_package(tree: ast.Module) -> bool:
    """numpy does not count, since it goes with any."""
    statements = (node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom))
    modules = {re.split(r"[ .,]", ast.unparse(node))[1] for node in statements}
    return bool(modules - sys.stdlib_module_names - {"numpy"})


def _submodules(tree: ast.Module, name: str, statement: str) -> list[str]:
    """List the submodules that a fragment reaches through `name`, whose import it left out."""
    words = statement.split()
    module = f"{words[1]}.{words[3]}" if words[0] == "from" else words[1]
    owners = (dotted(node.value) for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    found = {module + owner.removeprefix(name) for owner in owners if owner.startswith(f"{name}.")}
    return sorted(each for each in found if not _NEEDS_NO_IMPORT.fullmatch(each))


def call_tests(source: str, label: str, repairs: list[Repair]) -> str:
    """Call the tests that the script leaves to a test runner. No other function is called."""
    if "def " not in source:
        return source
    tree = parse(source)
    used = {dotted(n) for n in ast.walk(tree) if isinstance(n, ast.Name | ast.Attribute)}
    if any(map(_RUNNER.fullmatch, used)) or "from unittest import main" in source:
        return source
    calls, uncallable, fixtures = [], [], _fixtures(tree)
    for name, test, steps in _uncalled_tests(tree, used):
        if lines := _calling_lines(test, steps, fixtures):
            calls += lines
            repairs.append(CalledTest(name))
        else:
            uncallable.append(test)
    if calls:
        source = _without_unknown_decorators(source, tree).rstrip("\n")
        owner = _class_of_loose_methods(source, tree) if "self=_case" in "".join(calls) else []
        return "\n".join([source, "", "", *owner, *calls, ""])
    if uncallable and only_defines(tree):
        raise InputError(
            f"{label}, line {uncallable[0].lineno}: nothing calls {uncallable[0].name}, "
            "which needs arguments.",
            "Add a call to it at the end of the script.",
        )
    return source


def _class_of_loose_methods(source: str, tree: ast.Module) -> list[str]:
    """Write the lines that make `_case`, the ``self`` of methods pasted without their class."""
    lines = ["class _TestCase(unittest.TestCase):"]
    for name, function in _functions(tree.body).items():
        if function.args.args and function.args.args[0].arg == "self":
            lines.append(f"    {name} = {name}")
    if "torch" in source and "self.assertEqual(" in source:
        lines += ["", _TORCH_TEST_CASE]
    return [*lines, "", "_case = _TestCase()", "_case.setUp()"]


def _without_unknown_decorators(source: str, tree: ast.Module) -> str:
    """A test copied from a suite keeps that suite's decorators, such as ``@onlyCPU``."""
    editor = Editor(source)
    unknown = undefined_names(tree).keys() - CONVENTIONAL.keys()
    tests = [test for test in _functions(tree.body).values() if test.name.startswith("test")]
    for decorator in (decorator for test in tests for decorator in test.decorator_list):
        if dotted(getattr(decorator, "func", decorator)) in unknown:
            breaks = "\n" * editor.text(decorator).count("\n")
            editor.replace(editor.start(decorator) - 1, editor.end(decorator), breaks)
    return editor.result()


def _functions(body: list[ast.stmt]) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


def _fixtures(tree: ast.Module) -> dict[str, str]:
    """Return the arguments that a test runner would supply, as expressions."""
    found = {
        "self": "_case",
        "device": '"cpu"',
        "tmp_path": "Path(tempfile.mkdtemp())",
    }
    for name, function in _functions(tree.body).items():
        decorators = " ".join(map(ast.unparse, function.decorator_list))
        if "fixture" in decorators:
            found.pop(name, None)
            yields = any(isinstance(node, ast.Yield) for node in ast.walk(function))
            if not (function.args.args or yields or "params" in decorators):
                found[name] = f"{name}.__wrapped__()"  # pytest refuses a direct call.
    return found


def _is_test(test: ast.FunctionDef, pattern: str) -> bool:
    skipped = r"\b(fixture|mark\.skip|unittest\.skip)\b"
    decorators = " ".join(map(ast.unparse, test.decorator_list))
    return bool(re.match(pattern, test.name)) and not re.search(skipped, decorators)


def _uncalled_tests(
    tree: ast.Module, used: set[str]
) -> Iterator[tuple[str, ast.FunctionDef, list[str]]]:
    """Yield each test with the statements that run it, where ``{}`` stands for its arguments."""
    attributes = {name.rpartition(".")[2] for name in used}
    for node in tree.body:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef) or node.name in used:
            continue
        if isinstance(node, ast.FunctionDef):
            if _is_test(node, r"test(_|\d|[A-Z]|$)"):
                yield node.name, node, [node.name + "({})"]
            continue
        methods = _functions(node.body)
        bases = [dotted(base) for base in node.bases]
        for name, method in methods.items():
            if name in attributes or not _is_test(method, "test"):
                continue
            if any(base.endswith("TestCase") for base in bases):
                # Unlike run(), debug() lets the exception out.
                steps = [f'{node.name}("{name}").debug()']
                if "setUpClass" in methods:
                    steps.insert(0, f"{node.name}.setUpClass()")
            elif node.name.startswith("Test") and bases in ([], ["object"]):
                steps = [f"_test = {node.name}()"]
                for hook in ("setup_class", "setup_method", "setup"):
                    if hook in methods:
                        wants_method = len(methods[hook].args.args) > 1
                        steps.append(f"_test.{hook}({f'_test.{name}' if wants_method else ''})")
                steps.append(f"_test.{name}({{}})")
            else:
                continue
            yield f"{node.name}.{name}", method, steps


def _calling_lines(test: ast.FunctionDef, steps: list[str], fixtures: dict[str, str]) -> list[str]:
    """Write the lines that run a test for each of its parameters, or none if it needs others."""
    headers, given = [], []
    for decorator in test.decorator_list:
        if not isinstance(decorator, ast.Call) or not decorator.args:
            continue
        kind, arguments = dotted(decorator.func).rpartition(".")[2], decorator.args
        if kind in ("skipif", "skipIf"):
            headers.append(f"if not ({ast.unparse(arguments[0])}):")
        elif kind == "skipUnless":
            headers.append(f"if {ast.unparse(arguments[0])}:")
        elif kind == "dtypes":
            headers.append(f"for _dtype in [{', '.join(map(ast.unparse, arguments))}]:")
            given.append("dtype")
        elif kind == "parametrize" and len(arguments) > 1:
            names = re.findall(r"\w+", ast.unparse(arguments[0]))
            values = ast.unparse(arguments[1])
            if isinstance(arguments[1], ast.List | ast.Tuple):
                values = f"[{', '.join(map(_parameters, arguments[1].elts))}]"
            headers.append(f"for {', '.join(f'_{name}' for name in names)} in {values}:")
            given += names
    positional = test.args.posonlyargs + test.args.args
    required = positional[: len(positional) - len(test.args.defaults)] + [
        arg
        for arg, default in zip(test.args.kwonlyargs, test.args.kw_defaults, strict=True)
        if not default
    ]
    is_method = test.col_offset > 0
    wanted = [arg.arg for arg in required[is_method:] if arg.arg not in given]
    if set(wanted) - fixtures.keys() or ((wanted or given) and "{}" not in steps[-1]):
        return []
    supplied = [f"{name}={fixtures[name]}" for name in wanted]
    keywords = ", ".join(supplied + [f"{name}=_{name}" for name in given])
    return ["    " * depth + header for depth, header in enumerate(headers)] + [
        "    " * len(headers) + step.format(keywords) for step in steps
    ]


def _parameters(node: ast.expr) -> str:
    if isinstance(node, ast.Call) and dotted(node.func) == "pytest.param":
        return f"({', '.join(map(ast.unparse, node.args))})"
    return ast.unparse(node)
