"""The commands that a report offers."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from torchbisect.envs.bounds import exact_bound
from torchbisect.envs.dependencies import Dependencies
from torchbisect.model.records import Setup
from torchbisect.model.result import Command, Result
from torchbisect.options import Options, requirement_name
from torchbisect.report.text import abridged
from torchbisect.search.criterion import FoundChange
from torchbisect.search.doubts import OnlyAsReported, OtherCause, Unconfirmed
from torchbisect.search.plan import DeviceSearch, Plan
from torchbisect.workload import Workload

_OF_EXEC = (
    *("package", "device", "variant", "with_", "python", "index", "find_links"),
    *("env", "project", "requirements"),
)
_BUILD = "python -m pip install --no-build-isolation -e . || exit 125"
_SHORT_SCRIPT_LINES = 25


def next_steps(plan: Plan, result: Result) -> list[Command]:
    options, steps = plan.options, dict[str, Options]()
    workload = plan.workload
    every = plan.devices[0].releases.catalog.versions(None, None)
    if result.interrupted:
        steps["Go on from here"] = options
    elif result.changes:
        first, last = result.changes[0].before, result.changes[-1].after
        in_range = every[-1] in {mark.version for mark in result.releases}
        if not in_range and not result.changes[-1].advice.newest:
            text = f"See whether the newest release, {every[-1]}, has fixed it or changed it again"
            steps[text] = replace(options, from_=last, to=None, all=False)
        is_long = workload.command or workload.source.count("\n") > _SHORT_SCRIPT_LINES
        if is_long and not (options.shrink or options.fix or options.metric or options.ask):
            text = "Reduce it to a few lines that can be posted"
            steps[text] = replace(options, from_=first, to=last, all=False, shrink=True)
        if options.from_ is None and first != every[0]:
            text = "If that is not the change you are after, search further back"
            steps[text] = replace(options, to=first, all=False)
    elif result.verdict == "unchanged":
        first = result.releases[0].version
        if any(mark.state == "inferred" for mark in result.releases):
            text = "Run every release, to find a bug that came and went"
            steps[text] = replace(options, from_=first, all=True)
        if first != every[0] and options.from_:
            steps["Search further back"] = replace(options, from_=None, all=False)
    if not result.interrupted:
        steps |= _other_causes(plan)
    from_stdin = not (workload.link or workload.command or Path(plan.reference).exists())
    saved = f", with the repro saved as {plan.reference}" if from_stdin else ""
    return [
        Command(purpose=text + saved, text=step.command_line(plan.reference))
        for text, step in steps.items()
    ]


def _other_causes(plan: Plan) -> dict[str, Options]:
    """The bisection of each package that turned out to be the cause, in this one's place."""
    options, steps = plan.options, {}
    for searched in plan.devices:
        for doubt in searched.search.findings().doubts:
            if isinstance(doubt, OnlyAsReported):
                text = f"Find which release of {abridged([*doubt.held], 3)} did it"
                steps[text] = replace(options, package="", from_=None, to=None, repo=None)
            cause = doubt.doubt if isinstance(doubt, Unconfirmed) else doubt
            if not isinstance(cause, OtherCause):
                continue
            for name in [name for name in cause.held if name not in ("python", "build")][:3]:
                first, last = sorted(map(Version, (cause.held[name], cause.usual[name])))
                others = (text for text in options.with_ if requirement_name(text) != name)
                steps[f"Find the release of {name} that did it"] = replace(
                    options,
                    package=name,
                    from_=exact_bound(first),
                    to=exact_bound(last),
                    with_=(*others, f"{options.package}=={cause.version}"),
                    all=False,
                    nightly=False,
                    variant=None,
                    repo=None,
                )
    return steps


def reproduce(
    plan: Plan, searched: DeviceSearch, change: FoundChange, commits: tuple[str, str]
) -> Iterator[Command]:
    script, options, releases = searched.lab.workload, searched.lab.options, searched.releases
    run = [*_as_typed(plan.reference, script), *options.arguments]
    settings = {change.before: change.sides.old.setting, change.after: change.sides.new.setting}
    assigned = [text for text in options.env if "=" in text]
    uv_run = [*(["env", *assigned] if assigned else []), "uv", "run", "--no-project"]
    bare = replace(releases.needs, source="", compiles=False)
    ours, plain = [], []
    for version, setting in settings.items():
        candidate, packages = releases.candidate(Setup(version)), setting.packages
        usual = releases.catalog.candidate(version, bare).extras
        extras = (name for name in candidate.extras if name not in usual)
        python = setting.python.rpartition(".")[0]
        same = replace(
            options,
            with_=(*releases.needs.requirements, *extras),
            device=() if searched.lab.device == "cpu" else (searched.lab.device,),
            python=python if options.python or script.min_python > (3, 7) else None,
        )
        flags = same.flags(*_OF_EXEC)
        ours.append(["torchbisect", "exec", version, *flags, "--", *_for_python(run)])
        names = (options.package, *map(requirement_name, candidate.requirements), *candidate.extras)
        pins = [f"--with={n}=={packages[n]}" for n in dict.fromkeys(names) if n in packages]
        plain.append([*uv_run, f"--python={python}", *pins, *run])
    on_disk = script.path or script.command
    saved = "" if on_disk else f", with the script above saved as {script.name}"
    yield _command(f"Run both sides{saved}", ours)
    alone = releases.needs.dependencies == Dependencies()
    if alone and all(setting.source == "PyPI" for setting in settings.values()):
        yield _command("The same, with only uv", plain)
    if not options.metric and not options.ask:
        yield _git_bisect(plan.reference, script, options, change.after, commits)


def _git_bisect(
    reference: str, script: Workload, options: Options, release: str, commits: tuple[str, str]
) -> Command:
    repro, place, back = [f"../{script.name}"], "the script", ""
    if script.command and script.folder:
        repro = [reference] if reference else options.flags("command")
        back, place = f"cd ../{shlex.quote(script.folder.name)} && ", "the command's folder"
    check = ["torchbisect", "check", *repro, "--result", "../result.json"]
    check += options.flags("env", "encoding", "timeout")
    if script.project:
        inside = os.path.relpath(script.project.folder, script.folder or Path.cwd())
        check += ["--project", inside if back else f"../{inside}"]
    check += ["--change", release]
    step = f"git submodule update --init --recursive && {_BUILD}; {back}{shlex.join(check)}"
    lines = [["git", "bisect", "start", *commits[::-1]], ["git", "bisect", "run", "sh", "-c", step]]
    purpose = f"Find the commit, in a checkout beside {place} and its --json result.json"
    return _command(purpose, lines)


def _as_typed(reference: str, workload: Workload) -> list[str]:
    if not workload.command:
        return ["python", reference if workload.path else workload.name]
    if reference and workload.command[-1] == reference and workload.source in workload.command:
        return [workload.command[0], reference]
    return list(workload.command)


def _for_python(words: list[str]) -> list[str]:
    """`exec` runs a release's Python, with that release first on the path."""
    if words[0].startswith("python"):
        return words[1:]
    if words[0] == "pytest":
        return ["-m", *words]
    return ["-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))", *words]


def _command(purpose: str, lines: list[list[str]]) -> Command:
    return Command(purpose=purpose, text="\n".join(map(shlex.join, lines)))
