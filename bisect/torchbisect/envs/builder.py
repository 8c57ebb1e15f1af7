"""Turning a recipe into an environment."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator
from pathlib import Path

from torchbisect import units
from torchbisect.envs import environment, interpreters
from torchbisect.envs.environment import Environment
from torchbisect.envs.interpreters import Interpreter
from torchbisect.envs.resolve import Lock, resolve, unpacked_size
from torchbisect.envs.uv import Refused, Uv
from torchbisect.errors import MachineError
from torchbisect.events import Events
from torchbisect.releases import downloads
from torchbisect.releases.catalog import Unusable
from torchbisect.releases.recipe import Build, Recipe

_VENV_BYTES = 200_000


def build(uv: Uv, recipe: Recipe, events: Events) -> Environment:
    """The caller holds the recipe's lease and lock. Raises `Unusable` or `MachineError`."""
    cache, key = uv.cache, recipe.key
    folder = cache.envs / key
    folder.mkdir(exist_ok=True)
    events.begin(key, f"{recipe.title}: choosing dependencies")
    try:
        chosen, interpreter, lock = _choose(uv, recipe, folder, events)
        present = set(cache.unpacked().values())
        missing = {wheel: size for wheel, size in lock.sizes.items() if wheel not in present}
        own = next((wheel for wheel in missing if wheel.startswith(f"{recipe.package}==")), None)
        if own and not missing[own]:
            missing[own] = downloads.size(chosen.wheel, recipe.sources)
        download = sum(missing.values())
        likely = sum(unpacked_size(*item) for item in missing.items()) + _VENV_BYTES
        cache.reserve(key, list(lock.sizes), download, likely, uv.stop)
        doing = "installing from the cache"
        if missing:
            doing = f"downloading {units.size(download)}, about {units.size(likely)} on disk"
            events.say(f"{recipe.title}: {doing}{', in case it is needed' if uv.idle else ''}")
        events.begin(key, f"{recipe.title}: {doing}")
        env = _install(uv, recipe, chosen, interpreter, lock)
    except BaseException:
        cache.discard(key, damaged=False)
        raise
    finally:
        events.end(key)
    cache.settle(key)
    return env


def _choose(
    uv: Uv, recipe: Recipe, folder: Path, events: Events
) -> tuple[Build, Interpreter, Lock]:
    problems: list[str] = []
    for candidate, interpreter in _interpreters(uv, recipe, events, problems):
        try:
            return (
                candidate,
                interpreter,
                resolve(uv, recipe, candidate, Path(interpreter.path), folder),
            )
        except Refused as refusal:
            problems.insert(0, _explain(recipe, candidate, str(refusal)))
            if not re.search(r"Python|\bABI\b|\bcp3\d", str(refusal)):
                break
    raise Unusable(problems[0])


def _interpreters(
    uv: Uv, recipe: Recipe, events: Events, problems: list[str]
) -> Iterator[tuple[Build, Interpreter]]:
    """Only the first choice is worth a download."""
    for number, candidate in enumerate(recipe.builds):
        try:
            found = interpreters.installed(uv, candidate.python)
            if found or number == 0:
                yield candidate, found or interpreters.fetch(uv, candidate.python, events)
        except Refused as refusal:
            problems.append(str(refusal))


def _install(uv: Uv, recipe: Recipe, chosen: Build, python: Interpreter, lock: Lock) -> Environment:
    venv = lock.file.parent / uuid.uuid4().hex[:8]
    try:
        uv("venv", "--quiet", "--no-project", "--python", python.path, venv)
    except Refused as refusal:
        raise MachineError(
            f"Could not make a virtualenv with {python.path}: {refusal}",
            "Repair that interpreter, or choose another with --python.",
        ) from None
    try:
        target = environment.venv_python(venv)
        uv("pip", "install", "--quiet", "--no-build", "--python", target, "-r", lock.file)
    except Refused as refusal:
        raise Unusable(_explain(recipe, chosen, str(refusal))) from None
    site = environment.site_packages(venv)
    found = environment.distributions(site)
    info = found[recipe.package][1]
    env = Environment(
        venv=str(venv),
        package=recipe.package,
        version=recipe.version,
        module=environment.import_name(recipe.package, info),
        python=python.version,
        home=python.home,
        wheel=chosen.wheel.filename,
        flavour=chosen.flavour,
        source=chosen.wheel.source,
        packages={name: version for name, (version, _) in found.items()},
        pinned=environment.exact_pins(info),
        seal=environment.seal(site),
    )
    env.save()
    return env


def _explain(recipe: Recipe, chosen: Build, reason: str) -> str:
    """Why the release is skipped; unless the wheel was damaged on its way, which is not its fault."""
    if "No solution found" in reason:
        detail = reason.partition(": ")[2] or reason
        for name in ("torchvision", "torchaudio"):
            if recipe.package == "torch" and name in detail:
                return f"no {name} matches it"
        return f"its requirements can't be met: {detail}"
    if re.search("Permission denied|Read-only file|Input/output error|Too many open", reason) or (
        not re.search("40[34] |410 ", reason)
        and not downloads.arrives_whole(chosen.wheel, recipe.sources)
    ):
        raise MachineError(
            f"{chosen.wheel.filename} could not be fetched and unpacked: {reason}",
            "Check the index, any proxy and the cache folder, then run the same command again.",
        )
    return f"can't be installed: {reason}"
