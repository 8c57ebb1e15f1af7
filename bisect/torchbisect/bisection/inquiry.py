"""One script on one device: its search, and the jobs that the search's trials stand for."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from torchbisect import units
from torchbisect.bisection.journal import Journal
from torchbisect.bisection.options import Options, requirement_name
from torchbisect.bisection.workbench import Workbench
from torchbisect.errors import InputError
from torchbisect.probe.observation import Job, Observation
from torchbisect.releases.bounds import parse_bound
from torchbisect.releases.catalog import Needs, Unusable
from torchbisect.releases.recipe import Recipe
from torchbisect.repro import Script
from torchbisect.repro.siblings import siblings
from torchbisect.result import Explanation
from torchbisect.search.behaviours import Behaviours
from torchbisect.search.evidence import Need, Trial
from torchbisect.search.judge import Edge, Question
from torchbisect.search.narrowing import Search

if TYPE_CHECKING:
    from torchbisect.explain import Side

SHORT_TIMEOUT, LONG_TIMEOUT = 30.0, 300.0


class Inquiry:
    def __init__(self, bench: Workbench, options: Options, script: Script, device: str) -> None:
        self.options, self.script, self.device = options, script, device
        self._lab = bench.lab
        self._sandbox = bool(script.link) if options.sandbox is None else options.sandbox
        self.machine = bench.lab.machine(device, self._sandbox)
        self.catalog, versions = bench.releases(self.machine, device, options.from_, options.to)
        if len(versions) < 2:
            raise InputError(
                f"The range holds only {options.package} {versions[0]}.",
                "Widen it with --from and --to, or run that one with `torchbisect exec`.",
            )
        given = {*map(requirement_name, options.with_)}
        named = (text for text in script.requirements if requirement_name(text) not in given)
        self.needs = Needs(
            requirements=(*options.with_, *named),
            source=script.source,
            python=options.interpreter,
            min_python=script.min_python,
        )
        self._versions = versions
        self._recipes: dict[tuple[str, object], Recipe] = {}
        question = Question(
            source=script.source,
            predicate=options.predicate,
            metric=options.metric,
            repeat=options.repeat,
            everything=options.all,
            backwards=parse_bound(options.from_) is None and not options.all,
        )
        self.search = Search(options.package, versions, question, self._can_hold)
        self.evidence = self.search.evidence
        for version in versions:
            try:
                self.recipe(Trial(version))
            except Unusable as problem:
                skip = Observation(status="skipped", reason=str(problem))
                self.evidence.record(Trial(version), skip)
        self._timeout = options.timeout or SHORT_TIMEOUT
        self._adapt_timeout()
        self.journal = Journal(bench.cache.journals, self._identity())
        for trial, seen in self.journal.runs:
            self.evidence.record(trial, seen)
            self._adapt_timeout()
        self.explanations = self.journal.explanations
        self.need: Need | None = self.search.next()

    @property
    def seconds(self) -> float:
        """How long the next run may take, going by the last few."""
        return max([0.1, *(seen.seconds for _, seen in self.evidence.log[-4:])])

    @property
    def own_seconds(self) -> float:
        """The same, without the package's import."""
        return max([0, *(s.seconds - s.import_seconds for _, s in self.evidence.log[-4:])])

    def outlook(self) -> str:
        """Roughly how much work is coming."""
        trials = [Trial(v) for v in self._versions if not self.evidence.skip(Trial(v))]
        missing = [trial for trial in trials if not self._lab.has(self.recipe(trial))]
        steps = len(trials) if self.options.all else 2 + max(len(trials) - 2, 0).bit_length()
        count = min(steps, len(missing))
        text = f"{self.options.package} {self._versions[0]} to {self._versions[-1]}"
        text += f": {units.plural(len(trials), 'release')}, {len(trials) - len(missing)} cached."
        sizes = [self.recipe(trial).builds[0].wheel.size or 0 for trial in missing]
        if any(sizes):
            total = units.size(count * sum(sizes) / len(sizes))
            text += f" About {count} may be downloaded: {total}, and their dependencies."
        return text

    def recipe(self, trial: Trial) -> Recipe:
        key = trial.version, trial.held
        if key not in self._recipes:
            self._recipes[key] = self.catalog.recipe(trial.version, self.needs, dict(trial.held))
        return self._recipes[key]

    def job(self, trial: Trial, host: str = "") -> Job:
        options, count = self.options, len(self.evidence.of(trial))
        return Job(
            recipe=self.recipe(trial),
            script=self.script,
            arguments=tuple(options.arguments),
            device=self.device,
            default_device=self.device != "cpu" and not self.script.names_device,
            timeout=self._timeout,
            sandbox=self._sandbox,
            variables=options.variables,
            watch=options.watch,
            expect=options.expect,
            metric=options.metric,
            seed={"varied": count, "fixed": 0, "shifted": 9001 + count}[trial.seeding],
            seeding=trial.seeding,
            host=host,
        )

    def run(self, trial: Trial) -> Observation:
        seen = self._lab.run(self.job(trial, self.need.host if self.need else ""))
        self.evidence.record(trial, seen)
        self.journal.add_run(trial, seen)
        self._adapt_timeout()
        self.need = self.search.next()
        return seen

    def explain(self, starting: Callable[[Edge], object]) -> None:
        found = self.search.findings() if self.options.explain else None
        if not found or not isinstance(found.judge, Behaviours):
            return
        for edge in (edge for edge in found.edges if edge.after not in self.explanations):
            from torchbisect.explain import explain

            starting(edge)
            sides = (self._side(found.judge, version) for version in (edge.before, edge.after))
            try:
                explanation = explain(self.options.package, self.script, edge.kind, *sides)
            except Exception as error:  # the verdict stands whatever happens here
                explanation = Explanation(problem=f"Tracing failed: {error}")
            self.explanations[edge.after] = explanation
            self.journal.add_explanation(edge.after, explanation)

    def _side(self, judge: Behaviours, version: str) -> Side:
        from torchbisect.explain import Side

        trial = Trial(version, judge.seeding)
        seen = judge.typical(trial)
        # The seed of the typical run, so that a flaky side has its best chance to show itself.
        seed = next(n for n, run in enumerate(self.evidence.of(trial)) if run is seen)
        job = replace(self.job(trial, seen.setting.host), seed=seed * (judge.seeding != "fixed"))
        return Side(
            version=version,
            seen=seen,
            run=lambda study, timeout: self._lab.run(replace(job, study=study, timeout=timeout)),
            read=lambda files: self._lab.read(job, files),
            shows=lambda other: judge.shows(trial, other),
        )

    def _can_hold(self, version: str, name: str, value: str) -> bool:
        build = self.recipe(Trial(version, held=((name, value),))).builds[0]
        return value in (f"3.{build.python[1]}", build.flavour)

    def _adapt_timeout(self) -> None:
        """With no --timeout, a run gets twenty times as long as the slowest that succeeded."""
        if self.options.timeout:
            return
        ran = [seen for _, seen in self.evidence.log if seen.status != "skipped"]
        seconds = [seen.seconds - seen.import_seconds for seen in ran if seen.status == "ok"]
        if self.options.metric or re.search(r"compile|cpp_extension", self.script.source):
            self._timeout = LONG_TIMEOUT
        elif seconds:
            self._timeout = min(max(round(20 * max(seconds), -1), SHORT_TIMEOUT), LONG_TIMEOUT)
        elif len(ran) >= 2 and all(seen.status == "timeout" for seen in ran):  # it is just slow
            self._timeout = LONG_TIMEOUT
        self.evidence.forget_timeouts(shorter_than=self._timeout / 1.5)

    def _identity(self) -> object:
        script, options = self.script, self.options
        modules = siblings(script)
        settings = options.flags(), tuple(options.arguments), options.variables, options.cluster
        return (
            script.source,
            script.folder,
            script.name,
            modules,
            self.device,
            self._versions,
            settings,
        )
