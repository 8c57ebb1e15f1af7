"""What the stages of a command share: the cache, the index, the runner and the scheduler."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from torchbisect.envs.bounds import parse_bound
from torchbisect.envs.cache import Cache
from torchbisect.envs.catalog import Catalog, Target, WorkloadNeeds
from torchbisect.envs.dependencies import Dependencies
from torchbisect.envs.index import Index
from torchbisect.envs.machines import Machine
from torchbisect.envs.sources import WheelSources, find_sources
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.run.local import LocalRunner
from torchbisect.run.runner import Runner
from torchbisect.schedule.scheduler import Scheduler
from torchbisect.schedule.sharing import Sharing
from torchbisect.session.events import Event, ReadingIndex
from torchbisect.session.options import Options, requirement_name
from torchbisect.workload import Workload
from torchbisect.workload.project import held
from torchbisect.workload.project.resolver import Resolver


def open_cache(options: Options) -> Cache:
    return Cache(Path(options.cache_dir) if options.cache_dir else None, options.limit)


class Session:
    def __init__(
        self,
        options: Options,
        progress: Progress,
        *,
        batch: bool = False,
        report: str | None = None,
    ) -> None:
        """`report` is the path of the page, beside which the runs' files are kept."""
        self.report = report
        self.options, self.progress, self.batch = options, progress, batch
        self.cache = open_cache(options)
        sources = find_sources(options.index, tuple(options.find_links), options.offline)
        self.resolver = Resolver(
            self.cache,
            sources,
            progress,
            project=options.project,
            requirements=options.requirements,
            python=options.interpreter,
        )
        self._catalogs: dict[tuple[Target, bool], Catalog] = {}
        self._said: set[Event] = set()
        self.runner: Runner
        if options.cluster:
            from torchbisect.run.cluster import ClusterRunner

            self.runner = ClusterRunner(options.cluster, options.device, progress)
        else:
            self.runner = LocalRunner(self.cache, progress, options.variables)
        sharing = Sharing(options.jobs, self.runner.workers if options.cluster else None)
        self.scheduler = Scheduler(self.runner, progress, sharing)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.scheduler.close()
        self.cache.empty_trash()

    @property
    def sources(self) -> WheelSources:
        return self.resolver.sources

    @cached_property
    def dependencies(self) -> Dependencies:
        return held.of_project(self.resolver, self.options.package)

    def with_options(self, options: Options, dependencies: Dependencies) -> Session:
        """For a search within this one, which shares its runner."""
        inner = copy.copy(self)
        inner.options, inner.dependencies = options, dependencies
        return inner

    def in_project(self, workload: Workload) -> Workload:
        """What a workload in a project imports is the project's to provide."""
        project = self.resolver.project
        workload = replace(workload, has_own_dependencies=bool(project or self.resolver.given))
        if not project:
            return workload
        own = {*self.resolver.excluded, *map(canonicalize_name, project.modules())}
        others = (text for text in workload.requirements if requirement_name(text) not in own)
        return replace(workload, project=project, requirements=tuple(others), unknown_imports=())

    def needs(self, workload: Workload | None = None) -> WorkloadNeeds:
        """What the options, the project and the workload ask of every release."""
        options, project = self.options, self.dependencies
        given = {*map(requirement_name, options.with_)}
        others = tuple(text for text in project.requirements if requirement_name(text) not in given)
        workload = workload or Workload(name="", source="")
        known = {*given, *map(requirement_name, others)}
        named = (text for text in workload.requirements if requirement_name(text) not in known)
        return WorkloadNeeds(
            requirements=(*options.with_, *named),
            source=workload.source,
            compiles=workload.compiles,
            python=options.interpreter,
            min_python=max(workload.min_python, project.min_python),
            dependencies=replace(project, requirements=others),
        )

    def releases(
        self, machine: Machine, device: str, first: str | None, last: str | None
    ) -> tuple[Catalog, list[str]]:
        """A saved list of releases will do, unless the newest is wanted or a bound is not in it."""
        bounds = parse_bound(first), parse_bound(last)
        target = Target(
            package=self.options.package,
            machine=machine,
            device=device,
            variant=self.options.variant,
            nightly=self.options.nightly or any(bound and bound.nightly for bound in bounds),
        )
        try:
            catalog = self._catalog(target, fresh=bounds[1] is None)
            return catalog, catalog.versions(*bounds)
        except InputError:
            catalog = self._catalog(target, fresh=True)
            return catalog, catalog.versions(*bounds)

    def _catalog(self, target: Target, *, fresh: bool) -> Catalog:
        if (target, fresh) not in self._catalogs:
            with self.progress.during(ReadingIndex(target.package)):
                catalog = Catalog(Index(self.sources, self.cache.pages, fresh=fresh), target)
            for note in {*catalog.notes} - self._said:
                self.progress.tell(note)
            self._said |= {*catalog.notes}
            self._catalogs[target, fresh] = catalog
        return self._catalogs[target, fresh]
