"""Recording what one statement of the workload works on, as source code for stand-ins.

A stand-in has the type and the shape of a value, and none of its data.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
from types import FrameType, ModuleType
from typing import Any

from ..model.study_messages import Operands, Statement
from .imports import own

_MOST_VARIANTS = 8
_MOST_VISITS = 500
_MOST_ITEMS = 8
_MOST_TEXT = 40
_MOST_COLUMNS = 200
_MOST_OBJECTS = 5000


class OperandRecorder:
    def __init__(self, statement: Statement, script: str | None, found: Operands) -> None:
        self._statement, self._found = statement, found
        self._file = statement.file or own(script or "")
        self._literals = _Literals()
        self._visits = 0
        found.imports, found.labels = self._literals.imports, self._literals.labels
        found.texts = self._literals.texts

    def start(self) -> None:
        threading.settrace(self._entered)
        sys.settrace(self._entered)

    def _entered(self, frame: FrameType, event: str, argument: object) -> Any:
        code, caller = frame.f_code, frame.f_back
        if code.co_name == "__init__" and caller and own(caller.f_code.co_filename):
            with contextlib.suppress(Exception):
                self._literals.note_construction(frame)
        return self._stepped if own(code.co_filename) == self._file else None

    def _stepped(self, frame: FrameType, event: str, argument: object) -> Any:
        first, last = self._statement.lines
        if event == "line" and first <= frame.f_lineno <= last:
            variant = self._operands({**frame.f_globals, **frame.f_locals})
            if variant not in self._found.variants:
                self._found.variants.append(variant)
            self._visits += 1
            if len(self._found.variants) >= _MOST_VARIANTS or self._visits >= _MOST_VISITS:
                sys.settrace(None)
        return self._stepped

    def _operands(self, names: dict[str, Any]) -> dict[str, str]:
        written = {}
        for expression in self._statement.expressions:
            with contextlib.suppress(Exception):
                value = eval(expression, names)
                if not isinstance(value, ModuleType):
                    written[expression] = self._literals.write(value)
                elif expression.isidentifier() and _is_library_module(value):
                    self._found.modules[expression] = value.__name__
        return written


class _Unwritable(Exception):
    """The value is the user's own kind of thing, or too large."""


class _Literals:
    def __init__(self) -> None:
        self.imports: list[str] = []
        self.labels: list[str] = []
        """The names of columns and the keys of dictionaries, which are the user's."""
        self.texts: list[str] = []
        self._made: dict[int, tuple[object, str]] = {}

    def note_construction(self, frame: FrameType) -> None:
        """`frame` is entering an ``__init__``. The same call can make the object again."""
        values = frame.f_locals
        made = values[frame.f_code.co_varnames[0]]
        if len(self._made) >= _MOST_OBJECTS:
            return
        arguments = []
        for name, parameter in list(inspect.signature(type(made).__init__).parameters.items())[1:]:
            value = values[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                arguments += [self.write(item) for item in value]
            elif parameter.kind is parameter.VAR_KEYWORD:
                arguments += [f"{key}={self.write(item)}" for key, item in value.items()]
            elif parameter.default is parameter.empty and parameter.kind != parameter.KEYWORD_ONLY:
                arguments.append(self.write(value))
            elif value is not parameter.default:
                arguments.append(f"{name}={self.write(value)}")
        # Keeping the object stops another from getting its id.
        self._made[id(made)] = made, f"{self._named(type(made))}({', '.join(arguments)})"

    def write(self, value: Any) -> str:
        kind = type(value)
        library = kind.__module__.partition(".")[0]
        if value is None or value is ... or kind in (bool, int, complex, range, slice):
            return repr(value)
        if kind is float:
            return f"float('{value}')" if value - value != 0 else repr(value)
        if kind is str:
            return self._text(value)
        if kind in (list, tuple, dict):
            return self._container(value)
        if library == "torch" and kind.__name__ in ("Tensor", "Parameter"):
            return self._tensor(value)
        if library == "torch" and kind.__name__ in ("dtype", "Size", "memory_format"):
            return self._using("import torch", repr(value))
        if library == "torch" and kind.__name__ == "device":
            return repr(value.type)
        if library == "numpy" and hasattr(value, "dtype"):
            return self._array(value)
        if library == "pandas" and kind.__name__ in ("DataFrame", "Series"):
            return self._table(value)
        if id(value) in self._made:
            mode = ".eval()" if getattr(value, "training", None) is False else ""
            return self._made[id(value)][1] + mode
        if inspect.isclass(value) or inspect.isroutine(value):
            return self._named(value)
        raise _Unwritable

    def _text(self, value: str) -> str:
        if len(value) > _MOST_TEXT:
            return repr("text")
        self.texts.append(value)
        return repr(value)

    def _container(self, value: Any) -> str:
        if isinstance(value, dict):
            pairs = list(value.items())[:_MOST_ITEMS]
            self.labels += [key for key, _ in pairs if isinstance(key, str)]
            return "{" + ", ".join(f"{self.write(k)}: {self.write(v)}" for k, v in pairs) + "}"
        items = "".join(f"{self.write(item)}, " for item in value[:_MOST_ITEMS])
        return f"[{items}]" if isinstance(value, list) else f"({items})"

    def _tensor(self, value: Any) -> str:
        arguments = [", ".join(map(str, value.shape)) or "()"]
        if str(value.dtype) != "torch.float32":
            arguments.append(f"dtype={value.dtype}")
        device = str(getattr(value, "device", "cpu")).partition(":")[0]
        if device != "cpu":
            arguments.append(f"device={device!r}")
        if getattr(value, "requires_grad", False):
            arguments.append("requires_grad=True")
        return self._using("import torch", f"torch.ones({', '.join(arguments)})")

    def _array(self, value: Any) -> str:
        dtype = "" if value.dtype == "float64" else f", dtype={value.dtype.name!r}"
        scalar = "" if type(value).__name__ == "ndarray" else "[()]"
        return self._using("import numpy as np", f"np.ones({value.shape}{dtype}){scalar}")

    def _table(self, value: Any) -> str:
        if type(value).__name__ == "Series":
            return self._using("import pandas as pd", f"pd.Series({_cells(value)})")
        columns = list(value.items())[:_MOST_COLUMNS]
        self.labels += [name for name, _ in columns if isinstance(name, str)]
        entries = ", ".join(
            f"{repr(name) if isinstance(name, str) else self.write(name)}: {_cells(column)}"
            for name, column in columns
        )
        return self._using("import pandas as pd", f"pd.DataFrame({{{entries}}})")

    def _named(self, value: Any) -> str:
        """Import a class or a function by its most public name."""
        parts, name = str(getattr(value, "__module__", "")).split("."), value.__name__
        for count in range(1, len(parts) + 1):
            module = sys.modules.get(".".join(parts[:count]))
            if module and vars(module).get(name) is value and _is_library_module(module):
                if module.__name__ == "builtins":
                    return str(name)
                return self._using(f"from {module.__name__} import {name}", name)
        raise _Unwritable

    def _using(self, statement: str, source: str) -> str:
        if statement not in self.imports:
            self.imports.append(statement)
        return source


def _is_library_module(module: Any) -> bool:
    file = getattr(module, "__file__", None)
    return not own(file) if file else module.__name__ in sys.builtin_module_names


def _cells(column: Any) -> str:
    """Make up three cells, with a gap if the column has one, and two alike so that they group."""
    examples: dict[str, list[object]] = {
        "i": [1, 2, 1],
        "u": [1, 2, 1],
        "f": [1.0, 2.0, 3.0],
        "b": [True, False, True],
        "M": ["2020-01-01", "2020-01-02", "2020-01-03"],
    }
    cells = examples.get(column.dtype.kind, ["x", "y", "x"])
    if column.isna().any():
        cells[1] = None
    if column.dtype.name == "category":
        return f"pd.Categorical({cells}, categories=['x', 'y', 'z'])"
    return f"pd.to_datetime({cells})" if column.dtype.kind == "M" else str(cells)
