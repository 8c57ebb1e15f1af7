"""Going on as `deps` does, where a report's bug needs the reporter's other packages."""

from __future__ import annotations

import shlex
from dataclasses import replace

from packaging.requirements import Requirement

from torchbisect.cli.commands.deps import trace_upgrade
from torchbisect.cli.commands.resources import Resources
from torchbisect.model.records import Setting
from torchbisect.model.result import Change, Command, Result
from torchbisect.report import redact
from torchbisect.report.outputs import Outputs
from torchbisect.search.doubts import OnlyAsReported
from torchbisect.search.plan import Plan
from torchbisect.workload.project.declared import Declared, python_in
from torchbisect.workload.project.states import State


def blame_a_dependency(resources: Resources, plan: Plan, found: OnlyAsReported) -> Result:
    """Search from the packages of the release's own time to the reporter's."""
    package, usual = plan.options.package, found.usual.setting
    theirs = found.theirs.setting if found.theirs.setting.packages else _held(usual, found.held)
    old = _state(f"the packages of the time of {package} {found.version}", usual)
    new = _state("the report's packages", theirs)
    options = replace(plan.options, package="", repo=None)
    workload = replace(plan.workload, requirements=())
    result = trace_upgrade(resources, plan.reference, workload, old, new, options, Outputs())
    # No file holds these sides, so the commands of `deps` could not be run.
    command = plan.options.command_line(plan.reference)
    again = [Command(purpose="Go on from here", text=command)] if result.interrupted else []
    changes = [replace(one, commands=_both_sides(one, result)) for one in result.changes]
    note = f"The bug shows with the report's packages, and not with {old.name}."
    return redact(
        replace(
            result, command=command, commands=again, changes=changes, notes=[note, *result.notes]
        )
    )


def _held(usual: Setting, held: dict[str, str]) -> Setting:
    packages = usual.packages | {name: pin for name, pin in held.items() if name != "python"}
    return replace(usual, python=held.get("python", usual.python), packages=packages)


def _state(name: str, setting: Setting) -> State:
    pins = tuple(Requirement(f"{package}=={pin}") for package, pin in setting.packages.items())
    return State(name, Declared(requirements=pins, python=python_in(setting.python)))


def _both_sides(change: Change, result: Result) -> list[Command]:
    lines = []
    for probe in result.probes:
        if probe.package == change.package and probe.version in (change.before, change.after):
            pins = (f"--with={name}=={pin}" for name, pin in probe.packages.items())
            python = f"--python={probe.python.rpartition('.')[0]}"
            lines.append(["uv", "run", "--no-project", python, *pins, "python", result.script.name])
    purpose = f"Run both sides, with the script above saved as {result.script.name}"
    return [Command(purpose=purpose, text="\n".join(map(shlex.join, lines)))] if lines else []
