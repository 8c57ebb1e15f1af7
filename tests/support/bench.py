"""The layers below the search, put together in the test's own process."""

from __future__ import annotations

import textwrap
from pathlib import Path

from torchbisect.envs.cache import Cache
from torchbisect.envs.environment import Environment
from torchbisect.events import Events
from torchbisect.probe.lab import LocalLab
from torchbisect.probe.observation import Job, Observation
from torchbisect.releases.catalog import Catalog, Needs, Target
from torchbisect.releases.index import Index
from torchbisect.releases.machines import this_machine
from torchbisect.releases.recipe import Recipe
from torchbisect.releases.sources import Sources, find_sources
from torchbisect.repro.script import Script


class Bench(Events):
    """As one command sees them. Scripts go in `folder`, and what is said in `lines`."""

    def __init__(self, folder: Path, source: str | Sources, limit: int | None = None) -> None:
        self.folder = folder / "scripts"
        self.folder.mkdir(exist_ok=True)
        self.sources = find_sources(source, (), False) if isinstance(source, str) else source
        self.cache = Cache(folder / "cache", limit)
        self.lab = LocalLab(self.cache, self)
        self.lines: list[str] = []

    def say(self, text: str) -> None:
        self.lines.append(text)

    def catalog(self, package: str = "torch", **target: object) -> Catalog:
        target.setdefault("machine", this_machine(with_gpu=target.get("device") == "cuda"))
        index = Index(self.sources, self.cache.pages, fresh=True)
        return Catalog(index, Target(package=package, **target))

    def recipe(self, version: str, *requirements: str, **target: object) -> Recipe:
        return self.catalog(**target).recipe(version, Needs(requirements=requirements))

    def install(self, version: str, *requirements: str, **target: object) -> Environment:
        with self.lab.environment(self.recipe(version, *requirements, **target)) as env:
            return env

    def job(self, version: str | Recipe, source: str, name: str = "repro.py", **options) -> Job:
        path, source = self.folder / name, textwrap.dedent(source)
        path.write_text(source, encoding="utf-8")
        script = Script(name=name, source=source, path=path, folder=self.folder)
        recipe = self.recipe(version) if isinstance(version, str) else version
        return Job(recipe=recipe, script=script, **options)

    def run(self, version: str | Recipe, source: str = "import torch", **options) -> Observation:
        return self.lab.run(self.job(version, source, **options))
