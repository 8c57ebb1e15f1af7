"""Two releases of a small torch, installed and run for real."""

import re
import textwrap
from functools import partial
from pathlib import Path

import pytest

from support import wheel, wheels
from support.bench import Bench
from torchbisect.compare.sides import Likeness, Sides
from torchbisect.diagnose.cause import investigation
from torchbisect.diagnose.cause.side import Side
from torchbisect.envs.sources import find_sources
from torchbisect.report.causes import explanation
from torchbisect.run.request import RunRequest
from torchbisect.workload import from_command

_LIBRARY = Path(__file__).with_name("library.txt").read_text(encoding="utf-8")


def _files(package, sign):
    """The library is written as a diff: a line that starts with - or + is in one release only."""
    lines = [line for line in _LIBRARY.split("\n") if line[:1] not in set("-+") - {sign}]
    text = "\n".join(re.sub(r"^[-+]", "", line) for line in lines)
    parts = re.split(r"^# file: (.*)\n", text, flags=re.M)[1:]
    return {f"{package}/{name}": text for name, text in zip(parts[::2], parts[1::2], strict=True)}


VERSIONS = "1.0.0", "2.0.0"


class Change:
    """Explains a script between 1.0.0 and 2.0.0. `requests` lists the runs that this took."""

    def __init__(self, bench):
        self.bench = bench
        self.requests = []
        self.tamper = lambda run: run

    def run(self, request):
        self.requests.append(request)
        return self.tamper(self.bench.runner.run(request))

    def sides(self, source, package="torch", timeout=60):
        source = f"import {package}\n{textwrap.dedent(source)}"
        candidates = (self.bench.candidate(version, package=package) for version in VERSIONS)
        return self._sides([self.bench.job(each, source, timeout=timeout) for each in candidates])

    def command_sides(self, line, files, package="torch"):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(textwrap.dedent(text).lstrip())
        workload = from_command(line, package)
        candidates = (
            self.bench.candidate(each, *workload.requirements, package=package) for each in VERSIONS
        )
        return self._sides([RunRequest(candidate=each, workload=workload) for each in candidates])

    def command(self, kind, line, files, flaky=False):
        sides = self.command_sides(line, files)
        return explanation(investigation.explain(kind, *sides, flaky=flaky), *sides)

    def _sides(self, requests):
        runner = self.bench.runner
        sides = Sides(*map(runner.run, requests))
        assert sides.of(sides.new) is Likeness.NEW, sides.new
        return [
            Side(
                version=version,
                likeness=likeness,
                sides=sides,
                request=request,
                run=self.run,
                read=partial(runner.read, request),
            )
            for version, likeness, request in zip(VERSIONS, Likeness, requests, strict=False)
        ]

    def __call__(self, kind, *arguments, **options):
        sides = self.sides(*arguments, **options)
        return explanation(investigation.explain(kind, *sides), *sides)


@pytest.fixture(scope="session")
def library_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    wheels.pytest_wheel().save(folder / "wheels")
    wheel("numpy", "1.0").save(folder / "wheels")
    wheel("setuptools", "1.0").save(folder / "wheels")
    for version, sign in (("1.0.0", "-"), ("2.0.0", "+")):
        for name in ("torch", "other"):
            wheel(name, version, _files(name, sign)).save(folder / "wheels")
    return folder


@pytest.fixture(scope="session")
def publish(library_folder):
    """Adds a package of one module, given its source in each of the two releases."""

    def add(name, *sources):
        for version, source in zip(VERSIONS, sources, strict=True):
            wheel(name, version, {f"{name}.py": source}).save(library_folder / "wheels")

    return add


@pytest.fixture
def explain(library_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    bench = Bench(library_folder, find_sources(None, (str(library_folder / "wheels"),), False))
    yield Change(bench)
    bench.runner.close()
