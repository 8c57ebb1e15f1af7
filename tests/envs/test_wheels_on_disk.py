"""uv unpacks a wheel on disk as soon as it resolves it, and then trusts that the copy stays."""

import contextlib
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wheel
from support.bench import Bench
from support.history import heavy
from torchbisect.envs.sources import find_sources
from torchbisect.envs.store import Store
from torchbisect.envs.usage import usage
from torchbisect.model.errors import MachineError


@pytest.fixture
def command(tmp_path):
    for version in ("1.0", "1.1", "1.2"):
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


def after_resolving(bench, action):
    @contextlib.contextmanager
    def during(event):
        yield
        if event.endswith("choosing dependencies"):
            action()

    bench.during = during
    return bench


def test_a_build_leaves_alone_the_wheel_that_another_is_resolving(command):
    bench, unpacked = command(), []

    def build_another():
        unpacked.append(copies(bench)["torch==1.0"])
        command().install("1.1")

    assert after_resolving(bench, build_another).install("1.0").intact()
    assert unpacked == [copies(bench)["torch==1.0"]]


def test_a_guess_gives_its_copy_up_before_anything_used_is_evicted(command):
    bench = command(limit=10_000_000)
    bench.install("1.0")
    guesser = after_resolving(command(), lambda: bench.install("1.1"))
    guess = Store(bench.cache, guesser).use(bench.candidate("1.2"), threading.Event(), guess=True)
    with pytest.raises(MachineError), guess:
        pass
    assert sorted(copies(bench)) == ["torch==1.0", "torch==1.1"]


def test_two_builds_take_turns_in_a_cache_with_room_for_one(command):
    both_resolved = threading.Barrier(2, timeout=120)

    def most_used(version):
        bench = after_resolving(command(limit=6_000_000), both_resolved.wait)
        with bench.runner.environment(bench.candidate(version)):
            time.sleep(2)  # the other asks for room again meanwhile
            return usage(bench.cache.uv.folder)

    with ThreadPoolExecutor() as pool:
        assert max(pool.map(most_used, ["1.0", "1.1"])) < 6_000_000


@pytest.mark.parametrize("by_name", [False, True])
def test_lost_copies_are_unpacked_again(command, tmp_path, by_name):
    file = wheel("helper", "2.0").save(tmp_path / "wheels")
    helper = "helper" if by_name else f"helper @ {file.as_uri()}"
    bench = command()
    bench.install("1.0", helper)
    for folder in (*bench.cache.uv.copies(), bench.cache.envs):
        shutil.rmtree(folder)
    assert command().install("1.0", helper).packages["helper"] == "2.0"
