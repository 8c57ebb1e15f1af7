"""Adds what people leave out of a repro: well-known imports, and the calls of its tests."""

from __future__ import annotations

import ast
import re
import sys
from dataclasses import replace
from typing import TypeGuard

from torchbisect.workload.distributions import DISTRIBUTIONS
from torchbisect.workload.repairs import Repair, Repaired
from torchbisect.workload.syntax import Editor, dotted, parse
from torchbisect.workload.unreached import only_defines
from torchbisect.workload.workload import Workload

_MODULES = """torch torchvision torchaudio numpy scipy einops onnx onnxruntime jax pytest asyncio
    collections contextlib copy dataclasses datetime decimal enum functools gc io itertools json
    logging math operator os pathlib pickle random re sys tempfile time timeit traceback typing
    unittest warnings"""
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
    "datetime": "timedelta timezone",
    "decimal": "Decimal",
    "enum": "Enum",
    "functools": "partial",
    "io": "BytesIO",
    "math": "inf nan",
    "pathlib": "Path",
    "typing": "Any Callable Dict Generic List NamedTuple Optional Sequence Tuple TypeVar Union",
}
CONVENTIONAL = {
    **{name: f"import {name}" for name in _MODULES.split()},
    **{n: f"from {module} import {n}" for module, names in _MEMBERS.items() for n in names.split()},
    "F": "import torch.nn.functional as F",
    "dist": "import torch.distributed as dist",
    "th": "import torch as th",
    "np": "import numpy as np",
    "jnp": "import jax.numpy as jnp",
    "nx": "import networkx as nx",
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
_FIXTURE = re.compile(r"tmp_path|tmpdir|monkeypatch|cap(sys|fd|log)|recwarn|request")
_PYTEST = """if __name__ == "__main__":
    raise SystemExit(pytest.main([__file__, "-qqs", "-p", "no:cacheprovider"]))"""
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
    if re.search(r"(?<![\w.])datetime(\(|\.(now|utc|from|strptime))", text):
        return found | CONVENTIONAL | {"datetime": "from datetime import datetime"}
    return found | CONVENTIONAL


def from_package(workload: Workload, package: str) -> Workload | None:
    """Import from `package` the undefined names that are used as a class, function or module."""
    modules = (module for module, name in DISTRIBUTIONS.items() if name == package)
    module, source = next(modules, package.replace("-", "_")), workload.source
    names = undefined_names(parse(source))
    if not names or not all(
        name[0].isupper() or re.search(rf"\b{name}[.(]", source) for name in names
    ):
        return None
    repairs = list(workload.repairs)
    source = _with_imports(
        source, {name: f"from {module} import {name}" for name in names}, repairs
    )
    return replace(workload, source=source, path=None, repairs=tuple(repairs))


def supply_imports(source: str, text: str, repairs: list[Repair]) -> str:
    """Import each undefined name that has a conventional meaning, such as ``np``.

    `source` was made from `text`, so a name that is not in there was brought in by a repair.
    """
    tree = parse(source)
    known = importable(text)
    names = [name for name in undefined_names(tree, despite_stars=True) if name in known]
    if re.search(r"(?m)^from \S+ import \*", source):
        names = [name for name in names if not re.search(rf"\b{name}\b[.(]", text)]
    if "torch" not in text.lower() and _imports_a_package(tree):
        # Others have ``models``, ``nn`` and ``Variable`` too.
        names = [name for name in names if "torch" not in known[name]]
    return _with_imports(source, {name: known[name] for name in names}, repairs)


def _with_imports(source: str, known: dict[str, str], repairs: list[Repair]) -> str:
    tree, editor = parse(source), Editor(source)
    undefined = undefined_names(tree, despite_stars=True) if known else {}
    for name in sorted(known, key=lambda name: known[name].split()[1:]):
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
        repairs.append(Repair(Repaired.ADDED_IMPORT, known[name]))
        for module in _submodules(tree, name, known[name]) if end == "\n" else ():
            # It may as well be a function or an object, which needs no import.
            editor.replace(
                start, start, f"try:\n    import {module}\nexcept ImportError:\n    pass\n"
            )
            repairs.append(Repair(Repaired.ADDED_IMPORT, f"import {module}"))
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


def call_tests(source: str, repairs: list[Repair]) -> str:
    """Run the tests that the script leaves to a test runner. No other function is called."""
    tree = parse(source)
    used = {dotted(n) for n in ast.walk(tree) if isinstance(n, ast.Name | ast.Attribute)}
    if any(map(_RUNNER.fullmatch, used)) or "from unittest import main" in source:
        return source
    tests = [node for node in tree.body if _is_test(node) and node.name not in used]
    if "pytest" not in source and not only_defines(tree):
        tests = [test for test in tests if not _is_helper(test)]
    if not tests:
        return source
    repairs += (Repair(Repaired.CALLED_TEST, test.name) for test in tests)
    calls = [_call(test) for test in tests if isinstance(test, ast.FunctionDef)]
    if all("TestCase" in " ".join(map(dotted, getattr(test, "bases", ()))) for test in tests):
        calls = ["unittest.main()"]
    elif len(calls) < len(tests) or not all(calls):
        calls = [_PYTEST]
    elif "self=_case" in "".join(calls):
        calls[:0] = _class_of_loose_methods(source, tree)
    # A test copied from a suite keeps that suite's decorators, such as ``@onlyCPU``.
    editor, unknown = Editor(source), undefined_names(tree).keys() - CONVENTIONAL.keys()
    for decorator in (decorator for test in tests for decorator in test.decorator_list):
        if dotted(getattr(decorator, "func", decorator)) in unknown:
            breaks = "\n" * editor.text(decorator).count("\n")
            editor.replace(editor.start(decorator) - 1, editor.end(decorator), breaks)
    return "\n".join([editor.result().rstrip("\n"), "", "", *calls, ""])


def _is_test(node: ast.stmt) -> TypeGuard[ast.FunctionDef | ast.ClassDef]:
    if isinstance(node, ast.ClassDef):
        is_suite = node.name.startswith("Test") or "TestCase" in " ".join(map(dotted, node.bases))
        return is_suite and any(map(_is_test, node.body))
    return isinstance(node, ast.FunctionDef) and bool(re.match(r"test(_|\d|[A-Z]|$)", node.name))


def _is_helper(test: ast.FunctionDef | ast.ClassDef) -> bool:
    """Tell whether it needs arguments that no runner has, as ``test(model, loader)`` does."""
    if isinstance(test, ast.ClassDef) or test.decorator_list or _call(test):
        return False
    return not any(_FIXTURE.fullmatch(argument.arg) for argument in test.args.args)


def _call(test: ast.FunctionDef) -> str:
    """Write the call of a test for each of its parameters. It is empty if that takes pytest."""
    loops, given = [], {"self": "_case", "device": '"cpu"'}
    for decorator in test.decorator_list:
        kind = dotted(getattr(decorator, "func", decorator))
        match kind.rpartition(".")[2], decorator:
            case "parametrize", ast.Call(args=[spelled, values, *_]):
                names = {name: f"_{name}" for name in re.findall(r"\w+", ast.unparse(spelled))}
                loops.append(f"for {', '.join(names.values())} in {ast.unparse(values)}:")
                given |= names
            case "dtypes", ast.Call(args=dtypes):
                loops.append(f"for _dtype in [{', '.join(map(ast.unparse, dtypes))}]:")
                given["dtype"] = "_dtype"
            case _ if kind.startswith(("pytest.", "unittest.")):
                return ""
    parameters = [argument.arg for argument in test.args.args]
    required = parameters[: len(parameters) - len(test.args.defaults)]
    if {*required} - given.keys() or "pytest.param(" in "".join(loops):
        return ""
    call = f"{test.name}({', '.join(f'{name}={given[name]}' for name in required)})"
    return "\n".join("    " * depth + line for depth, line in enumerate([*loops, call]))


def _class_of_loose_methods(source: str, tree: ast.Module) -> list[str]:
    """Write the lines that make `_case`, the ``self`` of methods pasted without their class."""
    lines = ["class _TestCase(unittest.TestCase):"]
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and ast.unparse(node.args).startswith("self"):
            lines.append(f"    {node.name} = {node.name}")
    if "torch" in source and "self.assertEqual(" in source:
        lines += ["", _TORCH_TEST_CASE]
    return [*lines, "", "_case = _TestCase()", "_case.setUp()"]
