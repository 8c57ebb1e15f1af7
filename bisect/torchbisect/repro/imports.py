"""Supplies the imports that people leave out because everyone knows them."""

from __future__ import annotations

import ast

from torchbisect.repro.syntax import Editor

_MODULES = """torch torchvision torchaudio numpy scipy einops onnx onnxruntime jax pytest
    collections contextlib copy functools gc io itertools json logging math operator os pickle
    random re sys tempfile time timeit traceback typing unittest warnings"""
_MEMBERS = {
    "torch": "nn optim autograd tensor Tensor",
    "torch.autograd": "Variable Function gradcheck gradgradcheck",
    "torch.nn": "Parameter init",
    "torch.utils.data": "DataLoader Dataset TensorDataset",
    "torchvision": "transforms models",
    "einops": "rearrange",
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
    "display": "from builtins import print as display",
}


def undefined_names(tree: ast.Module) -> dict[str, int]:
    """Each name that nothing defines, with the first line that uses it."""
    from pyflakes.checker import Checker
    from pyflakes.messages import UndefinedName

    try:
        messages = Checker(tree, withDoctest=False).messages
    except RecursionError:
        return {}
    messages.sort(key=lambda message: -message.lineno)
    return {str(m.message_args[0]): m.lineno for m in messages if isinstance(m, UndefinedName)}


def supply_imports(source: str, tree: ast.Module, repairs: list[str]) -> str:
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    imported = {
        (alias.asname or alias.name).partition(".")[0]
        for node in tree.body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    if not (used - imported) & CONVENTIONAL.keys():
        return source
    editor = Editor(source)
    for name, line in sorted(undefined_names(tree).items()):
        if name not in CONVENTIONAL:
            continue
        # As late as possible: a script may set environment variables before it imports torch.
        users = [node for node in tree.body if (node.end_lineno or 0) >= line]
        user = next((node for node in users if _mentions(node, name)), users[0])
        first = next(iter(getattr(user, "decorator_list", ())), user)
        start = editor.start(first) - (0 if user.col_offset else first.col_offset)
        editor.replace(start, start, CONVENTIONAL[name] + ("; " if user.col_offset else "\n"))
        repairs.append(f"Added `{CONVENTIONAL[name]}`.")
    return editor.result()


def _mentions(statement: ast.stmt, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(statement))
