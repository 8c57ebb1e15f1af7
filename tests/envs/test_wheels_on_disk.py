"""Wheels from a folder, which uv must not leave unpacked where no eviction reaches them."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import posix, wheel
from support.bench import Bench
from support.history import heavy
from torchbisect.envs.sources import find_sources
from torchbisect.system.files import disk_usage

LIMIT = 6_000_000


@pytest.fixture
def command(tmp_path):
    for version in ("1.0", "1.1"):
        heavy(version).save(tmp_path / "wheels")
    sources = find_sources(None, (str(tmp_path / "wheels"),), False)
    return lambda limit=None: Bench(tmp_path, sources, limit)


def test_an_evicted_release_is_installed_again(command):
    bench = command(LIMIT)
    for version in ("1.0", "1.1", "1.0"):
        assert bench.install(version).intact()
        assert disk_usage(bench.cache.root) < LIMIT


def test_two_builds_take_turns_in_a_cache_with_room_for_one(command):
    both_resolved, one_waits = threading.Barrier(2, timeout=120), threading.Event()

    @contextlib.contextmanager
    def during(event):
        if event.endswith("waiting for room in the cache"):
            one_waits.set()
        yield
        if event.endswith("choosing dependencies"):
            both_resolved.wait()

    def most_used(version):
        bench = command(LIMIT)
        bench.during = during
        with bench.runner.environment(bench.candidate(version)):
            assert one_waits.wait(120)
            return disk_usage(bench.cache.root)

    with ThreadPoolExecutor() as pool:
        assert max(pool.map(most_used, ["1.0", "1.1"])) < LIMIT


@pytest.mark.parametrize("by_name", [False, True])
def test_a_dependency_that_was_rebuilt_is_not_linked_from_before(command, tmp_path, by_name):
    for version in ("1.0", "1.1"):
        file = wheel("helper", "2.0", {"helper.py": f"# {version}"}).save(tmp_path / "wheels")
        env = command().install(version, "helper" if by_name else f"helper @ {file.as_uri()}")
        assert (env.site / "helper.py").read_text() == f"# {version}"


@posix
def test_a_wheel_that_an_older_file_has_replaced_is_installed_again(command, tmp_path):
    for text in ("# first", "# second"):
        file = wheel("lib", "1.0", {"lib.py": text}).save(tmp_path / "wheels")
        os.utime(file, (10**9, 10**9))
        assert (command().install("1.0", package="lib").site / "lib.py").read_text() == text
