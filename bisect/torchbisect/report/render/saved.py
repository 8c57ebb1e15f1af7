"""A result as JSON, and back."""

import json
import math
from dataclasses import is_dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from torchbisect.model.errors import InputError
from torchbisect.model.result import SCHEMA, ChangedLine, Explanation, Result
from torchbisect.report.text import encodable

_HINT = "Give a file written by `torchbisect REPRO --json PATH`."


def to_json(result: Result) -> str:
    return json.dumps(_plain(result), indent=2, allow_nan=False) + "\n"


def _plain(value: object) -> object:
    if isinstance(value, Explanation):
        return {name: _plain(item) for name, item in vars(value).items() if item}
    if isinstance(value, ChangedLine):
        return _plain({name: item for name, item in vars(value).items() if item is not None})
    if is_dataclass(value):
        return _plain({name.removesuffix("_"): item for name, item in vars(value).items()})
    if isinstance(value, dict):
        return {encodable(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value if not _beyond_json(item)]
    if isinstance(value, str):
        return encodable(value)
    return None if _beyond_json(value) else value


def _beyond_json(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def load(path: Path) -> Result:
    try:
        # From bytes, json also reads the UTF-16 that PowerShell's `>` writes.
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.", _HINT) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.", _HINT) from error
    if not isinstance(data, dict) or not isinstance(data.get("schema"), int):
        raise InputError(f"{path} is not a torchbisect result: it has no schema number.", _HINT)
    if data["schema"] > SCHEMA:
        raise InputError(
            f"{path} has schema {data['schema']}, and this torchbisect reads up to {SCHEMA}.",
            "Upgrade torchbisect to open it.",
        )
    for culprit in data["culprits"] if isinstance(data.get("culprits"), list) else ():
        if isinstance(culprit, dict) and "from" in culprit:
            culprit["from_"] = culprit["from"]
    try:
        return TypeAdapter(Result).validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is not a valid result: {key}: {first['msg']}.", _HINT) from error
