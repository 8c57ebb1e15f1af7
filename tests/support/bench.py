"""The layers below the search, put together in the test's own process."""

from __future__ import annotations

import contextlib
import re
import textwrap
from pathlib import Path

import pytest

from torchbisect.envs.cache import Cache
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.catalog import Catalog, Target, WorkloadNeeds
from torchbisect.envs.environment import Environment
from torchbisect.envs.index import Index
from torchbisect.envs.machines import this_machine
from torchbisect.envs.sources import WheelSources, find_sources
from torchbisect.model.progress import Progress
from torchbisect.model.records import Run
from torchbisect.model.skips import Skipped
from torchbisect.report.skips import skip_text
from torchbisect.run.local import LocalRunner
from torchbisect.run.request import RunRequest
from torchbisect.workload.workload import Workload


@contextlib.contextmanager
def skipped(pattern: str):
    """The block raises `Skipped`, for a reason whose sentence matches."""
    with pytest.raises(Skipped) as caught:
        yield
    assert re.search(pattern, skip_text(caught.value.skip))


class Bench(Progress):
    """As one command sees them. Scripts go in `folder`, and what is said in `lines`."""

    def __init__(self, folder: Path, source: str | WheelSources, limit: int | None = None) -> None:
        self.folder = folder / "scripts"
        self.folder.mkdir(exist_ok=True)
        self.sources = find_sources(source, (), False) if isinstance(source, str) else source
        self.cache = Cache(folder / "cache", limit)
        self.runner = LocalRunner(self.cache, self)
        self.lines: list[str] = []

    def tell(self, line: str) -> None:
        self.lines.append(line)

    def catalog(self, package: str = "torch", **target: object) -> Catalog:
        target.setdefault("machine", this_machine(with_gpu=target.get("device") == "cuda"))
        index = Index(self.sources, self.cache.pages, fresh=True)
        return Catalog(index, Target(package=package, **target))

    def candidate(self, version: str, *requirements: str, **target: object) -> Candidate:
        return self.catalog(**target).candidate(version, WorkloadNeeds(requirements=requirements))

    def install(self, version: str, *requirements: str, **target: object) -> Environment:
        with self.runner.environment(self.candidate(version, *requirements, **target)) as env:
            return env

    def job(
        self, version: str | Candidate, source: str, name: str = "repro.py", **options
    ) -> RunRequest:
        path, source = self.folder / name, textwrap.dedent(source)
        path.write_text(source, encoding="utf-8")
        script = Workload(name=name, source=source, path=path, folder=self.folder)
        candidate = self.candidate(version) if isinstance(version, str) else version
        return RunRequest(candidate=candidate, workload=script, **options)

    def run(self, version: str | Candidate, source: str = "import torch", **options) -> Run:
        return self.runner.run(self.job(version, source, **options))
