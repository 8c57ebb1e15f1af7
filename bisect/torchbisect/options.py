"""Every option, checked before any work is done."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from torchbisect.compare.predicate import Predicate, check_expression
from torchbisect.envs.bounds import parse_bound
from torchbisect.envs.machines import Python
from torchbisect.model.errors import InputError
from torchbisect.model.records import Metric
from torchbisect.model.study_messages import WATCHED_LINE
from torchbisect.system import credentials, units
from torchbisect.system.addresses import is_remote

_PRIVATE = ("cache_dir", "cache_limit", "cluster", "offline", "arguments", "jobs", "fix")
"""Left out of the commands in a report: they are about this machine."""
JUDGING = (
    *("expect_shape", "expect_dtype", "expect", "expect_output", "expect_error", "exit_code"),
    *("watch", "rtol", "arguments"),
)


def _parses(parse: Callable[[str], object]) -> AfterValidator:
    """The text is kept as it was typed, because reports quote it."""

    def validate(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(validate)


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not (equals or name in os.environ):
        raise InputError(f"{name}: no such variable is set.", "Give NAME=VALUE.")
    return name, value if equals else os.environ[name]


def _repository(given: str | Path) -> str:
    text = os.fspath(given)
    if is_remote(text):
        return text
    folder = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (it never raises)
    marks = [folder / "HEAD", *(parent / ".git" for parent in (folder, *folder.parents))]
    if not folder.is_dir() or not any(mark.exists() for mark in marks):
        raise InputError(
            f"{text} is not a git repository.",
            "Give the folder of a clone, or an address such as https://example.org/project.git.",
        )
    return str(folder)


Release = Annotated[str, _parses(parse_bound)]
PathText = Annotated[
    str, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)
]
Expression = Annotated[str, AfterValidator(lambda text: text.strip())]
Package = Annotated[
    str,
    Field(pattern=r"(?i)^([a-z0-9]([a-z0-9._-]*[a-z0-9])?)?$"),
    AfterValidator(lambda name: canonicalize_name(name)),
]
PythonVersion = Annotated[str, Field(pattern=r"^\s*(python)?3\.([7-9]|[1-9][0-9])(\.[0-9]+)?\s*$")]
Devices = Annotated[
    tuple[Annotated[str, Field(pattern="^(cpu|cuda|mps)$")], ...],
    AfterValidator(lambda devices: tuple(dict.fromkeys(devices))),
]
_HINTS = {
    "package": "Give a name such as numpy, and choose its releases with --from and --to.",
    "device": "Give cpu, cuda or mps.",
    "variant": "Give a build flavour such as cu118.",
    "python": "Give 3.7 or later, as X.Y.",
    "timeout": "Give a number of seconds above 0.",
    "rtol": "Give a share from 0 to below 1, such as 1e-3. 0 is exact.",
    "jobs": "Give a whole number from 1 to 256.",
    "repeat": "Give a whole number above 0.",
    "fix": "Give a folder, which may be new.",
}
"""The way out, for the options where pydantic's own message does not show it."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """Named after the flags. The annotations are the rules that `checked` applies."""

    from_: Release | None = None
    to: Release | None = None
    all: bool = False
    nightly: bool = False
    package: Package = "torch"
    """Empty if it is to be inferred from the workload, or if no one package is bisected."""
    expect_shape: str | None = None
    expect_dtype: str | None = None
    expect: Expression | None = None
    expect_output: str | None = None
    expect_error: str | None = None
    exit_code: bool = False
    watch: Expression | None = None
    rtol: Annotated[float, Field(ge=0, lt=1, allow_inf_nan=False)] | None = None
    metric: Metric | None = None
    ask: bool = False
    device: Devices = ()
    variant: Annotated[str, Field(pattern=r"^(\w[\w.]*)?$")] | None = None
    with_: tuple[str, ...] = ()
    python: PythonVersion | None = None
    index: str | None = None
    find_links: tuple[str, ...] = ()
    timeout: Annotated[float, Field(gt=0, lt=1e9, allow_inf_nan=False)] | None = None
    repeat: Annotated[int, Field(gt=0, lt=10**9)] | None = None
    sandbox: bool | None = None
    env: tuple[Annotated[str, _parses(_variable)], ...] = ()
    explain: bool = True
    cluster: str | None = None
    cache_dir: str | Path | None = None
    cache_limit: Annotated[str, _parses(units.parse_size)] | None = None
    offline: bool = False
    arguments: tuple[str, ...] = ()
    encoding: str | None = None
    repo: Annotated[str | Path, AfterValidator(_repository)] | None = None
    commits: bool = True
    shrink: bool | None = None
    fix: Annotated[PathText, Field(min_length=1)] | None = None
    in_place: bool = False
    jobs: Annotated[int, Field(gt=0, le=256)] | None = None
    command: str | None = None
    project: PathText | None = None
    requirements: tuple[PathText, ...] = ()

    def checked(self) -> Options:
        """Also, from here on the secrets among the options are hidden wherever text is shown."""
        try:
            options = TypeAdapter(Options).validate_python(vars(self))
        except ValidationError as error:
            raise _input_error(error) from None
        credentials.remember(options.variables, options.arguments)
        return options

    @model_validator(mode="after")
    def _consistent(self) -> Options:
        for text in self.with_:
            if requirement_name(text) == self.package:
                raise InputError(
                    f"--with {text} names the package that is being bisected.",
                    "Choose its releases with --from and --to, or another package with --package.",
                )
        if self.predicate and self.metric:
            raise InputError("--metric can't be combined with a predicate.", "Leave one out.")
        if self.ask and (self.predicate or self.metric or self.repeat or self.shrink or self.fix):
            raise InputError(
                "--ask can't be combined with a predicate, --metric, --repeat, --shrink or --fix.",
                "Leave one out.",
            )
        if not WATCHED_LINE.fullmatch(self.watch or ""):
            check_expression("--watch", self.watch)
        return self

    @property
    def predicate(self) -> Predicate:
        return Predicate(
            shape=self.expect_shape,
            dtype=self.expect_dtype,
            expression=self.expect,
            output=self.expect_output,
            error=self.expect_error,
            exit_code=self.exit_code,
        )

    @property
    def interpreter(self) -> Python | None:
        return (3, int(self.python.split(".")[1])) if self.python else None

    @property
    def variables(self) -> tuple[tuple[str, str], ...]:
        return tuple(map(_variable, self.env))

    @property
    def limit(self) -> int | None:
        return units.parse_size(self.cache_limit) if self.cache_limit else None

    def flags(self, *names: str) -> list[str]:
        """The named options, or all that are not private, as they would be typed."""
        words = []
        for option in fields(self):
            value: Any = getattr(self, option.name)
            wanted = option.name in names if names else option.name not in _PRIVATE
            if not wanted or value in (option.default, ""):
                continue
            flag = _flag(option.name)
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
                continue
            for item in value if isinstance(value, tuple | list) else [value]:
                text = f"{item:g}" if isinstance(item, float) else str(item)
                words += [f"--{flag}={text}"] if text.startswith("-") else [f"--{flag}", text]
        return words

    def command_line(self, reference: str, subcommand: str = "") -> str:
        words = [word for word in (subcommand, reference) if word]
        arguments = ["--", *self.arguments] if self.arguments else []
        package = ["--package", "torch"] if self.package == "torch" else []  # or it is inferred
        return shlex.join(["torchbisect", *words, *self.flags(), *package, *arguments])


def _flag(field: str) -> str:
    return field.strip("_").replace("_", "-")


def _input_error(error: ValidationError) -> InputError:
    first = error.errors()[0]
    field = str(first["loc"][0]) if first["loc"] else ""
    flag = f"--{_flag(field)} " if field else ""
    ours = first.get("ctx", {}).get("error")
    if isinstance(ours, InputError):
        return InputError(flag + ours.message, ours.hint)
    # A regular expression would tell the user less than the hint does.
    cause = "It has the wrong form" if first["type"] == "string_pattern_mismatch" else first["msg"]
    return InputError(f"{flag}{first['input']!r} is not usable. {cause}.", _HINTS.get(field, ""))


def requirement_name(text: str) -> str:
    try:
        return canonicalize_name(Requirement(text).name)
    except InvalidRequirement:
        raise InputError(
            f"--with {text!r} is not a requirement.",
            "Write it like scipy or 'numpy<2', one for each --with. For local wheels add"
            " --find-links.",
        ) from None
