import contextlib
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import posix, torch, wheel
from support.bench import Bench
from support.history import heavy
from torchbisect.envs.cache import Cache
from torchbisect.envs.store import Store
from torchbisect.model.errors import InputError, MachineError
from torchbisect.model.skips import Reason, Skip
from torchbisect.system import files
from torchbisect.system.files import disk_usage

MB = 1_000_000


def kept(bench):
    return [entry.key.split("-")[1] for entry in bench.cache.entries()]


@pytest.fixture
def another(tmp_path, index):
    """Another command on the same cache."""
    return lambda limit=None: Bench(tmp_path, index.url, limit)


def test_an_environment_is_built_once_and_its_bytecode_kept(bench, index, another):
    index.add(torch("1.4.0"))
    assert not bench.run("1.4.0").setting.cached
    index.requests.clear()
    assert another().run("1.4.0").setting.cached
    assert not index.downloads()
    assert list(bench.install("1.4.0").site.glob("torch/__pycache__/__init__.*.pyc"))


def test_the_least_recently_used_goes_and_the_limit_holds(index, another):
    index.add(*map(heavy, ("1.0", "1.1", "1.2")))
    bench = another(11 * MB)
    for version in ("1.0", "1.1", "1.0", "1.2", "1.1"):
        bench.install(version)
        assert disk_usage(bench.cache.root) <= 11 * MB
    assert kept(bench) == ["1.2", "1.1"]


def test_a_build_waits_for_room_rather_than_evict_what_is_in_use(index, another):
    index.add(heavy("1.0"), heavy("1.1"))
    first, second, waiting = another(6 * MB), another(6 * MB), threading.Event()

    def during(event):
        if event.endswith("waiting for room in the cache"):
            waiting.set()
        return contextlib.nullcontext()

    second.during = during
    with ThreadPoolExecutor() as pool:
        with first.runner.environment(first.candidate("1.0")) as env:
            building = pool.submit(second.install, "1.1")
            assert waiting.wait(120)
            assert env.intact()
        assert building.result().intact()
    assert kept(first) == ["1.1"]


def test_offline_evicts_nothing_for_a_download_that_it_cannot_make(index, another):
    index.add(heavy("1.0"), heavy("1.1"))
    bench = another(6 * MB)
    gone = bench.candidate("1.0")
    for version in ("1.0", "1.1"):
        bench.install(version)
    seen = bench.run(replace(gone, sources=replace(gone.sources, offline=True)))
    assert (seen.status, kept(bench)) == ("skipped", ["1.1"])


def test_a_guess_evicts_nothing_that_this_command_used(index, another):
    index.add(heavy("1.0"), heavy("1.1"))
    bench = another(6 * MB)
    bench.install("1.0")
    guess = Store(bench.cache, bench).use(bench.candidate("1.1"), threading.Event(), guess=True)
    with pytest.raises(MachineError), guess:
        pass
    assert kept(bench) == ["1.0"]


def test_what_cannot_fit_is_refused_without_evicting_or_waiting(index, another):
    index.add(torch("1.0"), heavy("1.1"))
    bench = another(900_000)
    with (
        bench.runner.environment(bench.candidate("1.0")),
        pytest.raises(MachineError, match=r"1\.1 needs about 4 MB.*limit of 900 kB"),
    ):
        bench.install("1.1")
    assert kept(bench) == ["1.0"]


def test_what_turns_out_too_large_is_removed_again(index, another):
    index.add(torch("1.0", files={"torch/lib.bin": bytes(5 * MB)}))
    bench = another(2 * MB)
    with pytest.raises(MachineError, match="--cache-limit"):
        bench.install("1.0")
    assert disk_usage(bench.cache.root) < MB


@posix
def test_the_recorded_size_covers_what_du_counts(bench, index):
    index.add(heavy("1.0"))
    bench.run("1.0")
    bench.cache.measure_other_folders()
    counted = int(subprocess.check_output(["du", "-sk", bench.cache.root]).split()[0])
    assert disk_usage(bench.cache.root) == pytest.approx(counted * 1024, abs=1024)
    assert counted * 1024 <= bench.cache.sizes()[1] < counted * 1024 + 300_000


def test_two_commands_build_one_environment_between_them(index, another):
    index.add(torch("1.4.0"))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda bench: bench.install("1.4.0"), [another(), another()])
    assert first == second


def test_clean_spares_what_is_in_use(bench, index, another):
    index.add(heavy("1.0"), torch("1.1"))
    bench.install("1.0")
    with bench.runner.environment(bench.candidate("1.1")) as env:
        assert another().cache.clean() == 1
        assert env.intact()
    assert kept(bench) == ["1.1"]
    assert disk_usage(bench.cache.root) < MB


DAMAGE = {
    "edited": lambda env: (env.site / "torch" / "version.py").write_text("broken("),
    "deleted": lambda env: (env.site / "torch" / "version.py").unlink(),
    "interpreter": lambda env: env.interpreter.unlink(),
    "manifest": lambda env: Path(env.venv).with_name("manifest.json").write_text("{"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_environment_is_rebuilt(bench, index, another, damage):
    index.add(torch("1.4.0"))
    damage(bench.install("1.4.0"))
    seen = another().run("1.4.0")
    assert (seen.status, seen.setting.cached) == ("ok", False)


def test_truncated_bytecode_is_not_blamed_on_the_release(bench, index, another):
    index.add(torch("1.4.0"), wheel("numpy", "1.0", {"numpy.py": "N = 1"}))
    bench.run("1.4.0", "import torch, numpy")
    (compiled,) = another().install("1.4.0").site.glob("__pycache__/numpy.*")
    os.truncate(compiled, 30)
    run = another().run("1.4.0", "import numpy\nprint(numpy.N)")
    assert (run.status, run.stdout) == ("ok", "1\n")


@pytest.mark.parametrize(
    ("path", "spelled"),
    [
        (r"C:\env\Lib\site-packages/../../Scripts/a.exe", r"\\?\C:\env\Scripts\a.exe"),
        (r"\\server\home\env", r"\\?\UNC\server\home\env"),
        (r"\\?\C:\env", r"\\?\C:\env"),
    ],
)
def test_windows_paths_are_spelled_so_that_they_may_be_long(monkeypatch, path, spelled):
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    assert files.long_path(path) == spelled


@posix
def test_a_release_with_paths_too_long_for_windows_is_sealed_and_measured(
    bench, index, monkeypatch
):
    def limited(function):
        def call(path, *rest, **named):
            if len(str(path)) > 260 and not str(path).startswith("/./"):
                raise FileNotFoundError(path)
            return function(path, *rest, **named)

        return call

    # Here "/./" stands for the prefix that lifts the limit.
    for name in ("stat", "lstat", "scandir"):
        monkeypatch.setattr(os, name, limited(getattr(os, name)))
    for module in ("envs.environment", "system.files"):
        monkeypatch.setattr(f"torchbisect.{module}.long_path", "/.{}".format)
    index.add(torch("2.13.0", files={f"torch/{'third_party/' * 20}LICENSE": b"x" * 3_000_000}))
    env = bench.install("2.13.0")
    assert env.intact() and disk_usage(env.site) > 3_000_000


def test_damage_between_two_runs_is_not_blamed_on_the_release(bench, index):
    index.add(torch("1.4.0"))
    assert bench.run("1.4.0").status == "ok"
    DAMAGE["edited"](bench.install("1.4.0"))
    assert bench.run("1.4.0").status == "ok"


def test_a_moved_cache_is_still_used(bench, index, tmp_path):
    index.add(torch("1.4.0"))
    bench.install("1.4.0")
    shutil.move(tmp_path / "cache", tmp_path / "moved" / "cache")
    seen = Bench(tmp_path / "moved", index.url).run("1.4.0")
    assert (seen.status, seen.setting.cached) == ("ok", True)


def test_offline_builds_from_what_was_downloaded_and_skips_the_rest(bench, index):
    index.add(torch("1.0"), torch("1.1"), wheel("numpy", "1.0"))
    bench.install("1.0")
    bench.sources = replace(bench.sources, offline=True)
    index.requests.clear()
    assert bench.install("1.0", "numpy>=1").packages["numpy"] == "1.0"
    assert bench.run("1.1").skip == Skip(Reason.NOT_CACHED)
    assert not index.requests


def test_a_cache_folder_that_is_a_file_is_bad_input(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="--cache-dir"):
        Cache(tmp_path / "file")


@pytest.mark.parametrize("ledger", [None, "{", "[]", '{"environments": {"a": 1}}'])
def test_a_lost_ledger_is_made_again_and_the_limit_still_holds(index, another, ledger):
    index.add(heavy("1.0"), heavy("1.1"))
    bench = another(6 * MB)
    bench.install("1.0")
    file = bench.cache.root / "sizes.json"
    file.write_text(ledger) if ledger else file.unlink()
    bench.install("1.1")
    assert kept(bench) == ["1.1"]


def test_environments_that_were_deleted_by_hand_no_longer_count(index, another):
    index.add(*map(heavy, ("1.0", "1.1", "1.2")))
    bench = another(11 * MB)
    bench.install("1.0")
    shutil.rmtree(Path(bench.install("1.1").venv).parent)
    bench.install("1.2")
    assert kept(bench) == ["1.0", "1.2"]


def test_an_install_looks_into_no_unrelated_environment(bench, index, another, monkeypatch):
    index.add(torch("1.0"), wheel("lib", "1.0"))
    unrelated = str(Path(bench.install("1.0", package="lib").venv).parent)
    touched = []

    def watched(function):
        def call(path=".", *rest, **named):
            touched.append(str(path))
            return function(path, *rest, **named)

        return call

    for module, name in ((os, "stat"), (os, "lstat"), (os, "scandir"), (Path, "open")):
        monkeypatch.setattr(module, name, watched(getattr(module, name)))
    own = another().install("1.0").venv
    assert [path for path in touched if path.startswith(own)]
    assert not [path for path in touched if path.startswith(unrelated)]
