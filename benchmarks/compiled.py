"""Runs of a small torch.compile repro in one release, with compiled code shared and without.

    python benchmarks/compiled.py

It needs a C++ compiler, and installs torch 2.8.0 into the usual cache, which takes 6 GB.
"""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from statistics import median

from torchbisect.envs.cache import Cache
from torchbisect.envs.catalog import Catalog, Target, WorkloadNeeds
from torchbisect.envs.index import Index
from torchbisect.envs.machines import this_machine
from torchbisect.envs.sources import find_sources
from torchbisect.model.progress import Progress
from torchbisect.run.local import LocalRunner
from torchbisect.run.request import RunRequest
from torchbisect.system import units
from torchbisect.workload import Workload

VERSION, LATER_RUNS = "2.8.0", 2
REPRO = """
import torch
from torch._dynamo.utils import counters

print(torch.compile(lambda x: (x.sin() + 1).sum(1))(torch.ones(4, 8)))
print("graphs from the cache:", counters["inductor"]["fxgraph_cache_hit"])
"""


def seconds(cache: Cache, request: RunRequest, runs: int) -> list[float]:
    """A new runner starts with empty caches, as a new command does."""
    with contextlib.closing(LocalRunner(cache, Progress())) as runner:
        done = [runner.run(replace(request, seed=seed)) for seed in range(runs)]
    for run in done:
        if run.files or not run.stdout.endswith("graphs from the cache: 0\n"):
            raise SystemExit(
                f"A run was not fresh: {run.skip or run.stdout + run.stderr} {run.files}"
            )
    return [run.seconds for run in done]


def row() -> None:
    folder, limit = (os.getenv(f"TORCHBISECT_CACHE_{name}") for name in ("DIR", "LIMIT"))
    cache = Cache(Path(folder) if folder else None, units.parse_size(limit) if limit else None)
    index = Index(find_sources("pypi", (), False), cache.pages, fresh=False)
    catalog = Catalog(index, Target(package="torch", machine=this_machine(with_gpu=False)))
    candidate = catalog.candidate(VERSION, WorkloadNeeds(source=REPRO, compiles=True))
    request = RunRequest(candidate=candidate, workload=Workload(name="repro.py", source=REPRO))
    seconds(cache, request, 1)  # this installs the release and writes its bytecode
    first, *later = seconds(cache, request, 1 + LATER_RUNS)
    print(
        f"torch.compile in {VERSION}: {first:.1f} s with fresh caches, as in the first run,"
        f" and {median(later):.1f} s in later runs ({median(later) / first:.2f})",
        flush=True,
    )


if __name__ == "__main__":
    row()
