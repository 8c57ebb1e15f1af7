"""Choosing what to compare, from what the runs so far have shown."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import product

from torchbisect.probe.observation import Observation
from torchbisect.result import Basis
from torchbisect.search import messages, printed
from torchbisect.search.evidence import Evidence, Trial
from torchbisect.search.judge import Question
from torchbisect.search.lens import FAILURES, KINDS, Lens

_CLOCK = re.compile(r"\b(time|timeit|perf_counter|datetime|benchmark|profiler|Event)\b")


def quiet_lens(evidence: Evidence, question: Question, ends: tuple[Trial, Trial]) -> Lens:
    """Sees every kind of difference, but for what differs between runs of one release."""
    fixed = ends[0].seeding == "fixed"
    runs: dict[str, list[Observation]] = {}
    for trial, seen in evidence.log:
        if not trial.held and (trial.seeding == "fixed") == fixed:
            runs.setdefault(trial.version, []).append(seen)
    for version, ran in runs.items():
        runs[version] = [seen for seen in ran if seen.status == "ok"] or ran
    versions = printed.cuts_versions(question.source)
    noise = printed.learn(
        {v: [printed.read(seen, versions=versions) for seen in ran] for v, ran in runs.items()},
        [end.version for end in ends],
        timed=bool(_CLOCK.search(question.source)),
    )
    lens = Lens(noise=noise, versions=versions)
    random = any("values" in _varies(lens, ran) for ran in runs.values())
    lens = replace(lens, random_values=random)
    unsteady = set.intersection(*(_varies(lens, evidence.of(end)) for end in ends))
    return replace(lens, kinds=tuple(k for k in KINDS if k in FAILURES or k not in unsteady))


def focused(
    lens: Lens, question: Question, ends: list[Observation], all_runs: list[Observation]
) -> Lens:
    """Sees the most telling difference between the ends, and whatever is more telling still."""
    depth = _most_telling(lens, ends)
    # An end that lacks the API shows nothing of what the script is about.
    if question.everything or (depth and any(messages.missing_api(seen.error) for seen in ends)):
        found = _most_telling(lens, all_runs) if depth is None else depth
        depth = max(found or 0, KINDS.index("wording"))
    if depth is None:
        return lens
    wanted = KINDS[: max(depth + 1, len(FAILURES))]
    return replace(lens, kinds=tuple(kind for kind in lens.kinds if kind in wanted))


def differ_when_they_succeed(lens: Lens, old: list[Observation], new: list[Observation]) -> bool:
    """If they plainly do, a run that fails now and then is beside the point."""
    sides = [[seen for seen in runs if seen.status == "ok"] for runs in (old, new)]
    return all(sides) and lens.difference(sides[0][0], sides[1][0]) in ("shape", "dtype")


def lens_of(basis: Basis, source: str) -> Lens:
    """The lens of a finished bisection."""
    return Lens(
        kinds=tuple(basis.kinds) or KINDS,
        noise=basis.noise,
        random_values=basis.random_values,
        versions=printed.cuts_versions(source),
    )


def _most_telling(lens: Lens, runs: list[Observation]) -> int | None:
    kinds = {lens.difference(a, b) for a, b in product(runs[:1], runs[1:])}
    return min((KINDS.index(kind) for kind in kinds if kind), default=None)


def _varies(lens: Lens, runs: list[Observation]) -> set[str]:
    return {kind for seen in runs[1:] for kind in lens.differences(runs[0], seen)}
