import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import count

import pytest

from support.repositories import GitServer, Repository
from torchbisect.compare.sides import Likeness, Sides
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.commit.repository import Endpoint, fetched
from torchbisect.model.records import Run, Setting
from torchbisect.run.request import RunRequest
from torchbisect.workload import Workload


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "origin")


@pytest.fixture
def server(repository):
    served = GitServer(repository)
    yield served
    served.close()


@pytest.fixture
def releases():
    return Endpoint("lib", "1.0.0"), Endpoint("lib", "2.0.0")


@pytest.fixture
def fetch(server, releases, tmp_path):
    """The history from 1.0.0 to 2.0.0, as the server has it."""
    return lambda ends=releases, url=server.url: fetched(url, tmp_path / "histories", ends)


@pytest.fixture
def sides(tmp_path):
    """Two releases of `lib`, given their files and typical runs, that run under plain Python."""
    folders = (tmp_path / f"run-{number}" for number in count())

    def run(installed, request):
        (folder := next(folders)).mkdir()
        for name, text in {**installed, **request.overlay}.items():
            if text is not None:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
        command = [sys.executable, "-BSc", request.workload.source]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        return Run(status="raised" if done.returncode else "ok", stdout=done.stdout)

    def read(installed, paths):
        return {path: installed[path] for path in paths if path in installed}

    def make(source, wheels, runs):
        setting = Setting(module="lib", wheel="lib-2")
        request = RunRequest(candidate=None, workload=Workload(name="repro.py", source=source))
        typical = Sides(*(replace(run, setting=setting) for run in runs))
        return tuple(
            Side(
                version=likeness.name,
                likeness=likeness,
                sides=typical,
                request=request,
                run=partial(run, files),
                read=partial(read, files),
            )
            for likeness, files in zip((Likeness.OLD, Likeness.NEW), wheels, strict=True)
        )

    return make
