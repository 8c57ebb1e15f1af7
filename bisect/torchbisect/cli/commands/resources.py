"""What a command opens once: the cache, the user's project, the index and the queue of runs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from torchbisect.envs.bounds import parse_bound
from torchbisect.envs.cache import Cache
from torchbisect.envs.catalog import Catalog, Target
from torchbisect.envs.dependencies import Dependencies
from torchbisect.envs.index import Index
from torchbisect.envs.machines import Machine
from torchbisect.envs.sources import WheelSources, find_sources
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.options import Options, requirement_name
from torchbisect.report.fixes import FixFolder
from torchbisect.run.local import LocalRunner
from torchbisect.run.queue import RunQueue
from torchbisect.run.runner import Runner
from torchbisect.workload import Workload
from torchbisect.workload.project import held
from torchbisect.workload.project.resolver import Resolver


def open_cache(options: Options, progress: Progress | None = None) -> Cache:
    return Cache(Path(options.cache_dir) if options.cache_dir else None, options.limit, progress)


class Resources:
    def __init__(
        self,
        options: Options,
        progress: Progress,
        *,
        batch: bool = False,
        report: str | None = None,
    ) -> None:
        """`report` is the path of the page, beside which the runs' files are kept."""
        self.progress, self.batch, self.report = progress, batch, report
        self.fixes = FixFolder(options.fix)
        self.downgraded: set[str] = set()
        """For these packages, the old side of `deps` has the later release."""
        self.cache = open_cache(options, progress)
        self.resolver = Resolver(
            self.cache,
            find_sources(options.index, tuple(options.find_links), options.offline),
            progress,
            project=options.project,
            requirements=options.requirements,
            python=options.interpreter,
        )
        self.runner: Runner
        if options.cluster:
            from torchbisect.run.cluster import ClusterRunner

            self.runner = ClusterRunner(options.cluster, options.device, progress)
        else:
            self.runner = LocalRunner(self.cache, progress, options.variables)
        self.queue = RunQueue(self.runner, progress, options.jobs, on_cluster=bool(options.cluster))
        self._package = options.package
        self._held: dict[str, Dependencies] = {}
        self._catalogs: dict[tuple[Target, bool], Catalog] = {}
        self._said: set[str] = set()

    def __enter__(self) -> Resources:
        return self

    def __exit__(self, *_: object) -> None:
        self.queue.close()
        with self.progress.during("deleting what the cache has evicted"):
            self.cache.empty_trash()

    @property
    def sources(self) -> WheelSources:
        return self.resolver.sources

    @property
    def dependencies(self) -> Dependencies:
        return self.dependencies_beside(self._package)

    def dependencies_beside(self, package: str) -> Dependencies:
        """Return what the project and ``-r`` hold equal while the package's releases vary."""
        if package not in self._held:
            self._held[package] = held.of_project(self.resolver, package)
        return self._held[package]

    def in_project(self, workload: Workload) -> Workload:
        """What a workload in a project imports is the project's to provide."""
        project = self.resolver.project
        workload = replace(workload, has_own_dependencies=bool(project or self.resolver.given))
        if not project:
            return workload
        own = {*self.resolver.excluded, *map(canonicalize_name, project.modules())}
        others = (text for text in workload.requirements if requirement_name(text) not in own)
        return replace(workload, project=project, requirements=tuple(others), unknown_imports=())

    def releases(
        self, options: Options, machine: Machine, device: str
    ) -> tuple[Catalog, list[str]]:
        """A saved list of releases will do, unless the newest is wanted or a bound is not in it."""
        bounds = parse_bound(options.from_), parse_bound(options.to)
        target = Target(
            package=options.package,
            machine=machine,
            device=device,
            variant=options.variant,
            nightly=options.nightly or any(bound and bound.nightly for bound in bounds),
        )
        try:
            catalog = self._catalog(target, fresh=bounds[1] is None)
            return catalog, catalog.versions(*bounds)
        except InputError:
            catalog = self._catalog(target, fresh=True)
            return catalog, catalog.versions(*bounds)

    def _catalog(self, target: Target, *, fresh: bool) -> Catalog:
        if (target, fresh) not in self._catalogs:
            with self.progress.during(f"reading the releases of {target.package}"):
                catalog = Catalog(Index(self.sources, self.cache.pages, fresh=fresh), target)
            for note in {*catalog.notes} - self._said:
                self.progress.tell(note)
            self._said |= {*catalog.notes}
            self._catalogs[target, fresh] = catalog
        return self._catalogs[target, fresh]
