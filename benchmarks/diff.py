"""What tracing costs `torchbisect diff`: CPU time on real suites, and memory as a suite grows.

python benchmarks/diff.py time FOLDER PINS COMMAND
python benchmarks/diff.py memory
"""

from __future__ import annotations

import json
import os
import resource
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import common

from torchbisect.cli.commands.deps_sides import candidate_of, prepare_sides
from torchbisect.cli.commands.loading import load_workload, with_default_project
from torchbisect.cli.commands.resources import Resources
from torchbisect.diagnose.differences import orders_for
from torchbisect.model.progress import Progress
from torchbisect.options import Options
from torchbisect.run.lab import request_for

LIBRARY = """\
import pandas as pd

def totals(seed):
    frame = pd.DataFrame({"day": ["2024-01-01"] * 200, "amount": range(seed, seed + 200)})
    days = pd.to_datetime(frame["day"]).astype("int64")
    return frame["amount"].sum() + days.sum()
"""


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def time(folder: str, pins: str, command: str) -> None:
    """Print the CPU seconds of a plain and a traced run, after one that fills the caches."""
    os.chdir(folder)
    index = os.environ.get("TORCHBISECT_INDEX")
    options = with_default_project(Options(command=command, package="", index=index))
    with Resources(options, Progress()) as resources:
        workload = resources.in_project(load_workload("", options))
        machine = resources.runner.machine("cpu", False)
        sides = prepare_sides(resources, options, pins, pins, workload, machine, "cpu")
        plain = request_for(options, workload, candidate_of(resources, sides.mixes.new, pins))
        seconds = []
        for request in (plain, plain, replace(plain, study=orders_for(workload, options))):
            before, run = children_cpu(), resources.queue.run(request)
            seconds.append(children_cpu() - before)
    _, alone, traced = seconds
    print(
        f"{len(run.tests)} tests: {alone:.1f} s plain, {traced:.1f} s traced, {traced / alone:.1f}×"
    )


def memory() -> None:
    """Print the peaks of the tool and of the traced process. Every test has other values."""
    for count in (100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            tests = (f"def test_{n}():\n    assert shop.totals({n})\n" for n in range(count))
            Path("test_shop.py").write_text("\n".join(["import shop", *tests]), encoding="utf-8")
            Path("shop.py").write_text(LIBRARY, encoding="utf-8")
            Path("old.txt").write_text("pandas==2.2.3\n", encoding="utf-8")
            Path("new.txt").write_text("pandas==3.0.0\n", encoding="utf-8")
            sides = "--from", "old.txt", "--to", "new.txt"
            tool = common.command("diff", *sides, "--command", "pytest", "--json", "result.json")
            result = json.loads(Path("result.json").read_bytes())
            os.chdir(Path(folder).parent)
        traced = max(probe["peak_memory"] for probe in result["probes"])
        print(f"{count} tests: tool {tool.memory / 1e6:.0f} MB, traced run {traced / 1e6:.0f} MB.")
        print(result["summary"])


if __name__ == "__main__":
    {"time": time, "memory": memory}[sys.argv[1]](*sys.argv[2:])
