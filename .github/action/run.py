"""The action's bisection step. Its inputs are variables, so no shell ever reads them."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import uuid
from pathlib import Path


def main() -> int:
    temp, repro = Path(os.environ["RUNNER_TEMP"]), os.environ["REPRO"]
    folder = temp / "torchbisect-report"
    folder.mkdir(exist_ok=True)
    result = folder / "result.json"
    result.unlink(missing_ok=True)
    try:
        words = shlex.split(os.environ.pop("OPTIONS", ""))  # or reports would hide its value
    except ValueError as error:
        print(f"Error: the input `options` can't be read: {error}.")
        return 2
    subcommand = os.environ.pop("SUBCOMMAND", "run")
    if subcommand not in ("run", "deps", "diff"):
        print("Error: the input `subcommand` must be run, deps or diff.")
        return 2
    cut = [*words, "--"].index("--")
    command = [
        *(sys.executable, "-I", "-m", "torchbisect", subcommand),
        *([f"./{repro}" if repro.startswith("-") else repro] if repro else []),
        *words[:cut],
        # Outside a sandbox a script could read the token from its parent's environment.
        "--sandbox",
        f"--cache-dir={temp / 'torchbisect-cache'}",
        f"--report={folder / 'report.html'}",
        f"--markdown={folder / 'report.md'}",
        f"--json={result}",
        *words[cut:],
    ]
    # The runner obeys lines such as ::add-mask:: in the log, and a script's words end up there.
    pause = uuid.uuid4().hex
    print(f"::stop-commands::{pause}", flush=True)
    code = subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode
    print(f"::{pause}::")
    if code not in (0, 1, 3) or not result.exists():
        return code or 2
    append("GITHUB_STEP_SUMMARY", (folder / "report.md").read_text(encoding="utf-8"))
    append("GITHUB_OUTPUT", f"verdict={json.loads(result.read_bytes())['verdict']}\n")
    return 0


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    sys.exit(main())
