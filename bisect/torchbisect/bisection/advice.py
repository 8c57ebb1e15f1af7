"""The commands that a report offers."""

from __future__ import annotations

import shlex
from dataclasses import replace

from torchbisect.bisection.case import Case
from torchbisect.bisection.inquiry import Inquiry
from torchbisect.bisection.options import requirement_name
from torchbisect.probe.observation import Setting
from torchbisect.result import Command, Result
from torchbisect.search.evidence import Trial
from torchbisect.search.judge import Edge


def next_steps(case: Case, result: Result) -> list[Command]:
    options, steps = case.options, {}
    if result.interrupted:
        steps["Go on from here"] = options
    elif result.changes:
        last = result.changes[-1].after
        newest = case.inquiries[0].catalog.versions(None, None)[-1]
        if newest not in {mark.version for mark in result.releases}:
            later = replace(options, from_=last, to=None, all=False)
            steps[f"See whether the newest release, {newest}, has fixed it or changed it again"] = (
                later
            )
        first = result.changes[0].before
        if options.from_ is None and first != case.inquiries[0].catalog.versions(None, None)[0]:
            steps["If that is not the change you are after, search further back"] = replace(
                options, to=first, all=False
            )
    elif result.verdict == "unchanged":
        if any(mark.state == "inferred" for mark in result.releases):
            every = replace(options, from_=result.releases[0].version, all=True)
            steps["Run every release, to find a bug that came and went"] = every
        if case.inquiries[0].catalog.versions(None, None)[0] != result.releases[0].version:
            steps["Search further back"] = replace(options, from_=None, all=False)
    return [
        Command(purpose=text, text=step.command(case.reference)) for text, step in steps.items()
    ]


def reproduce(
    case: Case,
    inquiry: Inquiry,
    edge: Edge,
    settings: tuple[Setting, Setting],
    commits: tuple[str, str],
) -> list[Command]:
    script, options = inquiry.script, inquiry.options
    run = [case.reference if script.path else script.name, *options.arguments]
    saved = "" if script.path else f", with the script above saved as {script.name}"
    ours, plain = [], []
    for version, setting in zip((edge.before, edge.after), settings, strict=True):
        recipe = inquiry.recipe(Trial(version))
        usual = inquiry.catalog.recipe(version, replace(inquiry.needs, source="")).extras
        python = setting.python.rpartition(".")[0]
        same = replace(
            options,
            with_=(*recipe.requirements, *(name for name in recipe.extras if name not in usual)),
            device=(inquiry.device,) * (inquiry.device != "cpu"),
            python=python if options.python or script.min_python > (3, 7) else None,
        )
        flags = same.flags("package", "device", "variant", "with_", "python", "index", "find_links")
        ours.append(["torchbisect", "exec", version, *flags, "--", *run])
        names = (options.package, *map(requirement_name, recipe.requirements), *recipe.extras)
        pins = [
            f"--with={n}=={setting.packages[n]}"
            for n in dict.fromkeys(names)
            if n in setting.packages
        ]
        plain.append(["uv", "run", "--no-project", f"--python={python}", *pins, "python", *run])
    commands = [_command(f"Run both sides{saved}", ours)]
    if all(setting.source == "PyPI" for setting in settings):
        commands.append(_command("The same, with only uv", plain))
    if not options.metric:
        check = ["torchbisect", "check", f"../{script.name}", "--result", "../result.json"]
        build = "python -m pip install --no-build-isolation -e . || exit 125"
        step = f"git submodule update --init --recursive && {build}; {shlex.join(check)}"
        commands.append(
            _command(
                "Find the commit, in a checkout beside the script and its --json result.json",
                [
                    ["git", "bisect", "start", commits[1], commits[0]],
                    [
                        "git",
                        "bisect",
                        "run",
                        "sh",
                        "-c",
                        f"{step} --change {shlex.quote(edge.after)}",
                    ],
                ],
            )
        )
    return commands


def _command(purpose: str, lines: list[list[str]]) -> Command:
    return Command(purpose=purpose, text="\n".join(map(shlex.join, lines)))
