"""Which package a workload is about, and which of its releases a report names."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchbisect.cli.commands.resources import Resources
from torchbisect.envs import torch
from torchbisect.envs.bounds import Bound
from torchbisect.envs.catalog import Catalog
from torchbisect.model.errors import InputError
from torchbisect.options import Options, requirement_name
from torchbisect.report.progress_lines import Sign, chosen_package
from torchbisect.run.siblings import MOST_FILES, visible_files
from torchbisect.system import logs, units
from torchbisect.workload import Workload, beside
from torchbisect.workload.distributions import DISTRIBUTIONS, distribution_of, known_imports

_WEIGHTS = {
    Sign.REPOSITORY: 20,
    Sign.VERSIONS: 6,
    Sign.RELEASES: 4,
    Sign.TITLE: 4,
    Sign.TRACEBACK: 4,
    Sign.TEXT: 1,
    Sign.LISTED: 1,
}
_HELPERS = {
    *("numpy", "pytest", "hypothesis", "expecttest", "mock", "matplotlib", "tqdm", "psutil"),
    *("typing-extensions", "packaging", "setuptools", "pytz", "six", "ipython"),
}
"""Repros of other packages' bugs often import these."""
_MOST_NUMBERS = 12


@dataclass(frozen=True)
class Chosen:
    options: Options
    workload: Workload
    note: str = ""
    """A sentence on why this package, if the workload uses others too."""


def with_package(resources: Resources, workload: Workload, options: Options) -> Chosen:
    """Choose the package if the options name none, and say so. Nothing is installed."""
    if options.package:
        return Chosen(options, workload)
    candidates = _candidates(resources, workload, options)
    if not (options.from_ or options.to):
        candidates = _beneath(resources, workload, options, candidates) or candidates
    signs = {name: _signs(name, workload, options) for name in candidates}
    if candidates[1:] and workload.clues.numbers_for(""):
        for name in candidates:
            if _has_unowned_number(resources, workload, replace(options, package=name)):
                signs[name].append(Sign.RELEASES)
    scores = {name: _score(name, signs[name]) for name in candidates}
    best = [max(candidates, key=scores.__getitem__)]
    for score in sorted({*scores.values()}, reverse=True) if candidates[1:] else ():
        equals = (name for name in candidates if scores[name] == score)
        if fitting := [n for n in equals if _has_bounds(resources, replace(options, package=n))]:
            best = fitting
            break
    if best[1:]:
        raise InputError(
            f"{workload.name} uses {units.listed(best)}, and nothing says which to bisect.",
            f"Name it, as with --package {best[0]}.",
        )
    (package,) = best
    if any(scores[name] > scores[package] for name in candidates):
        signs[package].insert(0, Sign.BOUNDS)
    others = [name for name in dict.fromkeys([*candidates, *workload.uses]) if name != package]
    reason = chosen_package(package, workload.name, signs[package], others)
    resources.progress.tell(reason)
    return Chosen(
        replace(options, package=package), beside(workload, package), reason if others else ""
    )


def named_releases(catalog: Catalog, workload: Workload) -> list[str]:
    """List the releases that the numbers in a report stand for, oldest first.

    They include yanked ones, as a regression's release often is.
    """
    numbers = workload.clues.numbers_for(catalog.target.package)
    found = [releases for number in numbers if (releases := _releases(catalog, number))]
    named = {releases[0] for releases in found[:_MOST_NUMBERS]}
    if len(named) > 1:  # in "works in 1.4, fails in 1.5", the change may be in any 1.5.x
        named.add(max((releases[-1] for releases in found[:_MOST_NUMBERS]), key=Version))
    return sorted(named, key=Version)


def _releases(catalog: Catalog, number: str) -> list[str]:
    """List those of a series. A pre-release that is gone stands for its release."""
    for text in (number, Version(number).base_version):
        bound = Bound(text, Version(text))
        with logs.suppressed(InputError):
            return catalog.versions(bound, bound)
    return []


def _candidates(resources: Resources, workload: Workload, options: Options) -> list[str]:
    names = list(workload.uses)
    own: set[str] = set()
    if project := resources.resolver.project:
        own = {project.name, *map(canonicalize_name, project.modules())}
        names += sorted(project.required.names)
    if workload.command and workload.folder and not {*names} - _HELPERS:
        names += _used_in(workload.folder)
    if not {*names} - _HELPERS and re.search(r"\btorch", workload.source + workload.named_code):
        names.append("torch")  # It is imported in some other way, as by a child process.
    if not names and not workload.unknown_imports:  # The code has lost its imports.
        names += (
            name for name in workload.clues.newest_numbers() if name in DISTRIBUTIONS.values()
        )
    home = _repositories(workload, options)
    names += (name for name in map(distribution_of, workload.unknown_imports) if name in home)
    own |= {*map(requirement_name, options.with_)}
    if workload.runs_tests:
        own.add("pytest")
    candidates = [name for name in dict.fromkeys(names) if name not in own]
    unknown = [name for name in workload.unknown_imports if name not in own]
    if {*candidates} - _HELPERS or (candidates and not unknown):
        return candidates
    program = "".join(workload.command[:1])
    if program and not re.fullmatch(r"python[\d.]*|pytest", program) and not shutil.which(program):
        raise InputError(
            f"The command {program} was not found.",
            "Check its name, or name the package that has it with --package.",
        )
    if unknown:
        raise InputError(
            f"{workload.name} imports {units.listed(unknown)}, and an import's name need not be"
            " its package's.",
            f"Name the package to bisect, as with --package {unknown[0]}, and others with --with.",
        )
    raise InputError(
        f"{workload.name} imports no package that could be bisected.", "Name one with --package."
    )


def _beneath(
    resources: Resources, workload: Workload, options: Options, imported: list[str]
) -> list[str]:
    """Name what the report is about if that is only a dependency of the packages that it imports.

    The sign of it is that the versions in its sentences are of none of those.
    """
    mentions = [mention for mention in workload.clues.mentions if mention.in_sentence]
    if not mentions or any(mention.owner in imported for mention in workload.clues.mentions):
        return []
    for name in imported:
        if _has_unowned_number(resources, workload, replace(options, package=name)):
            return []
    named = {*(mention.owner for mention in mentions), *_repositories(workload, options)}
    named -= {*torch.FAMILY, *map(requirement_name, options.with_)}
    if found := sorted(named & {*DISTRIBUTIONS.values()}):
        return found
    numbers = [m.number for m in mentions if not m.owner and m.number.count(".") > 1]
    if numbers[1:]:
        raise InputError(
            f"{workload.name} is about {units.listed(numbers[:3])}, and those are no releases of"
            f" {' or '.join(imported)}.",
            "Name their package with --package.",
        )
    return []


def _used_in(folder: Path) -> Iterator[str]:
    """A command may run any of the code in its folder."""
    for file in islice(visible_files(folder), MOST_FILES):
        with logs.suppressed(OSError):
            if file.suffix in (".py", ".sh"):
                yield from known_imports(file.read_text("utf-8", "replace"))


def _repositories(workload: Workload, options: Options) -> set[str]:
    """Name the packages whose repository --repo is, or the report was filed in."""
    names = re.findall(r"/([^/]+)/(?:issues|pull)/\d", workload.link)
    if options.repo:
        names.append(Path(options.repo).name.removesuffix(".git"))
    family = {address.partition("/")[2]: name for name, address in torch.REPOSITORIES.items()}
    return {family.get(name) or distribution_of(name) for name in names}


def _signs(name: str, workload: Workload, options: Options) -> list[Sign]:
    clues = workload.clues
    own = [mention for mention in clues.mentions if mention.owner == name]
    called = next((frame for frame in clues.frames if frame in workload.uses), "")
    found = {
        Sign.REPOSITORY: name in _repositories(workload, options),
        Sign.VERSIONS: any(mention.in_sentence for mention in own),
        Sign.TITLE: name in clues.title,
        Sign.TRACEBACK: name == called,
        Sign.TEXT: name in clues.words,
        Sign.LISTED: bool(own),
    }
    return [sign for sign, is_there in found.items() if is_there]


def _score(name: str, signs: list[Sign]) -> float:
    """With no sign either way, a helper yields to any package, and any package to torch."""
    standing = -5.5 if name in _HELPERS else 0.25 if name == "torch" else 0
    return standing + sum(_WEIGHTS[sign] for sign in signs)


def _has_unowned_number(resources: Resources, workload: Workload, options: Options) -> bool:
    catalog = _catalog(resources, replace(options, from_=None, to=None))
    return bool(catalog and any(_releases(catalog, n) for n in workload.clues.numbers_for("")))


def _has_bounds(resources: Resources, options: Options) -> bool:
    return not (options.from_ or options.to) or bool(_catalog(resources, options))


def _catalog(resources: Resources, options: Options) -> Catalog | None:
    """Return None if the package has no wheels, or no release at one of the bounds."""
    with logs.suppressed(InputError):
        return resources.releases(options, resources.runner.machine("cpu", False), "cpu")[0]
    return None
