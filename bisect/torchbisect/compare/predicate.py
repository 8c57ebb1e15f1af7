"""What the user said to expect."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from torchbisect.compare import errors
from torchbisect.model.blobs import Blob
from torchbisect.model.errors import InputError
from torchbisect.model.output import blob_lines
from torchbisect.model.records import Run

_DTYPES = {
    **{"float": "float32", "double": "float64", "half": "float16", "cfloat": "complex64"},
    **{"long": "int64", "int": "int32", "short": "int16", "cdouble": "complex128"},
}


@dataclass(frozen=True, kw_only=True)
class Predicate:
    """Its parts combine with "and". It is false as a truth value if it has none."""

    shape: str | None = None
    dtype: str | None = None
    expression: str | None = None
    output: str | None = None
    error: str | None = None
    exit_code: bool = False

    def __post_init__(self) -> None:
        if self.shape is not None:
            parse_shape(self.shape)
        if self.dtype is not None and not re.fullmatch(r"[a-z][\w.]*", self.dtype.strip()):
            raise InputError(f"{self.dtype!r} is not a dtype.", "Write it like torch.float32.")
        check_expression("--expect", self.expression)
        for flag, pattern in (("--expect-output", self.output), ("--expect-error", self.error)):
            try:
                re.compile(pattern or "")
            except (re.error, OverflowError, RecursionError) as error:
                raise InputError(
                    f"{flag} {pattern!r} is not a regular expression: {error}.",
                    "Put a backslash before each of ( ) [ ] . * + ? that is meant literally.",
                ) from None

    def __bool__(self) -> bool:
        return bool(str(self))

    def __str__(self) -> str:
        parts = [
            self.shape is not None and f"shape is [{', '.join(parse_shape(self.shape))}]",
            self.dtype and f"dtype is {self.dtype}",
            self.expression,
            self.output is not None and f"output matches {self.output}",
            self.error is not None and f"error matches {self.error}",
            self.exit_code and "exit code is 0",
        ]
        return " and ".join(part for part in parts if part)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of difference that it is about."""
        about = {"shape": self.shape, "dtype": self.dtype, "output": self.output}
        return tuple(kind for kind, part in about.items() if part is not None)

    def fails(self, run: Run) -> bool:
        """An expected error is still a failure, and its absence is none."""
        return run.status != "ok" or (self.error is None and not self.holds(run))

    def holds(self, run: Run) -> bool | None:
        """None if the run ended before there was anything to judge."""
        watched, error = run.watched, errors.error_of(run)
        answers: list[bool | None] = []
        if self.error is not None:
            text = f"{error.type}: {error.message}" if error else run.signal
            answers.append(run.status != "ok" and bool(text and re.search(self.error, text)))
        if self.exit_code:
            answers.append(run.status == "ok")
        if self.output is not None:
            answers.append(_prints(run, self.output))
        if self.expression:
            answers.append(run.expected)
        if self.shape is not None:
            answers.append(_fits(parse_shape(self.shape), watched.shape) if watched else None)
        if self.dtype:
            answers.append(
                _dtype(watched.dtype) == _dtype(self.dtype) if watched and watched.dtype else None
            )
        if run.status != "ok" and self.error is None:
            only_printed = not (self.expression or self.kinds != ("output",))
            return False if self.exit_code else (only_printed and all(answers)) or None
        if False in answers:
            return None if run.status != "ok" and not answers[0] else False
        return None if None in answers else True


def parse_shape(text: str) -> list[str]:
    inner = re.sub(r"^(?:(?:torch\.)?Size)?[\[(\s]*|[\])\s,]*$", "", text.strip())
    sizes = re.split(r"\s*[,x×]\s*|\s+", inner) if inner else []
    if not text.strip() or not all(re.fullmatch(r"[0-9]+|\*|None", size) for size in sizes):
        raise InputError(
            f"{text!r} is not a shape.",
            "Write it like 1,10,26,26, with * for any size, or () for a scalar.",
        )
    return [str(int(size)) if size.isdigit() else size for size in sizes]


def check_expression(flag: str, expression: str | None) -> None:
    try:
        compile("0" if expression is None else expression.strip(), flag, "eval")
    except (SyntaxError, ValueError) as error:
        raise InputError(
            f"{flag} {expression!r} is not a Python expression: {error.args[0]}.",
            "Give one expression over the script's variables, in quotes.",
        ) from None


def _prints(run: Run, pattern: str) -> bool:
    excerpts = run.stdout, run.stderr if run.status == "ok" else "", run.value
    if any(re.search(pattern, text, re.M) for text in excerpts):
        return True
    whole = (run.output.stdout, run.output.stderr, run.output.value) if run.output else ()
    return any(_has_line(blob, pattern) for blob in whole)


@functools.lru_cache(maxsize=256)
def _has_line(blob: Blob, pattern: str) -> bool:
    return any(map(re.compile(pattern).search, blob_lines(blob)))


def _fits(wanted: list[str], shape: list[int | None]) -> bool:
    sizes = zip(wanted, shape, strict=False)
    return len(wanted) == len(shape) and all(want in ("*", str(size)) for want, size in sizes)


def _dtype(name: str) -> str:
    bare = name.strip().rpartition(".")[2]
    return _DTYPES.get(bare, bare)
