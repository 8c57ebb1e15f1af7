"""uv unpacks a wheel on disk as soon as it resolves it, and then trusts that the copy stays."""

import contextlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wheel
from support.bench import Bench
from support.history import heavy
from torchbisect.candidates.sources import find_sources
from torchbisect.progress import Step


@pytest.fixture
def command(tmp_path):
    for version in ("1.0", "1.1"):
        heavy(version).save(tmp_path / "wheels")
    sources = find_sources(None, (str(tmp_path / "wheels"),), False)
    return lambda limit=None: Bench(tmp_path, sources, limit)


def copies(bench):
    return {pin: copy for copy, pin in bench.cache.uv.copies().items()}


def test_an_evicted_release_is_installed_again(command):
    bench = command(limit=6_000_000)
    for version in ("1.0", "1.1", "1.0"):
        assert bench.install(version).intact()
        assert list(copies(bench)) == [f"torch=={version}"]


def test_removing_one_release_costs_the_others_nothing(command):
    bench = command()
    for version in ("1.0", "1.1"):
        bench.install(version)
    other = copies(bench)["torch==1.1"]
    bench.cache.discard(bench.candidate("1.0").key)
    bench.cache.prune()
    assert list(copies(bench)) == ["torch==1.1"]
    assert command().install("1.0").intact()
    assert other.exists()


def test_a_build_leaves_alone_the_wheel_that_another_is_resolving(command):
    bench, unpacked = command(), []

    @contextlib.contextmanager
    def during(event):
        yield
        if event.step is Step.CHOOSING_DEPENDENCIES:
            unpacked.append(copies(bench)["torch==1.0"])
            command().install("1.1")

    bench.during = during
    assert bench.install("1.0").intact()
    assert unpacked == [copies(bench)["torch==1.0"]]


def test_two_builds_take_turns_in_a_cache_with_room_for_one(command):
    both_resolved = threading.Barrier(2)

    @contextlib.contextmanager
    def during(event):
        yield
        if event.step is Step.CHOOSING_DEPENDENCIES:
            both_resolved.wait(120)

    def install(version):
        bench = command(limit=6_000_000)
        bench.during = during
        return bench.install(version).version

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(install, ["1.0", "1.1"])) == ["1.0", "1.1"]


@pytest.mark.parametrize("lost", ["torch==1.0", "helper==2.0"])
def test_a_lost_copy_is_unpacked_again(command, tmp_path, lost):
    helper = f"helper @ {wheel('helper', '2.0').save(tmp_path / 'own').as_uri()}"
    bench = command()
    bench.install("1.0", helper)
    shutil.rmtree(copies(bench)[lost])
    shutil.rmtree(bench.cache.envs)
    assert command().install("1.0", helper).packages["helper"] == "2.0"
