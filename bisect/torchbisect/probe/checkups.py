"""Finding out once whether an environment works, so that a broken one is a skip."""

from __future__ import annotations

import contextlib
import json
import os
import re
import threading
from pathlib import Path
from typing import Any

from torchbisect import processes
from torchbisect.envs.environment import Environment
from torchbisect.events import Events
from torchbisect.files import write_whole
from torchbisect.probe import reading
from torchbisect.probe.launch import Outcome, launch
from torchbisect.probe.observation import Job

Checkup = dict[str, Any]
"""A reason to ``skip``, or the ``import_seconds``, ``commit`` and ``cuda`` of the package."""
_FILE = "checkup.json"
_QUICK_TIMEOUT = 60


class Checkups:
    """A passed import is remembered with the environment. A device can change, and is not."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._known: dict[tuple[str, str], Checkup] = {}
        self._wasted_a_run = False

    def get(
        self, env: Environment, job: Job, stop: threading.Event, *, alone: bool = False
    ) -> Checkup:
        """With `alone`, a script's import is not enough: that script may have had a workaround."""
        if (found := self._recall(env, job)) and not (alone and "by_script" in found):
            return found
        self._events.begin(env.venv, f"{job.recipe.title}: first import")
        try:
            return self._remember(env, job, _check(env, job, stop))
        finally:
            self._events.end(env.venv)

    def left_to(self, env: Environment, job: Job) -> bool:
        """Whether the script's own import is to be the checkup, which saves one import."""
        plain = job.device == "cpu" and not (job.sandbox or job.metric or job.study)
        imports = re.search(rf"^(import|from) {env.module}\b", job.script.source, re.M)
        cheap = job.timeout <= _QUICK_TIMEOUT and not self._wasted_a_run
        return bool(plain and imports and cheap and not self._recall(env, job))

    def learn(self, env: Environment, job: Job, outcome: Outcome) -> bool:
        """Whether that run counts. A timeout does not: the import took some of its time."""
        if not outcome.process.timed_out and "blocked" not in outcome.record:
            with contextlib.suppress(KeyError, TypeError, ValueError):
                told = outcome.record["imported"]
                found: Checkup = {name: str(told[name]) for name in ("commit", "cuda")}
                found |= {"import_seconds": float(told["import_seconds"]), "by_script": True}
                self._remember(env, job, found)
                return True
        self._wasted_a_run = True
        return False

    def _recall(self, env: Environment, job: Job) -> Checkup | None:
        key = env.venv, job.device
        if key not in self._known and job.device == "cpu":
            with contextlib.suppress(OSError, ValueError):
                self._known[key] = json.loads(Path(env.venv, _FILE).read_bytes())
        return self._known.get(key)

    def _remember(self, env: Environment, job: Job, found: Checkup) -> Checkup:
        if "skip" not in found:
            write_whole(Path(env.venv, _FILE), json.dumps(found))
        self._known[env.venv, job.device] = found
        return found


def _check(env: Environment, job: Job, stop: threading.Event) -> Checkup:
    outcome = launch(env, job, stop, checkup=True)
    found = outcome.record
    if "import_seconds" not in found:
        how = reading.signal_name(outcome, job) or outcome.process.stderr.strip()[-300:]
        reason = str(found.get("skip") or f"importing {env.module} fails: {how}")
        for path, name in outcome.paths.items():
            reason = reason.replace(path, name)
        return {"skip": reason}
    loaded = [
        file for file in found.pop("loaded", []) if file.startswith(env.venv) and ".." not in file
    ]
    if job.sandbox:
        # The import could not write bytecode there. With -S no package's start-up hook runs.
        listing = Path(env.venv, "loaded.txt")
        write_whole(listing, "\n".join(loaded))
        flags = "-I", "-S", "-m", "compileall", "-qq", "-i"
        processes.run([env.interpreter, *flags, listing], env=os.environ, stop=stop)
    return found
