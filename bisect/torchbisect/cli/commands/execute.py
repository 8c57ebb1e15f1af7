"""`torchbisect exec`: one release's Python, in the foreground."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from torchbisect.cli.commands.resources import Resources
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.skips import Skipped
from torchbisect.options import Options
from torchbisect.report.skips import skip_text
from torchbisect.run import project_path
from torchbisect.run.launch import activated
from torchbisect.run.local import LocalRunner
from torchbisect.run.release_range import needs_of


def execute(
    version: str,
    options: Options,
    display: Callable[[], contextlib.AbstractContextManager[Progress]],
) -> int:
    """Runs Python in the foreground, and returns its exit status. 1.4 means the last 1.4.x."""
    options = replace(options, package=options.package or "torch").checked()
    device = (options.device or ["cpu"])[-1]
    with contextlib.ExitStack() as stack:
        with display() as progress:
            resources = Resources(options, progress)
            runner = LocalRunner(resources.cache, progress, options.variables)
            stack.callback(runner.close)
            needs = needs_of(options, resources.dependencies)
            only = replace(options, from_=version, to=version)
            catalog, versions = resources.releases(only, runner.machine(device, False), device)
            try:
                candidate = catalog.candidate(versions[-1], needs)
                env = stack.enter_context(runner.environment(candidate))
            except Skipped as problem:
                raise InputError(
                    f"{options.package} {versions[-1]} can't be used: {skip_text(problem.skip)}.",
                    "`torchbisect releases` shows which can.",
                ) from None
        variables = activated(env, dict(os.environ)) | dict(options.variables)
        if project := resources.resolver.project:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="torchbisect-")))
            variables = project_path.exposed(project, project.folder, scratch, env, variables)
            variables["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
        child = subprocess.Popen([env.interpreter, *options.arguments], env=variables)
        # Ctrl-C reaches the child too, which may well go on.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        code = child.wait()
    return code if code >= 0 else 128 - code
