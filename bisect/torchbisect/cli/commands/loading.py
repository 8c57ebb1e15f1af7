"""The workload that a command's REPRO or --command stands for."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from torchbisect.envs.machines import this_machine
from torchbisect.model.errors import InputError
from torchbisect.model.records import Run
from torchbisect.model.skips import Reason
from torchbisect.options import Options
from torchbisect.system import credentials
from torchbisect.system.colours import uncoloured
from torchbisect.workload import Workload, from_command, load
from torchbisect.workload.project.pyproject import around, read_project

_PROVIDED = re.compile(r"python[\d.]*|pytest|uv|poetry|pdm|pipenv")
_TO_FIND_IT = "Check its name, add its package with --with, or run it with `python -m`."
_FROM_HERE = "Correct the command. Its paths start from the current folder."
_PYTEST_USAGE_ERROR = 4


def load_workload(reference: str, options: Options) -> Workload:
    """`reference` is empty if there is no REPRO."""
    if bool(reference) == (options.command is not None):
        raise InputError(
            "Give either REPRO or --command.",
            "For example repro.py, tests/test_a.py::test_b or --command 'pytest -x'.",
        )
    if reference == "-" and options.ask:
        raise InputError(
            "Standard input can't hold both the repro and the answers to --ask.",
            "Save the repro in a file.",
        )
    if reference:
        workload = load(reference, package=options.package, encoding=options.encoding)
    else:
        workload = from_command(options.command or "", options.package)
    _remember_secrets(workload)
    if workload.command and not _may_be_found(workload.command[0], workload, options):
        raise InputError(f"The command {workload.command[0]} was not found.", _TO_FIND_IT)
    if workload.device == "cpu" or workload.insists_on_device or options.cluster:
        return workload
    variables = os.environ | dict(options.variables)
    machine = this_machine(with_gpu=workload.device == "cuda", variables=variables)
    # Where the device is lacking, a run on the CPU shows whether it is needed.
    return workload if machine.has(workload.device) else replace(workload, device="cpu")


def _remember_secrets(workload: Workload) -> None:
    credentials.allow([workload.link])
    credentials.remember_source(f"{workload.source}\n{workload.named_code}")
    if workload.command:
        credentials.remember_command(workload.source)
    for folder in {Path.cwd(), workload.folder or Path.cwd()}:
        credentials.remember_env_files(folder)


def with_default_project(options: Options) -> Options:
    """The one around the current folder, unless that is a checkout of the bisected package."""
    folder = None if options.project else around(Path.cwd())
    if not folder or (options.package and read_project(str(folder)).name == options.package):
        return options
    return replace(options, project=os.path.relpath(folder))


def require_command(runs: list[Run], where: str) -> None:
    """Refuse a command that can't get to its work. `runs` are all that were made in `where`."""
    if not runs or not all(run.skip or (run.elsewhere and run.error) for run in runs):
        return
    for run in runs:
        reason, subject = (run.skip.reason, run.skip.subject) if run.skip else (None, "")
        said = [line.strip() for line in uncoloured(run.stderr).splitlines() if line.strip()]
        if reason is Reason.COMMAND_NOT_FOUND and (subject.endswith(".py") or "/" in subject):
            raise InputError(f"The command runs {subject}, which does not exist.", _FROM_HERE)
        if reason is Reason.COMMAND_NOT_FOUND:
            raise InputError(f"The command {subject} was not found with {where}.", _TO_FIND_IT)
        if reason is Reason.NO_TESTS and run.exit_code == _PYTEST_USAGE_ERROR:
            why = "".join(re.findall(r"(?i).*error: (.*)", "\n".join(said))[-1:])
            raise InputError(
                f"pytest refused its arguments with {where}: {why}",
                "Correct the command or pytest's settings, or add a missing plugin with --with.",
            )
        if not reason and said:
            raise InputError(f"The command failed before it started Python: {said[-1]}", _FROM_HERE)


def _may_be_found(program: str, workload: Workload, options: Options) -> bool:
    """If a package or a worker may have it, the first run finds out."""
    if shutil.which(program) or _PROVIDED.fullmatch(program) or options.cluster:
        return True
    brought = options.with_ or options.requirements or options.project or around(Path.cwd())
    return "/" not in program and (program.startswith(options.package) or bool(brought))
