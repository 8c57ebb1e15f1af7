"""The user's own code: where it is, how it is imported, and what it depends on."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.model.errors import InputError
from torchbisect.workload.project.declared import Declared, name_of

_TEST_NAMES = ("test", "tests", "testing")
_LOCKS = ("uv.lock", "pylock.toml", "poetry.lock", "pdm.lock", "Pipfile.lock")


@dataclass(frozen=True, kw_only=True)
class Project:
    folder: Path
    root: Path | None = None
    """The top of the uv workspace of which it is a member."""
    members: Mapping[str, Path] = field(default_factory=dict)
    """The workspace's other projects, by name."""
    name: str = ""
    version: str = "0"
    import_roots: tuple[str, ...] = (".",)
    """The folders, relative to `folder`, from which its modules are imported."""
    entry_points: tuple[tuple[str, str, str], ...] = ()
    """Each has a group, a name and a value."""
    required: Declared = field(default_factory=Declared)
    optional: Mapping[str, Declared] = field(default_factory=dict)
    """Its extras and dependency groups, by name."""
    selected: tuple[str, ...] = ()
    """The extras and groups that the user named."""
    needs_build: bool = False
    """Its dependencies or its modules are not all there until a wheel is built."""
    is_compiled: bool = False
    wheel: Path | None = None
    """If it has compiled modules, it is installed from this and not imported from `folder`."""

    @property
    def workspace(self) -> Path:
        return self.root or self.folder

    @property
    def lock_file(self) -> Path | None:
        """The lock file is the project's own, or that of the uv workspace that it is in."""
        files = *(self.folder / name for name in _LOCKS), self.workspace / "uv.lock"
        return next(filter(Path.is_file, files), None)

    @property
    def chosen_names(self) -> Sequence[str]:
        return self.selected or default_extras(self.optional)

    def roots(self, folder: Path) -> list[Path]:
        """List its entries for ``sys.path``, if it is in `folder`."""
        return [] if self.wheel else [folder / root for root in self.import_roots]

    def modules(self) -> dict[str, Path]:
        """Find its top-level modules and packages, by name."""
        return {
            path.stem: path
            for root in self.roots(self.folder)
            for path in sorted(root.glob("[!.]*"))
            if path.suffix == ".py"
            or (path / "__init__.py").is_file()
            or (path.is_dir() and path.name.isidentifier() and root != self.folder)
        }

    def chosen(self) -> Declared:
        """Return what the named extras and groups hold or, if none is named, those for testing."""
        for name in self.selected:
            if name not in self.optional:
                raise InputError(
                    f"The project in {self.folder} has no extra or dependency group {name!r}.",
                    f"It has: {', '.join(self.optional) or 'none'}.",
                )
        return self.with_extras(self.chosen_names)

    def with_extras(self, names: Iterable[str]) -> Declared:
        """One extra may ask for another through the project's own name."""
        waiting, parts = list(names), dict[str, Declared]()
        while waiting:
            name = canonicalize_name(waiting.pop(0))
            if name in self.optional and name not in parts:
                parts[name] = self.optional[name]
                waiting += self.extras_in(parts[name])
        return self.without_itself(Declared.of_all(list(parts.values())))

    def extras_in(self, declared: Declared) -> list[str]:
        """List the extras with which `declared` asks for this project."""
        named = [one.extras for one in declared.requirements if name_of(one) == self.name]
        located = [one.extras for one in declared.local if one.path == self.folder]
        return [extra for extras in (*named, *located) for extra in extras]

    def without_itself(self, declared: Declared) -> Declared:
        """A package of its name on an index is another version of it, or a stranger's."""
        others = declared.without([self.name]) if self.name else declared
        return replace(others, local=tuple(one for one in others.local if one.path != self.folder))

    def as_built(self, wheel: Path) -> Project:
        """Take the name, entry points and requirements that its wheel declares."""
        with zipfile.ZipFile(wheel) as archive:
            info = next(
                one for one in zipfile.Path(archive).iterdir() if one.name.endswith(".dist-info")
            )
            built = PathDistribution(info)
            name, version = canonicalize_name(built.name), built.version
            entry_points = tuple((one.group, one.name, one.value) for one in built.entry_points)
            by_extra = _by_extra(built.requires or [])
            python = built.metadata.get_all("Requires-Python", [""])[0]
        required = Declared(requirements=tuple(by_extra.pop("", ())), requires_python=python)
        optional = {extra: Declared(requirements=tuple(some)) for extra, some in by_extra.items()}
        return replace(
            self,
            name=name,
            version=version,
            entry_points=entry_points,
            required=Declared.of_all([self.required, required]),
            optional=optional | dict(self.optional),
            needs_build=False,
            wheel=None if wheel.name.endswith("-none-any.whl") else wheel,
        )


def default_extras(names: Collection[str]) -> Sequence[str]:
    """Choose those for testing and, where the extras choose a build of torch, the CPU's."""
    testing = [name for name in _TEST_NAMES if name in names] or ["dev"]
    return [*testing, "cpu"] if "cpu" in names else testing


def _by_extra(requires: Iterable[str]) -> dict[str, list[Requirement]]:
    found: dict[str, list[Requirement]] = {}
    for text in requires:
        extra = re.search(r"""(?:;|\band)\s*extra *== *['"](.+?)['"]\s*$""", text)
        name = canonicalize_name(extra[1]) if extra else ""
        found.setdefault(name, []).append(Requirement(text[: extra.start()] if extra else text))
    return found
