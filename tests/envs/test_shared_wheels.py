"""A wheel that one environment holds is linked into the next."""

import contextlib
import io
import logging
import random
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from support import posix, torch, wheel
from support.bench import Bench, skipped
from torchbisect.envs import resolve
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.machines import this_machine
from torchbisect.model.errors import MachineError
from torchbisect.system.files import disk_usage

MB = 1_000_000
CUBLAS = wheel(
    "cublas",
    "1.0",
    {
        "cublas.py": "import sys\ndef main(): print(sys.prefix)",
        "cublas.bin": random.Random(0).randbytes(MB) + bytes(3 * MB),
        "cublas-1.0.dist-info/entry_points.txt": "[console_scripts]\ncublas = cublas:main\n",
    },
)


@pytest.fixture(autouse=True)
def _releases(index):
    index.add(CUBLAS, *(torch(version, requires=["cublas"]) for version in ("7.0", "7.1", "7.2")))


def downloads(bench):
    """Count them by their announcements, since uv also asks for a wheel to read its metadata."""
    return sum("downloading 1 MB" in line for line in bench.lines)


def test_it_is_downloaded_and_counted_once_and_outlives_its_first_environment(tmp_path, index):
    bench = Bench(tmp_path, index.url, 6 * MB)
    first = bench.install("7.0")
    second = bench.install("7.1")
    assert (first.site / "cublas.bin").samefile(second.site / "cublas.bin")
    assert disk_usage(bench.cache.root) < bench.cache.sizes()[1] < 6 * MB
    bench.cache.discard(bench.candidate("7.0").key)
    assert bench.install("7.2").intact() and second.intact()
    assert downloads(bench) == 1


def test_it_is_linked_before_its_donor_is_evicted(tmp_path, index):
    bench = Bench(tmp_path, index.url, 4_500_000)
    first = bench.install("7.0")
    assert bench.install("7.1").intact() and not first.intact()
    assert downloads(bench) == 1


@posix
def test_a_linked_script_runs_in_its_new_environment(bench):
    bench.install("7.0")
    env = bench.install("7.1")
    script = Path(env.venv, "bin", "cublas")
    assert script.stat().st_nlink == 2
    assert Path(subprocess.check_output([script], text=True).strip()).samefile(env.venv)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("edited")])
def test_damage_does_not_spread(bench, damage):
    damage(bench.install("7.0").site / "cublas.bin")
    assert (bench.install("7.1").site / "cublas.bin").stat().st_size == 4 * MB


def test_a_file_that_two_packages_write_is_taken_from_the_right_one(bench, index):
    index.add(*(wheel(name, "1.0", {"cv2.py": f"# {name}"}) for name in ("aa", "bb")))
    bench.install("7.0", "aa", "bb")
    for name in ("aa", "bb"):
        assert (bench.install("7.0", name).site / "cv2.py").read_text() == f"# {name}"


def test_without_hard_links_each_environment_has_its_own_copy(bench, monkeypatch):
    def refuse(*_):
        raise PermissionError

    bench.install("7.0")
    monkeypatch.setattr("os.link", refuse)
    assert bench.install("7.1").intact()
    assert bench.cache.sizes()[1] > disk_usage(bench.cache.root) > 8 * MB


@pytest.mark.parametrize("first_fails", [False, True])
def test_a_build_waits_for_the_copy_that_another_is_downloading(
    tmp_path, index, monkeypatch, first_fails
):
    monkeypatch.setattr("torchbisect.envs.builder._WORTH_WAITING_FOR", MB)
    first, second = Bench(tmp_path, index.url), Bench(tmp_path, index.url)
    first_reserved, second_reserved = threading.Event(), threading.Event()

    def first_during(event):
        if event.endswith("installing"):
            first_reserved.set()
            assert second_reserved.wait(120)
            if first_fails:
                raise MachineError("It failed.")
        return contextlib.nullcontext()

    def second_during(event):
        if event.endswith("installing"):
            second_reserved.set()
        return contextlib.nullcontext()

    first.during, second.during = first_during, second_during
    with ThreadPoolExecutor() as pool:
        building = pool.submit(first.install, "7.0")
        assert first_reserved.wait(120)
        env = second.install("7.1")
        assert bool(building.exception()) == first_fails
    assert (env.site / "cublas.bin").stat().st_nlink == (1 if first_fails else 2)


def test_only_wheels_that_a_python_accepts_make_up_an_identity():
    platform = this_machine(with_gpu=False).platforms[0]
    names = [f"lib-1.0-{tag}.whl" for tag in (f"cp38-cp38-{platform}", "py3-none-any")]
    entry = {"wheels": [{"url": f"http://index.test/{name}"} for name in names]}
    for python, expected in (((3, 8), names), ((3, 11), names[1:])):
        assert [one.filename for one in resolve._installable_wheels(entry, python)] == expected


def test_wheels_without_hashes_are_shared_too_and_leave_nothing_in_uvs_cache(bench, index):
    index.add(CUBLAS, *(torch(v, requires=["cublas"]) for v in ("7.0", "7.1")), hashed=False)
    bench.install("7.0")
    assert (bench.install("7.1").site / "cublas.bin").stat().st_nlink == 2
    assert disk_usage(bench.cache.uv) < MB


def test_the_indexs_hashes_are_checked_beside_a_release_that_has_none(bench, index):
    index.add(torch("7.3", requires=["cublas"]), hashed=False)
    index.fail("GET /files/cublas", "corrupt")
    with skipped("a wheel of cublas that does not have the listed hash"):
        bench.install("7.3")


def test_bytecode_is_inherited_only_from_the_very_same_source(bench, index):
    for version in "12":
        files = {"lib/__init__.py": "", "lib/same.py": "def f(): pass"}
        index.add(wheel("lib", f"{version}.0", files | {"lib/other.py": f"V = {version}"}))
    script = "from lib import other, same\n"
    script += "print(other.V, same.f.__code__.co_filename == same.__file__)"
    assert bench.run(bench.candidate("1.0", package="lib"), script).stdout == "1 True\n"
    env = bench.install("2.0", package="lib")
    inherited = {file: file.stat().st_ino for file in env.site.glob("lib/__pycache__/*")}
    assert {file.name.partition(".")[0] for file in inherited} == {"__init__", "same"}
    assert bench.run(bench.candidate("2.0", package="lib"), script).stdout == "2 True\n"
    assert {file: file.stat().st_ino for file in inherited} == inherited


def test_pins_that_other_environments_have_need_no_call_of_the_resolver(bench, index, caplog):
    index.add(*(wheel(name, version) for name in "ab" for version in ("1.0", "2.0")))
    with caplog.at_level(logging.DEBUG, "torchbisect"):
        for a, b in (("1.0", "1.0"), ("2.0", "2.0"), ("1.0", "2.0")):
            pins = Candidate(
                pythons=(sys.version_info[:2],),
                sources=bench.sources,
                requirements=(f"a=={a}", f"b=={b}"),
                complete=True,
            )
            with bench.runner.environment(pins) as env:
                assert env.packages == {"a": a, "b": b}
    assert caplog.text.count(" pip compile ") == 2


@pytest.mark.parametrize("wrong", ["lib-1.0.data/scripts/tool", "lib/gone.py"])
def test_a_wheel_whose_list_of_files_is_wrong_installs_as_it_does_with_pip(bench, index, wrong):
    made, buffer = wheel("lib", "1.0", {"lib/__init__.py": "", wrong: ""}), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(made.data)) as whole, zipfile.ZipFile(buffer, "w") as archive:
        for name in {*whole.namelist()} - {"lib/gone.py", "lib-1.0.dist-info/RECORD"}:
            archive.writestr(name, whole.read(name))
        archive.writestr("lib/unlisted.py", "")
        record = whole.read("lib-1.0.dist-info/RECORD").decode()
        archive.writestr("lib-1.0.dist-info/RECORD", f"{record}{wrong},,\n")
    index.add(replace(made, data=buffer.getvalue()))
    for version in ("7.0", "7.1"):
        env = bench.install(version, "lib")
        assert env.intact() and (env.site / "lib" / "unlisted.py").exists()
