import os
import sys
import time
from dataclasses import replace

import pytest

from support import Wheel, torch, wheel
from support.bench import skipped
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.catalog import WorkloadNeeds
from torchbisect.envs.sources import find_sources


@pytest.mark.parametrize("json", [True, False])
def test_dependencies_are_those_of_the_releases_time(bench, index, json):
    index.json = json
    index.add(torch("1.4.0", requires=["lib"]), wheel("lib", "1.0"), uploaded="2020-01-15")
    index.add(wheel("numpy", "1.18"), uploaded="2020-01-20")
    index.add(wheel("numpy", "1.19"), wheel("lib", "2.0"), uploaded="2020-03-01")
    assert bench.install("1.4.0").packages == {"torch": "1.4.0", "lib": "1.0", "numpy": "1.18"}


def test_only_a_package_that_came_later_gets_a_later_date(bench, index):
    index.add(torch("1.4.0"), wheel("numpy", "1.18"), uploaded="2020-01-15")
    index.add(wheel("numpy", "1.19"), wheel("late", "1.0"), uploaded="2020-05-01")
    index.add(wheel("late", "2.0"), uploaded="2024-01-01")
    packages = bench.install("1.4.0", "late").packages
    assert packages == {"torch": "1.4.0", "late": "1.0", "numpy": "1.18"}


def test_without_dates_an_old_torch_still_gets_numpy_1_unless_told_otherwise(bench, index):
    index.add(torch("1.4.0"), wheel("numpy", "1.26"), wheel("numpy", "2.0"))
    assert bench.install("1.4.0").packages["numpy"] == "1.26"
    assert bench.install("1.4.0", "numpy>=2").packages["numpy"] == "2.0"


def test_a_held_version_is_kept_where_the_requirements_allow(bench, index):
    index.add(torch("2.4.0", requires=["lib>=2"]), uploaded="2024-07-24")
    index.add(wheel("lib", "1.0"), wheel("lib", "2.0"), uploaded="2024-01-01")
    index.add(wheel("numpy", "2.0"), uploaded="2024-01-01")
    index.add(wheel("numpy", "2.3"), wheel("numpy", "2.4"), uploaded="2025-06-01")
    candidate = bench.catalog().candidate("2.4.0", WorkloadNeeds(), {"lib": "1.0", "numpy": "2.3"})
    with bench.runner.environment(candidate) as env:
        assert env.packages == {"torch": "2.4.0", "lib": "2.0", "numpy": "2.3"}


def test_torchvision_is_the_matching_one_or_none(bench, index):
    index.add(torch("1.4.0"), torch("1.5.0"), torch("1.5.1"))
    index.add(wheel("torchvision", "0.3.0", requires=["torch>=1.1"]))
    index.add(wheel("torchvision", "0.5.0", requires=["torch==1.4.0"]))
    index.add(wheel("torchvision", "0.6.0", requires=["torch==1.5.0"]))
    assert bench.install("1.4.0", "torchvision").packages["torchvision"] == "0.5.0"
    assert bench.install("0.6.0", package="torchvision").packages["torch"] == "1.5.0"
    with skipped("no torchvision matches it"):
        bench.install("1.5.1", "torchvision")


def test_a_source_distribution_is_never_built(bench, index):
    index.add(torch("1.4.0"), Wheel("lib", "lib-1.0.tar.gz", b"anything"))
    with skipped(r"requirements can't be met.*lib"):
        bench.install("1.4.0", "lib")
    assert "GET /files/lib-1.0.tar.gz" not in index.requests


def test_uvs_variables_do_not_change_what_is_installed(bench, index, monkeypatch, tmp_path):
    index.add(torch("1.4.0", requires=["lib"]), wheel("lib", "1.0"), wheel("lib", "2.0"))
    monkeypatch.setenv("UV_FIND_LINKS", str(wheel("lib", "3.0").save(tmp_path / "other").parent))
    monkeypatch.setenv("UV_RESOLUTION", "lowest")
    assert bench.install("1.4.0").packages["lib"] == "2.0"


def test_a_folder_of_wheels_is_a_source_and_a_rebuilt_wheel_is_noticed(bench, index, tmp_path):
    folder = tmp_path / "my wheels, old"
    wheel("lib", "1.0").save(folder)
    file = torch("1.4.0", requires=["lib"]).save(folder)
    bench.sources = find_sources(None, (str(folder),), False)
    first = bench.install("1.4.0")
    assert (first.packages["lib"], index.requests) == ("1.0", [])
    os.utime(file, (time.time(),) * 2)
    assert bench.install("1.4.0").venv != first.venv


def test_a_page_of_links_is_a_source(bench, index):
    wheels = [torch("1.4.0", requires=["lib"]), wheel("lib", "1.0")]
    index.add(*wheels)
    links = [f'<a href="/files/{one.filename}">{one.filename}</a>' for one in wheels]
    index.static["/archive/"] = "".join(links).encode()
    bench.sources = find_sources(None, (f"{index.base}/archive/",), False)
    assert bench.install("1.4.0").packages == {"torch": "1.4.0", "lib": "1.0"}


def test_a_package_is_imported_by_its_modules_name(bench, index):
    index.add(wheel("apache-tvm", "0.9", {"tvm/__init__.py": "", "docs/a.py": "", "docs/b.py": ""}))
    assert bench.install("0.9", package="apache-tvm").module == "tvm"


@pytest.mark.parametrize(
    ("pins", "installed"),
    [(("app==1.0", "lib==1.0"), {"app": "1.0", "lib": "1.0"}), ((), {})],
)
def test_a_candidate_can_be_a_plain_set_of_pins(bench, index, pins, installed):
    index.add(wheel("app", "1.0", requires=["lib"]), wheel("lib", "1.0"), wheel("lib", "2.0"))
    candidate = Candidate(pythons=(sys.version_info[:2],), sources=bench.sources, requirements=pins)
    with bench.runner.environment(candidate) as env:
        assert (env.packages, env.package) == (installed, "")


def test_all_that_decides_the_contents_is_in_the_key_and_passwords_are_not(bench, index):
    index.add(torch("1.4.0"))
    first = replace(bench.candidate("1.4.0"), pages=(("lib", "http://host/lib/"),))
    fallback = replace(first.release, wheels=first.release.wheels | {(3, 7): first.wheel})
    others = [
        replace(first, constraints=("lib<2",)),
        replace(first, date="2020-01-01"),
        replace(first, pages=()),
        replace(first, held=("lib==1.0",)),
        replace(first, requirements=("numpy",), extras=()),
        replace(first, release=fallback, pythons=(*first.pythons, (3, 7))),
    ]
    assert len({first.key, *(other.key for other in others)}) == 1 + len(others)
    assert replace(first, pages=(("lib", "http://me:secret@host/lib/"),)).key == first.key
