"""`check`: is the current Python's package like the old or the new side of a saved change?"""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median, median_low
from typing import Any

from torchbisect import report
from torchbisect.cli.commands.loading import load_workload, with_default_project
from torchbisect.compare import noise, witness
from torchbisect.compare.comparator import FAILURES, KINDS, Comparator
from torchbisect.compare.costs import cost
from torchbisect.compare.sides import Likeness, Sides
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.current import current_environment
from torchbisect.envs.sources import WheelSources
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.records import Run, Setting
from torchbisect.model.result import Change, Result
from torchbisect.model.skips import Reason, Skip
from torchbisect.options import JUDGING, Options
from torchbisect.run.isolation import Isolation
from torchbisect.run.lab import request_for
from torchbisect.run.launch import launch
from torchbisect.search.behaviours import CLEAN_RUNS
from torchbisect.search.question import Question
from torchbisect.system.credentials import HIDDEN
from torchbisect.workload import Workload, as_saved
from torchbisect.workload.project.pyproject import read_project
from torchbisect.workload.unreached import past_failure

_COST_RUNS, _NOISE_RUNS = 3, 5


@dataclass(frozen=True)
class Checked:
    change: Change
    likeness: Likeness
    run: Run


def check(reference: str, saved: Path, release: str | None, given: Options) -> Checked:
    result = report.load(saved)
    change = _chosen(result, saved, release)
    options = _saved_options(result, change, given)
    workload = load_workload(reference, options)
    if workload.command:
        options = with_default_project(options)
    # What has to be built is the user's to install, like the package itself.
    if options.project and not (project := read_project(options.project)).needs_build:
        workload = replace(workload, project=project)
    sides = _saved_sides(result, change, options)
    failing = sides.old.failed_tests, sides.new.failed_tests
    if result.culprits[1:] and not all(failing) and any(failing):  # not the other culprits' tests
        workload = replace(workload, only_tests=(*failing[0], *failing[1]))
    elif isinstance(only_tests := result.options.get("only_tests"), list):
        workload = replace(workload, only_tests=tuple(only_tests))
    if isinstance(left_out := result.options.get("left_out"), list):
        for line in left_out:
            workload = past_failure(workload, int(line)) or workload
    workload = as_saved(workload, result.script.source, change.device)
    runs = _run(workload, options, change, sides)
    if result.metric and not runs[-1].skip:
        runs = [replace(runs[0], cost=median_low(map(cost, runs)))]
    if not change.basis.witness and not change.basis.flaky and not runs[-1].skip:
        measured = noise.measure(runs, runs, base=sides.comparator)
        sides = replace(sides, comparator=replace(measured, kinds=sides.comparator.kinds))
    answers = [Checked(change, _likeness(run, change, sides), run) for run in runs]
    # One odd run is enough to show the flaky side.
    odd = Likeness.OLD if change.basis.flaky == change.before else Likeness.NEW
    return next((answer for answer in answers if answer.likeness is odd), answers[-1])


def _likeness(run: Run, change: Change, sides: Sides) -> Likeness:
    """A saved result has only excerpts, in which private things are redacted."""
    excerpts = report.redact(
        replace(run, output=None, array=None, container=None, variables=None, files=[])
    )
    likeness, place = sides.of(excerpts), change.basis.witness
    undecided = likeness is Likeness.NEITHER and run.status == sides.new.status
    if place and undecided and not sides.predicate:
        narrow = witness.sides(place, sides.comparator.rtol)
        return narrow.of(report.redact(witness.narrowed(place, run)))
    return likeness


def _chosen(result: Result, saved: Path, release: str | None) -> Change:
    afters = [change.after for change in result.changes]
    if not afters:
        raise InputError(
            f"{saved} holds no change.", "Give the result of a bisection that found one."
        )
    if release and release not in afters:
        raise InputError(f"{saved} has no change in {release}.", f"It has {', '.join(afters)}.")
    return result.changes[afters.index(release) if release else 0]


def _saved_options(result: Result, change: Change, given: Options) -> Options:
    stored: dict[str, Any] = {k: v for k, v in result.options.items() if k in JUDGING}
    stored["arguments"] = given.arguments or tuple(map(_restored, stored.get("arguments", ())))
    stored |= {
        "package": change.package or result.package,
        "metric": result.metric,
        "sandbox": False,
    }
    return replace(given, **stored).checked()


def _restored(argument: str) -> str:
    """A saved result has `~` for the home folder, and a mark for whatever else was private."""
    if any(mark in argument for mark in (HIDDEN, "[user]", "[host]")):
        raise InputError(
            f"The script's argument {argument!r} was redacted when the result was saved.",
            "Give the script's arguments again, after --.",
        )
    return "=".join(map(os.path.expanduser, argument.split("=", 1)))


def _saved_sides(result: Result, change: Change, options: Options) -> Sides:
    kinds: tuple[str, ...] = (*FAILURES, "shape", "dtype", change.kind)
    if change.basis.witness and change.kind != "values":
        kinds = FAILURES
    comparator = Comparator(kinds=tuple(kind for kind in KINDS if kind in kinds), rtol=options.rtol)
    old, new = (_saved_run(result, v, change) for v in (change.before, change.after))
    return Sides(old, new, comparator, options.predicate, result.metric)


def _saved_run(result: Result, version: str, change: Change) -> Run:
    for probe in result.probes:
        same_place = (probe.version, probe.device) == (version, change.device)
        if same_place and probe.package in ("", change.package):
            return Run(
                status=probe.status,
                setting=Setting(python=probe.python, packages=probe.packages, flavour=probe.build),
                exit_code=probe.exit_code,
                signal=probe.signal,
                error=probe.error,
                failed_tests=probe.failed_tests,
                stdout=probe.stdout,
                stderr=probe.stderr,
                value=probe.value,
                warnings=probe.warnings,
                watched=probe.watched,
                values=[float(number) for number in probe.values],
                expected=probe.holds,
                timeout=probe.seconds or 0,
                cost=median(probe.samples) if probe.samples else None,
            )
    raise InputError(f"The result lacks the runs of {version}.", "Bisect again with --json.")


def _run(workload: Workload, options: Options, change: Change, sides: Sides) -> list[Run]:
    """The first skip is the last run."""
    module = change.basis.module or options.package
    env = current_environment(options.package, module, workload.folder)
    if env is None:
        return [Run(status="skipped", skip=Skip(Reason.NOT_IMPORTABLE, options.package))]
    candidate = Candidate(pythons=(), sources=WheelSources(index=None))
    request = request_for(options, workload, candidate, change.device)
    hung = [side.timeout for side in (sides.old, sides.new) if side.status == "timeout"]
    request = replace(
        request,
        timeout=options.timeout or max(hung, default=request.timeout),
        # Two commits' versions of a file can share a size and a second, and so their bytecode.
        variables=(*options.variables, ("PYTHONDONTWRITEBYTECODE", "1")),
        seeding=change.basis.seeding,
    )
    question, runs = Question(predicate=options.predicate, metric=options.metric), list[Run]()
    count = _COST_RUNS if options.metric else 1
    if change.basis.noise:
        count = _NOISE_RUNS
    isolation = Isolation(Progress())
    for seed in range(CLEAN_RUNS if change.basis.flaky else count):
        request = replace(request, seed=seed)
        run, _ = launch(env, request, threading.Event(), isolation)
        runs.append(replace(run, skip=question.skip(run)))
        if runs[-1].skip:
            break
    return runs
